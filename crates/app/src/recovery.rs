//! Picking up what another daemon left: an earlier one on this data folder, or a node that was retired.

use std::sync::Arc;

use towline_store::Inheritance;

use crate::{App, Error, LockedDataDir};

/// Ends what is left of the servers whose keepers were killed together with an earlier daemon. Returns the prefix that
/// marks a server's processes as this folder's.
pub(crate) async fn end_orphaned_servers(data: &LockedDataDir) -> Result<String, Error> {
    let prefix = format!("{}-", data.identity());
    let wanted = prefix.clone();
    let killed = crate::blocking(move || towline_keeper::end_orphaned_servers(&wanted)).await?;
    if killed > 0 {
        tracing::warn!(processes = killed, "ended what an earlier daemon's servers had left running");
    }
    Ok(prefix)
}

impl App {
    /// Follows the `apply` commands that were under way, of all proposals or `among` these.
    pub(crate) async fn resume_proposals(self: &Arc<Self>, among: Option<&[String]>) -> Result<(), Error> {
        let mut tickets = self.gate.interrupted_proposals().await?;
        tickets.retain(|ticket| among.is_none_or(|ids| ids.contains(&ticket.approval.id)));
        tickets.into_iter().for_each(|ticket| drop(self.uses.spawn(self.clone().resume_applying(ticket))));
        Ok(())
    }

    /// Waits for the decisions that are acted on with no caller there. A repeat changes nothing.
    pub(crate) async fn resume_waits(self: &Arc<Self>) -> Result<(), Error> {
        self.gate.jobs().await?.into_iter().for_each(|id| self.run_job(id));
        self.recover_messages(None).await
    }

    /// The steps of a start, for these ids alone. The rows are this node's already, so a crash here loses nothing.
    /// What is done leaves `left`.
    pub(crate) async fn take_over(self: &Arc<Self>, left: &mut Inheritance) -> Result<(), Error> {
        self.gate.recover(Some(&left.approvals)).await?;
        self.runs.inherit(&left.runs).await?.into_iter().for_each(|run| self.await_approval(run));
        left.runs.clear();
        self.resume_proposals(Some(&left.approvals)).await?;
        left.approvals.clear();
        self.resume_routings(Some(&left.routings)).await?;
        left.routings.clear();
        let config = self.config();
        self.agents.configure(&config.agents, self.agents.claim(&config.agents).await?);
        self.resume_waits().await
    }
}
