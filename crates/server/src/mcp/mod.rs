//! MCP over Streamable HTTP. One endpoint serves both eras: a request is stateless when its body or its version header
//! says so, and otherwise belongs to a session.

mod batch;
mod session;
pub(crate) mod socket;
mod stateless;
mod stream;
mod workspace;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{ACCEPT, ALLOW, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use towline_app::{Endpoint, Peer};
use towline_gateway::{Answer, Exchange, ToolsMode};
use towline_identity::{Access, Caller};
use towline_wire::{Kind, Message, Payload, Reply, RpcError, code, headers};

use crate::streaming::EVENT_STREAM;
use crate::{Context, Problem, body, hops, observe};

static SESSION: HeaderName = HeaderName::from_static(headers::SESSION);
static VERSION: HeaderName = HeaderName::from_static(headers::VERSION);

pub(crate) fn serves(path: &str) -> bool {
    path == "/mcp" || path.starts_with("/mcp/")
}

/// A server's name holds nothing that needs escaping.
fn server_name(path: &str) -> Option<&str> {
    path.trim_end_matches('/').strip_prefix("/mcp/")
}

#[derive(serde::Deserialize)]
struct EndpointQuery {
    #[serde(default)]
    tools: ToolsMode,
}

/// Reads the parameter `tools`. Others are ignored.
pub(crate) fn tools_mode(uri: &Uri) -> Result<ToolsMode, Problem> {
    if uri.query().is_none() {
        return Ok(ToolsMode::All);
    }
    match axum::extract::Query::<EndpointQuery>::try_from_uri(uri) {
        Ok(query) => Ok(query.tools),
        Err(_) => {
            Err(Problem::bad_request("the parameter \"tools\" is \"search\" or \"all\", as in /mcp?tools=search"))
        }
    }
}

/// One HTTP request to an endpoint.
struct McpRequest<'a> {
    context: &'a Context,
    access: &'a Access,
    /// The caller of `access`, with the workspace that this request names.
    caller: Arc<Caller>,
    endpoint: Endpoint,
    headers: &'a HeaderMap,
    session_id: Option<&'a str>,
    /// The `MCP-Protocol-Version` header.
    version: Option<&'a str>,
}

pub(crate) async fn handle(context: &Context, access: &Access, request: Request) -> Result<Response, Problem> {
    let (parts, body) = request.into_parts();
    let endpoint = context.app.mcp.endpoint(&access.caller, server_name(parts.uri.path()), tools_mode(&parts.uri)?)?;
    // A fault in the body is reported only after the Accept header has been checked.
    let body = match parts.method {
        Method::POST => body::read_json(&parts.headers, body, context.limits.message, context.limits.stall).await,
        _ => Ok(Vec::new()),
    };
    if context.app.nodes.cluster.is_shared()
        && let Ok(body) = &body
        && let Some(response) = Box::pin(hops::forward(context, access, &parts, body)).await?
    {
        return Ok(response);
    }

    let request = McpRequest {
        context,
        access,
        caller: workspace::caller(access, &parts.headers)?,
        endpoint,
        headers: &parts.headers,
        session_id: parts.headers.get(&SESSION).map(text),
        version: parts.headers.get(&VERSION).map(text),
    };
    match parts.method {
        Method::POST => {
            request.require_accept("application/json")?;
            Ok(match Payload::parse(body?) {
                Ok(Payload::One(message)) if request.is_stateless(&message) => {
                    Box::pin(request.post_stateless(message)).await
                }
                Ok(payload) => request.post_in_session(payload).await,
                Err(invalid) => json(StatusCode::BAD_REQUEST, invalid.reply().text),
            })
        }
        Method::GET if request.has_session() => {
            request.require_accept(EVENT_STREAM)?;
            Ok(request.open_stream())
        }
        Method::DELETE if request.has_session() => Ok(request.end_session()),
        _ => Ok(method_not_allowed(context)),
    }
}

impl McpRequest<'_> {
    fn has_session(&self) -> bool {
        self.session_id.is_some() && !self.names_stateless_revision()
    }

    /// Has the peer's calls join the trace that the request's headers name, if tracing is on.
    fn traced(&self, mut peer: Peer) -> Peer {
        if self.context.app.traces.is_some() {
            peer.trace = Some(observe::parent(self.headers).into());
        }
        peer
    }

    /// Waits for an answer in a form that the client accepts. There is none if the request was cancelled, or if the
    /// caller lost its access meanwhile.
    async fn await_answer(&self, exchange: Exchange) -> Option<Answer> {
        if self.accepts(EVENT_STREAM) {
            return Some(exchange.answer().await);
        }
        tokio::select! {
            answer = Box::pin(exchange.reply_without_stream()) => answer,
            _ = Box::pin(self.access.ended()) => None,
        }
    }

    fn require_accept(&self, media_type: &str) -> Result<(), Problem> {
        if self.accepts(media_type) {
            return Ok(());
        }
        Err(Problem::new(StatusCode::NOT_ACCEPTABLE, format!("send \"Accept: application/json, {EVENT_STREAM}\"")))
    }

    /// A client with no Accept header accepts anything.
    fn accepts(&self, media_type: &str) -> bool {
        if !self.headers.contains_key(ACCEPT) {
            return true;
        }
        let mut ranges = self.headers.get_all(ACCEPT).iter().flat_map(|value| text(value).split(','));
        ranges.any(|range| range_covers(range, media_type))
    }
}

/// Whether one range of an Accept header, such as `text/*;q=0.5`, covers a media type.
fn range_covers(range: &str, media_type: &str) -> bool {
    let range = range.split(';').next().unwrap_or_default().trim();
    range.eq_ignore_ascii_case(media_type)
        || range == "*/*"
        || range.strip_suffix('*').is_some_and(|family| media_type.starts_with(family))
}

fn text(value: &HeaderValue) -> &str {
    str::from_utf8(value.as_bytes()).unwrap_or_default()
}

/// The raw id that an error about `message` carries.
fn reply_id(message: &Message) -> &str {
    if message.kind() == Kind::Request { message.id() } else { "null" }
}

fn is_initialize(message: &Message) -> bool {
    message.kind() == Kind::Request && message.method() == "initialize"
}

fn method_not_allowed(context: &Context) -> Response {
    let detail = "this endpoint speaks Streamable HTTP and WebSocket: POST a message; GET and DELETE need an \
                  Mcp-Session-Id";
    let allow = [(ALLOW, "POST, GET, DELETE")];
    let limit = [(headers::MESSAGE_LIMIT, context.limits.message.to_string())];
    (allow, limit, Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail)).into_response()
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

/// Ends a request that will get no reply, where a stream would simply end.
fn unanswered() -> Response {
    StatusCode::NO_CONTENT.into_response()
}

/// The answer to a notification or a response.
fn accepted(outcome: Result<(), RpcError>) -> Response {
    match outcome {
        Ok(()) => StatusCode::ACCEPTED.into_response(),
        Err(error) if error.code == code::INTERNAL => refuse(StatusCode::BAD_GATEWAY, "null", &error),
        Err(error) => refuse(StatusCode::BAD_REQUEST, "null", &error),
    }
}
