//! What every request passes: Host and Origin, the key and its rate, the request id, the log and the count.
//!
//! A route needs a key unless it is listed here, so a new one is closed until someone decides otherwise.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::http::header::{AUTHORIZATION, HeaderName, ORIGIN};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use tower_service::Service;
use towline_gate::{Access, Caller};

use crate::listener::Seat;
use crate::{Context, Problem, console, mcp, origins, rest, socket};

static REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

pub(crate) struct Edge {
    pub(crate) context: Arc<Context>,
    router: Router,
}

enum Entry {
    Preflight(Response),
    Public,
    /// Its pages know a device by its cookie, which no other route takes.
    Console,
    Known(Arc<Access>),
}

impl Edge {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        let router = rest::router().merge(console::router()).with_state(context.clone());
        Self { context, router }
    }

    pub(crate) async fn handle(&self, request: Request<Incoming>, seat: &Arc<Seat>) -> Response {
        let local = seat.local;
        let (started, id) =
            (tracing::enabled!(tracing::Level::DEBUG).then(Instant::now), request_id(request.headers()));
        let (method, uri) = (request.method().clone(), request.uri().clone());
        // Either the origin that is allowed, or the fact that one is not.
        let origin = request
            .headers()
            .get(ORIGIN)
            .map(|origin| origins::allows(&self.context.app, origin, local).then(|| origin.clone()));
        let (mut request, mut access) = (request.map(Body::new), None);
        let response = match self.admit(&request, local, origin == Some(None)) {
            Ok(Entry::Preflight(response)) => response,
            Ok(Entry::Public) => self.route(request).await,
            Ok(Entry::Console) => {
                let identity = console::identify(&self.context.app, request.headers());
                access = identity.as_ref().ok().cloned();
                request.extensions_mut().insert(identity);
                request.extensions_mut().insert(seat.clone());
                self.route(request).await
            }
            Ok(Entry::Known(known))
                if method == Method::GET && mcp::serves(uri.path()) && socket::is_upgrade(request.headers()) =>
            {
                request.extensions_mut().insert(seat.clone());
                mcp::socket::accept(&self.context, access.insert(known), request).into_response()
            }
            // The hot path skips the router, which costs several allocations.
            Ok(Entry::Known(known)) if mcp::serves(uri.path()) => {
                mcp::handle(&self.context, access.insert(known), request).await.into_response()
            }
            Ok(Entry::Known(known)) => {
                request.extensions_mut().insert(access.insert(known).clone());
                request.extensions_mut().insert(seat.clone());
                self.route(request).await
            }
            Err(problem) => {
                crate::body::discard(request);
                problem.into_response()
            }
        };

        // The query is left out of the log, and so is all that a body holds.
        let (id_text, path) = (str::from_utf8(id.as_bytes()).unwrap_or_default(), uri.path());
        let (mut response, problem) = Problem::render(response, id_text, mcp::serves(path));
        let (status, key) = (response.status().as_u16(), access.as_ref().map(|access| access.caller.name.as_str()));
        let (method, path) = (method.as_str(), path.get(..200).unwrap_or(path));
        let ms = || started.map(|started| started.elapsed().as_micros() as f64 / 1000.0);
        match problem {
            Some(problem) if status >= 500 => {
                tracing::warn!(request_id = id_text, method, path, status, key, ms = ms(), problem, "request")
            }
            // Whoever is over the rate limit would flood the log too.
            Some(problem) if status != 429 => {
                tracing::info!(request_id = id_text, method, path, status, key, ms = ms(), problem, "request")
            }
            _ => tracing::debug!(request_id = id_text, method, path, status, key, ms = ms(), "request"),
        }
        self.context.app.metrics.count_response(status);
        if let Some(origin) = origin.flatten().filter(|_| !console::serves(uri.path())) {
            origins::share(response.headers_mut(), origin);
        }
        response.headers_mut().insert(&REQUEST_ID, id);
        response
    }

    async fn route(&self, request: Request<Body>) -> Response {
        Box::pin(self.router.clone().call(request)).await.unwrap_or_else(|never| match never {})
    }

    fn admit(&self, request: &Request<Body>, local: SocketAddr, foreign_origin: bool) -> Result<Entry, Problem> {
        let path = request.uri().path();
        // Monitors address a machine by whatever name they have for it.
        let is_probe = matches!(path, "/health" | "/livez" | "/readyz");
        if !is_probe && path != "/metrics" {
            origins::check_host(&self.context.app, request, local)?;
        }
        if console::serves(path) {
            return origins::check_own(&self.context.app, request).map(|()| Entry::Console);
        }
        if foreign_origin {
            return Err(Problem::new(StatusCode::FORBIDDEN, "this Origin is not allowed; add it to allowed_origins"));
        }
        if let Some(preflight) = origins::preflight(request) {
            return Ok(Entry::Preflight(preflight));
        }
        if is_probe || matches!(path, "/docs" | "/openapi.json") {
            return Ok(Entry::Public);
        }
        Ok(Entry::Known(
            self.context.app.identify(bearer(request.headers()).or_else(|| socket::bearer(request.headers())))?,
        ))
    }
}

/// The token of an `Authorization` header. One of another scheme is a token that no key has.
fn bearer(headers: &HeaderMap) -> Option<&str> {
    let value = str::from_utf8(headers.get(AUTHORIZATION)?.as_bytes()).unwrap_or_default();
    Some(
        value
            .split_at_checked(7)
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer "))
            .map_or("", |(_, token)| token.trim_ascii()),
    )
}

/// The caller's own id if it is fit for a log, or a new one.
fn request_id(headers: &HeaderMap) -> HeaderValue {
    let fit = |id: &&HeaderValue| {
        (1..=64).contains(&id.len()) && id.as_bytes().iter().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(b))
    };
    headers
        .get(&REQUEST_ID)
        .filter(fit)
        .cloned()
        .unwrap_or_else(|| fastrand::u64(10_u64.pow(18)..10_u64.pow(19)).into())
}

/// Who the edge found the request to be from.
pub(crate) struct Authenticated(pub(crate) Arc<Access>);

impl<S: Sync> FromRequestParts<S> for Authenticated {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parts.extensions.remove().map(Self).ok_or_else(|| towline_gate::Refusal::NoKey.into())
    }
}

impl std::ops::Deref for Authenticated {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.0.caller
    }
}
