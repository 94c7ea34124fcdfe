//! MCP messages from any transport, through the gate, to a server.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use towline_gate::{Action, Caller, Permit, Scope};
use towline_gateway::{Client, Exchange, Outbox, Owner, Server, Session};
use towline_wire::{Era, Kind, LogLevel, Message, Profile, Reply, RpcError};

use crate::{App, DEFAULT_SERVER, Error, builtin};

/// What a client connects to.
#[derive(Clone)]
pub struct Endpoint {
    name: Arc<str>,
    /// `None` for Towline's own tools.
    server: Option<Arc<Server>>,
}

impl Endpoint {
    pub(crate) fn new(server: &Arc<Server>) -> Self {
        Self { name: server.name().into(), server: Some(server.clone()) }
    }
}

#[allow(clippy::disallowed_methods, reason = "this is the one way to call a server, and it takes a Permit")]
fn call<'a>(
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
    caller: Arc<Caller>,
    endpoint: Endpoint,
    client: Client,
}

impl Peer {
    pub fn stateless(caller: Arc<Caller>, endpoint: Endpoint, profile: Profile, log_level: Option<LogLevel>) -> Self {
        Self { client: Client::stateless(owner(&caller), profile, log_level), caller, endpoint }
    }

    pub fn session(&self) -> Option<&Arc<Session>> {
        self.client.session()
    }
}

pub(crate) fn owner(caller: &Caller) -> Owner {
    if caller.is_anonymous() { Owner::Anonymous } else { Owner::Named(caller.id.clone()) }
}

/// Ends a session whose client never learned its id.
struct Opening<'a>(&'a App, Option<Arc<Session>>);

impl Drop for Opening<'_> {
    fn drop(&mut self) {
        self.1.take().inspect(|session| self.0.gateway.end_session(session));
    }
}

impl App {
    /// The server `name`, or the default one.
    pub fn endpoint(&self, caller: &Caller, name: Option<&str>) -> Result<Endpoint, Error> {
        if name == Some(builtin::NAME) {
            return Ok(Endpoint { name: builtin::NAME.into(), server: None });
        }
        caller.require(Scope::Tools)?;
        self.endpoints.get(name.unwrap_or(DEFAULT_SERVER)).cloned().ok_or_else(|| self.no_such_server(name))
    }

    pub(crate) fn no_such_server(&self, name: Option<&str>) -> Error {
        let problem =
            name.map_or("there is no default server".into(), |name| format!("there is no server \"{name:.100}\""));
        let names: Vec<_> = self.endpoints.keys().take(20).map(String::as_str).collect();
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
        let peer = Peer { caller, endpoint, client: Client::Session(session) };
        let reply = self.request(peer, request, None).reply().await;
        let (body, error_code) = reply.ok_or_else(|| RpcError::internal("the session ended before it began"))?;
        Ok((opening.1.take_if(|_| error_code.is_none()), body))
    }

    /// The client of the caller's session `id`.
    pub fn rejoin(&self, caller: Arc<Caller>, endpoint: Endpoint, id: &str) -> Option<Peer> {
        let session = self.gateway.session(id, &owner(&caller), &endpoint.name)?;
        Some(Peer { caller, endpoint, client: Client::Session(session) })
    }

    pub fn end_session(&self, session: &Session) {
        self.gateway.end_session(session);
    }

    /// Starts on a request. `mirrors` are the `Mcp-Param-*` headers, on a transport that must have them.
    pub fn request(
        self: &Arc<Self>,
        peer: Peer,
        request: Message,
        mirrors: Option<Vec<(String, Vec<u8>)>>,
    ) -> Exchange {
        let (app, client) = (self.clone(), peer.client.clone());
        self.gateway.exchange(&client, request.id().into(), async move |outbox| {
            let mut timing = app.metrics.call(&peer.endpoint.name, request.method(), Instant::now());
            let reply = app.serve(&peer, &request, mirrors, &outbox).await;
            timing.finish(reply.as_ref().is_ok_and(|reply| reply.error_code.is_none()));
            reply
        })
    }

    /// Joins the requests of a batch, and the replies that are `ready`, into one exchange.
    pub fn batch(&self, peer: &Peer, requests: Vec<Exchange>, ready: Vec<Reply>) -> Exchange {
        self.gateway.batch(&peer.client, requests, ready)
    }

    async fn serve(
        self: &Arc<Self>,
        peer: &Peer,
        request: &Message,
        mirrors: Option<Vec<(String, Vec<u8>)>>,
        outbox: &Arc<Outbox>,
    ) -> Result<Reply, RpcError> {
        // A built-in tool meets the gate as the action that it takes.
        let Some(server) = &peer.endpoint.server else {
            return Box::pin(builtin::serve(self, &peer.caller, &peer.client, request)).await;
        };
        let permit = self.admit(peer, request).await?;
        if let Some(mirrors) = mirrors.filter(|_| request.method() == "tools/call") {
            Box::pin(check_mirrors(server, peer, request, &mirrors)).await?;
        }
        call(permit, server, &peer.client, request, outbox).await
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
            _ => {
                if let Some(server) = &peer.endpoint.server {
                    notify(self.admit(peer, &message).await?, server, &peer.client, &message).await?;
                }
            }
        }
        Ok(())
    }

    async fn admit(&self, peer: &Peer, message: &Message) -> Result<Permit, RpcError> {
        let (server, params) = (&*peer.endpoint.name, message.params());
        let tool = (message.method() == "tools/call").then(|| params.string("name"));
        let action = match &tool {
            Some(Some(tool)) => Action::Tool { server, tool, arguments: params.get("arguments").unwrap_or("{}") },
            Some(None) => return Err(RpcError::invalid_params("tools/call needs the string \"name\"")),
            None => Action::Mcp { server, method: message.method(), params: params.text() },
        };
        self.gate.admit(&peer.caller, &action).await.map_err(|denial| RpcError::invalid_request(denial.to_string()))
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
