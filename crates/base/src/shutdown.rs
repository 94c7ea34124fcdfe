//! Tells background work that the daemon is shutting down, and waits for the work that must not be cut off.

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::Error;

#[derive(Clone, Default)]
pub struct Shutdown {
    begun: CancellationToken,
    awaited: TaskTracker,
}

impl Shutdown {
    /// Runs `work` as a task of its own, which is dropped when shutdown begins.
    pub fn background(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.begun.clone().run_until_cancelled_owned(work));
    }

    /// Runs `work` as a task of its own, for which shutdown waits.
    pub fn spawn_awaited<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.awaited.spawn(work)
    }

    /// Ends a long wait when shutdown begins, with an error that says to ask the next daemon.
    pub async fn interrupt<T>(&self, wait: impl Future<Output = T>) -> Result<T, Error> {
        let outcome = self.begun.run_until_cancelled(wait).await;
        outcome.ok_or_else(|| Error::Busy("the daemon is shutting down; ask the next one".into()))
    }

    /// Resolves once shutdown has begun.
    pub async fn begun(&self) {
        self.begun.cancelled().await;
    }

    pub fn begin(&self) {
        self.begun.cancel();
    }

    /// Waits for the tasks of [`Self::spawn_awaited`].
    pub async fn wait(&self) {
        self.awaited.close();
        self.awaited.wait().await;
    }
}
