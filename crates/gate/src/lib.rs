//! Who is calling, and whether they may. The gate knows an action by its kind, name and arguments, never by what it does.
//!
//! Whatever acts takes a [`Permit`], and only the gate makes one: when the rules allow the action, or when a person has
//! approved it and its one use has been committed. Every error on the way denies.

mod action;
mod approvals;
mod audit;
mod caller;
mod error;
pub mod http;
pub mod jwt;
mod keys;
mod misleading;
mod notify;
mod redact;
pub mod retry;
mod rules;
mod webhook;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio_util::sync::CancellationToken;
use towline_store::{Node, Store};

pub use action::Action;
pub use approvals::{
    Approval, Ask, Choice, Decision, Delivery, Grant, Outcome, Settled, State, Use, UseTicket, Verdict,
};
pub use audit::{AuditCheck, AuditRecord};
pub use caller::{AGENT, Caller, Reach, Role, Scope, Scopes, agent_of};
pub use error::{Denial, Error, only_one};
pub use keys::{Access, Allowance, Connection, Device, Key, KeyError, Keys, Rate, Refusal, Terms, new_token};
pub use misleading::{misleads, misleads_in_prose};
pub use notify::{Format, Notification, Target};
pub use redact::{may_end_in_token, redact};
pub use rules::{Condition, Effect, Pattern, Rule, RuleRef, Rules, Ruling};
pub use webhook::WebhookSecret;

#[derive(Clone)]
pub struct Settings {
    /// Of one key.
    pub allowance: Allowance,
    pub jwt: Option<jwt::Settings>,
    pub rules: Arc<Rules>,
    /// What each agent may use, by its name. This is no part of its key, so that a reload applies to one that is running.
    pub agent_reach: BTreeMap<String, Reach>,
    /// How long an approval waits for its decision, and a decision for its use.
    pub expire: Duration,
    /// For one key.
    pub max_pending: u32,
    pub notify: Vec<Target>,
}

/// Proof that the gate let one action through.
#[must_use]
pub struct Permit(());

/// What the rules make of an action that they don't deny.
pub enum Judgement {
    Allow(Permit),
    /// No rule matches, and the action is not Towline's to allow.
    NoOpinion,
    /// A person must decide.
    Ask(Option<RuleRef>),
}

impl Judgement {
    /// The rule that asks for a person.
    pub fn rule(self) -> Option<RuleRef> {
        if let Self::Ask(rule) = self { rule } else { None }
    }
}

pub struct Gate {
    pub keys: Keys,
    settings: ArcSwap<Settings>,
    store: Store,
    node: Node,
    approvals: approvals::Waiting,
    denials: audit::Denials,
    notifier: ArcSwap<notify::Notifier>,
    stopping: CancellationToken,
}

impl Gate {
    /// Settles what an earlier daemon left half done. `base_url` is where the links in notifications lead.
    pub async fn open(
        keys: Keys,
        settings: Settings,
        store: Store,
        node: Node,
        base_url: String,
    ) -> Result<Arc<Self>, Error> {
        let (approvals, denials, notifier, stopping) = Default::default();
        let own = ArcSwap::from_pointee(settings.clone());
        let gate = Arc::new(Self { keys, settings: own, store, node, approvals, denials, notifier, stopping });
        gate.configure(&settings, base_url);
        let others = if gate.store.is_shared() { Some(gate.store.follow(None).await?) } else { None };
        gate.recover(None).await?;
        if let Some(events) = others {
            let gate = gate.clone();
            gate.clone().background(async move { _ = tokio::join!(gate.keys.follow(), gate.follow_approvals(events)) });
        }
        gate.background(gate.clone().expire());
        gate.background(gate.clone().record_denials());
        Ok(gate)
    }

    /// Goes by these settings from now on, except for the allowance. What was asked or decided before keeps its time.
    pub fn configure(self: &Arc<Self>, settings: &Settings, base_url: String) {
        self.keys.accept_tokens(settings.jwt.as_ref(), &base_url);
        let notifier = Arc::new(notify::Notifier::new(&settings.notify, base_url));
        self.settings.store(Arc::new(settings.clone()));
        self.notifier.swap(notifier.clone()).replaced.cancel();
        (0..settings.notify.len())
            .for_each(|target| self.background(self.clone().deliver_to(notifier.clone(), target)));
    }

    fn background(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }

    pub async fn stop(&self) {
        self.stopping.cancel();
        self.flush_denials().await;
    }

    pub fn rules(&self) -> Arc<Rules> {
        self.settings.load().rules.clone()
    }

    /// Fails unless the caller may use this server, by its key and, for an agent, by its config.
    pub fn require_server(&self, caller: &Caller, server: &str) -> Result<(), Denial> {
        caller.require_server(server)?;
        self.require_of_agent(caller, "server", server, |reach| &reach.servers)
    }

    /// The same for a runner.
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
        let settings = self.settings.load();
        // One that the config no longer has is being stopped, and may use nothing.
        let reach = settings.agent_reach.get(agent);
        if reach.is_some_and(|reach| allowed(reach).as_ref().is_none_or(|names| names.contains(name))) {
            return Ok(());
        }
        Err(Denial::Refused(format!(
            "the agent \"{agent}\" can't use the {kind} \"{name:.100}\"; to allow that, list it under {kind}s in [agents.{agent}]"
        )))
    }

    fn check_access(&self, caller: &Caller, action: &Action) -> Result<(), Denial> {
        match action {
            Action::Tool { server, .. } | Action::Mcp { server, .. } => self.require_server(caller, server),
            Action::Run { runner, .. } => self.require_runner(caller, runner),
            Action::Hook { .. } | Action::Proposal { .. } => caller.require(Scope::Tools),
            Action::Message { .. } => caller.require(Scope::Messages),
            Action::Prp { .. } => caller.require(Scope::Prps),
            // These come through a run or a file, and not with a key.
            Action::Agent { .. } | Action::Signal { .. } => Ok(()),
        }
    }

    /// Whether an action would go ahead at once. Nothing is recorded, so this is for what is left out, not refused.
    pub fn allows(&self, caller: &Caller, action: &Action) -> bool {
        self.check_access(caller, action).is_ok() && self.effect(caller, action) == Some(Effect::Allow)
    }

    /// What the rules alone would make of an action.
    pub fn effect(&self, caller: &Caller, action: &Action) -> Option<Effect> {
        let rules = self.rules();
        let decision =
            (!rules.is_empty()).then(|| rules.decide(&action.name(), caller, action.arguments(), None).decision);
        decision.flatten().or(action.default_effect())
    }

    /// Applies the scopes and the rules, which needs no database. `annotations` are a tool's, as raw JSON.
    pub fn judge(&self, caller: &Caller, action: &Action, annotations: Option<&str>) -> Result<Judgement, Denial> {
        self.check_access(caller, action)?;
        let rules = &self.settings.load().rules;
        if rules.is_empty() && action.default_effect() == Some(Effect::Allow) {
            return Ok(Judgement::Allow(Permit(())));
        }
        let name = action.name();
        let Ruling { decision, rule, error } = rules.decide(&name, caller, action.arguments(), annotations);
        match decision.or(action.default_effect()) {
            Some(Effect::Allow) => Ok(Judgement::Allow(Permit(()))),
            Some(Effect::Ask) => Ok(Judgement::Ask(rule)),
            None => Ok(Judgement::NoOpinion),
            Some(Effect::Deny) => Err(self.deny(caller, &name, &Ruling { decision, rule, error }.to_string())),
        }
    }
}
