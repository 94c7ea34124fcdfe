//! The task behind a WebSocket. It moves frames between the connection and the handler, pings, and closes.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::SinkExt;
use futures_util::future::BoxFuture;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};
use tokio_util::sync::CancellationToken;
use towline_wire::Line;
use yawc::close::CloseCode;
use yawc::frame::{Frame, OpCode};
use yawc::{Options, Role, WebSocket, WebSocketError};

use super::{Handler, Socket, Traffic};
use crate::body::LINGER;
use crate::slot::ConnectionSlot;
use crate::wake::poll_when_woken;

/// How many pings in a row may go unanswered.
const MAX_MISSED_PINGS: u32 = 3;
/// How long the closing handshake may take.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);
/// How many messages may wait for a client that reads slowly.
const QUEUE: usize = 8;

type Connection = TokioIo<Upgraded>;

/// Why a socket closes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CloseReason {
    Normal,
    Revoked,
    ShuttingDown,
    TooLarge,
    Unresponsive,
    WriteFailed,
}

impl CloseReason {
    fn frame(self) -> Frame {
        match self {
            Self::Normal => Frame::close(CloseCode::Normal, ""),
            Self::Revoked => Frame::close(CloseCode::Policy, "the key was revoked or has expired"),
            Self::ShuttingDown => Frame::close(CloseCode::Restart, "the daemon is shutting down"),
            Self::TooLarge => Frame::close(CloseCode::Size, ""),
            Self::Unresponsive => Frame::close(CloseCode::Policy, "pings went unanswered (limits.ping)"),
            Self::WriteFailed => Frame::close(CloseCode::Error, "a write failed"),
        }
    }
}

pub(super) struct SocketTask {
    pub(super) traffic: Traffic,
    /// The extensions that the handshake has agreed on.
    pub(super) extensions: Option<String>,
    pub(super) ping_interval: Duration,
    pub(super) message_limit: usize,
    /// This resolves when the caller's token ends.
    pub(super) revoked: BoxFuture<'static, ()>,
    pub(super) draining: CancellationToken,
    /// The socket counts as an open connection for as long as it holds this.
    pub(super) _slot: Option<Arc<ConnectionSlot>>,
}

impl SocketTask {
    pub(super) async fn run(mut self, upgrade: OnUpgrade, options: Options, handler: Handler) {
        let mut connection = match upgrade.await {
            Ok(connection) => TokioIo::new(connection),
            Err(error) => {
                tracing::debug!(%error, "a WebSocket's handshake was not completed");
                return;
            }
        };
        let extensions = self.extensions.as_deref();
        let frames = match WebSocket::from_stream_with_extensions(&mut connection, Role::Server, extensions, options) {
            Ok(socket) => Frames { socket: Mutex::new(socket), is_flushed: AtomicBool::new(true) },
            Err(error) => {
                tracing::warn!(%error, "a WebSocket could not be set up");
                return;
            }
        };

        let mut reason = self.serve(&frames, handler).await;

        // Closing takes much state, which the boxes keep out of the task of a socket that is open.
        // The library would close with a reason that names no limit, but only it can finish a frame that it has begun.
        if reason == CloseReason::TooLarge && frames.is_flushed.load(Ordering::Relaxed) {
            drop(frames);
            let _ = Box::pin(timeout(LINGER, close_for_size(connection, self.message_limit))).await;
            return;
        }
        if self.draining.is_cancelled() && reason != CloseReason::Revoked {
            reason = CloseReason::ShuttingDown;
        }
        let _ = Box::pin(timeout(CLOSE_TIMEOUT, close(frames.socket.into_inner(), reason))).await;
    }

