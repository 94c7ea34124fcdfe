//! The two tools of `/mcp?tools=search`, which stand in for all others.
//!
//! A call of `call_tool` is turned into a call of the real tool before anything else sees it. So from the trace to the
//! server, it is a direct call.

use std::sync::LazyLock;

use towline_gateway::{Client, Merge, Route, Server};
use towline_identity::Caller;
use towline_wire::{Era, Message, Object, Reply, RpcError, json, translate};

use super::{Check, Mcp};
use crate::calls::refusal;
use crate::servers::may_ever_use;

const SEARCH: &str = "search_tools";
const CALL: &str = "call_tool";
const DEFAULT_LIMIT: usize = 5;
const MAX_LIMIT: usize = 50;
const MAX_QUERY_BYTES: usize = 1000;

/// The raw result of `tools/list`. It never changes, so that it never spoils a model's prompt cache.
static LIST: LazyLock<String> = LazyLock::new(|| {
    let tools = towline_wire::canonical(include_str!("search.json")).expect("the tools are valid JSON");
    json::object([("tools", tools)])
});

/// What a request at the search endpoint stands for.
pub(super) enum Meaning {
    Search,
    /// A faulty `call_tool`, with what its caller is told.
    Invalid(String),
    /// It means the same as at `/mcp`.
    Plain,
}

impl Meaning {
    /// A `call_tool` is replaced by the real tool's call, and loses its `check`, whose headers mirror only the wrapper.
    pub(super) fn resolve(request: &mut Message, check: &mut Option<Check>) -> Self {
        if request.method() != "tools/call" {
            return Self::Plain;
        }
        let name = request.params().string("name").unwrap_or_default().into_owned();
        if name == SEARCH {
            return Self::Search;
        }
        if name == CALL {
            match real_call(request) {
                Ok(call) => *request = call,
                Err(problem) => return Self::Invalid(problem),
            }
            *check = None;
        }
        Self::Plain
    }
}

fn real_call(request: &Message) -> Result<Message, String> {
    const USAGE: &str = r#"Call it with {"name": "a name from search_tools", "arguments": {...}}."#;
    let params = request.params();
    let wrapper = params.child("arguments");
    if let Some(key) = wrapper.repeated_key() {
        return Err(format!("{CALL} got \"{key:.100}\" twice. {USAGE}"));
    }
    if let Some((key, _)) = wrapper.iter().find(|(key, _)| key != "name" && key != "arguments") {
        return Err(format!("{CALL} takes no \"{key:.100}\"; the tool's own go inside \"arguments\". {USAGE}"));
    }
    let Some(name) = wrapper.string("name") else { return Err(format!("{CALL} needs the string \"name\". {USAGE}")) };
    let arguments = wrapper.get("arguments").filter(|raw| *raw != "null").unwrap_or("{}");
    if !arguments.starts_with('{') {
        return Err(format!("The \"arguments\" of {CALL} must be an object, and not a string or a list. {USAGE}"));
    }
    let params = params.edit().set("name", json::quote(&name)).set("arguments", arguments).finish();
    Message::parse(request.rewrite(None, Some(&params))).map_err(|invalid| invalid.error.message)
}

pub(super) fn list(client: &Client, request: &Message) -> Reply {
    Reply::result(request.id(), &translate::own_result("tools/list", &LIST, client.era()))
}

/// Answers a call whose name leads to no server.
pub(super) fn unknown_tool(client: &Client, request: &Message) -> Reply {
    let name = request.params().string("name").unwrap_or_default();
    refusal(client, request, &format!("There is no tool \"{name:.100}\". Find its name with {SEARCH}."))
}

/// `call_tool` says that it can run as an MCP task, which a client with a session may then ask of any tool. This takes
/// that wish back for a tool that can't.
pub(super) fn without_unsupported_task(client: &Client, route: Route) -> Result<Route, RpcError> {
    let params = route.request.params();
    if client.era() != Era::Legacy || !params.has("task") {
        return Ok(route);
    }
    let name = params.string("name").unwrap_or_default();
    if route.server.listed_tool(client, &name).is_none_or(|definition| takes_tasks(&definition)) {
        return Ok(route);
    }
    let plain = route.request.rewrite(None, Some(&params.edit().remove("task").finish()));
    Ok(Route { server: route.server, request: Message::parse(plain).map_err(|invalid| invalid.error)? })
}

fn takes_tasks(definition: &str) -> bool {
    let support = Object::or_empty(definition).child("execution").string("taskSupport");
    matches!(support.as_deref(), Some("optional" | "required"))
}

/// Reads the query and the limit.
fn read_search(arguments: &Object) -> Result<(String, usize), String> {
    let Some(query) = arguments.string("query").filter(|query| !query.trim().is_empty()) else {
        return Err(format!("{SEARCH} needs the string \"query\", with a few words for what the tool does."));
    };
    if query.len() > MAX_QUERY_BYTES {
        return Err(format!("The query is longer than {MAX_QUERY_BYTES} bytes. A few words find most."));
    }
    let limit = match arguments.get("limit") {
        None | Some("null") => Some(DEFAULT_LIMIT),
        // Some clients write every number with a fraction.
        Some(raw) => raw.trim_end_matches(".0").parse().ok().filter(|limit| (1..=MAX_LIMIT).contains(limit)),
    };
    let limit = limit.ok_or_else(|| format!("\"limit\" must be a whole number from 1 to {MAX_LIMIT}."))?;
    Ok((query.into_owned(), limit))
}

impl Mcp {
    pub(super) async fn search(
        &self,
        merge: &Merge,
        caller: &Caller,
        client: &Client,
        request: &Message,
    ) -> Result<Reply, RpcError> {
        let (query, limit) = match read_search(&request.params().child("arguments")) {
            Ok(read) => read,
            Err(problem) => return Ok(refusal(client, request, &problem)),
        };
        let visible = |server: &Server| self.shows_tools(caller, server);
        let usable = |server: &Server, tool: &_| may_ever_use(&self.gate.rules(), caller, server, tool);
        let tools = merge.search(client, &query, limit, visible, usable).await?;

        let mut found = json::object([("tools", json::array(&tools))]);
        if tools.is_empty() {
            let names: Vec<_> = merge.servers().filter(|server| visible(server)).map(|server| server.name()).collect();
            let hint = if names.is_empty() {
                "No server is available to you.".to_owned()
            } else {
                format!("Nothing fits. Try other words, or the name of a server: {}.", names.join(", "))
            };
            found = json::object([("tools", "[]"), ("hint", &json::quote(&hint))]);
        }
        let content = json::array([translate::text_block(&found)]);
        let result = json::object([("content", content), ("structuredContent", found)]);
        Ok(Reply::result(request.id(), &translate::own_result("tools/call", &result, client.era())))
    }
}
