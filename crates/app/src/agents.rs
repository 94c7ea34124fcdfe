//! Agents, for every door. The scope `read` sees them, and `agents` steers them.

use std::sync::Arc;

use towline_agents::{Agent, Agents, HookAnswer, HookRequest, NodeCall, Steer, Transcript, TranscriptRequest};
use towline_base::{Error, Shutdown};
use towline_cluster::Cluster;
use towline_identity::{Caller, Scope};

use crate::{LiveConfig, RunService};

pub struct AgentService {
    pub(crate) agents: Arc<Agents>,
    pub(crate) runs: Arc<RunService>,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) config: Arc<LiveConfig>,
    pub(crate) shutdown: Shutdown,
}

impl AgentService {
    pub fn list(&self, caller: &Caller) -> Result<Vec<Agent>, Error> {
        caller.require(Scope::Read)?;
        Ok(self.agents.list())
    }

    pub fn get(&self, caller: &Caller, name: &str) -> Result<Agent, Error> {
        caller.require(Scope::Read)?;
        self.agents.get(name)
    }

    /// Returns the agent once the step has taken effect, on whichever node runs it.
    pub async fn steer(&self, caller: &Caller, name: &str, steer: Steer) -> Result<Agent, Error> {
        caller.require(Scope::Agents)?;
        let agent = self.agents.get(name)?;
        if agent.node == self.cluster.node.id {
            return self.steer_here(caller, name, steer).await;
        }
        let call = NodeCall::Steer { agent: agent.id, steer };
        self.shutdown.interrupt(self.cluster.ask(&agent.node, caller, &call)).await?
    }

    pub(crate) async fn steer_here(&self, caller: &Caller, name: &str, steer: Steer) -> Result<Agent, Error> {
        caller.require(Scope::Agents)?;
        self.shutdown.interrupt(self.agents.steer(caller, name, steer)).await?
    }

    /// Decides a tool call that the hook of the agent `caller` reports. It waits up to `approvals.hold` for a person.
    pub async fn hook(&self, caller: &Caller, request: &HookRequest) -> Result<HookAnswer, Error> {
        self.shutdown.interrupt(self.agents.ask_from_hook(caller, request, self.config.get().hold)).await?
    }

    /// Reads a page of what was said in an agent's run.
    pub async fn transcript(
        &self,
        caller: &Caller,
        run: &str,
        request: TranscriptRequest<'_>,
    ) -> Result<Transcript, Error> {
        let handle = self.runs.get(caller, run).await?;
        self.shutdown.interrupt(self.agents.transcript(&handle, request)).await?
    }
}
