//! Tells an OAuth client where to get a token: the metadata of RFC 9728, and the challenges that point to it.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::{HeaderValue, StatusCode};
use serde::Serialize;
use towline_app::App;
use towline_identity::{Role, Scope};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::{Context, Problem, State, mcp};

pub(crate) const METADATA: &str = "/.well-known/oauth-protected-resource";

pub(crate) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new()
        .routes(routes!(resource_metadata))
        .routes(routes!(mcp_metadata))
        .routes(routes!(server_metadata))
}

#[derive(Serialize, ToSchema)]
struct ResourceMetadata {
    resource: String,
    resource_name: &'static str,
    authorization_servers: Vec<String>,
    /// Each starts with `jwt.scope_prefix`, if that is set.
    scopes_supported: Vec<String>,
    bearer_methods_supported: Vec<&'static str>,
}

type Answer = Result<axum::Json<ResourceMetadata>, Problem>;

fn describe(app: &App, path: &str, role: Role) -> Answer {
    let Some(issuer) = app.config.authorization_server() else {
        return Err(Problem::new(StatusCode::NOT_FOUND, "there is no issuer (jwt.issuer); use a key"));
    };
    Ok(axum::Json(ResourceMetadata {
        resource: app.config.base_url() + path,
        resource_name: "Towline",
        authorization_servers: vec![issuer],
        scopes_supported: role.scopes().into_iter().map(|scope| app.config.scope_at_issuer(scope)).collect(),
        bearer_methods_supported: vec!["header"],
    }))
}

/// Where to get a token for the whole daemon. With no issuer, the answer is 404.
#[utoipa::path(
    get,
    path = "/.well-known/oauth-protected-resource",
    tag = "OAuth",
    responses((status = OK, description = "As RFC 9728 has it.", body = ResourceMetadata))
)]
async fn resource_metadata(context: State) -> Answer {
    describe(&context.app, "", Role::Operator)
}

/// The same for `/mcp`.
#[utoipa::path(
    get,
    path = "/.well-known/oauth-protected-resource/mcp",
    tag = "OAuth",
    responses((status = OK, description = "As RFC 9728 has it.", body = ResourceMetadata))
)]
async fn mcp_metadata(context: State) -> Answer {
    describe(&context.app, "/mcp", Role::Agent)
}

/// The same for one server. It does not tell whether that exists.
#[utoipa::path(
    get,
    path = "/.well-known/oauth-protected-resource/mcp/{server}",
    tag = "OAuth",
    params(("server" = String, Path)),
    responses((status = OK, description = "As RFC 9728 has it.", body = ResourceMetadata))
)]
async fn server_metadata(context: State, Path(server): Path<String>) -> Answer {
    describe(&context.app, &format!("/mcp/{server}"), Role::Agent)
}

/// Why a request must come again with another token.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Challenge {
    NoToken,
    InvalidToken,
    MissingScope(Scope),
}

impl Challenge {
    /// The `WWW-Authenticate` for a request to `path`.
    pub(crate) fn header(self, app: &App, path: &str) -> Option<HeaderValue> {
        let issuer = app.config.authorization_server();
        let is_mcp = mcp::serves(path) && is_safe_to_quote(path);

        let mut header = String::from("Bearer realm=\"towline\"");
        match self {
            Self::NoToken => {}
            Self::InvalidToken => header += ", error=\"invalid_token\"",
            Self::MissingScope(_) => header += ", error=\"insufficient_scope\"",
        }
        let scope = match self {
            Self::MissingScope(scope) => Some(scope),
            _ if is_mcp && issuer.is_some() => Some(Scope::Tools),
            _ => None,
        };
        if let Some(scope) = scope {
            header += &format!(", scope=\"{}\"", app.config.scope_at_issuer(scope));
        }
        if issuer.is_some() {
            let resource = if is_mcp { path.trim_end_matches('/') } else { "" };
            header += &format!(", resource_metadata=\"{}{METADATA}{resource}\"", app.config.base_url());
        }
        HeaderValue::try_from(header).ok()
    }
}

fn is_safe_to_quote(path: &str) -> bool {
    path.len() < 80 && path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/_-.".contains(&byte))
}
