//! Follows a live run's keeper, and keeps its row and its viewers up to date.
//!
//! Output is announced at once. A change of state is announced only when it has been committed, so what a client was
//! told is never taken back by a crash.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use tokio::sync::{Mutex, OwnedSemaphorePermit, watch};
use tokio::time::sleep;
use towline_base::retry::persist;
use towline_base::{CallerId, Error, RunId};
use towline_keeper::run::{Ending, Response, Status, Watch};
use towline_store::AuditEntry;

use super::View;
use crate::{Handle, Run, Runs, Waiting, copies};

/// The shortest pause before a keeper that failed is tried again. Jitter adds up to as much again.
const KEEPER_PAUSE: Duration = Duration::from_secs(5);

impl Runs {
    /// Follows a run until it ends. `first` is the connection to a keeper that this daemon has just started, and `room`
    /// is the run's place among the live ones.
    pub(crate) fn track(
        self: &Arc<Self>,
        Waiting { handle, view }: Waiting,
        first: Option<Watch>,
        room: Option<OwnedSemaphorePermit>,
    ) {
        let tracker = Tracker {
            runs: self.clone(),
            id: handle.run().id,
            handle,
            view,
            status: watch::Sender::new(None),
            copied: Mutex::new(None),
        };
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(tracker.run(first, room)));
    }

    /// Commits a run's state, and audits its end.
    pub(crate) async fn commit(
        &self,
        run: &Run,
        caller_id: &CallerId,
        log_bytes: u64,
    ) -> Result<(), towline_store::Error> {
        let audit = if run.state.is_final() { Some(audit_of_end(run)) } else { None };
        if !self.store.update_run(&run.record(caller_id, log_bytes), &self.node, audit).await? {
            tracing::warn!(run = run.id.as_str(), "the run's record has ended already, or belongs to another daemon");
        }
        Ok(())
    }
}

fn audit_of_end(run: &Run) -> AuditEntry<'_> {
    let detail = serde_json::json!({
        "state": run.state,
        "exit_code": run.exit_code,
        "reason": run.reason,
        "stdout": run.stdout,
        "stderr": run.stderr,
    });
    AuditEntry { actor: &run.caller, action: "run.end", subject: &run.id, detail }
}

struct Tracker {
    runs: Arc<Runs>,
    id: RunId,
    handle: Handle,
    view: watch::Sender<View>,
    /// This is the keeper's latest report. Only one that may need a commit counts as a change.
    status: watch::Sender<Option<Status>>,
    /// This is where the log's copy in the database ends, if that is known.
    copied: Mutex<Option<u64>>,
}

impl Tracker {
    async fn run(self, first: Option<Watch>, room: Option<OwnedSemaphorePermit>) {
        let recording = async {
            tokio::select! {
                () = self.record(room) => {}
                () = self.keep_copying(), if self.runs.store.is_shared() => {}
            }
        };
        // Listening goes on beside recording, so that output keeps flowing while the database is slow.
        tokio::join!(self.listen(first), recording);
    }

    /// Takes the keeper's reports until the run has an outcome.
    async fn listen(&self, mut first: Option<Watch>) {
        let follow = || self.follow(first.take());
        let pauses = ConstantBuilder::new().with_delay(KEEPER_PAUSE).with_jitter().without_max_times();
        let log = |error: &io::Error, _| tracing::error!(run = self.id.as_str(), %error, "could not follow a run; trying again");
        // The pauses never run out, so this can't fail.
        let _ = follow.retry(pauses).notify(log).await;
    }

