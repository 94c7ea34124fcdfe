//! All that is remembered of one server's tools, and what a new list changes in that. No I/O.
//!
//! A server may list other definitions to other clients, and two nodes may run two versions of it. So each definition
//! notes the *views* in which it was listed. Without those, two such lists would undo each other without end.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Definition;
use crate::Pin;

/// For how long a change that was not held is shown.
const SHOWN_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);
/// A server that changes all the time gets only this many notifications in a day.
const MAX_NOTICES: usize = 10;
const DAY: SignedDuration = SignedDuration::from_hours(24);
/// Beyond this many tools, those that the server no longer lists are forgotten.
const MAX_TOOLS: usize = 10_000;
/// The most accepted definitions of one tool, and the most changed ones.
const MAX_VERSIONS: usize = 8;
/// The most views that one definition notes. Clients choose their capabilities, and so how many views there are.
const MAX_VIEWS: usize = 32;

/// How much of a server's list has been seen.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Whole,
    LastPage,
    EarlierPage,
}

/// The tools that a server has listed at one time.
pub struct Sighting {
    pub(super) at: Timestamp,
    pub(super) view: String,
    pub(super) extent: Extent,
    pub(super) pin: Pin,
    pub(super) tools: Vec<(String, Definition)>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Until the end of its first list has been seen, whatever the server lists is trusted.
    is_complete: bool,
    tools: BTreeMap<String, PinnedTool>,
    /// When people were told of changes within the last day.
    notices: Vec<Timestamp>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct PinnedTool {
    /// The oldest comes first. A view may move on to a later one, but going back is a change.
    accepted: Vec<Version>,
    withheld: Vec<Withheld>,
    /// The oldest comes first.
    warnings: Vec<Warning>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Version {
    definition: Definition,
    views: BTreeSet<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Withheld {
    version: Version,
    at: Timestamp,
    is_rejected: bool,
    /// It was rejected, and the server no longer lists it.
    is_absent: bool,
}

/// A change that was accepted with nobody asked.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Warning {
    before: Option<Definition>,
    after: Definition,
    at: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ToolChangeState)]
pub enum ChangeState {
    /// Clients got the new definition, with nobody asked.
    Served,
    /// The tool is withheld until a person decides.
    Pending,
    /// The tool stays withheld.
    Rejected,
}

/// A change that a person should see.
pub struct Change<'a> {
    pub tool: &'a str,
    pub state: ChangeState,
    pub at: Timestamp,
    /// A new tool has none.
    pub before: Option<&'a Definition>,
    pub after: &'a Definition,
}

/// What a sighting has done to a record.
#[derive(Default)]
pub struct Observed {
    pub has_changed: bool,
    /// The tools whose new definitions are served with nobody asked.
    pub served: Vec<String>,
    /// People are to be told of those.
    pub is_news: bool,
}

impl ChangeState {
    pub fn is_shown(self, since: Timestamp, now: Timestamp) -> bool {
        self != Self::Served || now.duration_since(since) < SHOWN_FOR
    }
}

impl Version {
    fn new(definition: &Definition, view: &str) -> Self {
        Self { definition: definition.clone(), views: [view.to_owned()].into() }
    }

    /// Returns whether that has changed anything.
    fn add_view(&mut self, view: &str) -> bool {
        self.views.len() < MAX_VIEWS && self.views.insert(view.to_owned())
    }
}

impl PinnedTool {
    fn position_of(&self, view: &str) -> Option<usize> {
        self.accepted.iter().position(|version| version.views.contains(view))
    }

    /// Finds the accepted version that lets `view` have this definition.
    fn covering(&self, view: &str, definition: &Definition) -> Option<usize> {
        let first = self.position_of(view).unwrap_or(0);
        (first..self.accepted.len()).find(|index| self.accepted[*index].definition.covers(definition))
    }

    /// Returns the definition that these views had before.
    fn before(&self, views: &BTreeSet<String>) -> Option<&Definition> {
        let own = self.accepted.iter().rfind(|version| !version.views.is_disjoint(views));
        own.or(self.accepted.last()).map(|version| &version.definition)
    }

    fn accept(&mut self, mut new: Version) {
        for version in &mut self.accepted {
            version.views.retain(|view| !new.views.contains(view));
            if version.definition.digest == new.definition.digest {
                new.definition.claims.extend(version.definition.claims.iter().cloned());
                new.definition.cautions.retain(|caution| version.definition.cautions.contains(caution));
            }
        }
        self.accepted.retain(|version| !version.views.is_empty());
        self.accepted.push(new);
        if self.accepted.len() > MAX_VERSIONS {
            self.accepted.remove(0);
        }
    }

