//! The gate's own requests, to notification targets and to an issuer.

use std::time::Duration;

/// The innermost cause, without the URL, which is often the secret.
pub(crate) fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

/// A client for `url` that follows no redirect.
pub(crate) async fn client(url: &str, timeout: Duration) -> Result<reqwest::Client, String> {
    let client = reqwest::Client::builder().timeout(timeout).redirect(reqwest::redirect::Policy::none());
    let client = if url.starts_with("http:") { client.tls_certs_only([]) } else { client };
    // Building it reads the system's certificates.
    tokio::task::spawn_blocking(|| client.build()).await.map_err(|error| error.to_string())?.map_err(cause)
}
