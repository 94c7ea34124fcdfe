//! What every WebSocket shares: the handshake, the limits, pings, and the way it closes.

pub(crate) mod overlap;

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{SEC_WEBSOCKET_EXTENSIONS, SEC_WEBSOCKET_PROTOCOL, UPGRADE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::Response;
use bytes::Bytes;
use futures_util::stream::FuturesUnordered;
use futures_util::{SinkExt, Stream, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, interval_at, timeout};
use towline_gate::Access;
use towline_wire::Line;
use yawc::close::CloseCode;
use yawc::frame::{Frame, OpCode};
use yawc::{DeflatePool, Options, Role, WebSocket, WebSocketError};

use crate::body::LINGER;
use crate::listener::Seat;
use crate::{Context, Problem};

/// How many pings in a row may go unanswered.
const PINGS: u32 = 3;
const CLOSING: Duration = Duration::from_millis(500);
/// How many messages may wait for a client that reads slowly.
const QUEUE: usize = 8;

const ENDED: (CloseCode, &str) = (CloseCode::Policy, "the key was revoked or has expired");
const TOO_LARGE: (CloseCode, &str) = (CloseCode::Size, "");
const SILENT: (CloseCode, &str) = (CloseCode::Policy, "pings went unanswered (limits.ping)");

/// Shorter messages gain too little from compression to pay for it.
const SHORTEST_COMPRESSED: usize = 1024;
/// A socket's buffers between messages. Most sockets are idle most of the time.
const BUFFER: usize = 1024;

/// No message refers to an earlier one, so all sockets share a compressor, which is 300 KiB.
static DEFLATE: LazyLock<DeflatePool> = LazyLock::new(|| DeflatePool::new(2));

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Traffic {
    /// The client may stall for any time, and at shutdown the socket closes at once.
    Stream,
    /// Compressed. A client that answers no pings is dropped, and at shutdown the dialect gets to finish.
    Requests,
}

/// A browser can't set headers on a WebSocket, so it offers its key as a subprotocol.
const BEARER: &str = "bearer.";

pub(crate) fn is_upgrade(headers: &HeaderMap) -> bool {
    headers.get(UPGRADE).is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

fn subprotocols(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    headers
        .get_all(SEC_WEBSOCKET_PROTOCOL)
        .iter()
        .filter_map(|offer| offer.to_str().ok())
        .flat_map(|offer| offer.split(','))
        .map(str::trim)
}

pub(crate) fn bearer(headers: &HeaderMap) -> Option<&str> {
    subprotocols(headers).find_map(|offer| offer.strip_prefix(BEARER))
}

/// One client's socket, as a dialect sees it. It closes when the dialect returns, and the dialect is dropped when it closes.
pub(crate) struct Socket {
    pub(crate) incoming: mpsc::Receiver<Bytes>,
    /// Takes UTF-8.
    pub(crate) outgoing: mpsc::Sender<Bytes>,
}

/// Answers the handshake, and runs `dialect` on the socket.
pub(crate) fn accept<F>(
    context: &Context,
    access: &Access,
    mut request: Request,
    traffic: Traffic,
    dialect: impl FnOnce(Socket) -> F + Send + 'static,
) -> Result<Response, Problem>
where
    F: Future<Output = ()> + Send,
{
    let refusal = |detail: String| Problem::new(StatusCode::BAD_REQUEST, detail);
    if !is_upgrade(request.headers()) {
        return Err(refusal("this route is a WebSocket; connect with a WebSocket client".into()));
    }
    // A browser fails unless one of its offers is chosen.
    let chosen = subprotocols(request.headers())
        .min_by_key(|offer| (offer.starts_with(BEARER), *offer != "mcp"))
        .and_then(|offer| HeaderValue::from_str(offer).ok());
    // The library's limit is the first size that it refuses.
    let limit = context.limits.message.saturating_add(1);
    let options = match traffic {
        Traffic::Stream => Options::default(),
        Traffic::Requests => Options::default()
            .with_low_latency_compression()
            .server_no_context_takeover()
            .client_no_context_takeover()
            .with_client_max_window_bits(15)
            .with_deflate_pool(DEFLATE.clone())
            .with_compression_threshold(SHORTEST_COMPRESSED)
            .with_read_buffer_capacity(BUFFER)
            .with_write_buffer_capacity(BUFFER),
    };
    let options = options.with_limits(limit, limit);
    // The connection stays ours, so that it can outlast the library's socket.
    let upgraded = hyper::upgrade::on(&mut request);
    let (mut response, _) =
        WebSocket::upgrade_with_options(&mut request, options.clone()).map_err(|error| refusal(error.to_string()))?;
    let extensions =
        response.headers().get(SEC_WEBSOCKET_EXTENSIONS).and_then(|it| it.to_str().ok()).map(str::to_owned);
    let options = Box::new(options);
    response.headers_mut().extend(chosen.map(|offer| (SEC_WEBSOCKET_PROTOCOL, offer)));

    let (seat, revoked, draining) =
        (request.extensions_mut().remove::<Arc<Seat>>(), access.ended(), context.draining.clone());
    let (ping, patience) = (context.limits.ping, (traffic == Traffic::Requests).then(|| PINGS * context.limits.ping));
    tokio::spawn(async move {
        let _seat = seat;
        let mut connection = match upgraded.await {
            Ok(connection) => TokioIo::new(connection),
            Err(error) => return tracing::debug!(%error, "a WebSocket's handshake was not completed"),
        };
        let frames = match WebSocket::from_stream_with_extensions(
            &mut connection,
            Role::Server,
            extensions.as_deref(),
            *options,
        ) {
            Ok(socket) => Frames { socket: Mutex::new(socket), is_flushed: AtomicBool::new(true) },
            Err(error) => return tracing::warn!(%error, "a WebSocket could not be set up"),
        };
        let ((received, incoming), (outgoing, queued)) = (mpsc::channel(1), mpsc::channel(QUEUE));
        // A dialect's last messages are written before the socket closes.
        let talking = async {
            let serving = async {
                dialect(Socket { incoming, outgoing }).await;
                std::future::pending().await
            };
            tokio::select! {
                biased;
                ending = serving => ending,
                ending = write(&frames, queued, ping, patience) => ending,
            }
        };
        let closing = async {
            tokio::select! {
                () = revoked => ENDED,
                () = draining.cancelled(), if traffic == Traffic::Stream => (CloseCode::Normal, ""),
            }
        };
        // Polling these with every message would take their locks; this way they are polled when they wake.
        let mut closing = FuturesUnordered::from_iter([closing]);
        let ending = tokio::select! {
            biased;
            Some(ending) = closing.next() => ending,
            ending = read(&frames, received, patience) => ending,
            ending = talking => ending,
        };
        let (code, reason) = if draining.is_cancelled() && ending != ENDED {
            (CloseCode::Restart, "the daemon is shutting down")
        } else {
            ending
        };
        // The library would close with a reason that names no limit, but only it can finish a frame that it has begun.
        let names_limit = ending == TOO_LARGE && frames.is_flushed.load(Ordering::Relaxed);
        if !names_limit {
            Box::pin(close(frames.socket.into_inner(), Frame::close(code, reason))).await;
        } else {
            drop(frames);
            let reason = Line::too_long("the message", limit - 1).message;
            Box::pin(refuse(connection, &reason)).await;
        }
    });
    Ok(response.map(|_| Body::empty()))
}

/// Answers the handshake for a socket that only sends `texts`.
pub(crate) fn push(
    context: &Context,
    access: &Access,
    request: Request,
    texts: impl Stream<Item = String> + Send + 'static,
) -> Result<Response, Problem> {
    accept(context, access, request, Traffic::Stream, |Socket { outgoing, incoming }| async move {
        drop(incoming);
        let mut texts = std::pin::pin!(texts);
        while let (Ok(room), Some(text)) = (outgoing.reserve().await, texts.next().await) {
            room.send(text.into());
        }
    })
}

type Connection = TokioIo<Upgraded>;

/// A socket that is read and written in one task.
struct Frames<'a> {
    socket: Mutex<WebSocket<&'a mut Connection>>,
    is_flushed: AtomicBool,
}

impl Frames<'_> {
    async fn send(&self, frame: Frame, flush: bool) -> Result<(), WebSocketError> {
        self.is_flushed.store(false, Ordering::Relaxed);
        poll_fn(|context| self.socket.lock().poll_ready_unpin(context)).await?;
        self.socket.lock().start_send_unpin(frame)?;
        if flush {
            poll_fn(|context| self.socket.lock().poll_flush_unpin(context)).await?;
            self.is_flushed.store(true, Ordering::Relaxed);
        }
        Ok(())
    }
}

