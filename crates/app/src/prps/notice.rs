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
use towline_gate::{Caller, Scope};
use towline_prp::{Code, Plan};
use towline_store::{PrpChanges, PrpRow};
use utoipa::ToSchema;

use super::answers::Answer;
use super::routing::{Call, Routing};
use super::{HUMAN, Settings};
use crate::{App, Error};

/// How long the files must be left alone, so that a half-written line is not routed; and the longest wait for that.
const QUIET: Duration = Duration::from_millis(150);
const LONGEST: Duration = Duration::from_secs(1);
/// Files that are held in memory at once.
const BATCH: usize = 500;
/// Files that have just gone, with which each new one is compared.
const MAX_VANISHED: usize = 50;
/// Of one plan. Beyond that, those of lines that are gone are forgotten.
const MAX_MARKS: usize = 20_000;
/// Signals in one message or question.
const MAX_CALLS: usize = 200;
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
struct Memory {
    /// Whether each was routed.
    marks: BTreeMap<String, bool>,
    /// Its latest routings to agents, each with how many turns in a row have led to it.
    rounds: Vec<(String, u32)>,
    /// The answers that were written into it, by the marks of their signals, for as long as those lines are there.
    answers: BTreeMap<String, Answer>,
}

impl Memory {
    fn read(row: &PrpRow) -> Result<Self, Error> {
        Ok(if row.body.is_empty() { Self::default() } else { towline_store::read("a plan's record", &row.body)? })
    }

