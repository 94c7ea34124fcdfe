//! Requests that belong to another node, and those that come from one.

use std::io;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{ACCEPT, CONNECTION, CONTENT_TYPE, DATE, TRANSFER_ENCODING};
use axum::http::request::Parts;
use axum::http::{HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use towline_cluster::{HOP_HEADER, HopError};
use towline_gate::Access;
use towline_wire::{Payload, headers};

use crate::{Context, Problem, body, mcp};

/// Serves a hop whose seal has been checked.
pub(crate) async fn serve(context: &Arc<Context>, access: &Access, request: Request) -> Result<Response, Problem> {
    let (parts, body) = request.into_parts();
    // An input of 1 MiB fits, whatever `limits.message` is.
    let body = body::read(&parts.headers, body, context.limits.message.max(2 << 20), context.limits.stall).await?;
    let sealed = parts.headers.get(HOP_HEADER).and_then(|sealed| sealed.to_str().ok()).unwrap_or_default();
    if !towline_cluster::covers(sealed, &parts.method, &parts.headers, &body) {
        return Err(towline_gate::Refusal::BadToken("it was made for another request".into()).into());
    }
    if mcp::serves(parts.uri.path()) {
        return mcp::handle(context, access, Request::from_parts(parts, body.into())).await;
    }
    let call = serde_json::from_slice(&body);
    let call =
        call.map_err(|error| Problem::new(StatusCode::BAD_REQUEST, format!("this node knows no such call: {error}")))?;
    Ok(context.app.serve_node(&access.caller, call).await?.into_response())
}

/// Has an MCP request served by the node that holds its session or its parked call. `None` when that is this node, or
/// one that can't be reached: then the request is served here, and learns that what it names is gone.
pub(crate) async fn forward(
    context: &Context,
    access: &Access,
    parts: &Parts,
    body: &[u8],
) -> Result<Option<Response>, Problem> {
    let cluster = context.app.cluster();
    let Some(node) =
        owner(parts, body).filter(|node| *node != cluster.node.id && !parts.headers.contains_key(HOP_HEADER))
    else {
        return Ok(None);
    };
    let is_passed = |name: &HeaderName| {
        [ACCEPT, CONTENT_TYPE].contains(name)
            || name.as_str().starts_with("mcp-")
            || matches!(name.as_str(), headers::LAST_EVENT_ID | "traceparent" | "tracestate" | "x-request-id")
    };
    let passed =
        parts.headers.iter().filter(|(name, _)| is_passed(name)).map(|(name, value)| (name.clone(), value.clone()));
    let (target, body) = ((parts.method.clone(), parts.uri.path()), Bytes::copy_from_slice(body));
    let mut answer = match cluster.forward(&node, &access.caller, target, passed.collect(), body).await {
        Ok(answer) => answer,
        Err(error @ HopError::Unreachable { .. }) => {
            tracing::warn!("a session or a parked call is gone, because {error}");
            return Ok(None);
        }
        Err(error) => {
            return Err(Problem::new(StatusCode::BAD_GATEWAY, format!("the request was passed on, but {error}")));
        }
    };
    let (status, mut headers) = (answer.status(), std::mem::take(answer.headers_mut()));
    [CONNECTION, DATE, TRANSFER_ENCODING].iter().for_each(|name| drop(headers.remove(name)));
    // A stream with no end of its own would hold this node's shutdown up.
    let (lost, ended, draining) = (cluster.lost(&node), access.ended(), context.draining.clone());
    let is_endless = parts.method == axum::http::Method::GET;
    let chunks = answer.bytes_stream().map_err(io::Error::other).take_until(async move {
        tokio::select! {
            () = lost => {}
            () = ended => {}
            () = draining.cancelled(), if is_endless => {}
        }
    });
    Ok(Some((status, headers, Body::from_stream(chunks)).into_response()))
}

fn owner(parts: &Parts, body: &[u8]) -> Option<String> {
    if let Some(session) = parts.headers.get(headers::SESSION) {
        return towline_gateway::maker_of(session.to_str().ok()?).map(Into::into);
    }
    memchr::memmem::find(body, b"requestState")?;
    let Payload::One(request) = Payload::parse(body.to_vec()).ok()? else { return None };
    towline_gateway::maker_of(&request.params().string("requestState")?).map(Into::into)
}
