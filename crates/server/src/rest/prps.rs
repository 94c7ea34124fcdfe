//! `/api/v1/prps`.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use towline_base::Paging;
use towline_gate::{Action, Approval, Door};
use towline_identity::Scope;
use towline_prp::{NewPrp, Note, Plan, Routed, Status, Written};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Answer, Page};
use crate::authenticated::Authenticated;
use crate::body::{Json, Query};
use crate::{Context, Problem, State};

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new()
        .routes(routes!(list_prps, create_prp))
        .routes(routes!(get_prp))
        .routes(routes!(add_progress))
        .routes(routes!(route_prps))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct PrpPath {
    /// The plan's id, or where several have that its path or the end of it, percent-encoded.
    id: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct PrpsQuery {
    #[param(inline)]
    status: Option<Status>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RouteRequest {
    /// A plan's id or path.
    pub prp: Option<String>,
    /// In its place, for every plan.
    #[serde(default)]
    pub all: bool,
}

fn respond(written: Written) -> Response {
    match written {
        Written::Done(plan) => (StatusCode::CREATED, axum::Json(plan)).into_response(),
        Written::Held(approval) => (StatusCode::ACCEPTED, axum::Json(approval)).into_response(),
    }
}

/// The plans in the watched folders, the most urgent first. The scope `prps` reads them too.
#[utoipa::path(
    get,
    path = "/api/v1/prps",
    tag = "Plans",
    security(("key" = ["read"])),
    params(PrpsQuery, Paging),
    responses((status = OK, description = "One page.", body = Page<Plan>))
)]
async fn list_prps(
    context: State,
    caller: Authenticated,
    Query(query): Query<PrpsQuery>,
    Query(paging): Query<Paging>,
) -> Answer<Page<Plan>> {
    Ok(axum::Json(context.app.plans.list(&caller, query.status, &paging).await?))
}

/// One plan.
#[utoipa::path(
    get,
    path = "/api/v1/prps/{id}",
    tag = "Plans",
    security(("key" = ["read"])),
    params(PrpPath),
    responses((status = OK, description = "The plan.", body = Plan))
)]
async fn get_prp(context: State, caller: Authenticated, Path(prp): Path<PrpPath>) -> Answer<Plan> {
    Ok(axum::Json(context.app.plans.get(&caller, &prp.id).await?))
}

/// Create a plan with the next free number.
#[utoipa::path(
    post,
    path = "/api/v1/prps",
    tag = "Plans",
    security(("key" = ["prps"])),
    request_body = NewPrp,
    responses(
        (status = CREATED, description = "The plan.", body = Plan),
        (status = ACCEPTED, description = "The approval that it waits for.", body = Approval)
    )
)]
async fn create_prp(context: State, caller: Authenticated, body: Json<NewPrp>) -> Result<Response, Problem> {
    context.app.activity.require(&caller, Scope::Prps, || Action::PlanWrite)?;
    let plan = body.read(&caller, Scope::Prps).await?;
    Ok(respond(context.app.plans.create(&caller, plan, Door::Direct).await?))
}

/// Add a progress line.
#[utoipa::path(
    post,
    path = "/api/v1/prps/{id}/progress",
    tag = "Plans",
    security(("key" = ["prps"])),
    params(PrpPath),
    request_body = Note,
    responses(
        (status = CREATED, description = "The plan.", body = Plan),
        (status = ACCEPTED, description = "The approval that it waits for.", body = Approval)
    )
)]
async fn add_progress(
    context: State,
    caller: Authenticated,
    Path(prp): Path<PrpPath>,
    body: Json<Note>,
) -> Result<Response, Problem> {
    context.app.activity.require(&caller, Scope::Prps, || Action::PlanWrite)?;
    let note = body.read(&caller, Scope::Prps).await?;
    Ok(respond(context.app.plans.add_progress(&caller, &prp.id, note, Door::Direct).await?))
}

/// Route the open signals that have never been routed, as those of a baseline.
#[utoipa::path(
    post,
    path = "/api/v1/prps/route",
    tag = "Plans",
    security(("key" = ["prps"])),
    request_body = RouteRequest,
    responses((status = OK, description = "What was sent to whom.", body = Page<Routed>))
)]
async fn route_prps(context: State, caller: Authenticated, body: Json<RouteRequest>) -> Answer<Page<Routed>> {
    let RouteRequest { prp, all } = body.read(&caller, Scope::Prps).await?;
    if !matches!((&prp, all), (Some(_), false) | (None, true)) {
        return Err(Problem::bad_request("give either \"prp\" or \"all\": true"));
    }
    Ok(super::single_page(context.app.plans.route(&caller, prp.as_deref()).await?))
}
