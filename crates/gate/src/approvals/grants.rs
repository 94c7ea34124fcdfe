//! Grants, by which a caller may repeat what a person has approved without being asked again.
//!
//! A grant covers a request of the same caller and action that the same rules hold, or the same default. For shell text
//! it must also be the same command in the same folder, for an agent's files the same folder or files, and for a hook the
//! same project. It never overrides a deny.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use towline_base::{Error, GrantId, only_one, redact};
use towline_identity::Caller;
use towline_store::{AuditEntry, GrantRecord};
use towline_wire::{Object, canonical};
use utoipa::ToSchema;

use super::ask::sha256;
use super::{Approval, Ask, Record};
use crate::{Action, Attempt, Gate, RuleRef};

/// A caller may take an action for a while without being asked. It never overrides a deny.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Grant {
    #[schema(value_type = String)]
    pub id: GrantId,
    pub caller: String,
    #[schema(value_type = String)]
    pub action: Action,
    /// The rule that it lifts. With none, it lifts the action's default.
    pub rule: Option<RuleRef>,
    /// The only command that it covers, if the action is shell text.
    pub command: Option<String>,
    /// The only files that it covers, in words, if an agent asked about files.
    pub files: Option<String>,
    /// The only project that it covers, if it was asked for through a hook.
    pub project: Option<String>,
    pub granted_by: String,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}

impl Grant {
    /// Which requests for its action it covers, in a few words.
    pub fn covers(&self) -> String {
        let what = match (&self.command, &self.files, &self.rule) {
            (Some(command), ..) => format!("only {command:?}"),
            (None, Some(files), _) => files.clone(),
            (None, None, Some(rule)) => format!("what rule {} holds", rule.number),
            (None, None, None) => "any arguments".into(),
        };
        match &self.project {
            Some(project) => format!("{what}, in {project}"),
            None => what,
        }
    }
}

/// The shell text in an action's raw arguments, if they have any.
fn command_in(arguments: &str) -> Option<String> {
    let arguments = Object::or_empty(arguments);
    let raw = arguments.get("command").or(arguments.get("cmd"))?;
    let command = towline_wire::json::string(raw).unwrap_or(raw.into());
    if command.is_empty() { None } else { Some(command.into_owned()) }
}

/// The files that a grant for an agent's request covers, in words. Those are the ordinary files in its folder, if the
/// request names only such, and otherwise just the ones that it names.
fn files_in(action: &Action, arguments: &str) -> Option<String> {
    if !matches!(action, Action::Agent { .. }) || command_in(arguments).is_some() {
        return None;
    }
    let arguments = Object::or_empty(arguments);
    let folder = arguments.string("cwd")?;
    let paths = Vec::from_iter(arguments.elements("paths").into_iter().filter_map(towline_wire::json::string));
    if paths.is_empty() {
        return None;
    }
    if paths.iter().all(|path| is_ordinary_file(Path::new(&**path), Path::new(&*folder))) {
        return Some(format!("ordinary files in {folder:?}"));
    }
    Some(format!("only {paths:?}"))
}

/// Hidden names hold git's hooks, secrets and the agent's own permissions, as `opencode.json` does.
fn is_ordinary_file(path: &Path, folder: &Path) -> bool {
    let Ok(inside) = path.strip_prefix(folder) else { return false };
    let mut names = inside.iter().map(|name| name.to_string_lossy());
    !names.any(|name| name.starts_with('.') || name.starts_with("opencode.json"))
}

impl Approval {
    /// What a grant for it would cover. This follows "Allow".
    pub fn grant_wording(&self) -> String {
        if let Some(files) = files_in(&self.action, self.effective_arguments()) {
            return format!("this action on {files}");
        }
        let what = match (command_in(self.effective_arguments()), &self.rule) {
            (Some(_), _) => "this exact command".to_owned(),
            (None, Some(rule)) => format!("this action with any arguments that rule {} holds", rule.number),
            (None, None) => "this action with any arguments that no rule holds".to_owned(),
        };
        if self.project.is_some() { what + " in this project" } else { what }
    }
}

impl Gate {
    /// A hash of all that a grant must match, besides its caller and its action.
    fn coverage(&self, attempt: Attempt, project: Option<&str>) -> String {
        let Attempt { action, arguments, .. } = attempt;
        let rules = self.rules().holding(attempt);
        let command = command_in(arguments).map(|command| match action {
            // Their other members only describe the command, in words that differ each time.
            Action::Agent { .. } | Action::Hook { .. } => {
                json!([command, Object::or_empty(arguments).string("cwd")]).to_string()
            }
            _ => canonical(arguments).unwrap_or_else(|_| arguments.into()),
        });
        sha256(&json!([rules, command, files_in(action, arguments), project]).to_string())
    }

    /// The grant that goes with the decision on `record`.
    pub(super) fn new_grant(&self, record: &Record, decider: &Caller, length: Duration) -> GrantRecord {
        let Record { approval, private, .. } = record;
        let grant = Grant {
            id: GrantId::random(),
            caller: approval.caller.clone(),
            action: approval.action.clone(),
            rule: approval.rule.clone(),
            command: command_in(approval.effective_arguments()),
            files: files_in(&approval.action, approval.effective_arguments()),
            project: approval.project.clone(),
            granted_by: decider.name.clone(),
            expires_at: Timestamp::now() + length,
        };
        GrantRecord {
            body: json!(grant).to_string(),
            id: grant.id.to_string(),
            caller_id: private.caller.id.to_string(),
            action: grant.action.name(),
            coverage: self.coverage(record.attempt(), approval.project.as_deref()),
            expires_at: grant.expires_at.as_millisecond(),
        }
    }

    /// Whether a grant covers the request. If one does, its use is in the audit log by then.
    pub(super) async fn use_grant(&self, ask: &Ask<'_>) -> Result<bool, Error> {
        if ask.doubt.is_some() {
            return Ok(false);
        }
        let Attempt { caller, arguments, .. } = ask.attempt;
        let action = ask.attempt.action.name();
        let command = command_in(arguments);
        let coverage = self.coverage(ask.attempt, ask.project.as_deref());
        let now = Timestamp::now().as_millisecond();
        let mut found = self.store.find_grant(&caller.id, &action, &coverage, now).await?;
        if found.is_none() && command.is_none() {
            // A grant that was stored in format 9 or before has no coverage, and is for any arguments.
            found = self.store.find_grant(&caller.id, &action, "", now).await?;
        }
        let Some(id) = found else { return Ok(false) };

        let detail = json!({
            "action": action,
            "command": command.map(|command| format!("{:.1000}", redact(&command))),
            "paths": Object::or_empty(arguments).get("paths").map(|paths| format!("{:.1000}", redact(paths))),
            "arguments_sha256": sha256(arguments),
        });
        self.store.audit(vec![AuditEntry { actor: &caller.name, action: "grant.use", subject: &id, detail }]).await?;
        Ok(true)
    }

    /// The grants that hold now.
    pub async fn grants(&self) -> Result<Vec<Grant>, Error> {
        let grants = self.store.grants(Timestamp::now().as_millisecond()).await?;
        Ok(grants.iter().map(|grant| towline_store::read("a grant", grant)).collect::<Result<_, _>>()?)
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
