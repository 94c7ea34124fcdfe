//! Agents: runs that speak the Agent Client Protocol, and their queues of messages.
//!
//! ```text
//! run's log ──> Conversation ──> Driver ──> the run's input        what the agent is owed
//! (both ways)   (no I/O)         (a task)   the agent's row        its status, with its message's change
//! ```
//!
//! The log holds both sides of the conversation, so the driver keeps no account of its own: it folds the log and sends
//! what is still owed. Each input has an id that the keeper takes only once. A daemon that comes back does just the same,
//! which is why a turn goes on through a restart and nothing is answered twice.

mod attachment;
mod conversation;
mod delivery;
mod driver;
mod form;
mod handshake;
mod hook;
mod injection;
mod known;
mod message;
mod messages;
mod note;
mod own_work;
mod permission;
mod presentation;
mod process;
mod prompt;
mod question;
mod queue;
mod selector;
mod setup;
mod status;
mod task_agent;
mod transcript;
mod turn;
mod usage;
pub mod verify;
pub mod view;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;
use towline_base::{Error, NodeId, TaskId};
use towline_cluster::Cluster;
use towline_gate::Gate;
use towline_identity::{Caller, Scopes, agent_of};
use towline_keeper::Program;
use towline_runs::{Handle, Runs, shutting_down};
use towline_store::{AGENT_EVENT, APPROVAL_EVENT, Event, Feed, Follower, MESSAGE_EVENT, Node, Store};
use towline_wire::Object;

pub use self::attachment::{Attachment, AttachmentInfo, MAX_ATTACHED_BYTES};
pub use self::delivery::Delivery;
use self::driver::{Command, Driver, Order};
pub use self::hook::{HookAnswer, HookRequest, ToolUse};
pub use self::known::{CODEX_GATED_VARIABLE, CodexHook, KnownAgent, ModelApi, ModelKey, Needs, is_codex_patch};
pub use self::message::{Message, MessageRequest, MessageState, task_queue};
pub use self::messages::Messages;
pub use self::permission::{AgentRequests, Decision};
pub use self::queue::{TaskAddress, TaskMessage};
use self::status::Record;
pub use self::status::{Agent, AgentState, LastTurn, Tokens, Turns};
pub use self::task_agent::TaskAgent;
pub use self::transcript::{PlanItem, Transcript, TranscriptEntry, TranscriptRequest};

#[derive(Clone, PartialEq)]
pub struct Settings {
    pub program: Program,
    pub role: Option<String>,
    /// The mode to put its session into, in place of the one that asks.
    pub mode: Option<String>,
    /// The mode that a task has chosen. It wins over `mode`, and the agent is still made to ask.
    pub chosen_mode: Option<String>,
    /// What all its runs may cost, in US dollars. An agent that can stop by itself is told what is left at each start.
    pub budget: Option<f64>,
    pub model: Option<String>,
    /// The id of the way to sign in that `authenticate` names.
    pub auth_method: Option<String>,
    /// Its key has these scopes.
    pub scopes: Scopes,
    /// It searches for the servers' tools, in place of listing them all.
    pub searches_tools: bool,
    pub start_timeout: Duration,
    /// How long it may take to end an interrupted turn before it is killed.
    pub interrupt_timeout: Duration,
    /// How long a turn may be silent before it is interrupted.
    pub silence_timeout: Option<Duration>,
    /// How long a turn may be silent before a person is told.
    pub silence_warning: Duration,
    /// How long a command in the background keeps its turn open.
    pub background_timeout: Duration,
    /// How often in a row it may fail before it is left alone.
    pub attempts: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Steer {
    Start,
    Stop,
    Reset,
    Interrupt,
    Pause,
    Resume,
}

/// What a node asks of the one that runs an agent.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeCall {
    Steer { agent: String, steer: Steer },
}

/// What agents need of the daemon around them.
pub struct Host {
    pub runs: Arc<Runs>,
    pub gate: Arc<Gate>,
    pub store: Store,
    pub node: Node,
    pub cluster: Arc<Cluster>,
    /// The most bytes that one message from an agent may have.
    pub max_message: usize,
    /// This is cancelled when the daemon lets go of its agents, which go on running.
    pub stopping: CancellationToken,
    /// Where this machine reaches the daemon.
    pub url: String,
    /// This is told of each key that has ended with its run.
    pub key_ended: Box<dyn Fn(&Caller) + Send + Sync>,
}

impl Host {
    /// Runs `work` until the daemon lets go of its agents. It takes no step after that, since all that it uses is closing.
    fn spawn_until_stopped(&self, work: impl Future<Output = ()> + Send + 'static) {
        let stopping = self.stopping.clone();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = stopping.cancelled() => {}
                () = work => {}
            }
        });
    }
}

/// The handle on one agent's driver.
#[derive(Clone)]
struct DriverHandle {
    /// This is `None` when the config no longer has it.
    settings: watch::Sender<Option<Arc<Settings>>>,
    status: watch::Receiver<Status>,
    /// The latest answers to its hook, by the ids of their requests.
    hook_answers: watch::Receiver<Vec<(String, Decision)>>,
    commands: mpsc::Sender<Command>,
    wakeups: Arc<Wakeups>,
}

