//! Whether a caller may do something. The gate knows an action by its kind and its arguments, never by what it does.
//!
//! Whatever acts takes a [`Permit`], and only the gate makes one: when the rules or a grant allow the action, or when a
//! person has approved it and its one use has been committed. Every error on the way denies.
//!
//! ```text
//! Gate::judge ──> allow ───────────────────────────────────────────> Permit
//!      │ ask
//! Gate::ask ────> a grant covers it ───────────────────────────────> Permit
//!      │ an approval is committed
//! Gate::hold ───> wait, begin ──> Permit ──> Act::act ──> end, close
//! ```

mod action;
mod activity;
mod approvals;
mod audit;
mod hold;
mod judge;
mod parts;
mod rules;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio_util::sync::CancellationToken;
use towline_activity::Recorder;
use towline_base::{Error, Shutdown};
use towline_identity::{Allowance, Keys, Reach, jwt};
use towline_notify::{Notifier, Target};
use towline_store::{Node, Store};

pub use action::{Action, Attempt, TaskAction};
pub use activity::failure_in_reply;
pub use approvals::{Admission, Approval, Ask, Choice, Decision, Delivery, Grant, Outcome, State, Use, Verdict};
pub use approvals::{Answers, Question, QuestionInput, question_offering};
pub use audit::{AuditCheck, AuditRecord};
pub use hold::{Act, Acted, AfterCrash, Interrupted, Interruption, Kind};
pub use judge::{Judgement, Permit};
pub use parts::{PathArguments, RunnerSite, ServerSite, Sites, known_hook_tools};
pub use rules::{Condition, Effect, PartKind, PartRuling, PathGlob, Pattern, Preset, Rule, RuleRef, Rules, Ruling};

#[derive(Clone)]
pub struct Settings {
    /// The limits of one key.
    pub allowance: Allowance,
    pub jwt: Option<jwt::Settings>,
    pub rules: Arc<Rules>,
    /// What each agent may use, by its name. This is no part of its key, so that a reload applies to one that is running.
    pub agent_reach: BTreeMap<String, Reach>,
    /// How long an approval waits for its decision, and a decision for its use.
    pub expire: Duration,
    /// How many approvals one key may have pending.
    pub max_pending: u32,
    pub notify: Vec<Target>,
    pub activity: towline_activity::Settings,
}

/// How a request came in, where that changes who may decide it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Door {
    Direct,
    /// It came through MCP or a hook, as an agent's requests do. So the key that asked can't approve it.
    Agent,
}

pub struct Gate {
    pub keys: Keys,
    pub notifier: Arc<Notifier>,
    pub activity: Arc<Recorder>,
    settings: ArcSwap<Settings>,
    store: Store,
    node: Node,
    watchers: approvals::Watchers,
    background_holds: hold::BackgroundHolds,
    denials: audit::Denials,
    shutdown: Shutdown,
    /// The gate's own tasks go on through the start of a shutdown, and end with this.
    stopping: CancellationToken,
}

impl Gate {
    /// `base_url` is where the links in notifications lead.
    pub async fn open(
        keys: Keys,
        settings: &Settings,
        store: Store,
        node: Node,
        shutdown: Shutdown,
        base_url: String,
    ) -> Result<Arc<Self>, Error> {
        let gate = Arc::new(Self {
            keys,
            notifier: Arc::new(Notifier::new(store.clone())),
            activity: Recorder::open(&settings.activity, store.clone()).await?,
            settings: ArcSwap::from_pointee(settings.clone()),
            store,
            node,
            watchers: Default::default(),
            background_holds: Default::default(),
            denials: Default::default(),
            shutdown,
            stopping: CancellationToken::new(),
        });
        gate.configure(settings, base_url);
        if gate.store.is_shared() {
            let events = gate.store.follow(None).await?;
            gate.spawn(gate.clone().follow_approvals(events));
            let follower = gate.clone();
            gate.spawn(async move { follower.keys.follow().await });
        }
        gate.spawn(gate.clone().expire_approvals());
        gate.spawn(gate.clone().record_denials());
        Ok(gate)
    }

    /// Goes by these settings from now on, except for the allowance. What was asked or decided before keeps its time.
    pub fn configure(&self, settings: &Settings, base_url: String) {
        self.keys.accept_tokens(settings.jwt.as_ref(), &base_url);
        self.settings.store(Arc::new(settings.clone()));
        self.activity.configure(&settings.activity);
        self.notifier.configure(&settings.notify, base_url);
    }

    pub fn rules(&self) -> Arc<Rules> {
        self.settings.load().rules.clone()
    }

    /// How long an approval waits for its decision, and then for its use.
    pub fn expiry(&self) -> Duration {
        self.settings.load().expire
    }

    pub async fn stop(&self) {
        self.stopping.cancel();
        self.notifier.stop();
        tokio::join!(self.flush_denials(), self.activity.stop());
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }
}
