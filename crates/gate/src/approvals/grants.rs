//! Grants, by which a caller may repeat what a person has approved without being asked again. One never overrides a deny.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use towline_base::{CallerId, Error, GrantId, only_one, redact};
use towline_identity::{Caller, agent_of};
use towline_store::{AuditEntry, GrantRecord};
use towline_wire::Object;
use utoipa::ToSchema;

use super::ask::sha256;
use super::cover::command_in;
use super::{Ask, Cover, Record};
use crate::{Action, Attempt, Gate, RuleRef};

/// A caller may take an action without being asked. It never overrides a deny.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Grant {
    #[schema(value_type = String)]
    pub id: GrantId,
    pub caller: String,
    #[schema(value_type = String)]
    pub action: Action,
    /// Which requests for its action it covers, in the words of the card that it was made from.
    #[serde(default = "any_arguments")]
    #[schema(required)]
    pub covers: String,
    /// The rule that it lifts. With none, it lifts the action's default.
    pub rule: Option<RuleRef>,
    pub granted_by: String,
    /// It lasts until it is revoked.
    #[serde(default)]
    #[schema(required)]
    pub always: bool,
    /// For a grant that lasts until it is revoked, this is in the year 9999.
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}

/// What a grant covers that was stored in format 9.
fn any_arguments() -> String {
    "any arguments".into()
}

/// An agent gets a new key at each start, so its grants go by its name.
fn holder(caller: &Caller) -> &str {
    if agent_of(&caller.name).is_some() { &caller.name } else { &caller.id }
}

/// The grants that go with the decision on `record`. With no `expiry` they last until they are revoked.
pub(super) fn new_grants(record: &Record, decider: &Caller, expiry: Option<Timestamp>) -> Vec<GrantRecord> {
    let Record { approval, private, .. } = record;
    let mut grants = Vec::new();
    for Cover { words, rule, hash } in private.covers.iter().cloned() {
        let grant = Grant {
            id: GrantId::random(),
            caller: approval.caller.clone(),
            action: approval.action.clone(),
            covers: words,
            rule,
            granted_by: decider.name.clone(),
            always: expiry.is_none(),
            expires_at: expiry.unwrap_or(Timestamp::MAX),
        };
        grants.push(GrantRecord {
            body: json!(grant).to_string(),
            id: grant.id.to_string(),
            caller_id: holder(&private.caller).to_owned(),
            action: grant.action.name(),
            coverage: hash,
            expires_at: grant.expires_at.as_millisecond(),
        });
    }
    grants
}

impl Gate {
    /// Whether grants cover the request. If they do, their use is in the audit log by then.
    pub(super) async fn use_grant(&self, ask: &Ask<'_>) -> Result<bool, Error> {
        if ask.doubt.is_some() || ask.ruling.covers.is_empty() {
            return Ok(false);
        }
        let Some(ids) = self.find_grants(ask.attempt, &ask.ruling.covers).await? else { return Ok(false) };

        let Attempt { caller, action, arguments, .. } = ask.attempt;
        let detail = json!({
            "action": action,
            "command": command_in(arguments).map(|command| format!("{:.1000}", redact(&command))),
            "paths": Object::or_empty(arguments).get("paths").map(|paths| format!("{:.1000}", redact(paths))),
            "arguments_sha256": sha256(arguments),
        });
        let mut entries = Vec::new();
        for id in &ids {
            entries.push(AuditEntry { actor: &caller.name, action: "grant.use", subject: id, detail: detail.clone() });
        }
        self.store.audit(entries).await?;
        Ok(true)
    }

    /// Returns the ids of the grants for these covers, unless one has none.
    async fn find_grants(&self, attempt: Attempt<'_>, covers: &[Cover]) -> Result<Option<Vec<String>>, Error> {
        let action = attempt.action.name();
        let now = Timestamp::now().as_millisecond();
        // A grant that was stored in format 9 has no coverage, and is for any arguments that are not shell text.
        if command_in(attempt.arguments).is_none()
            && let Some(id) = self.store.find_grant(&attempt.caller.id, &action, "", now).await?
        {
            return Ok(Some(vec![id]));
        }
        let mut ids = Vec::new();
        for cover in covers {
            match self.store.find_grant(holder(attempt.caller), &action, &cover.hash, now).await? {
                Some(id) => ids.push(id),
                None => return Ok(None),
            }
        }
        Ok(Some(ids))
    }

    /// The grants that hold now. One whose key is gone does not.
    pub async fn grants(&self) -> Result<Vec<Grant>, Error> {
        let mut grants = Vec::new();
        for (holder, body) in self.store.grants(Timestamp::now().as_millisecond()).await? {
            let grant: Grant = towline_store::read("a grant", &body)?;
            let is_an_agents = agent_of(&holder).is_some();
            let key = Caller { id: CallerId::from(holder), ..Caller::named(&grant.caller, [].into()) };
            if is_an_agents || self.keys.is_live(&key) {
                grants.push(grant);
            }
        }
        Ok(grants)
    }

    /// The grant whose id starts with `prefix`.
    pub async fn grant(&self, prefix: &str) -> Result<Grant, Error> {
        let found = self.grants().await?.into_iter().filter(|grant| grant.id.starts_with(prefix));
        only_one(found, "grant", prefix, "grants")
    }

    pub async fn revoke_grant(&self, actor: &Caller, prefix: &str) -> Result<Grant, Error> {
        let grant = self.grant(prefix).await?;
        let audit = AuditEntry { actor: &actor.name, action: "grant.revoke", subject: &grant.id, detail: json!(grant) };
        self.store.revoke_grant(&grant.id, audit).await?;
        Ok(grant)
    }
}
