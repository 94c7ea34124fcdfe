//! Plans: watching their folders, routing their signals, and writing to them.
//!
//! ```text
//! files ─> watch ─> index ─> `prp-update`, at once
//!                     └─> notice, once the files are quiet ─> a routing ─> an agent's queue, or a person's inbox
//! ```
//!
//! The files hold the truth, and the index only what is needed to order and find them. The scopes `read` and `prps` see
//! every plan.

mod answers;
mod index;
mod notice;
mod question;
mod routing;
mod watch;
mod write;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use towline_agents::{Agents, Messages};
use towline_base::{Error, Page, Paging, Shutdown, Warnings};
use towline_gate::Gate;
use towline_identity::{Caller, Scope};
use towline_store::{Node, PrpChanges, Store};

use self::index::Summary;
pub use self::notice::Routed;
pub use self::question::Questions;
pub use self::write::{NewPrp, Note, Written};
use crate::{Code, HUMAN, Plan, Settings, Status};

/// How many plans an error names when a name fits several.
const MAX_MATCHES: usize = 5;

/// What the plans need of the daemon around them.
pub struct Host {
    pub gate: Arc<Gate>,
    pub agents: Arc<Agents>,
    pub messages: Arc<Messages>,
    pub store: Store,
    pub node: Node,
    pub warnings: Warnings,
    pub shutdown: Shutdown,
}

/// The figures for the metrics.
pub struct Counts {
    pub plans: BTreeMap<Status, i64>,
    pub open_signals: BTreeMap<Code, i64>,
    pub routed_to_agents: u64,
    pub routed_to_people: u64,
}

pub struct Plans {
    host: Host,
    routed_to_agents: AtomicU64,
    routed_to_people: AtomicU64,
    /// The config's settings. They are put here once the baselines of their folders are committed.
    settings: ArcSwap<Settings>,
    index: Mutex<BTreeMap<PathBuf, Summary>>,
    watches: Mutex<HashMap<PathBuf, watch::Watch>>,
    /// The paths at which the system has reported a change.
    hints: Arc<Pending>,
    /// The files that have changed since their signals were last looked at.
    unnoticed: Pending,
    /// This is signalled whenever the signals of some files have been looked at.
    noticed: tokio::sync::watch::Sender<()>,
    owes_reset: AtomicBool,
    /// Each of these is done by one task at a time.
    refreshing: tokio::sync::Mutex<()>,
    noticing: tokio::sync::Mutex<()>,
    writing: tokio::sync::Mutex<()>,
    /// Questions queue on these locks for room in the inbox.
    ordinary_questions: tokio::sync::Mutex<()>,
    urgent_questions: tokio::sync::Mutex<()>,
}

/// Paths that wait for one task.
#[derive(Default)]
struct Pending {
    paths: Mutex<BTreeSet<PathBuf>>,
    added: Notify,
}

impl Pending {
    fn add(&self, paths: impl IntoIterator<Item = PathBuf>) {
        self.paths.lock().extend(paths);
        self.added.notify_one();
    }

    fn take(&self) -> Vec<PathBuf> {
        std::mem::take(&mut *self.paths.lock()).into_iter().collect()
    }
}

impl Plans {
    /// Finds the plan that has this id, this path or this end of a path.
    fn find(&self, name: &str) -> Result<PathBuf, Error> {
        let index = self.index.lock();
        let settings = self.settings.load();
        let given = Path::new(name);
        if index.contains_key(given) {
            return Ok(given.to_owned());
        }
        if given.is_absolute() {
            // A watched folder may be configured through a symlink, and the plan named by its real path.
            for dir in &settings.dirs {
                let Ok(real_dir) = dir.canonicalize() else { continue };
                let Ok(relative) = given.strip_prefix(real_dir) else { continue };
                let path = dir.join(relative);
                if index.contains_key(&path) {
                    return Ok(path);
                }
            }
        }
        let matches = index.iter().filter(|(path, summary)| has_name(path, &summary.id, name));
        let paths: Vec<_> = matches.map(|(path, _)| path).take(MAX_MATCHES).collect();
        match paths.as_slice() {
            [path] => Ok(path.to_path_buf()),
            [] if settings.dirs.is_empty() => Err(no_folders()),
            [] => Err(Error::NotFound(format!(
                "there is no plan \"{name:.200}\"; \"towline prp list\" shows those in prps.dirs"
            ))),
            several => {
                let paths = Vec::from_iter(several.iter().map(|path| path.to_string_lossy())).join(", ");
                Err(Error::Conflict(format!("several plans are \"{name:.200}\"; name one by its file: {paths}")))
            }
        }
    }

    pub fn counts(&self) -> Counts {
        let mut counts = Counts {
            plans: BTreeMap::new(),
            open_signals: BTreeMap::new(),
            routed_to_agents: self.routed_to_agents.load(Ordering::Relaxed),
            routed_to_people: self.routed_to_people.load(Ordering::Relaxed),
        };
        for summary in self.index.lock().values() {
            *counts.plans.entry(summary.status()).or_default() += 1;
            for code in &summary.open {
                *counts.open_signals.entry(*code).or_default() += 1;
            }
        }
        counts
    }
}

