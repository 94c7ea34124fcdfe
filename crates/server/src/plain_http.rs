//! Plain HTTP on a port that has TLS.
//!
//! It is there for the daemon's own commands and agents. A proxy on the same machine connects from the same address,
//! but brings requests that may have crossed a network in the clear.

use std::net::SocketAddr;

use axum::http::request::Parts;
use axum::http::{StatusCode, Version};

use crate::{Problem, origins};

const PROXY_HEADERS: [&str; 3] = ["forwarded", "via", "x-real-ip"];

/// Refuses a request that bears a sign of having been forwarded.
pub(crate) fn check_direct(request: &Parts, local: SocketAddr) -> Result<(), Problem> {
    let Some(sign) = sign_of_proxy(request, local) else { return Ok(()) };
    let detail = format!(
        "this port speaks TLS, and this plain request seems to come through a proxy ({sign}); use https or wss, or add \
         the proxy's address to trusted_proxies"
    );
    Err(Problem::new(StatusCode::BAD_REQUEST, detail))
}

fn sign_of_proxy(request: &Parts, local: SocketAddr) -> Option<String> {
    let mut names = request.headers.keys().map(|name| name.as_str());
    if let Some(name) = names.find(|name| name.starts_with("x-forwarded-") || PROXY_HEADERS.contains(name)) {
        return Some(format!("it has the header {name:.100}"));
    }
    if !origins::is_own_address(origins::host(&request.headers), local) {
        return Some("its Host is not this machine's address".into());
    }
    // With its default settings, nginx leaves no other trace.
    if request.version == Version::HTTP_10 {
        return Some("it is HTTP/1.0".into());
    }
    None
}
