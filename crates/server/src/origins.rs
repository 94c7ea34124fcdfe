//! Keeps web pages out. A page can make a browser call loopback, under a name of its own (DNS rebinding) or under the
//! real one; the first shows in `Host` and the second in `Origin`.

use std::net::SocketAddr;

use axum::http::header::{self, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use towline_app::App;
use towline_wire::headers::{address, is_loopback};

use crate::{Problem, header_text};

/// What a request's `Origin` header says about the page that sent it.
pub(crate) enum Origin {
    Absent,
    Allowed(HeaderValue),
    Forbidden,
}

impl Origin {
    pub(crate) fn of(app: &App, headers: &HeaderMap, local: SocketAddr) -> Self {
        let Some(origin) = headers.get(ORIGIN) else {
            return Self::Absent;
        };
        let text = origin.to_str().unwrap_or_default();
        let edge = &app.config.get().edge;
        let mut listed = edge.allowed_origins.iter().chain(&edge.public_url);
        if is_own_origin(text, local, edge.tls.is_some()) || listed.any(|url| url.origin.eq_ignore_ascii_case(text)) {
            Self::Allowed(origin.clone())
        } else {
            Self::Forbidden
        }
    }
}

/// Another port on loopback is another program, so here the port counts.
fn is_own_origin(origin: &str, local: SocketAddr, has_tls: bool) -> bool {
    let authority = match origin.split_once("://") {
        Some(("http", authority)) => authority,
        Some(("https", authority)) if has_tls => authority,
        _ => return false,
    };
    let (host, port) = split_port(authority);
    is_loopback(host) && port.unwrap_or("80").parse() == Ok(local.port())
}

/// The port is not compared, since a tunnel or a container changes it and a page gains nothing by it.
pub(crate) fn check_host(app: &App, headers: &HeaderMap, local: SocketAddr) -> Result<(), Problem> {
    let host = host(headers);
    if is_own_address(host, local) || is_listed_host(app, host) {
        return Ok(());
    }
    let detail = format!("the Host \"{host:.100}\" is not allowed; add it to allowed_hosts");
    Err(Problem::new(StatusCode::FORBIDDEN, detail))
}

/// The `Host` header, without its port.
pub(crate) fn host(headers: &HeaderMap) -> &str {
    let (host, _port) = split_port(header_text::get(headers, HOST).unwrap_or_default());
    host
}

/// Whether `host` is loopback, or the address that the request came in on.
pub(crate) fn is_own_address(host: &str, local: SocketAddr) -> bool {
    is_loopback(host) || address(host) == Some(local.ip().to_canonical())
}

fn is_listed_host(app: &App, host: &str) -> bool {
    let edge = &app.config.get().edge;
    let is_public = edge.public_url.as_ref().is_some_and(|url| url.host.eq_ignore_ascii_case(host));
    is_public || edge.allowed_hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(host))
}

/// Refuses what another site makes a browser send, unless that is only to follow a link. A cookie goes to every port of
/// its host, so this holds for `allowed_origins` too. The `Host` must have been checked.
pub(crate) fn check_same_origin(app: &App, request: &Parts) -> Result<(), Problem> {
    let headers = &request.headers;
    let origin = header_text::get_lossy(headers, ORIGIN);
    let fetch_mode = header_text::get_lossy(headers, "sec-fetch-mode");
    let fetch_site = header_text::get_lossy(headers, "sec-fetch-site");

    let has_own_origin = origin.is_none_or(|origin| is_console_origin(app, headers, origin));
    let is_navigation = request.method == Method::GET && fetch_mode == Some("navigate");
    let is_from_own_site = matches!(fetch_site, None | Some("same-origin" | "none"));
    if has_own_origin && (is_navigation || is_from_own_site) {
        return Ok(());
    }
    let detail = "the console takes requests only from its own pages; behind a proxy, set public_url";
    Err(Problem::new(StatusCode::FORBIDDEN, detail))
}

/// Whether `origin` is the public URL, or names the host that the request was sent to.
fn is_console_origin(app: &App, headers: &HeaderMap, origin: &str) -> bool {
    let is_public =
        app.config.get().edge.public_url.as_ref().is_some_and(|url| url.origin.eq_ignore_ascii_case(origin));
    let authority = origin.split_once("://").map(|(_scheme, authority)| authority);
    is_public || authority == header_text::get_lossy(headers, HOST)
}

fn split_port(authority: &str) -> (&str, Option<&str>) {
    match authority.rsplit_once(':') {
        Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => (host, Some(port)),
        _ => (authority, None),
    }
}

/// Answers a browser's question whether an allowed origin may send a request. It comes without a key.
pub(crate) fn preflight(request: &Parts) -> Option<Response> {
    let headers = &request.headers;
    if request.method != Method::OPTIONS || !headers.contains_key(header::ACCESS_CONTROL_REQUEST_METHOD) {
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
