//! Tells which signals are new. Each plan's row has the marks of all that were ever open in it, so a line that moves, or
//! leaves and comes back with a branch, is not new. A file that appears takes over the marks of the one that it was.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::time::{Instant, timeout};
use towline_base::Error;
use towline_identity::{Caller, Scope};
use towline_store::{PrpChanges, PrpRow};
use utoipa::ToSchema;

use super::answers::Answer;
use super::routing::{OpenSignal, Routing};
use super::{HUMAN, Plans, Settings};
use crate::{Code, Plan};

/// How long the files must be left alone, so that a half-written line is not routed.
const QUIET: Duration = Duration::from_millis(150);
/// The longest wait for the files to be left alone.
const LONGEST: Duration = Duration::from_secs(1);
/// How many files are held in memory at once.
const BATCH: usize = 500;
/// Each new file is compared with up to this many files that have just gone.
const MAX_VANISHED: usize = 50;
/// When a plan has more marks than this, those of lines that are gone are forgotten.
const MAX_MARKS: usize = 20_000;
/// How many signals go into one message or question.
const MAX_SIGNALS: usize = 200;
/// How many of a plan's routings to agents are remembered.
const MAX_ROUNDS: usize = 16;
/// A file's time of change lags behind the clock.
const LAG: Duration = Duration::from_millis(20);

/// Signals that were sent on their way together.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Routed {
    pub path: String,
    pub to: String,
    #[schema(value_type = Vec<String>)]
    pub signals: Vec<Code>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct History {
    /// The marks of the signals that were ever open in the plan, and whether each was routed.
    marks: BTreeMap<String, bool>,
    /// Its latest routings to agents, each with how many turns in a row have led to it.
    rounds: Vec<(String, u32)>,
    /// The answers that were written into it, by the marks of their signals, for as long as those lines are there.
    answers: BTreeMap<String, Answer>,
}

impl History {
    fn read(row: &PrpRow) -> Result<Self, Error> {
        if row.body.is_empty() {
            return Ok(Self::default());
        }
        Ok(towline_store::read("a plan's record", &row.body)?)
    }

    /// Records that a signal has been seen. One that was routed before stays routed.
    fn note(&mut self, mark: &str, is_routed: bool) {
        let was_routed = self.marks.entry(mark.to_owned()).or_default();
        if is_routed {
            *was_routed = true;
        }
    }