    /// Runs the handler until there is a reason to close the socket.
    async fn serve(&mut self, frames: &Frames<'_>, handler: Handler) -> CloseReason {
        let patience = match self.traffic {
            Traffic::Requests => Some(MAX_MISSED_PINGS * self.ping_interval),
            Traffic::Stream => None,
        };
        let (received, incoming) = mpsc::channel(1);
        let (outgoing, queued) = mpsc::channel(QUEUE);
        // When the handler returns, it is the writer that ends the socket, once the last messages are written.
        let handling = async {
            handler(Socket { incoming, outgoing }).await;
            std::future::pending().await
        };
        let interrupted = async {
            tokio::select! {
                () = &mut self.revoked => CloseReason::Revoked,
                () = self.draining.cancelled(), if self.traffic == Traffic::Stream => CloseReason::ShuttingDown,
            }
        };
        tokio::select! {
            biased;
            reason = poll_when_woken(interrupted) => reason,
            reason = frames.read(received, patience) => reason,
            reason = handling => reason,
            reason = frames.write(queued, self.ping_interval, patience) => reason,
        }
    }
}

/// A socket that is read and written in one task.
struct Frames<'a> {
    socket: Mutex<WebSocket<&'a mut Connection>>,
    is_flushed: AtomicBool,
}

impl Frames<'_> {
    /// Passes the client's messages to `received`. `patience` is how long the client may be silent.
    async fn read(&self, received: mpsc::Sender<Bytes>, patience: Option<Duration>) -> CloseReason {
        loop {
            let next = poll_fn(|context| self.socket.lock().poll_next_frame(context));
            let frame = match within(patience, next).await {
                Some(Ok(frame)) => frame,
                Some(Err(WebSocketError::FrameTooLarge)) => return CloseReason::TooLarge,
                Some(Err(_)) => return CloseReason::Normal,
                None => return CloseReason::Unresponsive,
            };
            match frame.opcode() {
                OpCode::Close => return CloseReason::Normal,
                OpCode::Text | OpCode::Binary => {
                    // This fails if the handler takes no messages, and so has dropped its end.
                    let _ = received.send(frame.into_payload()).await;
                }
                _ => {}
            }
        }
    }

    /// Writes what is `queued`, and pings, which keep proxies from closing a quiet socket and find a dead peer.
    /// `patience` is how long the client may leave a message unread.
    async fn write(
        &self,
        mut queued: mpsc::Receiver<Bytes>,
        ping_interval: Duration,
        patience: Option<Duration>,
    ) -> CloseReason {
        let mut pings = interval_at(Instant::now() + ping_interval, ping_interval);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let frame = tokio::select! {
                biased;
                _ = pings.tick() => Frame::ping(Bytes::new()),
                text = queued.recv() => match text {
                    Some(text) => Frame::text(text),
                    None => return CloseReason::Normal,
                },
            };
            let flush = queued.is_empty();
            match within(patience, self.send(frame, flush)).await {
                Some(Ok(())) => {}
                Some(Err(_)) => return CloseReason::WriteFailed,
                None => return CloseReason::Unresponsive,
            }
        }
    }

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
async fn close(mut socket: WebSocket<&mut Connection>, reason: CloseReason) {
    let _ = socket.send(reason.frame()).await;
    let _ = socket.close().await;
}

/// Closes on a message that is too large. Its sender may read nothing until it has sent the rest, and a connection that
/// is dropped with that unread is reset.
async fn close_for_size(mut connection: Connection, limit: usize) -> Result<(), WebSocketError> {
    let reason = Line::too_long("the message", limit).message;
    let mut socket = WebSocket::from_stream(&mut connection, Role::Server, Options::default())?;
    socket.send(Frame::close(CloseCode::Size, reason)).await?;
    drop(socket);
    connection.shutdown().await?;
    tokio::io::copy(&mut connection, &mut tokio::io::sink()).await?;
    Ok(())
}

/// Returns `None` if `work` takes longer than `patience`.
async fn within<T>(patience: Option<Duration>, work: impl Future<Output = T>) -> Option<T> {
    match patience {
        Some(patience) => timeout(patience, work).await.ok(),
        None => Some(work.await),
    }
}
