//! Removes finished runs, oldest first, when they are too old or their logs too large together. Closed messages and
//! approvals go at the same age.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use towline_keeper::run::Folder;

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
        self.store.delete_approvals(cutoff).await?;
        let mut excess = self.store.log_bytes(&self.node).await?.saturating_sub_unsigned(self.settings.keep_bytes);
        loop {
            let mut ids = self.store.expired_runs(&self.node, cutoff, &mut excess).await?;
            if self.store.is_shared() {
                ids.extend(self.store.orphaned_runs(cutoff).await?);
            }
            if ids.is_empty() {
                return Ok(());
            }
            // The folders first: a row without one is removed next time, but a folder without a row never.
            let folders: Vec<_> = ids.into_iter().map(|id| (self.folder_of(&id), id)).collect();
            let remove = |(folder, id): (Folder, String)| {
                folder
                    .remove()
                    .inspect_err(|error| tracing::error!(run = id, %error, "could not remove a run's folder"))
                    .ok()?;
                Some(id)
            };
            let removed = tokio::task::spawn_blocking(move || Vec::from_iter(folders.into_iter().filter_map(remove)));
            let ids = removed.await.map_err(|error| Error::Unavailable(error.to_string()))?;
            if ids.is_empty() {
                return Ok(());
            }
            self.store.delete_runs(&ids).await?;
            tracing::info!(count = ids.len(), "removed old runs");
        }
    }
}
