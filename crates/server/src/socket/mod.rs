//! What every WebSocket shares. This file has the handshake, and `frames` has the limits, the pings and the closing.

mod frames;
pub(crate) mod multiplex;

use std::sync::{Arc, LazyLock};

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{SEC_WEBSOCKET_EXTENSIONS, SEC_WEBSOCKET_PROTOCOL, UPGRADE};
use axum::http::{HeaderMap, HeaderValue};
use axum::response::Response;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use towline_identity::Access;
use yawc::{DeflatePool, Options, WebSocket};

use self::frames::SocketTask;
use crate::slot::ConnectionSlot;
use crate::{Context, Problem, header_text};

/// Shorter messages gain too little from compression to pay for it.
const SHORTEST_COMPRESSED: usize = 1024;
/// A socket keeps buffers of this size between messages. Most sockets are idle most of the time.
const BUFFER: usize = 1024;

/// No message refers to an earlier one, so all sockets share a compressor, which is 300 KiB.
static DEFLATE: LazyLock<DeflatePool> = LazyLock::new(|| DeflatePool::new(2));

/// What a socket carries, which decides how it is treated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Traffic {
    /// The client may stall for any time, and at shutdown the socket closes at once.
    Stream,
    /// Messages are compressed, a client that answers no pings is dropped, and at shutdown the handler gets to finish.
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

/// One client's socket, as its handler sees it.
pub(crate) struct Socket {
    pub(crate) incoming: mpsc::Receiver<Bytes>,
    /// What is sent here must be UTF-8.
    pub(crate) outgoing: mpsc::Sender<Bytes>,
}

/// Speaks one protocol on a socket. The socket closes when the handler returns, and the handler is dropped when the
/// socket closes. It is boxed so that the socket's task is compiled once, and not for every protocol.
pub(crate) type Handler = Box<dyn FnOnce(Socket) -> BoxFuture<'static, ()> + Send>;

/// Answers the handshake, and runs `handler` on the socket.
pub(crate) fn accept(
    context: &Context,
    access: &Access,
    mut request: Request,
    traffic: Traffic,
    handler: Handler,
) -> Result<Response, Problem> {
    if !is_upgrade(request.headers()) {
        return Err(Problem::bad_request("this route is a WebSocket; connect with a WebSocket client"));
    }
    let subprotocol = choose_subprotocol(request.headers());
    let options = options(traffic, context.limits.message);
    // The connection stays ours, so that it can outlast the library's socket.
    let upgrade = hyper::upgrade::on(&mut request);
    let (mut response, _) = WebSocket::upgrade_with_options(&mut request, options.clone())
        .map_err(|error| Problem::bad_request(error.to_string()))?;
    if let Some(subprotocol) = subprotocol {
        response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, subprotocol);
    }

    let task = SocketTask {
        traffic,
        extensions: header_text::get(response.headers(), SEC_WEBSOCKET_EXTENSIONS).map(str::to_owned),
        ping_interval: context.limits.ping,
        message_limit: context.limits.message,
        revoked: access.ended().boxed(),
        draining: context.draining.clone(),
        _slot: request.extensions_mut().remove::<Arc<ConnectionSlot>>(),
    };
    tokio::spawn(task.run(upgrade, options, handler));
    Ok(response.map(|_| Body::empty()))
}

/// A browser fails unless one of its offers is chosen. The best is `mcp`, and the last resort is the one with its key.
fn choose_subprotocol(headers: &HeaderMap) -> Option<HeaderValue> {
    let chosen = subprotocols(headers).min_by_key(|offer| match *offer {
        "mcp" => 0,
        other if !other.starts_with(BEARER) => 1,
        _ => 2,
    })?;
    HeaderValue::from_str(chosen).ok()
}

fn options(traffic: Traffic, message_limit: usize) -> Options {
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
    // The library's limit is the first size that it refuses.
    let refused = message_limit.saturating_add(1);
    options.with_limits(refused, refused)
}

/// Answers the handshake for a socket that only sends `texts`.
pub(crate) fn push(
    context: &Context,
    access: &Access,
    request: Request,
    texts: BoxStream<'static, String>,
) -> Result<Response, Problem> {
    accept(context, access, request, Traffic::Stream, Box::new(|socket| send_all(socket, texts).boxed()))
}

async fn send_all(socket: Socket, mut texts: BoxStream<'static, String>) {
    // With this end closed, whatever the client sends is thrown away.
    drop(socket.incoming);
    while let Ok(permit) = socket.outgoing.reserve().await {
        let Some(text) = texts.next().await else { return };
        permit.send(text.into());
    }
}
