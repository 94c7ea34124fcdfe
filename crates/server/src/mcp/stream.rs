//! An outbox as a stream of server-sent events.

use axum::response::Response;
use futures_util::StreamExt;
use towline_gateway::Reader;
use towline_identity::Access;
use towline_wire::sse;

/// With `prime`, the stream opens with an id to resume from, before there is a message.
pub(super) fn respond(access: &Access, reader: Reader, prime: bool) -> Response {
    let first = match reader.position() {
        Some(id) if prime => sse::frame(Some(&id), None, b""),
        _ => sse::KEEP_ALIVE.into(),
    };
    let frames = reader.into_stream().map(|event| sse::frame(event.id.as_deref(), Some("message"), &event.data));
    crate::streaming::events(first, frames.take_until(access.ended()).boxed())
}
