//! The tools of every server, in one list.

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use towline_gate::{Action, Caller, Scope};
use towline_gateway::{Client, Server};
use towline_wire::{Object, Profile, Revision};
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
        if only == Some(builtin::NAME) {
            let tools = builtin::tools(caller).into_iter().filter_map(|tool| listed(builtin::NAME, &tool.to_string()));
            return Ok(ToolList { items: tools.collect(), ..ToolList::default() });
        }
        caller.require(Scope::Tools)?;
        if only.is_some_and(|name| self.gateway.server(name).is_none()) {
            return Err(self.no_such_server(only));
        }
        let servers: Vec<_> =
            self.gateway.servers().filter(|server| only.is_none_or(|name| name == server.name())).collect();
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
        let _permit =
            self.gate.admit(caller, &Action::Mcp { server: server.name(), method: "tools/list", params: "{}" }).await?;
        let client = Client::stateless(crate::mcp::owner(caller), Profile::towline(Revision::MODERN), None);
        Ok(server.tools(&client).await??.iter().filter_map(|tool| listed(server.name(), &tool.definition)).collect())
    }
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
