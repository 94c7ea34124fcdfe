//! Refusals and failures. Handlers return a `Problem`, and the edge alone gives it its form on the wire: RFC 9457, or a
//! JSON-RPC error where an MCP client is listening.

use axum::body::Body;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use towline_base::{Denial, Error};
use towline_identity::Refusal;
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
    /// How many seconds the client should wait before it tries again.
    #[serde(skip)]
    retry_after: Option<u64>,
    #[serde(skip)]
    pub(crate) challenge: Option<Challenge>,
}

/// The form that an error takes on the wire.
#[derive(Clone, Copy)]
pub(crate) enum ErrorFormat {
    Problem,
    JsonRpc,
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

    pub(crate) fn bad_request(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub(crate) fn draining() -> Response {
        let problem = Self::from(Error::Busy("the daemon is shutting down; ask the next one".into()));
        ([(DRAINING, "true")], problem).into_response()
    }

    /// Gives an error response its body, unless it has one in JSON or HTML already. Returns what the log should say.
    pub(crate) fn render(response: &mut Response, request_id: &str, format: ErrorFormat) -> Option<String> {
        let status = response.status();
        if status.as_u16() < 400 || has_content_type(response, "application/json") {
            return None;
        }
        if has_content_type(response, "text/html") {
            return response.extensions().get::<Self>().map(Self::summary);
        }
        let mut problem = response.extensions_mut().remove().unwrap_or_else(|| Self::from_router(status));
        problem.request_id = Some(request_id.to_owned());
        let (content_type, body) = match format {
            ErrorFormat::Problem => ("application/problem+json", serde_json::json!(problem).to_string()),
            ErrorFormat::JsonRpc => {
                let code = if status.is_server_error() { code::INTERNAL } else { code::INVALID_REQUEST };
                let error = RpcError::new(code, problem.detail.as_str());
                ("application/json", Reply::error("null", &error).text)
            }
        };
        let headers = response.headers_mut();
        headers.remove(CONTENT_LENGTH);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        if let Some(seconds) = problem.retry_after {
            headers.insert(RETRY_AFTER, seconds.into());
        }
        *response.body_mut() = Body::from(body);
        Some(problem.summary())
    }

    /// Explains a refusal that the router made, which has only a status.
    fn from_router(status: StatusCode) -> Self {
        let detail = match status {
            StatusCode::NOT_FOUND => "there is no such route; /docs lists them",
            StatusCode::METHOD_NOT_ALLOWED => "this route takes only the methods in the Allow header",
            _ => "the request is malformed; /docs describes each route",
        };
        Self::new(status, detail)
    }

    /// The detail's first line. The rest may quote a file, so it stays out of the log.
    fn summary(&self) -> String {
        self.detail.lines().next().unwrap_or_default().to_owned()
    }

    fn with_retry_after(self, seconds: u64) -> Self {
        Self { retry_after: Some(seconds), ..self }
    }

    fn with_challenge(self, challenge: Challenge) -> Self {
        Self { challenge: Some(challenge), ..self }
    }
}

fn has_content_type(response: &Response, media_type: &str) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE);
    content_type.is_some_and(|value| value.as_bytes().starts_with(media_type.as_bytes()))
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, axum::Extension(self)).into_response()
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let detail = refusal.to_string();
        match refusal {
            Refusal::NoKey => Self::new(StatusCode::UNAUTHORIZED, detail).with_challenge(Challenge::NoToken),
            Refusal::UnknownKey | Refusal::Expired | Refusal::BadToken(_) => {
                Self::new(StatusCode::UNAUTHORIZED, detail).with_challenge(Challenge::InvalidToken)
            }
            Refusal::Unchecked(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, detail).with_retry_after(1),
            Refusal::TooFast { retry_after, .. } => {
                Self::new(StatusCode::TOO_MANY_REQUESTS, detail).with_retry_after(retry_after.as_secs() + 1)
            }
            Refusal::TooMany(_) => Self::new(StatusCode::TOO_MANY_REQUESTS, detail).with_retry_after(1),
        }
    }
}

impl From<Denial> for Problem {
    fn from(denial: Denial) -> Self {
        let problem = Self::new(StatusCode::FORBIDDEN, denial.to_string());
        if let Denial::Scope { scope, .. } = denial
            && let Ok(scope) = scope.parse()
        {
            return problem.with_challenge(Challenge::MissingScope(scope));
        }
        problem
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let detail = error.to_string();
        match error {
            Error::Denied(denial) => denial.into(),
            Error::Invalid(_) => Self::bad_request(detail),
            Error::NotFound(_) => Self::new(StatusCode::NOT_FOUND, detail),
            Error::Conflict(_) => Self::new(StatusCode::CONFLICT, detail),
            Error::Busy(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, detail).with_retry_after(1),
            Error::Unavailable(_) | Error::Store(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, detail),
        }
    }
}
