//! `/api/v1/servers/{name}/login` and `/api/v1/logins`.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::StatusCode;
use serde::Deserialize;
use towline_identity::Scope;
use towline_oauth::Login;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Answer, Created};
use crate::authenticated::Authenticated;
use crate::body::Json;
use crate::{Context, Problem, State};

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new().routes(routes!(begin_login, logout)).routes(routes!(get_login)).routes(routes!(finish_login))
}

/// Start to sign in to a remote server. A person then opens the login's `url`.
#[utoipa::path(
    post,
    path = "/api/v1/servers/{name}/login",
    tag = "Servers",
    security(("key" = ["approve"])),
    params(("name" = String, Path)),
    responses((status = CREATED, description = "The login. With client credentials it is done already.", body = Login))
)]
async fn begin_login(context: State, caller: Authenticated, Path(name): Path<String>) -> Created<Login> {
    Ok((StatusCode::CREATED, axum::Json(context.app.logins.begin(&caller, &name).await?)))
}

/// Forget the sign-in to a remote server.
#[utoipa::path(
    delete,
    path = "/api/v1/servers/{name}/login",
    tag = "Servers",
    security(("key" = ["approve"])),
    params(("name" = String, Path)),
    responses((status = NO_CONTENT, description = "Towline has no sign-in to the server."))
)]
async fn logout(context: State, caller: Authenticated, Path(name): Path<String>) -> Result<StatusCode, Problem> {
    context.app.logins.logout(&caller, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// One login. It is kept for 15 minutes.
#[utoipa::path(
    get,
    path = "/api/v1/logins/{id}",
    tag = "Servers",
    security(("key" = ["approve"])),
    params(("id" = String, Path)),
    responses((status = OK, description = "The login.", body = Login))
)]
async fn get_login(context: State, caller: Authenticated, Path(id): Path<String>) -> Answer<Login> {
    Ok(axum::Json(context.app.logins.get(&caller, &id).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct FinishLoginRequest {
    /// The address that the browser ended at.
    url: String,
}

/// Finish a login whose browser could not reach the daemon.
#[utoipa::path(
    post,
    path = "/api/v1/logins/{id}/finish",
    tag = "Servers",
    security(("key" = ["approve"])),
    params(("id" = String, Path)),
    request_body = FinishLoginRequest,
    responses((status = OK, description = "The login, which is done or has failed.", body = Login))
)]
async fn finish_login(
    context: State,
    caller: Authenticated,
    Path(id): Path<String>,
    body: Json<FinishLoginRequest>,
) -> Answer<Login> {
    let request = body.read(&caller, Scope::Approve).await?;
    Ok(axum::Json(context.app.logins.finish(&caller, &id, &request.url).await?))
}
