//! The executor protocol, which existing clients speak: a WebSocket at `/ws/mcp` (despite its path it is not MCP), and
//! a stream of plain text at `/execute/stream`.

mod messages;
mod session;

use std::sync::Arc;

use axum::extract::Request;
use axum::response::Response;
use futures_util::stream;
use serde::Deserialize;
use towline_gate::Scope;
use towline_runs::{From, Piece, RunRequest};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::body::Json;
use crate::edge::Authenticated;
use crate::{Context, Problem, State, socket, streaming};

pub(crate) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new().routes(routes!(executor_socket)).routes(routes!(execute_stream))
}

/// Run commands over a WebSocket, one at a time.
#[utoipa::path(get, path = "/ws/mcp", tag = "Executor protocol", security(("key" = ["run"])),
    responses((status = SWITCHING_PROTOCOLS, description = "JSON-RPC in text frames, starting with `connected`.")))]
async fn executor_socket(context: State, caller: Authenticated, request: Request) -> Result<Response, Problem> {
    caller.require(Scope::Run).map_err(towline_app::Error::from)?;
    let (app, access) = (context.app.clone(), caller.0.clone());
    socket::accept(&context, &caller.0, request, socket::Traffic::Stream, move |socket| {
        session::serve(app, access, socket)
    })
}

#[derive(Deserialize, ToSchema)]
struct Question {
    /// The command, for the default runner.
    question: String,
}

/// Run a command, as a remote runner does. Closing the connection cancels it.
#[utoipa::path(post, path = "/execute/stream", tag = "Executor protocol", security(("key" = ["run"])), request_body = Question,
    responses((status = OK, description = "Both streams as they come. The body ends cleanly only if the command exits 0.", content_type = "text/plain", body = String)))]
async fn execute_stream(context: State, caller: Authenticated, body: Json<Question>) -> Result<Response, Problem> {
    let (handle, tie) = context
        .app
        .start_run(
            &caller,
            RunRequest { command: body.read(&caller, Scope::Run).await?.question, ..RunRequest::default() },
            towline_app::Door::Tied,
        )
        .await?;
    let chunks = stream::try_unfold((handle.view(From::Start, true).await?, tie), |(mut viewer, tie)| async move {
        loop {
            match viewer.next().await.map_err(|error| error.to_string())? {
                Some(Piece::Output(_, bytes)) => return Ok(Some((bytes, (viewer, tie)))),
                Some(Piece::Ended(run)) if run.exit_code != Some(0) => {
                    return Err(format!("the run {} did not exit 0", run.id));
                }
                Some(_) => {}
                None => return Ok(None),
            }
        }
    });
    let mut response = streaming::whole_or_broken("text/plain; charset=utf-8", chunks, context.closing(&caller.0));
    response
        .headers_mut()
        .extend(handle.run().id.parse().ok().map(|id| (axum::http::HeaderName::from_static("x-run-id"), id)));
    Ok(response)
}
