//! Hears of changes in the watched folders. What the system reports is only a hint of where to look: it can be lost, and
//! it ends with its folder. So each folder is checked to be still the same, and now and then all files are.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::time::{Instant, sleep, timeout_at};
use towline_base::Error;

use super::{Pending, Plans};

/// This pause after a reported change lets a save of several steps finish.
const SETTLE: Duration = Duration::from_millis(10);
/// How often each folder is checked to be still the same.
const CHECK: Duration = Duration::from_millis(500);
/// How often all files are looked at while the system reports changes.
const SWEEP: Duration = Duration::from_secs(30);
/// How often all files are looked at while it does not.
const POLL: Duration = Duration::from_secs(2);

pub(super) struct Watch {
    /// The folder that its path led to, if there was one.
    folder: Option<FolderId>,
    /// Something has happened to the folder itself.
    broken: Arc<AtomicBool>,
    watcher: notify::Result<RecommendedWatcher>,
}

/// Tells a folder from another that has taken its path.
#[derive(Clone, Copy, PartialEq, Eq)]
struct FolderId {
    device: u64,
    inode: u64,
    created: Option<SystemTime>,
}

impl FolderId {
    fn of(dir: &Path) -> Option<Self> {
        let folder = dir.metadata().ok()?;
        Some(Self { device: folder.dev(), inode: folder.ino(), created: folder.created().ok() })
    }
}

/// What renewing the watches has found.
pub(super) struct Renewal {
    /// These folders have a new watch, and must be looked at again.
    new_dirs: Vec<PathBuf>,
    /// Whether the system reports the changes in every folder that exists.
    all_are_watched: bool,
}

/// When the folders were last checked, and when all their files were last looked at.
struct Schedule {
    checked: Instant,
    swept: Instant,
}

/// Has the system add each changed path under `dir` to `hints`, and set `broken` if the folder itself changes.
fn start_watcher(dir: &Path, hints: Arc<Pending>, broken: Arc<AtomicBool>) -> notify::Result<RecommendedWatcher> {
    let real_dir = dir.canonicalize()?;
    let watched = real_dir.clone();
    let dir = dir.to_owned();
    let on_event = move |event: notify::Result<Event>| {
        let paths = match event {
            Ok(event) if event.need_rescan() => vec![real_dir.clone()],
            Ok(event) => event.paths,
            Err(error) => {
                tracing::warn!(%error, "a change to a plan may have been missed");
                vec![real_dir.clone()]
            }
        };
        if paths.contains(&real_dir) {
            broken.store(true, Ordering::Relaxed);
        }
        let relative_paths = paths.iter().filter_map(|path| path.strip_prefix(&real_dir).ok());
        hints.add(relative_paths.map(|relative| dir.join(relative)));
    };
    let config = Config::default().with_event_kinds(EventKindMask::CORE).with_follow_symlinks(false);
    let mut watcher = RecommendedWatcher::new(on_event, config)?;
    watcher.watch(&watched, RecursiveMode::Recursive)?;
    Ok(watcher)
}

impl Watch {
    fn new(dir: &Path, hints: &Arc<Pending>) -> Self {
        let folder = FolderId::of(dir);
        let broken = Arc::new(AtomicBool::new(false));
        let watcher = start_watcher(dir, hints.clone(), broken.clone());
        Self { folder, broken, watcher }
    }

    fn is_current(&self, dir: &Path) -> bool {
        self.folder == FolderId::of(dir) && !self.broken.load(Ordering::Relaxed)
    }

    fn problem(&self, dir: &Path) -> Option<String> {
        let Err(error) = &self.watcher else { return None };
        if self.folder.is_none() {
            return Some(format!("the folder of plans {} does not exist; it is watched once it does", dir.display()));
        }
        Some(format!("{} can't be watched ({error}), and is looked at every two seconds", dir.display()))
    }
}

impl Plans {
    /// Watches each folder that is new or is another one now. This blocks.
    fn renew_watches(&self) -> Renewal {
        let settings = self.settings.load();
        let mut watches = self.watches.lock();
        watches.retain(|dir, watch| settings.dirs.contains(dir) && watch.is_current(dir));
        let new_dirs: Vec<_> = settings.dirs.iter().filter(|dir| !watches.contains_key(*dir)).cloned().collect();
        for dir in &new_dirs {
            watches.insert(dir.clone(), Watch::new(dir, &self.hints));
        }
        self.host.warnings.set("prps.dirs", watches.iter().filter_map(|(dir, watch)| watch.problem(dir)));
        let all_are_watched = watches.values().all(|watch| watch.watcher.is_ok() || watch.folder.is_none());
        Renewal { new_dirs, all_are_watched }
    }

    pub(super) async fn rewatch(self: &Arc<Self>) -> Result<Renewal, Error> {
        let plans = self.clone();
        towline_base::blocking(move || plans.renew_watches()).await
    }

    pub(super) async fn watch_prps(self: Arc<Self>) {
        let mut schedule = Schedule { checked: Instant::now(), swept: Instant::now() };
        loop {
            if timeout_at(schedule.checked + CHECK, self.hints.added.notified()).await.is_ok() {
                sleep(SETTLE).await;
            }
            if let Err(error) = self.look_for_changes(&mut schedule).await {
                tracing::error!(%error, "could not announce a change to a plan");
            }
        }
    }

    /// Refreshes the paths that the system has reported, and the folders that are due.
    async fn look_for_changes(self: &Arc<Self>, schedule: &mut Schedule) -> Result<(), Error> {
        let mut paths = self.hints.take();
        let settings = self.settings.load_full();
        if schedule.checked.elapsed() >= CHECK {
            schedule.checked = Instant::now();
            if settings.dirs.is_empty() {
                return Ok(());
            }
            let renewal = self.rewatch().await?;
            paths.extend(renewal.new_dirs);
            let interval = if renewal.all_are_watched { SWEEP } else { POLL };
            if schedule.swept.elapsed() >= interval {
                schedule.swept = Instant::now();
                paths.extend(settings.dirs.clone());
            }
        }
        self.refresh(paths).await
    }
}
