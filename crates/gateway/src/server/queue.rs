//! Holds a server to its `concurrency`. Calls beyond that wait their turn in order, and only so many of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use towline_wire::RpcError;

use super::supervisor::Launcher;
use crate::ServerSettings;

pub(super) struct Queue {
    turns: Option<Arc<Semaphore>>,
    waiting: AtomicUsize,
}

struct Place<'a>(&'a Queue);

impl Drop for Place<'_> {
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
        let (name, ServerSettings { queue, timeout: limit, .. }) = (&self.name, &self.settings);
        let (ahead, _place) = (self.queue.waiting.fetch_add(1, Ordering::Relaxed), Place(&self.queue));
        if ahead >= *queue {
            return Err(self.error(&format!(
                "is busy, and its queue of {queue} calls is full; try again, or raise servers.{name}.queue"
            )));
        }
        let turn = timeout(*limit, turns.clone().acquire_owned()).await.ok().and_then(Result::ok);
        if self.retired.is_cancelled() {
            return Err(self.error("was stopped while the call waited for its turn, so it was not sent; try again"));
        }
        turn.map(Some).ok_or_else(|| {
            let seconds = limit.as_secs_f64();
            self.error(&format!(
                "was busy for {seconds} s, so the call was not sent; try again, or raise servers.{name}.concurrency"
            ))
        })
    }
}
