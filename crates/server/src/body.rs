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
use towline_app::config::EdgeLimits;
use towline_gate::{Caller, Scope};
use towline_wire::Line;

use crate::{Context, Problem};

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
    let kind = headers.get(CONTENT_TYPE).and_then(|kind| kind.as_bytes().split(|byte| *byte == b';').next());
    if !kind.is_some_and(|kind| kind.trim_ascii().eq_ignore_ascii_case(b"application/json")) {
        return Err(Problem::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "send the body with \"Content-Type: application/json\"",
        ));
    }
    // Any other value is let through, since some clients put the character set there.
    let is_compressed = |codings: &str| {
        let mut words = codings.split([',', ' ', '-']);
        words.any(|word| ["gzip", "deflate", "br", "zstd", "compress"].iter().any(|it| word.eq_ignore_ascii_case(it)))
    };
    if headers.get(CONTENT_ENCODING).is_some_and(|codings| codings.to_str().is_ok_and(is_compressed)) {
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send the body uncompressed"));
    }
    read(headers, body, limit, stall).await
}

pub(crate) async fn read(
    headers: &HeaderMap,
    mut body: Body,
    limit: usize,
    stall: Duration,
) -> Result<Vec<u8>, Problem> {
    let too_large = || Problem::new(StatusCode::PAYLOAD_TOO_LARGE, Line::too_long("the message", limit).message);
    let Some(declared) = usize::try_from(body.size_hint().lower()).ok().filter(|length| *length <= limit) else {
        if !headers.contains_key(EXPECT) {
            drain(body);
        }
        return Err(too_large());
    };
    let (mut bytes, mut began) = (Vec::with_capacity(declared), None);
    while !body.is_end_stream() {
        let slow = |_| {
            let detail = format!("the body stalled for {stall:?} (limits.stall), or came at under 1 KiB a second");
            Problem::new(StatusCode::REQUEST_TIMEOUT, detail)
        };
        // A small body has come with its headers, and needs no timer.
        let frame = match body.frame().now_or_never() {
            Some(frame) => frame,
            None => {
                let credit = Duration::from_secs((bytes.len() / SLOWEST) as u64);
                let behind = began.get_or_insert_with(Instant::now).elapsed().saturating_sub(credit);
                timeout(stall.saturating_sub(behind), body.frame()).await.map_err(slow)?
            }
        };
        let Some(frame) = frame else { break };
        let frame =
            frame.map_err(|error| Problem::new(StatusCode::BAD_REQUEST, format!("the body was cut off: {error}")))?;
        let data = frame.data_ref().map_or(&[][..], |data| data);
        if bytes.len() + data.len() > limit {
            drain(body);
            return Err(too_large());
        }
        bytes.extend_from_slice(data);
    }
    Ok(bytes)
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
        caller.require(scope).map_err(towline_app::Error::from)?;
        self.read_for_anyone().await
    }

    /// The same for a route that needs no scope.
    pub(crate) async fn read_for_anyone(self) -> Result<T, Problem> {
        let (parts, body) = self.request.into_parts();
        let body = read_json(&parts.headers, body, self.limits.message, self.limits.stall).await?;
        // Serde would take an array for the members in their order.
        if body.trim_ascii_start().starts_with(b"[") {
            return Err(Problem::new(StatusCode::BAD_REQUEST, "the body is not valid: it must be a JSON object"));
        }
        towline_wire::json::read_bytes(&body).map_err(|error| {
            Problem::new(StatusCode::BAD_REQUEST, format!("the body is not valid: {:.300}", error.to_string()))
        })
    }
}

/// A query string.
pub(crate) struct Query<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query
            .map(|query| Self(query.0))
            .map_err(|error| Problem::new(StatusCode::BAD_REQUEST, format!("{:.300}", error.body_text())))
    }
}
