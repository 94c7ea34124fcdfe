//! Applies the scopes and the rules to an attempt. Nothing here touches the database.

use std::collections::BTreeSet;

use towline_base::Denial;
use towline_identity::{Caller, Reach, agent_of};

use crate::action::Access;
use crate::{Action, Attempt, Effect, Gate, RuleRef};

/// Proof that the gate has let one attempt through. Whatever acts takes the action and its arguments from here, so it
/// does what was allowed and nothing else.
#[must_use]
pub struct Permit<'a>(pub(crate) Attempt<'a>);

impl<'a> Permit<'a> {
    pub fn caller(&self) -> &'a Caller {
        self.0.caller
    }

    pub fn action(&self) -> &'a Action {
        self.0.action
    }

    /// The arguments as raw JSON, with any edit that the approver made.
    pub fn arguments(&self) -> &'a str {
        self.0.arguments
    }
}

/// What the rules make of an attempt that they don't deny.
pub enum Judgement<'a> {
    Allow(Permit<'a>),
    /// No rule matches, and the action is not Towline's to allow.
    NoOpinion,
    /// A person must decide, by this rule or else by default.
    Ask(Option<RuleRef>),
}

impl Judgement<'_> {
    /// The rule that asks for a person.
    pub fn rule(self) -> Option<RuleRef> {
        match self {
            Self::Ask(rule) => rule,
            Self::Allow(_) | Self::NoOpinion => None,
        }
    }
}

impl Gate {
    /// A denial is recorded in the audit log.
    pub fn judge<'a>(&self, attempt: Attempt<'a>) -> Result<Judgement<'a>, Denial> {
        self.check_access(attempt)?;
        let ruling = self.settings.load().rules.decide(attempt);
        match ruling.decision.or(attempt.action.default_effect()) {
            Some(Effect::Allow) => Ok(Judgement::Allow(Permit(attempt))),
            Some(Effect::Ask) => Ok(Judgement::Ask(ruling.rule)),
            Some(Effect::Deny) => Err(self.deny(attempt, &ruling.to_string())),
            None => Ok(Judgement::NoOpinion),
        }
    }

    /// Whether an attempt would go ahead at once. Nothing is recorded, so this is for what is left out, not refused.
    pub fn allows(&self, attempt: Attempt) -> bool {
        self.check_access(attempt).is_ok() && self.effect(attempt) == Some(Effect::Allow)
    }

    /// What the rules alone would make of an attempt.
    pub fn effect(&self, attempt: Attempt) -> Option<Effect> {
        self.rules().decide(attempt).decision.or(attempt.action.default_effect())
    }

    pub(crate) fn check_access(&self, attempt: Attempt) -> Result<(), Denial> {
        match attempt.action.access() {
            Access::Server(server) => self.require_server(attempt.caller, server),
            Access::Runner(runner) => self.require_runner(attempt.caller, runner),
            Access::Scope(scope) => attempt.caller.require(scope),
            Access::Nothing => Ok(()),
        }
    }

    /// Fails unless the caller may use this server, by its key and, for an agent, by its config.
    pub fn require_server(&self, caller: &Caller, server: &str) -> Result<(), Denial> {
        caller.require_server(server)?;
        self.require_of_agent(caller, "server", server, |reach| &reach.servers)
    }

    /// Fails unless the caller may use this runner, by its key and, for an agent, by its config.
    pub fn require_runner(&self, caller: &Caller, runner: &str) -> Result<(), Denial> {
        caller.require_runner(runner)?;
        self.require_of_agent(caller, "runner", runner, |reach| &reach.runners)
    }

    fn require_of_agent(
        &self,
        caller: &Caller,
        kind: &str,
        name: &str,
        allowed: impl Fn(&Reach) -> &Option<BTreeSet<String>>,
    ) -> Result<(), Denial> {
        let Some(agent) = agent_of(&caller.name) else { return Ok(()) };
        // An agent that the config no longer has is being stopped, and may use nothing.
        if let Some(reach) = self.settings.load().agent_reach.get(agent)
            && allowed(reach).as_ref().is_none_or(|names| names.contains(name))
        {
            return Ok(());
        }
        Err(Denial::Refused(format!(
            "the agent \"{agent}\" can't use the {kind} \"{name:.100}\"; to allow that, list it under {kind}s in [agents.{agent}]"
        )))
    }
}
