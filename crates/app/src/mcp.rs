//! MCP messages from any transport, through the gate, to a server.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures_util::future::join_all;
use towline_gate::{Action, Ask, Caller, Judgement, Permit, Scope};
use towline_gateway::{Client, Exchange, Item, List, Merge, Outbox, Owner, Server, Session};
use towline_wire::{Era, Kind, LogLevel, Message, Object, Profile, Reply, RpcError, json};

use crate::held::{self, Held};
use crate::tools::may_ever_use;
use crate::typed::Mapping;
use crate::{App, Error, Parent, builtin};

/// The name of the merged endpoint, in sessions and metrics.
static MERGED: LazyLock<Arc<str>> = LazyLock::new(|| "*".into());

/// The `Mcp-Param-*` headers, on a transport that must have them.
pub(crate) type Mirrors = Option<Vec<(String, Vec<u8>)>>;

/// What a door wants checked against the tool's definition. That waits for the rules, since it starts the server.
pub(crate) enum Check<'a> {
    Mirrors(Vec<(String, Vec<u8>)>),
    /// With the raw arguments.
    Schema(&'a Mapping, &'a str),
}

/// What a client connects to, as the config has it at the moment.
#[derive(Clone)]
pub struct Endpoint {
    /// A session stays with this name, whatever it comes to stand for.
    name: Arc<str>,
    target: Target,
}

#[derive(Clone)]
enum Target {
    Builtin,
    Server(Arc<Server>),
    Merged(Arc<Merge>),
}

impl Endpoint {
    fn of(server: Arc<Server>) -> Self {
        Self { name: server.label().clone(), target: Target::Server(server) }
    }
}

#[allow(clippy::disallowed_methods, reason = "this is the one way to call a server, and it takes a Permit")]
pub(crate) fn call<'a>(
    _: Permit,
    server: &'a Server,
    client: &'a Client,
    request: &'a Message,
    outbox: &'a Arc<Outbox>,
) -> impl Future<Output = Result<Reply, RpcError>> {
    server.call(client, request, outbox)
}

#[allow(clippy::disallowed_methods, reason = "this is the one way to notify a server, and it takes a Permit")]
async fn notify(_: Permit, server: &Server, client: &Client, notification: &Message) -> Result<(), RpcError> {
    server.notify(client, notification).await
}

/// A caller's MCP client at an endpoint.
#[derive(Clone)]
pub struct Peer {
    pub(crate) caller: Arc<Caller>,
    endpoint: Endpoint,
    pub(crate) client: Client,
    /// From the headers of the request at hand, while traces are sent.
    pub trace: Option<Box<Parent>>,
}

impl Peer {
    pub fn stateless(caller: Arc<Caller>, endpoint: Endpoint, profile: Profile, log_level: Option<LogLevel>) -> Self {
        Self { client: Client::stateless(owner(&caller), profile, log_level), caller, endpoint, trace: None }
    }

    pub(crate) fn at_server(caller: Arc<Caller>, server: Arc<Server>, session: Arc<Session>) -> Self {
        Self { caller, endpoint: Endpoint::of(server), client: Client::Session(session), trace: None }
    }

    pub fn session(&self) -> Option<&Arc<Session>> {
        self.client.session()
    }
}

/// One subject's JWTs may reach different servers, and a narrow one must not get at what a wide one opened.
pub(crate) fn owner(caller: &Caller) -> Owner {
    match &caller.reach.servers {
        _ if caller.is_anonymous() => Owner::Anonymous,
        Some(servers) => Owner::Named(format!("{} {servers:?}", caller.id).into()),
        None => Owner::Named(caller.id.clone()),
    }
}

/// Ends a session whose client never learned its id.
struct Opening<'a>(&'a App, Option<Arc<Session>>);

impl Drop for Opening<'_> {
    fn drop(&mut self) {
        self.1.take().inspect(|session| self.0.gateway.end_session(session));
    }
}

