//! `/api/v1/keys` and `/api/v1/pairings`.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::StatusCode;
use towline_app::{CreatedKey, KeyRequest, Pairing, PairingRequest, RotationRequest};
use towline_identity::{Key, Scope};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Answer, Created, Page};
use crate::authenticated::Authenticated;
use crate::body::Json;
use crate::{Context, State};

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new()
        .routes(routes!(list_keys, create_key))
        .routes(routes!(get_key, revoke_key))
        .routes(routes!(rotate_key))
        .routes(routes!(create_pairing))
}

/// The keys that are not revoked.
#[utoipa::path(
    get,
    path = "/api/v1/keys",
    tag = "Keys",
    security(("key" = ["admin"])),
    responses((status = OK, description = "The keys, by name.", body = Page<Key>))
)]
async fn list_keys(context: State, caller: Authenticated) -> Answer<Page<Key>> {
    Ok(super::single_page(context.app.keys.list(&caller)?))
}

/// Create a key.
#[utoipa::path(
    post,
    path = "/api/v1/keys",
    tag = "Keys",
    security(("key" = ["admin"])),
    request_body = KeyRequest,
    responses((status = CREATED, description = "The key, with its token.", body = CreatedKey))
)]
async fn create_key(context: State, caller: Authenticated, body: Json<KeyRequest>) -> Created<CreatedKey> {
    let request = body.read(&caller, Scope::Admin).await?;
    let key = context.app.keys.create(&caller, request).await?;
    Ok((StatusCode::CREATED, axum::Json(key)))
}

/// One key.
#[utoipa::path(
    get,
    path = "/api/v1/keys/{name}",
    tag = "Keys",
    security(("key" = ["admin"])),
    params(("name" = String, Path)),
    responses((status = OK, description = "The key.", body = Key))
)]
async fn get_key(context: State, caller: Authenticated, Path(name): Path<String>) -> Answer<Key> {
    Ok(axum::Json(context.app.keys.get(&caller, &name)?))
}

/// Revoke a key, and end its sessions.
#[utoipa::path(
    delete,
    path = "/api/v1/keys/{name}",
    tag = "Keys",
    security(("key" = ["admin"])),
    params(("name" = String, Path)),
    responses((status = OK, description = "The key as it was.", body = Key))
)]
async fn revoke_key(context: State, caller: Authenticated, Path(name): Path<String>) -> Answer<Key> {
    Ok(axum::Json(context.app.keys.revoke(&caller, &name).await?))
}

/// Give a key a new token. The old one works for a while more.
#[utoipa::path(
    post,
    path = "/api/v1/keys/{name}/rotate",
    tag = "Keys",
    security(("key" = ["admin"])),
    params(("name" = String, Path)),
    request_body = RotationRequest,
    responses((status = OK, description = "The key, with its new token.", body = CreatedKey))
)]
async fn rotate_key(
    context: State,
    caller: Authenticated,
    Path(name): Path<String>,
    body: Json<RotationRequest>,
) -> Answer<CreatedKey> {
    let request = body.read(&caller, Scope::Admin).await?;
    Ok(axum::Json(context.app.keys.rotate(&caller, &name, request).await?))
}

/// Make a one-time link that signs a browser in to the console, under a key of its own.
#[utoipa::path(
    post,
    path = "/api/v1/pairings",
    tag = "Keys",
    security(("key" = ["admin"])),
    request_body = PairingRequest,
    responses((status = CREATED, description = "The link, which is shown this once.", body = Pairing))
)]
async fn create_pairing(context: State, caller: Authenticated, body: Json<PairingRequest>) -> Created<Pairing> {
    let request = body.read(&caller, Scope::Admin).await?;
    let pairing = context.app.devices.pair(&caller, request).await?;
    Ok((StatusCode::CREATED, axum::Json(pairing)))
}
