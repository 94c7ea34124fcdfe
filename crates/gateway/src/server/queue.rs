//! Holds a server to its `concurrency`. Calls beyond that wait their turn in order, and only so many of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use towline_wire::RpcError;

use super::launcher::Launcher;
use crate::ServerSettings;

pub(super) struct Queue {
    turns: Option<Arc<Semaphore>>,
    waiting: AtomicUsize,
}

/// Counts a call as waiting for as long as it lives.
struct WaitingGuard<'a>(&'a Queue);

impl Drop for WaitingGuard<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Queue {
    pub(super) fn new(settings: &ServerSettings) -> Self {
        let turns = settings.concurrency.map(|turns| Arc::new(Semaphore::new(turns.min(Semaphore::MAX_PERMITS))));
        Self { turns, waiting: AtomicUsize::new(0) }
    }

    pub(super) fn is_limited(&self) -> bool {
        self.turns.is_some()
    }

    pub(super) fn len(&self) -> usize {
        self.waiting.load(Ordering::Relaxed)
    }
}

impl Launcher {
    /// Waits for a turn, which lasts while the permit lives.
    pub(super) async fn turn(&self) -> Result<Option<OwnedSemaphorePermit>, RpcError> {
        let Some(turns) = &self.queue.turns else { return Ok(None) };
        if let Ok(turn) = turns.clone().try_acquire_owned() {
            return Ok(Some(turn));
        }
        let name = &self.name;
        let queue = self.settings.queue;
        let ahead = self.queue.waiting.fetch_add(1, Ordering::Relaxed);
        let _waiting = WaitingGuard(&self.queue);
        if ahead >= queue {
            return Err(self.error(&format!(
                "is busy, and its queue of {queue} calls is full; try again, or raise servers.{name}.queue"
            )));
        }
        let turn = timeout(self.settings.timeout, turns.clone().acquire_owned()).await;
        if self.retired.is_cancelled() {
            return Err(self.error("was stopped while the call waited for its turn, so it was not sent; try again"));
        }
        let Ok(Ok(turn)) = turn else {
            let seconds = self.settings.timeout.as_secs_f64();
            return Err(self.error(&format!(
                "was busy for {seconds} s, so the call was not sent; try again, or raise servers.{name}.concurrency"
            )));
        };
        Ok(Some(turn))
    }
}
