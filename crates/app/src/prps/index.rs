//! Keeps the index in step with the files, and announces each change. Only a file that may have changed is read.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use towline_gate::retry::persist;
use towline_prp::{Code, Plan, Stamp, Status, is_plan};

use super::Settings;
use crate::{App, Error};

/// When more plans than this change at once, clients are told to list again.
const MAX_EVENTS: usize = 200;
/// PostgreSQL can't index a text of much more than this many bytes.
const MAX_SHARED_PATH: usize = 2600;

#[derive(Default)]
pub(super) struct Summary {
    pub(super) id: String,
    pub(super) rank: (Reverse<u8>, Status),
    pub(super) open: Vec<Code>,
    pub(super) digest: String,
    pub(super) stamp: Stamp,
}

impl Summary {
    /// Of a file that an earlier daemon saw.
    pub(super) fn unread(digest: String) -> Self {
        Self { digest, ..Self::default() }
    }
}

/// What became of one file.
struct Update {
    /// `None` when it is gone.
    summary: Option<Summary>,
    has_changed: bool,
    event: Option<String>,
}

impl App {
    /// Looks at these files, and at all in these folders.
    pub(super) async fn refresh(self: &Arc<Self>, paths: Vec<PathBuf>) -> Result<(), Error> {
        if paths.is_empty() {
            return Ok(());
        }
        let (_alone, app) = (self.prps.refreshing.lock().await, self.clone());
        let (paths, updates) = crate::blocking(move || {
            let (settings, events) = (app.prps.settings.load_full(), AtomicUsize::new(0));
            let paths =
                Vec::from_iter(paths.iter().flat_map(|path| app.suspects(&settings, path)).collect::<BTreeSet<_>>());
            let updates = towline_prp::in_parallel(&paths, |path| app.examine(&settings, path, &events));
            (paths, updates)
        })
        .await?;
        let (mut changed, mut events) = (Vec::new(), Vec::new());
        for (path, Update { summary, has_changed, event }) in paths.into_iter().zip(updates) {
            changed.extend(has_changed.then(|| path.clone()));
            events.extend(event);
            match summary {
                Some(summary) => self.prps.index.lock().insert(path, summary),
                None => self.prps.index.lock().remove(&path),
            };
        }
        if changed.is_empty() {
            return Ok(());
        }
        let (kind, events) =
            if changed.len() > MAX_EVENTS { ("reset", vec!["{}".into()]) } else { ("prp-update", events) };
        self.prps.unnoticed.add(changed);
        Ok(self.store.publish(kind, &events).await.inspect_err(|_| self.owe_reset())?)
    }

    /// The index has moved on from events that were lost, so clients are told to list again as soon as they can be.
    fn owe_reset(self: &Arc<Self>) {
        if self.prps.owes_reset.swap(true, Ordering::Relaxed) {
            return;
        }
        let (app, event) = (self.clone(), ["{}".to_owned()]);
        tokio::spawn(async move {
            persist("announce changes to plans", "reset", || app.store.publish("reset", &event)).await;
            app.prps.owes_reset.store(false, Ordering::Relaxed);
        });
    }

    /// Whether the database can hold a row for the plan at `path`. Rows are written in batches, so one that can't be
    /// would keep the signals of other plans from being routed.
    pub(super) fn can_remember(&self, path: &Path) -> bool {
        !self.store.is_shared() || path.to_string_lossy().len() <= MAX_SHARED_PATH
    }

    /// The files at or under `path` that may have changed. This blocks.
    fn suspects(&self, settings: &Settings, path: &Path) -> Vec<PathBuf> {
        let mut known: BTreeMap<_, _> = {
            let index = self.prps.index.lock();
            let under = index.range(path.to_owned()..).take_while(|(known, _)| known.starts_with(path));
            under.map(|(path, summary)| (path.clone(), summary.stamp)).collect()
        };
        let Some(relative) = settings.root_of(path).and_then(|root| path.strip_prefix(root).ok()) else {
            return known.into_keys().collect();
        };
        let is_root = relative.as_os_str().is_empty();
        let is_folder =
            is_root || (is_plan(&relative.join("a.md")) && path.symlink_metadata().is_ok_and(|it| it.is_dir()));
        if !is_folder {
            let is_wanted = is_plan(relative) && self.can_remember(path);
            return known.into_keys().chain(is_wanted.then(|| path.to_owned())).collect();
        }
        let mut found = towline_prp::find(path);
        let too_long: Vec<_> = found.plans.extract_if(.., |(path, _)| !self.can_remember(path)).collect();
        found.plans.retain(|(path, stamp)| known.remove(path) != Some(*stamp));
        if is_root {
            let problems = found.problems.iter().filter(|(_, error)| error.kind() != ErrorKind::NotFound);
            let problems =
                problems.map(|(folder, error)| format!("the plans in {} can't be read: {error}", folder.display()));
            let left_out = too_long.iter().map(|(plan, _)| {
                format!("the plan {} is left out, since its path has more than {MAX_SHARED_PATH} bytes", plan.display())
            });
            self.warn(&format!("prps {}", path.display()), problems.chain(left_out).take(10).collect());
        }
        found.plans.into_iter().map(|(path, _)| path).chain(known.into_keys()).collect()
    }

    /// `events` counts those that are made. This blocks.
    fn examine(&self, settings: &Settings, path: &Path, events: &AtomicUsize) -> Update {
        let reading = settings.read(path);
        let summary = reading.as_ref().map(|reading| Summary {
            id: reading.plan.id.clone(),
            rank: reading.plan.rank(),
            open: reading.plan.signals.iter().filter(|signal| signal.is_open()).map(|signal| signal.code).collect(),
            digest: reading.digest(),
            stamp: reading.stamp,
        });
        let (id, digest) = self.prps.index.lock().get(path).map(|old| (old.id.clone(), old.digest.clone())).unzip();
        let has_changed = digest.as_ref() != summary.as_ref().map(|summary| &summary.digest);
        let event = (has_changed && events.fetch_add(1, Ordering::Relaxed) < MAX_EVENTS).then(|| {
            let named = Plan::named(path);
            let removed =
                Plan { id: id.filter(|id| !id.is_empty()).unwrap_or(named.id), status: Status::Removed, ..named };
            // A plan has no way to fail.
            serde_json::to_string(&reading.map_or(removed, |reading| reading.plan)).unwrap_or_default()
        });
        Update { summary, has_changed, event }
    }
}
