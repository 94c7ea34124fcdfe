//! Tasks. A task is one piece of work for an agent, with its own checkout, branch, conversation and key.
//!
//! ```text
//! checkout ──> set-up ──> the agent's turns ──> check ──> ready ──> merged
//!                              ▲                  │ fails
//!                              └──────────────────┘
//! ```
//!
//! While there is something to do for a task, it has a *worker* on the node with its checkout. The worker commits each
//! phase before it acts, and every phase is safe to take again, so a daemon that comes back just goes on. An idle task is
//! only a row and a folder.

mod budget;
mod calls;
mod command;
mod confinement;
mod delivery;
mod hops;
mod prompts;
mod record;
mod review;
mod start;
mod task;
mod test_files;
mod upkeep;
mod worker;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;
use towline_agents::{Agents, Messages};
use towline_base::{Error, NodeId, Shutdown, TaskId};
use towline_cluster::Cluster;
use towline_gate::Gate;
use towline_git::Source;
use towline_runs::Runs;
use towline_store::Store;

pub use self::calls::{TaskMessageRequest, TaskStep};
pub use self::hops::NodeCall;
pub use self::review::{ChangedFile, FileChange, Review, TaskDiff};
pub use self::start::TaskRequest;
pub use self::task::{Changes, Evidence, Push, Task, TaskReason, TaskState};
use self::worker::{Command, Order, Worker};

/// How many calls may wait for one task's worker.
const MAX_WAITING_CALLS: usize = 64;

#[derive(Clone)]
pub struct Settings {
    pub repos: BTreeMap<String, Repo>,
    /// How often in a row a failed check goes back to the agent.
    pub check_attempts: u32,
    /// How long a check or a set-up command may run.
    pub timeout: Duration,
    /// How many tasks may be at work on one node. A change takes effect after a restart.
    pub max_active: usize,
}

/// What the config says of a repository.
#[derive(Clone)]
pub struct Repo {
    pub path: PathBuf,
    pub setup: Option<String>,
    pub check: Option<String>,
}

/// What tasks need of the daemon around them.
pub struct Host {
    pub agents: Arc<Agents>,
    pub messages: Arc<Messages>,
    pub runs: Arc<Runs>,
    pub gate: Arc<Gate>,
    pub store: Store,
    pub cluster: Arc<Cluster>,
    /// This real path holds a folder for each task.
    pub folder: PathBuf,
    /// How long a task is kept after it has been merged or discarded.
    pub keep_for: Duration,
    pub shutdown: Shutdown,
}

/// One version of the config.
struct Configured {
    settings: Settings,
    agents: BTreeMap<String, towline_agents::Settings>,
}

impl Configured {
    /// Finds what the config says of a repository, whichever of its work trees `source` is. This blocks.
    ///
    /// An entry that is meant for it and doesn't fit is an error, since the task would go without the check that it names.
    fn repo(&self, source: &Source) -> Result<Option<&Repo>, Error> {
        let mut found: Option<(&String, &Repo)> = None;
        for (name, repo) in &self.settings.repos {
            let Ok(path) = repo.path.canonicalize() else { continue };
            let is_top = |folder: &Path| folder == source.root || folder.join(".git") == source.git_dir;
            let top = path.ancestors().find(|folder| is_top(folder) || folder.join(".git").exists());
            let Some(top) = top.filter(|top| is_top(top)) else { continue };
            if top != path {
                return Err(Error::Invalid(format!(
                    "the path of [repos.{name}] in the config is inside a repository; make it {}, and begin its commands \
                     with cd",
                    top.display()
                )));
            }
            if let Some((other, _)) = found.replace((name, repo)) {
                return Err(Error::Invalid(format!(
                    "[repos.{other}] and [repos.{name}] in the config are the same repository; keep one, and give a task \
                     that needs another check --check"
                )));
            }
        }
        Ok(found.map(|(_, repo)| repo))
    }
}

pub struct Tasks {
    host: Host,
    config: watch::Sender<Arc<Configured>>,
    workers: Mutex<HashMap<TaskId, mpsc::Sender<Command>>>,
    /// A task takes one of these places while it has processes.
    places: Arc<Semaphore>,
    /// This is cancelled when the daemon lets go of its tasks, whose processes go on.
    stopping: CancellationToken,
}

