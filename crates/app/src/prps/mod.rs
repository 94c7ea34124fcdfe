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
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::Notify;
use towline_gate::{Caller, Scope};
use towline_prp::{Catalogue, Code, Plan, Reading, Status};

use self::index::Summary;
pub use self::notice::Routed;
pub(crate) use self::write::Write;
pub use self::write::{NewPrp, Note, Written};
use crate::{App, Error, Page, Paging};

pub(crate) const HUMAN: &str = "human";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Route {
    pub(crate) signals: Vec<Code>,
    /// An agent, a role, `orchestrator` or `human`.
    pub(crate) to: String,
}

#[derive(Default)]
pub(crate) struct Settings {
    /// Absolute.
    pub(crate) dirs: Vec<PathBuf>,
    pub(crate) catalogue: Catalogue,
    pub(crate) routes: Vec<Route>,
    pub(crate) escalate_after: Duration,
    /// How many turns in a row may each be caused by the one before.
    pub(crate) rounds: u32,
}

impl Settings {
    /// The watched folder that `path` lies in; the innermost, since that may be a hidden one.
    fn root_of(&self, path: &Path) -> Option<&Path> {
        self.dirs.iter().filter(|dir| path.starts_with(dir)).max().map(PathBuf::as_path)
    }

    /// This blocks.
    fn read(&self, path: &Path) -> Option<Reading> {
        towline_prp::read(self.root_of(path)?, path, &self.catalogue)
    }

    fn recipient(&self, code: Code) -> Option<&str> {
        let route = self.routes.iter().find(|route| route.signals.contains(&code));
        route.map(|route| route.to.as_str()).or(self.catalogue.get(code)?.human.then_some(HUMAN))
    }
}

#[derive(Default)]
pub(crate) struct Prps {
    /// The config's, from when the baselines of its folders are committed.
    settings: ArcSwap<Settings>,
    index: Mutex<BTreeMap<PathBuf, Summary>>,
    watches: Mutex<HashMap<PathBuf, watch::Watch>>,
    /// Where the system says that something has changed.
    hints: Arc<Pending>,
    /// The files that have changed since their signals were last looked at.
    unnoticed: Pending,
    /// Told whenever some have been looked at.
    noticed: tokio::sync::watch::Sender<()>,
    owes_reset: AtomicBool,
    /// Each of these is done by one task at a time.
    refreshing: tokio::sync::Mutex<()>,
    noticing: tokio::sync::Mutex<()>,
    writing: tokio::sync::Mutex<()>,
    /// The line for room in the inbox: of ordinary questions, and of urgent ones.
    queuing: [tokio::sync::Mutex<()>; 2],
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

impl Prps {
    /// The plan that has this id, this path or this end of a path.
    fn find(&self, name: &str) -> Result<PathBuf, Error> {
        let (index, given) = (self.index.lock(), Path::new(name));
        let dirs = self.settings.load();
        let unlinked = |dir: &PathBuf| Some(dir.join(given.strip_prefix(dir.canonicalize().ok()?).ok()?));
        let whole =
            [given.to_owned()].into_iter().chain(dirs.dirs.iter().filter(|_| given.is_absolute()).filter_map(unlinked));
        if let Some(path) = whole.into_iter().find(|path| index.contains_key(path)) {
            return Ok(path);
        }
        let has_id = |id: &str| [id, id.trim_start_matches("PRP-")].iter().any(|id| id.eq_ignore_ascii_case(name));
        let fits = |(path, summary): &(&PathBuf, &Summary)| {
            !name.is_empty()
                && (has_id(&summary.id) || path.ends_with(given) || path.file_stem() == Some(name.as_ref()))
        };
        match Vec::from_iter(index.iter().filter(fits).map(|(path, _)| path).take(5)).as_slice() {
            [path] => Ok(path.to_path_buf()),
            [] if dirs.dirs.is_empty() => Err(no_folders()),
            [] => Err(Error::NotFound(format!(
                "there is no plan \"{name:.200}\"; \"towline prp list\" shows those in prps.dirs"
            ))),
            several => {
                let paths = Vec::from_iter(several.iter().map(|path| path.to_string_lossy())).join(", ");
                Err(Error::Conflict(format!("several plans are \"{name:.200}\"; name one by its file: {paths}")))
            }
        }
    }