impl App {
    /// The server `name`, or all servers as one.
    pub fn endpoint(&self, caller: &Caller, name: Option<&str>) -> Result<Endpoint, Error> {
        if let Some(name) = name.filter(|name| builtin::NAMES.contains(name)) {
            return Ok(Endpoint { name: name.into(), target: Target::Builtin });
        }
        caller.require(Scope::Tools)?;
        if let Some(name) = name {
            self.gate.require_server(caller, name)?;
            return self.gateway.server(name).map(Endpoint::of).ok_or_else(|| self.no_such_server(name));
        }
        let merge = self.gateway.merge();
        Ok(Endpoint {
            name: MERGED.clone(),
            target: merge
                .sole()
                .filter(|server| self.gate.require_server(caller, server.name()).is_ok())
                .cloned()
                .map_or(Target::Merged(merge), Target::Server),
        })
    }

    pub(crate) fn no_such_server(&self, name: &str) -> Error {
        if self.config().disabled.contains(name) {
            return Error::NotFound(format!(
                "the server \"{name}\" is not enabled; remove \"enabled = false\" from its table, and reload"
            ));
        }
        let (problem, merge) = (format!("there is no server \"{name:.100}\""), self.gateway.merge());
        let names: Vec<_> = merge.servers().take(20).map(|server| server.name()).collect();
        Error::NotFound(match names.as_slice() {
            [] => format!("{problem}; add one to the config, or run \"towline serve -- COMMAND\""),
            names => format!("{problem}; name one of: {}", names.join(", ")),
        })
    }

    /// Answers `initialize`. There is a session only if the answer is a result.
    pub async fn initialize(
        self: &Arc<Self>,
        caller: Arc<Caller>,
        endpoint: Endpoint,
        request: Message,
    ) -> Result<(Option<Arc<Session>>, Bytes), RpcError> {
        let session = self.gateway.open_session(owner(&caller), &endpoint.name, Profile::from_initialize(&request)?)?;
        let mut opening = Opening(self, Some(session.clone()));
        if endpoint.name == *MERGED {
            self.gateway.merge().follow(&session);
        }
        let peer = Peer { caller, endpoint, client: Client::Session(session), trace: None };
        let reply = self.request(peer, request, None).reply().await;
        let (body, error_code) = reply.ok_or_else(|| RpcError::internal("the session ended before it began"))?;
        Ok((opening.1.take_if(|_| error_code.is_none()), body))
    }

    /// The client of the caller's session `id`.
    pub fn rejoin(&self, caller: Arc<Caller>, endpoint: Endpoint, id: &str) -> Option<Peer> {
        let session = self.gateway.session(id, &owner(&caller), &endpoint.name);
        let session = session.or_else(|| self.revive(&caller, &endpoint, id))?;
        Some(Peer { caller, endpoint, client: Client::Session(session), trace: None })
    }

    /// An agent outlives the daemon, and few of their MCP clients open another session when theirs is gone. What it had
    /// declared is not known any more, so it counts as having offered nothing.
    fn revive(&self, caller: &Caller, endpoint: &Endpoint, id: &str) -> Option<Arc<Session>> {
        towline_gate::agent_of(&caller.name)?;
        let profile = Profile { info: None, ..Profile::towline(towline_wire::Revision::V2025_06_18) };
        let session = self.gateway.revive_session(id, owner(caller), &endpoint.name, profile)?;
        if endpoint.name == *MERGED {
            self.gateway.merge().follow(&session);
        }
        Some(session)
    }

    pub fn end_session(&self, session: &Session) {
        self.gateway.end_session(session);
    }

    /// Starts on a request.
    pub fn request(self: &Arc<Self>, peer: Peer, request: Message, mirrors: Mirrors) -> Exchange {
        let (app, client) = (self.clone(), peer.client.clone());
        self.gateway.exchange(&client, request.id().into(), async move |outbox| {
            app.serve(&peer, request, mirrors.map(Check::Mirrors), &outbox).await
        })
    }

