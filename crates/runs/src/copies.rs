//! Copies the start of each run's log to a shared database, and back for the node that inherits the run.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use towline_base::{Error, RunId};
use towline_keeper::run::{Command, Position, RunFolder};

use crate::viewer::blocking_io;
use crate::{Handle, Runs};

/// The pause between two batches of a copy.
pub(crate) const PACE: Duration = Duration::from_millis(500);

async fn cancel(run: &RunFolder) -> std::io::Result<()> {
    timeout(Duration::from_secs(10), run.ask(&Command::Cancel, &[])).await??;
    Ok(())
}

impl Runs {
    /// Copies what the log holds now. `copied` is where the copy ends, if that is known.
    pub(crate) async fn copy_log(&self, handle: &Handle, copied: &mut Option<u64>) -> Result<(), Error> {
        let id = handle.run().id;
        let end = handle.view.borrow().log_end;
        // The end is forgotten until this succeeds, since an insert that failed may have been committed.
        let mut at = match copied.take() {
            Some(at) => at,
            None => self.copy_end(&id).await?,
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

    /// Returns the byte of a run's log at which its copy ends.
    pub(crate) async fn copy_end(&self, id: &RunId) -> Result<u64, Error> {
        Ok(self.store.copied_log_end(id).await?.map_or(Position::START.log, i64::cast_unsigned))
    }

    /// Gives a run that has no folder here the log that was copied, from which it is then concluded.
    pub(crate) async fn restore_log(&self, id: &RunId) -> Result<(), Error> {
        let folder = self.folder_of(id);
        if !self.store.is_shared() || folder.0.exists() {
            return Ok(());
        }
        let mut records = Vec::new();
        loop {
            let from = Position::START.log + records.len() as u64;
            let Some(more) = self.store.copied_log(id, from.cast_signed()).await? else { break };
            records.extend(more);
        }
        blocking_io(move || folder.restore(&records)).await
    }

    /// Takes over unfinished runs of a retired node, and returns those that wait for approval. The others are lost.
    pub async fn inherit(self: &Arc<Self>, ids: &[RunId]) -> Result<Vec<crate::Waiting>, Error> {
        let mut rows = Vec::new();
        for id in ids {
            rows.push(self.row(id, None).await?);
        }
        self.pick_up(rows).await
    }

    /// Cancels every run in `folder`. They were given up when their node was retired.
    pub async fn cancel_all(folder: &Path) -> std::io::Result<()> {
        for entry in std::fs::read_dir(folder)? {
            let run = RunFolder(entry?.path());
            if let Err(error) = cancel(&run).await {
                tracing::error!(folder = %run.0.display(), %error, "could not cancel a retired node's run");
            }
        }
        Ok(())
    }
}
