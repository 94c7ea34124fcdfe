//! Runs: supervised process trees with a durable, ordered log.
//!
//! A run's row is committed before its command starts. From then on its keeper holds the truth, and one task for each
//! live run copies that into the row. Viewers read the log at their own pace, so none can slow the run or another
//! viewer, and a daemon that starts again only has to follow the keepers that it finds.

pub mod agents;
mod control;
mod copies;
mod elsewhere;
mod live;
pub mod remote;
mod request;
mod request_env;
mod retention;
mod run;
mod text;
pub mod verify;
mod viewer;
mod waiting;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::io::Errno;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use towline_cluster::Cluster;
use towline_gate::{Caller, Error, Permit, only_one};
use towline_keeper::run::{Folder, Launch, Order, Watch};
use towline_store::{Node, Paged, RunFilter, RunRow, Store};

pub use control::{Control, Input, Tie};
pub use elsewhere::{NodeCall, Question};
pub use live::Handle;
pub use request::{DEFAULT_RUNNER, Plan, RunRequest, Runner, RunnerKind, Stdin, folder, shell};
pub use run::{Reason, Run, State, StreamSummary};
pub use text::{TextPage, TextPiece, TextViewer};
pub use towline_keeper::run::{MAX_INPUT, Stream};
pub use viewer::{From, Piece, Viewer};
pub use waiting::{NotReleased, Waiting};

#[derive(Clone)]
pub struct Settings {
    /// It always has [`DEFAULT_RUNNER`].
    pub runners: BTreeMap<String, Runner>,
    /// How many runs may be live at once.
    pub max_live: usize,
    /// Bytes of one run's log.
    pub max_log: u64,
    /// Bytes of one message from an agent.
    pub max_message: usize,
    /// Between SIGTERM and SIGKILL.
    pub grace: Duration,
    /// How long finished runs are kept, and how many bytes of their logs.
    pub keep_for: Duration,
    pub keep_bytes: u64,
}

/// One of the `max_live` places for live runs.
pub struct Place(OwnedSemaphorePermit);

pub struct Runs {
    settings: Settings,
    /// Taken from the settings, since they can be replaced.
    runners: Mutex<BTreeMap<String, Runner>>,
    /// Holds a folder for each run.
    folder: PathBuf,
    store: Store,
    node: Node,
    cluster: Arc<Cluster>,
    live: Mutex<HashMap<String, Handle>>,
    room: Arc<Semaphore>,
    finished: Notify,
    stopping: CancellationToken,
}

impl Runs {
    /// Picks up the runs that an earlier daemon left, and returns those that wait for approval.
    pub async fn open(
        mut settings: Settings,
        folder: PathBuf,
        store: Store,
        cluster: Arc<Cluster>,
    ) -> Result<(Arc<Self>, Vec<Waiting>), Error> {
        let room = Arc::new(Semaphore::new(settings.max_live.min(Semaphore::MAX_PERMITS)));
        let (live, finished, stopping) = Default::default();
        let runners = Mutex::new(std::mem::take(&mut settings.runners));
        let node = cluster.node.clone();
        let runs = Arc::new(Self { settings, runners, folder, store, node, cluster, live, room, finished, stopping });
        let waiting = runs.pick_up(runs.store.adopt_runs(&runs.node).await?).await?;
        tokio::spawn(runs.stopping.clone().run_until_cancelled_owned(runs.clone().retain()));
        Ok((runs, waiting))
    }

    /// Follows these runs, or fails before it has begun with any. Returns those that wait for approval.
    async fn pick_up(self: &Arc<Self>, rows: Vec<RunRow>) -> Result<Vec<Waiting>, Error> {
        let (runs, mut waiting) = (rows.iter().map(Run::from_row).collect::<Result<Vec<_>, _>>()?, Vec::new());
        for run in runs.iter().filter(|run| run.state != State::Waiting) {
            self.restore_log(&run.id).await?;
        }
        for (run, row) in runs.into_iter().zip(rows) {
            let found = self.register(run, &row.caller_id);
            let (handle, run) = (found.handle.clone(), found.handle.run());
            match run.state {
                State::Waiting => waiting.push(found),
                _ => self.track(found, None, self.room.clone().try_acquire_owned().ok()),
            }
            // The connection that it was tied to went with the daemon.
            if run.tied {
                handle.unwanted.cancel();
                drop(Tie::new(handle));
            }
        }
        Ok(waiting)
    }

    /// Runs that have begun go on as they are.
    pub fn set_runners(&self, runners: BTreeMap<String, Runner>) {
        *self.runners.lock() = runners;
    }

    /// Records the run and starts it. The handle's run may have no pid yet, and may go on to fail with reason `spawn`.
    /// Dropping the future could leave it half done, so a door spawns it.
    pub async fn start(self: &Arc<Self>, _: Permit, caller: &Caller, plan: Plan) -> Result<Handle, Error> {
        self.begin(caller, plan).await
    }

