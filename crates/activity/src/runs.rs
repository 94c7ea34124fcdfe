//! The record of a run, whose outcome is how the run ended.
//!
//! A run may outlive the daemon, so its unfinished record is stored with it. The store adds the run's last state when it
//! ends. The writer then completes the record, and moves it into a batch in one transaction.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use jiff::Timestamp;
use serde::Deserialize;
use towline_base::{Error, RunId, retry};
use towline_store::{EndedRun, Feed, Follower, RUN_EVENT};

use crate::record::{Record, micros_between};
use crate::writer::Writer;
use crate::{Outcome, Recorder, Recording, batch};

/// How many runs' records go into one batch.
const RUNS: usize = 100;

/// What a record takes from a run's stored JSON.
#[derive(Deserialize)]
struct Ending {
    state: String,
    exit_code: Option<i32>,
    error: Option<String>,
    finished_at: Timestamp,
}

impl Recording {
    /// Returns the record as it is to be stored with the run `id`, if there is one to store. Once that is committed, the
    /// recording must be discarded.
    pub fn for_run(&self, id: &RunId) -> Option<Vec<u8>> {
        let mut record = self.0.as_ref()?.record.clone();
        record.details.run_id = Some(id.to_string());
        Some(batch::to_bytes(&record))
    }

    /// Leaves the record to be finished by the end of the run `id`, which is stored already.
    pub async fn follow_run(self, id: &RunId) {
        let (Some(open), Some(record)) = (&self.0, self.for_run(id)) else { return };
        let recorder = open.recorder.clone();
        match recorder.store.attach_activity(id, record).await {
            Ok(true) => {
                self.discard();
                recorder.note_ended_run();
            }
            Ok(false) => self.finish(Outcome::Unknown, Some("its run is no longer kept")),
            Err(error) => self.finish(Outcome::Unknown, Some(&format!("its run could not be followed: {error}"))),
        }
    }
}

impl Recorder {
    pub(crate) async fn watch_runs(self: Arc<Self>, mut events: Follower) {
        // An earlier daemon may have left some.
        self.note_ended_run();
        loop {
            match events.next().await {
                Ok(Feed::Event(event)) if event.kind != RUN_EVENT => {}
                Ok(_) => self.note_ended_run(),
                Err(error) => {
                    tracing::warn!(%error, "could not follow the runs for the activity record; trying again");
                    tokio::time::sleep(retry::PAUSE).await;
                }
            }
        }
    }

    fn note_ended_run(&self) {
        self.may_have_ended_runs.store(true, Ordering::Relaxed);
        self.write_wanted.notify_one();
    }

    pub(crate) async fn store_ended_runs(&self, writer: &mut Writer) -> Result<(), Error> {
        if !self.may_have_ended_runs.swap(false, Ordering::Relaxed) {
            return Ok(());
        }
        let stored = self.move_ended_runs(writer).await;
        if stored.is_err() {
            self.may_have_ended_runs.store(true, Ordering::Relaxed);
        }
        stored
    }

    async fn move_ended_runs(&self, writer: &mut Writer) -> Result<(), Error> {
        loop {
            let ended = self.store.ended_activity_runs(RUNS).await?;
            if ended.is_empty() {
                return Ok(());
            }
            let mut records: Vec<_> = ended.iter().map(|run| self.complete_or_gap(run)).collect();
            records.sort_by_key(|record| record.details.ended_at());
            let ids: Vec<_> = ended.into_iter().map(|run| run.id).collect();
            let batch = batch::pack_records(&records);
            // If another node has taken one of them first, the next round finds the rest.
            if self.store.append_activity(&batch, &ids).await? {
                self.count_batch(writer, batch.bytes());
            }
        }
    }

    /// One damaged row must not keep all later records from being written.
    fn complete_or_gap(&self, run: &EndedRun) -> Record {
        self.complete(run).unwrap_or_else(|error| {
            tracing::error!(run = run.id, %error, "could not complete a run's activity record");
            let mut gap = Record::gap(1, crate::now(), crate::now());
            gap.details.error = Some(format!("the record of the run {} is missing: {error}", run.id));
            gap
        })
    }

    fn complete(&self, run: &EndedRun) -> towline_store::Result<Record> {
        let mut record: Record = batch::from_bytes(&run.record)?;
        let ending: Ending = towline_store::read("a run", &run.ending)?;
        let (outcome, error) = match ending.exit_code {
            Some(0) => (Outcome::Ok, None),
            Some(code) => (Outcome::Failed, Some(format!("it exited with code {code}"))),
            None if ending.state == "cancelled" => (Outcome::Cancelled, None),
            None => (Outcome::Failed, ending.error),
        };
        record.context.outcome = outcome;
        record.details.error = error.map(|error| self.keep_error(&error));
        record.details.took_micros = micros_between(record.details.at, ending.finished_at.as_millisecond());
        Ok(record)
    }
}
