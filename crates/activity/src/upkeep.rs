//! Merges small batches, so that a search reads few, and removes the batches that are too old or too many.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use towline_base::{Error, blocking};
use towline_store::ActivityExtent;

use crate::{Recorder, batch};

const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(3600);
/// Only this many of the newest batches are looked at for merging.
const NEWEST: usize = 256;
/// A batch is removed whole, so it holds no more than this share of the time and of the size that is kept.
const SHARE: u32 = 30;

/// Groups neighbours that fit into one batch together. The batches are given oldest first.
fn groups(batches: &[ActivityExtent], max_size: i64, max_span: i64) -> Vec<&[ActivityExtent]> {
    let mut groups = Vec::new();
    let mut rest = batches;
    while let Some(first) = rest.first() {
        let mut length = 1;
        let mut size = first.size;
        for pair in rest.windows(2) {
            let next = &pair[1];
            size += next.size;
            let is_adjacent = pair[0].first_seq + pair[0].count == next.first_seq;
            if !is_adjacent || size > max_size || next.newest_at - first.oldest_at > max_span {
                break;
            }
            length += 1;
        }
        let (group, after) = rest.split_at(length);
        if group.len() > 1 {
            groups.push(group);
        }
        rest = after;
    }
    groups
}

impl Recorder {
    pub(crate) async fn keep_up(self: Arc<Self>) {
        loop {
            // The pause comes first, so that this stays out of the daemon's start.
            sleep(SHORTEST_INTERVAL).await;
            if let Err(error) = self.prune().await {
                tracing::error!(%error, "could not remove old activity records");
            }
            if let Err(error) = self.merge().await {
                tracing::error!(%error, "could not merge batches of activity records");
            }
            let interval = (self.settings.load().keep_for / SHARE).min(LONGEST_INTERVAL);
            // Whether or not anything asks for it, it is then time to look again.
            let _ = timeout(interval, self.upkeep_wanted.notified()).await;
        }
    }

    pub(crate) fn max_batch_size(&self) -> usize {
        let share = self.settings.load().keep_bytes / u64::from(SHARE);
        usize::try_from(share).unwrap_or(usize::MAX).min(batch::MAX_SIZE)
    }

    pub(crate) async fn prune(&self) -> Result<(), Error> {
        let keep_bytes = i64::try_from(self.settings.load().keep_bytes).unwrap_or(i64::MAX);
        Ok(self.store.prune_activity(self.cutoff(), keep_bytes).await?)
    }

    pub(crate) async fn merge(&self) -> Result<(), Error> {
        let newest = self.store.newest_activity(NEWEST).await?;
        let max_span = (self.settings.load().keep_for / SHARE).as_millis();
        for group in groups(&newest, self.max_batch_size() as i64, i64::try_from(max_span).unwrap_or(i64::MAX)) {
            self.merge_group(group).await?;
        }
        Ok(())
    }

    /// Changes nothing if another node has merged or removed one of them meanwhile.
    async fn merge_group(&self, group: &[ActivityExtent]) -> Result<(), Error> {
        let mut parts = Vec::new();
        for extent in group {
            match self.store.activity_records(extent.first_seq).await? {
                Some(part) if part.first_seq == extent.first_seq && part.size == extent.size => {
                    parts.push(part.records)
                }
                _ => return Ok(()),
            }
        }
        let size = group.iter().map(|extent| extent.size as usize).sum();
        let merged = blocking(move || batch::merge(&parts, size)).await??;
        Ok(self.store.replace_activity(group, &merged).await?)
    }
}
