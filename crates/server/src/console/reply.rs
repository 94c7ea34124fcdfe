//! What every response of the console gets: a page for its error, the security headers, and compression.

use std::io::Write;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::header::{self, HeaderName};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use flate2::Compression;
use flate2::write::GzEncoder;
use maud::html;

use super::device::Theme;
use super::{credentials, layout, pairing, show};
use crate::{Problem, header_text};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
                      connect-src 'self'; manifest-src 'self'; form-action 'self'; base-uri 'none'; \
                      frame-ancestors 'none'";

/// A body of fewer bytes gains too little from compression.
const SHORTEST_COMPRESSED: u64 = 512;

/// What a request says about the response that it wants.
struct Preferences {
    wants_page: bool,
    may_compress: bool,
    theme: Theme,
}

impl Preferences {
    fn of(request: &Request) -> Self {
        let headers = request.headers();
        let accepts_gzip = header_text::contains(headers, header::ACCEPT_ENCODING, "gzip");
        Self {
            wants_page: header_text::contains(headers, header::ACCEPT, "text/html"),
            // Only the answer to a form can hold a token, and the size of a compressed one would tell of it.
            may_compress: accepts_gzip && request.method() == Method::GET,
            theme: Theme::of(headers),
        }
    }
}

/// Wraps every route of the console.
pub(super) async fn middleware(request: Request, next: Next) -> Response {
    let preferences = Preferences::of(&request);
    let response = next.run(request).await;
    finish(response, preferences).await
}

/// Answers a request that has not shown whose it is.
pub(crate) async fn refuse(request: Request, problem: Problem) -> Response {
    let response = if credentials::is_navigation(&request) { layout::opener() } else { problem.into_response() };
    finish(response, Preferences::of(&request)).await
}

async fn finish(mut response: Response, preferences: Preferences) -> Response {
    if preferences.wants_page
        && let Some(problem) = response.extensions_mut().remove::<Problem>()
    {
        let page = explain(&problem, preferences.theme);
        response = (response.status(), axum::Extension(problem), page).into_response();
    }
    add_security_headers(&mut response);
    let is_long = response.body().size_hint().exact().is_some_and(|size| size >= SHORTEST_COMPRESSED);
    if !preferences.may_compress || !is_long {
        return response;
    }
    compress(response).await.unwrap_or_else(|error| {
        Problem::new(StatusCode::INTERNAL_SERVER_ERROR, format!("could not compress a page: {error}")).into_response()
    })
}

/// A header that the handler has set stays as it is.
fn add_security_headers(response: &mut Response) {
    let defaults = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // With less, a form's `Origin` would be null.
        (header::REFERRER_POLICY, "same-origin"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in defaults {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
}

fn explain(problem: &Problem, theme: Theme) -> Response {
    if problem.status == StatusCode::UNAUTHORIZED {
        return pairing::signed_out(theme);
    }
    let body = html! {
        p { (show::sentence(&problem.detail)) }
        a.button.primary href="/" { "Go to the inbox" }
    };
    layout::standalone(theme, &problem.title, body)
}

async fn compress(response: Response) -> Result<Response, axum::BoxError> {
    let (mut parts, body) = response.into_parts();
    let plain = axum::body::to_bytes(body, usize::MAX).await?;
    let compressed = tokio::task::spawn_blocking(move || gzip(&plain)).await??;
    parts.headers.remove(header::CONTENT_LENGTH);
    parts.headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    parts.headers.append(header::VARY, HeaderValue::from_static("accept-encoding"));
    Ok(Response::from_parts(parts, Body::from(compressed)))
}

fn gzip(plain: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(plain)?;
    encoder.finish()
}