impl Tasks {
    /// Picks up the tasks that an earlier daemon left.
    pub async fn open(
        host: Host,
        settings: &Settings,
        agents: &BTreeMap<String, towline_agents::Settings>,
    ) -> Result<Arc<Self>, Error> {
        let events = host.store.follow(None).await?;
        let tasks = Arc::new(Self {
            host,
            config: watch::Sender::new(Arc::new(Configured { settings: settings.clone(), agents: agents.clone() })),
            workers: Mutex::default(),
            places: Arc::new(Semaphore::new(settings.max_active.min(Semaphore::MAX_PERMITS))),
            stopping: CancellationToken::new(),
        });
        // An agent's hook may call as soon as the daemon listens, so each worker must have its agent by then.
        for id in tasks.own_tasks_with_work().await? {
            let worker = match Worker::load(tasks.clone(), &id).await {
                Ok(worker) => worker,
                Err(error) => {
                    tracing::error!(task = id.as_str(), %error, "could not pick up a task");
                    tasks.wake(&id);
                    continue;
                }
            };
            let (sender, commands) = mpsc::channel(MAX_WAITING_CALLS);
            tasks.workers.lock().insert(id, sender);
            tasks.spawn(worker.run(commands));
        }
        tasks.fail_lost().await?;
        tasks.spawn(tasks.clone().follow_messages(events));
        tasks.spawn(tasks.clone().remove_expired());
        Ok(tasks)
    }

    /// An agent that runs gets its new settings at its next start.
    pub fn configure(&self, settings: &Settings, agents: &BTreeMap<String, towline_agents::Settings>) {
        self.config.send_replace(Arc::new(Configured { settings: settings.clone(), agents: agents.clone() }));
    }

    /// Lets go of the tasks, whose processes go on.
    pub fn stop(&self) {
        self.stopping.cancel();
    }

    fn configured(&self) -> Arc<Configured> {
        self.config.borrow().clone()
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }

    /// SQLite has one node, which has another id if its folder was restored without `folder.json`.
    fn is_own(&self, node: &NodeId) -> bool {
        *node == self.host.cluster.node.id || !self.host.store.is_shared()
    }

    async fn own_tasks_with_work(&self) -> Result<Vec<TaskId>, Error> {
        let all = self.host.store.tasks_with_work().await?;
        Ok(all.into_iter().filter(|(_, node)| self.is_own(node)).map(|(id, _)| id.into()).collect())
    }

    /// Gives an order to a task's worker, and returns the task once that worker has to wait for something else.
    async fn order(self: &Arc<Self>, id: &TaskId, order: Order) -> Result<Task, Error> {
        let (answer, outcome) = oneshot::channel();
        self.tell(id, Command { order, answer: Some(answer) })?;
        self.host.shutdown.interrupt(outcome).await?.map_err(|_| towline_runs::shutting_down())?
    }

    /// Has a task's worker look at its queue.
    fn wake(self: &Arc<Self>, id: &TaskId) {
        // A worker with so many calls waiting looks again after each of them.
        self.tell(id, Command { order: Order::Look, answer: None }).ok();
    }

    /// Starts a worker for the task if it has none. The lock is held throughout, so a worker never ends with a call waiting.
    fn tell(self: &Arc<Self>, id: &TaskId, command: Command) -> Result<(), Error> {
        let mut workers = self.workers.lock();
        let sender = workers.entry(id.clone()).or_insert_with(|| {
            let (sender, commands) = mpsc::channel(MAX_WAITING_CALLS);
            self.spawn(Worker::load_and_run(self.clone(), id.clone(), commands));
            sender
        });
        sender.try_send(command).map_err(|_| Error::Busy(format!("the task {id} is busy; try again later")))
    }

    /// Lets a worker end, unless a call waits for it.
    fn dismiss(&self, id: &TaskId, commands: &mpsc::Receiver<Command>) -> bool {
        let mut workers = self.workers.lock();
        if !commands.is_empty() {
            return false;
        }
        workers.remove(id);
        true
    }
}

fn from_git(error: towline_git::Error) -> Error {
    match error {
        towline_git::Error::Invalid(cause) => Error::Invalid(cause),
        towline_git::Error::Conflict(cause) => Error::Conflict(cause),
        towline_git::Error::Failed(cause) => Error::Unavailable(cause),
    }
}
