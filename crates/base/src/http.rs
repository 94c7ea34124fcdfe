//! Towline's own HTTP requests: to remote servers, notification targets, an issuer, other nodes, remote runners and the daemon.

use std::time::{Duration, SystemTime};

use reqwest::header::RETRY_AFTER;
use reqwest::{Client, ClientBuilder, Response, Url};

/// Returns an error's innermost cause, without the URL, which is often the secret.
pub fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

/// Whether `url` leads to this machine, as far as its text tells.
pub fn is_loopback(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| url.host_str().is_some_and(towline_wire::headers::is_loopback))
}

/// Starts a client for `url`. A redirect would take its headers elsewhere, and so would a proxy for loopback.
/// Compression is off, so that only a caller that limits what it reads turns it on.
pub fn builder(url: &str) -> ClientBuilder {
    let client = Client::builder().redirect(reqwest::redirect::Policy::none());
    let client = client.no_brotli().no_deflate().no_gzip().no_zstd();
    let client = if url.starts_with("http:") { client.tls_certs_only([]) } else { client };
    if is_loopback(url) { client.no_proxy() } else { client }
}

/// Builds a client on a thread of its own, since that reads the system's certificates.
pub async fn build(client: ClientBuilder) -> Result<Client, String> {
    tokio::task::spawn_blocking(|| client.build()).await.map_err(|error| error.to_string())?.map_err(cause)
}

/// How long a response's `Retry-After` asks to wait. That is zero if it has none that can be read.
pub fn retry_after(response: &Response) -> Duration {
    let Some(text) = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()) else {
        return Duration::ZERO;
    };
    if let Ok(seconds) = text.parse() {
        return Duration::from_secs(seconds);
    }
    let Ok(date) = httpdate::parse_http_date(text) else { return Duration::ZERO };
    date.duration_since(SystemTime::now()).unwrap_or_default()
}
