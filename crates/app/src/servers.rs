//! The MCP servers as a person sees them: their states, and the tools of all in one list.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use towline_base::retry::persist;
use towline_base::{Error, Shutdown, Warnings};
use towline_gate::{Action, Attempt, Gate, Judgement, Rule, Rules};
use towline_gateway::{Client, Gateway, Item, Owner, Server, ServerState, ServerStatus};
use towline_identity::{Caller, Scope};
use towline_store::Store;
use towline_wire::{Object, Profile, Revision, RpcError};
use utoipa::ToSchema;

use crate::{LiveConfig, builtin};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ListedTool {
    pub server: String,
    pub name: String,
    pub description: Option<String>,
    /// The tool as its server describes it.
    #[schema(value_type = Object)]
    pub definition: Box<RawValue>,
}

/// A server whose tools are missing from the list.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ServerFault {
    pub server: String,
    pub error: String,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ToolList {
    pub items: Vec<ListedTool>,
    /// Always null: the list has one page.
    pub next: Option<String>,
    pub errors: Vec<ServerFault>,
}

pub struct Servers {
    gateway: Arc<Gateway>,
    gate: Arc<Gate>,
    config: Arc<LiveConfig>,
    warnings: Warnings,
    shutdown: Shutdown,
    /// The names of the actions of each server's tools, once it has listed them.
    known_tools: Mutex<HashMap<String, Vec<String>>>,
}

impl Servers {
    pub(crate) fn new(
        gateway: Arc<Gateway>,
        gate: Arc<Gate>,
        config: Arc<LiveConfig>,
        warnings: Warnings,
        shutdown: Shutdown,
    ) -> Self {
        Self { gateway, gate, config, warnings, shutdown, known_tools: Mutex::default() }
    }

    pub fn list(&self, caller: &Caller) -> Result<Vec<ServerStatus>, Error> {
        caller.require(Scope::Read)?;
        Ok(statuses(&self.gateway))
    }

    pub fn get(&self, caller: &Caller, name: &str) -> Result<ServerStatus, Error> {
        caller.require(Scope::Read)?;
        Ok(self.find(name)?.status())
    }

    pub(crate) fn find(&self, name: &str) -> Result<Arc<Server>, Error> {
        self.gateway.server(name).ok_or_else(|| Error::NotFound(self.explain_absence(name)))
    }

    fn explain_absence(&self, name: &str) -> String {
        if self.config.get().disabled.contains(name) {
            return format!(
                "the server \"{name}\" is not enabled; remove \"enabled = false\" from its table, and reload"
            );
        }
        let merge = self.gateway.merge();
        let names: Vec<_> = merge.servers().take(20).map(|server| server.name()).collect();
        let advice = if names.is_empty() {
            "add one to the config, or run \"towline serve -- COMMAND\"".into()
        } else {
            format!("name one of: {}", names.join(", "))
        };
        format!("there is no server \"{name:.100}\"; {advice}")
    }

    /// Lists the tools of all servers, or of `only` one. It starts those that are idle, and one that fails hides no other's.
    pub async fn tools(&self, caller: &Caller, only: Option<&str>) -> Result<ToolList, Error> {
        if let Some(name) = only
            && builtin::NAMES.contains(&name)
        {
            let tools = builtin::tools(name, caller).into_iter().filter_map(|tool| listed(name, &tool.to_string()));
            return Ok(ToolList { items: tools.collect(), ..ToolList::default() });
        }
        caller.require(Scope::Tools)?;
        let servers = match only {
            Some(name) => {
                self.gate.require_server(caller, name)?;
                vec![self.find(name)?]
            }
            None => {
                let merge = self.gateway.merge();
                merge
                    .servers()
                    .filter(|server| self.gate.require_server(caller, server.name()).is_ok())
                    .cloned()
                    .collect()
            }
        };
        let outcomes = join_all(servers.iter().map(|server| self.tools_of(caller, server))).await;
        let mut list = ToolList::default();
        for (server, outcome) in servers.iter().zip(outcomes) {
            match outcome {
                Ok(tools) => list.items.extend(tools),
                Err(error) => list.errors.push(ServerFault { server: server.name().into(), error }),
            }
        }
        Ok(list)
    }

    async fn tools_of(&self, caller: &Caller, server: &Server) -> Result<Vec<ListedTool>, String> {
        let action = Action::Mcp { server: server.name().into(), method: "tools/list".into() };
        let judgement =
            self.gate.judge(Attempt::new(caller, &action, "{}")).await.map_err(|denial| denial.to_string())?;
        if !matches!(judgement, Judgement::Allow(_)) {
            return Err("a rule holds this server's tools/list for approval".into());
        }
        let client = client_for(caller);
        let tools = server.tools(&client).await.flatten().map_err(|error| error.to_string())?;
        self.check_rules(server, &tools);
        let rules = self.gate.rules();
        let usable =
            tools.iter().filter(|tool| is_usable(&rules, caller, server, tool) && !server.withholds(&client, tool));
        Ok(usable.filter_map(|tool| listed(server.name(), &tool.definition)).collect())
    }

