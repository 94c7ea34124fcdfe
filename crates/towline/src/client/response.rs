//! Sends a request to the daemon, and tells the ways in which that can fail apart.

use std::error::Error;

use anyhow::{Context, anyhow, bail};
use reqwest::header::RETRY_AFTER;
use reqwest::{RequestBuilder, Response, StatusCode};
use rustls::CertificateError;
use towline_base::http;
use towline_server::Problem;

/// The request never reached a daemon, so it is safe to send again.
#[derive(Debug, thiserror::Error)]
#[error("{problem}; {advice}")]
pub(crate) struct Unreachable {
    problem: String,
    advice: &'static str,
}

impl Unreachable {
    pub(super) fn no_daemon(problem: String) -> Self {
        Self { problem, advice: "start one with \"towline serve\", or name it with --data-dir or TOWLINE_URL" }
    }
}

/// The daemon answered, and said no.
#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub(crate) struct Refused {
    pub(super) status: StatusCode,
    /// The daemon said that the same request may be sent again.
    pub(super) is_temporary: bool,
    pub(super) body: String,
    detail: String,
}

/// Returns the HTTP status, if `error` is a refusal.
pub(crate) fn refusal_status(error: &anyhow::Error) -> Option<StatusCode> {
    error.downcast_ref::<Refused>().map(|refused| refused.status)
}

/// Sends a request, and makes a refusal an error.
pub(crate) async fn checked(request: RequestBuilder) -> anyhow::Result<Response> {
    let response = send(request).await?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let is_temporary = response.headers().contains_key(RETRY_AFTER);
    let origin = response.url().origin().ascii_serialization();
    let body = response.text().await.context("the daemon's answer was cut off")?;
    let detail = match serde_json::from_str::<Problem>(&body) {
        Ok(problem) => problem.detail,
        Err(_) => format!("{origin} answered {status}; is that Towline?"),
    };
    bail!(Refused { status, is_temporary, body, detail })
}

/// Sends a request, and returns the answer whatever its status.
pub(super) async fn send(request: RequestBuilder) -> anyhow::Result<Response> {
    let response = request.send().await.map_err(explain)?;
    if response.headers().contains_key(towline_server::DRAINING) {
        bail!(Unreachable::no_daemon("the daemon is shutting down".into()));
    }
    Ok(response)
}

fn explain(error: reqwest::Error) -> anyhow::Error {
    if !error.is_connect() {
        return anyhow!("the request to the daemon failed: {}", http::cause(error));
    }
    let origin = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
    let certificate_advice = find_tls_error(&error).and_then(certificate_advice);
    let cause = http::cause(error);
    let unreachable = match certificate_advice {
        Some(advice) => {
            Unreachable { problem: format!("the certificate of {origin} is not trusted ({cause})"), advice }
        }
        None => Unreachable::no_daemon(format!("no daemon answers at {origin} ({cause})")),
    };
    unreachable.into()
}

fn find_tls_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a rustls::Error> {
    if let Some(tls_error) = error.downcast_ref() {
        return Some(tls_error);
    }
    // The `source` of an I/O error skips the error that it wraps.
    match error.downcast_ref::<std::io::Error>() {
        Some(io_error) => find_tls_error(io_error.get_ref()?),
        None => find_tls_error(error.source()?),
    }
}

/// Says what to do about a TLS error, if the daemon's certificate caused it.
fn certificate_advice(error: &rustls::Error) -> Option<&'static str> {
    match error {
        rustls::Error::InvalidCertificate(CertificateError::Other(other))
            if matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)) =>
        {
            Some("a self-signed one must be made with \"-addext basicConstraints=critical,CA:FALSE\"")
        }
        rustls::Error::InvalidCertificate(_) | rustls::Error::NoCertificatesPresented => {
            Some("it must be current and name that host, and SSL_CERT_FILE names a private authority")
        }
        _ => None,
    }
}
