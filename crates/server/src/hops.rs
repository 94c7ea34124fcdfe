//! Requests that belong to another node, and those that come from one.

use std::io;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{ACCEPT, CONNECTION, CONTENT_TYPE, DATE, TRANSFER_ENCODING};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use towline_base::NodeId;
use towline_cluster::{HOP_HEADER, HopError};
use towline_identity::{Access, Refusal};
use towline_wire::{Payload, headers};

use crate::{Context, Problem, body, header_text, mcp};

/// A hop's body may be this large whatever `limits.message` is, so that an input of 1 MiB fits.
const MIN_BODY_LIMIT: usize = 2 << 20;

/// Serves a hop whose seal has been checked.
pub(crate) async fn serve(context: &Arc<Context>, access: &Access, request: Request) -> Result<Response, Problem> {
    let (parts, body) = request.into_parts();
    let limit = context.limits.message.max(MIN_BODY_LIMIT);
    let body = body::read(&parts.headers, body, limit, context.limits.stall).await?;
    let sealed = header_text::get(&parts.headers, HOP_HEADER).unwrap_or_default();
    if !towline_cluster::covers(sealed, &parts.method, &parts.headers, &body) {
        return Err(Refusal::BadToken("it was made for another request".into()).into());
    }
    if mcp::serves(parts.uri.path()) {
        return mcp::handle(context, access, Request::from_parts(parts, body.into())).await;
    }
    let call = serde_json::from_slice(&body)
        .map_err(|error| Problem::bad_request(format!("this node knows no such call: {error}")))?;
    Ok(context.app.nodes.serve(&access.caller, call).await?.into_response())
}

/// Has an MCP request served by the node that holds its session or its parked call. `None` when that is this node, or
/// one that can't be reached: then the request is served here, and learns that what it names is gone.
pub(crate) async fn forward(
    context: &Context,
    access: &Access,
    parts: &Parts,
    body: &[u8],
) -> Result<Option<Response>, Problem> {
    let cluster = &context.app.nodes.cluster;
    let Some(node) = owner(parts, body).map(NodeId::from) else { return Ok(None) };
    if node == cluster.node.id || parts.headers.contains_key(HOP_HEADER) {
        return Ok(None);
    }
    let path = [parts.uri.path(), mcp::tools_mode(&parts.uri)?.query()].concat();
    let target = (parts.method.clone(), path.as_str());
    let passed = passed_headers(&parts.headers);
    let body = Bytes::copy_from_slice(body);
    let mut answer = match cluster.forward(&node, &access.caller, target, passed, body).await {
        Ok(answer) => answer,
        Err(error @ HopError::Unreachable { .. }) => {
            tracing::warn!("a session or a parked call is gone, because {error}");
            return Ok(None);
        }
        Err(error) => {
            return Err(Problem::new(StatusCode::BAD_GATEWAY, format!("the request was passed on, but {error}")));
        }
    };
    let status = answer.status();
    let mut headers = std::mem::take(answer.headers_mut());
    for name in [CONNECTION, DATE, TRANSFER_ENCODING] {
        headers.remove(name);
    }

    let lost = cluster.lost(&node);
    let ended = access.ended();
    let draining = context.draining.clone();
    // A stream with no end of its own would hold this node's shutdown up.
    let is_endless = parts.method == Method::GET;
    let chunks = answer.bytes_stream().map_err(io::Error::other).take_until(async move {
        tokio::select! {
            () = lost => {}
            () = ended => {}
            () = draining.cancelled(), if is_endless => {}
        }
    });
    Ok(Some((status, headers, Body::from_stream(chunks)).into_response()))
}

/// The headers that the other node gets to see.
fn passed_headers(all: &HeaderMap) -> HeaderMap {
    let mut passed = HeaderMap::new();
    for (name, value) in all {
        if is_passed(name) {
            passed.append(name, value.clone());
        }
    }
    passed
}

fn is_passed(name: &HeaderName) -> bool {
    [ACCEPT, CONTENT_TYPE].contains(name)
        || name.as_str().starts_with("mcp-")
        || matches!(
            name.as_str(),
            headers::LAST_EVENT_ID | headers::WORKSPACE | "traceparent" | "tracestate" | "x-request-id"
        )
}

/// The node that made the session or the parked call which a request names.
fn owner(parts: &Parts, body: &[u8]) -> Option<String> {
    if let Some(session) = parts.headers.get(headers::SESSION) {
        return towline_gateway::maker_of(session.to_str().ok()?).map(Into::into);
    }
    // This search spares nearly every stateless request a second copy and parse of its body.
    memchr::memmem::find(body, b"requestState")?;
    let Payload::One(request) = Payload::parse(body.to_vec()).ok()? else { return None };
    let state = request.params().string("requestState")?;
    towline_gateway::maker_of(&state).map(Into::into)
}
