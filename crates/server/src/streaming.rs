//! Responses that last: event streams, and bodies whose clean end must mean that they are whole.
//!
//! Streams are boxed on the way in, so that this code is compiled once and not for every route.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio::time::timeout;
use towline_identity::Access;
use towline_runs::{Piece, Viewer};
use towline_wire::sse;

use crate::Context;

pub(crate) const EVENT_STREAM: &str = "text/event-stream";

/// Clients and proxies give up on a stream that is silent for long.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// The chunks of a body. An error says why the body can't be finished.
pub(crate) type Chunks = BoxStream<'static, Result<Vec<u8>, String>>;

impl Context {
    /// Resolves when something that stays open for a caller has to end: at shutdown, or when its token does.
    pub(crate) fn closing(&self, access: &Access) -> BoxFuture<'static, ()> {
        let draining = self.draining.clone();
        let revoked = access.ended();
        let closing = async move {
            tokio::select! {
                () = draining.cancelled() => {}
                () = revoked => {}
            }
        };
        closing.boxed()
    }
}

/// A response that no cache or proxy holds back.
fn unbuffered(content_type: &'static str, body: Body) -> Response {
    let headers = [
        ("content-type", content_type),
        ("cache-control", "no-store"),
        ("x-accel-buffering", "no"),
        ("x-content-type-options", "nosniff"),
    ];
    (headers, body).into_response()
}

/// Passes `items` on, and adds a `filler` wherever they are silent for long.
pub(crate) fn kept_alive<T: Send + 'static>(items: BoxStream<'static, T>, filler: fn() -> T) -> BoxStream<'static, T> {
    let filled = stream::unfold(items, move |mut items| async move {
        let item = match timeout(KEEP_ALIVE, items.next()).await {
            Ok(item) => item?,
            Err(_) => filler(),
        };
        Some((item, items))
    });
    filled.boxed()
}

/// Sends `first` and then `frames`, as server-sent events.
pub(crate) fn events(first: Vec<u8>, frames: BoxStream<'static, Vec<u8>>) -> Response {
    let rest = kept_alive(frames, || sse::KEEP_ALIVE.into());
    let frames = stream::iter([first]).chain(rest);
    unbuffered(EVENT_STREAM, Body::from_stream(frames.map(Ok::<_, Infallible>)))
}

/// A chunk that tells, by being dropped, when the connection has written it.
struct TrackedChunk {
    bytes: Vec<u8>,
    _unsent: mpsc::Sender<Infallible>,
}

impl AsRef<[u8]> for TrackedChunk {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// The state of a body that is being sent.
struct Transfer {
    chunks: Chunks,
    closing: BoxFuture<'static, ()>,
    /// Each chunk holds a clone of this, so `all_sent` closes when the last of them has been written.
    unsent: mpsc::Sender<Infallible>,
    all_sent: mpsc::Receiver<Infallible>,
}

impl Transfer {
    /// The next chunk and the state after it, or `None` at the clean end.
    async fn next(mut self) -> io::Result<Option<(Bytes, Self)>> {
        let chunk = tokio::select! {
            biased;
            () = &mut self.closing => Some(Err("the stream was closed".to_owned())),
            chunk = self.chunks.next() => chunk,
        };
        match chunk {
            None => Ok(None),
            Some(Ok(bytes)) => {
                let chunk = TrackedChunk { bytes, _unsent: self.unsent.clone() };
                Ok(Some((Bytes::from_owner(chunk), self)))
            }
            Some(Err(cause)) => {
                drop(self.unsent);
                drop(self.chunks);
                // Yielding lets the connection send the headers, if no chunk has.
                tokio::task::yield_now().await;
                self.all_sent.recv().await;
                Err(io::Error::other(cause))
            }
        }
    }
}

/// A body that ends cleanly only when `chunks` do. At an error, or on `closing`, the connection is broken, but only
/// after all that came before has been sent: hyper would discard what it still holds.
pub(crate) fn whole_or_broken(content_type: &'static str, chunks: Chunks, closing: BoxFuture<'static, ()>) -> Response {
    let (unsent, all_sent) = mpsc::channel(1);
    let transfer = Transfer { chunks, closing, unsent, all_sent };
    unbuffered(content_type, Body::from_stream(stream::try_unfold(transfer, Transfer::next)))
}

/// Lines of JSON, whole or broken, with blank lines that keep them alive.
pub(crate) fn lines(lines: Chunks, closing: BoxFuture<'static, ()>) -> Response {
    let lines = kept_alive(lines, || Ok(b"\n".into()));
    whole_or_broken("application/x-ndjson", lines, closing)
}

/// The chunks that `render` makes of a viewer's pieces.
pub(crate) fn chunks(viewer: Viewer, render: fn(Piece, &Viewer) -> Option<Vec<u8>>) -> Chunks {
    let chunks = stream::try_unfold(viewer, move |mut viewer| async move {
        while let Some(piece) = viewer.next().await.map_err(|error| error.to_string())? {
            if let Some(chunk) = render(piece, &viewer) {
                return Ok(Some((chunk, viewer)));
            }
        }
        Ok(None)
    });
    chunks.boxed()
}

/// The bytes that a run has written, and nothing else of its log.
pub(crate) fn output(viewer: Viewer) -> Chunks {
    chunks(viewer, |piece, _| match piece {
        Piece::Output(_, bytes) => Some(bytes),
        _ => None,
    })
}
