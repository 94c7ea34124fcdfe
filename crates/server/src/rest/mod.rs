//! The REST routes. A route is added through its OpenAPI description, so none can be missing from the document.

mod activity;
mod agents;
mod approvals;
mod audit;
mod events;
mod keys;
mod logins;
mod messages;
mod nodes;
mod output;
mod probes;
mod prps;
mod runs;
mod servers;
mod task_steps;
mod tasks;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse};
use serde::Deserialize;
use serde_json::{Value, json};
use towline_base::Page;
use utoipa::{IntoParams, OpenApi};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use self::output::LogLine;
pub use self::prps::RouteRequest;
pub use self::runs::InputRequest;
use crate::{Context, Problem};

type Answer<T> = Result<axum::Json<T>, Problem>;

/// The answer of a route that makes something.
type Created<T> = Result<(StatusCode, axum::Json<T>), Problem>;

/// A list that is never long enough to need a second page.
fn single_page<T>(items: Vec<T>) -> axum::Json<Page<T>> {
    axum::Json(Page { items, next: None })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Wait {
    /// Seconds to wait, at most 60.
    wait: Option<f64>,
}

impl Wait {
    fn duration(&self) -> Duration {
        let seconds = self.wait.unwrap_or(0.0).min(60.0);
        Duration::try_from_secs_f64(seconds).unwrap_or_default()
    }
}

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Towline",
        description = "Send a key as `Authorization: Bearer TOKEN`. Bodies are JSON, times are RFC 3339, and errors \
                       are RFC 9457 problems. MCP itself is served at `/mcp` and `/mcp/{server}`.",
    ),
    components(schemas(Problem))
)]
struct Api;

fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::with_openapi(Api::openapi())
        .merge(servers::routes())
        .merge(logins::routes())
        .merge(runs::routes())
        .merge(output::routes())
        .merge(agents::routes())
        .merge(messages::routes())
        .merge(tasks::routes())
        .merge(task_steps::routes())
        .merge(prps::routes())
        .merge(events::routes())
        .merge(crate::executor::routes())
        .merge(crate::typed::routes())
        .merge(approvals::routes())
        .merge(activity::routes())
        .merge(audit::routes())
        .merge(keys::routes())
        .merge(nodes::routes())
        .merge(crate::oauth::routes())
        .merge(probes::routes())
        .routes(routes!(openapi))
        .routes(routes!(docs))
}

pub(crate) fn router() -> Router<Arc<Context>> {
    routes().into()
}

static DOCUMENT: LazyLock<Value> = LazyLock::new(document);

fn document() -> Value {
    let mut document = json!(routes().into_openapi());
    document["components"]["securitySchemes"] = json!({"key": {"type": "http", "scheme": "bearer"}});
    add_default_responses(&mut document);
    mark_unsigned(&mut document);
    document
}

/// Says of every operation that it may answer with a problem.
fn add_default_responses(document: &mut Value) {
    let problem = json!({
        "description": "A refusal or a failure.",
        "content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}},
    });
    let Some(paths) = document["paths"].as_object_mut() else { return };
    for path in paths.values_mut() {
        let Some(operations) = path.as_object_mut() else { continue };
        for operation in operations.values_mut() {
            operation["responses"]["default"] = problem.clone();
        }
    }
}

/// The generator gives an unsigned number the format of a signed one, whose range is half as wide.
fn mark_unsigned(schema: &mut Value) {
    if schema["minimum"].is_u64()
        && let Some(format @ ("int32" | "int64")) = schema["format"].as_str()
    {
        schema["format"] = format!("u{format}").into();
    }
    match schema {
        Value::Object(members) => {
            for member in members.values_mut() {
                mark_unsigned(member);
            }
        }
        Value::Array(items) => {
            for item in items {
                mark_unsigned(item);
            }
        }
        _ => {}
    }
}

/// This API's OpenAPI document.
#[utoipa::path(
    get,
    path = "/openapi.json",
    tag = "Documentation",
    responses((status = OK, description = "The document.", body = Object))
)]
async fn openapi() -> impl IntoResponse {
    axum::Json(&*DOCUMENT)
}

/// This API's reference, as a page.
#[utoipa::path(
    get,
    path = "/docs",
    tag = "Documentation",
    responses((status = OK, description = "The page.", content_type = "text/html", body = String))
)]
async fn docs() -> impl IntoResponse {
    let policy = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'";
    let page = crate::docs::page(&DOCUMENT).into_string();
    ([("content-security-policy", policy)], Html(page))
}
