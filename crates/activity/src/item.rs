//! A record as the API shows it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use towline_base::{ApprovalId, RunId, TaskId};
use towline_identity::{Scope, Scopes};
use towline_store::Error;
use utoipa::ToSchema;

use crate::record::{Context, Details};
use crate::{Outcome, Verdict};

/// The tools of hooked agents that run the text in their `command`.
const SHELL_TOOLS: [&str; 4] = ["Bash", "PowerShell", "Shell", "run_shell_command"];

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = ActivityItem)]
pub struct Item {
    /// Its number. Records are numbered as they are stored, which is when their action has ended.
    pub seq: i64,
    /// When the action was asked for.
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// The name of the key that asked.
    pub caller: String,
    /// The scopes that the key had then.
    #[schema(value_type = Vec<Scope>)]
    pub scopes: Scopes,
    /// The program that used the key, by its own account.
    pub client: Option<String>,
    /// The task that it was for.
    #[schema(value_type = Option<String>)]
    pub task: Option<TaskId>,
    /// The folder that the caller worked in.
    pub workspace: Option<String>,
    /// Such as `tool:git/git_status`.
    pub action: String,
    pub verdict: Verdict,
    /// The rule that allowed, held or denied it. Null if no rule matched.
    pub rule: Option<String>,
    /// The name of the key that decided its approval.
    pub decided_by: Option<String>,
    pub outcome: Outcome,
    /// Why it failed or was refused. Null where its arguments are hidden from the reader.
    pub error: Option<String>,
    /// The time until it ended, including any wait for a person.
    pub took_ms: f64,
    /// With known secrets masked, and with any edit that the approver made. Null if the config leaves arguments out. Those of
    /// another key's action are shown only with the scope `approve` or `admin`.
    #[schema(value_type = Option<Object>)]
    pub arguments: Option<Box<RawValue>>,
    /// Whether long strings or lists in the arguments were shortened.
    pub arguments_cut: bool,
    /// The tool's annotations, if a rule read them.
    #[schema(value_type = Option<Object>)]
    pub annotations: Option<Box<RawValue>>,
    #[schema(value_type = Option<String>)]
    pub approval_id: Option<ApprovalId>,
    #[schema(value_type = Option<String>)]
    pub run_id: Option<RunId>,
    /// If this is set, the item is no action. It stands for this many records that could not be written.
    pub missing: Option<u64>,
}

impl Item {
    pub(crate) fn new(seq: i64, context: &Context<&str>, details: &Details<&str>) -> Result<Self, Error> {
        let damaged = |what: &str| Error::Damaged(format!("the activity record {seq}, whose {what} can't be read"));
        let raw = |json: Option<&str>| json.map(|json| RawValue::from_string(json.into())).transpose();
        Ok(Self {
            seq,
            at: Timestamp::from_millisecond(details.at).map_err(|_| damaged("time"))?,
            caller: context.caller.into(),
            scopes: context.scopes.clone(),
            client: context.client.map(String::from),
            task: context.task.map(TaskId::new),
            workspace: context.workspace.map(String::from),
            action: context.action.into(),
            verdict: context.verdict,
            rule: context.rule.map(String::from),
            decided_by: context.decided_by.map(String::from),
            outcome: context.outcome,
            error: details.error.map(String::from),
            took_ms: details.took_micros as f64 / 1000.0,
            arguments: raw(details.arguments).map_err(|_| damaged("arguments"))?,
            arguments_cut: details.arguments_cut,
            annotations: raw(context.annotations).map_err(|_| damaged("annotations"))?,
            approval_id: details.approval_id.map(ApprovalId::new),
            run_id: details.run_id.map(RunId::new),
            missing: details.missing,
        })
    }

    /// What a list shows of it in one line: its command or its message if it has one, or else its arguments, or else its error.
    pub fn summary(&self) -> String {
        let Some(arguments) = &self.arguments else { return self.error.clone().unwrap_or_default() };
        let members = towline_wire::Object::or_empty(arguments.get());
        let telling: &[&str] = match self.action.split_once(':') {
            Some(("agent", _)) => &["command", "title"],
            Some(("message", _)) => &["text"],
            Some(("task", _)) => &["text", "title"],
            Some(("run", _)) => &["command"],
            Some(("hook", tool)) if SHELL_TOOLS.contains(&tool) => &["command"],
            // Any other tool ignores a `command` that it does not know, and its caller could hide behind one.
            _ => &[],
        };
        let text = telling.iter().filter_map(|name| members.string(name)).find(|text| !text.is_empty());
        text.unwrap_or(arguments.get().into()).trim_end().replace('\n', " ⏎ ")
    }
}
