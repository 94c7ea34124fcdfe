//! All servers as one: which they are, the names of what they offer, and who serves a request.
//!
//! A `Merge` is one config's servers and never changes. It only finds the server; the caller then sends the request
//! there as any other, so it meets the gate under the server's own names.

mod index;
mod lists;
mod mend;
mod names;
mod output_schema;
mod routes;
mod search;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use towline_wire::meta::{SERVER_INFO, TASKS_EXTENSION, TOWLINE_INFO};
use towline_wire::{Era, Hello, Message, Object, Reply, Revision, RpcError, json};

use self::lists::RenamedList;
pub use self::routes::Route;
use self::routes::Target;
use self::search::Indexes;
use crate::server::ListenRequest;
use crate::upstream::{ALL_LISTS, Filter, ListSet, Listener};
use crate::{Client, List, Outbox, Server, Session, Shared};

const CAPABILITIES: &str = r#""tools":{"listChanged":true},"prompts":{"listChanged":true},"resources":{"listChanged":true,"subscribe":true},"completions":{},"logging":{}"#;

/// How a client of the merged endpoint learns of tools.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolsMode {
    /// It lists them all.
    #[default]
    All,
    /// It searches for them, and its own list of tools never changes.
    Search,
}

impl ToolsMode {
    /// The query that asks for this mode, with its question mark.
    pub fn query(self) -> &'static str {
        match self {
            Self::All => "",
            Self::Search => "?tools=search",
        }
    }

    fn changing_lists(self) -> ListSet {
        let mut lists = ALL_LISTS;
        lists[List::Tools.change()] = self == Self::All;
        lists
    }
}

pub struct Merge {
    shared: Arc<Shared>,
    /// These are sorted by name. Of two that want the same name for something, the earlier gets it.
    members: Vec<Member>,
    indexes: Indexes,
}

struct Member {
    server: Arc<Server>,
    prefix: String,
    /// The longer prefixes that start with its own. Names under those are not its to give.
    longer_prefixes: Vec<String>,
    /// Whether another server has the same prefix.
    shares_prefix: bool,
    /// There is one for each `List`.
    renamed_lists: [Mutex<Option<Arc<RenamedList>>>; 4],
}

impl Merge {
    pub(crate) fn new(shared: &Arc<Shared>, servers: BTreeMap<String, Arc<Server>>) -> Self {
        let prefixes: Vec<_> = servers.values().map(|server| names::prefix(&server.exposure().prefix)).collect();
        let mut members = Vec::new();
        for (server, prefix) in servers.into_values().zip(&prefixes) {
            let longer_prefixes = prefixes.iter().filter(|other| *other != prefix && other.starts_with(prefix));
            members.push(Member {
                server,
                prefix: prefix.clone(),
                longer_prefixes: longer_prefixes.cloned().collect(),
                shares_prefix: prefixes.iter().filter(|other| *other == prefix).count() > 1,
                renamed_lists: Default::default(),
            });
        }
        Self { shared: shared.clone(), members, indexes: Indexes::new() }
    }

    pub fn server(&self, name: &str) -> Option<&Arc<Server>> {
        let index = self.members.binary_search_by(|member| member.server.name().cmp(name)).ok()?;
        Some(&self.members[index].server)
    }

    pub fn servers(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.members.iter().map(|member| &member.server)
    }

    /// Returns the only server, if it has no prefix. There is then nothing to merge, and every message can pass as it
    /// is.
    pub fn sole(&self) -> Option<&Arc<Server>> {
        match self.members.as_slice() {
            [member] if member.prefix.is_empty() => Some(&member.server),
            _ => None,
        }
    }

    /// Has a session told whenever a merged list changes.
    pub fn follow(&self, session: &Session, mode: ToolsMode) {
        self.shared.merged.attach(Listener::Session(session.client_id()), mode.changing_lists(), session.main(), None);
    }