    fn to_text(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

/// A file as it is now.
struct Snapshot {
    /// The row's body is left empty.
    row: PrpRow,
    modified: SystemTime,
    /// Only the id, path, title and goal are filled in.
    plan: Plan,
    /// Its signals that are not resolved.
    calls: Vec<OpenSignal>,
    /// The marks of those that are.
    resolved: HashSet<String>,
}

impl Snapshot {
    /// This blocks.
    fn of(settings: &Settings, path: &Path) -> Option<Self> {
        let reading = settings.read(path)?;
        let mut calls = Vec::new();
        let mut resolved = HashSet::new();
        for (mark, signal) in reading.plan.marked() {
            if signal.resolved {
                resolved.insert(mark);
            } else {
                calls.push(OpenSignal::new(mark, signal));
            }
        }
        let digest = reading.digest();
        let Plan { id, path, title, goal, .. } = reading.plan;
        let row = PrpRow { path: path.clone(), digest, heading: heading_hashes(&id, &title), ..PrpRow::default() };
        let plan = Plan { id, path, title, goal, ..Plan::default() };
        Some(Self { row, modified: reading.modified, plan, calls, resolved })
    }

    /// Whether a line with the same words as that of `call` is resolved.
    fn has_resolved_twin(&self, call: &OpenSignal) -> bool {
        // The marks of repeats differ only after a dot.
        let words = call.mark.split('.').next();
        self.resolved.iter().any(|mark| mark.split('.').next() == words)
    }

    /// Whether it is the file of `row` under another name.
    fn continues(&self, row: &PrpRow, history: &History) -> bool {
        if row.digest == self.row.digest {
            return true;
        }
        let shared = self.calls.iter().filter(|call| history.marks.contains_key(&call.mark)).count();
        if row.heading.is_empty() || self.row.heading.is_empty() {
            return shared > 0;
        }
        // Plans from one template share lines, so these count only beside the same id or title.
        let shares_id_or_title = row.heading.split_whitespace().any(|part| self.row.heading.contains(part));
        row.heading == self.row.heading || (shares_id_or_title && shared > 1)
    }
}

/// Returns the hashes of a plan's id and title, by which it is known after a rename. Without a title there are none.
fn heading_hashes(id: &str, title: &str) -> String {
    if title.is_empty() {
        return String::new();
    }
    // An id that the title does not give comes from the file's name, and so changes with that.
    let id_hash = if id.starts_with("PRP-") { short_hash(id) } else { String::new() };
    format!("{id_hash} {}", short_hash(title))
}

fn short_hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}

/// A file beside what is remembered under its path.
struct Compared {
    snapshot: Snapshot,
    history: History,
    /// Whether it is still the plan that had this path before.
    is_itself: bool,
}

/// A file as a baseline records it.
struct BaselineFile {
    row: PrpRow,
    /// How many of its open signals have a recipient.
    unrouted: usize,
}

/// Reads the plans in `folders` that are not among the `known` ones. This blocks.
fn read_baseline(settings: &Settings, folders: &[String], known: &HashSet<PathBuf>) -> Vec<BaselineFile> {
    let mut paths = HashSet::new();
    for folder in folders {
        for (path, _) in crate::find(folder.as_ref()).plans {
            if !known.contains(&path) {
                paths.insert(path);
            }
        }
    }
    let paths = Vec::from_iter(paths);
    let files = crate::in_parallel(&paths, |path| {
        let Snapshot { row, calls, .. } = Snapshot::of(settings, path)?;
        let unrouted = calls.iter().filter(|call| settings.recipient(call.code).is_some()).count();
        let marks = calls.into_iter().map(|call| (call.mark, false)).collect();
        let history = History { marks, ..History::default() };
        Some(BaselineFile { row: PrpRow { body: history.to_text(), ..row }, unrouted })
    });
    files.into_iter().flatten().collect()
}

fn baseline_report(folders: &[String], unrouted: usize) -> String {
    let left = match unrouted {
        0 => "0 signals unrouted".to_owned(),
        1 => "1 signal unrouted, and \"towline prp route --all\" sends it".to_owned(),
        _ => format!("{unrouted} signals unrouted, and \"towline prp route --all\" sends them"),
    };
    format!("{} is watched from now on; the baseline left {left}", folders.join(", "))
}

impl Plans {
    /// Records the signals in each folder that has never been watched as not new. Returns what there is to say of that.
    pub async fn take_baseline(&self, settings: &Arc<Settings>) -> Result<Option<String>, Error> {
        // It starts again whenever another node has changed the plans' rows in between.
        loop {
            let seen = self.host.store.prps_version().await?;
            let known_folders = self.host.store.prp_folders().await?;
            let mut folders: Vec<_> = settings.dirs.iter().map(|dir| dir.to_string_lossy().into_owned()).collect();
            folders.retain(|folder| !known_folders.contains(folder));
            if folders.is_empty() {
                return Ok(None);
            }
            let digests = self.host.store.prp_digests().await?;
            let known_files: HashSet<_> = digests.into_iter().map(|(path, _)| PathBuf::from(path)).collect();
            let reading = {
                let settings = settings.clone();
                let folders = folders.clone();
                move || read_baseline(&settings, &folders, &known_files)
            };
            let mut changes = PrpChanges { folders, seen, ..PrpChanges::default() };
            let mut unrouted = 0;
            for file in towline_base::blocking(reading).await? {
                if self.can_remember(file.row.path.as_ref()) {
                    unrouted += file.unrouted;
                    changes.files.push(file.row);
                }
            }
            if self.save(&changes).await? {
                return Ok(Some(baseline_report(&changes.folders, unrouted)));
            }
        }
    }