    /// The same for what the config itself asks to run.
    async fn begin(self: &Arc<Self>, caller: &Caller, mut plan: Plan) -> Result<Handle, Error> {
        let place = plan.place.take();
        let (run, order) = plan.into_parts(caller, self);
        let (room, launch) = self.launch(&order, place)?;
        self.store.create_run(&run.record(&caller.id, 0), &self.node, run.audit(caller, "run.start")).await?;
        let (watch, started) = (instruct(launch, &order).await, self.register(run, &caller.id));
        let handle = started.handle.clone();
        self.track(started, watch, Some(room));
        Ok(handle)
    }

    /// Waits in line for a place among the live runs.
    pub async fn reserve(&self) -> Result<Place, Error> {
        self.room.clone().acquire_owned().await.map(Place).map_err(|_| live::shutting_down())
    }

    /// Takes a place among the live runs, unless it is given one, and starts a keeper that waits for its order. A shortage
    /// that may pass is [`Error::Busy`].
    fn launch(&self, order: &Order, place: Option<Place>) -> Result<(OwnedSemaphorePermit, Launch), Error> {
        let limit = self.settings.max_live;
        let room = match place {
            Some(Place(room)) => room,
            None => self.room.clone().try_acquire_owned().map_err(|_| {
                Error::Busy(format!(
                    "the limit of {limit} live runs is reached; wait for one to end, or raise limits.runs"
                ))
            })?,
        };
        match self.folder_of(&order.id).launch(&order.program) {
            Ok(launch) => Ok((room, launch)),
            Err(error) => {
                let cause = format!("the run's folder or keeper could not be made: {error}");
                Err(if is_shortage(&error) { Error::Busy(cause) } else { Error::Unavailable(cause) })
            }
        }
    }

    /// The run whose id starts with `prefix`, among one caller's if one is given.
    pub async fn find(self: &Arc<Self>, prefix: &str, caller_id: Option<&str>) -> Result<Handle, Error> {
        match self.locate(prefix, caller_id).await? {
            Ok(handle) => Ok(handle),
            Err(row) => Box::pin(self.elsewhere(row)).await,
        }
    }

    /// The same for another node, which believes that this one owns it.
    pub async fn find_own(self: &Arc<Self>, id: &str) -> Result<Handle, Error> {
        self.locate(id, None)
            .await?
            .map_err(|row| Error::Busy(format!("the run {id} has moved to the node {}", row.node)))
    }

    /// The inner error is the row of another node's run.
    async fn locate(self: &Arc<Self>, prefix: &str, caller_id: Option<&str>) -> Result<Result<Handle, RunRow>, Error> {
        let live = |id: &str| {
            self.live.lock().get(id).filter(|handle| caller_id.is_none_or(|id| handle.caller_id() == id)).cloned()
        };
        if let Some(handle) = live(prefix) {
            return Ok(Ok(handle));
        }
        loop {
            let row = self.row(prefix, caller_id).await?;
            let run = Run::from_row(&row)?;
            match live(&run.id) {
                Some(handle) => return Ok(Ok(handle)),
                None if row.node != self.node.id && self.store.is_shared() => return Ok(Err(row)),
                None if run.state.is_final() => return Ok(Ok(self.finished(run, row))),
                None if self.stopping.is_cancelled() => return Err(live::shutting_down()),
                // It began or ended while the row was being read.
                None => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        }
    }

    async fn row(&self, prefix: &str, caller_id: Option<&str>) -> Result<RunRow, Error> {
        only_one(self.store.find_runs(prefix, caller_id).await?, "run", prefix, "ps")
    }

    /// Newest first, with the position of the next page if there is one.
    pub async fn list(&self, filter: &RunFilter<'_>, limit: usize) -> Result<Paged<Run>, Error> {
        let (rows, next) = self.store.list_runs(filter, limit).await?;
        let current = |run: Run| {
            let run = Run { unreachable: !run.state.is_final() && !self.cluster.is_up(&run.node), ..run };
            self.live.lock().get(&run.id).map(Handle::run).filter(|live| live.state == run.state).unwrap_or(run)
        };
        let runs = rows.iter().map(|row| Run::from_row(row).map(current)).collect::<Result<_, _>>()?;
        Ok((runs, next))
    }

    /// Bytes, as they were last measured.
    pub fn live_memory(&self) -> u64 {
        self.live.lock().values().map(|handle| handle.view.borrow().memory).sum()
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

    fn folder_of(&self, id: &str) -> Folder {
        Folder(self.folder.join(id))
    }
}

/// Whether the machine is out of something for now: disk, memory, processes or descriptors. A folder that exists is one
/// that the keeper of an earlier try is still removing.
fn is_shortage(error: &std::io::Error) -> bool {
    let shortages = [Errno::NOSPC, Errno::DQUOT, Errno::NOMEM, Errno::AGAIN, Errno::MFILE, Errno::NFILE, Errno::EXIST];
    Errno::from_io_error(error).is_some_and(|errno| shortages.contains(&errno))
}

/// If this fails the keeper leaves, and the run is found lost.
async fn instruct(launch: Launch, order: &Order) -> Option<Watch> {
    launch
        .start(order)
        .await
        .inspect_err(|error| tracing::error!(run = order.id, %error, "could not instruct a keeper"))
        .ok()
}
