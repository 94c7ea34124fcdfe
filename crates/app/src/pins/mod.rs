//! Stores what the gateway has seen of each server's tools, and tells people when those change.
//!
//! The gateway decides from memory what clients may have, so no list or call waits for anything here. The database has
//! the record that all nodes share, and each node's memory follows it.

mod diff;
mod review;
mod stored;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use towline_base::retry::{self, persist};
use towline_base::{ApprovalId, Error, Shutdown, blocking, finish};
use towline_gate::Gate;
use towline_gateway::pins::ChangeState;
use towline_gateway::{Gateway, Pin};
use towline_identity::{Caller, Scope};
use towline_notify::Notice;
use towline_store::{Alongside, AuditEntry, Feed, Follower, Store, TOOLS_EVENT};
use towline_wire::Object;
use utoipa::ToSchema;

use self::review::Review;
use self::stored::{Step, Summary, revise};

/// How many tools a warning or an audit entry names.
const MAX_NAMED: usize = 5;

/// A tool that is new, or is described otherwise than before.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ToolChange {
    pub server: String,
    pub tool: String,
    pub state: ChangeState,
    /// The server did not have this tool before.
    pub new: bool,
    /// When Towline first saw it.
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// A unified diff of its definition, with invisible characters written out.
    pub diff: String,
}

pub struct ToolPins {
    gateway: Arc<Gateway>,
    gate: Arc<Gate>,
    store: Store,
    shutdown: Shutdown,
    summaries: Mutex<BTreeMap<String, Arc<Summary>>>,
    reviews: Mutex<HashMap<ApprovalId, Review>>,
    /// One update runs at a time, so that memory never goes back to an older record.
    updating: tokio::sync::Mutex<()>,
}

impl ToolPins {
    /// Gives the gateway the stored records. That must come before any server lists its tools.
    pub(crate) async fn open(
        gateway: Arc<Gateway>,
        gate: Arc<Gate>,
        store: Store,
        shutdown: Shutdown,
    ) -> Result<Arc<Self>, Error> {
        let events = store.follow(None).await?;
        let pins = Arc::new(Self {
            gateway,
            gate,
            store,
            shutdown,
            summaries: Mutex::default(),
            reviews: Mutex::default(),
            updating: Default::default(),
        });
        for server in pins.store.pinned_servers().await? {
            pins.update(&server, None).await?;
            pins.gateway.pins().mark(&server);
        }
        if pins.store.is_shared() {
            pins.shutdown.background(pins.clone().follow_other_nodes(events));
        }
        Ok(pins)
    }

    /// Lists the withheld tools, and the changes of the last week.
    pub fn changes(&self, caller: &Caller) -> Result<Vec<ToolChange>, Error> {
        caller.require(Scope::Read)?;
        let now = Timestamp::now();
        let mut shown = Vec::new();
        for (name, summary) in self.summaries.lock().iter() {
            let pin = self.gateway.server(name).map_or(Pin::Off, |server| server.pin());
            for change in &summary.changes {
                let applies = pin == Pin::Hold || (pin == Pin::Warn && change.state == ChangeState::Served);
                if applies && change.state.is_shown(change.at, now) {
                    shown.push(change.clone());
                }
            }
        }
        Ok(shown)
    }

    /// Has a person asked again about the changes that were rejected.
    pub async fn reconsider(self: &Arc<Self>, caller: &Caller, server: &str) -> Result<(), Error> {
        caller.require(Scope::Approve)?;
        let pins = self.clone();
        let server = server.to_owned();
        finish(async move {
            if !pins.is_holding(&server) || !pins.update(&server, Some(Step::Reconsider)).await? {
                return Err(Error::Conflict(format!(
                    "the server \"{server:.100}\" has no rejected changes; \"towline tools --changes\" lists them"
                )));
            }
            pins.attend_to(&server).await
        })
        .await
    }

    fn is_holding(&self, server: &str) -> bool {
        self.gateway.server(server).is_some_and(|server| server.pin() == Pin::Hold)
    }

    /// Stores what the gateway sees, and asks about it, for as long as the daemon runs.
    pub(crate) async fn keep_up(self: Arc<Self>) {
        loop {
            let mut has_failed = false;
            for server in self.gateway.pins().marked().await {
                if let Err(error) = self.attend_to(&server).await {
                    tracing::error!(server, %error, "could not store or ask about its tools; trying again");
                    self.gateway.pins().mark(&server);
                    has_failed = true;
                }
            }
            if has_failed {
                tokio::time::sleep(retry::PAUSE).await;
            }
        }
    }

    /// Stores what was seen just before a shutdown. Otherwise the next start would take a later list for the first.
    pub(crate) async fn flush(&self) {
        for server in self.gateway.merge().servers() {
            if !self.gateway.pins().unsaved(server.name()).is_empty()
                && let Err(error) = self.update(server.name(), None).await
            {
                tracing::error!(server = server.name(), %error, "could not store its tools");
                return;
            }
        }
    }

