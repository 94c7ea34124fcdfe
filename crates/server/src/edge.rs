//! What every request passes: Host and Origin, the key and its rate, the request id, the log and the count.
//!
//! A route needs a key unless it is listed here, so a new one is closed until someone decides otherwise.
//!
//! Here and in `mcp`, the futures of rare branches are boxed. A future is as large as its largest branch, so every tool
//! call would otherwise have to move their state around.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, CONNECTION, HeaderName, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use tower_service::Service;
use towline_app::App;
use towline_cluster::{CALL_PATH, HOP_HEADER};
use towline_identity::{Access, Refusal, jwt};
use tracing::Instrument;

use crate::origins::Origin;
use crate::problem::ErrorFormat;
use crate::slot::ConnectionSlot;
use crate::{
    Context, Problem, addresses, agent_hook, body, console, header_text, hops, mcp, oauth, observe, origins,
    plain_http, rest, socket,
};

static REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
static HOP: HeaderName = HeaderName::from_static(HOP_HEADER);

pub(crate) struct Edge {
    pub(crate) context: Arc<Context>,
    router: Router,
}

/// How a request that is not refused goes on.
enum Admission {
    /// The edge has the answer itself.
    Answered(Response),
    /// The route needs no key.
    Public,
    /// The route is the console's, which knows a device by a token that no other route takes.
    Console(console::Identity),
    /// The request has a valid key or JWT.
    Caller(Arc<Access>),
    /// Another node has sent the request on behalf of this caller.
    Hop(Arc<Access>),
}

impl Admission {
    fn access(&self) -> Option<Arc<Access>> {
        match self {
            Self::Caller(access) | Self::Hop(access) | Self::Console(Ok(access)) => Some(access.clone()),
            Self::Answered(_) | Self::Public | Self::Console(Err(_)) => None,
        }
    }
}

