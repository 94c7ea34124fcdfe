//! Responses that last: event streams, and bodies whose clean end must mean that they are whole.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::mpsc;
use towline_gate::Access;
use towline_runs::{Piece, Viewer};
use towline_wire::sse;

use crate::Context;

pub(crate) const EVENT_STREAM: &str = "text/event-stream";

/// Clients and proxies give up on a stream that is silent for long.
pub(crate) const KEEP_ALIVE: Duration = Duration::from_secs(10);

impl Context {
    /// Resolves when something that stays open for a caller has to end: at shutdown, or when its token does.
    pub(crate) fn closing(&self, access: &Access) -> impl Future<Output = ()> + Send + use<> {
        let (draining, revoked) = (self.draining.clone(), access.ended());
        async move {
            tokio::select! {
                () = draining.cancelled() => {}
                () = revoked => {}
            }
        }
    }
}

fn live(content_type: &'static str, body: Body) -> Response {
    let unbuffered =
        [("cache-control", "no-store"), ("x-accel-buffering", "no"), ("x-content-type-options", "nosniff")];
    ([("content-type", content_type)], unbuffered, body).into_response()
}

/// `items`, with `filler` wherever they are silent for long.
pub(crate) fn kept_alive<T: Send, S: Stream<Item = T> + Send>(
    items: S,
    filler: fn() -> T,
) -> impl Stream<Item = T> + Send + use<T, S> {
    stream::unfold(Box::pin(items), move |mut items| async move {
        let item = tokio::time::timeout(KEEP_ALIVE, items.next()).await.unwrap_or_else(|_| Some(filler()))?;
        Some((item, items))
    })
}

/// Server-sent events: `first`, then `frames`.
pub(crate) fn events(first: Vec<u8>, frames: impl Stream<Item = Vec<u8>> + Send + 'static) -> Response {
    let frames = stream::iter([first]).chain(kept_alive(frames, || sse::KEEP_ALIVE.into()));
    live(EVENT_STREAM, Body::from_stream(frames.map(Ok::<_, Infallible>)))
}

/// A chunk that tells when the connection has written it.
struct Tracked(Vec<u8>, #[expect(dead_code, reason = "it is held to be dropped")] mpsc::Sender<Infallible>);

impl AsRef<[u8]> for Tracked {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// A body that ends cleanly only when `chunks` do. At an error, or on `closing`, the connection is broken, but only
/// after all that came before has been sent: hyper would discard what it still holds.
pub(crate) fn whole_or_broken(
    content_type: &'static str,
    chunks: impl Stream<Item = Result<Vec<u8>, String>> + Send + 'static,
    closing: impl Future<Output = ()> + Send + 'static,
) -> Response {
    let state = (Box::pin(chunks), Box::pin(closing), mpsc::channel(1));
    let body = stream::unfold(Some(state), |state| async move {
        let (mut chunks, mut closing, (unsent, mut all_sent)) = state?;
        let chunk = tokio::select! {
            biased;
            () = &mut closing => Err("the stream was closed".to_owned()),
            chunk = chunks.next() => chunk?,
        };
        match chunk {
            Ok(chunk) => Some((
                Ok(Bytes::from_owner(Tracked(chunk, unsent.clone()))),
                Some((chunks, closing, (unsent, all_sent))),
            )),
            Err(cause) => {
                drop((unsent, chunks));
                // This turn sends the headers, if no chunk has.
                tokio::task::yield_now().await;
                all_sent.recv().await;
                Some((Err(io::Error::other(cause)), None))
            }
        }
    });
    live(content_type, Body::from_stream(body))
}

/// Lines of JSON, whole or broken, with blank lines that keep them alive.
pub(crate) fn lines(
    lines: impl Stream<Item = Result<Vec<u8>, String>> + Send + 'static,
    closing: impl Future<Output = ()> + Send + 'static,
) -> Response {
    whole_or_broken("application/x-ndjson", kept_alive(lines, || Ok(b"\n".into())), closing)
}

/// The chunks that `render` makes of a viewer's pieces.
pub(crate) fn chunks(
    viewer: Viewer,
    render: fn(Piece, &Viewer) -> Option<Vec<u8>>,
) -> impl Stream<Item = Result<Vec<u8>, String>> {
    stream::try_unfold(viewer, move |mut viewer| async move {
        while let Some(piece) = viewer.next().await.map_err(|error| error.to_string())? {
            if let Some(chunk) = render(piece, &viewer) {
                return Ok(Some((chunk, viewer)));
            }
        }
        Ok(None)
    })
}
