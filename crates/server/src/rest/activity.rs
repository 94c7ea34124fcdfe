//! `/api/v1/activity`.

use std::sync::Arc;

use axum::Json;
use towline_activity::Item;
use towline_base::Paging;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Answer, Page};
use crate::authenticated::Authenticated;
use crate::body::Query;
use crate::{Context, State};

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new().routes(routes!(list_activity))
}

/// The record of every action that has ended, newest first.
///
/// One request searches only so far, so a page may be short or empty and still have a `next`.
#[utoipa::path(
    get,
    path = "/api/v1/activity",
    tag = "Activity",
    security(("key" = ["read"])),
    params(towline_activity::Query, Paging),
    responses((status = OK, description = "One page.", body = Page<Item>))
)]
async fn list_activity(
    context: State,
    caller: Authenticated,
    Query(query): Query<towline_activity::Query>,
    Query(paging): Query<Paging>,
) -> Answer<Page<Item>> {
    Ok(Json(context.app.activity.list(&caller, &query, &paging).await?))
}