    async fn attend_to(self: &Arc<Self>, server: &str) -> Result<(), Error> {
        self.update(server, None).await?;
        let tools = self.hidden_but_withheld(server);
        if !tools.is_empty() {
            self.update(server, Some(Step::Hide { tools })).await?;
        }
        self.ask_about(server, &self.summary(server)).await
    }

    fn summary(&self, server: &str) -> Arc<Summary> {
        self.summaries.lock().get(server).cloned().unwrap_or_default()
    }

    /// Lists the tools whose changes wait though the config hides them. Approving the others must not accept these.
    fn hidden_but_withheld(&self, server: &str) -> Vec<String> {
        let Some(exposure) = self.gateway.server(server).map(|server| server.exposure()) else { return Vec::new() };
        let summary = self.summary(server);
        let pending = summary.changes.iter().filter(|change| change.state == ChangeState::Pending);
        pending.filter(|change| !exposure.offers(&change.tool)).map(|change| change.tool.clone()).collect()
    }

    async fn follow_other_nodes(self: Arc<Self>, mut events: Follower) {
        loop {
            match events.next().await {
                Ok(Feed::Event(event)) if event.kind == TOOLS_EVENT => {
                    self.gateway.pins().mark(&Object::or_empty(&event.data).string("server").unwrap_or_default());
                }
                Ok(Feed::Event(_)) => {}
                Ok(Feed::Reset(_)) => {
                    for server in persist("list the pinned servers", "", || self.store.pinned_servers()).await {
                        self.gateway.pins().mark(&server);
                    }
                }
                Err(error) => {
                    tracing::warn!(%error, "could not follow the servers' tools; trying again");
                    tokio::time::sleep(retry::PAUSE).await;
                }
            }
        }
    }

    /// Commits `step` and what the gateway has seen, and has the gateway go by the result. Returns whether the step has
    /// changed anything.
    async fn update(&self, server: &str, step: Option<Step>) -> Result<bool, Error> {
        let _alone = self.updating.lock().await;
        loop {
            let row = self.store.pins(server).await?;
            let version = row.as_ref().map_or(0, |(version, _)| *version);
            let sightings = self.gateway.pins().unsaved(server);
            let revising = blocking({
                let server = server.to_owned();
                let step = step.clone();
                let sightings = sightings.clone();
                move || revise(&server, row.as_ref().map(|(_, body)| body.as_str()), step.as_ref(), &sightings)
            });
            let revised = revising.await??;
            if let Some(body) = &revised.body {
                let alongside = self.announcement(server, &revised.served, revised.is_news);
                if !self.store.save_pins(server, version, body, alongside).await? {
                    continue;
                }
                if !revised.served.is_empty() {
                    tracing::warn!(server, tools = named(&revised.served), "its tools have changed");
                    self.gate.notifier.wake();
                }
            }
            self.gateway.adopt_pins(server, revised.record, &sightings);
            self.summaries.lock().insert(server.into(), Arc::new(revised.summary));
            return Ok(revised.took_step);
        }
    }

    /// Makes the audit entry and the notification for the changes that are `served`. A held one's are its approval's.
    fn announcement<'a>(&self, server: &'a str, served: &[String], is_news: bool) -> Alongside<'a> {
        let mut alongside = Alongside::default();
        if !served.is_empty() {
            let detail = json!({"tools": named(served)});
            alongside.audit = Some(AuditEntry { actor: "towline", action: "tools.change", subject: server, detail });
        }
        if is_news {
            let notice = Notice::ToolsChanged { server: server.into(), count: served.len() };
            alongside.notify = Some(self.gate.notifier.prepare(&notice));
        }
        alongside
    }
}

/// Names the first few tools, whose names a server has chosen.
fn named(tools: &[impl AsRef<str>]) -> String {
    let first = tools.iter().take(MAX_NAMED).map(|tool| format!("{:.100}", tool.as_ref()).escape_debug().to_string());
    let names = first.collect::<Vec<_>>().join(", ");
    match tools.len().saturating_sub(MAX_NAMED) {
        0 => names,
        more => format!("{names} and {more} more"),
    }
}

/// Makes one warning for each server and state.
pub(crate) fn warnings(changes: &[ToolChange]) -> Vec<String> {
    let mut groups: BTreeMap<(&str, &str), Vec<&str>> = BTreeMap::new();
    for change in changes {
        let consequence = match change.state {
            ChangeState::Served => "which were not withheld",
            ChangeState::Pending => "which are withheld until you approve them",
            ChangeState::Rejected => "which were rejected and stay withheld",
        };
        groups.entry((&change.server, consequence)).or_default().push(&change.tool);
    }
    let mut warnings = Vec::new();
    for ((server, consequence), mut tools) in groups {
        tools.dedup();
        let tools = named(&tools);
        warnings.push(format!(
            "the server \"{server}\" has new or changed tools ({tools}), {consequence}; see \"towline tools --changes\""
        ));
    }
    warnings
}
