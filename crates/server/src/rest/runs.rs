//! `/api/v1/runs`: starting, listing and steering runs.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::StatusCode;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use towline_base::Paging;
use towline_gate::{Action, Door};
use towline_identity::Scope;
use towline_runs::{Control, Input, Run, RunRequest};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Answer, Created, Page};
use crate::authenticated::Authenticated;
use crate::body::{Json, Query};
use crate::{Context, Problem, State};

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new()
        .routes(routes!(list_runs, start_run))
        .routes(routes!(get_run))
        .routes(routes!(send_input))
        .routes(routes!(pause_run))
        .routes(routes!(resume_run))
        .routes(routes!(cancel_run))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct RunPath {
    /// The run's id, or a prefix that no other has.
    pub(super) id: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct RunsQuery {
    #[param(inline)]
    state: Option<towline_runs::State>,
}

/// The runs, newest first. A key with the scope `run` alone sees its own.
#[utoipa::path(
    get,
    path = "/api/v1/runs",
    tag = "Runs",
    security(("key" = ["read"])),
    params(RunsQuery, Paging),
    responses((status = OK, description = "One page.", body = Page<Run>))
)]
async fn list_runs(
    context: State,
    caller: Authenticated,
    Query(query): Query<RunsQuery>,
    Query(paging): Query<Paging>,
) -> Answer<Page<Run>> {
    Ok(axum::Json(context.app.runs.list(&caller, query.state, &paging).await?))
}

/// Start a run.
#[utoipa::path(
    post,
    path = "/api/v1/runs",
    tag = "Runs",
    security(("key" = ["run"])),
    request_body = RunRequest,
    responses((
        status = CREATED,
        description = "The run, once its command has started or has failed to, or as `waiting` for approval.",
        body = Run
    ))
)]
async fn start_run(context: State, caller: Authenticated, body: Json<RunRequest>) -> Created<Run> {
    context.app.activity.require(&caller, Scope::Run, || Action::Run { runner: "*".into() })?;
    let request = body.read(&caller, Scope::Run).await?;
    let handle = context.app.runs.start(&caller, request, Door::Direct).await?;
    // The run exists, so the answer names it even if the daemon is shutting down.
    let run = handle.started().await.unwrap_or_else(|_| handle.run());
    Ok((StatusCode::CREATED, axum::Json(run)))
}

/// One run.
#[utoipa::path(
    get,
    path = "/api/v1/runs/{id}",
    tag = "Runs",
    security(("key" = ["read"])),
    params(RunPath),
    responses((status = OK, description = "The run.", body = Run))
)]
async fn get_run(context: State, caller: Authenticated, Path(run): Path<RunPath>) -> Answer<Run> {
    Ok(axum::Json(context.app.runs.get(&caller, &run.id).await?.run()))
}

/// Stop every process of a run. Its time limits stand still.
#[utoipa::path(
    post,
    path = "/api/v1/runs/{id}/pause",
    tag = "Runs",
    security(("key" = ["run"])),
    params(RunPath),
    responses((status = OK, description = "The run, once it is paused.", body = Run))
)]
async fn pause_run(context: State, caller: Authenticated, Path(run): Path<RunPath>) -> Answer<Run> {
    Ok(axum::Json(context.app.runs.control(&caller, &run.id, Control::Pause).await?))
}

/// Let a paused run go on.
#[utoipa::path(
    post,
    path = "/api/v1/runs/{id}/resume",
    tag = "Runs",
    security(("key" = ["run"])),
    params(RunPath),
    responses((status = OK, description = "The run, once it is running.", body = Run))
)]
async fn resume_run(context: State, caller: Authenticated, Path(run): Path<RunPath>) -> Answer<Run> {
    Ok(axum::Json(context.app.runs.control(&caller, &run.id, Control::Resume).await?))
}

/// End every process of a run.
#[utoipa::path(
    post,
    path = "/api/v1/runs/{id}/cancel",
    tag = "Runs",
    security(("key" = ["run"])),
    params(RunPath),
    responses((status = OK, description = "The run, once no process of it is left.", body = Run))
)]
async fn cancel_run(context: State, caller: Authenticated, Path(run): Path<RunPath>) -> Answer<Run> {
    Ok(axum::Json(context.app.runs.control(&caller, &run.id, Control::Cancel).await?))
}

/// Up to 1 MiB for a run's stdin.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct InputRequest {
    /// Makes it safe to send again: an input with an id that the run has had is ignored.
    pub id: Option<String>,
    /// Text.
    pub data: Option<String>,
    /// Any bytes, in place of `data`.
    pub base64: Option<String>,
    /// Closes stdin afterwards.
    pub eof: bool,
}

impl InputRequest {
    fn into_input(self) -> Result<Input, Problem> {
        let data = match (self.data, self.base64) {
            (Some(_), Some(_)) => return Err(Problem::bad_request("give data or base64, not both")),
            (Some(text), None) => text.into_bytes(),
            (None, Some(encoded)) => BASE64_STANDARD
                .decode(encoded)
                .map_err(|error| Problem::bad_request(format!("base64 is not valid: {error}")))?,
            (None, None) => Vec::new(),
        };
        Ok(Input { id: self.id, data, eof: self.eof })
    }
}

/// Write to the stdin of a run that was started with `stdin: true`.
#[utoipa::path(
    post,
    path = "/api/v1/runs/{id}/input",
    tag = "Runs",
    security(("key" = ["run"])),
    params(RunPath),
    request_body = InputRequest,
    responses((status = OK, description = "The run, once the input is in its log.", body = Run))
)]
async fn send_input(
    context: State,
    caller: Authenticated,
    Path(run): Path<RunPath>,
    body: Json<InputRequest>,
) -> Answer<Run> {
    let input = body.read(&caller, Scope::Run).await?.into_input()?;
    Ok(axum::Json(context.app.runs.input(&caller, &run.id, input).await?))
}
