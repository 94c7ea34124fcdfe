//! A person's decision.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use towline_wire::canonical;
use utoipa::ToSchema;

use super::ask::{checked, one_line};
use super::record::Record;
use super::{Approval, Effects, State, secrets};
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
    /// Seconds for which this caller may do the same again without being asked: what the same rules hold, and of shell
    /// text only this command.
    pub allow_for: Option<u64>,
    /// The id of one of the approval's `choices`, if it has any.
    pub choice: Option<String>,
}

impl From<Verdict> for Decision {
    fn from(status: Verdict) -> Self {
        Self { status, notes: None, arguments: None, allow_for: None, choice: None }
    }
}

impl Decision {
    fn check_choice(&self, approval: &Approval) -> Result<(), Error> {
        let needs_one = self.status != Verdict::Rejected && !approval.choices.is_empty();
        match &self.choice {
            None if !needs_one => Ok(()),
            Some(_) if !needs_one => Err(Error::Invalid("a choice goes only with an approval that offers some".into())),
            Some(id) if approval.choices.iter().any(|choice| choice.id == *id) => Ok(()),
            _ => {
                let offered =
                    approval.choices.iter().map(|choice| format!("{:.100} ({:.200})", choice.id, choice.label));
                let offered = Vec::from_iter(offered).join(", ");
                Err(Error::Invalid(format!(
                    "there are several ways to approve this; give one as the choice: {offered}"
                )))
            }
        }
    }

    /// Whether it is the decision that `record` has already. `state` and `edited` are what it resolves to.
    fn repeats(&self, record: &Record, state: State, edited: Option<&RawValue>) -> bool {
        let Record { approval, private, .. } = record;
        let form = |arguments: &RawValue| canonical(arguments.get()).ok();
        let is_same_action = if record.is_over() && secrets::may_be_in(&approval.action) && self.arguments.is_some() {
            // Its secrets are gone, so they can't be compared.
            let given = self.arguments.as_deref().map(secrets::masked);
            approval.state.allows() && given.as_deref().and_then(form) == canonical(approval.effective_arguments()).ok()
        } else {
            approval.state == state && approval.final_arguments.as_deref().map(form) == edited.map(form)
        };
        is_same_action
            && approval.notes == self.notes()
            && approval.choice == self.choice
            && private.allow_for == self.allow_for
    }

    fn notes(&self) -> Option<String> {
        self.notes.clone().filter(|notes| !notes.trim().is_empty())
    }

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
        if let (Some(_), Some(doubt)) = (self.allow_for, &approval.doubt) {
            return invalid(&format!("this can be approved only once, because {doubt}"));
        }
        self.check_choice(approval)?;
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
            let asker = &record.private.caller;
            if record.private.by_agent && (asker.id == decider.id || asker.name == decider.name) {
                let why = "a key can't decide what it asked for as an agent; decide with another key";
                return Err(Denial::Refused(why.into()).into());
            }
            let (state, edited) = decision.resolve(&record.approval)?;
            if decision.repeats(record, state, edited.as_deref()) {
                return Ok(None);
            }
            let due = record.is_due();
            let Record { approval, private, .. } = &mut *record;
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
            approval.state = state;
            approval.final_arguments = edited;
            approval.choice.clone_from(&decision.choice);
            approval.notes = decision.notes();
            approval.decided_by = Some(decider.name.clone());
            approval.decided_at = Some(Timestamp::now());
            approval.expires_at = self.deadline();
            private.allow_for = decision.allow_for;
            let grant = decision.allow_for.map(|seconds| self.new_grant(record, decider, Duration::from_secs(seconds)));
            let approval = &record.approval;
            let digest = hex::encode(Sha256::digest(approval.effective_arguments()));
            let detail = json!({"state": state, "action": approval.action, "caller": approval.caller, "notes": approval.notes, "choice": approval.choice, "allow_for": decision.allow_for, "arguments_sha256": digest});
            Ok(Effects::audited(&decider.name, "approval.decide", detail).map(|effects| Effects { grant, ..effects }))
        };
        Ok(self.change(id, step).await?.0.approval)
    }
}
