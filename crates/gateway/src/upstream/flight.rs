//! One request in flight to a server, and the mailbox in which all that concerns it arrives, in order.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use tokio::time::Instant;
use towline_wire::{Message, Object, RpcError};

use super::{Ask, Connection};

/// The bytes of notifications that wait in one mailbox. It fills only while its call is parked.
const CAPACITY: usize = 1 << 20;
/// How many cancelled calls a connection remembers.
const MAX_LINGERING: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Opens the conversation, and is never cancelled.
    Handshake,
    /// Towline's own, with no stream to a client.
    Own,
    Call,
    /// A call on which the client can be asked for input.
    CallWithInput,
}

pub(crate) enum Update {
    Replied(Message),
    Failed(RpcError),
    Notified(Message),
    Asked(Ask),
    /// The client answered something, so the server's silence counts from now.
    Answered,
}

impl Update {
    fn size(&self) -> usize {
        if let Self::Notified(message) = self { message.text().len() } else { 0 }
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
            return tracing::debug!("dropped a notification for a call that is not reading");
        }
        queue.bytes += update.size();
        queue.updates.push_back(update);
        queue.waker.take().inspect(Waker::wake_by_ref);
    }
}

/// Dropping a flight before its reply cancels the request upstream.
pub(crate) struct Flight {
    connection: Weak<Connection>,
    id: u64,
    mailbox: Arc<Mailbox>,
    over: bool,
    notice: Option<Box<Message>>,
}

impl Flight {
    pub(super) fn new(connection: &Arc<Connection>, id: u64, mailbox: Arc<Mailbox>) -> Self {
        Self { connection: Arc::downgrade(connection), id, mailbox, over: false, notice: None }
    }

    /// Safe to cancel.
    pub(crate) async fn next(&mut self) -> Update {
        let update = poll_fn(|context| {
            let mut queue = self.mailbox.0.lock();
            let Some(update) = queue.updates.pop_front() else {
                queue.waker = Some(context.waker().clone());
                return Poll::Pending;
            };
            queue.bytes -= update.size();
            Poll::Ready(update)
        })
        .await;
        self.over |= matches!(update, Update::Replied(_) | Update::Failed(_));
        update
    }

    /// The response, with all else ignored. Safe to cancel.
    pub(crate) async fn reply(&mut self) -> Result<Message, RpcError> {
        loop {
            match self.next().await {
                Update::Replied(response) => return Ok(response),
                Update::Failed(error) => return Err(error),
                _ => {}
            }
        }
    }

    /// The raw result.
    pub(crate) async fn result(mut self) -> Result<String, RpcError> {
        self.reply().await?.outcome().map(str::to_owned)
    }

    /// Makes a cancellation carry what the client said in its own.
    pub(crate) fn cancel_with(&mut self, notice: Option<Message>) {
        self.notice = notice.map(Box::new);
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        let Some(connection) = (!self.over).then(|| self.connection.upgrade()).flatten() else { return };
        let mut table = connection.table.lock();
        let Some(pending) = table.pending.remove(&self.id) else { return };
        if let Some(client) = &pending.client {
            table.lingering.retain(|(earlier, _)| !earlier.is(client));
            table.lingering.truncate(MAX_LINGERING - 1);
            table.lingering.push_front((client.clone(), Instant::now()));
        }
        drop(table);
        if pending.purpose != Purpose::Handshake {
            let params = self.notice.as_deref().map_or(Object::EMPTY, Message::params);
            let params = params.edit().set("requestId", self.id.to_string()).finish();
            connection.post(Message::compose(None, "notifications/cancelled", &params));
        }
    }
}