    async fn follow(&self, mut first: Option<Watch>) -> io::Result<()> {
        let mut refusal = None;
        while let Some(mut connection) = self.connect(first.take()).await? {
            while let Some(response) = connection.next().await? {
                match response {
                    Response::Status(status) => {
                        self.report(&status);
                        if status.outcome.is_some() {
                            return Ok(());
                        }
                    }
                    Response::Refused(cause) => refusal = Some(cause),
                    Response::Busy => {}
                }
            }
        }

        // The keeper is gone, so only the log can tell how the run ended.
        let folder = self.handle.folder.clone();
        let id = self.id.clone();
        let mut status = tokio::task::spawn_blocking(move || folder.conclude(&id)).await??;
        if status.pid.is_none()
            && let Some(cause) = refusal
            && let Some(outcome) = &mut status.outcome
        {
            outcome.ending = Ending::Spawn(cause);
        }
        self.report(&status);
        Ok(())
    }

    /// Returns `open`, or else a new connection. There is none once the keeper is gone.
    async fn connect(&self, open: Option<Watch>) -> io::Result<Option<Watch>> {
        match open {
            Some(connection) => Ok(Some(connection)),
            None => self.handle.folder.watch().await,
        }
    }

    /// Shows the figures of a report at once, and passes it on to be recorded.
    fn report(&self, status: &Status) {
        self.view.send_modify(|view| {
            view.run.measure(status);
            view.is_over = status.outcome.is_some();
            view.log_end = status.end.log;
            view.heard = true;
            view.memory = status.usage.memory;
        });
        self.status.send_if_modified(|known| {
            let is_new_revision = known.as_ref().is_none_or(|known| known.revision != status.revision);
            *known = Some(status.clone());
            is_new_revision || status.outcome.is_some()
        });
    }

    async fn keep_copying(&self) {
        loop {
            sleep(copies::PACE).await;
            persist("copy a run's output to the database", &self.id, || self.copy()).await;
        }
    }

    async fn copy(&self) -> Result<(), Error> {
        let mut copied = self.copied.lock().await;
        self.runs.copy_log(&self.handle, &mut copied).await
    }

    /// Commits and shows each change of state, until the last.
    async fn record(&self, room: Option<OwnedSemaphorePermit>) {
        let mut statuses = self.status.subscribe();
        statuses.mark_changed();
        while statuses.changed().await.is_ok() {
            let committed = persist("record a run's state", &self.id, || self.commit_latest()).await;
            let Some((run, revision)) = committed else { continue };
            if run.state.is_final() {
                // Whoever hears of the end may start the next run at once, so its place is freed first.
                drop(room);
                self.finish(run);
                return;
            }
            self.view.send_modify(|view| {
                view.run.state = run.state;
                view.run.pid = run.pid;
                view.revision = revision;
            });
        }
    }

    /// Commits the keeper's latest report, if there is one. Returns the run as it now is, and the report's revision.
    async fn commit_latest(&self) -> Result<Option<(Run, u64)>, Error> {
        let latest = self.status.borrow().clone();
        let Some(status) = latest else { return Ok(None) };
        let known = self.handle.run();
        let mut run = known.clone();
        run.apply(&status);
        if run.state != known.state || run.pid != known.pid {
            self.commit(&run, status.end.log).await?;
        }
        Ok(Some((run, status.revision)))
    }

    /// A run's end is committed after its output.
    async fn commit(&self, run: &Run, log_bytes: u64) -> Result<(), Error> {
        if run.state.is_final() && self.runs.store.is_shared() {
            match self.copy().await {
                Ok(()) => {}
                Err(error @ Error::Store(_)) => return Err(error),
                Err(error) => {
                    tracing::error!(run = self.id.as_str(), %error, "could not copy a run's output to the database")
                }
            }
        }
        Ok(self.runs.commit(run, self.handle.caller_id(), log_bytes).await?)
    }

    fn finish(&self, run: Run) {
        tracing::info!(
            run = self.id.as_str(),
            state = run.state.as_str(),
            exit_code = run.exit_code,
            error = run.error,
            "run ended"
        );
        self.runs.live.lock().remove(&self.id);
        self.runs.finished.notify_one();
        self.view.send_modify(|view| view.run = run);
    }
}
