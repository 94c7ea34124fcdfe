//! `/api/v1/prps`.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use towline_app::{Door, NewPrp, Note, Paging, Routed, Written};
use towline_gate::{Approval, Scope};
use towline_prp::{Plan, Status};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Answer, Page};
use crate::body::{Json, Query};
use crate::edge::Authenticated;
use crate::{Context, Problem, State};

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    let router = OpenApiRouter::new().routes(routes!(list_prps, create_prp)).routes(routes!(get_prp));
    router.routes(routes!(add_progress)).routes(routes!(route_prps))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct PrpId {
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
#[utoipa::path(get, path = "/api/v1/prps", tag = "Plans", security(("key" = ["read"])), params(PrpsQuery, Paging),
    responses((status = OK, description = "One page.", body = Page<Plan>)))]
async fn list_prps(
    context: State,
    caller: Authenticated,
    Query(query): Query<PrpsQuery>,
    Query(paging): Query<Paging>,
) -> Answer<Page<Plan>> {
    Ok(axum::Json(context.app.prps(&caller, query.status, &paging).await?))
}

/// One plan.
#[utoipa::path(get, path = "/api/v1/prps/{id}", tag = "Plans", security(("key" = ["read"])), params(PrpId),
    responses((status = OK, description = "The plan.", body = Plan)))]
async fn get_prp(context: State, caller: Authenticated, Path(prp): Path<PrpId>) -> Answer<Plan> {
    Ok(axum::Json(context.app.prp(&caller, &prp.id).await?))
}

/// Create a plan with the next free number.
#[utoipa::path(post, path = "/api/v1/prps", tag = "Plans", security(("key" = ["prps"])), request_body = NewPrp,
    responses((status = CREATED, description = "The plan.", body = Plan),
        (status = ACCEPTED, description = "The approval that it waits for.", body = Approval)))]
async fn create_prp(context: State, caller: Authenticated, body: Json<NewPrp>) -> Result<Response, Problem> {
    Ok(respond(context.app.create_prp(&caller, body.read(&caller, Scope::Prps).await?, Door::Direct).await?))
}

/// Add a progress line.
#[utoipa::path(post, path = "/api/v1/prps/{id}/progress", tag = "Plans", security(("key" = ["prps"])), params(PrpId), request_body = Note,
    responses((status = CREATED, description = "The plan.", body = Plan),
        (status = ACCEPTED, description = "The approval that it waits for.", body = Approval)))]
async fn add_progress(
    context: State,
    caller: Authenticated,
    Path(prp): Path<PrpId>,
    body: Json<Note>,
) -> Result<Response, Problem> {
    Ok(respond(context.app.add_progress(&caller, &prp.id, body.read(&caller, Scope::Prps).await?, Door::Direct).await?))
}

/// Route the open signals that have never been routed, as those of a baseline.
#[utoipa::path(post, path = "/api/v1/prps/route", tag = "Plans", security(("key" = ["prps"])), request_body = RouteRequest,
    responses((status = OK, description = "What was sent to whom.", body = Page<Routed>)))]
async fn route_prps(context: State, caller: Authenticated, body: Json<RouteRequest>) -> Answer<Page<Routed>> {
    let RouteRequest { prp, all } = body.read(&caller, Scope::Prps).await?;
    if prp.is_some() == all {
        return Err(Problem::new(StatusCode::BAD_REQUEST, "give either \"prp\" or \"all\": true"));
    }
    Ok(super::whole(context.app.route_prps(&caller, prp.as_deref()).await?))
}
