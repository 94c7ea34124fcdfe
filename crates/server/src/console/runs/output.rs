//! A run's output, for `assets/output.js` and as a file. Both streams are in the order in which they were written.

use axum::extract::Path;
use axum::http::header::CONTENT_DISPOSITION;
use axum::response::IntoResponse;
use futures_util::{StreamExt, stream};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;
use towline_runs::{TextPiece, ViewStart};

use crate::body::Query;
use crate::console::Reply;
use crate::console::device::Device;
use crate::{State, streaming};

/// The bytes of a long output that are loaded unless all are asked for.
const TAIL: u64 = 8 << 20;

#[derive(Deserialize)]
pub(super) struct OutputQuery {
    all: Option<String>,
    cursor: Option<String>,
}

pub(super) async fn terminal(device: &Device, id: &str, query: OutputQuery) -> Result<Markup, towline_base::Error> {
    let handle = device.app.runs.output(device, id).await?;
    let from = if query.all.is_none() { handle.cursor_near_end(TAIL).await? } else { None };
    Ok(html! {
        section #terminal aria-label="Output" data-keep data-source={ "/runs/" (id) "/text" } data-from=[&from] {
            div.screen tabindex="0" role="group" aria-label="Lines" { div.extent { div.lines {} } }
            footer {
                span.tally {}
                @if from.is_some() { a href="?all" { "Load from the start" } }
                button type="button" hidden { "Jump to the end" }
            }
        }
    })
}

/// Lines of JSON, each `{text, cursor}`. The body ends cleanly only when the run has.
pub(super) async fn text(
    context: State,
    device: Device,
    Path(id): Path<String>,
    Query(query): Query<OutputQuery>,
) -> Reply {
    let handle = device.app.runs.output(&device, &id).await?;
    let viewer = handle.view_text(query.cursor.as_deref()).await?;
    let lines = stream::try_unfold(viewer, |mut viewer| async move {
        while let Some(piece) = viewer.next().await.map_err(|error| error.to_string())? {
            if let TextPiece::Text(_, text) = piece {
                let line = json!({"text": text, "cursor": viewer.cursor()});
                return Ok(Some((format!("{line}\n").into(), viewer)));
            }
        }
        Ok(None)
    });
    Ok(streaming::lines(lines.boxed(), context.closing(&device.access)))
}

pub(super) async fn download(context: State, device: Device, Path(id): Path<String>) -> Reply {
    let handle = device.app.runs.output(&device, &id).await?;
    let bytes = streaming::output(handle.view(ViewStart::Start, false).await?);
    let name = format!("attachment; filename=\"run-{}.log\"", handle.run().id);
    let body = streaming::whole_or_broken("application/octet-stream", bytes, context.closing(&device.access));
    Ok(([(CONTENT_DISPOSITION, name)], body).into_response())
}
