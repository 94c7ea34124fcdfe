//! A call of a supervise tool: it is written into the folder, and waits there for its decision.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use towline_proposals::{self as proposals, Outbox, pending_result};

/// Further calls are told "pending" at once, so that waiting never takes every connection.
const MAX_WAITERS: usize = 64;
/// The folder is polled, because file events don't cross every kind of mount.
const POLL: Duration = Duration::from_millis(50);

pub(super) struct Tools {
    outbox: Arc<Mutex<Outbox>>,
    patience: Option<Duration>,
    waiters: Semaphore,
    pub(super) draining: CancellationToken,
}

impl Tools {
    pub(super) fn new(outbox: Outbox, patience: Option<Duration>) -> Self {
        Self {
            outbox: Arc::new(Mutex::new(outbox)),
            patience,
            waiters: Semaphore::new(MAX_WAITERS),
            draining: CancellationToken::new(),
        }
    }

    pub(super) async fn call(&self, request: proposals::Request) -> io::Result<Value> {
        let began = Instant::now();
        let waiter_permit = self.waiters.try_acquire();
        let id = self.with_outbox(|outbox| outbox.propose(request)).await?;
        let mut warned = false;
        loop {
            // A time-out never cuts this short: it could put a decision away that nobody was told.
            let wanted = id.clone();
            match self.with_outbox(move |outbox| outbox.collect(&wanted)).await {
                Ok(Some(decision)) => return Ok(decision.result()),
                Ok(None) => {}
                // The host will replace it.
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    if !warned {
                        warned = true;
                        tracing::warn!(proposal = id, why = ?error.to_string(), "ignoring a response file");
                    }
                }
                Err(error) => return Err(error),
            }
            let waited_out = self.patience.is_some_and(|patience| began.elapsed() >= patience);
            if waited_out || waiter_permit.is_err() || self.draining.is_cancelled() {
                return Ok(pending_result(&id));
            }
            sleep(POLL).await;
        }
    }

    async fn with_outbox<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Outbox) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        // Waiting for the lock here, not on the thread, keeps a call whose client has left from leaving work behind.
        let mut outbox = self.outbox.clone().lock_owned().await;
        tokio::task::spawn_blocking(move || work(&mut outbox)).await?
    }
}
