//! What every response of the console gets: a page for its error, the security headers, and compression.

use std::io::Write;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::header::{self, HeaderName};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use flate2::Compression;
use flate2::write::GzEncoder;
use maud::html;

use super::device::Theme;
use super::{credentials, layout, pairing, show};
use crate::Problem;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
                      manifest-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// Answers a request that has not shown whose it is.
pub(crate) async fn refuse(request: Request, problem: Problem) -> Response {
    let response = if credentials::is_navigation(&request) { layout::opener() } else { problem.into_response() };
    finish(request, async |_| response).await
}

pub(super) async fn finish<F: Future<Output = Response>>(
    request: Request,
    handle: impl FnOnce(Request) -> F,
) -> Response {
    let sent = request.headers();
    let accepts = |name, what| sent.get(name).and_then(|value| value.to_str().ok()).is_some_and(|it| it.contains(what));
    // Only the answer to a form can hold a token, and the size of a compressed one would tell of it.
    let compresses = request.method() == Method::GET && accepts(header::ACCEPT_ENCODING, "gzip");
    let (wants_page, theme) = (accepts(header::ACCEPT, "text/html"), Theme::of(request.headers()));
    let mut response = handle(request).await;
    if let Some(problem) = response.extensions().get::<Problem>().filter(|_| wants_page).cloned() {
        response = (response.status(), axum::Extension(problem.clone()), explain(&problem, theme)).into_response();
    }
    let headers = response.headers_mut();
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // With less, a form's `Origin` would be null.
        (header::REFERRER_POLICY, "same-origin"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
    if !compresses || response.body().size_hint().exact().is_none_or(|size| size < 512) {
        return response;
    }
    compress(response).await.unwrap_or_else(|error| {
        Problem::new(StatusCode::INTERNAL_SERVER_ERROR, format!("could not compress a page: {error}")).into_response()
    })
}

fn explain(problem: &Problem, theme: Theme) -> Response {
    if problem.status == StatusCode::UNAUTHORIZED {
        return pairing::signed_out(theme);
    }
    let body = html! {
        p { (show::sentence(&problem.detail)) }
        a.button.primary href="/" { "Go to the inbox" }
    };
    layout::alone(theme, &problem.title, body)
}

async fn compress(response: Response) -> Result<Response, axum::BoxError> {
    let (mut parts, body) = response.into_parts();
    let plain = axum::body::to_bytes(body, usize::MAX).await?;
    let packing = tokio::task::spawn_blocking(move || {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(&plain).and_then(|()| encoder.finish())
    });
    parts.headers.remove(header::CONTENT_LENGTH);
    parts.headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    parts.headers.append(header::VARY, HeaderValue::from_static("accept-encoding"));
    Ok(Response::from_parts(parts, Body::from(packing.await??)))
}
