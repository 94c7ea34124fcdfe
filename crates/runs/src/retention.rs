//! Removes finished runs, oldest first, when they are too old or their logs too large together. Closed messages go at
//! the same age.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::{Error, Runs};

/// The longest between two looks, and the shortest.
const PERIOD: Duration = Duration::from_secs(3600);
const PAUSE: Duration = Duration::from_secs(1);

impl Runs {
    pub(crate) async fn retain(self: Arc<Self>) {
        loop {
            // Also first, so that it stays out of the daemon's start.
            sleep(PAUSE).await;
            if let Err(error) = self.remove_expired().await {
                tracing::error!(%error, "could not remove old runs");
            }
            // Either way it is time to look again.
            timeout(self.settings.keep_for.min(PERIOD), self.finished.notified()).await.ok();
        }
    }

    async fn remove_expired(&self) -> Result<(), Error> {
        let cutoff = jiff::Timestamp::now().as_millisecond() - self.settings.keep_for.as_millis() as i64;
        self.store.delete_messages(cutoff).await?;
        loop {
            let mut ids = self
                .store
                .expired_runs(&self.node, cutoff, self.settings.keep_bytes.try_into().unwrap_or(i64::MAX))
                .await?;
            if self.store.is_shared() {
                ids.extend(self.store.orphaned_runs(cutoff).await?);
            }
            if ids.is_empty() {
                return Ok(());
            }
            // The folders first: a row without one is removed next time, but a folder without a row never.
            let folders: Vec<_> = ids.iter().map(|id| self.folder_of(id)).collect();
            let removed =
                tokio::task::spawn_blocking(move || folders.iter().try_for_each(|folder| folder.remove())).await;
            removed.unwrap_or_else(|error| Err(error.into())).map_err(|error| Error::Unavailable(error.to_string()))?;
            self.store.delete_runs(&ids).await?;
            tracing::info!(count = ids.len(), "removed old runs");
        }
    }
}
