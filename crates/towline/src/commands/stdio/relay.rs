//! Carries each of the client's messages to the daemon, and what comes back to the client.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use parking_lot::Mutex;
use reqwest::StatusCode;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use towline_wire::{Kind, Line, Message, Payload, Reply, RpcError, json, meta, outline};

use super::session::Sessions;
use crate::client::Unreachable;
use crate::client::mcp::{Endpoint, Incoming, Session};
use crate::output;

/// The pause between attempts to reach the daemon.
pub(super) const RETRY: Duration = Duration::from_millis(100);
/// Beyond this many requests in flight, more are refused.
const MAX_REQUESTS: u32 = 512;

pub(super) struct Relay {
    pub(super) endpoint: Endpoint,
    pub(super) sessions: Sessions,
    /// Cancelled at the end of the client's input.
    pub(super) ending: CancellationToken,
    lines: mpsc::Sender<Option<String>>,
    patience: Duration,
    room: Arc<Semaphore>,
    /// Hands each request in flight its cancellation, by raw id.
    cancellable: Mutex<HashMap<String, oneshot::Sender<Message>>>,
    /// The raw ids of the requests that the client has yet to answer.
    questions: Mutex<HashSet<String>>,
}

impl Relay {
    pub(super) fn new(endpoint: Endpoint, lines: mpsc::Sender<Option<String>>, patience: Duration) -> Arc<Self> {
        let (sessions, ending, cancellable, questions) = Default::default();
        let room = Arc::new(Semaphore::new(MAX_REQUESTS as usize));
        Arc::new(Self { endpoint, sessions, ending, lines, patience, room, cancellable, questions })
    }

    /// If this fails the client has gone, and the writer is about to end the command.
    pub(super) async fn emit(&self, line: String) {
        self.lines.send(Some(line)).await.ok();
    }

    /// Passes on a request or notification from the daemon.
    pub(super) async fn forward(&self, message: Message) {
        match (message.kind(), message.params().get("requestId")) {
            (Kind::Request, _) => self.questions.lock().insert(message.id().to_owned()),
            (_, withdrawn) => withdrawn.is_some_and(|id| self.questions.lock().remove(id)),
        };
        self.emit(message.into_text()).await;
        self.refuse_questions().await;
    }

    /// Once the client's input has ended it can answer nothing, and a call that asked would wait in vain.
    async fn refuse_questions(&self) {
        let unanswerable =
            if self.ending.is_cancelled() { std::mem::take(&mut *self.questions.lock()) } else { [].into() };
        for id in unanswerable {
            let refusal = Reply::error(&id, &RpcError::internal("the client's input has ended"));
            if let Err(error) = self.endpoint.post(self.sessions.current().as_ref(), &refusal.text).await {
                output::note(format_args!("towline: {error:#}"));
            }
        }
    }

    /// Waits for the replies that the client is owed, and ends the output.
    pub(super) async fn finish(&self) {
        self.ending.cancel();
        self.refuse_questions().await;
        let _all = self.room.acquire_many(MAX_REQUESTS).await;
        self.lines.send(None).await.ok();
    }

    /// Takes one line from the client. Requests overlap; all else is sent in order.
    pub(super) async fn take(self: &Arc<Self>, line: Line, limit: usize) {
        let payload = match line {
            Line::Whole(bytes) => Payload::parse(bytes),
            Line::TooLong(kept) => {
                let id = outline(&kept).map_or("null".into(), |message| message.id().to_owned());
                return self.emit(Reply::error(&id, &Line::too_long("the message", limit)).text).await;
            }
        };
        let relay = self.clone();
        match payload {
            Ok(Payload::One(message)) => {
                if let Some(reply) = self.start(message).await {
                    tokio::spawn(async move { relay.emit_all(vec![reply], Vec::pop).await });
                }
            }
            Ok(Payload::Batch(messages)) => {
                let mut replies = Vec::new();
                for message in messages {
                    replies.extend(match message {
                        Ok(message) => self.start(message).await,
                        Err(invalid) => Some(Owed::Ready(invalid.reply().text)),
                    });
                }
                tokio::spawn(async move {
                    relay.emit_all(replies, |all| (!all.is_empty()).then(|| json::array(all))).await
                });
            }
            Err(invalid) => self.emit(invalid.reply().text).await,
        }
    }

