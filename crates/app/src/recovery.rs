//! Picks up what another daemon left: an earlier one on this data folder, or a node that was retired.

use std::sync::Arc;

use towline_agents::Agents;
use towline_base::Error;
use towline_gate::{Gate, Interrupted};
use towline_runs::Waiting;
use towline_store::Inheritance;

use crate::kinds::Kinds;
use crate::{LiveConfig, LockedDataDir};

/// Ends what is left of the servers whose keepers were killed together with an earlier daemon. Returns the prefix that
/// marks a server's processes as this folder's.
pub(crate) async fn end_orphaned_servers(data: &LockedDataDir) -> Result<String, Error> {
    let prefix = format!("{}-", data.identity());
    let wanted = prefix.clone();
    let killed = towline_base::blocking(move || towline_keeper::end_orphaned_servers(&wanted)).await?;
    if killed > 0 {
        tracing::warn!(processes = killed, "ended what an earlier daemon's servers had left running");
    }
    Ok(prefix)
}

pub(crate) struct Recovery {
    pub(crate) gate: Arc<Gate>,
    pub(crate) kinds: Arc<Kinds>,
    pub(crate) agents: Arc<Agents>,
    pub(crate) config: Arc<LiveConfig>,
}

impl Recovery {
    /// Ends the uses of approvals that were cut off.
    pub(crate) async fn settle(&self, uses: Interrupted) -> Result<(), Error> {
        self.gate.recover(uses, |action| self.kinds.of(action)).await
    }

    pub(crate) fn hold_runs(&self, runs: Vec<Waiting>) {
        for run in runs {
            self.kinds.runs.await_approval(&self.gate, run);
        }
    }

    /// Waits for the other decisions that are acted on with no caller there. A repeat changes nothing.
    pub(crate) async fn resume_holds(&self) -> Result<(), Error> {
        self.gate.resume_jobs(|action| self.kinds.of(action)).await?;
        self.kinds.messages.resume_held(None).await
    }

    /// Takes the steps of a start for these ids alone. The rows are this node's already, so a crash here loses nothing.
    /// What is done is taken out of `left`, so that a failure can be tried again.
    pub(crate) async fn take_over(&self, left: &mut Inheritance) -> Result<(), Error> {
        let uses = self.gate.find_interrupted(Some(&left.approvals)).await?;
        self.hold_runs(self.kinds.runs.inherit(&left.runs).await?);
        left.runs.clear();
        self.settle(uses).await?;
        left.approvals.clear();
        self.kinds.plans.resume_routings(Some(&left.routings)).await?;
        left.routings.clear();
        let config = self.config.get();
        self.agents.configure(&config.agents, self.agents.claim(&config.agents).await?);
        self.kinds.tasks.fail_lost().await?;
        self.resume_holds().await
    }
}
