//! MCP over Streamable HTTP. One endpoint serves both eras: a request is stateless when its body or its version header
//! says so, and otherwise belongs to a session.

mod batch;
mod session;
pub(crate) mod socket;
mod stateless;
mod stream;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{ACCEPT, ALLOW, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use towline_app::Endpoint;
use towline_gate::Access;
use towline_wire::{Payload, Reply, RpcError, headers};

use crate::streaming::EVENT_STREAM;
use crate::{Context, Problem, body};

pub(crate) fn serves(path: &str) -> bool {
    path == "/mcp" || path.starts_with("/mcp/")
}

/// A server's name holds nothing that needs escaping.
fn server_name(path: &str) -> Option<&str> {
    path.strip_prefix("/mcp/").filter(|name| !name.is_empty())
}

/// One HTTP request to an endpoint.
struct Visit<'a> {
    context: &'a Context,
    access: &'a Access,
    endpoint: Endpoint,
    headers: &'a HeaderMap,
    session_id: Option<&'a str>,
    /// The `MCP-Protocol-Version` header.
    version: Option<&'a str>,
}

static SESSION: HeaderName = HeaderName::from_static(headers::SESSION);
static VERSION: HeaderName = HeaderName::from_static(headers::VERSION);

fn text(value: &HeaderValue) -> &str {
    str::from_utf8(value.as_bytes()).unwrap_or_default()
}

impl Visit<'_> {
    fn traced(&self, mut peer: towline_app::Peer) -> towline_app::Peer {
        peer.trace = self.context.app.traces.as_ref().map(|_| crate::observe::parent(self.headers).into());
        peer
    }

    fn require_accept(&self, kinds: &[&str]) -> Result<(), Problem> {
        if self.headers.get(ACCEPT).is_some_and(|usual| usual == "application/json, text/event-stream") {
            return Ok(());
        }
        let ranges = || self.headers.get_all(ACCEPT).iter().flat_map(|value| text(value).split(','));
        let covers = |range: &str, kind: &str| {
            let range = range.split(';').next().unwrap_or_default().trim();
            range.eq_ignore_ascii_case(kind)
                || range == "*/*"
                || range.strip_suffix('*').is_some_and(|family| kind.starts_with(family))
        };
        if !self.headers.contains_key(ACCEPT) || kinds.iter().all(|kind| ranges().any(|range| covers(range, kind))) {
            return Ok(());
        }
        Err(Problem::new(StatusCode::NOT_ACCEPTABLE, format!("send \"Accept: {}\"", kinds.join(", "))))
    }
}

pub(crate) async fn handle(context: &Context, access: &Access, request: Request) -> Result<Response, Problem> {
    let (parts, body) = request.into_parts();
    let endpoint = context.app.endpoint(&access.caller, server_name(parts.uri.path()))?;
    let body = match parts.method {
        Method::POST => body::read_json(&parts.headers, body, context.limits.message, context.limits.stall).await,
        _ => Ok(Vec::new()),
    };
    if let (true, Ok(body)) = (context.app.cluster().is_shared(), &body)
        && let Some(response) = Box::pin(crate::hops::forward(context, access, &parts, body)).await?
    {
        return Ok(response);
    }
    let (session_id, version) = (parts.headers.get(&SESSION).map(text), parts.headers.get(&VERSION).map(text));
    let visit = Visit { context, access, endpoint, headers: &parts.headers, session_id, version };
    let has_session = || session_id.is_some() && !visit.names_stateless_revision();
    Ok(match parts.method {
        Method::POST => {
            visit.require_accept(&["application/json", EVENT_STREAM])?;
            match Payload::parse(body?) {
                Ok(Payload::One(message)) if visit.is_stateless(&message) => {
                    Box::pin(visit.post_stateless(message)).await
                }
                Ok(payload) => visit.post_in_session(payload).await,
                Err(invalid) => json(StatusCode::BAD_REQUEST, invalid.reply().text),
            }
        }
        Method::GET if has_session() => {
            visit.require_accept(&[EVENT_STREAM])?;
            visit.open_stream()
        }
        Method::DELETE if has_session() => visit.end_session(),
        _ => {
            let detail = "this endpoint speaks Streamable HTTP and WebSocket: POST a message; GET and DELETE need an Mcp-Session-Id";
            let limit = [(headers::MESSAGE_LIMIT, context.limits.message.to_string())];
            ([(ALLOW, "POST, GET, DELETE")], limit, Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail))
                .into_response()
        }
    })
}

fn json(status: StatusCode, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// Refuses the message with the raw id `id`.
fn refuse(status: StatusCode, id: &str, error: &RpcError) -> Response {
    json(status, Reply::error(id, error).text)
}

/// The answer to a notification or a response.
fn accepted(outcome: Result<(), RpcError>) -> Response {
    match outcome {
        Ok(()) => StatusCode::ACCEPTED.into_response(),
        Err(error) if error.code == towline_wire::code::INTERNAL => refuse(StatusCode::BAD_GATEWAY, "null", &error),
        Err(error) => refuse(StatusCode::BAD_REQUEST, "null", &error),
    }
}