impl Edge {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        let observing = axum::middleware::from_fn_with_state(context.clone(), observe::route);
        let router = rest::router()
            .merge(agent_hook::router())
            .merge(console::router())
            .route_layer(observing)
            .with_state(context.clone());
        Self { context, router }
    }

    /// Answers one request. `skips_tls` says that the connection is plain, though the port has TLS.
    pub(crate) async fn handle(
        &self,
        request: Request<Incoming>,
        slot: &Arc<ConnectionSlot>,
        skips_tls: bool,
    ) -> Response {
        let app = &self.context.app;
        let (parts, body) = request.into_parts();
        let mut log = RequestLog::begin(app, &parts, slot.peer);
        let origin = Origin::of(app, &parts.headers, slot.local);
        if app.nodes.cluster.is_shared() && needs_newest_keys(app, &parts) {
            Box::pin(app.keys.catch_up()).await;
        }

        let admission = self.admit(&parts, slot, &origin, skips_tls).await;
        let request = Request::from_parts(parts, Body::new(body));
        let mut response = match admission {
            Ok(admission) => {
                log.access = admission.access();
                self.dispatch(admission, request, slot, log.request_id()).await
            }
            Err(problem) => {
                body::discard(request);
                self.refuse(problem, log.client)
            }
        };

        let path = log.uri.path();
        add_challenge(app, &mut response, path);
        let format = if mcp::serves(path) { ErrorFormat::JsonRpc } else { ErrorFormat::Problem };
        let problem = Problem::render(&mut response, log.request_id(), format);
        let status = response.status().as_u16();
        log.write(status, problem);
        app.metrics.count_response(status);
        if let Origin::Allowed(origin) = origin
            && !console::serves(path)
        {
            origins::share(response.headers_mut(), origin);
        }
        response.headers_mut().insert(&REQUEST_ID, log.id);
        response
    }

    /// Decides whether a request may go on, and as whose.
    async fn admit(
        &self,
        request: &Parts,
        slot: &ConnectionSlot,
        origin: &Origin,
        skips_tls: bool,
    ) -> Result<Admission, Problem> {
        let app = &self.context.app;
        let path = request.uri.path();
        if skips_tls && !app.config.get().edge.trusts(slot.peer) {
            plain_http::check_direct(request, slot.local)?;
        }
        if let Some(sealed) = header_text::get_lossy(&request.headers, &HOP)
            && (path == CALL_PATH || mcp::serves(path))
        {
            let target = request.uri.path_and_query().map_or(path, |target| target.as_str());
            let access = app.nodes.admit_hop(target, sealed)?;
            if self.context.draining.is_cancelled() {
                return Ok(Admission::Answered(Problem::draining()));
            }
            return Ok(Admission::Hop(access));
        }
        // Monitors address a machine by whatever name they have for it.
        let is_probe = matches!(path, "/health" | "/livez" | "/readyz");
        if !is_probe && path != "/metrics" {
            origins::check_host(app, &request.headers, slot.local)?;
            if self.context.draining.is_cancelled() {
                return Ok(Admission::Answered(Problem::draining()));
            }
        }
        if console::serves(path) {
            origins::check_same_origin(app, request)?;
            return Ok(Admission::Console(console::identify(app, slot, &request.headers)));
        }
        if matches!(origin, Origin::Forbidden) {
            return Err(Problem::new(StatusCode::FORBIDDEN, "this Origin is not allowed; add it to allowed_origins"));
        }
        if let Some(preflight) = origins::preflight(request) {
            return Ok(Admission::Answered(preflight));
        }
        if is_probe || matches!(path, "/docs" | "/openapi.json") || path.starts_with(oauth::METADATA) {
            return Ok(Admission::Public);
        }
        let access = authenticate(app, &request.headers).await?;
        Ok(Admission::Caller(slot.admit(access)?))
    }

    /// Hands a request that was admitted to its handler.
    async fn dispatch(
        &self,
        admission: Admission,
        mut request: Request,
        slot: &Arc<ConnectionSlot>,
        request_id: &str,
    ) -> Response {
        match admission {
            Admission::Answered(response) => {
                body::discard(request);
                response
            }
            Admission::Public => self.route(request, request_id).await,
            Admission::Hop(access) => Box::pin(hops::serve(&self.context, &access, request)).await.into_response(),
            Admission::Console(Err(problem)) if !console::is_public(request.uri().path()) => {
                Box::pin(console::refuse(request, problem)).await
            }
            Admission::Console(identity) => {
                request.extensions_mut().insert(identity);
                request.extensions_mut().insert(slot.clone());
                self.route(request, request_id).await
            }
            // MCP skips the router, whose allocations were a large part of the daemon's own work on a small call.
            Admission::Caller(access) if mcp::serves(request.uri().path()) => {
                if request.method() == Method::GET && socket::is_upgrade(request.headers()) {
                    request.extensions_mut().insert(slot.clone());
                    return mcp::socket::accept(&self.context, &access, request).into_response();
                }
                mcp::handle(&self.context, &access, request).await.into_response()
            }
            Admission::Caller(access) => {
                request.extensions_mut().insert(access);
                request.extensions_mut().insert(slot.clone());
                self.route(request, request_id).await
            }
        }
    }

    /// Passes a request to the router. Whatever is logged on the way has the request's id.
    async fn route(&self, request: Request, request_id: &str) -> Response {
        let routing = self.router.clone().call(request);
        let span = tracing::error_span!("request", request_id);
        let Ok(response) = Box::pin(routing.instrument(span)).await;
        response
    }

    /// A client that keeps trying without a valid key is told to wait, and loses the connection.
    fn refuse(&self, problem: Problem, client: IpAddr) -> Response {
        if problem.status == StatusCode::UNAUTHORIZED
            && let Err(too_fast) = self.context.addresses.count_refusal(client, self.context.limits.refusals)
        {
            return ([(CONNECTION, "close")], Problem::from(too_fast)).into_response();
        }
        problem.into_response()
    }
}

