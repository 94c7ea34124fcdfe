//! `/api/v1/events`.

use std::sync::Arc;

use axum::extract::Request;
use axum::response::Response;
use futures_util::StreamExt;
use serde::Deserialize;
use towline_wire::{headers, sse};
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::authenticated::Authenticated;
use crate::body::Query;
use crate::{Context, Problem, State, header_text, socket, streaming};

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new().routes(routes!(follow_events))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct EventsQuery {
    /// Replays what followed the event with this cursor, or sends `reset` when that is no longer kept.
    after: Option<String>,
}

/// Follow changes, as a WebSocket or as server-sent events.
///
/// Each is `{event, cursor, data}`, where `event` is `run-status`, `server-status`, `agent-status`, `task-status`,
/// `message-update`, `prp-update` or `approval-update`, and `data` is the whole object. `tools-update` has only the name
/// of its `server`.
#[utoipa::path(
    get,
    path = "/api/v1/events",
    tag = "Status",
    security(("key" = ["read"])),
    params(EventsQuery),
    responses(
        (status = OK, description = "The events.", content_type = "text/event-stream", body = String),
        (status = SWITCHING_PROTOCOLS, description = "The same, one to a text frame.")
    )
)]
async fn follow_events(
    context: State,
    caller: Authenticated,
    Query(query): Query<EventsQuery>,
    request: Request,
) -> Result<Response, Problem> {
    // An EventSource that reconnects repeats its first URL, so its header is the later word.
    let resumed = header_text::get(request.headers(), headers::LAST_EVENT_ID);
    let events = context.app.events.follow(&caller, resumed.or(query.after.as_deref())).await?;
    let first = format!("id: {}\n\n", events.cursor());
    let events = events.into_stream();
    if socket::is_upgrade(request.headers()) {
        return socket::push(&context, &caller.access, request, events.map(|event| event.json).boxed());
    }
    let frames = events
        .map(|event| sse::frame(Some(&event.cursor), Some(&event.name), event.json.as_bytes()))
        .take_until(context.closing(&caller.access));
    Ok(streaming::events(first.into(), frames.boxed()))
}
