//! Puts each action into the activity record, once.
//!
//! | The action is | Its record is made by |
//! |---|---|
//! | denied | [`Gate::refuse`], at once |
//! | allowed or granted | the [`Recording`] in its permit, which whoever acts finishes |
//! | held | the change that ends its approval, however many requests have joined that |

use std::borrow::Cow;
use std::fmt::Display;

use towline_activity::{MASK, Outcome, Recording, Verdict};
use towline_base::Denial;
use towline_identity::{Caller, Scope};
use towline_store::ResultChange;
use towline_wire::acp::ToolCall;
use towline_wire::{Object, json};

use crate::approvals::Record;
use crate::{Action, Approval, Attempt, Gate, Permit, State, Use};

/// These MCP methods only set a connection up, or ask what a server offers. They are not recorded when simply allowed.
const HOUSEKEEPING: [&str; 11] = [
    "initialize",
    "ping",
    "server/discover",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "completion/complete",
    "logging/setLevel",
    "subscriptions/listen",
    "tasks/list",
];

fn is_housekeeping(action: &Action) -> bool {
    let Action::Mcp { method, .. } = action else { return false };
    HOUSEKEEPING.contains(&method.as_str()) || method.starts_with("notifications/")
}

/// Whether the caller carries the action out by itself, so that Towline never sees how it ends.
fn is_only_answered(action: &Action) -> bool {
    matches!(action, Action::Hook { .. } | Action::Agent { .. } | Action::Net(_))
}

/// The outcome of an action for which nobody gives one.
fn default_outcome(action: &Action, verdict: Verdict) -> Outcome {
    match verdict {
        Verdict::Denied => Outcome::Denied,
        Verdict::Rejected => Outcome::Rejected,
        Verdict::Expired => Outcome::Expired,
        Verdict::Withdrawn => Outcome::Withdrawn,
        _ if is_only_answered(action) => Outcome::Answered,
        _ => Outcome::Cancelled,
    }
}

/// Masks the values of a command's variables and its input, which is where people are told to put secrets.
fn without_inputs<'a>(action: &Action, arguments: &'a str) -> Cow<'a, str> {
    match action {
        Action::Run { .. } => {
            let masked = without_values(arguments, &["env"]);
            let members = Object::or_empty(&masked);
            if members.get("stdin").is_some_and(|input| input.starts_with('"')) {
                return members.edit().set("stdin", json::quote(MASK)).finish().into();
            }
            masked
        }
        Action::Agent { .. } => {
            let masked = without_values(arguments, &["raw", "rawInput", "env"]);
            let members = Object::or_empty(&masked);
            // The command's text starts with the same variables, so it is made again from the masked request.
            if masked != arguments
                && let Some(command) = ToolCall(members.child("raw")).command()
            {
                return members.edit().set("command", json::quote(&command)).finish().into();
            }
            masked
        }
        Action::Hook { .. } => without_values(arguments, &["env"]),
        _ => arguments.into(),
    }
}

/// Masks the values of the object that `path` leads to in `raw`. Anything else that stands there is masked whole.
fn without_values<'a>(raw: &'a str, path: &[&str]) -> Cow<'a, str> {
    let Some((name, rest)) = path.split_first() else {
        let mask = json::quote(MASK);
        return match Object::parse(raw) {
            Ok(variables) => json::object(variables.iter().map(|(name, _)| (name, &mask))).into(),
            Err(_) => mask.into(),
        };
    };
    let members = Object::or_empty(raw);
    match members.get(name) {
        None | Some("null") => raw.into(),
        Some(child) => members.edit().set(name, without_values(child, rest)).finish().into(),
    }
}

/// Returns the server's own words if a raw reply is an error, or is a tool's result that reports one.
pub fn failure_in_reply(reply: &str) -> Option<String> {
    let reply = Object::or_empty(reply);
    if let Some(error) = reply.object("error") {
        return Some(error.string("message").unwrap_or_default().into_owned());
    }
    let result = reply.child("result");
    if !result.is_true("isError") {
        return None;
    }
    let text = result.elements("content").into_iter().find_map(|block| Object::or_empty(block).string("text"));
    Some(text.unwrap_or("the tool reported an error".into()).into_owned())
}

