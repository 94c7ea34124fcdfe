//! Requests to all servers as one. Each is either Towline's to answer, from what the caller may see, or goes on to its
//! server as if it had been sent there.

use std::sync::Arc;

use towline_gate::{Action, Attempt};
use towline_gateway::{List, Merge, Outbox, Server, ToolsMode};
use towline_identity::Caller;
use towline_wire::{Message, Reply, RpcError, code, json, translate};

use super::{Check, Mcp, Peer, search};
use crate::calls::ServerCall;
use crate::metrics::Timing;
use crate::servers::may_ever_use;

impl Mcp {
    /// Whether the caller may list this server's tools.
    pub(super) fn shows_tools(&self, caller: &Caller, server: &Server) -> bool {
        let action = Action::Mcp { server: server.name().into(), method: "tools/list".into() };
        self.gate.allows(Attempt::new(caller, &action, "{}"))
    }

    pub(super) async fn serve_merged(
        &self,
        merge: &Merge,
        peer: &Peer,
        request: &Message,
        check: Option<Check>,
        outbox: &Arc<Outbox>,
        timing: &mut Timing<'_>,
    ) -> Result<Reply, RpcError> {
        let Peer { caller, client, .. } = peer;
        let mode = peer.endpoint.mode;
        let method = request.method();
        if client.era().lacks(method) {
            return Err(RpcError::method_not_found(method));
        }
        if let Some(reply) = client.session().and_then(|session| session.answer_own(request)) {
            return reply;
        }
        let allows = |server: &Server, params: &str| {
            let action = Action::Mcp { server: server.name().into(), method: method.into() };
            self.gate.allows(Attempt::new(caller, &action, params))
        };
        let visible = |server: &Server| allows(server, request.params().text());
        if mode == ToolsMode::Search && method == "tools/list" {
            return Ok(search::list(client, request));
        }
        if let Some(list) = List::asked_by(method) {
            let rules = self.gate.rules();
            let usable = |server: &Server, item: &_| list != List::Tools || may_ever_use(&rules, caller, server, item);
            return merge.list(client, request, list, visible, usable).await;
        }
        match method {
            "initialize" | "server/discover" if mode == ToolsMode::Search => {
                merge.greet(client, request, mode, |server| visible(server) && self.shows_tools(caller, server))
            }
            "initialize" | "server/discover" => merge.greet(client, request, mode, visible),
            "subscriptions/listen" => merge.listen(client, request, outbox, mode, allows).await,
            _ => {
                let route = if method == "tools/call" {
                    let shows_tools = |server: &Server| self.shows_tools(caller, server);
                    let usable = |server: &Server, tool: &_| may_ever_use(&self.gate.rules(), caller, server, tool);
                    match (merge.route_call(client, request, shows_tools, usable).await, mode) {
                        (routed, ToolsMode::All) => routed?,
                        (Ok(route), ToolsMode::Search) => search::without_unsupported_task(client, route)?,
                        (Err(_), ToolsMode::Search) => return Ok(search::unknown_tool(client, request)),
                    }
                } else {
                    merge.route(client, request).await?
                };
                timing.at(&route.server);
                let call = ServerCall { server: &route.server, client, request: &route.request, outbox };
                let reply = self.serve_at(caller, call, check).await?;
                match reply.error_code {
                    None => route.succeeded(client, request),
                    // The endpoint offers completions, though not every server has them.
                    Some(code::METHOD_NOT_FOUND) if method == "completion/complete" => {
                        let none = json::object([("completion", r#"{"values":[]}"#)]);
                        return Ok(Reply::result(request.id(), &translate::own_result(method, &none, client.era())));
                    }
                    Some(_) => {}
                }
                Ok(reply)
            }
        }
    }
}