/// Whether `name` is the plan's id with or without its prefix, the end of its path, or the stem of its file's name.
fn has_name(path: &Path, id: &str, name: &str) -> bool {
    if name.is_empty() {
        return false;
    }
    id.eq_ignore_ascii_case(name)
        || id.trim_start_matches("PRP-").eq_ignore_ascii_case(name)
        || path.ends_with(name)
        || path.file_stem() == Some(name.as_ref())
}

fn no_folders() -> Error {
    Error::NotFound("no folder of plans is watched; set prps.dirs in the config".into())
}

impl Plans {
    pub fn new(host: Host) -> Self {
        Self {
            host,
            routed_to_agents: AtomicU64::new(0),
            routed_to_people: AtomicU64::new(0),
            settings: ArcSwap::default(),
            index: Mutex::default(),
            watches: Mutex::default(),
            hints: Arc::default(),
            unnoticed: Pending::default(),
            noticed: Default::default(),
            owes_reset: AtomicBool::new(false),
            refreshing: Default::default(),
            noticing: Default::default(),
            writing: Default::default(),
            ordinary_questions: Default::default(),
            urgent_questions: Default::default(),
        }
    }

    /// Picks up what an earlier daemon left, and starts to watch. Returns what there is to say of a new baseline.
    pub async fn open(self: &Arc<Self>, settings: Arc<Settings>) -> Result<Option<String>, Error> {
        let baseline = self.take_baseline(&settings).await?;
        for (path, digest) in self.host.store.prp_digests().await? {
            let path = PathBuf::from(path);
            if settings.root_of(&path).is_some() {
                self.index.lock().insert(path, Summary::unread(digest));
            }
        }
        self.configure(settings).await?;
        self.resume_routings(None).await?;
        self.host.shutdown.background(self.clone().watch_prps());
        self.host.shutdown.background(self.clone().notice_changes());
        Ok(baseline)
    }

    /// Goes by these settings from now on, and reads every plan again.
    pub async fn configure(self: &Arc<Self>, settings: Arc<Settings>) -> Result<(), Error> {
        let old = self.settings.swap(settings.clone());
        if old.catalogue != settings.catalogue {
            // Forgetting the stamps has every file read again.
            for summary in self.index.lock().values_mut() {
                summary.stamp = Default::default();
            }
        }
        self.rewatch().await?;
        self.refresh(old.dirs.iter().chain(&settings.dirs).cloned().collect()).await
    }

    /// Lists the plans, the most urgent first.
    pub async fn list(&self, caller: &Caller, status: Option<Status>, paging: &Paging) -> Result<Page<Plan>, Error> {
        caller.visible_owner(Scope::Prps)?;
        let start = paging.before()?.unwrap_or(0).max(0) as usize;
        let size = paging.size();
        // One more than the page holds shows whether there is a next page.
        let mut paths = self.ranked_paths(status, start, size + 1);
        let next = if paths.len() > size { Some((start + size).to_string()) } else { None };
        paths.truncate(size);
        let settings = self.settings.load_full();
        let read_all = move || paths.iter().filter_map(|path| settings.read(path)).map(|read| read.plan).collect();
        let items = towline_base::blocking(read_all).await?;
        Ok(Page { items, next })
    }

    fn ranked_paths(&self, status: Option<Status>, start: usize, count: usize) -> Vec<PathBuf> {
        let index = self.index.lock();
        let mut ranked = Vec::from_iter(index.iter());
        if let Some(status) = status {
            ranked.retain(|(_, summary)| summary.status() == status);
        }
        ranked.sort_by_key(|(_, summary)| summary.rank);
        ranked.into_iter().skip(start).take(count).map(|(path, _)| path.clone()).collect()
    }

    pub async fn get(&self, caller: &Caller, name: &str) -> Result<Plan, Error> {
        caller.visible_owner(Scope::Prps)?;
        self.read_plan(self.find(name)?).await
    }

    /// Commits `changes`. Returns false if another node has changed the plans' rows since they were read.
    async fn save(&self, changes: &PrpChanges) -> Result<bool, Error> {
        Ok(self.host.store.save_prps(changes, &self.host.node).await?)
    }

    async fn read_plan(&self, path: PathBuf) -> Result<Plan, Error> {
        let settings = self.settings.load_full();
        let gone = Error::NotFound(format!("{} is gone", path.display()));
        towline_base::blocking(move || settings.read(&path).map(|reading| reading.plan)).await?.ok_or(gone)
    }
}

/// When a wait that began at `began` has lasted for `length`, on the monotonic clock. A beginning that lies in the future,
/// since the clock was set back, counts as now.
fn deadline(began: jiff::Timestamp, length: std::time::Duration) -> tokio::time::Instant {
    let passed = jiff::Timestamp::now().duration_since(began).try_into().unwrap_or_default();
    tokio::time::Instant::now() + length.saturating_sub(passed)
}
