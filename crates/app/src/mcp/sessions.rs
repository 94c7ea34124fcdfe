//! Endpoints, and the sessions that clients have at them.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use towline_base::Error;
use towline_gate::{Action, Attempt};
use towline_gateway::{Client, Gateway, Merge, Server, Session, ToolsMode};
use towline_identity::{Caller, Scope, agent_of};
use towline_wire::{LogLevel, Message, Profile, Revision, RpcError};

use super::Mcp;
use crate::servers::owner;
use crate::{Parent, builtin};

/// The name of the merged endpoint, in sessions and metrics.
static MERGED: LazyLock<Arc<str>> = LazyLock::new(|| "*".into());

/// What a client connects to, as the config has it at the moment.
#[derive(Clone)]
pub struct Endpoint {
    /// A session stays with this name, whatever it comes to stand for.
    pub(super) name: Arc<str>,
    pub(super) target: Target,
    pub(super) mode: ToolsMode,
}

#[derive(Clone)]
pub(super) enum Target {
    Builtin,
    Server(Arc<Server>),
    Merged(Arc<Merge>),
}

impl Endpoint {
    fn of(server: Arc<Server>) -> Self {
        Self { name: server.label().clone(), target: Target::Server(server), mode: ToolsMode::All }
    }
}

/// A caller's MCP client at an endpoint.
#[derive(Clone)]
pub struct Peer {
    pub(crate) caller: Arc<Caller>,
    pub(super) endpoint: Endpoint,
    pub(crate) client: Client,
    /// While traces are sent, this comes from the headers of the request at hand.
    pub trace: Option<Box<Parent>>,
}

impl Peer {
    /// Gives the caller the name of its client.
    fn new(mut caller: Arc<Caller>, endpoint: Endpoint, client: Client) -> Self {
        if let Some(name) = client.profile().name() {
            Arc::make_mut(&mut caller).origin.name_client(&name);
        }
        Self { caller, endpoint, client, trace: None }
    }

    pub fn stateless(caller: Arc<Caller>, endpoint: Endpoint, profile: Profile, log_level: Option<LogLevel>) -> Self {
        let client = Client::stateless(owner(&caller), profile, log_level);
        Self::new(caller, endpoint, client)
    }

    pub(crate) fn at_server(caller: Arc<Caller>, server: Arc<Server>, session: Arc<Session>) -> Self {
        Self { caller, endpoint: Endpoint::of(server), client: Client::Session(session), trace: None }
    }

    pub fn session(&self) -> Option<&Arc<Session>> {
        self.client.session()
    }
}

/// Ends a session whose client never learned its id.
struct Opening<'a> {
    gateway: &'a Gateway,
    session: Option<Arc<Session>>,
}

impl Drop for Opening<'_> {
    fn drop(&mut self) {
        if let Some(session) = &self.session {
            self.gateway.end_session(session);
        }
    }
}

impl Mcp {
    /// Finds the endpoint of the server `name`, or with none that of all servers as one.
    pub fn endpoint(&self, caller: &Caller, name: Option<&str>, mode: ToolsMode) -> Result<Endpoint, Error> {
        if name.is_some() && mode == ToolsMode::Search {
            return Err(Error::Invalid(
                "search covers all servers; use /mcp?tools=search, with no server's name".into(),
            ));
        }
        if let Some(name) = name
            && builtin::NAMES.contains(&name)
        {
            return Ok(Endpoint { name: name.into(), target: Target::Builtin, mode });
        }
        let connecting = || Action::Mcp { server: name.unwrap_or("*").into(), method: "connect".into() };
        self.gate.require_scope(caller, Scope::Tools, connecting)?;
        if let Some(name) = name {
            if let Err(denial) = self.gate.require_server(caller, name) {
                return Err(self.gate.refuse(Attempt::new(caller, &connecting(), "{}"), denial).into());
            }
            return self.servers.find(name).map(Endpoint::of);
        }
        let merge = self.gateway.merge();
        let target = match merge.sole() {
            Some(server) if mode == ToolsMode::All && self.gate.require_server(caller, server.name()).is_ok() => {
                Target::Server(server.clone())
            }
            _ => Target::Merged(merge),
        };
        Ok(Endpoint { name: MERGED.clone(), target, mode })
    }

    /// Answers `initialize`. There is a session only if the answer is a result.
    pub async fn initialize(
        self: &Arc<Self>,
        caller: Arc<Caller>,
        endpoint: Endpoint,
        request: Message,
    ) -> Result<(Option<Arc<Session>>, Bytes), RpcError> {
        let session = self.gateway.open_session(owner(&caller), &endpoint.name, Profile::from_initialize(&request)?)?;
        let mut opening = Opening { gateway: &self.gateway, session: Some(session.clone()) };
        if endpoint.name == *MERGED {
            self.gateway.merge().follow(&session, endpoint.mode);
        }
        let peer = Peer::new(caller, endpoint, Client::Session(session));
        let reply = self.request(peer, request, None).reply().await;
        let (body, error_code) = reply.ok_or_else(|| RpcError::internal("the session ended before it began"))?;
        let session = if error_code.is_none() { opening.session.take() } else { None };
        Ok((session, body))
    }

    /// Finds the client of the caller's session `id`.
    pub fn rejoin(&self, caller: Arc<Caller>, endpoint: Endpoint, id: &str) -> Option<Peer> {
        let session = self.gateway.session(id, &owner(&caller), &endpoint.name);
        let session = session.or_else(|| self.revive(&caller, &endpoint, id))?;
        Some(Peer::new(caller, endpoint, Client::Session(session)))
    }

    /// An agent outlives the daemon, and few of their MCP clients open another session when theirs is gone. What it had
    /// declared is not known any more, so it counts as having offered nothing.
    fn revive(&self, caller: &Caller, endpoint: &Endpoint, id: &str) -> Option<Arc<Session>> {
        agent_of(&caller.name)?;
        let profile = Profile { info: None, ..Profile::towline(Revision::V2025_06_18) };
        let session = self.gateway.revive_session(id, owner(caller), &endpoint.name, profile)?;
        if endpoint.name == *MERGED {
            self.gateway.merge().follow(&session, endpoint.mode);
        }
        Some(session)
    }

    pub fn end_session(&self, session: &Session) {
        self.gateway.end_session(session);
    }
}
