//! Follows a live run's keeper, and keeps its row and its viewers up to date.
//!
//! Output is announced at once. A change of state is announced only when it has been committed, so what a client was
//! told is never taken back by a crash.

use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio_util::sync::CancellationToken;
use towline_keeper::run::{Ending, Folder, Position, Response, Status, Watch};
use towline_store::{AuditEntry, RunRow};

use crate::{Error, Run, Runs, State, Waiting};

/// The pause before a keeper or a database that failed is tried again.
const RETRY: Duration = Duration::from_secs(1);

/// What is known of a run.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct View {
    /// Its state is the committed one.
    pub(crate) run: Run,
    /// How much of the log can be read.
    pub(crate) log_end: u64,
    /// How many pauses and resumes have been committed.
    pub(crate) revision: u64,
    /// The keeper has been heard from, so the figures are current.
    pub(crate) heard: bool,
    /// The keeper has reported its end, which may not be committed yet.
    pub(crate) is_over: bool,
    /// Bytes that its processes hold now.
    pub(crate) memory: u64,
}

impl View {
    pub(crate) fn new(run: Run) -> Self {
        Self {
            heard: run.state == State::Waiting,
            run,
            log_end: Position::START.log,
            revision: 0,
            is_over: false,
            memory: 0,
        }
    }

    pub(crate) fn finished(run: Run, row: &RunRow) -> Self {
        Self { log_end: row.log_bytes.cast_unsigned(), heard: true, is_over: true, ..Self::new(run) }
    }
}

/// One run, live or finished.
#[derive(Clone)]
pub struct Handle {
    pub(crate) folder: Folder,
    pub(crate) view: watch::Receiver<View>,
    /// Cancelled to end a run that is still waiting, and so has no keeper to tell.
    pub(crate) unwanted: CancellationToken,
    caller_id: Arc<str>,
    pub(crate) runs: Weak<Runs>,
}

impl Handle {
    pub fn run(&self) -> Run {
        self.view.borrow().run.clone()
    }

    pub(crate) fn caller_id(&self) -> &str {
        &self.caller_id
    }

    /// The run, once its command has started, or at once if it waits for approval or has ended.
    pub async fn started(&self) -> Result<Run, Error> {
        self.until(|view| {
            view.run.state == State::Waiting || view.run.unreachable || (view.heard && view.run.pid.is_some())
        })
        .await
    }

    /// The run, once it has ended.
    pub async fn ended(&self) -> Result<Run, Error> {
        self.until(|_| false).await
    }

    /// The run, once `reached` holds or it has ended.
    pub(crate) async fn until(&self, reached: impl Fn(&View) -> bool) -> Result<Run, Error> {
        let mut view = self.view.clone();
        let view = view.wait_for(|view| view.run.state.is_final() || reached(view)).await;
        view.map(|view| view.run.clone()).map_err(|_| shutting_down())
    }
}

pub(crate) fn shutting_down() -> Error {
    Error::Busy("the daemon is shutting down; the run goes on, and the next daemon picks it up".into())
}

impl Runs {
    pub(crate) fn handle(self: &Arc<Self>, id: &str, caller_id: &str, view: watch::Receiver<View>) -> Handle {
        let (folder, runs) = (self.folder_of(id), Arc::downgrade(self));
        Handle { folder, view, unwanted: CancellationToken::new(), caller_id: caller_id.into(), runs }
    }

    pub(crate) fn finished(self: &Arc<Self>, run: Run, row: RunRow) -> Handle {
        self.handle(&run.id.clone(), &row.caller_id, watch::channel(View::finished(run, &row)).1)
    }

    /// Makes a recorded run known as live.
    pub(crate) fn register(self: &Arc<Self>, run: Run, caller_id: &str) -> Waiting {
        let (id, view) = (run.id.clone(), watch::Sender::new(View::new(run)));
        let handle = self.handle(&id, caller_id, view.subscribe());
        self.live.lock().insert(id, handle.clone());
        Waiting { handle, view }
    }

    /// `first` is the connection to a keeper that this daemon has just started.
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
            copied: None.into(),
        };
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(async move {
            // Apart, so that output keeps flowing while the database is slow.
            let recording = async {
                tokio::select! {
                    () = tracker.record(room) => {}
                    () = tracker.keep_copying(), if tracker.runs.store.is_shared() => {}
                }
            };
            tokio::join!(tracker.listen(first), recording);
        }));
    }

    pub(crate) async fn commit(&self, run: &Run, caller_id: &str, log_bytes: u64) -> Result<(), towline_store::Error> {
        let detail = serde_json::json!({"state": run.state, "exit_code": run.exit_code, "reason": run.reason, "stdout": run.stdout, "stderr": run.stderr});
        let audit = run.state.is_final().then_some(AuditEntry {
            actor: &run.caller,
            action: "run.end",
            subject: &run.id,
            detail,
        });
        if !self.store.update_run(&run.record(caller_id, log_bytes), &self.node, audit).await? {
            tracing::warn!(run = run.id, "the run's record has ended already, or belongs to another daemon");
        }
        Ok(())
    }
}

