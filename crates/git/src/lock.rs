//! Locks that our git children inherit, so that a lock is held until they have ended, even if the daemon dies first.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::error::{Context, Error, Result};

const LONGEST_WAIT: Duration = Duration::from_secs(20 * 60);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// An exclusive `flock`. It ends when the last clone is dropped and the last child that has it ends.
#[derive(Clone)]
pub(crate) struct Lock(Arc<File>);

impl Lock {
    /// Locks a file, which is made if it is missing.
    pub(crate) async fn on_file(path: &Path) -> Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path);
        Self::take(file.context("open", path)?, path).await
    }

    /// Locks a folder itself, which leaves no trace in it.
    pub(crate) async fn on_folder(path: &Path) -> Result<Self> {
        Self::take(File::open(path).context("open", path)?, path).await
    }

    async fn take(file: File, path: &Path) -> Result<Self> {
        let deadline = Instant::now() + LONGEST_WAIT;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self(Arc::new(file))),
                Err(TryLockError::Error(error)) => return Err(error).context("lock", path),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => sleep(POLL_INTERVAL).await,
                Err(TryLockError::WouldBlock) => {
                    return Err(Error::Failed(format!(
                        "an earlier git command still has {} locked: wait for it or end it, and try again",
                        path.display()
                    )));
                }
            }
        }
    }

    /// A handle for one of a child's standard streams. The child holds the lock for as long as it has that.
    pub(crate) fn for_child(&self) -> std::io::Result<File> {
        self.0.try_clone()
    }
}
