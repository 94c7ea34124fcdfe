//! What monitors ask. The three probes need no key, so they name nothing.

use std::sync::Arc;

use axum::Json;
use axum::http::header::ACCEPT;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use serde::Serialize;
use towline_app::Health;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::authenticated::Authenticated;
use crate::{Context, Problem, State, header_text};

#[derive(Serialize, ToSchema)]
struct Probe {
    status: Health,
}

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new().routes(routes!(health)).routes(routes!(livez)).routes(routes!(readyz)).routes(routes!(metrics))
}

/// Whether every part works.
#[utoipa::path(
    get,
    path = "/health",
    tag = "Monitoring",
    responses((status = OK, description = "`degraded` while a server or the database is failing.", body = Probe))
)]
async fn health(context: State) -> Json<Probe> {
    Json(Probe { status: context.app.monitor.health().await })
}

/// Whether the daemon answers at all.
#[utoipa::path(
    get,
    path = "/livez",
    tag = "Monitoring",
    responses((status = OK, description = "It does.", body = Probe))
)]
async fn livez() -> Json<Probe> {
    Json(Probe { status: Health::Ok })
}

/// Whether the daemon should be sent requests.
#[utoipa::path(
    get,
    path = "/readyz",
    tag = "Monitoring",
    responses((status = OK, description = "It should. Otherwise the answer is 503.", body = Probe))
)]
async fn readyz(context: State) -> Result<Json<Probe>, Problem> {
    if context.unready.is_cancelled() || !context.app.monitor.is_ready().await {
        let detail = "the daemon is shutting down, or its database does not answer";
        return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail));
    }
    Ok(Json(Probe { status: Health::Ok }))
}

/// Prometheus metrics, as OpenMetrics to a client that accepts that.
#[utoipa::path(
    get,
    path = "/metrics",
    tag = "Monitoring",
    security(("key" = ["metrics"])),
    responses((
        status = OK,
        description = "The metrics.",
        content((String = "text/plain"), (String = "application/openmetrics-text"))
    ))
)]
async fn metrics(context: State, caller: Authenticated, headers: HeaderMap) -> Result<impl IntoResponse, Problem> {
    let is_open_metrics = header_text::contains(&headers, ACCEPT, "openmetrics");
    let content_type = if is_open_metrics {
        "application/openmetrics-text; version=1.0.0; charset=utf-8"
    } else {
        "text/plain; version=0.0.4; charset=utf-8"
    };
    let text = context.app.exporter.text(&caller, is_open_metrics).await?.to_string();
    Ok(([("content-type", content_type)], text))
}
