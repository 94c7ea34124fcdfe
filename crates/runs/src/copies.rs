//! Copies the start of each run's log to a shared database, and back for the node that inherits the run.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use towline_keeper::run::{Command, Folder, Position};

use crate::viewer::unreadable;
use crate::{Error, Handle, Runs};

/// Between two batches.
pub(crate) const PACE: Duration = Duration::from_millis(500);

impl Runs {
    /// Copies what the log holds now. `copied` is where the copy ends, if that is known.
    pub(crate) async fn copy_log(&self, handle: &Handle, copied: &mut Option<u64>) -> Result<(), Error> {
        let (id, end) = (handle.run().id, handle.view.borrow().log_end);
        // An insert that failed may have been committed.
        let mut at = match copied.take() {
            Some(at) => at,
            None => self.store.copied_log_end(&id).await?.map_or(Position::START.log, i64::cast_unsigned),
        };
        while at < end.min(self.cluster.settings.log_copy) {
            let records = handle.records(at, end).await?;
            let first = at.cast_signed();
            at += records.len() as u64;
            self.store.copy_log(&id, &self.node, first, records).await?;
        }
        *copied = Some(at);
        Ok(())
    }

    /// Gives a run that has no folder here the log that was copied, from which it is then concluded.
    pub(crate) async fn restore_log(&self, id: &str) -> Result<(), Error> {
        let (folder, mut records) = (self.folder_of(id), Vec::new());
        if !self.store.is_shared() || folder.0.exists() {
            return Ok(());
        }
        while let Some(more) =
            self.store.copied_log(id, (Position::START.log + records.len() as u64).cast_signed()).await?
        {
            records.extend(more);
        }
        let restoring = tokio::task::spawn_blocking(move || folder.restore(&records)).await;
        restoring.unwrap_or_else(|error| Err(error.into())).map_err(unreadable)
    }

    /// Takes over unfinished runs of a retired node, and returns those that wait for approval. The others are lost.
    pub async fn inherit(self: &Arc<Self>, ids: &[String]) -> Result<Vec<crate::Waiting>, Error> {
        let mut rows = Vec::new();
        for id in ids {
            rows.push(self.row(id, None).await?);
        }
        self.pick_up(rows).await
    }

    /// Cancels every run in `folder`. They were given up when their node was retired.
    pub async fn cancel_all(folder: &Path) -> std::io::Result<()> {
        for entry in std::fs::read_dir(folder)? {
            let run = Folder(entry?.path());
            let cancelling = tokio::time::timeout(Duration::from_secs(10), run.ask(&Command::Cancel, &[])).await;
            if let Err(error) = cancelling.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                tracing::error!(folder = %run.0.display(), %error, "could not cancel a retired node's run");
            }
        }
        Ok(())
    }
}
