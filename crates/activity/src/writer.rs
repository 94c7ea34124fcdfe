//! Takes the queued records to the database. While that fails it keeps them and tries again, and the queue fills.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use towline_base::{Error, blocking, finish, retry};
use towline_store::ActivityBatch;
use utoipa::ToSchema;

use crate::record::Record;
use crate::{Recorder, batch};

/// How long records gather before they are written. A daemon that is killed loses about this much.
const GATHERING: Duration = Duration::from_millis(200);
/// How long a search waits for the newest records to be written, and how long a stop does.
const SEARCH_PATIENCE: Duration = Duration::from_secs(2);
const STOP_PATIENCE: Duration = Duration::from_secs(5);
/// After this many batches, it is time to merge and to prune.
const UPKEEP_BATCHES: u32 = 16;

/// How the activity record is doing on this node.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = ActivityHealth)]
pub struct Health {
    pub enabled: bool,
    /// The records that wait to be written.
    pub waiting: u64,
    /// The records that were dropped since the daemon started, because too many were waiting.
    pub missing: u64,
    /// Why records can't be written at present.
    pub error: Option<String>,
}

impl Health {
    pub fn warnings(&self) -> Vec<String> {
        let Self { waiting, missing, .. } = self;
        let mut warnings = Vec::new();
        if let Some(error) = &self.error {
            warnings
                .push(format!("the activity record can't be written, and {waiting} records wait in memory: {error}"));
        }
        if *missing > 0 {
            warnings.push(format!(
                "{missing} activity records are missing, because they could not be written in time; \
                 \"towline activity --outcome missing\" shows when"
            ));
        }
        warnings
    }
}

#[derive(Default)]
pub(crate) struct Writer {
    /// These have left the queue, and are not stored yet.
    packed: VecDeque<Packed>,
    batches_since_upkeep: u32,
    bytes_since_upkeep: u64,
}

struct Packed {
    batch: ActivityBatch,
    /// How many of its records are those of actions, and not of a gap.
    actions: u64,
}

/// Packs records into batches of about `max_size` at most.
fn pack_all(records: &[Record], max_size: usize) -> Vec<Packed> {
    let mut batches = Vec::new();
    let mut start = 0;
    let mut size = 0;
    for (index, record) in records.iter().enumerate() {
        size += record.size();
        if size >= max_size || index + 1 == records.len() {
            let part = &records[start..=index];
            let actions = part.iter().filter(|record| record.details.missing.is_none()).count() as u64;
            batches.push(Packed { batch: batch::pack_records(part), actions });
            start = index + 1;
            size = 0;
        }
    }
    batches
}

impl Recorder {
    pub(crate) fn enqueue(&self, record: Record) {
        let mut queue = self.queue.lock();
        let was_empty = queue.is_empty();
        let was_half_full = queue.is_half_full();
        queue.push(record);
        if was_empty || queue.is_half_full() != was_half_full {
            self.write_wanted.notify_one();
        }
    }

    pub fn health(&self) -> Health {
        let mut error = self.failure.lock().clone();
        if error.is_none() && self.writing_since.lock().is_some_and(|began| began.elapsed() >= SEARCH_PATIENCE) {
            error = Some("the database is busy or slow".into());
        }
        let queue = self.queue.lock();
        Health { enabled: self.is_enabled(), waiting: queue.unwritten, missing: queue.dropped, error }
    }

    pub(crate) async fn keep_writing(self: Arc<Self>) {
        loop {
            self.write_wanted.notified().await;
            // Whether or not the queue gets half full meanwhile, it is then time to write.
            let _ = timeout(GATHERING, self.half_full()).await;
            while self.write().await.is_err() {
                sleep(retry::PAUSE).await;
            }
        }
    }

    async fn half_full(&self) {
        while !self.queue.lock().is_half_full() {
            self.write_wanted.notified().await;
        }
    }

    /// Stores the records of all actions that have ended by now.
    pub async fn flush(self: &Arc<Self>) -> Result<(), Error> {
        self.may_have_ended_runs.store(true, Ordering::Relaxed);
        let recorder = self.clone();
        finish(async move { recorder.write().await }).await
    }

    /// Lets a search find what has only just ended. If that can't be written, the search goes on without it.
    pub(crate) async fn catch_up(self: &Arc<Self>) {
        if self.failure.lock().is_none() {
            // A failure is in the log and in the status.
            let _ = timeout(SEARCH_PATIENCE, self.flush()).await;
        }
    }

    pub(crate) async fn write_last(self: &Arc<Self>) {
        let flushing = async {
            // Calls that the stop has cut off may end while the first flush is under way.
            self.flush().await?;
            self.flush().await
        };
        let is_flushed = matches!(timeout(STOP_PATIENCE, flushing).await, Ok(Ok(())));
        let lost = self.queue.lock().unwritten;
        if !is_flushed && lost > 0 {
            tracing::error!(lost, "could not write the last activity records before stopping");
        }
    }

    async fn write(&self) -> Result<(), Error> {
        let mut writer = self.writer.lock().await;
        *self.writing_since.lock() = Some(Instant::now());
        let written = self.write_with(&mut writer).await;
        *self.writing_since.lock() = None;
        let mut failure = self.failure.lock();
        match (&written, &*failure) {
            (Err(error), None) => tracing::error!(%error, "could not write the activity record; trying again"),
            (Ok(()), Some(_)) => tracing::info!("the activity record is being written again"),
            _ => {}
        }
        *failure = written.as_ref().err().map(ToString::to_string);
        if written.is_err() {
            self.write_wanted.notify_one();
        }
        written
    }

    async fn write_with(&self, writer: &mut Writer) -> Result<(), Error> {
        // What an earlier write left goes first, so that no more than one queue's worth is ever held here.
        self.store_packed(writer).await?;
        self.store_ended_runs(writer).await?;
        let records = self.queue.lock().take();
        if !records.is_empty() {
            let max_size = self.max_batch_size();
            writer.packed.extend(blocking(move || pack_all(&records, max_size)).await?);
        }
        self.store_packed(writer).await
    }

    async fn store_packed(&self, writer: &mut Writer) -> Result<(), Error> {
        while let Some(Packed { batch, actions }) = writer.packed.front() {
            self.store.append_activity(batch, &[]).await?;
            self.queue.lock().unwritten -= actions;
            let bytes = batch.bytes();
            writer.packed.pop_front();
            self.count_batch(writer, bytes);
        }
        Ok(())
    }

    /// Notes that a batch of so many bytes was stored, and starts the upkeep when enough have been.
    pub(crate) fn count_batch(&self, writer: &mut Writer, bytes: i64) {
        writer.batches_since_upkeep += 1;
        writer.bytes_since_upkeep += bytes.cast_unsigned();
        let allowed_excess = self.settings.load().keep_bytes / 16;
        if writer.batches_since_upkeep >= UPKEEP_BATCHES || writer.bytes_since_upkeep >= allowed_excess {
            writer.batches_since_upkeep = 0;
            writer.bytes_since_upkeep = 0;
            self.upkeep_wanted.notify_one();
        }
    }
}