    pub(super) async fn notice_changes(self: Arc<Self>) {
        let unnoticed = &self.unnoticed;
        loop {
            unnoticed.added.notified().await;
            let began = Instant::now();
            while began.elapsed() < LONGEST {
                let is_quiet = timeout(QUIET, unnoticed.added.notified()).await.is_err();
                if is_quiet {
                    break;
                }
            }
            let paths = unnoticed.take();
            if let Err(error) = self.notice(&paths, |_| false).await {
                tracing::error!(%error, "could not route a plan's signals; trying again");
                tokio::time::sleep(LONGEST).await;
                unnoticed.add(paths);
            }
        }
    }

    /// Routes the open signals of one plan, or of all, that have a recipient and have never been routed.
    pub async fn route(self: &Arc<Self>, caller: &Caller, name: Option<&str>) -> Result<Vec<Routed>, Error> {
        caller.require(Scope::Prps)?;
        let wanted: HashSet<_> = match name {
            Some(name) => [self.find(name)?].into(),
            None if self.settings.load().dirs.is_empty() => return Err(super::no_folders()),
            None => self.index.lock().keys().cloned().collect(),
        };
        // A renamed file is known by the one that has just gone.
        let unnoticed: HashSet<_> = self.unnoticed.paths.lock().iter().cloned().collect();
        let paths: Vec<_> = wanted.union(&unnoticed).cloned().collect();
        let plans = self.clone();
        towline_base::finish(async move { plans.notice(&paths, |path| wanted.contains(path)).await }).await
    }

    /// Routes the new signals in these files. In those that are `wanted`, it also routes the ones left unrouted before.
    async fn notice(self: &Arc<Self>, paths: &[PathBuf], wanted: impl Fn(&Path) -> bool) -> Result<Vec<Routed>, Error> {
        let _noticing = self.noticing.lock().await;
        let mut routings = Vec::new();
        let mut outcome = Ok(false);
        while matches!(outcome, Ok(false)) {
            outcome = self.record_all(paths, &wanted, &mut routings).await;
        }
        self.noticed.send_replace(());
        routings.sort_by_key(|routing| Reverse(routing.priority()));
        let mut routed = Vec::new();
        for routing in &routings {
            let signals = routing.calls.iter().map(|call| call.code).collect();
            routed.push(Routed { path: routing.path.clone(), to: routing.to.clone(), signals });
        }
        // What was committed before a failure must still be sent.
        self.dispatch(routings).await;
        outcome?;
        Ok(routed)
    }

