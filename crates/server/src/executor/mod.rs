//! The executor protocol, which existing clients speak: a WebSocket at `/ws/mcp` (despite its path it is not MCP), and
//! a stream of plain text at `/execute/stream`.

mod messages;
mod session;

use std::sync::Arc;

use axum::extract::Request;
use axum::http::HeaderValue;
use axum::response::Response;
use futures_util::{FutureExt, StreamExt, stream};
use serde::Deserialize;
use towline_gate::Action;
use towline_identity::Scope;
use towline_runs::{CancelOnDrop, Piece, RunRequest, ViewStart, Viewer};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::authenticated::Authenticated;
use crate::body::Json;
use crate::socket::{self, Handler, Traffic};
use crate::{Context, Problem, State, streaming};

pub(crate) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new().routes(routes!(executor_socket)).routes(routes!(execute_stream))
}

/// Run commands over a WebSocket, one at a time.
#[utoipa::path(
    get,
    path = "/ws/mcp",
    tag = "Executor protocol",
    security(("key" = ["run"])),
    responses((status = SWITCHING_PROTOCOLS, description = "JSON-RPC in text frames, starting with `connected`."))
)]
async fn executor_socket(context: State, caller: Authenticated, request: Request) -> Result<Response, Problem> {
    context.app.activity.require(&caller, Scope::Run, || Action::Run { runner: "*".into() })?;
    let app = context.app.clone();
    let access = caller.access.clone();
    let handler: Handler = Box::new(|socket| session::serve(app, access, socket).boxed());
    socket::accept(&context, &caller.access, request, Traffic::Stream, handler)
}

#[derive(Deserialize, ToSchema)]
struct Question {
    /// The command, for the default runner.
    question: String,
}

/// Run a command, as a remote runner does. Closing the connection cancels it.
#[utoipa::path(
    post,
    path = "/execute/stream",
    tag = "Executor protocol",
    security(("key" = ["run"])),
    request_body = Question,
    responses((
        status = OK,
        description = "Both streams as they come. The body ends cleanly only if the command exits 0.",
        content_type = "text/plain",
        body = String
    ))
)]
async fn execute_stream(context: State, caller: Authenticated, body: Json<Question>) -> Result<Response, Problem> {
    context.app.activity.require(&caller, Scope::Run, || Action::Run { runner: "*".into() })?;
    let Question { question } = body.read(&caller, Scope::Run).await?;
    let request = RunRequest { command: question, ..RunRequest::default() };
    let (handle, cancel_on_drop) = context.app.runs.start_tied(&caller, request).await?;
    let run = StreamedRun { viewer: handle.view(ViewStart::Start, true).await?, _cancel_on_drop: cancel_on_drop };
    let chunks = stream::try_unfold(run, StreamedRun::next_chunk).boxed();
    let mut response = streaming::whole_or_broken("text/plain; charset=utf-8", chunks, context.closing(&caller.access));
    if let Ok(id) = HeaderValue::from_str(&handle.run().id) {
        response.headers_mut().insert("x-run-id", id);
    }
    Ok(response)
}

/// A run that lasts only as long as its output is being sent.
struct StreamedRun {
    viewer: Viewer,
    _cancel_on_drop: CancelOnDrop,
}

impl StreamedRun {
    async fn next_chunk(mut self) -> Result<Option<(Vec<u8>, Self)>, String> {
        while let Some(piece) = self.viewer.next().await.map_err(|error| error.to_string())? {
            match piece {
                Piece::Output(_, bytes) => return Ok(Some((bytes, self))),
                Piece::Ended(run) if run.exit_code != Some(0) => {
                    return Err(format!("the run {} did not exit 0", run.id));
                }
                _ => {}
            }
        }
        Ok(None)
    }
}
