//! The revisions with sessions, up to 2025-11-25.

use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use towline_app::Peer;
use towline_gateway::{Answer, Exchange};
use towline_identity::Access;
use towline_wire::{Invalid, Kind, Message, Payload, Revision, RpcError, code, headers};

use super::{McpRequest, accepted, batch, is_initialize, json, refuse, reply_id, stream, text, unanswered};

/// Why a request can't join the session that it names.
enum SessionError<'a> {
    UnsupportedVersion(&'a str),
    MissingId,
    NotFound,
}

impl SessionError<'_> {
    /// Refuses the message with the raw id `id`.
    fn respond(self, id: &str) -> Response {
        match self {
            Self::UnsupportedVersion(version) => refuse(StatusCode::BAD_REQUEST, id, &Revision::unsupported(version)),
            Self::MissingId => {
                let detail = "the Mcp-Session-Id header is missing; send initialize first, or use revision 2026-07-28, \
                              which has no batches or sessions";
                refuse(StatusCode::BAD_REQUEST, id, &RpcError::invalid_request(detail))
            }
            Self::NotFound => {
                let detail = "this session has ended or never was; send initialize again";
                refuse(StatusCode::NOT_FOUND, id, &RpcError::invalid_request(detail))
            }
        }
    }
}

impl McpRequest<'_> {
    pub(super) async fn post_in_session(self, payload: Payload) -> Response {
        let message = match payload {
            Payload::Batch(messages) => return Box::pin(self.post_batch(messages)).await,
            Payload::One(message) if is_initialize(&message) => return Box::pin(self.initialize(message)).await,
            Payload::One(message) => message,
        };
        let peer = match self.rejoin() {
            Ok(peer) => self.traced(peer),
            Err(error) => return error.respond(reply_id(&message)),
        };
        if message.kind() != Kind::Request {
            return accepted(Box::pin(self.context.app.mcp.deliver(&peer, message)).await);
        }
        let prime = takes_priming_event(&peer);
        let exchange = self.context.app.mcp.request(peer, message, None);
        self.answer(exchange, prime).await
    }

    async fn initialize(self, request: Message) -> Response {
        let id = request.id().to_owned();
        match self.context.app.mcp.initialize(self.caller.clone(), self.endpoint, request).await {
            Ok((session, body)) => {
                let mut response = json(StatusCode::OK, body);
                if let Some(session) = session
                    && let Ok(session_id) = HeaderValue::from_str(session.id())
                {
                    response.headers_mut().insert(headers::SESSION, session_id);
                }
                response
            }
            Err(error) if error.code == code::INTERNAL => refuse(StatusCode::SERVICE_UNAVAILABLE, &id, &error),
            Err(error) => refuse(StatusCode::BAD_REQUEST, &id, &error),
        }
    }

    async fn post_batch(&self, messages: Vec<Result<Message, Invalid>>) -> Response {
        let peer = match self.rejoin() {
            Ok(peer) => self.traced(peer),
            Err(error) => return error.respond("null"),
        };
        if peer.session().is_some_and(|session| session.profile().revision > Revision::V2025_03_26) {
            let error = RpcError::invalid_request("only revision 2025-03-26 has batches; send each message on its own");
            return refuse(StatusCode::BAD_REQUEST, "null", &error);
        }
        let mut transport = HttpBatch { access: self.access, peer, is_first: true };
        match batch::start(&self.context.app, messages, &mut transport).await {
            Some(exchange) => self.answer(exchange, false).await,
            None => accepted(Ok(())),
        }
    }

    async fn answer(&self, exchange: Exchange, prime: bool) -> Response {
        match self.await_answer(exchange).await {
            Some(Answer::Whole { body, .. }) => json(StatusCode::OK, body),
            Some(Answer::Stream(reader)) => stream::respond(self.access, reader, prime),
            None => unanswered(),
        }
    }

    /// Serves GET: the stream for what belongs to no request, or the rest of any stream after `Last-Event-ID`.
    pub(super) fn open_stream(&self) -> Response {
        let peer = match self.rejoin() {
            Ok(peer) => peer,
            Err(error) => return error.respond("null"),
        };
        let last_event_id = self.headers.get(headers::LAST_EVENT_ID).map(text);
        let Some(reader) = peer.session().and_then(|session| session.reader(last_event_id)) else {
            let error = RpcError::invalid_request("this Last-Event-ID is unknown, or its stream is no longer kept");
            return refuse(StatusCode::BAD_REQUEST, "null", &error);
        };
        if reader.is_exhausted() {
            // This is how an event stream tells its client not to come back.
            return StatusCode::NO_CONTENT.into_response();
        }
        stream::respond(self.access, reader, takes_priming_event(&peer))
    }

    pub(super) fn end_session(&self) -> Response {
        let peer = match self.rejoin() {
            Ok(peer) => peer,
            Err(error) => return error.respond("null"),
        };
        if let Some(session) = peer.session() {
            self.context.app.mcp.end_session(session);
        }
        StatusCode::OK.into_response()
    }

    /// Finds the client whose session the request names.
    fn rejoin(&self) -> Result<Peer, SessionError<'_>> {
        if let Some(version) = self.version
            && Revision::parse(version).is_none()
        {
            return Err(SessionError::UnsupportedVersion(version));
        }
        let id = self.session_id.ok_or(SessionError::MissingId)?;
        let peer = self.context.app.mcp.rejoin(self.caller.clone(), self.endpoint.clone(), id);
        peer.ok_or(SessionError::NotFound)
    }
}

/// Counts each message of a batch against the caller's rate.
struct HttpBatch<'a> {
    access: &'a Access,
    peer: Peer,
    is_first: bool,
}

impl batch::Transport for HttpBatch<'_> {
    fn admit(&mut self, _: &Message) -> Result<Peer, RpcError> {
        // The edge has counted the first message, as the HTTP request.
        if !self.is_first {
            self.access.spend().map_err(|refusal| RpcError::invalid_request(refusal.to_string()))?;
        }
        self.is_first = false;
        Ok(self.peer.clone())
    }
}

/// Whether a stream may open with an event that has an id and no data. Clients before 2025-11-25 try to parse it.
fn takes_priming_event(peer: &Peer) -> bool {
    peer.session().is_some_and(|session| session.profile().revision >= Revision::V2025_11_25)
}
