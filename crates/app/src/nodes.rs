//! This node among the others: its lease, retiring another and inheriting from it, and the calls that come by a hop.

use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};
use towline_base::retry::persist;
use towline_base::{Error, NodeId, Shutdown, Warnings, finish, only_one};
use towline_cluster::{Cluster, Member, NodeState};
use towline_gate::Gate;
use towline_identity::{Access, Caller, Refusal, Scope};
use towline_runs::Runs;
use towline_store::Store;
use towline_tasks::Tasks;

use crate::recovery::Recovery;
use crate::{AgentService, DataDir, LiveConfig, RunService};

/// What another node asks of this one.
#[derive(serde::Deserialize)]
#[serde(untagged)]
pub enum NodeCall {
    Run(towline_runs::NodeCall),
    Agent(towline_agents::NodeCall),
    Task(towline_tasks::NodeCall),
}

pub struct Nodes {
    pub cluster: Arc<Cluster>,
    pub(crate) store: Store,
    pub(crate) gate: Arc<Gate>,
    pub(crate) runs: Arc<RunService>,
    pub(crate) agents: Arc<AgentService>,
    pub(crate) tasks: Arc<Tasks>,
    pub(crate) recovery: Recovery,
    pub(crate) config: Arc<LiveConfig>,
    pub(crate) data: DataDir,
    pub(crate) warnings: Warnings,
    pub(crate) shutdown: Shutdown,
}

/// Whether the database has been away for longer than keys are trusted.
pub(crate) fn is_cut_off(cluster: &Cluster) -> bool {
    cluster.outage().is_some_and(|outage| outage >= cluster.settings.outage)
}

impl Nodes {
    /// A name that is the same on all nodes of one database, and is no secret.
    pub fn installation(&self) -> String {
        hex::encode(&Sha256::digest(&self.cluster.node.signing_key)[..4])
    }

    /// Finds who a hop is for. The node that sent it has checked and counted that caller.
    pub fn admit_hop(&self, path: &str, sealed: &str) -> Result<Arc<Access>, Refusal> {
        match self.cluster.admit(path, sealed) {
            Some(caller) => Ok(Access::unlimited(caller)),
            None => Err(Refusal::BadToken("it is no hop from a node of this Towline".into())),
        }
    }

    /// Returns the body of the answer to another node. Nothing here makes a second hop.
    pub async fn serve(&self, caller: &Caller, call: NodeCall) -> Result<Vec<u8>, Error> {
        match call {
            // A question may be held back until its run changes.
            NodeCall::Run(call @ towline_runs::NodeCall::Run(_)) => {
                self.shutdown.interrupt(self.runs.serve_node(caller, call)).await?
            }
            NodeCall::Run(call) => self.runs.serve_node(caller, call).await,
            NodeCall::Task(call) => self.tasks.serve_node(caller, call).await,
            NodeCall::Agent(towline_agents::NodeCall::Steer { agent, steer }) => {
                let agent = self.agents.steer_here(caller, &agent, steer).await?;
                Ok(serde_json::json!(agent).to_string().into_bytes())
            }
        }
    }

    pub async fn list(&self, caller: &Caller) -> Result<Vec<Member>, Error> {
        caller.require(Scope::Read)?;
        let mut nodes = self.cluster.members().await?;
        for node in nodes.iter_mut().filter(|node| node.url.is_empty()) {
            node.url = self.config.own_url();
        }
        Ok(nodes)
    }

    /// Retires the unreachable node whose id starts with `prefix`. A repeat changes nothing.
    pub async fn retire(self: &Arc<Self>, caller: &Caller, prefix: &str) -> Result<Member, Error> {
        caller.require(Scope::Admin)?;
        let found = self.cluster.members().await?.into_iter().filter(|node| node.id.starts_with(prefix));
        let node = only_one(found, "node", prefix, "node list")?;
        let is_retired = match node.state {
            NodeState::Retired => true,
            NodeState::Unreachable => {
                finish(self.clone().inherit(node.id.clone(), Duration::ZERO, caller.name.clone())).await?
            }
            _ => false,
        };
        if !is_retired {
            return Err(Error::Conflict(format!("the node {} holds its lease; stop it first", node.id)));
        }
        Ok(Member { state: NodeState::Retired, ..node })
    }

    /// Retires a node, and takes over what it owned. Returns false when the node has been there within `absence`, or when
    /// another has retired it.
    async fn inherit(self: Arc<Self>, id: NodeId, absence: Duration, actor: String) -> Result<bool, Error> {
        let Some(inheritance) = self.store.retire_node(&id, absence, &self.cluster.node, &actor).await? else {
            return Ok(false);
        };
        let runs = inheritance.runs.len();
        tracing::warn!(node = id.as_str(), by = actor, runs, "retired a node, and took over what it owned");
        let left = tokio::sync::Mutex::new(inheritance);
        let attempt = || async { self.recovery.take_over(&mut *left.lock().await).await };
        self.shutdown.interrupt(persist("take over from a retired node", &id, attempt)).await?;
        Ok(true)
    }

    async fn retire_absent(self: Arc<Self>, id: NodeId) {
        let absence = self.cluster.settings.retire_after;
        if let Err(error) = self.inherit(id.clone(), absence, Caller::daemon().name).await {
            tracing::error!(node = id.as_str(), %error, "could not retire a node; trying again");
        }
    }

    /// Keeps the lease. It returns only when the database is no longer this daemon's to use, which must then stop.
    pub async fn hold_lease(self: &Arc<Self>) -> Error {
        if !self.cluster.is_shared() {
            return std::future::pending().await;
        }
        loop {
            tokio::time::sleep(self.cluster.heartbeat_interval()).await;
            match self.cluster.heartbeat().await {
                Ok(absent) => {
                    self.warnings.clear("database");
                    for node in absent {
                        self.shutdown.background(self.clone().retire_absent(node));
                    }
                }
                Err(error @ (towline_store::Error::Fenced | towline_store::Error::Newer { .. })) => {
                    self.cancel_runs_if_retired().await;
                    return error.into();
                }
                Err(error) => self.warnings.set("database", [format!("the database is away: {error}")]),
            }
            if is_cut_off(&self.cluster) {
                self.gate.keys.suspend();
            }
        }
    }

    /// If this fails, the next start cancels them.
    async fn cancel_runs_if_retired(&self) {
        let is_retired = |node: &Member| node.id == self.cluster.node.id && node.state == NodeState::Retired;
        if self.cluster.members().await.is_ok_and(|nodes| nodes.iter().any(is_retired))
            && let Err(error) = Runs::cancel_all(&self.data.path().join("runs")).await
        {
            tracing::error!(%error, "could not cancel this retired node's runs");
        }
    }
}
