//! Keeps web pages out. A page can make a browser call loopback, under a name of its own (DNS rebinding) or under the
//! real one; the first shows in `Host` and the second in `Origin`.

use std::net::SocketAddr;

use axum::body::Body;
use axum::http::header::{self, HOST};
use axum::http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use towline_app::App;
use towline_wire::headers::{address, is_loopback};

use crate::Problem;

/// The port is not compared, since a tunnel or a container changes it and a page gains nothing by it.
pub(crate) fn check_host(app: &App, request: &Request<Body>, local: SocketAddr) -> Result<(), Problem> {
    let (host, _) = split_port(request.headers().get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default());
    let is_listed = || {
        let edge = &app.config().edge;
        edge.allowed_hosts
            .iter()
            .chain(edge.public_url.iter().map(|url| &url.host))
            .any(|it| it.eq_ignore_ascii_case(host))
    };
    if is_own_address(host, local) || is_listed() {
        return Ok(());
    }
    Err(Problem::new(
        StatusCode::FORBIDDEN,
        format!("the Host \"{host:.100}\" is not allowed; add it to allowed_hosts"),
    ))
}

/// Whether `host` is loopback, or the address that the request came in on.
pub(crate) fn is_own_address(host: &str, local: SocketAddr) -> bool {
    is_loopback(host) || address(host) == Some(local.ip().to_canonical())
}

/// Another port on loopback is another program, so here the port counts.
pub(crate) fn allows(app: &App, origin: &HeaderValue, local: SocketAddr) -> bool {
    let (origin, edge) = (origin.to_str().unwrap_or_default(), &app.config().edge);
    let own = origin
        .strip_prefix("http://")
        .or(origin.strip_prefix("https://").filter(|_| edge.tls.is_some()))
        .map(split_port)
        .is_some_and(|(host, port)| is_loopback(host) && port.unwrap_or("80").parse() == Ok(local.port()));
    own || edge
        .allowed_origins
        .iter()
        .chain(&edge.public_url)
        .any(|allowed| allowed.origin.eq_ignore_ascii_case(origin))
}

/// Refuses what another site makes a browser send, unless that is only to follow a link. A cookie goes to every port of
/// its host, so this holds for `allowed_origins` too. The `Host` has been checked.
pub(crate) fn check_own(app: &App, request: &Request<Body>) -> Result<(), Problem> {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let is_own = |origin: &str| {
        app.config().edge.public_url.as_ref().is_some_and(|url| url.origin.eq_ignore_ascii_case(origin))
            || origin.split_once("://").map(|(_, authority)| authority) == header("host")
    };
    let is_visit = request.method() == Method::GET && header("sec-fetch-mode") == Some("navigate");
    let is_foreign = header("sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none"));
    if header("origin").is_none_or(is_own) && (is_visit || !is_foreign) {
        return Ok(());
    }
    let detail = "the console takes requests only from its own pages; behind a proxy, set public_url";
    Err(Problem::new(StatusCode::FORBIDDEN, detail))
}

pub(crate) fn split_port(authority: &str) -> (&str, Option<&str>) {
    let split = authority.rsplit_once(':').filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()));
    split.map_or((authority, None), |(host, port)| (host, Some(port)))
}

/// Answers a browser's question whether an allowed origin may send a request. It comes without a key.
pub(crate) fn preflight(request: &Request<Body>) -> Option<Response> {
    let headers = request.headers();
    if request.method() != Method::OPTIONS || !headers.contains_key(header::ACCESS_CONTROL_REQUEST_METHOD) {
        return None;
    }
    let asked = headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned().unwrap_or(HeaderValue::from_static(""));
    let granted = [
        (header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE")),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, asked),
        (header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600")),
    ];
    Some((StatusCode::NO_CONTENT, granted).into_response())
}

/// Lets an allowed origin's page read a response.
pub(crate) fn share(headers: &mut HeaderMap, origin: HeaderValue) {
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    let exposed = "mcp-session-id, x-request-id, retry-after, www-authenticate";
    headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(exposed));
    headers.append(header::VARY, HeaderValue::from_static("origin"));
}
