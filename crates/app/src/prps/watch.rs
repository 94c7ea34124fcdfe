//! Hears of changes in the watched folders. What the system reports is only a hint of where to look: it can be lost, and
//! it ends with its folder. So each folder is checked to be still the same, and now and then all files are.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::time::{Instant, sleep, timeout_at};

use super::{Pending, Prps};
use crate::{App, Error};

/// Lets a save of several steps finish.
const SETTLE: Duration = Duration::from_millis(10);
const CHECK: Duration = Duration::from_millis(500);
/// Between looks at all files, where the system reports changes and where it does not.
const SWEEP: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_secs(2);

pub(super) struct Watch {
    /// Which folder its path led to.
    identity: Option<(u64, u64, Option<SystemTime>)>,
    /// Something has happened to the folder itself.
    broken: Arc<AtomicBool>,
    watcher: notify::Result<RecommendedWatcher>,
}

fn identity(dir: &Path) -> Option<(u64, u64, Option<SystemTime>)> {
    dir.metadata().ok().map(|folder| (folder.dev(), folder.ino(), folder.created().ok()))
}

impl Watch {
    fn new(dir: &Path, hints: &Arc<Pending>) -> Self {
        let (identity, broken) = (identity(dir), Arc::<AtomicBool>::default());
        let start = || {
            let (real, dir, hints, broken) = (dir.canonicalize()?, dir.to_owned(), hints.clone(), broken.clone());
            let watched = real.clone();
            let hear = move |event: notify::Result<Event>| {
                let event =
                    event.inspect_err(|error| tracing::warn!(%error, "a change to a plan may have been missed"));
                let paths =
                    event.ok().filter(|event| !event.need_rescan()).map_or_else(|| vec![real.clone()], |it| it.paths);
                broken.fetch_or(paths.contains(&real), Ordering::Relaxed);
                hints.add(paths.iter().filter_map(|path| Some(dir.join(path.strip_prefix(&real).ok()?))));
            };
            let config = Config::default().with_event_kinds(EventKindMask::CORE).with_follow_symlinks(false);
            let mut watcher = RecommendedWatcher::new(hear, config)?;
            watcher.watch(&watched, RecursiveMode::Recursive).map(|()| watcher)
        };
        Self { watcher: start(), identity, broken }
    }

    fn problem(&self, dir: &Path) -> Option<String> {
        Some(match (self.watcher.as_ref().err()?, self.identity) {
            (_, None) => format!("the folder of plans {} does not exist; it is watched once it does", dir.display()),
            (error, _) => format!("{} can't be watched ({error}), and is looked at every two seconds", dir.display()),
        })
    }
}

impl Prps {
    /// Watches each folder that is new or is another one now, and returns those. This blocks.
    fn rewatch(&self) -> Vec<PathBuf> {
        let (settings, mut watches) = (self.settings.load(), self.watches.lock());
        watches.retain(|dir, it| {
            settings.dirs.contains(dir) && it.identity == identity(dir) && !it.broken.load(Ordering::Relaxed)
        });
        let new = Vec::from_iter(settings.dirs.iter().filter(|dir| !watches.contains_key(*dir)).cloned());
        watches.extend(new.iter().map(|dir| (dir.clone(), Watch::new(dir, &self.hints))));
        new
    }
}

impl App {
    /// Returns the folders that must be looked at again, and whether the system reports on all.
    pub(super) async fn rewatch(self: &Arc<Self>) -> Result<(Vec<PathBuf>, bool), Error> {
        let app = self.clone();
        crate::blocking(move || {
            let (new, watches) = (app.prps.rewatch(), app.prps.watches.lock());
            app.warn("prps.dirs", watches.iter().filter_map(|(dir, watch)| watch.problem(dir)).collect());
            (new, watches.values().all(|watch| watch.watcher.is_ok() || watch.identity.is_none()))
        })
        .await
    }

    pub(super) async fn watch_prps(self: Arc<Self>) {
        let (hints, mut checked, mut swept) = (&self.prps.hints, Instant::now(), Instant::now());
        loop {
            if timeout_at(checked + CHECK, hints.added.notified()).await.is_ok() {
                sleep(SETTLE).await;
            }
            let (mut paths, settings) = (hints.take(), self.prps.settings.load_full());
            let looking = async {
                if checked.elapsed() >= CHECK {
                    checked = Instant::now();
                    let (new, is_heard) = if settings.dirs.is_empty() { return Ok(()) } else { self.rewatch().await? };
                    paths.extend(new);
                    if swept.elapsed() >= if is_heard { SWEEP } else { POLL } {
                        swept = Instant::now();
                        paths.extend(settings.dirs.clone());
                    }
                }
                self.refresh(paths).await
            };
            if let Err(error) = looking.await {
                tracing::error!(%error, "could not announce a change to a plan");
            }
        }
    }
}
