//! Handing an approval's outcome to its caller.
//!
//! A repeat of a call gets an outcome that was never delivered, and after delivery it is a new request. Delivery can be
//! committed only after it has happened, and the caller may be at another node with its repeat before that. So the row
//! says beforehand that a delivery is under way, and a repeat that finds this waits to learn how it went.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Effects;
use super::record::Record;
use crate::{Error, Gate};

/// How long a repeat waits. A daemon that died in mid-delivery never says how it went.
const PATIENCE: Duration = Duration::from_secs(5);
/// How often it looks. The end of a delivery changes nothing that readers see, so no event tells other nodes of it.
const POLL: Duration = Duration::from_millis(20);

/// An outcome on its way to a caller. Dropping it says that the outcome did not arrive.
#[must_use]
pub struct Delivery {
    gate: Arc<Gate>,
    id: String,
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
                tracing::error!(approval = id, %error, "could not record whether an outcome was delivered");
            }
        });
    }
}

impl Gate {
    /// Commits that the outcome of the approval `id` is about to be sent.
    pub async fn begin_delivery(self: &Arc<Self>, id: &str) -> Result<Delivery, Error> {
        let step = |Record { private, .. }: &mut Record| {
            private.deliveries += 1;
            Ok(private.open.then(Effects::default))
        };
        self.change(id, step).await?;
        Ok(Delivery { gate: self.clone(), id: id.into(), has_arrived: false })
    }

    /// Commits that its outcome has been delivered, or that nobody will come for it.
    pub async fn close(&self, id: &str) -> Result<(), Error> {
        self.change(id, |record| Ok(std::mem::take(&mut record.private.open).then(Effects::default))).await.map(drop)
    }

    /// The approval, once the deliveries that are under way have ended.
    pub(super) async fn await_delivery(&self, id: &str) -> Result<Record, Error> {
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
