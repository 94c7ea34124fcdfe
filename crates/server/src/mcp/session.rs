//! The revisions with sessions, up to 2025-11-25.

use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use towline_app::Peer;
use towline_gate::Access;
use towline_gateway::{Answer, Exchange};
use towline_wire::{Invalid, Kind, Message, Payload, Revision, RpcError, headers};

use super::{Visit, accepted, batch, json, refuse, stream};

impl Visit<'_> {
    pub(super) async fn post_in_session(self, payload: Payload) -> Response {
        let id = match payload {
            Payload::One(message) if message.kind() == Kind::Request && message.method() == "initialize" => {
                return Box::pin(self.initialize(message)).await;
            }
            Payload::One(ref message) if message.kind() == Kind::Request => message.id(),
            _ => "null",
        };
        let peer = match self.rejoin() {
            Ok(peer) => self.traced(peer),
            Err((status, error)) => return refuse(status, id, &error),
        };
        match payload {
            Payload::One(request) if request.kind() == Kind::Request => {
                answer(self.access, primes(&peer), self.context.app.request(peer, request, None)).await
            }
            Payload::One(message) => accepted(Box::pin(self.context.app.deliver(&peer, message)).await),
            Payload::Batch(messages) => Box::pin(self.batch(peer, messages)).await,
        }
    }

    async fn initialize(self, request: Message) -> Response {
        let id = request.id().to_owned();
        match self.context.app.initialize(self.access.caller.clone(), self.endpoint, request).await {
            Ok((session, body)) => {
                let mut response = json(StatusCode::OK, body);
                if let Some(id) = session.and_then(|session| HeaderValue::from_str(session.id()).ok()) {
                    response.headers_mut().insert(headers::SESSION, id);
                }
                response
            }
            Err(error) if error.code == towline_wire::code::INTERNAL => {
                refuse(StatusCode::SERVICE_UNAVAILABLE, &id, &error)
            }
            Err(error) => refuse(StatusCode::BAD_REQUEST, &id, &error),
        }
    }

    async fn batch(&self, peer: Peer, messages: Vec<Result<Message, Invalid>>) -> Response {
        let app = &self.context.app;
        if peer.session().is_some_and(|session| session.profile().revision > Revision::V2025_03_26) {
            let error = RpcError::invalid_request("only revision 2025-03-26 has batches; send each message on its own");
            return refuse(StatusCode::BAD_REQUEST, "null", &error);
        }
        // The edge has counted the first.
        let mut first = true;
        let admit = |_: &_| match std::mem::take(&mut first) {
            true => Ok(peer.clone()),
            false => self.access.spend().map(|()| peer.clone()).map_err(|it| RpcError::invalid_request(it.to_string())),
        };
        match batch::start(app, messages, admit, |_, _, _| {}).await {
            Some(exchange) => answer(self.access, false, exchange).await,
            None => accepted(Ok(())),
        }
    }

    /// Serves GET: the stream for what belongs to no request, or the rest of any stream after `Last-Event-ID`.
    pub(super) fn open_stream(&self) -> Response {
        let peer = match self.rejoin() {
            Ok(peer) => peer,
            Err((status, error)) => return refuse(status, "null", &error),
        };
        match peer
            .session()
            .and_then(|session| session.reader(self.headers.get(headers::LAST_EVENT_ID).map(super::text)))
        {
            // This is how an event stream tells its client not to come back.
            Some(reader) if reader.is_exhausted() => StatusCode::NO_CONTENT.into_response(),
            Some(reader) => stream::respond(self.access, reader, primes(&peer)),
            None => {
                let error = RpcError::invalid_request("this Last-Event-ID is unknown, or its stream is no longer kept");
                refuse(StatusCode::BAD_REQUEST, "null", &error)
            }
        }
    }

    pub(super) fn end_session(&self) -> Response {
        match self.rejoin() {
            Ok(peer) => {
                peer.session().inspect(|session| self.context.app.end_session(session));
                StatusCode::OK.into_response()
            }
            Err((status, error)) => refuse(status, "null", &error),
        }
    }

    fn rejoin(&self) -> Result<Peer, (StatusCode, RpcError)> {
        if let Some(version) = self.version.filter(|version| Revision::parse(version).is_none()) {
            return Err((StatusCode::BAD_REQUEST, Revision::unsupported(version)));
        }
        let missing = "the Mcp-Session-Id header is missing; send initialize first, or use revision 2026-07-28, which has no batches or sessions";
        let id = self.session_id.ok_or_else(|| (StatusCode::BAD_REQUEST, RpcError::invalid_request(missing)))?;
        let peer = self.context.app.rejoin(self.access.caller.clone(), self.endpoint.clone(), id);
        peer.ok_or_else(|| {
            (
                StatusCode::NOT_FOUND,
                RpcError::invalid_request("this session has ended or never was; send initialize again"),
            )
        })
    }
}

/// Whether a stream may open with an event that has an id and no data. Clients before 2025-11-25 try to parse it.
fn primes(peer: &Peer) -> bool {
    peer.session().is_some_and(|session| session.profile().revision >= Revision::V2025_11_25)
}

async fn answer(access: &Access, prime: bool, exchange: Exchange) -> Response {
    match exchange.answer().await {
        Answer::Whole { body, .. } => json(StatusCode::OK, body),
        Answer::Stream(reader) => stream::respond(access, reader, prime),
    }
}
