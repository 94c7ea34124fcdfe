//! Tries a config's rules on an action from the activity record.

use towline_activity::{Item, MASK, Verdict};
use towline_config::Config;
use towline_gate::{Action, Attempt, Effect, Ruling};
use towline_identity::{Caller, TaskSite, agent_of};

pub enum Replayed {
    /// The rules had no say in it, as when its key lacked a scope.
    NotRuled,
    /// The record does not have its arguments.
    Unknown,
    Same,
    Changed(Box<Change>),
}

pub struct Change {
    /// What the rules made of it then. `None` is no opinion.
    pub before: Option<Effect>,
    pub now: Ruling,
}

/// This blocks.
pub fn replay(config: &Config, item: &Item) -> Replayed {
    let before = match item.verdict {
        Verdict::Allowed => Some(Effect::Allow),
        Verdict::NoOpinion => None,
        Verdict::Denied if item.rule.is_some() => Some(Effect::Deny),
        Verdict::Denied | Verdict::Unknown => return Replayed::NotRuled,
        Verdict::Granted
        | Verdict::Approved
        | Verdict::Modified
        | Verdict::Rejected
        | Verdict::Expired
        | Verdict::Withdrawn => Some(Effect::Ask),
    };
    let Ok(action) = item.action.parse::<Action>() else { return Replayed::Unknown };
    if action.always_asks() {
        return Replayed::NotRuled;
    }
    let Some(arguments) = &item.arguments else { return Replayed::Unknown };

    let mut caller = Caller::named(&item.caller, item.scopes.clone());
    caller.origin.workspace = item.workspace.as_ref().map(Into::into);
    if let (Some(id), Some(folder)) = (&item.task, &item.workspace) {
        caller.task = Some(TaskSite { id: id.clone(), folder: folder.into() }.into());
    }
    let annotations = item.annotations.as_ref().map(|annotations| annotations.get());
    // A shell would take the mask of a secret for a glob.
    let arguments = arguments.get().replace(MASK, "masked");
    let attempt = Attempt { caller: &caller, action: &action, arguments: &arguments, annotations };
    // A merge's default also goes by the door that it came in by, which the record does not have.
    let default =
        if matches!(action, Action::Task(_)) && item.rule.is_none() { before } else { attempt.default_effect() };
    let mut now = config.gate.rules.decide(attempt, default);
    if now.effect == Some(Effect::Ask) && now.rule.is_none() && is_routine(config, attempt) {
        now.effect = Some(Effect::Allow);
    }
    if now.effect == before { Replayed::Same } else { Replayed::Changed(Box::new(Change { before, now })) }
}

/// Whether it is one of the requests that an agent may make with no rule.
fn is_routine(config: &Config, attempt: Attempt) -> bool {
    let Action::Agent { .. } = attempt.action else { return false };
    let Some(agent) = agent_of(&attempt.caller.name).and_then(|name| config.agents.get(name)) else { return false };
    let Some(known) = agent.known() else { return false };
    let folder = config.gate.rules.sites.workspace_of(attempt);
    folder.is_some_and(|folder| known.is_routine(&folder, attempt.arguments))
}
