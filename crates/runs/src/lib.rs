//! Runs: supervised process trees with a durable, ordered log.
//!
//! A run's row is committed before its command starts. From then on its keeper holds the truth, and one task for each
//! live run copies that into the row. Viewers read the log at their own pace, so none can slow the run or another
//! viewer, and a daemon that starts again only has to follow the keepers that it finds.

mod control;
mod copies;
mod elsewhere;
mod live;
pub mod remote;
mod request;
mod request_env;
mod retention;
mod run;
mod runner;
mod spec;
mod start;
mod task_shell;
mod text;
mod viewer;
mod waiting;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;
use towline_base::{CallerId, Error, Paged, RunId, only_one};
use towline_cluster::Cluster;
use towline_keeper::run::RunFolder;
use towline_store::{Node, RunFilter, RunRow, Store};

pub use control::{CancelOnDrop, Control, Input};
pub use elsewhere::{NodeCall, Question};
pub use live::{Handle, shutting_down};
pub use request::{RunRequest, Stdin, folder};
pub use run::{Reason, Run, State, StreamSummary};
pub use runner::{DEFAULT_RUNNER, Runner, RunnerKind, shell};
pub use spec::{RunOptions, RunSpec};
pub use start::Slot;
pub use task_shell::TaskShell;
pub use text::{TextPage, TextPiece, TextViewer};
pub use towline_keeper::run::{MAX_INPUT, Stream};
pub use viewer::{Piece, ViewStart, Viewer, bad_cursor};
pub use waiting::Waiting;

#[derive(Clone)]
pub struct Settings {
    /// It always has [`DEFAULT_RUNNER`].
    pub runners: BTreeMap<String, Runner>,
    /// How many runs may be live at once.
    pub max_live: usize,
    /// The most bytes that one run's log may have.
    pub max_log: u64,
    /// The time between SIGTERM and SIGKILL.
    pub grace: Duration,
    /// How long finished runs are kept, and how many bytes of their logs.
    pub keep_for: Duration,
    pub keep_bytes: u64,
}

pub struct Runs {
    settings: Settings,
    /// These are taken out of the settings, since a reload replaces them.
    runners: Mutex<BTreeMap<String, Runner>>,
    /// Holds a folder for each run.
    folder: PathBuf,
    store: Store,
    node: Node,
    cluster: Arc<Cluster>,
    live: Mutex<HashMap<RunId, Handle>>,
    room: Arc<Semaphore>,
    finished: Notify,
    stopping: CancellationToken,
}

enum Located {
    Here(Handle),
    OnAnotherNode(RunRow),
}

impl Runs {
    /// Picks up the runs that an earlier daemon left, and returns those that wait for approval.
    pub async fn open(
        mut settings: Settings,
        folder: PathBuf,
        store: Store,
        cluster: Arc<Cluster>,
    ) -> Result<(Arc<Self>, Vec<Waiting>), Error> {
        let runs = Arc::new(Self {
            runners: Mutex::new(std::mem::take(&mut settings.runners)),
            room: Arc::new(Semaphore::new(settings.max_live.min(Semaphore::MAX_PERMITS))),
            settings,
            folder,
            store,
            node: cluster.node.clone(),
            cluster,
            live: Mutex::default(),
            finished: Notify::new(),
            stopping: CancellationToken::new(),
        });
        let waiting = runs.pick_up(runs.store.adopt_runs(&runs.node).await?).await?;
        tokio::spawn(runs.stopping.clone().run_until_cancelled_owned(runs.clone().retain()));
        Ok((runs, waiting))
    }

    /// Follows these runs, or fails before it has begun with any. Returns those that wait for approval.
    async fn pick_up(self: &Arc<Self>, rows: Vec<RunRow>) -> Result<Vec<Waiting>, Error> {
        let runs = rows.iter().map(Run::from_row).collect::<Result<Vec<_>, _>>()?;
        for run in runs.iter().filter(|run| run.state != State::Waiting) {
            self.restore_log(&run.id).await?;
        }
        let mut waiting = Vec::new();
        for (run, row) in runs.into_iter().zip(rows) {
            let found = self.register(run.clone(), &row.caller_id);
            let handle = found.handle.clone();
            if run.state == State::Waiting {
                waiting.push(found);
            } else {
                self.track(found, None, self.room.clone().try_acquire_owned().ok());
            }
            if run.tied {
                // The connection that it was tied to went with the daemon.
                handle.unwanted.cancel();
                drop(CancelOnDrop::new(handle));
            }
        }
        Ok(waiting)
    }