    /// Answers `initialize` or `server/discover` at once, with the instructions of the `visible` servers that have run.
    pub fn greet(
        &self,
        client: &Client,
        request: &Message,
        mode: ToolsMode,
        visible: impl Fn(&Server) -> bool,
    ) -> Result<Reply, RpcError> {
        let instructions = self.instructions(mode, visible).map(|text| json::quote(&text));
        let result = match client.era() {
            Era::Legacy => initialize_result(client.profile().revision, instructions),
            Era::Modern => discover_result(instructions),
        };
        let result = result.ok_or_else(|| RpcError::internal("Towline can't greet"))?;
        Ok(Reply::result(request.id(), &result))
    }

    /// Joins the instructions of the `visible` servers, each under a heading.
    fn instructions(&self, mode: ToolsMode, visible: impl Fn(&Server) -> bool) -> Option<String> {
        let mut sections = Vec::new();
        if mode == ToolsMode::Search {
            let names: Vec<_> = self.servers().filter(|server| visible(server)).map(|server| server.name()).collect();
            if !names.is_empty() {
                let names = names.join(", ");
                sections.push(format!(
                    "Use search_tools to find, and call_tool to run, the tools of these servers: {names}."
                ));
            }
        }
        for Member { server, prefix, .. } in &self.members {
            if let Some(text) = server.instructions()
                && visible(server)
            {
                sections.push(format!("# The server \"{}\" (tools {prefix}*)\n\n{}", server.name(), text.trim()));
            }
        }
        if sections.is_empty() { None } else { Some(sections.join("\n\n")) }
    }

    /// Serves `subscriptions/listen`: the merged lists, and each resource for which `allows` agrees to the raw params
    /// that would ask its server for it alone.
    pub async fn listen(
        &self,
        client: &Client,
        request: &Message,
        outbox: &Arc<Outbox>,
        mode: ToolsMode,
        allows: impl Fn(&Server, &str) -> bool,
    ) -> Result<Reply, RpcError> {
        let mut listen = ListenRequest::new(&self.shared, client, request, outbox)?;
        for shown in listen.asked_resources() {
            // The acknowledgement leaves out what can't be had.
            let Ok(Target { server, name: uri }) = self.find_resource(client, &shown).await else { continue };
            if !allows(server, &Filter::for_resource(&uri).to_params()) {
                continue;
            }
            if let Err(error) = listen.add_resource(server, &uri, &shown).await {
                tracing::info!(server = server.name(), %error, "a subscription failed");
            }
        }
        let result = listen.serve(&self.shared.merged, mode.changing_lists(), TOWLINE_INFO).await;
        Ok(Reply::result(request.id(), &result))
    }
}

/// Makes the merged endpoint's raw result of `initialize`. `instructions` is raw JSON.
fn initialize_result(revision: Revision, instructions: Option<String>) -> Option<String> {
    let tasks = r#""tasks":{"cancel":{},"requests":{"tools":{"call":{}}}}"#;
    let result = Object::EMPTY
        .edit()
        .set("protocolVersion", Revision::LAST_LEGACY.to_json())
        .set("capabilities", format!("{{{CAPABILITIES},{tasks}}}"))
        .set("serverInfo", TOWLINE_INFO)
        .put("instructions", instructions)
        .finish();
    Some(Hello::from_initialize(&result)?.initialize_result(revision))
}

/// Makes the merged endpoint's raw result of `server/discover`. `instructions` is raw JSON.
fn discover_result(instructions: Option<String>) -> Option<String> {
    let extensions = json::object([(TASKS_EXTENSION, "{}")]);
    let result = Object::EMPTY
        .edit()
        .set("supportedVersions", json::array([Revision::MODERN.to_json()]))
        .set("capabilities", format!(r#"{{{CAPABILITIES},"extensions":{extensions}}}"#))
        .set("_meta", json::object([(SERVER_INFO, TOWLINE_INFO)]))
        .put("instructions", instructions)
        .finish();
    Some(Hello::from_discover(&result)?.discover_result())
}
