//! What is known of a run, and the handle through which it is read.

use std::io;
use std::sync::{Arc, Weak};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use towline_base::{CallerId, Error, RunId};
use towline_keeper::run::{Position, RunFolder};
use towline_store::RunRow;

use crate::{Run, Runs, State, Waiting};

mod tracker;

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
    pub(crate) folder: RunFolder,
    pub(crate) view: watch::Receiver<View>,
    /// This is cancelled to end a run that is still waiting, and so has no keeper to tell.
    pub(crate) unwanted: CancellationToken,
    caller_id: CallerId,
    pub(crate) runs: Weak<Runs>,
}

impl Handle {
    pub fn run(&self) -> Run {
        self.view.borrow().run.clone()
    }

    /// Whether its keeper has reported its end, which may not be committed yet.
    pub fn is_over(&self) -> bool {
        self.view.borrow().is_over
    }

    /// The bytes that its processes held when they were last measured.
    pub fn memory(&self) -> u64 {
        self.view.borrow().memory
    }

    /// When its log got its last record.
    pub fn last_written(&self) -> io::Result<std::time::SystemTime> {
        self.folder.log()?.written()
    }

    pub(crate) fn caller_id(&self) -> &CallerId {
        &self.caller_id
    }

    /// Returns the run once its command has started, or at once if it waits for approval or has ended.
    pub async fn started(&self) -> Result<Run, Error> {
        self.until(|view| {
            view.run.state == State::Waiting || view.run.unreachable || (view.heard && view.run.pid.is_some())
        })
        .await
    }

    /// Returns the run once it has ended.
    pub async fn ended(&self) -> Result<Run, Error> {
        self.until(|_| false).await
    }

    /// Returns the run once `reached` holds or it has ended.
    pub(crate) async fn until(&self, reached: impl Fn(&View) -> bool) -> Result<Run, Error> {
        let mut view = self.view.clone();
        let view =
            view.wait_for(|view| view.run.state.is_final() || reached(view)).await.map_err(|_| shutting_down())?;
        Ok(view.run.clone())
    }
}

pub fn shutting_down() -> Error {
    Error::Busy("the daemon is shutting down; the run goes on, and the next daemon picks it up".into())
}

impl Runs {
    pub(crate) fn handle(self: &Arc<Self>, id: &RunId, caller_id: &CallerId, view: watch::Receiver<View>) -> Handle {
        Handle {
            folder: self.folder_of(id),
            view,
            unwanted: CancellationToken::new(),
            caller_id: caller_id.clone(),
            runs: Arc::downgrade(self),
        }
    }

    pub(crate) fn finished(self: &Arc<Self>, run: Run, row: RunRow) -> Handle {
        let id = run.id.clone();
        let (_, view) = watch::channel(View::finished(run, &row));
        self.handle(&id, &row.caller_id, view)
    }

    /// Makes a recorded run known as live.
    pub(crate) fn register(self: &Arc<Self>, run: Run, caller_id: &CallerId) -> Waiting {
        let id = run.id.clone();
        let view = watch::Sender::new(View::new(run));
        let handle = self.handle(&id, caller_id, view.subscribe());
        self.live.lock().insert(id, handle.clone());
        Waiting { handle, view }
    }
}
