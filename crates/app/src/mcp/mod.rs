//! MCP messages from any transport, through the gate, to a server.

mod merged;
mod schemas;
mod search;
mod sessions;

use std::sync::Arc;

use futures_util::future::join_all;
use towline_activity::Outcome;
use towline_base::Denial;
use towline_gate::{Ask, Attempt, Door, Gate, Judgement};
use towline_gateway::{Client, Exchange, Gateway, Item, List, Outbox, Pin, Server, ToolsMode};
use towline_identity::Caller;
use towline_wire::{Era, Kind, Message, Object, Reply, RpcError, json};

use self::schemas::Schemas;
use self::search::Meaning;
use self::sessions::Target;
pub use self::sessions::{Endpoint, Peer};
use crate::builtin::Builtin;
use crate::calls::{self, Held, HeldCalls, ServerCall, action_of, arguments_of, offered_tool, refusal};
use crate::servers::is_usable;
use crate::{Metrics, Servers, Traces};

/// The names and values of a request's `Mcp-Param-*` headers.
pub(crate) type Mirrors = Vec<(String, Vec<u8>)>;

/// What a door wants checked against the tool's definition. That waits for the rules, since it starts the server.
pub(crate) enum Check {
    Mirrors(Mirrors),
    Schema,
}

pub struct Mcp {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) gate: Arc<Gate>,
    pub(crate) servers: Arc<Servers>,
    pub(crate) held_calls: Arc<HeldCalls>,
    pub(crate) builtin: Builtin,
    pub(crate) schemas: Schemas,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) traces: Option<Arc<Traces>>,
}

impl Mcp {
    /// Starts on a request. `mirrors` are given by a transport that must have those headers.
    pub fn request(self: &Arc<Self>, peer: Peer, request: Message, mirrors: Option<Mirrors>) -> Exchange {
        let mcp = self.clone();
        let client = peer.client.clone();
        self.gateway.exchange(&client, request.id().into(), async move |outbox| {
            mcp.serve(&peer, request, mirrors.map(Check::Mirrors), &outbox).await
        })
    }

    /// Joins the requests of a batch, and the replies that are `ready`, into one exchange.
    pub fn batch(&self, requests: Vec<Exchange>, ready: Vec<Reply>) -> Exchange {
        self.gateway.batch(requests, ready)
    }

    /// Every door's requests pass here, and are timed and traced.
    ///
    /// The rare branches here and below are boxed. Otherwise their state would be part of every call's future, which is
    /// allocated and moved for each call.
    pub(crate) async fn serve(
        &self,
        peer: &Peer,
        mut request: Message,
        mut check: Option<Check>,
        outbox: &Arc<Outbox>,
    ) -> Result<Reply, RpcError> {
        let Peer { caller, client, endpoint, trace } = peer;
        let meaning = match endpoint.mode {
            ToolsMode::All => Meaning::Plain,
            ToolsMode::Search => Meaning::resolve(&mut request, &mut check),
        };
        let mut span = None;
        if let Some(traces) = &self.traces {
            let (begun, traced) = traces.request(request, trace.as_deref());
            span = Some(Box::new(begun));
            request = traced;
        }
        let request = &request;
        let mut timing = self.metrics.call(&endpoint.name, caller, request, span);
        let reply = match (&endpoint.target, calls::task_id(request)) {
            // A built-in tool meets the gate as the action that it takes.
            (Target::Builtin, _) => Box::pin(self.builtin.serve(&endpoint.name, caller, client, request, outbox)).await,
            (_, Some(id)) => Box::pin(self.held_calls.serve_task(caller, client, request, &id, outbox)).await,
            (Target::Merged(merge), _) => match meaning {
                Meaning::Plain => Box::pin(self.serve_merged(merge, peer, request, check, outbox, &mut timing)).await,
                Meaning::Search => Box::pin(self.search(merge, caller, client, request)).await,
                Meaning::Invalid(problem) => Ok(refusal(client, request, &problem)),
            },
            (Target::Server(server), _) => {
                timing.at(server);
                self.serve_at(caller, ServerCall { server, client, request, outbox }, check).await
            }
        };
        timing.finish(&reply);
        reply
    }

    /// Takes a request, under the server's own names, through the gate to that server.
    async fn serve_at(&self, caller: &Caller, call: ServerCall<'_>, check: Option<Check>) -> Result<Reply, RpcError> {
        let ServerCall { server, client, request, .. } = call;
        let tool = offered_tool(server, request)?;
        let action = action_of(server, request, tool.as_deref());
        let mut annotations = None;
        if let Some(tool) = &tool
            && self.gate.rules().read_annotations(&action)
        {
            annotations = Box::pin(crate::servers::annotations(server, client, tool)).await?;
        }
        let arguments = arguments_of(&action, request);
        let attempt = Attempt { caller, action: &action, arguments, annotations: annotations.as_deref() };
        let mut judgement = match self.gate.judge(attempt).await {
            Ok(judgement) => judgement,
            Err(denial) => return Ok(refusal(client, request, &denial.to_string())),
        };
        if let Some(tool) = &tool
            && server.pin() == Pin::Hold
        {
            match Box::pin(server.why_withheld(client, tool)).await {
                Ok(None) => {}
                Ok(Some(why)) => {
                    record_failure(&mut judgement, &why);
                    return Ok(refusal(client, request, &why));
                }
                Err(error) => {
                    record_failure(&mut judgement, &error.message);
                    return Err(error);
                }
            }
        }
        let checked = match (&tool, check) {
            (Some(tool), Some(Check::Mirrors(mirrors))) => Box::pin(check_mirrors(call, tool, &mirrors)).await,
            (Some(tool), Some(Check::Schema)) => Box::pin(self.schemas.check(server, client, tool, arguments)).await,
            _ => Ok(()),
        };
        checked.inspect_err(|error| record_failure(&mut judgement, &error.message))?;
        let reply = match judgement {
            Judgement::Allow(permit) => call.send_recorded(permit).await?,
            asking => {
                let ask = Ask { ruling: asking.ruling(), ..Ask::new(attempt, Door::Agent) };
                match Box::pin(self.held_calls.hold(call, ask)).await {
                    Ok(Held::Granted(permit)) => call.send_recorded(permit).await?,
                    Ok(Held::Answered(reply)) => reply,
                    Err(error) => return Ok(refusal(client, request, &error.to_string())),
                }
            }
        };
        Ok(if tool.is_some() { reply } else { self.as_configured(server, caller, request, reply) })
    }