    /// Adds the routings that it has committed to `routings`. Returns false when another node came between, and it must
    /// start again.
    async fn record_all(
        &self,
        paths: &[PathBuf],
        wanted: impl Fn(&Path) -> bool,
        routings: &mut Vec<Routing>,
    ) -> Result<bool, Error> {
        let mut seen = self.host.store.prps_version().await?;
        let (present, gone): (Vec<_>, Vec<_>) =
            paths.iter().cloned().partition(|path| self.index.lock().contains_key(path));
        let mut vanished = Vec::new();
        for path in gone {
            if let Some(row) = self.host.store.prp_file(&path.to_string_lossy()).await? {
                vanished.push(PrpRow { gone: true, ..row });
            }
        }
        if !vanished.is_empty() {
            let changes = PrpChanges { files: vanished.clone(), seen, ..PrpChanges::default() };
            if !self.save(&changes).await? {
                return Ok(false);
            }
            seen += 1;
        }
        if vanished.len() > MAX_VANISHED {
            // So many have gone with their folder, and are found by their bytes or their titles.
            vanished.clear();
        }
        for batch in present.chunks(BATCH).map(Vec::from) {
            let settings = self.settings.load_full();
            let snapshots = {
                let settings = settings.clone();
                towline_base::blocking(move || crate::in_parallel(&batch, |path| Snapshot::of(&settings, path)))
            };
            let mut changes = PrpChanges { seen, ..PrpChanges::default() };
            let mut new = Vec::new();
            let mut known = Vec::new();
            for snapshot in snapshots.await?.into_iter().flatten() {
                let own = self.host.store.prp_file(&snapshot.row.path).await?.unwrap_or_default();
                let history = History::read(&own)?;
                let was_here = !own.gone && !history.marks.is_empty();
                let is_itself = was_here && snapshot.continues(&own, &history);
                if was_here && !is_itself && vanished.len() < 2 * MAX_VANISHED {
                    // Another plan has taken its name.
                    vanished.push(PrpRow { gone: true, ..own });
                }
                known.push(Compared { snapshot, history, is_itself });
            }
            for Compared { snapshot, mut history, is_itself } in known {
                // One that goes on as itself succeeds no other, though it may share a line with one that has just gone.
                if !is_itself {
                    self.inherit(&snapshot, &mut history, &vanished, &mut changes).await?;
                }
                let include_old = wanted(snapshot.row.path.as_ref());
                new.extend(self.make_routings(&settings, &snapshot, &mut history, include_old).await?);
                changes.files.push(PrpRow { body: history.to_text(), ..snapshot.row });
            }
            changes.routings = new.iter().map(Routing::row).collect();
            if !self.save(&changes).await? {
                return Ok(false);
            }
            if !changes.files.is_empty() {
                seen += 1;
            }
            routings.extend(new);
        }
        Ok(true)
    }

    /// Adds to `history` what is remembered of a file under other names, and to `changes` the renames that this shows.
    async fn inherit(
        &self,
        snapshot: &Snapshot,
        history: &mut History,
        vanished: &[PrpRow],
        changes: &mut PrpChanges,
    ) -> Result<(), Error> {
        let PrpRow { path, digest, heading, .. } = &snapshot.row;
        if snapshot.calls.is_empty() && heading.is_empty() {
            return Ok(());
        }
        let relatives = self.host.store.prp_relatives(digest, heading).await?;
        for row in vanished.iter().chain(&relatives).filter(|row| row.path != *path) {
            let other = History::read(row)?;
            if !snapshot.continues(row, &other) {
                continue;
            }
            for (mark, is_routed) in &other.marks {
                history.note(mark, *is_routed);
            }
            if row.gone {
                history.rounds.extend(other.rounds);
                history.answers.extend(other.answers);
                changes.renames.push((row.path.clone(), path.clone()));
            }
        }
        Ok(())
    }

    /// Ends a routing that nobody has acted on. If its signals are ever open again, they are new.
    pub(super) async fn forget(&self, routing: &Routing) -> Result<(), Error> {
        let forget = |history: &mut History, mark: &str| {
            history.marks.remove(mark);
        };
        self.change_history(routing, Some(&routing.id), forget).await
    }

    /// Remembers that the routing's signals have this answer in their plan.
    pub(super) async fn remember_answer(&self, routing: &Routing, answer: &Answer) -> Result<(), Error> {
        let remember = |history: &mut History, mark: &str| {
            history.answers.insert(mark.into(), answer.clone());
        };
        self.change_history(routing, None, remember).await
    }

