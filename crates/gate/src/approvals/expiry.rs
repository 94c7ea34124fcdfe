//! Expires what nobody decided or used in time, and forgets the results that nobody came back for.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{sleep, timeout};
use towline_base::retry::persist;
use towline_base::{ApprovalId, Error};

use crate::Gate;

/// The wall clock may jump, as it does when a laptop wakes. So it is read at least this often.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Many changes in a row need only one look.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

impl Gate {
    /// When a wait that begins now expires.
    pub(crate) fn deadline(&self) -> Timestamp {
        Timestamp::now().saturating_add(self.expiry()).unwrap_or(Timestamp::MAX)
    }

    pub(crate) async fn expire_approvals(self: Arc<Self>) {
        loop {
            let pause = persist("expire approvals", "", || self.expire_due()).await;
            if timeout(pause.min(LONGEST_PAUSE), self.watchers.any.notified()).await.is_ok() {
                sleep(SHORTEST_PAUSE).await;
            }
        }
    }

    /// Returns the time until the next one is due.
    async fn expire_due(&self) -> Result<Duration, Error> {
        let now = Timestamp::now().as_millisecond();
        let (due, next) = self.store.due_approvals(now).await?;
        if due.is_empty() {
            return Ok(next.map_or(Duration::MAX, |next| Duration::from_millis((next - now).cast_unsigned())));
        }
        for id in due {
            self.change(&ApprovalId::new(id), |record| Ok(record.lapse(self.deadline()))).await?;
        }
        Ok(Duration::ZERO)
    }
}
