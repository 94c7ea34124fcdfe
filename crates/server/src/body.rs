//! Reads a request's body and query, within the limits.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE, EXPECT};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use futures_util::FutureExt;
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout};
use towline_config::EdgeLimits;
use towline_identity::{Caller, Scope};
use towline_wire::Line;

use crate::{Context, Problem, header_text};

/// The slowest that a body may come in the long run, in bytes a second.
const SLOWEST: usize = 1024;
/// How long the rest of a refused body is read.
pub(crate) const LINGER: Duration = Duration::from_secs(5);

/// The whole body, which must be declared as JSON. A browser can't send that to another site without asking first.
pub(crate) async fn read_json(
    headers: &HeaderMap,
    body: Body,
    limit: usize,
    stall: Duration,
) -> Result<Vec<u8>, Problem> {
    if !is_declared_json(headers) {
        let detail = "send the body with \"Content-Type: application/json\"";
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
    }
    if is_compressed(headers) {
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send the body uncompressed"));
    }
    read(headers, body, limit, stall).await
}

fn is_declared_json(headers: &HeaderMap) -> bool {
    let Some(content_type) = headers.get(CONTENT_TYPE) else { return false };
    let media_type = content_type.as_bytes().split(|byte| *byte == b';').next().unwrap_or_default();
    media_type.trim_ascii().eq_ignore_ascii_case(b"application/json")
}

/// Any other value of `Content-Encoding` is let through, since some clients put the character set there.
fn is_compressed(headers: &HeaderMap) -> bool {
    const COMPRESSIONS: [&str; 5] = ["gzip", "deflate", "br", "zstd", "compress"];
    let Some(codings) = header_text::get(headers, CONTENT_ENCODING) else { return false };
    codings.split([',', ' ', '-']).any(|word| COMPRESSIONS.iter().any(|name| word.eq_ignore_ascii_case(name)))
}

/// Reads a whole body of up to `limit` bytes, which may not stall for longer than `stall`.
pub(crate) async fn read(
    headers: &HeaderMap,
    mut body: Body,
    limit: usize,
    stall: Duration,
) -> Result<Vec<u8>, Problem> {
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if declared > limit {
        if !headers.contains_key(EXPECT) {
            drain(body);
        }
        return Err(too_large(limit));
    }
    let mut bytes = Vec::with_capacity(declared);
    let mut waiting_since = None;
    while !body.is_end_stream() {
        // A small body has come with its headers, so a usual tool call needs neither a timer nor the clock.
        let frame = match body.frame().now_or_never() {
            Some(frame) => frame,
            None => {
                let waited = waiting_since.get_or_insert_with(Instant::now).elapsed();
                let earned = Duration::from_secs((bytes.len() / SLOWEST) as u64);
                let time_left = stall.saturating_sub(waited.saturating_sub(earned));
                timeout(time_left, body.frame()).await.map_err(|_| too_slow(stall))?
            }
        };
        let data = match frame {
            Some(Ok(frame)) => frame.into_data().unwrap_or_default(),
            Some(Err(error)) => return Err(Problem::bad_request(format!("the body was cut off: {error}"))),
            None => break,
        };
        if bytes.len() + data.len() > limit {
            drain(body);
            return Err(too_large(limit));
        }
        bytes.extend_from_slice(&data);
    }
    Ok(bytes)
}

fn too_large(limit: usize) -> Problem {
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, Line::too_long("the message", limit).message)
}

fn too_slow(stall: Duration) -> Problem {
    let detail = format!("the body stalled for {stall:?} (limits.stall), or came at under 1 KiB a second");
    Problem::new(StatusCode::REQUEST_TIMEOUT, detail)
}

/// Lets go of a refused request.
pub(crate) fn discard(request: Request) {
    if !request.headers().contains_key(EXPECT) && !request.body().is_end_stream() {
        drain(request.into_body());
    }
}

/// Many clients read the answer only when they have sent everything, and would see a reset in place of the refusal.
fn drain(mut body: Body) {
    tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
}

/// A JSON body that has not been read yet.
pub(crate) struct Json<T> {
    request: Request,
    limits: EdgeLimits,
    shape: PhantomData<fn() -> T>,
}

impl<T> FromRequest<Arc<Context>> for Json<T> {
    type Rejection = Infallible;

    async fn from_request(request: Request, context: &Arc<Context>) -> Result<Self, Infallible> {
        Ok(Self { request, limits: context.limits, shape: PhantomData })
    }
}

impl<T: DeserializeOwned> Json<T> {
    /// A caller without `scope` is told that, and doesn't get a large body parsed first.
    pub(crate) async fn read(self, caller: &Caller, scope: Scope) -> Result<T, Problem> {
        caller.require(scope)?;
        self.read_for_anyone().await
    }

    /// Reads a body that may be left out.
    pub(crate) async fn read_or_default(self, caller: &Caller, scope: Scope) -> Result<T, Problem>
    where
        T: Default,
    {
        if self.request.body().is_end_stream() {
            caller.require(scope)?;
            return Ok(T::default());
        }
        self.read(caller, scope).await
    }

    /// Reads the body of a route that needs no scope.
    pub(crate) async fn read_for_anyone(self) -> Result<T, Problem> {
        let body = read_object(self.request, self.limits).await?;
        towline_wire::json::read_bytes(&body).map_err(|error| not_valid(&error.to_string()))
    }
}

/// The part of reading a `Json` that does not depend on its type, so that it is compiled once.
async fn read_object(request: Request, limits: EdgeLimits) -> Result<Vec<u8>, Problem> {
    let (parts, body) = request.into_parts();
    let body = read_json(&parts.headers, body, limits.message, limits.stall).await?;
    // Serde would take an array for the members in their order.
    if body.trim_ascii_start().starts_with(b"[") {
        return Err(not_valid("it must be a JSON object"));
    }
    Ok(body)
}

fn not_valid(cause: &str) -> Problem {
    Problem::bad_request(format!("the body is not valid: {cause:.300}"))
}

/// A query string.
pub(crate) struct Query<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        match axum::extract::Query::try_from_uri(&parts.uri) {
            Ok(query) => Ok(Self(query.0)),
            Err(error) => Err(Problem::bad_request(format!("{:.300}", error.body_text()))),
        }
    }
}