    /// Writes the line that `join` makes of the replies, once they are all there.
    async fn emit_all(&self, owed: Vec<Owed>, join: impl FnOnce(&mut Vec<String>) -> Option<String>) {
        let (mut replies, mut permits) = (Vec::new(), Vec::new());
        for owed in owed {
            match owed {
                Owed::Ready(reply) => replies.push(reply),
                Owed::Running(task, permit) => {
                    replies.extend(task.await.ok().flatten());
                    permits.push(permit);
                }
            }
        }
        if let Some(line) = join(&mut replies) {
            self.emit(line).await;
        }
    }

    async fn start(self: &Arc<Self>, message: Message) -> Option<Owed> {
        if message.kind() != Kind::Request {
            if let Err(error) = self.pass_on(message).await {
                output::note(format_args!("towline: a message did not reach the daemon: {error:#}"));
            }
            return None;
        }
        if message.method() == "initialize" && !is_stateless(&message) {
            let reply = self.open_session(&message).await.unwrap_or_else(|error| failure(&message, &error));
            self.emit(reply).await;
            return None;
        }
        let Ok(permit) = self.room.clone().try_acquire_owned() else {
            return Some(Owed::Ready(failure(
                &message,
                &anyhow!("{MAX_REQUESTS} requests are in flight; wait for their replies"),
            )));
        };
        let (cancel, cancelled) = oneshot::channel();
        let mut cancellable = self.cancellable.lock();
        cancellable.retain(|_, cancel| !cancel.is_closed());
        cancellable.insert(message.id().to_owned(), cancel);
        Some(Owed::Running(tokio::spawn(self.clone().request(message, cancelled)), permit))
    }

    async fn pass_on(&self, message: Message) -> anyhow::Result<()> {
        if message.method() == "notifications/cancelled" {
            let cancel = message.params().get("requestId").and_then(|id| self.cancellable.lock().remove(id));
            // A request that has ended needs no cancelling.
            if let Some(cancel) = cancel {
                cancel.send(message).ok();
            }
            return Ok(());
        }
        self.questions.lock().remove(message.id());
        let (mut incoming, _) = self.post(&message).await?;
        if !incoming.status.is_success() {
            incoming.reply().await?.outcome()?;
        }
        Ok(())
    }

    /// The reply to a request; `None` when it was cancelled.
    async fn request(self: Arc<Self>, request: Message, cancelled: oneshot::Receiver<Message>) -> Option<String> {
        let work = async {
            match request.method() {
                "subscriptions/listen" => self.ending.run_until_cancelled(self.listen(&request)).await,
                _ => Some(self.call(&request).await),
            }
        };
        let mut work = std::pin::pin!(work);
        let notice = tokio::select! {
            reply = &mut work => return Some(reply?.unwrap_or_else(|error| failure(&request, &error))),
            Ok(notice) = cancelled => notice,
        };
        // A stateless request is cancelled by dropping it. In a session, the notice travels on another connection and
        // may overtake its request, so it is repeated until the request has ended.
        let session = self.sessions.current().filter(|_| !is_stateless(&request))?;
        let cancelling = async {
            while self.endpoint.post(Some(&session), notice.text()).await.is_ok_and(|answer| answer.status.is_success())
            {
                sleep(RETRY).await;
            }
        };
        tokio::select! {
            _ = work => None,
            () = cancelling => None,
        }
    }

    async fn call(&self, request: &Message) -> anyhow::Result<String> {
        let mut repeats = if is_safe_to_repeat(request.method()) { 2 } else { 0 };
        loop {
            match self.attempt(request).await {
                Ok(reply) => {
                    self.sessions.remember(request, &reply);
                    return Ok(reply.rewrite(Some(request.id()), None));
                }
                Err(error) if error.is::<Unreachable>() => return Err(error),
                Err(_) if repeats > 0 => repeats -= 1,
                Err(error) => bail!("the outcome is unknown, and the request was not sent again: {error:#}"),
            }
        }
    }