    /// Forgets what was withheld from a view that no longer lists it. Returns whether there was any.
    fn release(&mut self, view: &str) -> bool {
        let count = self.withheld.len();
        self.withheld.retain(|withheld| !withheld.version.views.contains(view));
        self.withheld.len() < count
    }

    /// Notes that `view` lists no such tool. Returns whether that has changed anything.
    fn note_absence(&mut self, view: &str) -> bool {
        let mut has_changed = false;
        self.withheld.retain_mut(|withheld| {
            if !withheld.is_absent && withheld.version.views.contains(view) {
                withheld.is_absent = true;
                has_changed = true;
            }
            withheld.is_rejected || !withheld.is_absent
        });
        has_changed
    }

    /// Notes that `view` lists the accepted version at `index`. Returns whether that has changed anything.
    fn confirm(&mut self, view: &str, index: usize) -> bool {
        let earlier = self.position_of(view).filter(|position| *position != index);
        let is_added = self.accepted[index].add_view(view);
        if let Some(position) = earlier {
            self.accepted[position].views.remove(view);
            self.accepted.retain(|version| !version.views.is_empty());
        }
        let is_released = self.release(view);
        is_added || is_released || earlier.is_some()
    }

    /// Returns whether that has changed anything.
    fn withhold(&mut self, view: &str, definition: &Definition, at: Timestamp) -> bool {
        let is_same = |withheld: &Withheld| withheld.version.definition.covers(definition);
        let count = self.withheld.len();
        self.withheld.retain(|withheld| is_same(withheld) || !withheld.version.views.contains(view));
        let has_dropped = self.withheld.len() < count;
        if let Some(known) = self.withheld.iter_mut().find(|withheld| is_same(withheld)) {
            let has_returned = std::mem::take(&mut known.is_absent);
            return known.version.add_view(view) || has_dropped || has_returned;
        }
        self.withheld.push(Withheld {
            version: Version::new(definition, view),
            at,
            is_rejected: false,
            is_absent: false,
        });
        if self.withheld.len() > MAX_VERSIONS {
            self.withheld.remove(0);
        }
        true
    }

    /// Accepts a change, and keeps it to be shown. Returns false if it only goes back to a definition that is being shown.
    fn warn(&mut self, view: &str, definition: &Definition, at: Timestamp) -> bool {
        let version = Version::new(definition, view);
        let before = self.before(&version.views).cloned();
        self.release(view);
        self.accept(version);

        self.warnings.retain(|earlier| ChangeState::Served.is_shown(earlier.at, at));
        let shows_it = |earlier: &Warning| {
            earlier.after.covers(definition) || earlier.before.as_ref().is_some_and(|known| known.covers(definition))
        };
        let is_news = !self.warnings.iter().any(shows_it);
        self.warnings.retain(|earlier| earlier.before != before || earlier.after != *definition);
        self.warnings.push(Warning { before, after: definition.clone(), at });
        if self.warnings.len() > MAX_VERSIONS {
            // The first one stays, since it has what the tool was before all of them.
            self.warnings.remove(1);
        }
        is_news
    }
}

/// Names the view of the `number`th tool of one name in a list, which must not look like a change of the first.
fn view_of_namesake(view: &str, number: usize) -> String {
    if number == 1 { view.to_owned() } else { format!("{view}#{number}") }
}

impl Record {
    pub fn observe(&mut self, sighting: &Sighting) -> Observed {
        let mut observed = Observed::default();
        let mut counts: HashMap<&str, usize> = HashMap::new();
        for (name, definition) in &sighting.tools {
            let count = counts.entry(name).or_default();
            *count += 1;
            let view = view_of_namesake(&sighting.view, *count);
            let tool = self.tools.entry(name.clone()).or_default();
            if let Some(index) = tool.covering(&view, definition) {
                observed.has_changed |= tool.confirm(&view, index);
            } else if !self.is_complete && tool.position_of(&view).is_none() {
                tool.accept(Version::new(definition, &view));
                observed.has_changed = true;
            } else if sighting.pin == Pin::Hold {
                observed.has_changed |= tool.withhold(&view, definition, sighting.at);
            } else {
                if tool.warn(&view, definition, sighting.at) {
                    observed.served.push(name.clone());
                }
                observed.has_changed = true;
            }
        }
        if sighting.extent == Extent::Whole {
            observed.has_changed |= self.forget_absent(&sighting.view, &counts);
        }
        // Some servers list nothing until they have finished starting.
        if !self.is_complete && sighting.extent != Extent::EarlierPage && !self.tools.is_empty() {
            self.is_complete = true;
            observed.has_changed = true;
        }
        observed.is_news = !observed.served.is_empty() && self.count_notice(sighting.at);
        observed
    }

