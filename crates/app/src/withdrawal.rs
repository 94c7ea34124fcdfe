//! Withdraws the approval of an MCP request that its client cancels.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use towline_base::ApprovalId;
use towline_gate::Gate;
use towline_gateway::Outbox;

/// The gateway ends a request by dropping its future, and with that this guard. A dropped connection leaves the approval,
/// and only a cancellation in so many words withdraws it.
pub(crate) struct WithdrawOnCancel<'a> {
    gate: Arc<Gate>,
    id: ApprovalId,
    outbox: &'a Outbox,
    /// Tells a use that has begun already.
    pub(crate) cancelled: CancellationToken,
}

impl<'a> WithdrawOnCancel<'a> {
    /// Also opens the client's stream, since the wait may be long.
    pub(crate) fn new(gate: &Arc<Gate>, id: &ApprovalId, outbox: &'a Outbox) -> Self {
        outbox.open();
        Self { gate: gate.clone(), id: id.clone(), outbox, cancelled: CancellationToken::new() }
    }
}

impl Drop for WithdrawOnCancel<'_> {
    fn drop(&mut self) {
        if self.outbox.cancellation().is_none() {
            return;
        }
        self.cancelled.cancel();
        let gate = self.gate.clone();
        let id = self.id.clone();
        tokio::spawn(async move {
            if let Err(error) = gate.withdraw(&id).await {
                tracing::error!(approval = id.as_str(), %error, "could not withdraw");
            }
        });
    }
}
