//! Sends one target's notifications, oldest first. Each target has its own task, so one that is down delays no other.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use towline_base::Error;
use towline_base::retry::{Backoff, persist};
use towline_store::{NotificationRow, Store};

use crate::channel::{TIMEOUT, Target, Undelivered};

const BACKOFF: Backoff = Backoff::up_to(Duration::from_secs(600));

pub(crate) struct Sender {
    pub(crate) target: Target,
    pub(crate) stored_name: String,
    /// Tells the task that a notification has been committed.
    pub(crate) wake: Notify,
    store: Store,
}

fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

impl Sender {
    pub(crate) fn new(target: Target, store: Store) -> Self {
        Self { stored_name: target.stored_name(), target, wake: Notify::new(), store }
    }

    /// Once a new config has `replaced` it, it ends after the notification that it is sending.
    pub(crate) async fn run(self: Arc<Self>, replaced: CancellationToken) {
        while !replaced.is_cancelled() {
            let mut pause = persist("read or update the notifications", "", || self.send_next()).await;
            if self.store.is_shared() {
                // Another node may leave one behind.
                pause = pause.min(TIMEOUT);
            }
            // Either way it is time to look again.
            timeout(pause, replaced.run_until_cancelled(self.wake.notified())).await.ok();
        }
    }

    /// Returns the time until there is more to do.
    async fn send_next(&self) -> Result<Duration, Error> {
        let Some(notification) = self.store.next_notification(&self.stored_name).await? else {
            return Ok(BACKOFF.longest);
        };
        let left = notification.due_at.unwrap_or_default() - now();
        let left = Duration::from_millis(u64::try_from(left).unwrap_or(0));
        // No wait is set to be longer than this, so with more left the clock has been set back.
        if !left.is_zero() && left <= BACKOFF.longest {
            return Ok(left);
        }
        let claim_ends = now() + 2 * TIMEOUT.as_millis() as i64;
        if self.store.is_shared() && !self.store.claim_notification(&notification, claim_ends).await? {
            return Ok(Duration::ZERO);
        }
        match self.target.send(&notification).await {
            Ok(()) => self.store.remove_notification(&notification.id).await?,
            Err(failure) => self.reschedule(notification, failure).await?,
        }
        Ok(Duration::ZERO)
    }

    async fn reschedule(&self, mut notification: NotificationRow, failure: Undelivered) -> Result<(), Error> {
        let Undelivered { error, retry_after } = failure;
        let pause = BACKOFF.pause(notification.attempts as u32).max(retry_after).min(BACKOFF.longest);
        notification.attempts += 1;
        let is_dead = notification.attempts >= i64::from(self.target.attempts);
        tracing::warn!(
            notification = notification.id.as_str(),
            error,
            dead = is_dead,
            "a notification was not delivered"
        );
        notification.error = error;
        notification.due_at = if is_dead { None } else { Some(now() + pause.as_millis() as i64) };
        Ok(self.store.reschedule_notification(&notification).await?)
    }
}
