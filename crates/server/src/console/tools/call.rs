//! Calls a tool, and streams what is to be shown of that: any progress, then the result.

use std::time::Instant;

use axum::extract::Path;
use futures_util::{StreamExt, stream};
use maud::{Markup, html};
use towline_wire::{Message, Object, json};

use super::{Choice, form};
use crate::body::Query;
use crate::console::device::{Device, Fields, invalid};
use crate::console::{Reply, show};
use crate::tied::Tied;
use crate::{State, streaming};

/// The most bytes of one block of a result that are shown.
const LONGEST: usize = 1 << 20;

/// Lines of JSON, each the HTML that replaces the one before. The call is cancelled when its connection closes.
pub(super) async fn call(
    context: State,
    device: Device,
    Path(server): Path<String>,
    Query(choice): Query<Choice>,
    fields: Fields,
) -> Reply {
    let (session, began) = (Tied(device.app.clone(), device.app.open_typed(&device)?), Instant::now());
    let (tool, arguments) = (choice.tool.unwrap_or_default(), form::arguments(&fields).map_err(invalid)?);
    let reader = device.app.call_tool(&device.access.caller, &session.1, &server, &tool, arguments)?.into_reader();
    let shown = stream::once(async move {
        let held = reader.is_held().await.then(|| {
            progress(None, html! { "Waiting for approval from another device or " code { "towline approvals" } })
        });
        let rest = reader.into_stream().filter_map(move |event| {
            let message = Message::parse(String::from_utf8_lossy(&event.data).into()).ok();
            std::future::ready(
                message
                    .and_then(|message| if event.is_reply { Some(result(&message, began)) } else { notice(&message) }),
            )
        });
        stream::iter(held).chain(rest)
    });
    let lines = stream::iter([progress(None, html! { "Calling" })]).chain(shown.flatten()).map(move |markup| {
        let _lasts_as_long = &session;
        Ok((json::quote(&markup.into_string()) + "\n").into())
    });
    Ok(streaming::lines(lines, context.closing(&device.access)))
}

fn progress(share: Option<f64>, words: Markup) -> Markup {
    html! { div.card { p { (words) } progress value=[share] aria-label="Progress" {} } }
}

fn notice(message: &Message) -> Option<Markup> {
    let params = Some(message.params()).filter(|_| message.method() == "notifications/progress")?;
    let [done, total] = ["progress", "total"].map(|name| params.get(name).and_then(|raw| raw.parse::<f64>().ok()));
    let words = html! {
        @if let Some(words) = params.string("message") { (show::brief(&words, 500)) " · " }
        (done?) @if let Some(total) = total { " of " (total) }
    };
    Some(progress(total.filter(|total| *total > 0.0).and_then(|total| Some(done? / total)), words))
}

fn result(response: &Message, began: Instant) -> Markup {
    let outcome = response.outcome().map(Object::or_empty);
    let has_failed = outcome.as_ref().map_or(true, |result| result.is_true("isError"));
    html! {
        section.card {
            div.top { h2 { "Result" } small { (show::seconds(began.elapsed().as_secs_f64())) } (show::badge(if has_failed { "error" } else { "ok" })) }
            @match &outcome {
                Err(error) => p.notice.bad { (show::sentence(&error.message)) },
                Ok(result) => {
                    @for it in result.elements("content") { (block(&Object::or_empty(it))) }
                    @if let Some(data) = result.get("structuredContent") { details { summary { "Structured content" } (data_of(data)) } }
                    details { summary { "As JSON" } pre { (show::brief(result.text(), 64 << 10)) } }
                }
            }
        }
    }
}

fn data_of(raw: &str) -> Markup {
    if raw.len() > LONGEST {
        html! { pre { (show::brief(raw, LONGEST)) } }
    } else {
        show::value(raw)
    }
}

fn block(block: &Object) -> Markup {
    let is_json =
        |text: &str| text.starts_with(['{', '[']) && serde_json::from_str::<&serde_json::value::RawValue>(text).is_ok();
    let kind = block
        .string("mimeType")
        .filter(|kind| matches!(&**kind, "image/png" | "image/jpeg" | "image/gif" | "image/webp"));
    html! {
        @match (block.string("text"), kind.zip(block.string("data"))) {
            (Some(text), _) if is_json(&text) => (data_of(text.trim_end())),
            (Some(text), _) => pre { "\n" (show::brief(&text, LONGEST)) },
            (_, Some((kind, data))) => img.picture src={ "data:" (kind) ";base64," (data) } alt="An image from the tool";,
            _ => (show::members(block.iter().map(|(name, raw)| (name, if raw.len() > 64 << 10 { "\"(too long to show)\"" } else { raw })))),
        }
    }
}
