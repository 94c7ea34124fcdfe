//! What every request passes: Host and Origin, the key and its rate, the request id, the log and the count.
//!
//! A route needs a key unless it is listed here, so a new one is closed until someone decides otherwise.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::http::header::{AUTHORIZATION, CONNECTION, HeaderName, ORIGIN, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use tower_service::Service;
use towline_cluster::{CALL_PATH, HOP_HEADER};
use towline_gate::{Access, Caller, Refusal};
use tracing::Instrument;

use crate::listener::Seat;
use crate::{Context, Problem, addresses, console, hops, mcp, oauth, observe, origins, plain, rest, socket};

static REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
static HOP: HeaderName = HeaderName::from_static(HOP_HEADER);
static FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

pub(crate) struct Edge {
    pub(crate) context: Arc<Context>,
    /// Made when it is first needed: a daemon that only bridges never does.
    router: OnceLock<Router>,
}

enum Entry {
    Answered(Response),
    Public,
    /// Its pages know a device by a token that no other route takes.
    Console,
    Known(Arc<Access>),
    /// With a JWT that has not been seen yet.
    Unverified(String),
    /// From another node, for this caller.
    Hop(Arc<Access>),
}

impl Edge {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        Self { context, router: OnceLock::new() }
    }

    /// `skips_tls` says that the connection is plain, though the port has TLS.
    pub(crate) async fn handle(&self, request: Request<Incoming>, seat: &Arc<Seat>, skips_tls: bool) -> Response {
        let local = seat.local;
        let (started, id) =
            (tracing::enabled!(tracing::Level::DEBUG).then(Instant::now), request_id(request.headers()));
        let (method, uri) = (request.method().clone(), request.uri().clone());
        // Either the origin that is allowed, or the fact that one is not.
        let origin = request
            .headers()
            .get(ORIGIN)
            .map(|origin| origins::allows(&self.context.app, origin, local).then(|| origin.clone()));
        let (app, id_text) = (&self.context.app, str::from_utf8(id.as_bytes()).unwrap_or_default());
        let is_forwarded = request.headers().contains_key(&FORWARDED_FOR);
        let client =
            if is_forwarded { addresses::client(&app.config().edge, seat.peer, request.headers()) } else { seat.peer };
        let (mut request, mut access) = (request.map(Body::new), None);
        if app.cluster().is_shared() && needs_newest_keys(app, &request) {
            Box::pin(app.catch_up()).await;
        }
        let mut entry = self.admit(&request, seat, origin == Some(None), skips_tls);
        if let Ok(Entry::Unverified(token)) = &entry {
            let verified = Box::pin(app.verify(token)).await.and_then(|access| seat.admit(access));
            entry = verified.map(Entry::Known).map_err(Problem::from);
        }
        let mut response = match entry {
            Ok(Entry::Answered(response)) => {
                crate::body::discard(request);
                response
            }
            Ok(Entry::Public | Entry::Unverified(_)) => self.route(request, id_text).await,
            Ok(Entry::Hop(known)) => {
                Box::pin(hops::serve(&self.context, access.insert(known), request)).await.into_response()
            }
            Ok(Entry::Console) => match console::identify(app, seat, request.headers()) {
                Err(problem) if !console::is_public(uri.path()) => Box::pin(console::refuse(request, problem)).await,
                identity => {
                    access = identity.as_ref().ok().cloned();
                    request.extensions_mut().insert(identity);
                    request.extensions_mut().insert(seat.clone());
                    self.route(request, id_text).await
                }
            },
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
                self.route(request, id_text).await
            }
            Err(problem) => {
                crate::body::discard(request);
                self.turn_away(problem, client)
            }
        };
        if let Some(challenge) = response.extensions().get::<Problem>().and_then(|problem| problem.challenge) {
            response.headers_mut().extend(challenge.header(app, uri.path()).map(|value| (WWW_AUTHENTICATE, value)));
        }

        // The query is left out of the log, and so is all that a body holds.
        let path = uri.path();
        let (mut response, problem) = Problem::render(response, id_text, mcp::serves(path));
        let (status, key) = (response.status().as_u16(), access.as_ref().map(|access| access.caller.name.as_str()));
        let (method, path) = (method.as_str(), path.get(..200).unwrap_or(path));
        let ms = || started.map(|started| started.elapsed().as_micros() as f64 / 1000.0);
        match problem {
            Some(problem) if status >= 500 => {
                tracing::warn!(request_id = id_text, method, path, status, key, %client, ms = ms(), problem, "request")
            }
            // Whoever is over the rate limit would flood the log too.
            Some(problem) if status != 429 => {
                tracing::info!(request_id = id_text, method, path, status, key, %client, ms = ms(), problem, "request")
            }
            _ => tracing::debug!(request_id = id_text, method, path, status, key, %client, ms = ms(), "request"),
        }
        self.context.app.metrics.count_response(status);
        if let Some(origin) = origin.flatten().filter(|_| !console::serves(uri.path())) {
            origins::share(response.headers_mut(), origin);
        }
        response.headers_mut().insert(&REQUEST_ID, id);
        response
    }

    /// Whatever is logged on the way has the request's id.
    async fn route(&self, request: Request<Body>, request_id: &str) -> Response {
        let router = self.router.get_or_init(|| {
            let observing = axum::middleware::from_fn_with_state(self.context.clone(), observe::route);
            rest::router()
                .merge(crate::agent_hook::router())
                .merge(console::router())
                .route_layer(observing)
                .with_state(self.context.clone())
        });
        let routing = router.clone().call(request).instrument(tracing::error_span!("request", request_id));
        Box::pin(routing).await.unwrap_or_else(|never| match never {})
    }

    /// A stranger who keeps trying is told to wait, and loses the connection.
    fn turn_away(&self, problem: Problem, client: std::net::IpAddr) -> Response {
        let is_stranger = problem.status == StatusCode::UNAUTHORIZED;
        match is_stranger.then(|| self.context.addresses.refuse(client, self.context.limits.refusals)) {
            Some(Err(refusal)) => ([(CONNECTION, "close")], Problem::from(refusal)).into_response(),
            _ => problem.into_response(),
        }
    }

    fn admit(
        &self,
        request: &Request<Body>,
        seat: &Seat,
        foreign_origin: bool,
        skips_tls: bool,
    ) -> Result<Entry, Problem> {
        let (path, local) = (request.uri().path(), seat.local);
        if skips_tls && !self.context.app.config().edge.trusts(seat.peer) {
            plain::check_direct(request, local)?;
        }
        if let Some(sealed) = request.headers().get(&HOP).filter(|_| path == CALL_PATH || mcp::serves(path)) {
            let access = self.context.app.admit_hop(path, sealed.to_str().unwrap_or_default())?;
            return Ok(if self.context.draining.is_cancelled() {
                Entry::Answered(Problem::draining())
            } else {
                Entry::Hop(access)
            });
        }
        // Monitors address a machine by whatever name they have for it.
        let is_probe = matches!(path, "/health" | "/livez" | "/readyz");
        if !is_probe && path != "/metrics" {
            origins::check_host(&self.context.app, request, local)?;
            if self.context.draining.is_cancelled() {
                return Ok(Entry::Answered(Problem::draining()));
            }
        }
        if console::serves(path) {
            return origins::check_own(&self.context.app, request).map(|()| Entry::Console);
        }
        if foreign_origin {
            return Err(Problem::new(StatusCode::FORBIDDEN, "this Origin is not allowed; add it to allowed_origins"));
        }
        if let Some(preflight) = origins::preflight(request) {
            return Ok(Entry::Answered(preflight));
        }
        if is_probe || matches!(path, "/docs" | "/openapi.json") || path.starts_with(oauth::METADATA) {
            return Ok(Entry::Public);
        }
        let token = bearer(request.headers()).or_else(|| socket::bearer(request.headers()));
        match (self.context.app.identify(token), token) {
            (Err(Refusal::UnknownKey), Some(token)) if towline_gate::jwt::resembles(token) => {
                Ok(Entry::Unverified(token.into()))
            }
            (Err(_), Some("")) => Err(Refusal::BadToken("it is empty, or does not follow \"Bearer\"".into()).into()),
            (known, _) => Ok(Entry::Known(seat.admit(known?)?)),
        }
    }
}

/// Whether a request may be about a key that another node has only just made or changed. A known key's call is not.
fn needs_newest_keys(app: &towline_app::App, request: &Request<Body>) -> bool {
    let (path, token) = (request.uri().path(), bearer(request.headers()).or_else(|| socket::bearer(request.headers())));
    path.starts_with("/api/v1/keys")
        || console::serves(path)
        || token.is_some_and(|token| matches!(app.identify(Some(token)), Err(Refusal::UnknownKey)))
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

impl Authenticated {
    /// A long wait, which ends when the caller's token does.
    pub(crate) async fn waiting<T>(
        &self,
        wait: impl Future<Output = Result<T, towline_app::Error>>,
    ) -> Result<T, Problem> {
        tokio::select! {
            biased;
            () = self.0.ended() => Err(Refusal::Expired.into()),
            outcome = wait => Ok(outcome?),
        }
    }
}

impl std::ops::Deref for Authenticated {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.0.caller
    }
}
