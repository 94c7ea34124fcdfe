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

mod conversation;
mod driver;
mod handshake;
mod hook;
mod known;
mod life;
mod message;
mod permission;
mod presentation;
mod queue;
mod setup;
mod status;
mod transcript;
mod turn;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::{Notify, mpsc, oneshot, watch};
use towline_gate::{Caller, Gate, Scopes, agent_of};
use towline_keeper::Program;
use towline_store::Feed;

use self::driver::Driver;
pub use self::hook::{HookAnswer, HookRequest, ToolUse};
pub use self::known::KnownAgent;
pub use self::message::{Message, MessageRequest, MessageState};
pub use self::permission::Decision;
pub use self::queue::{Outgoing, checked_text};
pub use self::status::{Agent, AgentState, LastTurn, Tokens, Turns};
pub use self::transcript::{Entry, Transcript};
use crate::{Error, Handle, Runs};

/// Whose a message is. An agent has a new key for each run, and its messages stay its own.
pub fn sender(caller: &Caller) -> &str {
    if agent_of(&caller.name).is_some() { &caller.name } else { &caller.id }
}

#[derive(Clone, PartialEq)]
pub struct Settings {
    pub program: Program,
    pub role: Option<String>,
    /// The mode to put its session into, in place of the one that asks.
    pub mode: Option<String>,
    /// The id of the way to sign in that `authenticate` names.
    pub auth_method: Option<String>,
    /// Of its key.
    pub scopes: Scopes,
    pub start_timeout: Duration,
    /// How long it may take to end an interrupted turn before it is killed.
    pub interrupt_timeout: Duration,
    /// How long a turn may be silent before it is interrupted.
    pub silence_timeout: Option<Duration>,
    /// How often in a row it may fail before it is left alone.
    pub attempts: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Steer {
    Start,
    Stop,
    Interrupt,
    Pause,
    Resume,
}

/// A step for an agent's driver, who asks for it, and where to say that it has begun.
type Command = (Steer, String, oneshot::Sender<Result<(), Error>>);

/// What agents need of the daemon around them.
pub struct Host {
    pub runs: Arc<Runs>,
    pub gate: Arc<Gate>,
    /// Where this machine reaches the daemon.
    pub url: String,
    /// Told of each key that has ended with its run.
    pub key_ended: Box<dyn Fn(&Caller) + Send + Sync>,
}

/// The handle on one agent's driver.
#[derive(Clone)]
struct Member {
    /// `None` when the config no longer has it.
    settings: watch::Sender<Option<Arc<Settings>>>,
    status: watch::Receiver<(Agent, Option<Handle>)>,
    /// The latest answers to its hook, by the ids of their requests.
    hook_answers: watch::Receiver<Vec<(String, Decision)>>,
    commands: mpsc::Sender<Command>,
    nudges: Arc<Nudges>,
}

/// What tells a driver to look again.
#[derive(Default)]
struct Nudges {
    queue: Notify,
    approvals: Notify,
}

impl Member {
    fn is_configured(&self) -> bool {
        self.settings.borrow().is_some()
    }

    fn status(&self) -> Agent {
        let (agent, run) = &*self.status.borrow();
        agent.clone().measured(run.as_ref())
    }
}

/// Every recorded agent, with the node that runs it.
pub struct Claims(Vec<(String, status::Record)>);

pub struct Agents {
    host: Arc<Host>,
    members: Mutex<BTreeMap<String, Member>>,
    /// The config's agents that other nodes run.
    elsewhere: Mutex<BTreeMap<String, Agent>>,
    /// How many messages may wait for one agent.
    max_queued: usize,
    /// Held from choosing a message's agent until it is recorded.
    sending: tokio::sync::Mutex<()>,
}

impl Agents {
    /// Picks up the agents that an earlier daemon left. One that the config no longer has is stopped.
    pub async fn open(
        host: Host,
        settings: &BTreeMap<String, Settings>,
        max_queued: usize,
    ) -> Result<Arc<Self>, Error> {
        let (members, elsewhere, sending) = Default::default();
        let agents = Arc::new(Self { host: Arc::new(host), members, elsewhere, max_queued, sending });
        let events = agents.host.runs.store.follow(None).await?;
        agents.configure(settings, agents.claim(settings).await?);
        tokio::spawn(agents.host.runs.stopping.clone().run_until_cancelled_owned(agents.clone().relay(events)));
        Ok(agents)
    }

    /// Takes those of these agents that no node has yet.
    pub async fn claim(&self, settings: &BTreeMap<String, Settings>) -> Result<Claims, Error> {
        let (Runs { store, node, .. }, mut new) = (&*self.host.runs, Vec::new());
        for (name, settings) in settings {
            let mut record = status::Record::new(name);
            (record.agent.role, record.agent.node) = (settings.role.clone(), node.id.clone());
            new.push(record.row());
        }
        let read = |(node, row)| Ok::<_, Error>((node, status::Record::read(&row)?));
        Ok(Claims(store.claim_agents(&new, node).await?.into_iter().map(read).collect::<Result<_, _>>()?))
    }

