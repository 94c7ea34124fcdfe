//! Tells an OAuth client where to get a token: the metadata of RFC 9728, and the challenges that point to it.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::{HeaderValue, StatusCode};
use serde::Serialize;
use towline_app::App;
use towline_gate::{Role, Scope};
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
    scopes_supported: Vec<Scope>,
    bearer_methods_supported: Vec<&'static str>,
}

type Answer = Result<axum::Json<ResourceMetadata>, Problem>;

fn describe(app: &App, path: &str, role: Role) -> Answer {
    let none = || Problem::new(StatusCode::NOT_FOUND, "there is no issuer (jwt.issuer); use a key");
    Ok(axum::Json(ResourceMetadata {
        resource: app.base_url() + path,
        resource_name: "Towline",
        authorization_servers: vec![app.authorization_server().ok_or_else(none)?],
        scopes_supported: role.scopes().into_iter().collect(),
        bearer_methods_supported: vec!["header"],
    }))
}

/// Where to get a token for the whole daemon. With no issuer, the answer is 404.
#[utoipa::path(get, path = "/.well-known/oauth-protected-resource", tag = "OAuth", responses((status = OK, description = "As RFC 9728 has it.", body = ResourceMetadata)))]
async fn resource_metadata(context: State) -> Answer {
    describe(&context.app, "", Role::Operator)
}

/// The same for `/mcp`.
#[utoipa::path(get, path = "/.well-known/oauth-protected-resource/mcp", tag = "OAuth", responses((status = OK, description = "As RFC 9728 has it.", body = ResourceMetadata)))]
async fn mcp_metadata(context: State) -> Answer {
    describe(&context.app, "/mcp", Role::Agent)
}

/// The same for one server. It does not tell whether that exists.
#[utoipa::path(get, path = "/.well-known/oauth-protected-resource/mcp/{server}", tag = "OAuth", params(("server" = String, Path)),
    responses((status = OK, description = "As RFC 9728 has it.", body = ResourceMetadata)))]
async fn server_metadata(context: State, Path(server): Path<String>) -> Answer {
    describe(&context.app, &format!("/mcp/{server}"), Role::Agent)
}

/// Why a request must come again with another token.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Challenge {
    NoToken,
    InvalidToken,
    Lacks(Scope),
}

impl Challenge {
    /// The `WWW-Authenticate` for a request to `path`.
    pub(crate) fn header(self, app: &App, path: &str) -> Option<HeaderValue> {
        let is_plain =
            path.len() < 80 && path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/_-.".contains(&byte));
        let (path, usual) =
            if mcp::serves(path) && is_plain { (path.trim_end_matches('/'), Some(Scope::Tools)) } else { ("", None) };
        let issuer = app.authorization_server();
        let (error, scope) = match self {
            Self::NoToken => (None, issuer.as_ref().and(usual)),
            Self::InvalidToken => (Some("invalid_token"), issuer.as_ref().and(usual)),
            Self::Lacks(scope) => (Some("insufficient_scope"), Some(scope)),
        };
        let parameters = [
            ("error", error.map(String::from)),
            ("scope", scope.map(|scope| scope.to_string())),
            ("resource_metadata", issuer.map(|_| format!("{}{METADATA}{path}", app.base_url()))),
        ];
        let parameters = parameters.into_iter().filter_map(|(name, value)| Some(format!(", {name}=\"{}\"", value?)));
        HeaderValue::try_from(format!("Bearer realm=\"towline\"{}", String::from_iter(parameters))).ok()
    }
}