/// Finds the key or the JWT that a request carries.
async fn authenticate(app: &App, headers: &HeaderMap) -> Result<Arc<Access>, Refusal> {
    let token = token(headers);
    match (app.keys.identify(token), token) {
        (Err(Refusal::UnknownKey), Some(token)) if jwt::resembles(token) => Box::pin(app.keys.verify(token)).await,
        (Err(_), Some("")) => Err(Refusal::BadToken("it is empty, or does not follow \"Bearer\"".into())),
        (identified, _) => identified,
    }
}

/// Whether a request may be about a key that another node has only just made or changed. A known key's call is not.
fn needs_newest_keys(app: &App, request: &Parts) -> bool {
    let path = request.uri.path();
    if path.starts_with("/api/v1/keys") || console::serves(path) {
        return true;
    }
    let token = token(&request.headers);
    token.is_some() && matches!(app.keys.identify(token), Err(Refusal::UnknownKey))
}

/// The token of the `Authorization` header, or else of a WebSocket's subprotocol. It is empty if the header has another
/// scheme than `Bearer`.
fn token(headers: &HeaderMap) -> Option<&str> {
    const SCHEME: &str = "bearer ";
    let Some(authorization) = headers.get(AUTHORIZATION) else {
        return socket::bearer(headers);
    };
    let authorization = str::from_utf8(authorization.as_bytes()).unwrap_or_default();
    match authorization.split_at_checked(SCHEME.len()) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case(SCHEME) => Some(token.trim_ascii()),
        _ => Some(""),
    }
}

/// Adds `WWW-Authenticate` to a refusal that another token could overcome.
fn add_challenge(app: &App, response: &mut Response, path: &str) {
    if let Some(problem) = response.extensions().get::<Problem>()
        && let Some(challenge) = problem.challenge
        && let Some(value) = challenge.header(app, path)
    {
        response.headers_mut().insert(WWW_AUTHENTICATE, value);
    }
}

/// What the log says of one request. The query is left out, and so is all that a body holds.
struct RequestLog {
    id: HeaderValue,
    method: Method,
    uri: Uri,
    client: IpAddr,
    access: Option<Arc<Access>>,
    /// The clock is read only if the log has a line for every request.
    started: Option<Instant>,
}

impl RequestLog {
    fn begin(app: &App, request: &Parts, peer: IpAddr) -> Self {
        Self {
            started: tracing::enabled!(tracing::Level::DEBUG).then(Instant::now),
            id: request_id(&request.headers),
            method: request.method.clone(),
            uri: request.uri.clone(),
            client: addresses::client(app, peer, &request.headers),
            access: None,
        }
    }

    fn request_id(&self) -> &str {
        self.id.to_str().unwrap_or_default()
    }

    fn write(&self, status: u16, problem: Option<String>) {
        let request_id = self.request_id();
        let method = self.method.as_str();
        let path = self.uri.path();
        let path = path.get(..200).unwrap_or(path);
        let key = self.access.as_ref().map(|access| access.caller.name.as_str());
        let client = self.client;
        let ms = self.started.map(|started| started.elapsed().as_micros() as f64 / 1000.0);
        match problem {
            Some(problem) if status >= 500 => {
                tracing::warn!(request_id, method, path, status, key, %client, ms, problem, "request");
            }
            // Whoever is over the rate limit would flood the log too.
            Some(problem) if status != 429 => {
                tracing::info!(request_id, method, path, status, key, %client, ms, problem, "request");
            }
            _ => tracing::debug!(request_id, method, path, status, key, %client, ms, "request"),
        }
    }
}

/// The caller's own id if it is fit for a log, or else a new one of 19 digits.
fn request_id(headers: &HeaderMap) -> HeaderValue {
    match headers.get(&REQUEST_ID) {
        Some(id) if is_fit_for_log(id.as_bytes()) => id.clone(),
        _ => fastrand::u64(10_u64.pow(18)..10_u64.pow(19)).into(),
    }
}

fn is_fit_for_log(id: &[u8]) -> bool {
    (1..=64).contains(&id.len()) && id.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte))
}