    /// Changes a reply as the config says: tools that the caller may never use are not listed, and a held call can be a task.
    fn as_configured(&self, server: &Server, caller: &Caller, request: &Message, reply: Reply) -> Reply {
        let rules = self.gate.rules();
        let hides_tools = request.method() == "tools/list" && !(rules.is_empty() && server.exposure().offers_all());
        let offers_tasks = request.method() == "server/discover" && !rules.is_empty();
        if !hides_tools && !offers_tasks {
            return reply;
        }
        let Ok(response) = Message::parse(reply.text.clone()) else { return reply };
        let Ok(result) = response.outcome().map(Object::or_empty) else { return reply };
        let result = if hides_tools {
            let mut tools = result.elements("tools");
            tools.retain(|tool| {
                Item::read(List::Tools, tool).is_some_and(|tool| is_usable(&rules, caller, server, &tool))
            });
            result.edit().set("tools", json::array(tools)).finish()
        } else {
            calls::advertise_tasks(&result)
        };
        response.reply_to(request.id(), Some(&result))
    }

    /// Takes a notification or a response.
    pub async fn deliver(&self, peer: &Peer, message: Message) -> Result<(), RpcError> {
        match (message.kind(), message.method(), peer.session()) {
            (Kind::Response, _, Some(session)) => session.answered(message),
            (Kind::Response, _, None) => {
                return Err(RpcError::invalid_request("a stateless client sends no responses"));
            }
            (_, "notifications/cancelled", Some(session)) => session.cancel(&message),
            // A stateless client cancels by closing its stream; its ids are not its own alone.
            (_, "notifications/cancelled" | "notifications/initialized", _) => {}
            // A lax server would run it, with nobody to bind its task or its subscription to.
            (_, method, _) if is_request_only(method) => {
                return Err(RpcError::invalid_request(format!("{method:.100} is a request, and needs an id")));
            }
            _ => match &peer.endpoint.target {
                Target::Server(server) => self.notify_server(server, &peer.caller, &peer.client, &message).await?,
                Target::Merged(merge) if message.method() == "notifications/roots/list_changed" => {
                    let own = merge.servers().filter(|server| !server.is_shared());
                    let outcomes =
                        join_all(own.map(|server| self.notify_server(server, &peer.caller, &peer.client, &message)))
                            .await;
                    outcomes.into_iter().collect::<Result<(), _>>()?;
                }
                // Nothing says which server it is for.
                Target::Merged(_) | Target::Builtin => {}
            },
        }
        Ok(())
    }

    async fn notify_server(
        &self,
        server: &Server,
        caller: &Caller,
        client: &Client,
        message: &Message,
    ) -> Result<(), RpcError> {
        let action = action_of(server, message, None);
        let attempt = Attempt::new(caller, &action, arguments_of(&action, message));
        match self.gate.judge(attempt).await {
            Ok(Judgement::Allow(permit)) => calls::notify(permit, server, client, message).await,
            Ok(_) => {
                let denial = Denial::Refused("a rule asks for approval, which a notification can't wait for".into());
                Err(RpcError::invalid_request(self.gate.refuse(attempt, denial).to_string()))
            }
            Err(denial) => Err(RpcError::invalid_request(denial.to_string())),
        }
    }
}

/// Records why a call that the rules allow is not sent.
fn record_failure(judgement: &mut Judgement, why: &str) {
    if let Judgement::Allow(permit) = judgement {
        permit.recording().finish(Outcome::Failed, Some(why));
    }
}

fn is_request_only(method: &str) -> bool {
    let families = ["tools/", "resources/", "prompts/", "tasks/", "completion/"];
    families.iter().any(|family| method.starts_with(family)) || Era::Legacy.lacks(method) || Era::Modern.lacks(method)
}

/// Checks the headers that a tool's schema wants. A server that is up but can't list its tools may still be called.
async fn check_mirrors(call: ServerCall<'_>, name: &str, mirrors: &Mirrors) -> Result<(), RpcError> {
    let Ok(tools) = call.server.tools(call.client).await? else { return Ok(()) };
    match tools.iter().find(|tool| tool.name == name) {
        Some(tool) => tool.mirrored.check(&call.request.params(), mirrors),
        None => Ok(()),
    }
}
