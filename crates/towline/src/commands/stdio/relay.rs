//! The client's side of the relay. It takes each of the client's messages, and writes the replies that it is owed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use towline_wire::{Kind, Line, Message, Payload, Reply, RpcError, json, outline};

use super::request::{error_reply, is_stateless};
use super::session::Sessions;
use crate::client::mcp::Endpoint;
use crate::output;

/// Beyond this many requests in flight, more are refused.
const MAX_REQUESTS: u32 = 512;

/// What the relay hands to the writer of standard output.
pub(super) enum Output {
    Line(String),
    End,
}

pub(super) struct Relay {
    pub(super) endpoint: Endpoint,
    pub(super) sessions: Sessions,
    /// This is cancelled at the end of the client's input.
    pub(super) input_ended: CancellationToken,
    /// How long a message waits for the daemon.
    pub(super) max_wait: Duration,
    output: mpsc::Sender<Output>,
    /// Each request holds one of these permits until its reply has been handed to the writer.
    request_slots: Arc<Semaphore>,
    /// Hands each request in flight its cancellation, by raw id.
    cancellations: Mutex<HashMap<String, oneshot::Sender<Message>>>,
    /// The raw ids of the daemon's requests that the client has yet to answer.
    unanswered: Mutex<HashSet<String>>,
}

/// A reply that the client is owed.
enum PendingReply {
    Ready(String),
    /// The task returns `None` if the request was cancelled.
    Running {
        task: JoinHandle<Option<String>>,
        slot: OwnedSemaphorePermit,
    },
}

impl Relay {
    pub(super) fn new(endpoint: Endpoint, output: mpsc::Sender<Output>, max_wait: Duration) -> Arc<Self> {
        Arc::new(Self {
            endpoint,
            sessions: Sessions::default(),
            input_ended: CancellationToken::new(),
            max_wait,
            output,
            request_slots: Arc::new(Semaphore::new(MAX_REQUESTS as usize)),
            cancellations: Mutex::default(),
            unanswered: Mutex::default(),
        })
    }

    /// Writes a line to the client. If this fails the client has gone, and the writer is about to end the command.
    pub(super) async fn emit(&self, line: String) {
        self.output.send(Output::Line(line)).await.ok();
    }

    /// Passes on a request or notification from the daemon.
    pub(super) async fn forward(&self, message: Message) {
        if message.kind() == Kind::Request {
            self.unanswered.lock().insert(message.id().to_owned());
        } else if let Some(withdrawn_id) = message.params().get("requestId") {
            self.unanswered.lock().remove(withdrawn_id);
        }
        self.emit(message.into_text()).await;
        if self.input_ended.is_cancelled() {
            self.refuse_unanswered().await;
        }
    }

    /// Once the client's input has ended it can answer nothing, and a call that asked would wait in vain.
    async fn refuse_unanswered(&self) {
        let ids = std::mem::take(&mut *self.unanswered.lock());
        for id in ids {
            let refusal = Reply::error(&id, &RpcError::internal("the client's input has ended"));
            let session = self.sessions.current();
            if let Err(error) = self.endpoint.post(session.as_ref(), &refusal.text).await {
                output::note(format_args!("towline: {error:#}"));
            }
        }
    }

    /// Waits for the replies that the client is owed, and ends the output.
    pub(super) async fn finish(&self) {
        self.input_ended.cancel();
        self.refuse_unanswered().await;
        let _all_slots = self.request_slots.acquire_many(MAX_REQUESTS).await;
        self.output.send(Output::End).await.ok();
    }

    /// Takes one line from the client. Requests overlap; all else is sent in order.
    pub(super) async fn take(self: &Arc<Self>, line: Line, limit: usize) {
        let bytes = match line {
            Line::Whole(bytes) => bytes,
            Line::TooLong(kept) => {
                let id = outline(&kept).map_or("null".into(), |message| message.id().to_owned());
                let refusal = Reply::error(&id, &Line::too_long("the message", limit));
                return self.emit(refusal.text).await;
            }
        };
        match Payload::parse(bytes) {
            Ok(Payload::One(message)) => {
                if let Some(pending) = self.start(message).await {
                    tokio::spawn(self.clone().emit_reply(pending));
                }
            }
            Ok(Payload::Batch(messages)) => {
                let mut batch = Vec::new();
                for message in messages {
                    match message {
                        Ok(message) => batch.extend(self.start(message).await),
                        Err(invalid) => batch.push(PendingReply::Ready(invalid.reply().text)),
                    }
                }
                tokio::spawn(self.clone().emit_batch(batch));
            }
            Err(invalid) => self.emit(invalid.reply().text).await,
        }
    }

    async fn emit_reply(self: Arc<Self>, pending: PendingReply) {
        match pending {
            PendingReply::Ready(reply) => self.emit(reply).await,
            PendingReply::Running { task, slot: _slot } => {
                if let Ok(Some(reply)) = task.await {
                    self.emit(reply).await;
                }
            }
        }
    }

    /// Writes the replies to a batch as one line, once they are all there.
    async fn emit_batch(self: Arc<Self>, batch: Vec<PendingReply>) {
        let mut replies = Vec::new();
        let mut slots = Vec::new();
        for pending in batch {
            match pending {
                PendingReply::Ready(reply) => replies.push(reply),
                PendingReply::Running { task, slot } => {
                    if let Ok(Some(reply)) = task.await {
                        replies.push(reply);
                    }
                    slots.push(slot);
                }
            }
        }
        if !replies.is_empty() {
            self.emit(json::array(&replies)).await;
        }
    }

    /// Sends a message on its way. Returns `None` if the client is owed nothing more for it.
    async fn start(self: &Arc<Self>, message: Message) -> Option<PendingReply> {
        if message.kind() != Kind::Request {
            if let Err(error) = self.pass_on(message).await {
                output::note(format_args!("towline: a message did not reach the daemon: {error:#}"));
            }
            return None;
        }
        if message.method() == "initialize" && !is_stateless(&message) {
            let reply = self.open_session(&message).await.unwrap_or_else(|error| error_reply(&message, &error));
            self.emit(reply).await;
            return None;
        }
        Some(self.start_request(message))
    }

    fn start_request(self: &Arc<Self>, request: Message) -> PendingReply {
        let Ok(slot) = self.request_slots.clone().try_acquire_owned() else {
            let error = anyhow!("{MAX_REQUESTS} requests are in flight; wait for their replies");
            return PendingReply::Ready(error_reply(&request, &error));
        };
        let (cancel, cancelled) = oneshot::channel();
        let mut cancellations = self.cancellations.lock();
        cancellations.retain(|_, cancel| !cancel.is_closed());
        cancellations.insert(request.id().to_owned(), cancel);
        let task = tokio::spawn(self.clone().serve_request(request, cancelled));
        PendingReply::Running { task, slot }
    }

    /// Passes on a notification or a response from the client.
    async fn pass_on(&self, message: Message) -> anyhow::Result<()> {
        if message.method() == "notifications/cancelled" {
            self.cancel_request(message);
            return Ok(());
        }
        self.unanswered.lock().remove(message.id());
        let mut incoming = self.post(&message).await?.incoming;
        if !incoming.status.is_success() {
            incoming.reply().await?.outcome()?;
        }
        Ok(())
    }

    /// Hands a cancellation to its request. One that has ended needs no cancelling.
    fn cancel_request(&self, cancellation: Message) {
        let cancel = cancellation.params().get("requestId").and_then(|id| self.cancellations.lock().remove(id));
        if let Some(cancel) = cancel {
            cancel.send(cancellation).ok();
        }
    }
}