struct Tracker {
    runs: Arc<Runs>,
    id: String,
    handle: Handle,
    view: watch::Sender<View>,
    /// The keeper's latest word.
    status: watch::Sender<Option<Status>>,
    /// Where the log's copy in the database ends, if that is known.
    copied: tokio::sync::Mutex<Option<u64>>,
}

impl Tracker {
    /// Takes the keeper's reports until the run has an outcome.
    async fn listen(&self, mut first: Option<Watch>) {
        while let Err(error) = self.follow(first.take()).await {
            tracing::error!(run = self.id, %error, "could not follow a run; trying again");
            tokio::time::sleep(10 * RETRY).await;
        }
    }

    async fn follow(&self, mut watch: Option<Watch>) -> io::Result<()> {
        let mut refusal = None;
        while let Some(mut connection) = if watch.is_some() { watch.take() } else { self.handle.folder.watch().await? }
        {
            while let Some(response) = connection.next().await? {
                match response {
                    Response::Status(status) if self.report(&status) => return Ok(()),
                    Response::Refused(cause) => refusal = Some(cause),
                    Response::Status(_) | Response::Busy => {}
                }
            }
        }
        let (folder, id) = (self.handle.folder.clone(), self.id.clone());
        let mut status = tokio::task::spawn_blocking(move || folder.conclude(&id)).await??;
        if let (Some(outcome), Some(cause), None) = (&mut status.outcome, refusal, status.pid) {
            outcome.ending = Ending::Spawn(cause);
        }
        self.report(&status);
        Ok(())
    }

    /// True when the report is the last.
    fn report(&self, status: &Status) -> bool {
        self.view.send_modify(|view| {
            view.run.measure(status);
            view.is_over = status.outcome.is_some();
            (view.log_end, view.heard, view.memory) = (status.end.log, true, status.usage.memory);
        });
        self.status.send_if_modified(|known| {
            let news = known.as_ref().is_none_or(|known| known.revision != status.revision || status.outcome.is_some());
            *known = Some(status.clone());
            news
        });
        status.outcome.is_some()
    }

    async fn keep_copying(&self) {
        loop {
            tokio::time::sleep(crate::copies::PACE).await;
            if let Err(error) = self.copy().await {
                tracing::warn!(run = self.id, %error, "could not copy a run's output to the database; trying again");
                tokio::time::sleep(RETRY).await;
            }
        }
    }

    async fn copy(&self) -> Result<(), Error> {
        self.runs.copy_log(&self.handle, &mut *self.copied.lock().await).await
    }

    /// A run's end is committed after its output.
    async fn commit(&self, run: &Run, log_bytes: u64) -> Result<(), Error> {
        if run.state.is_final() && self.runs.store.is_shared() {
            match self.copy().await {
                Err(error @ Error::Store(_)) => return Err(error),
                Err(error) => tracing::error!(run = self.id, %error, "could not copy a run's output to the database"),
                Ok(()) => {}
            }
        }
        Ok(self.runs.commit(run, &self.handle.caller_id, log_bytes).await?)
    }

    /// Commits each change of state, until the last.
    async fn record(&self, room: Option<OwnedSemaphorePermit>) {
        let mut statuses = self.status.subscribe();
        statuses.mark_changed();
        while statuses.changed().await.is_ok() {
            let Some(status) = statuses.borrow_and_update().clone() else { continue };
            let known = self.handle.run();
            let mut run = known.clone();
            run.apply(&status);
            if (run.state, run.pid) != (known.state, known.pid)
                && let Err(error) = self.commit(&run, status.end.log).await
            {
                tracing::error!(run = self.id, %error, "could not record a run's state; trying again");
                tokio::time::sleep(RETRY).await;
                statuses.mark_changed();
                continue;
            }
            if run.state.is_final() {
                tracing::info!(
                    run = self.id,
                    state = run.state.as_str(),
                    exit_code = run.exit_code,
                    error = run.error,
                    "run ended"
                );
                // Whoever hears of the end may start the next run at once.
                drop(room);
                self.runs.live.lock().remove(&self.id);
                self.runs.finished.notify_one();
                return self.view.send_modify(|view| view.run = run);
            }
            self.view.send_modify(|view| {
                (view.run.state, view.run.pid, view.revision) = (run.state, run.pid, status.revision)
            });
        }
    }
}
