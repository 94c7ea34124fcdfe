//! What every WebSocket shares: the handshake, the limits, pings, and the way it closes.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{SEC_WEBSOCKET_PROTOCOL, UPGRADE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::Response;
use bytes::Bytes;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use tokio::sync::mpsc;
use tokio::time::timeout;
use towline_gate::Access;
use yawc::close::CloseCode;
use yawc::frame::{Frame, OpCode};
use yawc::{HttpWebSocket, Options, WebSocket, WebSocketError};

use crate::listener::Seat;
use crate::{Context, Problem};

/// A quiet socket is pinged, so that proxies keep it and a dead peer is found.
const PING: Duration = Duration::from_secs(20);
const CLOSING: Duration = Duration::from_millis(500);
/// How many messages may wait for a client that reads slowly.
const QUEUE: usize = 8;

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
    pub(crate) outgoing: mpsc::Sender<String>,
}

/// Answers the handshake, and runs `dialect` on the socket.
pub(crate) fn accept<F>(
    context: &Context,
    access: &Access,
    mut request: Request,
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
        .min_by_key(|offer| offer.starts_with(BEARER))
        .and_then(|offer| HeaderValue::from_str(offer).ok());
    let options = Options::default().without_compression().with_limits(context.max_message, context.max_message);
    let (mut response, upgraded) =
        WebSocket::upgrade_with_options(&mut request, options).map_err(|error| refusal(error.to_string()))?;
    response.headers_mut().extend(chosen.map(|offer| (SEC_WEBSOCKET_PROTOCOL, offer)));

    let (seat, closing, revoked) =
        (request.extensions_mut().remove::<Arc<Seat>>(), context.closing(access), access.revoked.clone());
    tokio::spawn(async move {
        let _seat = seat;
        let (mut sink, stream) = match upgraded.await {
            Ok(socket) => socket.split(),
            Err(error) => return tracing::debug!(%error, "a WebSocket's handshake was not completed"),
        };
        let ((received, incoming), (outgoing, queued)) = (mpsc::channel(1), mpsc::channel(QUEUE));
        // A dialect's last messages are written before the socket closes.
        let talking = async { tokio::join!(dialect(Socket { incoming, outgoing }), write(&mut sink, queued)).1 };
        let (code, reason) = tokio::select! {
            () = read(stream, received) => (CloseCode::Normal, ""),
            written = talking => written.map_or((CloseCode::Error, "a write failed"), |()| (CloseCode::Normal, "")),
            () = closing => match revoked.is_cancelled() {
                true => (CloseCode::Policy, "the key was revoked"),
                false => (CloseCode::Restart, "the daemon is shutting down"),
            },
        };
        // The peer may be gone, or may have closed first; there is nothing more to tell it.
        timeout(CLOSING, async { sink.send(Frame::close(code, reason)).await.and(sink.close().await) }).await.ok();
    });
    Ok(response.map(|_| Body::empty()))
}

async fn read(mut stream: SplitStream<HttpWebSocket>, received: mpsc::Sender<Bytes>) {
    while let Some(frame) = stream.next().await {
        match frame.opcode() {
            OpCode::Close => return,
            // A dialect that takes no messages has dropped its end.
            OpCode::Text | OpCode::Binary => drop(received.send(frame.into_payload()).await),
            _ => {}
        }
    }
}

async fn write(
    sink: &mut SplitSink<HttpWebSocket, Frame>,
    mut queued: mpsc::Receiver<String>,
) -> Result<(), WebSocketError> {
    loop {
        match timeout(PING, queued.recv()).await {
            Ok(Some(text)) => sink.send(Frame::text(text)).await?,
            Ok(None) => return Ok(()),
            Err(_) => sink.send(Frame::ping(Bytes::new())).await?,
        }
    }
}