impl Permit<'_> {
    /// Takes the action's record, to finish it with the outcome. If nobody does, the action counts as cancelled, or as
    /// answered where its caller acts by itself. The permit of an approval has none, since the hold records that.
    pub fn recording(&mut self) -> Recording {
        std::mem::take(&mut self.1)
    }
}

impl Gate {
    /// Begins the record of an attempt. It is complete once the result is finished or dropped.
    pub fn record_activity(&self, attempt: Attempt, verdict: Verdict, rule: Option<&impl Display>) -> Recording {
        let action = attempt.action;
        if !self.activity.is_enabled() || (verdict == Verdict::Allowed && is_housekeeping(action)) {
            return Recording::default();
        }
        self.activity.begin(towline_activity::Attempt {
            caller: attempt.caller,
            action: &action.name(),
            arguments: &without_inputs(action, attempt.arguments),
            annotations: attempt.annotations,
            verdict,
            rule: rule.map(ToString::to_string).as_deref(),
            outcome: default_outcome(action, verdict),
        })
    }

    /// Records a verdict that no rule gave, on an attempt that goes no further in Towline.
    pub fn record_verdict(&self, attempt: Attempt, verdict: Verdict) {
        self.record_activity(attempt, verdict, None::<&String>);
    }

    /// Makes the permit for an attempt that a rule, its default or a grant allows.
    pub(crate) fn permit<'a>(&self, attempt: Attempt<'a>, verdict: Verdict, rule: Option<&impl Display>) -> Permit<'a> {
        Permit(attempt, self.record_activity(attempt, verdict, rule))
    }

    /// Records a denial that no rule gave, and returns it. A door calls this if it refuses a key before asking the gate.
    pub fn refuse(&self, attempt: Attempt, denial: Denial) -> Denial {
        self.refuse_by(attempt, None::<&String>, denial)
    }

    /// Checks a scope before a request has been read. The record of a refusal has no arguments, and its action has `*` for
    /// what only the request would have named.
    pub fn require_scope(&self, caller: &Caller, scope: Scope, action: impl FnOnce() -> Action) -> Result<(), Denial> {
        caller.require(scope).map_err(|denial| self.refuse(Attempt::new(caller, &action(), "{}"), denial))
    }

    pub(crate) fn refuse_by(&self, attempt: Attempt, rule: Option<&impl Display>, denial: Denial) -> Denial {
        self.record_activity(attempt, Verdict::Denied, rule).finish(Outcome::Denied, Some(&denial.to_string()));
        denial
    }

    /// Records an approval that has just been refused, or whose use has just ended.
    pub(crate) async fn record_approval(&self, record: &Record) {
        let approval = &record.approval;
        let verdict = match approval.state {
            State::Pending => return,
            State::Approved => Verdict::Approved,
            State::Modified => Verdict::Modified,
            State::Rejected => Verdict::Rejected,
            State::Expired => Verdict::Expired,
            State::Withdrawn => Verdict::Withdrawn,
        };
        let mut recording = self.record_activity(record.attempt(), verdict, approval.rule.as_ref());
        recording.note_approval(&approval.id, approval.created_at, approval.decided_by.as_deref());
        if let Some(run) = &approval.run_id {
            recording.note_run(run);
        }
        if !approval.state.allows() {
            let why = approval.error.as_deref().or(approval.notes.as_deref());
            return recording.finish(default_outcome(&approval.action, verdict), why);
        }
        match (&approval.action, &approval.run_id) {
            (Action::Run { .. }, Some(run)) => recording.follow_run(run).await,
            _ => finish_use(recording, approval, &record.result),
        }
    }
}

fn finish_use(recording: Recording, approval: &Approval, result: &ResultChange) {
    if let Some(error) = &approval.error {
        let outcome = if approval.r#use == Use::Unknown { Outcome::Unknown } else { Outcome::Failed };
        return recording.finish(outcome, Some(error));
    }
    if matches!(approval.action, Action::Tool { .. } | Action::Mcp { .. })
        && let ResultChange::Store(reply) = result
        && let Some(words) = failure_in_reply(reply)
    {
        return recording.finish(Outcome::Failed, Some(&words));
    }
    let outcome = if is_only_answered(&approval.action) { Outcome::Answered } else { Outcome::Ok };
    recording.finish(outcome, None);
}
