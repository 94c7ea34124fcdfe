//! Says which service answers for each kind of action.

use std::sync::Arc;

use towline_agents::{AgentRequests, Messages};
use towline_gate::{Action, Kind};
use towline_prp::{Plans, Questions};
use towline_runs::Runs;
use towline_tasks::Tasks;

use crate::ToolPins;
use crate::calls::HeldCalls;
use crate::connections::ConnectionRequests;
use crate::hooks::HookRequests;
use crate::proposals::Proposals;

pub(crate) struct Kinds {
    pub(crate) calls: Arc<HeldCalls>,
    pub(crate) runs: Arc<Runs>,
    pub(crate) messages: Arc<Messages>,
    pub(crate) tasks: Arc<Tasks>,
    pub(crate) plans: Arc<Plans>,
    pub(crate) proposals: Arc<Proposals>,
    pub(crate) pins: Arc<ToolPins>,
}

impl Kinds {
    pub(crate) fn of(&self, action: &Action) -> Arc<dyn Kind> {
        match action {
            Action::Tool { .. } | Action::Mcp { .. } => self.calls.clone(),
            Action::Run { .. } => self.runs.clone(),
            Action::Hook { .. } => Arc::new(HookRequests),
            Action::Agent { .. } | Action::Question { .. } => Arc::new(AgentRequests),
            Action::Message { .. } => self.messages.clone(),
            Action::Task(_) => self.tasks.clone(),
            Action::Net(_) => Arc::new(ConnectionRequests),
            Action::PlanWrite => self.plans.clone(),
            Action::Signal { .. } => Arc::new(Questions),
            Action::Proposal { .. } => self.proposals.clone(),
            Action::Pin { .. } => self.pins.clone(),
        }
    }
}
