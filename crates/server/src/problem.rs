//! Refusals and failures. Handlers return a `Problem`, and the edge alone gives it its form on the wire: RFC 9457, or a
//! JSON-RPC error where an MCP client is listening.

use axum::body::Body;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use towline_app::Error;
use towline_gate::{Denial, Refusal};
use towline_wire::{Reply, RpcError, code};
use utoipa::ToSchema;

use crate::oauth::Challenge;

/// The header of a refusal by a daemon that is shutting down. Nothing was done, so the request can go to the next.
pub const DRAINING: &str = "x-towline-draining";

/// An error, as RFC 9457 describes it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// Always `about:blank`: the status says what kind it is.
    pub r#type: String,
    pub title: String,
    pub status: u16,
    /// The cause, and the way out.
    pub detail: String,
    /// Finds the request in the daemon's log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    /// Seconds.
    #[serde(skip)]
    retry_after: Option<u64>,
    #[serde(skip)]
    pub(crate) challenge: Option<Challenge>,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default().into();
        Self {
            r#type: "about:blank".into(),
            title,
            status: status.as_u16(),
            detail: detail.into(),
            request_id: None,
            retry_after: None,
            challenge: None,
        }
    }

    pub(crate) fn draining() -> Response {
        let problem = Self::from(Error::Busy("the daemon is shutting down; ask the next one".into()));
        ([(DRAINING, "true")], problem).into_response()
    }

    /// Gives an error response its body, also where the router made it, unless the console has. Returns the detail's first line, for
    /// the log: the rest may quote a file.
    pub(crate) fn render(mut response: Response, request_id: &str, json_rpc: bool) -> (Response, Option<String>) {
        let status = response.status();
        let is = |kind: &str| {
            response.headers().get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(kind.as_bytes()))
        };
        if status.as_u16() < 400 || is("application/json") {
            return (response, None);
        }
        if is("text/html") {
            let detail = response.extensions().get::<Self>().map(|problem| problem.detail.lines().take(1).collect());
            return (response, detail);
        }
        let mut problem = response.extensions_mut().remove().unwrap_or_else(|| match status {
            StatusCode::NOT_FOUND => Self::new(status, "there is no such route; /docs lists them"),
            StatusCode::METHOD_NOT_ALLOWED => {
                Self::new(status, "this route takes only the methods in the Allow header")
            }
            _ => Self::new(status, "the request is malformed; /docs describes each route"),
        });
        problem.request_id = Some(request_id.to_owned());
        let (kind, body) = if json_rpc {
            let code = if status.is_server_error() { code::INTERNAL } else { code::INVALID_REQUEST };
            ("application/json", Reply::error("null", &RpcError::new(code, &*problem.detail)).text)
        } else {
            ("application/problem+json", serde_json::json!(problem).to_string())
        };
        let headers = response.headers_mut();
        headers.remove(CONTENT_LENGTH);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(kind));
        headers.extend(problem.retry_after.map(|seconds| (RETRY_AFTER, seconds.into())));
        (response.map(|_| Body::from(body)), Some(problem.detail.lines().take(1).collect()))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), axum::Extension(self))
            .into_response()
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let (status, retry_after, challenge) = match refusal {
            Refusal::NoKey => (StatusCode::UNAUTHORIZED, None, Some(Challenge::NoToken)),
            Refusal::UnknownKey | Refusal::Expired | Refusal::BadToken(_) => {
                (StatusCode::UNAUTHORIZED, None, Some(Challenge::InvalidToken))
            }
            Refusal::Unchecked(_) => (StatusCode::SERVICE_UNAVAILABLE, Some(1), None),
            Refusal::TooFast { retry_after, .. } => {
                (StatusCode::TOO_MANY_REQUESTS, Some(retry_after.as_secs() + 1), None)
            }
            Refusal::TooMany(_) => (StatusCode::TOO_MANY_REQUESTS, Some(1), None),
        };
        Self { retry_after, challenge, ..Self::new(status, refusal.to_string()) }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::Denied(_) => StatusCode::FORBIDDEN,
            Error::Invalid(_) => StatusCode::BAD_REQUEST,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Conflict(_) => StatusCode::CONFLICT,
            Error::Busy(_) | Error::Unavailable(_) | Error::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        let challenge =
            if let Error::Denied(Denial::Scope { scope, .. }) = error { Some(Challenge::Lacks(scope)) } else { None };
        Self {
            retry_after: matches!(error, Error::Busy(_)).then_some(1),
            challenge,
            ..Self::new(status, error.to_string())
        }
    }
}
