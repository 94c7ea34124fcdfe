//! Serves a socket whose requests overlap. Each message starts any number of replies, and these are written as they
//! come. At shutdown the socket stays until the replies that it is owed have been written.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, SelectAll};
use futures_util::{FutureExt, Stream, StreamExt};
use tokio_util::sync::CancellationToken;
use towline_identity::Access;

use super::{Handler, Socket};
use crate::wake::poll_when_woken;

/// How many replies one socket may be owed. Beyond it requests are refused, and beyond twice that they are not read.
const MAX_PENDING: usize = 1024;

pub(crate) trait Protocol: Send + 'static {
    /// Starts the work that a message asks for. The socket's next message is not read until this returns.
    fn receive(&mut self, message: Bytes, replies: &mut Replies) -> impl Future<Output = ()> + Send;
}

/// What a socket has yet to send.
pub(crate) struct Replies {
    pending: SelectAll<BoxStream<'static, Bytes>>,
    /// How many requests the message at hand has brought.
    admitted: usize,
    /// A batch has one stream in `pending`. This counts the requests of all batches beyond the first of each.
    batched: Arc<AtomicUsize>,
    draining: CancellationToken,
}

impl Replies {
    pub(crate) fn new(draining: CancellationToken) -> Self {
        Self { pending: SelectAll::new(), admitted: 0, batched: Arc::default(), draining }
    }

    /// Sends one message.
    pub(crate) fn send(&mut self, text: impl Into<Bytes>) {
        self.send_stream(stream::iter([text.into()]).boxed());
    }

    /// Sends each of `messages` when it comes. They stand for the requests that were admitted since the last call.
    pub(crate) fn send_stream(&mut self, messages: BoxStream<'static, Bytes>) {
        let requests = std::mem::take(&mut self.admitted);
        if requests <= 1 {
            self.pending.push(messages);
            return;
        }
        let extra_requests = requests - 1;
        self.batched.fetch_add(extra_requests, Ordering::Relaxed);
        self.pending.push(BatchReply { messages, batched: self.batched.clone(), extra_requests }.boxed());
    }

    /// Counts one more request against the limits. The error says which refuses it.
    pub(crate) fn admit(&mut self, access: &Access) -> Result<(), String> {
        if self.draining.is_cancelled() {
            return Err("the daemon is shutting down; connect again".into());
        }
        let in_flight = self.pending.len() + self.batched.load(Ordering::Relaxed) + self.admitted;
        if in_flight > MAX_PENDING {
            return Err(format!("a socket can have {MAX_PENDING} requests in flight; wait for some to be answered"));
        }
        self.admitted += 1;
        access.spend().map_err(|refusal| refusal.to_string())
    }

    /// The handler of a socket that speaks `protocol`, and begins with these replies.
    pub(crate) fn into_handler(self, protocol: impl Protocol) -> Handler {
        Box::new(|socket| self.serve(socket, protocol).boxed())
    }

    async fn serve(mut self, socket: Socket, mut protocol: impl Protocol) {
        let Socket { mut incoming, outgoing } = socket;
        let mut drain_begins = std::pin::pin!(poll_when_woken(self.draining.clone().cancelled_owned()));
        let mut is_draining = false;
        // This is a reply that is ready, and waits for room in `outgoing`.
        let mut ready = None;
        while !is_draining || ready.is_some() || !self.pending.is_empty() {
            tokio::select! {
                biased;
                permit = outgoing.reserve(), if ready.is_some() => {
                    let Ok(permit) = permit else { return };
                    if let Some(text) = ready.take() {
                        permit.send(text);
                    }
                }
                message = incoming.recv(), if self.pending.len() < 2 * MAX_PENDING => {
                    let Some(message) = message else { return };
                    self.admitted = 0;
                    protocol.receive(message, &mut self).await;
                }
                text = self.pending.next(), if ready.is_none() && !self.pending.is_empty() => ready = text,
                () = &mut drain_begins, if !is_draining => is_draining = true,
            }
        }
    }
}

/// The reply to a batch, which keeps the batch's requests counted for as long as it is pending.
struct BatchReply {
    messages: BoxStream<'static, Bytes>,
    batched: Arc<AtomicUsize>,
    extra_requests: usize,
}

impl Stream for BatchReply {
    type Item = Bytes;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Bytes>> {
        self.messages.poll_next_unpin(context)
    }
}

impl Drop for BatchReply {
    fn drop(&mut self) {
        self.batched.fetch_sub(self.extra_requests, Ordering::Relaxed);
    }
}
