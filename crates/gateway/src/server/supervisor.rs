//! Keeps one slot filled: starts a process, restarts it when it dies, and stops it when it idles.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, sleep_until};
use towline_wire::RpcError;

use super::launcher::StartError;
use super::pool::{Pool, Slot, SlotState};
use crate::upstream::{Failure, Link};

/// A process that has lived this long was working, even if nobody called it.
const STEADY: Duration = Duration::from_secs(10);

/// Runs until the slot has left its pool and its last process is gone.
pub(super) async fn supervise(pool: Arc<Pool>, slot: Arc<Slot>, _permit: OwnedSemaphorePermit) {
    let supervisor = Supervisor { pool, slot };
    while let Some(delay) = supervisor.run_once().await {
        tokio::select! {
            () = sleep(delay) => {}
            () = supervisor.pool.closed.cancelled() => {}
            () = supervisor.remove_when_idle() => {
                supervisor.leave_stopped();
                return;
            }
        }
    }
}

struct Supervisor {
    pool: Arc<Pool>,
    slot: Arc<Slot>,
}

impl Supervisor {
    /// Runs one process to its end. Returns the delay before the next, or `None` when the slot has left the pool.
    async fn run_once(&self) -> Option<Duration> {
        if self.pool.closed.is_cancelled() {
            self.leave_stopped();
            return None;
        }
        let launcher = &self.pool.launcher;
        self.enter(SlotState::Starting);
        match launcher.start(&self.pool).await {
            Ok(process) => self.serve(process).await,
            Err(_) if self.pool.closed.is_cancelled() => {
                self.leave_stopped();
                None
            }
            Err(StartError::Refused(what)) => {
                self.leave(launcher.error(&what));
                None
            }
            Err(StartError::Failed(failure)) => {
                let delay = launcher.record_failure(&failure, false);
                let error = launcher.error(&failure.what);
                match delay {
                    Some(_) => self.enter(SlotState::Backoff(Some(error))),
                    None => self.leave(error),
                }
                delay.map(|delay| delay.max(failure.retry_after))
            }
        }
    }

    /// Offers a process to calls until it dies or is no longer wanted. Returns the same as [`Self::run_once`].
    async fn serve(&self, process: Link) -> Option<Duration> {
        let launcher = &self.pool.launcher;
        let started = Instant::now();
        launcher.record_start(&process);
        self.enter(SlotState::Ready { connection: process.connection.clone(), pid: process.pid });
        self.pool.refetch_shown_lists();

        let failure: Option<Failure> = tokio::select! {
            failure = process.connection.closed() => Some(failure),
            () = self.pool.closed.cancelled() => None,
            () = self.remove_when_idle() => None,
        };
        let Some(failure) = failure else {
            launcher.health.lock().breaker.reset();
            self.leave_stopped();
            tracing::info!(server = &*launcher.name, pid = process.pid, "stopping server");
            process.stop("was stopped").await;
            return None;
        };

        let was_working = process.connection.has_served() || started.elapsed() >= STEADY;
        let delay = launcher.record_failure(&failure, was_working);
        match delay {
            Some(_) => self.enter(SlotState::Backoff(None)),
            None => self.leave(launcher.error(&failure.what)),
        }
        // What the old process left must be gone before a new one wants the same ports and locks.
        process.stop(&failure.what).await;
        delay.map(|delay| delay.max(failure.retry_after))
    }

    fn enter(&self, state: SlotState) {
        self.slot.state.send_replace(state);
        self.pool.launcher.shared.changed.notify_one();
    }

    /// Takes the slot out of the pool, and gives `error` to the calls that wait for it.
    fn leave(&self, error: RpcError) {
        self.pool.remove_if(&self.slot, |_| true);
        self.enter(SlotState::Gone(error));
    }

    fn leave_stopped(&self) {
        self.leave(self.pool.launcher.error("was stopped"));
    }

    /// Returns once the slot has idled and has left the pool.
    async fn remove_when_idle(&self) {
        let Some(limit) = self.pool.launcher.settings.idle_timeout else { return std::future::pending().await };
        while !self.pool.remove_if(&self.slot, |slots| self.has_idled(limit, slots.len())) {
            let now = Instant::now();
            let next_check = match self.slot.idle_since() {
                Some(since) if since + limit > now => since + limit,
                _ => now + limit,
            };
            sleep_until(next_check).await;
        }
    }

    /// Whether nothing has used the slot for `limit`. A task counts as use, and so does a subscription if no other
    /// slot could carry it.
    fn has_idled(&self, limit: Duration, slots_in_pool: usize) -> bool {
        if self.slot.idle_since().is_none_or(|since| since.elapsed() < limit) {
            return false;
        }
        if self.slot.connection().is_some_and(|connection| connection.has_live_tasks()) {
            return false;
        }
        slots_in_pool > 1 || self.pool.subscribers.resources().is_empty()
    }
}
