//! One request in flight to a server, and the mailbox in which all that concerns it arrives, in order.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use tokio::time::Instant;
use towline_wire::{Message, Object, RpcError};

use super::connection::Cancellation;
use super::{Connection, ServerRequest};

/// The bytes of notifications that wait in one mailbox. It fills only while its call is parked.
const CAPACITY: usize = 1 << 20;
/// How many cancelled calls a connection remembers.
const MAX_CANCELLATIONS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// It opens the conversation, and is never cancelled.
    Handshake,
    /// It is Towline's own, and has no stream to a client.
    Own,
    /// It is Towline's own too, and stays open for as long as Towline listens.
    Subscription,
    Call,
    /// It is a call on which the client can be asked for input.
    CallWithInput,
}

impl Purpose {
    pub(super) fn is_call(self) -> bool {
        matches!(self, Self::Call | Self::CallWithInput)
    }
}

pub(crate) enum Update {
    Replied(Message),
    Failed(RpcError),
    Notified(Message),
    Asked(ServerRequest),
    /// The client answered something, so the server's silence counts from now.
    Answered,
}

impl Update {
    /// Only notifications count against a mailbox's capacity, since nothing else may be dropped.
    fn size(&self) -> usize {
        match self {
            Self::Notified(message) => message.text().len(),
            _ => 0,
        }
    }
}

#[derive(Default)]
pub(super) struct Mailbox(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    updates: VecDeque<Update>,
    bytes: usize,
    waker: Option<Waker>,
}

impl Mailbox {
    pub(super) fn push(&self, update: Update) {
        let mut queue = self.0.lock();
        if update.size() > 0 && queue.bytes >= CAPACITY {
            tracing::debug!("dropped a notification for a call that is not reading");
            return;
        }
        queue.bytes += update.size();
        queue.updates.push_back(update);
        if let Some(waker) = queue.waker.take() {
            waker.wake();
        }
    }

    fn poll_pop(&self, context: &Context) -> Poll<Update> {
        let mut queue = self.0.lock();
        let Some(update) = queue.updates.pop_front() else {
            queue.waker = Some(context.waker().clone());
            return Poll::Pending;
        };
        queue.bytes -= update.size();
        Poll::Ready(update)
    }
}

/// Dropping this before its reply cancels the request upstream.
pub(crate) struct UpstreamRequest {
    connection: Weak<Connection>,
    id: u64,
    mailbox: Arc<Mailbox>,
    finished: bool,
    /// This is the notification by which the client cancelled, if it did.
    notice: Option<Box<Message>>,
}

impl UpstreamRequest {
    pub(super) fn new(connection: &Arc<Connection>, id: u64, mailbox: Arc<Mailbox>) -> Self {
        Self { connection: Arc::downgrade(connection), id, mailbox, finished: false, notice: None }
    }

    /// Waits for the next update. It is safe to cancel.
    pub(crate) async fn next(&mut self) -> Update {
        let update = poll_fn(|context| self.mailbox.poll_pop(context)).await;
        if matches!(update, Update::Replied(_) | Update::Failed(_)) {
            self.finished = true;
        }
        update
    }

    /// Waits for the response, and ignores all else. It is safe to cancel.
    pub(crate) async fn reply(&mut self) -> Result<Message, RpcError> {
        loop {
            match self.next().await {
                Update::Replied(response) => return Ok(response),
                Update::Failed(error) => return Err(error),
                _ => {}
            }
        }
    }

    /// Waits for the raw result.
    pub(crate) async fn result(mut self) -> Result<String, RpcError> {
        self.reply().await?.outcome().map(str::to_owned)
    }

    /// Makes a cancellation carry what the client said in its own.
    pub(crate) fn cancel_with(&mut self, notice: Option<Message>) {
        self.notice = notice.map(Box::new);
    }
}

impl Drop for UpstreamRequest {
    fn drop(&mut self) {
        if self.finished {
            return;
        }
        let Some(connection) = self.connection.upgrade() else { return };
        let mut table = connection.table.lock();
        let Some(pending) = table.pending.remove(&self.id) else { return };
        if let Some(client) = &pending.client {
            table.recently_cancelled.retain(|earlier| !earlier.client.is(client));
            table.recently_cancelled.truncate(MAX_CANCELLATIONS - 1);
            table.recently_cancelled.push_front(Cancellation { client: client.clone(), at: Instant::now() });
        }
        drop(table);
        if pending.purpose != Purpose::Handshake {
            let params = self.notice.as_deref().map_or(Object::EMPTY, Message::params);
            let params = params.edit().set("requestId", self.id.to_string()).finish();
            connection.post(Message::compose(None, "notifications/cancelled", &params));
        }
    }
}
