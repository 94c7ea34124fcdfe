//! An outbox as a stream of server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use towline_gate::Access;
use towline_gateway::Reader;
use towline_wire::sse;

pub(super) const CONTENT_TYPE: &str = "text/event-stream";

/// Clients and proxies give up on a stream that is silent for long.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// With `prime`, the stream opens with an id to resume from, before there is a message.
pub(super) fn respond(access: &Access, reader: Reader, prime: bool) -> Response {
    let first =
        reader.position().filter(|_| prime).map_or(sse::KEEP_ALIVE.into(), |id| sse::frame(Some(&id), None, b""));
    let events = stream::unfold(reader, async |mut reader| {
        let frame = match tokio::time::timeout(KEEP_ALIVE, reader.next()).await {
            Ok(event) => event.map(|event| sse::frame(event.id.as_deref(), Some("message"), &event.data))?,
            Err(_) => sse::KEEP_ALIVE.into(),
        };
        Some((frame, reader))
    });
    let events = events.take_until(access.revoked.clone().cancelled_owned());
    let headers = [("content-type", CONTENT_TYPE), ("cache-control", "no-store"), ("x-accel-buffering", "no")];
    (headers, Body::from_stream(stream::iter([first]).chain(events).map(Ok::<_, Infallible>))).into_response()
}
