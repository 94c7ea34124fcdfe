//! The activity record: what each caller tried to do, what was decided, and how it ended.
//!
//! A call only adds its record to a queue. A writer takes what has gathered and stores it as one row, a *batch*, since a
//! row for each record would cost more than the call itself. Records are numbered in the order in which they are stored,
//! and a cursor is such a number. Each batch has a small index, by which a search skips most batches unread.
//!
//! ```text
//! Recording ──> Queue ──> writer ──> batches ──> search
//!     │                     ↑           └──> upkeep: merges small batches, and removes old ones
//!     └──> stored with a run, until that ends
//! ```

mod arguments;
mod batch;
mod filter;
mod index;
mod item;
mod queue;
mod record;
mod recording;
mod runs;
mod search;
mod secrets;
mod upkeep;
mod writer;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use towline_base::Error;
use towline_store::Store;

pub use filter::{Filter, Query};
pub use item::Item;
pub use record::{Outcome, Verdict};
pub use recording::{Attempt, Recording};
pub use secrets::{MASK, Secrets};
pub use writer::Health;

#[derive(Clone)]
pub struct Settings {
    pub enabled: bool,
    /// Whether new records hold their action's arguments.
    pub arguments: bool,
    pub keep_for: Duration,
    /// How many bytes the stored batches may have together.
    pub keep_bytes: u64,
    pub secrets: Secrets,
}

pub struct Recorder {
    settings: ArcSwap<Settings>,
    store: Store,
    queue: Mutex<queue::Queue>,
    /// This is held for the whole of a write, so that batches are stored in order.
    writer: tokio::sync::Mutex<writer::Writer>,
    /// Why the last write failed, if it did.
    failure: Mutex<Option<String>>,
    /// When the write that is under way began.
    writing_since: Mutex<Option<Instant>>,
    may_have_ended_runs: AtomicBool,
    write_wanted: Notify,
    upkeep_wanted: Notify,
    stopping: CancellationToken,
}

impl Recorder {
    pub async fn open(settings: &Settings, store: Store) -> Result<Arc<Self>, Error> {
        let events = store.follow(None).await?;
        let recorder = Arc::new(Self {
            settings: ArcSwap::from_pointee(settings.clone()),
            store,
            queue: Mutex::default(),
            writer: Default::default(),
            failure: Mutex::default(),
            writing_since: Mutex::default(),
            may_have_ended_runs: AtomicBool::new(false),
            write_wanted: Notify::new(),
            upkeep_wanted: Notify::new(),
            stopping: CancellationToken::new(),
        });
        recorder.spawn(recorder.clone().keep_writing());
        recorder.spawn(recorder.clone().watch_runs(events));
        recorder.spawn(recorder.clone().keep_up());
        Ok(recorder)
    }

    /// Goes by these settings from now on. New limits also apply to what is stored already.
    pub fn configure(&self, settings: &Settings) {
        self.settings.store(Arc::new(settings.clone()));
        self.upkeep_wanted.notify_one();
    }

    pub fn is_enabled(&self) -> bool {
        self.settings.load().enabled
    }

    /// Writes what is still queued, and ends the recorder's tasks.
    pub async fn stop(self: &Arc<Self>) {
        self.write_last().await;
        self.stopping.cancel();
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }

    /// The time before which records are no longer kept, in milliseconds since 1970.
    fn cutoff(&self) -> i64 {
        let keep_for = i64::try_from(self.settings.load().keep_for.as_millis()).unwrap_or(i64::MAX);
        now().saturating_sub(keep_for)
    }
}

/// The time in milliseconds since 1970.
fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

#[cfg(test)]
mod tests;
