//! `/api/v1/status`, `/api/v1/reload`, `/api/v1/servers` and `/api/v1/tools`.

use std::sync::Arc;

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use serde::Deserialize;
use towline_app::{Reloaded, Status, ToolList};
use towline_gateway::ServerStatus;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Answer, Page};
use crate::authenticated::Authenticated;
use crate::body::Query;
use crate::{Context, Problem, State};

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new()
        .routes(routes!(get_status))
        .routes(routes!(reload))
        .routes(routes!(list_servers))
        .routes(routes!(get_server))
        .routes(routes!(reconsider_tools))
        .routes(routes!(list_tools))
}

/// The daemon and its parts.
#[utoipa::path(
    get,
    path = "/api/v1/status",
    tag = "Status",
    security(("key" = ["read"])),
    responses((status = OK, description = "The status.", body = Status))
)]
async fn get_status(context: State, caller: Authenticated) -> Answer<Status> {
    Ok(Json(context.app.monitor.status(&caller).await?))
}

/// Read the config again and apply it. One that is not valid changes nothing.
#[utoipa::path(
    post,
    path = "/api/v1/reload",
    tag = "Status",
    security(("key" = ["admin"])),
    responses((status = OK, description = "What changed.", body = Reloaded))
)]
async fn reload(context: State, caller: Authenticated) -> Answer<Reloaded> {
    Ok(Json(context.app.reloader.reload(&caller).await?))
}

/// The configured MCP servers.
#[utoipa::path(
    get,
    path = "/api/v1/servers",
    tag = "Servers",
    security(("key" = ["read"])),
    responses((status = OK, description = "The servers, by name.", body = Page<ServerStatus>))
)]
async fn list_servers(context: State, caller: Authenticated) -> Answer<Page<ServerStatus>> {
    Ok(super::single_page(context.app.servers.list(&caller)?))
}

/// One MCP server.
#[utoipa::path(
    get,
    path = "/api/v1/servers/{name}",
    tag = "Servers",
    security(("key" = ["read"])),
    params(("name" = String, Path)),
    responses((status = OK, description = "The server.", body = ServerStatus))
)]
async fn get_server(context: State, caller: Authenticated, Path(name): Path<String>) -> Answer<ServerStatus> {
    Ok(Json(context.app.servers.get(&caller, &name)?))
}

/// Ask again about a server's changed tools that were rejected.
#[utoipa::path(
    post,
    path = "/api/v1/servers/{name}/reconsider",
    tag = "Servers",
    security(("key" = ["approve"])),
    params(("name" = String, Path)),
    responses((status = NO_CONTENT, description = "An approval for them is in the inbox."))
)]
async fn reconsider_tools(
    context: State,
    caller: Authenticated,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    context.app.pins.reconsider(&caller, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ToolsQuery {
    /// Only this server's tools.
    server: Option<String>,
}

/// The servers' tools. Starts the servers that are idle.
#[utoipa::path(
    get,
    path = "/api/v1/tools",
    tag = "Servers",
    security(("key" = ["tools"])),
    params(ToolsQuery),
    responses((status = OK, description = "The tools, and the servers that could not list theirs.", body = ToolList))
)]
async fn list_tools(context: State, caller: Authenticated, Query(query): Query<ToolsQuery>) -> Answer<ToolList> {
    Ok(Json(context.app.servers.tools(&caller, query.server.as_deref()).await?))
}