    async fn attempt(&self, request: &Message) -> anyhow::Result<Message> {
        let (mut incoming, session) = self.post(request).await?;
        loop {
            let broken = match incoming.next().await {
                Ok(Some(reply)) if reply.kind() == Kind::Response => return Ok(reply),
                Ok(Some(message)) => {
                    self.forward(message).await;
                    continue;
                }
                Ok(None) => anyhow!("the daemon ended the stream without a reply"),
                Err(error) => error,
            };
            let (Some(session), Some(last)) = (&session, &incoming.last_event) else { return Err(broken) };
            match self.patiently(async || self.stream(session, Some(last)).await).await {
                Ok(rest) if rest.status == StatusCode::OK => incoming = rest,
                _ => return Err(broken),
            }
        }
    }

    /// Keeps a `subscriptions/listen` request open across restarts. The client sees one acknowledgement.
    async fn listen(&self, request: &Message) -> anyhow::Result<String> {
        let mut acknowledged = false;
        loop {
            match self.post(request).await {
                Ok((mut incoming, _)) => {
                    while let Ok(Some(message)) = incoming.next().await {
                        if message.kind() == Kind::Response {
                            if !acknowledged || incoming.status.is_client_error() {
                                return Ok(message.rewrite(Some(request.id()), None));
                            }
                        } else if message.method() != "notifications/subscriptions/acknowledged"
                            || !std::mem::replace(&mut acknowledged, true)
                        {
                            self.forward(message).await;
                        }
                    }
                }
                Err(error) if !acknowledged => return Err(error),
                Err(_) => {}
            }
            sleep(5 * RETRY).await;
        }
    }

    /// Sends a message until a daemon has taken it, and returns the answer with the session that it was sent in.
    async fn post(&self, message: &Message) -> anyhow::Result<(Incoming, Option<Session>)> {
        let mut renewed = false;
        loop {
            let Some(session) = self.sessions.current().filter(|_| !is_stateless(message)) else {
                let send = async || match message.kind() == Kind::Request && !is_stateless(message) {
                    true => self.endpoint.post(None, message.text()).await,
                    false => self.endpoint.post_stateless(message).await,
                };
                return Ok((self.patiently(send).await?, None));
            };
            let incoming = self.patiently(async || self.endpoint.post(Some(&session), message.text()).await).await?;
            if incoming.status != StatusCode::NOT_FOUND || std::mem::replace(&mut renewed, true) {
                return Ok((incoming, Some(session)));
            }
            self.renew_session(&session).await?;
        }
    }

    /// Repeats `send` while no daemon is there or it says to slow down, for as long as `--wait` allows.
    pub(super) async fn patiently<F: Future<Output = anyhow::Result<Incoming>>>(
        &self,
        send: impl Fn() -> F,
    ) -> anyhow::Result<Incoming> {
        let (started, mut told) = (Instant::now(), false);
        loop {
            match send().await {
                outcome if started.elapsed() >= self.patience => return outcome,
                Ok(incoming) if incoming.status == StatusCode::TOO_MANY_REQUESTS => {}
                Err(error) if error.is::<Unreachable>() => {
                    if !std::mem::replace(&mut told, true) {
                        output::note(format_args!("towline: waiting, because {error}"));
                    }
                }
                outcome => return outcome,
            }
            sleep(RETRY).await;
        }
    }
}

/// A reply that the client is owed.
enum Owed {
    Ready(String),
    Running(tokio::task::JoinHandle<Option<String>>, tokio::sync::OwnedSemaphorePermit),
}

fn is_stateless(message: &Message) -> bool {
    message.meta().has(meta::VERSION)
}

fn is_safe_to_repeat(method: &str) -> bool {
    method.ends_with("/list")
        || matches!(
            method,
            "ping" | "server/discover" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe"
        )
}

fn failure(request: &Message, error: &anyhow::Error) -> String {
    Reply::error(request.id(), &RpcError::internal(format!("Towline: {error:#}"))).text
}
