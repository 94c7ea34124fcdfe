//! `/api/v1/audit` and `/api/v1/notifications`.

use std::sync::Arc;

use axum::Json;
use axum::extract::Path;
use towline_base::Paging;
use towline_gate::{AuditCheck, AuditRecord};
use towline_notify::Notification;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Answer, Page};
use crate::authenticated::Authenticated;
use crate::body::Query;
use crate::{Context, State};

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new()
        .routes(routes!(list_audit))
        .routes(routes!(verify_audit))
        .routes(routes!(list_notifications))
        .routes(routes!(retry_notification))
        .routes(routes!(discard_notification))
}

/// The audit log, newest first.
#[utoipa::path(
    get,
    path = "/api/v1/audit",
    tag = "Audit",
    security(("key" = ["admin"])),
    params(Paging),
    responses((status = OK, description = "One page.", body = Page<AuditRecord>))
)]
async fn list_audit(context: State, caller: Authenticated, Query(paging): Query<Paging>) -> Answer<Page<AuditRecord>> {
    Ok(Json(context.app.approvals.audit(&caller, &paging).await?))
}

/// Check the whole chain of hashes.
#[utoipa::path(
    get,
    path = "/api/v1/audit/verify",
    tag = "Audit",
    security(("key" = ["admin"])),
    responses((status = OK, description = "Whether it holds.", body = AuditCheck))
)]
async fn verify_audit(context: State, caller: Authenticated) -> Answer<AuditCheck> {
    Ok(Json(context.app.approvals.verify_audit(&caller).await?))
}

/// The newest 1,000 notifications that are not delivered: those being tried, and the dead letters.
#[utoipa::path(
    get,
    path = "/api/v1/notifications",
    tag = "Notifications",
    security(("key" = ["read"])),
    responses((status = OK, description = "The notifications.", body = Page<Notification>))
)]
async fn list_notifications(context: State, caller: Authenticated) -> Answer<Page<Notification>> {
    Ok(super::single_page(context.app.approvals.notifications(&caller).await?))
}

/// Try a notification again.
#[utoipa::path(
    post,
    path = "/api/v1/notifications/{id}/retry",
    tag = "Notifications",
    security(("key" = ["approve"])),
    params(("id" = String, Path)),
    responses((status = OK, description = "The notification as it was.", body = Notification))
)]
async fn retry_notification(context: State, caller: Authenticated, Path(id): Path<String>) -> Answer<Notification> {
    Ok(Json(context.app.approvals.retry_notification(&caller, &id).await?))
}

/// Give a notification up.
#[utoipa::path(
    post,
    path = "/api/v1/notifications/{id}/discard",
    tag = "Notifications",
    security(("key" = ["approve"])),
    params(("id" = String, Path)),
    responses((status = OK, description = "The notification as it was.", body = Notification))
)]
async fn discard_notification(context: State, caller: Authenticated, Path(id): Path<String>) -> Answer<Notification> {
    Ok(Json(context.app.approvals.discard_notification(&caller, &id).await?))
}