    /// Joins the requests of a batch, and the replies that are `ready`, into one exchange.
    pub fn batch(&self, requests: Vec<Exchange>, ready: Vec<Reply>) -> Exchange {
        self.gateway.batch(requests, ready)
    }

    /// Every door's requests pass here, and are timed and traced.
    pub(crate) async fn serve(
        self: &Arc<Self>,
        peer: &Peer,
        mut request: Message,
        check: Option<Check<'_>>,
        outbox: &Arc<Outbox>,
    ) -> Result<Reply, RpcError> {
        let (Peer { caller, client, endpoint, trace }, mut span) = (peer, None);
        if let Some(traces) = &self.traces {
            let (begun, traced) = traces.request(request, trace.as_deref());
            (span, request) = (Some(begun.into()), traced);
        }
        let request = &request;
        let mut timing = self.metrics.call(&endpoint.name, caller, request, span);
        let reply = match (&endpoint.target, held::task_id(request)) {
            // A built-in tool meets the gate as the action that it takes.
            (Target::Builtin, _) => {
                Box::pin(builtin::serve(self, &endpoint.name, caller, client, request, outbox)).await
            }
            (_, Some(id)) => Box::pin(self.serve_task(caller, client, request, &id, outbox)).await,
            (Target::Merged(merge), _) => {
                Box::pin(self.serve_merged(merge, peer, request, check, outbox, &mut timing)).await
            }
            (Target::Server(server), _) => {
                timing.at(server);
                self.serve_at(server, peer, request, check, outbox).await
            }
        };
        timing.finish(&reply);
        reply
    }

    /// Takes a request, under the server's own names, through the gate to that server.
    pub(crate) async fn serve_at(
        self: &Arc<Self>,
        server: &Arc<Server>,
        peer: &Peer,
        request: &Message,
        check: Option<Check<'_>>,
        outbox: &Arc<Outbox>,
    ) -> Result<Reply, RpcError> {
        let Peer { caller, client, .. } = peer;
        let (tool, rules) = (offered_tool(server, request)?, self.gate.rules());
        let action = action(server, request, tool.as_deref());
        let annotations = match tool.as_deref().filter(|_| rules.reads_annotations(|| action.name())) {
            Some(tool) => Box::pin(self.annotations(server, client, tool)).await?,
            None => None,
        };
        let judgement = match self.gate.judge(caller, &action, annotations.as_deref()) {
            Ok(judgement) => judgement,
            Err(denial) => return Ok(held::refusal(client, request, &denial.to_string())),
        };
        match check.filter(|_| tool.is_some()) {
            Some(Check::Mirrors(mirrors)) => Box::pin(check_mirrors(server, peer, request, &mirrors)).await?,
            Some(Check::Schema(mapping, arguments)) => Box::pin(mapping.check(server, client, arguments)).await?,
            None => {}
        }
        let permit = match judgement {
            Judgement::Allow(permit) => permit,
            asking => {
                let ask = Ask { annotations: annotations.as_deref(), ..Ask::new(caller, action, asking.rule()) };
                match Box::pin(self.hold(held::Call { server, client, request, outbox }, ask)).await {
                    Ok(Held::Granted(permit)) => permit,
                    Ok(Held::Answered(reply)) => return Ok(reply),
                    Err(error) => return Ok(held::refusal(client, request, &error.to_string())),
                }
            }
        };
        let reply = call(permit, server, client, request, outbox).await?;
        Ok(if tool.is_some() { reply } else { self.as_configured(server, caller, request, reply) })
    }