    /// How many plans have each status, and how many signals of each code are open.
    pub(crate) fn counts(&self) -> (BTreeMap<Status, i64>, BTreeMap<Code, i64>) {
        let (mut plans, mut signals) = (BTreeMap::new(), BTreeMap::new());
        for Summary { rank: (_, status), open, .. } in self.index.lock().values() {
            *plans.entry(*status).or_default() += 1;
            open.iter().for_each(|code| *signals.entry(*code).or_default() += 1);
        }
        (plans, signals)
    }
}

fn no_folders() -> Error {
    Error::NotFound("no folder of plans is watched; set prps.dirs in the config".into())
}

impl App {
    /// Picks up what an earlier daemon left, and starts to watch. Returns what there is to say of a new baseline.
    pub(crate) async fn open_prps(self: &Arc<Self>) -> Result<Option<String>, Error> {
        let settings = self.config().prps.clone();
        let baseline = self.take_baseline(&settings).await?;
        let known = self
            .store
            .prp_digests()
            .await?
            .into_iter()
            .map(|(path, digest)| (PathBuf::from(path), Summary::unread(digest)));
        self.prps.index.lock().extend(known.filter(|(path, _)| settings.root_of(path).is_some()));
        self.configure_prps(settings).await?;
        self.resume_routings(None).await?;
        self.background(self.clone().watch_prps());
        self.background(self.clone().notice_changes());
        Ok(baseline)
    }

    /// Goes by these settings from now on, and reads every plan again.
    pub(crate) async fn configure_prps(self: &Arc<Self>, settings: Arc<Settings>) -> Result<(), Error> {
        let old = self.prps.settings.swap(settings.clone());
        if old.catalogue != settings.catalogue {
            self.prps.index.lock().values_mut().for_each(|summary| summary.stamp = Default::default());
        }
        self.rewatch().await?;
        self.refresh(old.dirs.iter().chain(&settings.dirs).cloned().collect()).await
    }

    /// The most urgent first.
    pub async fn prps(&self, caller: &Caller, status: Option<Status>, paging: &Paging) -> Result<Page<Plan>, Error> {
        crate::visible(caller, Scope::Prps)?;
        let (start, size) = (paging.before()?.map_or(0, |start| start.max(0) as usize), paging.size());
        let mut paths: Vec<_> = {
            let index = self.prps.index.lock();
            let mut ranked =
                Vec::from_iter(index.iter().filter(|(_, it)| status.is_none_or(|status| status == it.rank.1)));
            ranked.sort_by_key(|(_, summary)| summary.rank);
            ranked.into_iter().skip(start).take(size + 1).map(|(path, _)| path.clone()).collect()
        };
        let (next, settings) =
            ((paths.len() > size).then(|| (start + size).to_string()), self.prps.settings.load_full());
        paths.truncate(size);
        let items =
            crate::blocking(move || paths.iter().filter_map(|path| Some(settings.read(path)?.plan)).collect()).await?;
        Ok(Page { items, next })
    }

    pub async fn prp(&self, caller: &Caller, name: &str) -> Result<Plan, Error> {
        crate::visible(caller, Scope::Prps)?;
        self.read_plan(self.prps.find(name)?).await
    }

    async fn read_plan(&self, path: PathBuf) -> Result<Plan, Error> {
        let (settings, gone) = (self.prps.settings.load_full(), Error::NotFound(format!("{} is gone", path.display())));
        crate::blocking(move || settings.read(&path).map(|reading| reading.plan)).await?.ok_or(gone)
    }
}

/// When a wait that began at `began` has lasted for `length`, on the monotonic clock. A beginning that lies in the future,
/// since the clock was set back, counts as now.
fn deadline(began: jiff::Timestamp, length: std::time::Duration) -> tokio::time::Instant {
    let passed = jiff::Timestamp::now().duration_since(began).try_into().unwrap_or_default();
    tokio::time::Instant::now() + length.saturating_sub(passed)
}