    /// Applies `change` to the mark of each of the routing's signals, and has its plan looked at again. `ended` is the id
    /// of a routing that ends in the same commit.
    async fn change_history(
        &self,
        routing: &Routing,
        ended: Option<&str>,
        change: impl Fn(&mut History, &str),
    ) -> Result<(), Error> {
        let _noticing = self.noticing.lock().await;
        loop {
            let seen = self.host.store.prps_version().await?;
            let path = self.current_path(routing).await?;
            let mut files = Vec::new();
            if let Some(row) = self.host.store.prp_file(&path.to_string_lossy()).await? {
                let mut history = History::read(&row)?;
                for call in &routing.calls {
                    change(&mut history, &call.mark);
                }
                files.push(PrpRow { body: history.to_text(), ..row });
            }
            let changes = PrpChanges { files, seen, ended: ended.map(str::to_owned), ..PrpChanges::default() };
            if self.save(&changes).await? {
                self.unnoticed.add([path]);
                return Ok(());
            }
        }
    }

    /// Makes the routings for a file's new signals, and marks them in `history`.
    async fn make_routings(
        &self,
        settings: &Settings,
        snapshot: &Snapshot,
        history: &mut History,
        include_old: bool,
    ) -> Result<Vec<Routing>, Error> {
        let mut routings = find_lost_answers(snapshot, history);
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for call in &snapshot.calls {
            let is_due = match history.marks.get(&call.mark) {
                Some(was_routed) => include_old && !was_routed,
                None => true,
            };
            let recipient = if is_due { settings.recipient(call.code) } else { None };
            history.note(&call.mark, recipient.is_some());
            if let Some(recipient) = recipient {
                groups.entry(recipient).or_default().push(call.clone());
            }
        }
        if history.marks.len() > MAX_MARKS {
            let present: HashSet<_> = snapshot.calls.iter().map(|call| &call.mark).collect();
            history.marks.retain(|mark, _| present.contains(mark));
        }
        let round = if include_old || groups.is_empty() { 1 } else { self.round(snapshot.modified, history).await? };
        for (to, mut calls) in groups {
            calls.sort_by_key(|call| Reverse(call.priority));
            for calls in calls.chunks(MAX_SIGNALS) {
                let mut routing = Routing::new(&snapshot.plan, to, calls.into());
                if to != HUMAN && round > settings.rounds {
                    routing.escalation = Some(format!(
                        "agents have triggered each other {} times in a row in this plan (prps.rounds)",
                        settings.rounds
                    ));
                } else if to != HUMAN {
                    history.rounds.push((routing.id.clone(), round));
                }
                routings.push(routing);
            }
        }
        history.rounds.drain(..history.rounds.len().saturating_sub(MAX_ROUNDS));
        Ok(routings)
    }

    /// How many turns in a row lead to what was written at `modified`, with the one that it will cause. A turn counts as
    /// its cause if it was about this plan and under way at that time.
    async fn round(&self, modified: SystemTime, history: &History) -> Result<u32, Error> {
        let mut deepest = 0;
        for (id, round) in &history.rounds {
            let Some(message) = self.message_of(id).await? else { continue };
            let began = message.delivered_at.and_then(|at| SystemTime::try_from(at).ok());
            let ended = message.finished_at.and_then(|at| SystemTime::try_from(at).ok());
            if began.is_some_and(|began| began - LAG <= modified) && ended.is_none_or(|ended| modified <= ended) {
                deepest = deepest.max(*round);
            }
        }
        Ok(deepest + 1)
    }
}

/// Looks at the signals that were answered and are open again. Returns the routings that put their answers back.
fn find_lost_answers(snapshot: &Snapshot, history: &mut History) -> Vec<Routing> {
    let mut routings = Vec::new();
    for call in &snapshot.calls {
        let Some(answer) = history.answers.remove(&call.mark) else { continue };
        if snapshot.has_resolved_twin(call) {
            // The same question was added above the answered one, and has taken its mark. It needs its own answer.
            history.marks.remove(&call.mark);
        } else {
            let mut routing = Routing::new(&snapshot.plan, HUMAN, vec![call.clone()]);
            routing.lost_answer = Some(answer);
            routings.push(routing);
        }
    }
    // If a line that is gone is ever written again, an old answer must not decide it.
    history.answers.retain(|mark, _| snapshot.resolved.contains(mark));
    routings
}