    /// Goes by these servers from now on, and checks the rules against their tools anew.
    pub(crate) fn configure(self: &Arc<Self>, servers: towline_gateway::Servers) {
        self.gateway.configure(servers);
        self.known_tools.lock().clear();
        self.warnings.clear("rules");
        for server in self.gateway.merge().servers().filter(|server| server.status().state == ServerState::Ready) {
            self.shutdown.background(self.clone().learn_tools(server.clone()));
        }
    }

    /// Turns the servers' changes of state into events. States that pass while one is being written are skipped.
    pub(crate) async fn announce_changes(self: Arc<Self>, store: Store) {
        let essence = |status: &ServerStatus| {
            (status.state, status.pids.clone(), status.failures, status.wants_sign_in, status.signed_in)
        };
        let mut known: HashMap<_, _> =
            statuses(&self.gateway).iter().map(|status| (status.name.clone(), essence(status))).collect();
        loop {
            self.gateway.changed().await;
            for status in statuses(&self.gateway) {
                if known.insert(status.name.clone(), essence(&status)) == Some(essence(&status)) {
                    continue;
                }
                if status.state == ServerState::Ready
                    && let Some(server) = self.gateway.server(&status.name)
                {
                    self.shutdown.background(self.clone().learn_tools(server));
                }
                let event = [serde_json::json!(status).to_string()];
                persist("announce a server's state", &status.name, || store.publish("server-status", &event)).await;
            }
        }
    }

    /// Reads the tools of a server that has just started, if a rule may be about them.
    async fn learn_tools(self: Arc<Self>, server: Arc<Server>) {
        if !server.is_shared() || !self.gate.rules().iter().any(|(_, rule)| may_be_about(rule, &server)) {
            return;
        }
        let client = Client::stateless(Owner::Anonymous, Profile::towline(Revision::MODERN), None);
        match server.tools(&client).await.flatten() {
            Ok(tools) => self.check_rules(&server, &tools),
            Err(error) => {
                tracing::info!(server = server.name(), %error, "could not check the rules against a server's tools")
            }
        }
    }

    /// Warns of each rule about tools that matches none, once all the servers that it may be about have listed theirs.
    fn check_rules(&self, server: &Server, tools: &[Item]) {
        let mut known = self.known_tools.lock();
        known.insert(server.name().into(), tools.iter().map(|tool| tool_action(server, tool).name()).collect());
        let merge = self.gateway.merge();
        let mut warnings = Vec::new();
        for (shown, rule) in self.gate.rules().iter().filter(|(shown, _)| shown.on.starts_with("tool:")) {
            let servers: Vec<_> = merge.servers().filter(|server| may_be_about(rule, server)).collect();
            let has_no_match = |server: &&Arc<Server>| {
                known.get(server.name()).is_some_and(|actions| !actions.iter().any(|action| rule.on.matches(action)))
            };
            if !servers.is_empty() && servers.iter().all(has_no_match) {
                warnings.push(format!("{shown} matches no known tool"));
            }
        }
        self.warnings.set("rules", warnings);
    }
}

pub(crate) fn statuses(gateway: &Gateway) -> Vec<ServerStatus> {
    gateway.merge().servers().map(|server| server.status()).collect()
}

fn may_be_about(rule: &Rule, server: &Server) -> bool {
    rule.on.may_match_under(&format!("tool:{}/", server.name()))
}

fn tool_action(server: &Server, tool: &Item) -> Action {
    Action::Tool { server: server.name().into(), tool: tool.name.clone() }
}

/// Returns false when the rules deny the caller a tool whatever its arguments are.
pub(crate) fn may_ever_use(rules: &Rules, caller: &Caller, server: &Server, tool: &Item) -> bool {
    rules.is_empty() || rules.may_ever(&tool_action(server, tool), caller, tool.annotations.as_deref())
}

/// Whether a tool is to be listed to the caller.
pub(crate) fn is_usable(rules: &Rules, caller: &Caller, server: &Server, tool: &Item) -> bool {
    server.exposure().offers(&tool.name) && may_ever_use(rules, caller, server, tool)
}

/// Reads a tool's raw annotations, if it has any.
pub(crate) async fn annotations(server: &Server, client: &Client, name: &str) -> Result<Option<String>, RpcError> {
    let tools = server.tools(client).await??;
    Ok(tools.iter().find(|tool| tool.name == name).and_then(|tool| tool.annotations.clone()))
}

/// Says whose a caller's sessions and processes are. One subject's JWTs may reach different servers, and a narrow one must
/// not get at what a wide one opened.
pub(crate) fn owner(caller: &Caller) -> Owner {
    match &caller.reach.servers {
        _ if caller.is_anonymous() => Owner::Anonymous,
        Some(servers) => Owner::Named(format!("{} {servers:?}", caller.id).into()),
        None => Owner::Named(caller.id.as_str().into()),
    }
}

/// Makes a client that declares nothing, for what Towline sends on a caller's behalf.
pub(crate) fn client_for(caller: &Caller) -> Client {
    Client::stateless(owner(caller), Profile::towline(Revision::MODERN), None)
}

fn listed(server: &str, definition: &str) -> Option<ListedTool> {
    let tool = Object::or_empty(definition);
    Some(ListedTool {
        server: server.into(),
        name: tool.string("name")?.into(),
        description: tool.string("description").map(Into::into),
        definition: RawValue::from_string(definition.into()).ok()?,
    })
}
