//! A run's output: one stream's exact bytes, or both streams in their order.

use std::sync::Arc;

use axum::extract::Path;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use towline_runs::{Piece, Run, Stream, ViewStart, Viewer};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::runs::RunPath;
use crate::authenticated::Authenticated;
use crate::body::Query;
use crate::{Context, Problem, State, streaming};

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new().routes(routes!(get_output)).routes(routes!(get_log))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct OutputQuery {
    /// `stdout`, which is the default, or `stderr`.
    #[param(value_type = Option<String>, pattern = "^std(out|err)$")]
    stream: Option<Stream>,
    /// How many of the stream's bytes to skip.
    offset: Option<u64>,
    /// Goes on until the run ends.
    follow: Option<bool>,
}

/// One stream's exact bytes. If the daemon stops meanwhile, the connection is broken; go on from the offset reached.
#[utoipa::path(
    get,
    path = "/api/v1/runs/{id}/output",
    tag = "Runs",
    security(("key" = ["read"])),
    params(RunPath, OutputQuery),
    responses((status = OK, description = "The bytes.", content_type = "application/octet-stream"))
)]
async fn get_output(
    context: State,
    caller: Authenticated,
    Path(run): Path<RunPath>,
    Query(query): Query<OutputQuery>,
) -> Result<Response, Problem> {
    let from = ViewStart::Offset(query.stream.unwrap_or(Stream::Stdout), query.offset.unwrap_or(0));
    let handle = context.app.runs.output(&caller, &run.id).await?;
    let viewer = handle.view(from, query.follow.unwrap_or(false)).await?;
    let bytes = streaming::output(viewer);
    Ok(streaming::whole_or_broken("application/octet-stream", bytes, context.closing(&caller.access)))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct LogQuery {
    /// Starts after the line with this cursor.
    cursor: Option<String>,
    /// Goes on until the run ends.
    follow: Option<bool>,
}

/// One line of a run's log.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum LogLine {
    Output {
        /// `stdout` or `stderr`.
        #[schema(value_type = String)]
        stream: Stream,
        base64: String,
        cursor: String,
    },
    /// The last line, when the run has ended.
    Ended { run: Box<Run> },
}

/// Both streams in the order in which they were written, as lines of JSON. Blank lines keep it alive.
#[utoipa::path(
    get,
    path = "/api/v1/runs/{id}/log",
    tag = "Runs",
    security(("key" = ["read"])),
    params(RunPath, LogQuery),
    responses((status = OK, description = "The lines.", content_type = "application/x-ndjson", body = LogLine))
)]
async fn get_log(
    context: State,
    caller: Authenticated,
    Path(run): Path<RunPath>,
    Query(query): Query<LogQuery>,
) -> Result<Response, Problem> {
    let from = query.cursor.as_deref().map_or(ViewStart::Start, ViewStart::Cursor);
    let handle = context.app.runs.output(&caller, &run.id).await?;
    let viewer = handle.view(from, query.follow.unwrap_or(false)).await?;
    let lines = streaming::chunks(viewer, log_line);
    Ok(streaming::lines(lines, context.closing(&caller.access)))
}

fn log_line(piece: Piece, viewer: &Viewer) -> Option<Vec<u8>> {
    let line = match piece {
        Piece::Output(stream, bytes) => {
            LogLine::Output { stream, base64: BASE64_STANDARD.encode(bytes), cursor: viewer.cursor() }
        }
        Piece::Ended(run) => LogLine::Ended { run },
        _ => return None,
    };
    Some(format!("{}\n", serde_json::json!(line)).into())
}
