//! Calls a tool, and streams what is to be shown of that: any progress, then the result.

use std::time::Instant;

use axum::extract::Path;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, future};
use maud::{Markup, html};
use towline_gateway::{Event, Reader};
use towline_wire::{Message, Object, json};

use super::{ToolQuery, form};
use crate::body::Query;
use crate::console::device::{Device, Fields};
use crate::console::{Reply, show};
use crate::session_guard::SessionGuard;
use crate::{Problem, State, streaming};

/// This many bytes of one block of a result are shown.
const MAX_BLOCK: usize = 1 << 20;
/// This many bytes are shown of a result as JSON, and of each member of a block that is neither text nor an image.
const MAX_RAW: usize = 64 << 10;

/// Lines of JSON, each the HTML that replaces the one before. The call is cancelled when its connection closes.
pub(super) async fn call(
    context: State,
    device: Device,
    Path(server): Path<String>,
    Query(query): Query<ToolQuery>,
    fields: Fields,
) -> Reply {
    let guard = SessionGuard::new(device.app.clone(), device.app.typed.open(&device)?);
    let began = Instant::now();
    let tool = query.tool.unwrap_or_default();
    let arguments = form::arguments(&fields).map_err(Problem::bad_request)?;
    let exchange = device.app.typed.call_tool(&device.access.caller, guard.session(), &server, &tool, arguments)?;

    let calling = progress_card(None, html! { "Calling" });
    let later = updates(exchange.into_reader(), began).flatten_stream();
    let lines = stream::iter([calling]).chain(later).map(move |card| {
        // The stream owns the session, so that both end together.
        let _guard = &guard;
        Ok(format!("{}\n", json::quote(&card.into_string())).into())
    });
    Ok(streaming::lines(lines.boxed(), context.closing(&device.access)))
}

/// A card for each thing that happens to a call.
async fn updates(reader: Reader, began: Instant) -> BoxStream<'static, Markup> {
    let mut held = None;
    if reader.is_held().await {
        let words = html! { "Waiting for approval from another device or " code { "towline approvals" } };
        held = Some(progress_card(None, words));
    }
    let rest = reader.into_stream().filter_map(move |event| future::ready(event_card(&event, began)));
    stream::iter(held).chain(rest).boxed()
}

fn event_card(event: &Event, began: Instant) -> Option<Markup> {
    let message = Message::parse(String::from_utf8_lossy(&event.data).into()).ok()?;
    if event.is_reply {
        Some(result_card(&message, began))
    } else if message.method() == "notifications/progress" {
        reported_progress(&message.params())
    } else {
        None
    }
}

fn progress_card(fraction: Option<f64>, words: Markup) -> Markup {
    html! {
        div.card {
            p { (words) }
            progress value=[fraction] aria-label="Progress" {}
        }
    }
}

fn reported_progress(params: &Object) -> Option<Markup> {
    let done: f64 = params.get("progress")?.parse().ok()?;
    let total: Option<f64> = params.get("total").and_then(|raw| raw.parse().ok());
    let fraction = match total {
        Some(total) if total > 0.0 => Some(done / total),
        _ => None,
    };
    let words = html! {
        @if let Some(message) = params.string("message") { (show::brief(&message, 500)) " · " }
        (done)
        @if let Some(total) = total { " of " (total) }
    };
    Some(progress_card(fraction, words))
}

fn result_card(response: &Message, began: Instant) -> Markup {
    let outcome = response.outcome().map(Object::or_empty);
    let state = match &outcome {
        Ok(result) if !result.is_true("isError") => "ok",
        _ => "error",
    };
    html! {
        section.card {
            div.top {
                h2 { "Result" }
                small { (show::seconds(began.elapsed().as_secs_f64())) }
                (show::badge(state))
            }
            @match &outcome {
                Err(error) => p.notice.bad { (show::sentence(&error.message)) },
                Ok(result) => {
                    @for block in result.elements("content") { (content_block(&Object::or_empty(block))) }
                    @if let Some(data) = result.get("structuredContent") {
                        details { summary { "Structured content" } (json_value(data)) }
                    }
                    details { summary { "As JSON" } pre { (show::brief(result.text(), MAX_RAW)) } }
                }
            }
        }
    }
}

fn json_value(raw: &str) -> Markup {
    if raw.len() > MAX_BLOCK {
        return html! { pre { (show::brief(raw, MAX_BLOCK)) } };
    }
    show::value(raw)
}

fn content_block(block: &Object) -> Markup {
    if let Some(text) = block.string("text") {
        if text.starts_with(['{', '[']) && show::is_json(&text) {
            return json_value(text.trim_end());
        }
        return html! { pre { "\n" (show::brief(&text, MAX_BLOCK)) } };
    }
    if let Some(media_type) = block.string("mimeType")
        && matches!(media_type.as_ref(), "image/png" | "image/jpeg" | "image/gif" | "image/webp")
        && let Some(data) = block.string("data")
    {
        return html! { img.picture src={ "data:" (media_type) ";base64," (data) } alt="An image from the tool"; };
    }
    let members = block.iter().map(|(name, raw)| {
        let shown = if raw.len() > MAX_RAW { "\"(too long to show)\"" } else { raw };
        (name, shown)
    });
    show::members(members)
}
