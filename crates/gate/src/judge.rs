//! Applies the scopes and the rules to an attempt. Nothing here touches the database.

use std::collections::BTreeSet;

use towline_activity::{Recording, Verdict};
use towline_base::Denial;
use towline_identity::{Caller, Reach, agent_of};

use crate::action::Requirement;
use crate::{Action, Attempt, Effect, Gate, Ruling};

/// Proof that the gate has let one attempt through. Whatever acts takes the action and its arguments from here, so it
/// does what was allowed and nothing else.
#[must_use]
pub struct Permit<'a>(pub(crate) Attempt<'a>, pub(crate) Recording);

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
    /// A person must decide.
    Ask(Box<Ruling>),
}

impl Judgement<'_> {
    /// Why a person is asked.
    pub fn ruling(self) -> Ruling {
        match self {
            Self::Ask(ruling) => *ruling,
            Self::Allow(_) | Self::NoOpinion => Ruling::default(),
        }
    }
}

impl Gate {
    /// A denial is recorded in the audit log.
    pub async fn judge<'a>(&self, attempt: Attempt<'a>) -> Result<Judgement<'a>, Denial> {
        self.judge_with_default(attempt, attempt.default_effect()).await
    }

    /// `default` holds for each part that no rule matches.
    pub async fn judge_with_default<'a>(
        &self,
        attempt: Attempt<'a>,
        default: Option<Effect>,
    ) -> Result<Judgement<'a>, Denial> {
        self.check_access(attempt).map_err(|denial| self.refuse(attempt, denial))?;
        let ruling = self.apply_rules(attempt, default).await;
        self.judgement(attempt, ruling)
    }

    /// Judges an attempt by its own arguments and by `full_arguments`, and takes the stricter result. Those spell out what
    /// its own only name, and are neither stored nor shown.
    pub async fn judge_in_full<'a>(
        &self,
        attempt: Attempt<'a>,
        full_arguments: Option<&str>,
    ) -> Result<Judgement<'a>, Denial> {
        let Some(arguments) = full_arguments else { return self.judge(attempt).await };
        self.check_access(attempt).map_err(|denial| self.refuse(attempt, denial))?;
        let default = attempt.default_effect();
        let own = self.apply_rules(attempt, default).await;
        let full = self.apply_rules(Attempt { arguments, ..attempt }, default).await;
        self.judgement(attempt, own.stricter(full))
    }

    fn judgement<'a>(&self, attempt: Attempt<'a>, ruling: Ruling) -> Result<Judgement<'a>, Denial> {
        match ruling.effect {
            Some(Effect::Allow) => Ok(Judgement::Allow(self.permit(attempt, Verdict::Allowed, ruling.rule.as_ref()))),
            Some(Effect::Ask) => Ok(Judgement::Ask(Box::new(ruling))),
            Some(Effect::Deny) => {
                Err(self.refuse_by(attempt, ruling.rule.as_ref(), self.deny(attempt, &ruling.to_string())))
            }
            None => Ok(Judgement::NoOpinion),
        }
    }

    /// Says what the rules make of an attempt. Where that takes the disk, it is done on another thread.
    pub async fn apply_rules(&self, attempt: Attempt<'_>, default: Option<Effect>) -> Ruling {
        if let Some(ruling) = self.settings.load().rules.decide_at_once(attempt, default) {
            return ruling;
        }
        let rules = self.rules();
        let caller = attempt.caller.clone();
        let action = attempt.action.clone();
        let arguments = attempt.arguments.to_owned();
        let annotations = attempt.annotations.map(String::from);
        let deciding = tokio::task::spawn_blocking(move || {
            let attempt = Attempt::new(&caller, &action, &arguments);
            rules.decide(Attempt { annotations: annotations.as_deref(), ..attempt }, default)
        });
        deciding.await.unwrap_or_else(|_| Ruling::failure("Towline failed on it; see its log".into()))
    }

    /// Whether an attempt would go ahead at once. Nothing is recorded, so this is for what is left out, not refused.
    pub fn allows(&self, attempt: Attempt) -> bool {
        self.check_access(attempt).is_ok() && self.effect(attempt) == Some(Effect::Allow)
    }

    /// What the rules alone would make of an attempt that has no commands and no paths.
    pub fn effect(&self, attempt: Attempt) -> Option<Effect> {
        self.rules().decide_whole(attempt).effect
    }

    pub(crate) fn check_access(&self, attempt: Attempt) -> Result<(), Denial> {
        match attempt.action.requirement() {
            Requirement::Server(server) => self.require_server(attempt.caller, server),
            Requirement::Runner(runner) => self.require_runner(attempt.caller, runner),
            Requirement::Scope(scope) => attempt.caller.require(scope),
            Requirement::Nothing => Ok(()),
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