/// What a driver shows of its agent.
struct Status {
    agent: Agent,
    run: Option<Handle>,
    /// It is to run, so it has been neither stopped nor given up.
    is_wanted: bool,
    /// Its process has stopped working, because it has spent what it was allowed at its start.
    has_spent_allowance: bool,
}

/// What tells a driver to look again.
#[derive(Default)]
struct Wakeups {
    queue: Notify,
    approvals: Notify,
}

impl DriverHandle {
    fn is_configured(&self) -> bool {
        self.settings.borrow().is_some()
    }

    fn status(&self) -> Agent {
        let Status { agent, run, .. } = &*self.status.borrow();
        let mut agent = agent.clone();
        agent.measure(run.as_ref());
        agent
    }

    fn configure(&self, settings: Option<Settings>) {
        let new = settings.map(Arc::new);
        self.settings.send_if_modified(|old| {
            let has_changed = *old != new;
            *old = new;
            has_changed
        });
    }

    /// Returns once the driver has begun to do as it is told.
    async fn order(&self, order: Order) -> Result<(), Error> {
        let (begun, outcome) = oneshot::channel();
        self.commands.send(Command { order, begun }).await.map_err(|_| shutting_down())?;
        outcome.await.map_err(|_| shutting_down())?
    }
}

/// Every recorded agent, with the node that runs it.
pub struct Claims(Vec<Claim>);

struct Claim {
    node: NodeId,
    record: Record,
}

pub struct Agents {
    host: Arc<Host>,
    members: Mutex<BTreeMap<String, DriverHandle>>,
    /// The config's agents that other nodes run.
    elsewhere: Mutex<BTreeMap<String, Agent>>,
    /// The drivers of the tasks that are at work, by the names of their queues.
    of_tasks: Mutex<BTreeMap<String, DriverHandle>>,
}

impl Agents {
    /// Picks up the agents that an earlier daemon left. One that the config no longer has is stopped.
    pub async fn open(host: Host, settings: &BTreeMap<String, Settings>) -> Result<Arc<Self>, Error> {
        let agents = Arc::new(Self {
            host: Arc::new(host),
            members: Mutex::default(),
            elsewhere: Mutex::default(),
            of_tasks: Mutex::default(),
        });
        let events = agents.host.store.follow(None).await?;
        agents.configure(settings, agents.claim(settings).await?);
        agents.host.spawn_until_stopped(agents.clone().follow_events(events));
        Ok(agents)
    }

    /// Takes those of these agents that no node has yet.
    pub async fn claim(&self, settings: &BTreeMap<String, Settings>) -> Result<Claims, Error> {
        let Host { store, node, .. } = &*self.host;
        let mut new = Vec::new();
        for (name, settings) in settings {
            let mut record = Record::new(name);
            record.agent.role = settings.role.clone();
            record.agent.node = node.id.clone();
            new.push(record.row());
        }
        let mut claims = Vec::new();
        for (node, row) in store.claim_agents(&new, node).await? {
            claims.push(Claim { node, record: Record::read(&row)? });
        }
        Ok(Claims(claims))
    }

    /// Makes these the agents. One that runs gets its new settings at its next start, and one that is left out stops.
    pub fn configure(&self, settings: &BTreeMap<String, Settings>, Claims(claims): Claims) {
        let mut members = self.members.lock();
        let mut elsewhere = self.elsewhere.lock();
        for (name, member) in members.iter() {
            member.configure(settings.get(name).cloned());
        }
        elsewhere.clear();
        for Claim { node, record } in claims {
            let name = record.agent.id.clone();
            let settings = settings.get(&name);
            if node == self.host.node.id || !self.host.store.is_shared() {
                members.entry(name).or_insert_with(|| Driver::spawn(&self.host, record, None, settings.cloned()));
            } else if settings.is_some() && !members.contains_key(&name) {
                elsewhere.insert(name, Agent { node, ..record.agent });
            }
        }
    }

    async fn follow_events(self: Arc<Self>, mut events: Follower) {
        loop {
            if let Err(error) = self.take_next_event(&mut events).await {
                tracing::error!(%error, "could not follow the events for the agents; trying again");
                tokio::time::sleep(driver::RETRY).await;
            }
        }
    }

    async fn take_next_event(&self, events: &mut Follower) -> Result<(), Error> {
        match events.next().await? {
            Feed::Event(event) => self.take_event(&event),
            // Some events were missed, so anything may have changed.
            Feed::Reset(_) => {
                for member in self.members.lock().values().chain(self.of_tasks.lock().values()) {
                    member.wakeups.approvals.notify_one();
                    member.wakeups.queue.notify_one();
                }
                for (node, row) in self.host.store.agents().await? {
                    self.update_elsewhere(Agent { node, ..Record::read(&row)?.agent });
                }
            }
        }
        Ok(())
    }