/// The peer may be gone, or may have closed first; then there is nothing more to tell it.
async fn close(mut socket: WebSocket<&mut Connection>, frame: Frame) {
    timeout(CLOSING, async { socket.send(frame).await.and(socket.close().await) }).await.ok();
}

/// Closes on a message that is too large. Its sender may read nothing until it has sent the rest, and a connection that
/// is dropped with that unread is reset.
async fn refuse(mut connection: Connection, reason: &str) {
    let refusing = async {
        let mut socket = WebSocket::from_stream(&mut connection, Role::Server, Options::default())?;
        socket.send(Frame::close(CloseCode::Size, reason)).await?;
        drop(socket);
        connection.shutdown().await?;
        Ok::<_, WebSocketError>(tokio::io::copy(&mut connection, &mut tokio::io::sink()).await?)
    };
    timeout(LINGER, refusing).await.ok();
}

/// Returns how to close the socket. `patience` is how long the client may be silent.
async fn read(
    frames: &Frames<'_>,
    received: mpsc::Sender<Bytes>,
    patience: Option<Duration>,
) -> (CloseCode, &'static str) {
    loop {
        let next = poll_fn(|context| frames.socket.lock().poll_next_frame(context));
        let Some(frame) = within(patience, next).await else { return SILENT };
        match frame.map(|frame| (frame.opcode(), frame)) {
            Err(WebSocketError::FrameTooLarge) => return TOO_LARGE,
            Err(_) | Ok((OpCode::Close, _)) => return (CloseCode::Normal, ""),
            // A dialect that takes no messages has dropped its end.
            Ok((OpCode::Text | OpCode::Binary, frame)) => drop(received.send(frame.into_payload()).await),
            Ok(_) => {}
        }
    }
}

/// Pings keep proxies from closing a quiet socket, and find a dead peer. Returns how to close the socket. `patience` is
/// how long the client may leave a message unread.
async fn write(
    frames: &Frames<'_>,
    mut queued: mpsc::Receiver<Bytes>,
    ping: Duration,
    patience: Option<Duration>,
) -> (CloseCode, &'static str) {
    let mut pings = interval_at(Instant::now() + ping, ping);
    pings.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let frame = tokio::select! {
            biased;
            _ = pings.tick() => Frame::ping(Bytes::new()),
            text = queued.recv() => match text {
                Some(text) => Frame::text(text),
                None => return (CloseCode::Normal, ""),
            },
        };
        match within(patience, frames.send(frame, queued.is_empty())).await {
            None => return SILENT,
            Some(Err(_)) => return (CloseCode::Error, "a write failed"),
            Some(Ok(())) => {}
        }
    }
}

async fn within<T>(patience: Option<Duration>, work: impl Future<Output = T>) -> Option<T> {
    match patience {
        Some(patience) => timeout(patience, work).await.ok(),
        None => Some(work.await),
    }
}