    /// Runs that have begun go on as they are.
    pub fn set_runners(&self, runners: BTreeMap<String, Runner>) {
        *self.runners.lock() = runners;
    }

    /// Finds the run whose id starts with `prefix`, among those of `owner` if one is given.
    pub async fn find(self: &Arc<Self>, prefix: &str, owner: Option<&CallerId>) -> Result<Handle, Error> {
        match self.locate(prefix, owner).await? {
            Located::Here(handle) => Ok(handle),
            Located::OnAnotherNode(row) => Box::pin(self.elsewhere(row)).await,
        }
    }

    /// Finds a run for another node, which believes that this one owns it.
    pub async fn find_own(self: &Arc<Self>, id: &RunId) -> Result<Handle, Error> {
        match self.locate(id, None).await? {
            Located::Here(handle) => Ok(handle),
            Located::OnAnotherNode(row) => Err(Error::Busy(format!("the run {id} has moved to the node {}", row.node))),
        }
    }

    async fn locate(self: &Arc<Self>, prefix: &str, owner: Option<&CallerId>) -> Result<Located, Error> {
        if let Some(handle) = self.find_live(prefix, owner) {
            return Ok(Located::Here(handle));
        }
        loop {
            let row = self.row(prefix, owner).await?;
            let run = Run::from_row(&row)?;
            match self.find_live(&run.id, owner) {
                Some(handle) => return Ok(Located::Here(handle)),
                None if row.node != self.node.id && self.store.is_shared() => return Ok(Located::OnAnotherNode(row)),
                None if run.state.is_final() => return Ok(Located::Here(self.finished(run, row))),
                None if self.stopping.is_cancelled() => return Err(shutting_down()),
                // It began or ended while the row was being read.
                None => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        }
    }

    fn find_live(&self, id: &str, owner: Option<&CallerId>) -> Option<Handle> {
        let handle = self.live.lock().get(id)?.clone();
        owner.is_none_or(|owner| handle.caller_id() == owner).then_some(handle)
    }

    async fn row(&self, prefix: &str, owner: Option<&CallerId>) -> Result<RunRow, Error> {
        only_one(self.store.find_runs(prefix, owner).await?, "run", prefix, "ps")
    }

    /// Lists runs, newest first.
    pub async fn list(&self, filter: &RunFilter<'_>, limit: usize) -> Result<Paged<Run>, Error> {
        let (rows, next) = self.store.list_runs(filter, limit).await?;
        let mut runs = Vec::new();
        for row in &rows {
            let mut run = Run::from_row(row)?;
            run.unreachable = !run.state.is_final() && !self.cluster.is_up(&run.node);
            // A live run has newer figures than its row.
            match self.find_live(&run.id, None).map(|handle| handle.run()) {
                Some(live) if live.state == run.state => runs.push(live),
                _ => runs.push(run),
            }
        }
        Ok((runs, next))
    }

    /// The bytes that all live runs held when they were last measured.
    pub fn live_memory(&self) -> u64 {
        self.live.lock().values().map(Handle::memory).sum()
    }

    pub fn live_count(&self) -> usize {
        self.live.lock().len()
    }

    /// Lets go of the runs, which go on. Those that are tied to a connection are told to end.
    pub async fn stop(&self) {
        let tied: Vec<_> = self.live.lock().values().filter(|handle| handle.run().tied).cloned().collect();
        futures_util::future::join_all(tied.iter().map(Handle::abandon)).await;
        self.stopping.cancel();
    }

    fn folder_of(&self, id: &str) -> RunFolder {
        RunFolder(self.folder.join(id))
    }
}