    /// Tells an agent of a change to its approvals, by which it knows whether it is waiting, and of what another node
    /// queues for it. A change to another node's agent is noted.
    fn take_event(&self, event: &Event) {
        let is_shared = self.host.store.is_shared();
        match event.kind.as_str() {
            APPROVAL_EVENT => {
                let approval = Object::or_empty(&event.data);
                let caller = approval.string("caller").unwrap_or_default();
                if let Some(name) = agent_of(&caller)
                    && let Some(member) = self.driver_of(&queue_in(&approval, name))
                {
                    member.wakeups.approvals.notify_one();
                }
            }
            MESSAGE_EVENT if is_shared => {
                let message = Object::or_empty(&event.data);
                self.queue_changed(&queue_in(&message, &message.string("agent").unwrap_or_default()));
            }
            AGENT_EVENT if is_shared => {
                if let Ok(agent) = serde_json::from_str(&event.data) {
                    self.update_elsewhere(agent);
                }
            }
            _ => {}
        }
    }

    /// Notes the status of an agent, if another node runs it.
    fn update_elsewhere(&self, agent: Agent) {
        if let Some(known) = self.elsewhere.lock().get_mut(&agent.id) {
            *known = agent;
        }
    }

    fn status_elsewhere(&self, other: &Agent) -> Agent {
        Agent { unreachable: !self.host.cluster.is_up(&other.node), ..other.clone() }
    }

    /// Returns the driver that works on a queue, if this node has it.
    fn driver_of(&self, queue: &str) -> Option<DriverHandle> {
        let standing = self.members.lock().get(queue).cloned();
        standing.or_else(|| self.of_tasks.lock().get(queue).cloned())
    }

    /// Has the driver of a queue look at it again.
    fn queue_changed(&self, queue: &str) {
        if let Some(member) = self.driver_of(queue) {
            member.wakeups.queue.notify_one();
        }
    }

    /// Lets go of the agents, which go on running.
    pub fn stop(&self) {
        self.host.stopping.cancel();
    }

    pub fn list(&self) -> Vec<Agent> {
        let mut agents = Vec::new();
        for member in self.members.lock().values() {
            if member.is_configured() {
                agents.push(member.status());
            }
        }
        for other in self.elsewhere.lock().values() {
            agents.push(self.status_elsewhere(other));
        }
        agents.sort_by(|a, b| a.id.cmp(&b.id));
        agents
    }

    pub fn get(&self, name: &str) -> Result<Agent, Error> {
        if let Some(other) = self.elsewhere.lock().get(name) {
            return Ok(self.status_elsewhere(other));
        }
        Ok(self.member(name)?.status())
    }

    fn member(&self, name: &str) -> Result<DriverHandle, Error> {
        if let Some(member) = self.members.lock().get(name)
            && member.is_configured()
        {
            return Ok(member.clone());
        }
        let names: Vec<_> = self.list().into_iter().take(20).map(|agent| agent.id).collect();
        let advice = if names.is_empty() {
            "add [agents.NAME] to the config".into()
        } else {
            format!("name one of: {}", names.join(", "))
        };
        Err(Error::NotFound(format!("there is no agent \"{name:.100}\"; {advice}")))
    }

    /// Returns the agent once the step has taken effect, or has ended in an error.
    pub async fn steer(&self, caller: &Caller, name: &str, steer: Steer) -> Result<Agent, Error> {
        let mut member = self.member(name)?;
        let before = member.status();
        member.order(Order::Steer { steer, actor: caller.name.clone() }).await?;
        let waiting = member.status.wait_for(|now| has_taken_effect(steer, &before, &now.agent, now.run.as_ref()));
        waiting.await.map_err(|_| shutting_down())?;
        Ok(member.status())
    }
}

/// Returns the queue of the task that an event's `object` names, or else that of the standing conversation of `agent`.
fn queue_in(object: &Object, agent: &str) -> String {
    match object.string("task") {
        Some(task) => task_queue(&TaskId::new(task)),
        None => agent.to_owned(),
    }
}

/// Whether a step that was asked of the agent as it was `before` shows in the agent as it is `now`.
fn has_taken_effect(steer: Steer, before: &Agent, now: &Agent, run: Option<&Handle>) -> bool {
    match steer {
        Steer::Start => now.state != AgentState::Starting,
        // A new message may have started it again already.
        Steer::Stop => run.is_none() || (now.run_id != before.run_id && now.state == AgentState::Starting),
        Steer::Reset => now.state != AgentState::Starting && (run.is_none() || now.run_id != before.run_id),
        Steer::Interrupt => now.message_id.is_none() || now.turns != before.turns || now.state == AgentState::Paused,
        Steer::Pause => {
            // Someone may have resumed or ended its run meanwhile.
            let is_run_paused = run.is_some_and(|run| run.run().state == towline_runs::State::Paused);
            now.state == AgentState::Paused || !is_run_paused
        }
        Steer::Resume => now.state != AgentState::Paused,
    }
}
