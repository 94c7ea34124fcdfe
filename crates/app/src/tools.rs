//! The tools of every server in one list, and what the rules need to know of them.

use std::sync::Arc;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use towline_gate::{Action, Caller, Judgement, Rules, Scope};
use towline_gateway::{Client, Item, Owner, Server, ServerState};
use towline_wire::{Object, Profile, Revision, RpcError};
use utoipa::ToSchema;

use crate::{App, Error, builtin};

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

impl App {
    /// Starts the servers that are idle. One that fails hides nobody else's tools.
    pub async fn tools(&self, caller: &Caller, only: Option<&str>) -> Result<ToolList, Error> {
        if let Some(name) = only.filter(|name| builtin::NAMES.contains(name)) {
            let tools = builtin::tools(name, caller).into_iter().filter_map(|tool| listed(name, &tool.to_string()));
            return Ok(ToolList { items: tools.collect(), ..ToolList::default() });
        }
        caller.require(Scope::Tools)?;
        only.map(|name| self.gate.require_server(caller, name)).transpose()?;
        let merge = self.gateway.merge();
        if let Some(name) = only.filter(|name| merge.server(name).is_none()) {
            return Err(self.no_such_server(name));
        }
        let is_wanted = |name| only.is_none_or(|only| only == name) && self.gate.require_server(caller, name).is_ok();
        let servers: Vec<_> = merge.servers().filter(|server| is_wanted(server.name())).collect();
        let mut list = ToolList::default();
        for (server, tools) in
            servers.iter().zip(join_all(servers.iter().map(|server| self.tools_of(caller, server))).await)
        {
            match tools {
                Ok(tools) => list.items.extend(tools),
                Err(error) => list.errors.push(ServerFault { server: server.name().into(), error: error.to_string() }),
            }
        }
        Ok(list)
    }

    async fn tools_of(
        &self,
        caller: &Caller,
        server: &Server,
    ) -> Result<Vec<ListedTool>, Box<dyn std::error::Error + Send + Sync>> {
        let Judgement::Allow(_) = self.gate.judge(
            caller,
            &Action::Mcp { server: server.name(), method: "tools/list", params: "{}" },
            None,
        )?
        else {
            return Err("a rule holds this server's tools/list for approval".into());
        };
        let tools = server.tools(&client_for(caller)).await??;
        self.check_rules(server, &tools);
        let (rules, exposure) = (self.gate.rules(), server.exposure());
        let usable =
            tools.iter().filter(|tool| exposure.offers(&tool.name) && may_ever_use(&rules, caller, server, tool));
        Ok(usable.filter_map(|tool| listed(server.name(), &tool.definition)).collect())
    }

    /// A tool's raw annotations, if it has any.
    pub(crate) async fn annotations(
        &self,
        server: &Server,
        client: &Client,
        name: &str,
    ) -> Result<Option<String>, RpcError> {
        let tools = server.tools(client).await??;
        Ok(tools.iter().find(|tool| tool.name == name).and_then(|tool| tool.annotations.clone()))
    }

    /// Reads the tools of a server that has just started, if a rule may be about them.
    pub(crate) async fn learn_tools(&self, server: &Server) {
        let prefix = format!("tool:{}/", server.name());
        if server.is_shared() && self.gate.rules().iter().any(|(_, rule)| rule.on.may_match_under(&prefix)) {
            let client = Client::stateless(Owner::Anonymous, Profile::towline(Revision::MODERN), None);
            match server.tools(&client).await.flatten() {
                Ok(tools) => self.check_rules(server, &tools),
                Err(error) => {
                    tracing::info!(server = server.name(), %error, "could not check the rules against a server's tools")
                }
            }
        }
    }

    /// Checks the rules anew, after they or the servers have changed.
    pub(crate) fn forget_tools(self: &Arc<Self>) {
        self.known_tools.lock().clear();
        self.warn("rules", [].into());
        for server in self.gateway.merge().servers().filter(|server| server.status().state == ServerState::Ready) {
            let (app, server) = (self.clone(), server.clone());
            self.background(async move { app.learn_tools(&server).await });
        }
    }

    /// Warns of each rule about tools that matches none, once all the servers that it may be about have listed theirs.
    fn check_rules(&self, server: &Server, tools: &[Item]) {
        let mut known = self.known_tools.lock();
        known.insert(
            server.name().into(),
            tools.iter().map(|tool| format!("tool:{}/{}", server.name(), tool.name)).collect(),
        );
        let (rules, merge) = (self.gate.rules(), self.gateway.merge());
        let unmatched = rules.iter().filter(|(shown, rule)| {
            let mut servers = merge
                .servers()
                .filter(|server| rule.on.may_match_under(&format!("tool:{}/", server.name())))
                .peekable();
            let misses = |server: &Arc<Server>| {
                known.get(server.name()).is_some_and(|tools| !tools.iter().any(|tool| rule.on.matches(tool)))
            };
            shown.on.starts_with("tool:") && servers.peek().is_some() && servers.all(misses)
        });
        self.warn("rules", unmatched.map(|(rule, _)| format!("{rule} matches no known tool")).collect());
    }
}

/// False when the rules deny the caller a tool whatever its arguments are.
pub(crate) fn may_ever_use(rules: &Rules, caller: &Caller, server: &Server, tool: &Item) -> bool {
    let action = Action::Tool { server: server.name(), tool: &tool.name, arguments: "" };
    rules.is_empty() || rules.may_ever(&action.name(), caller, tool.annotations.as_deref())
}

/// A client that declares nothing, for what Towline reads on a caller's behalf.
pub(crate) fn client_for(caller: &Caller) -> Client {
    Client::stateless(crate::mcp::owner(caller), Profile::towline(Revision::MODERN), None)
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
