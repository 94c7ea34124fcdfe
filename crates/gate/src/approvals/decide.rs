//! A person's decision, and the grants that it can leave.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use towline_store::{AuditEntry, GrantRecord};
use utoipa::ToSchema;

use super::ask::{checked, one_line};
use super::record::Record;
use super::{Approval, Effects, State};
use crate::{Caller, Denial, Error, Gate};

const MAX_NOTES: usize = 16 << 10;
const MAX_GRANT: u64 = 30 * 24 * 3600;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approved,
    Modified,
    Rejected,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    pub status: Verdict,
    /// For the caller to read.
    pub notes: Option<String>,
    /// The whole arguments to run with, in place of the caller's.
    #[schema(value_type = Option<Object>)]
    pub arguments: Option<Box<RawValue>>,
    /// Seconds for which this caller may take this action again, with any arguments, without being asked.
    pub allow_for: Option<u64>,
}

/// A caller may take an action for a while without being asked. It never overrides a deny.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Grant {
    pub id: String,
    pub caller: String,
    pub action: String,
    pub granted_by: String,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}

impl Decision {
    /// The state that it leads to, with the edited arguments.
    fn resolve(&self, approval: &Approval) -> Result<(State, Option<Box<RawValue>>), Error> {
        let invalid = |problem: &str| Err(Error::Invalid(problem.into()));
        if self.notes.as_ref().is_some_and(|notes| notes.len() > MAX_NOTES) {
            return invalid("notes hold at most 16 KiB");
        }
        if self.allow_for.is_some_and(|seconds| !(1..=MAX_GRANT).contains(&seconds)) {
            return invalid("a grant lasts from a second to 30 days");
        }
        if self.allow_for.is_some() && (self.status == Verdict::Rejected || approval.always_asks()) {
            return invalid(
                "allow_for goes only with an approval, and not with a proposal or a signal, which always asks",
            );
        }
        match (self.status, &self.arguments) {
            (Verdict::Rejected, None) => Ok((State::Rejected, None)),
            (Verdict::Approved, None) => Ok((State::Approved, None)),
            (Verdict::Rejected, Some(_)) => invalid("a rejection takes no arguments"),
            (Verdict::Modified, None) => invalid("\"modified\" needs the arguments to run with"),
            (_, Some(edited)) if !edited.get().starts_with('{') => invalid("arguments must be a JSON object"),
            (_, Some(edited))
                if checked(&approval.action, edited.get()).map_err(Error::Invalid)?
                    == checked(&approval.action, approval.arguments.get()).unwrap_or_default() =>
            {
                Ok((State::Approved, None))
            }
            (_, Some(edited)) => Ok((State::Modified, Some(one_line(edited.get())?))),
        }
    }
}

impl Gate {
    /// Commits the one decision. The same decision again is harmless, and any other is a conflict.
    pub async fn decide(&self, decider: &Caller, id: &str, decision: &Decision) -> Result<Approval, Error> {
        let step = |record: &mut Record| {
            let (due, Record { approval, private, .. }) = (record.is_due(), &mut *record);
            if private.by_agent && (private.caller.id == decider.id || private.caller.name == decider.name) {
                return Err(Denial::Refused(
                    "a key can't decide what it asked for as an agent; decide with another key".into(),
                )
                .into());
            }
            let (state, edited) = decision.resolve(approval)?;
            let same =
                |a: &Option<Box<RawValue>>| a.as_ref().map(|arguments| checked(&approval.action, arguments.get()));
            let notes = decision.notes.clone().filter(|notes| !notes.trim().is_empty());
            if (approval.state, &approval.notes, private.allow_for) == (state, &notes, decision.allow_for)
                && same(&approval.final_arguments) == same(&edited)
            {
                return Ok(None);
            }
            if approval.state != State::Pending || due {
                let state = if approval.state == State::Pending { State::Expired } else { approval.state };
                let by = approval
                    .decided_by
                    .as_ref()
                    .filter(|_| !matches!(state, State::Expired | State::Withdrawn))
                    .map(|name| format!(" by {name}"));
                return Err(Error::Conflict(format!(
                    "the approval {} is {}{} already",
                    approval.id,
                    state.as_str(),
                    by.unwrap_or_default()
                )));
            }
            let ruling = edited.as_ref().map(|edited| {
                self.rules().decide(&approval.action, &private.caller, edited.get(), private.annotations.as_deref())
            });
            if let Some(ruling) = ruling.filter(|ruling| ruling.decision == Some(crate::Effect::Deny)) {
                return Err(Denial::Refused(format!(
                    "the edited arguments are denied, because {ruling}; the approval is still pending"
                ))
                .into());
            }
            let now = Timestamp::now();
            (approval.state, approval.final_arguments, approval.expires_at) = (state, edited, self.deadline());
            (approval.notes, private.allow_for) = (notes, decision.allow_for);
            (approval.decided_by, approval.decided_at) = (Some(decider.name.clone()), Some(now));
            let grant = decision.allow_for.map(|seconds| {
                let (id, action, expires_at) =
                    (towline_store::new_id(), approval.action.clone(), now + Duration::from_secs(seconds));
                let grant = Grant {
                    id: id.clone(),
                    caller: approval.caller.clone(),
                    action: action.clone(),
                    granted_by: decider.name.clone(),
                    expires_at,
                };
                GrantRecord {
                    id,
                    caller_id: private.caller.id.to_string(),
                    action,
                    expires_at: expires_at.as_millisecond(),
                    body: json!(grant).to_string(),
                }
            });
            let digest = hex::encode(Sha256::digest(approval.effective_arguments()));
            let detail = json!({"state": state, "action": approval.action, "caller": approval.caller, "notes": approval.notes, "allow_for": decision.allow_for, "arguments_sha256": digest});
            Ok(Effects::audited(&decider.name, "approval.decide", detail).map(|effects| Effects { grant, ..effects }))
        };
        Ok(self.change(id, step).await?.0.approval)
    }

    /// The grants that hold now.
    pub async fn grants(&self) -> Result<Vec<Grant>, Error> {
        let grants = self.store.grants(Timestamp::now().as_millisecond()).await?;
        Ok(grants.iter().map(|grant| towline_store::read("a grant", grant)).collect::<Result<_, _>>()?)
    }

    /// The grant whose id starts with `prefix`.
    pub async fn grant(&self, prefix: &str) -> Result<Grant, Error> {
        let found = self.grants().await?.into_iter().filter(|grant| grant.id.starts_with(prefix));
        crate::only_one(found, "grant", prefix, "grants")
    }

    pub async fn revoke_grant(&self, actor: &Caller, prefix: &str) -> Result<Grant, Error> {
        let grant = self.grant(prefix).await?;
        self.store
            .revoke_grant(
                &grant.id,
                AuditEntry { actor: &actor.name, action: "grant.revoke", subject: &grant.id, detail: json!(grant) },
            )
            .await?;
        Ok(grant)
    }
}