    /// A reply as the config changes it: tools that the caller may never use are not listed, and a held call can be a task.
    fn as_configured(&self, server: &Server, caller: &Caller, request: &Message, reply: Reply) -> Reply {
        let (rules, exposure) = (self.gate.rules(), server.exposure());
        let changes = match request.method() {
            "tools/list" => !rules.is_empty() || !exposure.offers_all(),
            method => method == "server/discover" && !rules.is_empty(),
        };
        let response = changes.then(|| Message::parse(reply.text.clone()).ok()).flatten();
        let Some((response, Ok(result))) =
            response.as_ref().map(|response| (response, response.outcome().map(Object::or_empty)))
        else {
            return reply;
        };
        let is_usable = |tool: Item| exposure.offers(&tool.name) && may_ever_use(&rules, caller, server, &tool);
        let usable =
            result.elements("tools").into_iter().filter(|tool| Item::read(List::Tools, tool).is_some_and(is_usable));
        let result = if request.method() == "tools/list" {
            result.edit().set("tools", json::array(usable)).finish()
        } else {
            held::advertise_tasks(&result)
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
                Target::Server(server) => self.notify_server(server, peer, &message).await?,
                Target::Merged(merge) if message.method() == "notifications/roots/list_changed" => {
                    let own = merge.servers().filter(|server| !server.is_shared());
                    let outcomes = join_all(own.map(|server| self.notify_server(server, peer, &message))).await;
                    outcomes.into_iter().collect::<Result<(), _>>()?;
                }
                // Nothing says which server it is for.
                Target::Merged(_) | Target::Builtin => {}
            },
        }
        Ok(())
    }

    async fn notify_server(&self, server: &Server, peer: &Peer, message: &Message) -> Result<(), RpcError> {
        let judgement = self.gate.judge(&peer.caller, &action(server, message, None), None);
        match judgement.map_err(|denial| RpcError::invalid_request(denial.to_string()))? {
            Judgement::Allow(permit) => notify(permit, server, &peer.client, message).await,
            _ => Err(RpcError::invalid_request("a rule asks for approval, which a notification can't wait for")),
        }
    }
}

pub(crate) fn no_such_tool(server: &Server, tool: &str) -> RpcError {
    RpcError::invalid_params(format!("the server \"{}\" offers no tool \"{tool:.100}\"", server.name()))
}

/// The tool that a request calls, if it calls one. It is an error if the config hides that tool.
pub(crate) fn offered_tool<'a>(server: &Server, request: &'a Message) -> Result<Option<Cow<'a, str>>, RpcError> {
    if request.method() != "tools/call" {
        return Ok(None);
    }
    let params = request.params();
    // Some servers would take "Arguments" for what the gate never saw.
    let misspelled = || params.iter().any(|(key, _)| key.to_uppercase() == "ARGUMENTS");
    let name = params.string("name").filter(|_| params.get("arguments").is_some() || !misspelled());
    let name = name.ok_or_else(|| {
        RpcError::invalid_params("tools/call needs the string \"name\", and its arguments under \"arguments\"")
    })?;
    if server.exposure().offers(&name) { Ok(Some(name)) } else { Err(no_such_tool(server, &name)) }
}

fn action<'a>(server: &'a Server, message: &'a Message, tool: Option<&'a str>) -> Action<'a> {
    let (server, params) = (server.name(), message.params());
    match tool {
        Some(tool) => Action::Tool {
            server,
            tool,
            arguments: params.get("arguments").filter(|raw| *raw != "null").unwrap_or("{}"),
        },
        None => Action::Mcp { server, method: message.method(), params: params.text() },
    }
}

fn is_request_only(method: &str) -> bool {
    let families = ["tools/", "resources/", "prompts/", "tasks/", "completion/"];
    families.iter().any(|family| method.starts_with(family)) || Era::Legacy.lacks(method) || Era::Modern.lacks(method)
}

/// Checks the headers that a tool's schema wants. A server that is up but can't list its tools may still be called.
async fn check_mirrors(
    server: &Server,
    peer: &Peer,
    request: &Message,
    mirrors: &[(String, Vec<u8>)],
) -> Result<(), RpcError> {
    let Ok(tools) = server.tools(&peer.client).await? else { return Ok(()) };
    let name = request.subject();
    let tool = tools.iter().find(|tool| Some(tool.name.as_str()) == name.as_deref());
    tool.map_or(Ok(()), |tool| tool.mirrored.check(&request.params(), mirrors))
}