    fn to_text(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

/// A file as it is now.
struct Sighting {
    /// With no body.
    row: PrpRow,
    modified: SystemTime,
    /// Its id, title and goal alone.
    plan: Plan,
    /// Its signals that are not resolved.
    calls: Vec<Call>,
    /// The marks of those that are.
    resolved: HashSet<String>,
}

impl Sighting {
    /// This blocks.
    fn of(settings: &Settings, path: &Path) -> Option<Self> {
        let reading = settings.read(path)?;
        let calls = reading.plan.marked().filter(|(_, signal)| !signal.resolved).map(Call::new).collect();
        let resolved = reading.plan.marked().filter(|(_, signal)| signal.resolved).map(|(mark, _)| mark).collect();
        let (digest, Plan { id, path, title, goal, .. }) = (reading.digest(), reading.plan);
        // An id that the title does not give comes from the file's name, and so changes with that.
        let own_id = Some(id.as_str()).filter(|id| id.starts_with("PRP-")).unwrap_or_default();
        let hash = |text: &str| if text.is_empty() { String::new() } else { hex::encode(&Sha256::digest(text)[..16]) };
        let heading = if title.is_empty() { String::new() } else { format!("{} {}", hash(own_id), hash(&title)) };
        let row = PrpRow { path: path.clone(), digest, heading, ..PrpRow::default() };
        Some(Self {
            row,
            modified: reading.modified,
            plan: Plan { id, path, title, goal, ..Plan::default() },
            calls,
            resolved,
        })
    }

    /// Whether a line with the same words as that of `call` is resolved.
    fn has_resolved_twin(&self, call: &Call) -> bool {
        // The marks of repeats differ only after a dot.
        let words = call.mark.split('.').next();
        self.resolved.iter().any(|mark| mark.split('.').next() == words)
    }

    /// Whether it is the file of `row` under another name.
    fn continues(&self, row: &PrpRow, memory: &Memory) -> bool {
        let shared = self.calls.iter().filter(|call| memory.marks.contains_key(&call.mark)).count();
        let has_heading = !row.heading.is_empty() && !self.row.heading.is_empty();
        // Plans from one template share lines, so these count only beside the same id or title.
        let is_akin = row.heading.split_whitespace().any(|part| self.row.heading.contains(part));
        row.digest == self.row.digest
            || if has_heading { row.heading == self.row.heading || (is_akin && shared > 1) } else { shared > 0 }
    }
}

impl App {
    /// Records the signals in each folder that has never been watched as not new. Returns what there is to say of that.
    pub(crate) async fn take_baseline(&self, settings: &Arc<Settings>) -> Result<Option<String>, Error> {
        let (version, known) = (self.store.prps_version().await?, self.store.prp_folders().await?);
        let folders = Vec::from_iter(
            settings.dirs.iter().map(|dir| dir.to_string_lossy().into_owned()).filter(|dir| !known.contains(dir)),
        );
        if folders.is_empty() {
            return Ok(None);
        }
        let seen: HashSet<_> =
            self.store.prp_digests().await?.into_iter().map(|(path, _)| PathBuf::from(path)).collect();
        let (again, settings, names, dirs) = (settings, settings.clone(), folders.join(", "), folders.clone());
        let files = crate::blocking(move || {
            let found = dirs.iter().flat_map(|dir| towline_prp::find(dir.as_ref()).plans).map(|(path, _)| path);
            let paths = Vec::from_iter(found.filter(|path| !seen.contains(path)).collect::<HashSet<_>>());
            towline_prp::in_parallel(&paths, |path| {
                let Sighting { row, calls, .. } = Sighting::of(&settings, path)?;
                let left = calls.iter().filter(|call| settings.recipient(call.code).is_some()).count();
                let memory =
                    Memory { marks: calls.into_iter().map(|call| (call.mark, false)).collect(), ..Memory::default() };
                Some((PrpRow { body: memory.to_text(), ..row }, left))
            })
        });
        let files = files.await?.into_iter().flatten().filter(|(row, _)| self.can_remember(row.path.as_ref()));
        let (files, left): (Vec<_>, Vec<_>) = files.unzip();
        if !self
            .store
            .save_prps(&PrpChanges { folders, files, seen: version, ..PrpChanges::default() }, &self.node)
            .await?
        {
            return Box::pin(self.take_baseline(again)).await;
        }
        Ok(Some(match left.into_iter().sum::<usize>() {
            0 => format!("{names} is watched from now on; the baseline left 0 signals unrouted"),
            1 => format!(
                "{names} is watched from now on; the baseline left 1 signal unrouted, and \"towline prp route --all\" sends it"
            ),
            left => format!(
                "{names} is watched from now on; the baseline left {left} signals unrouted, and \"towline prp route --all\" sends them"
            ),
        }))
    }

    pub(super) async fn notice_changes(self: Arc<Self>) {
        let unnoticed = &self.prps.unnoticed;
        loop {
            unnoticed.added.notified().await;
            let began = Instant::now();
            while began.elapsed() < LONGEST && timeout(QUIET, unnoticed.added.notified()).await.is_ok() {}
            let paths = unnoticed.take();
            if let Err(error) = self.notice(&paths, |_| false).await {
                tracing::error!(%error, "could not route a plan's signals; trying again");
                tokio::time::sleep(LONGEST).await;
                unnoticed.add(paths);
            }
        }
    }

    /// Routes the open signals of one plan, or of all, that have a recipient and have never been routed.
    pub async fn route_prps(self: &Arc<Self>, caller: &Caller, name: Option<&str>) -> Result<Vec<Routed>, Error> {
        caller.require(Scope::Prps)?;
        let wanted: HashSet<_> = match name {
            Some(name) => [self.prps.find(name)?].into(),
            None if self.prps.settings.load().dirs.is_empty() => return Err(super::no_folders()),
            None => self.prps.index.lock().keys().cloned().collect(),
        };
        // A renamed file is known by the one that has just gone.
        let (app, paths) = (
            self.clone(),
            Vec::from_iter(wanted.union(&self.prps.unnoticed.paths.lock().iter().cloned().collect()).cloned()),
        );
        crate::finish(async move { app.notice(&paths, |path| wanted.contains(path)).await }).await
    }

    /// Routes what is new in these files, and in those that are `wanted` whole what was left before.
    async fn notice(self: &Arc<Self>, paths: &[PathBuf], wanted: impl Fn(&Path) -> bool) -> Result<Vec<Routed>, Error> {
        let (_alone, mut routings) = (self.prps.noticing.lock().await, Vec::new());
        let outcome = loop {
            match self.record_all(paths, &wanted, &mut routings).await {
                Ok(false) => {}
                outcome => break outcome.map(drop),
            }
        };
        self.prps.noticed.send_replace(());
        let shown = |Routing { path, to, calls, .. }: &Routing| Routed {
            path: path.clone(),
            to: to.clone(),
            signals: calls.iter().map(|call| call.code).collect(),
        };
        routings.sort_by_key(|routing| Reverse(routing.priority()));
        let routed = routings.iter().map(shown).collect();
        self.dispatch(routings).await;
        outcome.map(|()| routed)
    }

    /// Adds the routings that it has committed to `routings`. False when another node came between, and it must start again.
    async fn record_all(
        &self,
        paths: &[PathBuf],
        wanted: impl Fn(&Path) -> bool,
        routings: &mut Vec<Routing>,
    ) -> Result<bool, Error> {
        let mut seen = self.store.prps_version().await?;
        let (present, gone): (Vec<_>, Vec<_>) =
            paths.iter().cloned().partition(|path| self.prps.index.lock().contains_key(path));
        let mut vanished = Vec::new();
        for path in gone {
            vanished
                .extend(self.store.prp_file(&path.to_string_lossy()).await?.map(|row| PrpRow { gone: true, ..row }));
        }
        if !vanished.is_empty() {
            if !self
                .store
                .save_prps(&PrpChanges { files: vanished.clone(), seen, ..PrpChanges::default() }, &self.node)
                .await?
            {
                return Ok(false);
            }
            seen += 1;
        }
        // So many have gone with their folder, and are found by their bytes or their titles.
        vanished.truncate(if vanished.len() > MAX_VANISHED { 0 } else { MAX_VANISHED });
        for batch in present.chunks(BATCH).map(Vec::from) {
            let settings = self.prps.settings.load_full();
            let reading = settings.clone();
            let sightings =
                crate::blocking(move || towline_prp::in_parallel(&batch, |path| Sighting::of(&reading, path)));
            let (mut changes, mut new) = (PrpChanges { seen, ..PrpChanges::default() }, Vec::new());
            let mut known = Vec::new();
            for sighting in sightings.await?.into_iter().flatten() {
                let own = self.store.prp_file(&sighting.row.path).await?.unwrap_or_default();
                let memory = Memory::read(&own)?;
                let was_here = !own.gone && !memory.marks.is_empty();
                let is_itself = was_here && sighting.continues(&own, &memory);
                if was_here && !is_itself && vanished.len() < 2 * MAX_VANISHED {
                    // Another plan has taken its name.
                    vanished.push(PrpRow { gone: true, ..own });
                }
                known.push((sighting, memory, is_itself));
            }
            for (sighting, mut memory, is_itself) in known {
                // One that goes on as itself succeeds no other, though it may share a line with one that has just gone.
                if !is_itself {
                    self.inherit(&sighting, &mut memory, &vanished, &mut changes).await?;
                }
                let whole = wanted(sighting.row.path.as_ref());
                new.extend(self.sort_out(&settings, &sighting, &mut memory, whole).await?);
                changes.files.push(PrpRow { body: memory.to_text(), ..sighting.row });
            }
            changes.routings = new.iter().map(Routing::row).collect();
            if !self.store.save_prps(&changes, &self.node).await? {
                return Ok(false);
            }
            seen += i64::from(!changes.files.is_empty());
            routings.extend(new);
        }
        Ok(true)
    }

    /// Adds to `memory` what is remembered of a file under other names, and to `changes` the renames that this shows.
    async fn inherit(
        &self,
        sighting: &Sighting,
        memory: &mut Memory,
        vanished: &[PrpRow],
        changes: &mut PrpChanges,
    ) -> Result<(), Error> {
        let PrpRow { path, digest, heading, .. } = &sighting.row;
        if sighting.calls.is_empty() && heading.is_empty() {
            return Ok(());
        }
        let relatives = self.store.prp_relatives(digest, heading).await?;
        for row in vanished.iter().chain(&relatives).filter(|row| row.path != *path) {
            let other = Memory::read(row)?;
            if !sighting.continues(row, &other) {
                continue;
            }
            other.marks.iter().for_each(|(mark, routed)| *memory.marks.entry(mark.clone()).or_default() |= *routed);
            if row.gone {
                memory.rounds.extend(other.rounds);
                memory.answers.extend(other.answers);
                changes.renames.push((row.path.clone(), path.clone()));
            }
        }
        Ok(())
    }

    /// Ends a routing that nobody has acted on. If its signals are ever open again, they are new.
    pub(super) async fn forget(&self, routing: &Routing) -> Result<(), Error> {
        let forget = |memory: &mut Memory, mark: &str| _ = memory.marks.remove(mark);
        self.change_memory(routing, Some(&routing.id), forget).await
    }

    /// Remembers that the routing's signals have this answer in their plan.
    pub(super) async fn remember_answer(&self, routing: &Routing, answer: &Answer) -> Result<(), Error> {
        let remember = |memory: &mut Memory, mark: &str| _ = memory.answers.insert(mark.into(), answer.clone());
        self.change_memory(routing, None, remember).await
    }

    /// Applies `change` to the mark of each of the routing's signals, and has its plan looked at again. `ended` is the id
    /// of a routing that ends in the same commit.
    async fn change_memory(
        &self,
        routing: &Routing,
        ended: Option<&str>,
        change: impl Fn(&mut Memory, &str),
    ) -> Result<(), Error> {
        let _alone = self.prps.noticing.lock().await;
        loop {
            let seen = self.store.prps_version().await?;
            let path = self.whereabouts(routing).await?;
            let mut files = Vec::new();
            if let Some(row) = self.store.prp_file(&path.to_string_lossy()).await? {
                let mut memory = Memory::read(&row)?;
                for call in &routing.calls {
                    change(&mut memory, &call.mark);
                }
                files.push(PrpRow { body: memory.to_text(), ..row });
            }
            let changes = PrpChanges { files, seen, ended: ended.map(str::to_owned), ..PrpChanges::default() };
            if self.store.save_prps(&changes, &self.node).await? {
                self.prps.unnoticed.add([path]);
                return Ok(());
            }
        }
    }

    /// Makes the routings for a file's new signals, and marks them in `memory`.
    async fn sort_out(
        &self,
        settings: &Settings,
        sighting: &Sighting,
        memory: &mut Memory,
        whole: bool,
    ) -> Result<Vec<Routing>, Error> {
        let mut routings = find_lost_answers(sighting, memory);
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for call in &sighting.calls {
            let is_due = memory.marks.get(&call.mark).is_none_or(|routed| whole && !routed);
            let to = settings.recipient(call.code).filter(|_| is_due);
            *memory.marks.entry(call.mark.clone()).or_default() |= to.is_some();
            to.into_iter().for_each(|to| groups.entry(to).or_default().push(call.clone()));
        }
        if memory.marks.len() > MAX_MARKS {
            let present: HashSet<_> = sighting.calls.iter().map(|call| &call.mark).collect();
            memory.marks.retain(|mark, _| present.contains(mark));
        }
        let round = if whole || groups.is_empty() { 1 } else { self.round(sighting.modified, memory).await? };
        for (to, mut calls) in groups {
            calls.sort_by_key(|call| Reverse(call.priority));
            for calls in calls.chunks(MAX_CALLS) {
                let mut routing = Routing::new(&sighting.plan, to, calls.into());
                if to != HUMAN && round > settings.rounds {
                    routing.escalation = Some(format!(
                        "agents have triggered each other {} times in a row in this plan (prps.rounds)",
                        settings.rounds
                    ));
                } else if to != HUMAN {
                    memory.rounds.push((routing.id.clone(), round));
                }
                routings.push(routing);
            }
        }
        memory.rounds.drain(..memory.rounds.len().saturating_sub(16));
        Ok(routings)
    }

    /// How many turns in a row lead to what was written at `modified`, with the one that it will cause. A turn counts as
    /// its cause if it was about this plan and under way at that time.
    async fn round(&self, modified: SystemTime, memory: &Memory) -> Result<u32, Error> {
        let mut deepest = 0;
        for (id, round) in &memory.rounds {
            let Some(message) = self.message_of(id).await? else { continue };
            let [began, ended] =
                [message.delivered_at, message.finished_at].map(|at| at.and_then(|at| SystemTime::try_from(at).ok()));
            if began.is_some_and(|began| began - LAG <= modified) && ended.is_none_or(|ended| modified <= ended) {
                deepest = deepest.max(*round);
            }
        }
        Ok(deepest + 1)
    }
}

/// Looks at the signals that were answered and are open again. Returns the routings that put their answers back.
fn find_lost_answers(sighting: &Sighting, memory: &mut Memory) -> Vec<Routing> {
    let mut routings = Vec::new();
    for call in &sighting.calls {
        let Some(answer) = memory.answers.remove(&call.mark) else { continue };
        if sighting.has_resolved_twin(call) {
            // The same question was added above the answered one, and has taken its mark. It needs its own answer.
            memory.marks.remove(&call.mark);
        } else {
            let mut routing = Routing::new(&sighting.plan, HUMAN, vec![call.clone()]);
            routing.lost_answer = Some(answer);
            routings.push(routing);
        }
    }
    // If a line that is gone is ever written again, an old answer must not decide it.
    memory.answers.retain(|mark, _| sighting.resolved.contains(mark));
    routings
}
