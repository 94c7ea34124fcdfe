//! Removes finished runs, oldest first, when they are too old or their logs too large together. Closed messages and
//! approvals go at the same age.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use towline_base::{Error, blocking};
use towline_keeper::run::RunFolder;

use crate::Runs;

const LONGEST_INTERVAL: Duration = Duration::from_secs(3600);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

/// Takes the folder and the id of some runs, and returns the ids of those whose folders are gone.
fn remove_folders(runs: Vec<(RunFolder, String)>) -> Vec<String> {
    let mut removed = Vec::new();
    for (folder, id) in runs {
        match folder.remove() {
            Ok(()) => removed.push(id),
            Err(error) => tracing::error!(run = id, %error, "could not remove a run's folder"),
        }
    }
    removed
}

impl Runs {
    pub(crate) async fn retain(self: Arc<Self>) {
        loop {
            // The pause comes first, so that this stays out of the daemon's start.
            sleep(SHORTEST_INTERVAL).await;
            if let Err(error) = self.remove_expired().await {
                tracing::error!(%error, "could not remove old runs");
            }
            // Whether or not a run finishes, it is then time to look again.
            let _ = timeout(self.settings.keep_for.min(LONGEST_INTERVAL), self.finished.notified()).await;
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
            // The folders go first: a row without one is removed next time, but a folder without a row never is.
            let folders = ids.into_iter().map(|id| (self.folder_of(&id), id)).collect();
            let removed = blocking(move || remove_folders(folders)).await?;
            if removed.is_empty() {
                return Ok(());
            }
            self.store.delete_runs(&removed).await?;
            tracing::info!(count = removed.len(), "removed old runs");
        }
    }
}
