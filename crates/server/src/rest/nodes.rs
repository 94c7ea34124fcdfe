//! `/api/v1/nodes`.

use std::sync::Arc;

use axum::Json;
use axum::extract::Path;
use towline_cluster::Member;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Answer, Page};
use crate::authenticated::Authenticated;
use crate::{Context, State};

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new().routes(routes!(list_nodes)).routes(routes!(retire_node))
}

/// The daemons that share this one's database.
#[utoipa::path(
    get,
    path = "/api/v1/nodes",
    tag = "Nodes",
    security(("key" = ["read"])),
    responses((status = OK, description = "The nodes.", body = Page<Member>))
)]
async fn list_nodes(context: State, caller: Authenticated) -> Answer<Page<Member>> {
    Ok(super::single_page(context.app.nodes.list(&caller).await?))
}

/// Give an unreachable node up. Its live runs are lost, and its agents move to this node.
#[utoipa::path(
    post,
    path = "/api/v1/nodes/{id}/retire",
    tag = "Nodes",
    security(("key" = ["admin"])),
    params(("id" = String, Path)),
    responses((status = OK, description = "The node.", body = Member))
)]
async fn retire_node(context: State, caller: Authenticated, Path(id): Path<String>) -> Answer<Member> {
    Ok(Json(context.app.nodes.retire(&caller, &id).await?))
}
