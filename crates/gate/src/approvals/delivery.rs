//! Handing an approval's outcome to its caller.
//!
//! A repeat of a call gets an outcome that was never delivered, and after delivery it is a new request. Delivery can be
//! committed only after it has happened, and the caller may be at another node with its repeat before that. So the row
//! says beforehand that a delivery is under way, and a repeat that finds this waits to learn how it went.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use towline_base::{ApprovalId, Error};
use towline_identity::Caller;

use super::{Approval, Effects, Record, Use};
use crate::Gate;

/// How long a repeat waits. A daemon that died in mid-delivery never says how it went.
const PATIENCE: Duration = Duration::from_secs(5);
/// How often it looks. The end of a delivery changes nothing that readers see, so no event tells other nodes of it.
const POLL: Duration = Duration::from_millis(20);

/// An approval with the result of its use, for as long as that is kept.
pub struct Outcome {
    pub approval: Approval,
    pub caller: Caller,
    pub result: Option<String>,
}

/// An outcome on its way to a caller. Dropping it says that the outcome did not arrive.
#[must_use]
pub struct Delivery {
    gate: Arc<Gate>,
    id: ApprovalId,
    has_arrived: bool,
}

impl Delivery {
    pub fn arrived(mut self) {
        self.has_arrived = true;
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        // With no runtime the daemon is ending.
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let gate = self.gate.clone();
        let id = std::mem::take(&mut self.id);
        let has_arrived = self.has_arrived;
        runtime.spawn(async move {
            let step = |Record { private, .. }: &mut Record| {
                if !private.open {
                    return Ok(None);
                }
                private.open = !has_arrived;
                private.deliveries = private.deliveries.saturating_sub(1);
                Ok(Some(Effects::default()))
            };
            if let Err(error) = gate.change(&id, step).await {
                tracing::error!(approval = id.as_str(), %error, "could not record whether an outcome was delivered");
            }
        });
    }
}

impl Gate {
    /// Reads how the approval whose id starts with `prefix` stands now.
    pub async fn outcome(&self, prefix: &str) -> Result<Outcome, Error> {
        let Record { approval, private, .. } = self.record(prefix).await?;
        let mut result = None;
        if approval.r#use == Use::Finished {
            result = self.store.approval_result(&approval.id).await?;
        }
        Ok(Outcome { approval, caller: private.caller, result })
    }

    /// Commits that the outcome of the approval `id` is about to be sent.
    pub async fn begin_delivery(self: &Arc<Self>, id: &ApprovalId) -> Result<Delivery, Error> {
        let step = |Record { private, .. }: &mut Record| {
            private.deliveries += 1;
            Ok(private.open.then(Effects::default))
        };
        self.change(id, step).await?;
        Ok(Delivery { gate: self.clone(), id: id.clone(), has_arrived: false })
    }

    /// Commits that its outcome has been delivered, or that nobody will come for it.
    pub async fn close(&self, id: &ApprovalId) -> Result<(), Error> {
        let step = |Record { private, .. }: &mut Record| {
            if !private.open {
                return Ok(None);
            }
            private.open = false;
            Ok(Some(Effects::default()))
        };
        self.change(id, step).await?;
        Ok(())
    }

    /// Waits until the deliveries that are under way have ended.
    pub(super) async fn await_delivery(&self, id: &ApprovalId) -> Result<Record, Error> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let record = self.record(id).await?;
            if !record.private.open || record.private.deliveries == 0 || Instant::now() >= deadline {
                return Ok(record);
            }
            tokio::time::sleep(POLL).await;
        }
    }
}
