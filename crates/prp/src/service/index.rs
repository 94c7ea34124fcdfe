//! Keeps the index in step with the files, and announces each change. Only a file that may have changed is read.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use towline_base::Error;
use towline_base::retry::persist;

use crate::{Code, Plan, Stamp, Status, is_plan};

use super::{Plans, Settings};

/// When more plans than this change at once, clients are told to list again.
const MAX_EVENTS: usize = 200;
/// PostgreSQL can't index a text of much more than this many bytes.
const MAX_SHARED_PATH: usize = 2600;
/// How many warnings one watched folder may cause.
const MAX_WARNINGS: usize = 10;

#[derive(Default)]
pub(super) struct Summary {
    pub(super) id: String,
    pub(super) rank: (Reverse<u8>, Status),
    pub(super) open: Vec<Code>,
    pub(super) digest: String,
    pub(super) stamp: Stamp,
}

impl Summary {
    /// Stands for a file that an earlier daemon saw, until this one has read it.
    pub(super) fn unread(digest: String) -> Self {
        Self { digest, ..Self::default() }
    }

    pub(super) fn status(&self) -> Status {
        let (_, status) = self.rank;
        status
    }
}

/// What became of one file.
struct Update {
    /// This is `None` when the file is gone.
    summary: Option<Summary>,
    has_changed: bool,
    event: Option<String>,
}

impl Plans {
    /// Looks at these files, and at all in these folders.
    pub(super) async fn refresh(self: &Arc<Self>, paths: Vec<PathBuf>) -> Result<(), Error> {
        if paths.is_empty() {
            return Ok(());
        }
        let _refreshing = self.refreshing.lock().await;
        let plans = self.clone();
        let updates = towline_base::blocking(move || plans.examine_all(&paths)).await?;

        let mut changed = Vec::new();
        let mut events = Vec::new();
        for (path, update) in updates {
            if update.has_changed {
                changed.push(path.clone());
            }
            if let Some(event) = update.event {
                events.push(event);
            }
            match update.summary {
                Some(summary) => self.index.lock().insert(path, summary),
                None => self.index.lock().remove(&path),
            };
        }
        if changed.is_empty() {
            return Ok(());
        }
        let mut kind = "prp-update";
        if changed.len() > MAX_EVENTS {
            kind = "reset";
            events = vec!["{}".into()];
        }
        self.unnoticed.add(changed);
        if let Err(error) = self.host.store.publish(kind, &events).await {
            self.owe_reset();
            return Err(error.into());
        }
        Ok(())
    }

    /// The index has moved on from events that were lost, so clients are told to list again as soon as they can be.
    fn owe_reset(self: &Arc<Self>) {
        if self.owes_reset.swap(true, Ordering::Relaxed) {
            return;
        }
        let plans = self.clone();
        let event = ["{}".to_owned()];
        tokio::spawn(async move {
            persist("announce changes to plans", "reset", || plans.host.store.publish("reset", &event)).await;
            plans.owes_reset.store(false, Ordering::Relaxed);
        });
    }

    /// Whether the database can hold a row for the plan at `path`. Rows are written in batches, so one that can't be
    /// would keep the signals of other plans from being routed.
    pub(super) fn can_remember(&self, path: &Path) -> bool {
        !self.host.store.is_shared() || path.to_string_lossy().len() <= MAX_SHARED_PATH
    }

    /// Reads each file at or under `paths` that may have changed. This blocks.
    fn examine_all(&self, paths: &[PathBuf]) -> Vec<(PathBuf, Update)> {
        let settings = self.settings.load_full();
        let mut files = BTreeSet::new();
        for path in paths {
            files.extend(self.possibly_changed(&settings, path));
        }
        let files = Vec::from_iter(files);
        let change_count = AtomicUsize::new(0);
        let updates = crate::in_parallel(&files, |path| self.examine(&settings, path, &change_count));
        files.into_iter().zip(updates).collect()
    }

    /// Returns the stamp of each indexed file at or under `path`.
    fn stamps_under(&self, path: &Path) -> BTreeMap<PathBuf, Stamp> {
        let index = self.index.lock();
        let under = index.range(path.to_owned()..).take_while(|(known, _)| known.starts_with(path));
        under.map(|(path, summary)| (path.clone(), summary.stamp)).collect()
    }

    /// Returns the files at or under `path` that may have changed. This blocks.
    fn possibly_changed(&self, settings: &Settings, path: &Path) -> Vec<PathBuf> {
        let mut known = self.stamps_under(path);
        let Some(relative) = settings.root_of(path).and_then(|root| path.strip_prefix(root).ok()) else {
            return known.into_keys().collect();
        };
        let is_root = relative.as_os_str().is_empty();
        let may_hold_plans = is_plan(&relative.join("a.md"));
        let is_folder = is_root || (may_hold_plans && path.symlink_metadata().is_ok_and(|file| file.is_dir()));
        if !is_folder {
            let mut files: Vec<_> = known.into_keys().collect();
            if is_plan(relative) && self.can_remember(path) {
                files.push(path.to_owned());
            }
            return files;
        }

        let found = crate::find(path);
        let mut warnings = Vec::new();
        for (folder, error) in &found.problems {
            if error.kind() != ErrorKind::NotFound {
                warnings.push(format!("the plans in {} can't be read: {error}", folder.display()));
            }
        }
        let mut files = Vec::new();
        for (file, stamp) in found.plans {
            if !self.can_remember(&file) {
                warnings.push(format!(
                    "the plan {} is left out, since its path has more than {MAX_SHARED_PATH} bytes",
                    file.display()
                ));
            } else if known.remove(&file) != Some(stamp) {
                files.push(file);
            }
        }
        if is_root {
            warnings.truncate(MAX_WARNINGS);
            self.host.warnings.set(&format!("prps {}", path.display()), warnings);
        }
        // The known files that were not found are probably gone.
        files.extend(known.into_keys());
        files
    }

    /// Reads one file. Once `change_count` has reached [`MAX_EVENTS`], it makes no event. This blocks.
    fn examine(&self, settings: &Settings, path: &Path, change_count: &AtomicUsize) -> Update {
        let reading = settings.read(path);
        let summary = reading.as_ref().map(|reading| Summary {
            id: reading.plan.id.clone(),
            rank: reading.plan.rank(),
            open: reading.plan.signals.iter().filter(|signal| signal.is_open()).map(|signal| signal.code).collect(),
            digest: reading.digest(),
            stamp: reading.stamp,
        });
        let mut old_id = String::new();
        let mut old_digest = None;
        if let Some(old) = self.index.lock().get(path) {
            old_id = old.id.clone();
            old_digest = Some(old.digest.clone());
        }
        let has_changed = old_digest.as_ref() != summary.as_ref().map(|summary| &summary.digest);
        let mut event = None;
        if has_changed && change_count.fetch_add(1, Ordering::Relaxed) < MAX_EVENTS {
            let plan = match reading {
                Some(reading) => reading.plan,
                None => removed_plan(path, old_id),
            };
            // Serializing a plan can't fail.
            event = Some(serde_json::to_string(&plan).unwrap_or_default());
        }
        Update { summary, has_changed, event }
    }
}

/// Describes a plan whose file is gone. `old_id` is empty if this daemon never read the file.
fn removed_plan(path: &Path, old_id: String) -> Plan {
    let mut plan = Plan::named(path);
    plan.status = Status::Removed;
    if !old_id.is_empty() {
        plan.id = old_id;
    }
    plan
}
