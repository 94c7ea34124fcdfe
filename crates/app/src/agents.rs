//! Agents, for every door. The scope `read` sees them, and `agents` steers them.

use std::sync::Arc;
use std::time::Duration;

use towline_gate::{Caller, Scope};
use towline_runs::agents::{Agent, HookAnswer, HookRequest, Steer, Transcript};

use crate::{App, Error};

impl App {
    pub fn agents(&self, caller: &Caller) -> Result<Vec<Agent>, Error> {
        caller.require(Scope::Read)?;
        Ok(self.agents.list())
    }

    pub fn agent(&self, caller: &Caller, name: &str) -> Result<Agent, Error> {
        caller.require(Scope::Read)?;
        self.agents.get(name)
    }

    /// Returns the agent once the step has taken effect.
    pub async fn steer_agent(self: &Arc<Self>, caller: &Caller, name: &str, steer: Steer) -> Result<Agent, Error> {
        caller.require(Scope::Agents)?;
        let Agent { id: agent, node, .. } = self.agents.get(name)?;
        if node == self.node.id {
            return self.steer_own_agent(caller, name, steer).await;
        }
        self.unless_draining(self.cluster.ask(&node, caller, &towline_runs::NodeCall::Steer { agent, steer })).await?
    }

    pub(crate) async fn steer_own_agent(&self, caller: &Caller, name: &str, steer: Steer) -> Result<Agent, Error> {
        caller.require(Scope::Agents)?;
        self.unless_draining(self.agents.steer(caller, name, steer)).await?
    }

    /// Decides a tool call that the hook of the agent `caller` reports. It waits up to `approvals.hold` for a person.
    pub async fn agent_hook(&self, caller: &Caller, request: &HookRequest) -> Result<HookAnswer, Error> {
        self.unless_draining(self.agents.ask_from_hook(caller, request, self.config().hold)).await?
    }

    /// A page of what was said in an agent's run. If there is nothing after `cursor`, it waits up to `patience`.
    pub async fn transcript(
        &self,
        caller: &Caller,
        run: &str,
        cursor: Option<&str>,
        patience: Duration,
    ) -> Result<Transcript, Error> {
        self.unless_draining(self.run(caller, run).await?.transcript(cursor, patience)).await?
    }
}