    /// Makes these the agents. One that runs gets its new settings at its next start, and one that is left out stops.
    pub fn configure(&self, settings: &BTreeMap<String, Settings>, Claims(claims): Claims) {
        let (mut members, mut elsewhere, runs) = (self.members.lock(), self.elsewhere.lock(), &self.host.runs);
        for (name, member) in members.iter() {
            let new = settings.get(name).cloned().map(Arc::new);
            member.settings.send_if_modified(|old| std::mem::replace(old, new.clone()) != new);
        }
        elsewhere.clear();
        for (node, record) in claims {
            let (name, settings) = (record.agent.id.clone(), settings.get(&record.agent.id));
            if node == runs.node.id || !runs.store.is_shared() {
                members.entry(name).or_insert_with(|| Driver::spawn(&self.host, record, settings.cloned()));
            } else if settings.is_some() && !members.contains_key(&name) {
                elsewhere.insert(name, Agent { node, ..record.agent });
            }
        }
    }

    /// Tells each agent of changes to its approvals, by which it knows whether it is waiting, and of what other nodes
    /// queue for it. Their own agents' changes are noted.
    async fn relay(self: Arc<Self>, mut events: towline_store::Follower) {
        let is_shared = self.host.runs.store.is_shared();
        loop {
            let relayed = match events.next().await {
                Ok(Feed::Event(event)) => {
                    let data = || towline_wire::Object::or_empty(&event.data);
                    let nudges = |name: &str| self.members.lock().get(name).map(|member| member.nudges.clone());
                    match event.kind.as_str() {
                        towline_store::APPROVAL_EVENT => {
                            let caller = data().string("caller").unwrap_or_default();
                            agent_of(&caller).and_then(nudges).inspect(|it| it.approvals.notify_one());
                        }
                        towline_store::MESSAGE_EVENT if is_shared => {
                            nudges(&data().string("agent").unwrap_or_default()).inspect(|it| it.queue.notify_one());
                        }
                        towline_store::AGENT_EVENT if is_shared => {
                            self.note(serde_json::from_str(&event.data).unwrap_or_default())
                        }
                        _ => {}
                    }
                    Ok(())
                }
                Ok(Feed::Reset(_)) => {
                    for Member { nudges, .. } in self.members.lock().values() {
                        nudges.approvals.notify_one();
                        nudges.queue.notify_one();
                    }
                    self.read_others().await
                }
                Err(error) => Err(error.into()),
            };
            if let Err(error) = relayed {
                tracing::error!(%error, "could not follow the events for the agents; trying again");
                tokio::time::sleep(driver::RETRY).await;
            }
        }
    }

    fn note(&self, agent: Agent) {
        self.elsewhere.lock().get_mut(&agent.id).into_iter().for_each(|known| *known = agent.clone());
    }

    async fn read_others(&self) -> Result<(), Error> {
        for (node, row) in self.host.runs.store.agents().await? {
            self.note(Agent { node, ..status::Record::read(&row)?.agent });
        }
        Ok(())
    }

    fn shown(&self, other: &Agent) -> Agent {
        Agent { unreachable: !self.host.runs.cluster.is_up(&other.node), ..other.clone() }
    }

    pub fn list(&self) -> Vec<Agent> {
        let mut agents =
            Vec::from_iter(self.members.lock().values().filter(|it| it.is_configured()).map(Member::status));
        agents.extend(self.elsewhere.lock().values().map(|other| self.shown(other)));
        agents.sort_by(|a, b| a.id.cmp(&b.id));
        agents
    }

    pub fn get(&self, name: &str) -> Result<Agent, Error> {
        let other = self.elsewhere.lock().get(name).map(|other| self.shown(other));
        other.map_or_else(|| self.member(name).map(|member| member.status()), Ok)
    }

    fn member(&self, name: &str) -> Result<Member, Error> {
        let member = self.members.lock().get(name).filter(|member| member.is_configured()).cloned();
        member.ok_or_else(|| {
            let names: Vec<_> = self.list().into_iter().take(20).map(|agent| agent.id).collect();
            let advice = if names.is_empty() {
                "add [agents.NAME] to the config".into()
            } else {
                format!("name one of: {}", names.join(", "))
            };
            Error::NotFound(format!("there is no agent \"{name:.100}\"; {advice}"))
        })
    }

    /// Returns the agent once the step has taken effect, or has ended in an error.
    pub async fn steer(&self, caller: &Caller, name: &str, steer: Steer) -> Result<Agent, Error> {
        let (mut member, (begun, outcome)) = (self.member(name)?, oneshot::channel());
        let Agent { turns, run_id, .. } = member.status();
        member.commands.send((steer, caller.name.clone(), begun)).await.map_err(|_| crate::live::shutting_down())?;
        outcome.await.map_err(|_| crate::live::shutting_down())??;
        let has_taken_effect = |(agent, run): &(Agent, Option<Handle>)| match steer {
            Steer::Start => agent.state != AgentState::Starting,
            Steer::Stop => run.is_none() || (agent.run_id != run_id && agent.state == AgentState::Starting),
            Steer::Interrupt => agent.message_id.is_none() || agent.turns != turns || agent.state == AgentState::Paused,
            Steer::Pause => {
                agent.state == AgentState::Paused
                    || run.as_ref().is_none_or(|run| run.run().state != crate::State::Paused)
            }
            Steer::Resume => agent.state != AgentState::Paused,
        };
        drop(member.status.wait_for(has_taken_effect).await.map_err(|_| crate::live::shutting_down())?);
        Ok(member.status())
    }
}