    /// Nobody need decide about a tool that is gone. What was accepted or rejected is kept for its return. `counts` says
    /// how often the whole list has each name.
    fn forget_absent(&mut self, view: &str, counts: &HashMap<&str, usize>) -> bool {
        let is_full = self.tools.len() > MAX_TOOLS;
        let mut has_changed = false;
        self.tools.retain(|name, tool| {
            let count = counts.get(name.as_str()).copied().unwrap_or(0);
            for number in count + 1..=count + MAX_VERSIONS {
                if !tool.withheld.is_empty() {
                    has_changed |= tool.note_absence(&view_of_namesake(view, number));
                }
            }
            if count > 0 {
                return true;
            }
            has_changed |= is_full;
            let is_empty = tool.accepted.is_empty() && tool.withheld.is_empty();
            !is_full && !is_empty
        });
        has_changed
    }

    /// Forgets the pending changes of these tools. They come back with the next list that has them.
    pub fn forget_withheld(&mut self, names: &[String]) {
        for name in names {
            if let Some(tool) = self.tools.get_mut(name) {
                tool.withheld.retain(|withheld| withheld.is_rejected);
            }
        }
    }

    /// Returns false if there have been too many.
    fn count_notice(&mut self, now: Timestamp) -> bool {
        self.notices.retain(|at| now.duration_since(*at) < DAY);
        if self.notices.len() >= MAX_NOTICES {
            return false;
        }
        self.notices.push(now);
        true
    }

    pub(super) fn accepts(&self, view: &str, name: &str, definition: &Definition) -> bool {
        self.tools.get(name).is_some_and(|tool| tool.covering(view, definition).is_some())
    }

    pub(super) fn has_accepted(&self, name: &str) -> bool {
        self.tools.get(name).is_some_and(|tool| !tool.accepted.is_empty())
    }

    /// Returns the state of the change for which a tool is withheld from one of these views, if it is.
    pub(super) fn withholds(&self, views: &[String], name: &str) -> Option<ChangeState> {
        let is_seen = |withheld: &&Withheld| views.iter().any(|view| withheld.version.views.contains(view));
        self.tools.get(name)?.withheld.iter().find(is_seen).map(Withheld::state)
    }

    /// Whether both let clients have the same definitions.
    pub(super) fn accepts_as(&self, other: &Self) -> bool {
        self.accepted().eq(other.accepted())
    }

    fn accepted(&self) -> impl Iterator<Item = &Definition> {
        self.tools.values().flat_map(|tool| &tool.accepted).map(|version| &version.definition)
    }

    /// Lists the changes by their tools' names.
    pub fn changes(&self) -> Vec<Change<'_>> {
        let mut changes = Vec::new();
        for (name, tool) in &self.tools {
            for Warning { before, after, at } in &tool.warnings {
                changes.push(Change {
                    tool: name,
                    state: ChangeState::Served,
                    at: *at,
                    before: before.as_ref(),
                    after,
                });
            }
            for withheld in tool.withheld.iter().filter(|withheld| !withheld.is_absent) {
                changes.push(Change {
                    tool: name,
                    state: withheld.state(),
                    at: withheld.at,
                    before: tool.before(&withheld.version.views),
                    after: &withheld.version.definition,
                });
            }
        }
        changes
    }

    pub fn approve_pending(&mut self) {
        for tool in self.tools.values_mut() {
            let pending: Vec<_> = tool.withheld.extract_if(.., |withheld| !withheld.is_rejected).collect();
            for withheld in pending {
                tool.accept(withheld.version);
            }
        }
    }

    pub fn reject_pending(&mut self) {
        self.set_rejected(true);
    }

    /// Makes the rejected changes pending again.
    pub fn reopen(&mut self) {
        self.set_rejected(false);
    }

    fn set_rejected(&mut self, is_rejected: bool) {
        for withheld in self.tools.values_mut().flat_map(|tool| &mut tool.withheld) {
            withheld.is_rejected = is_rejected || withheld.is_absent;
        }
    }
}

impl Withheld {
    fn state(&self) -> ChangeState {
        if self.is_rejected { ChangeState::Rejected } else { ChangeState::Pending }
    }
}
