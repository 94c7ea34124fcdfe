//! The daemon's side of the relay. It gets one message to the daemon and its reply back, through restarts.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use backon::{ConstantBuilder, Retryable};
use reqwest::StatusCode;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};
use towline_wire::{Kind, Message, Reply, RpcError, meta};

use super::relay::Relay;
use crate::client::mcp::{Incoming, Session};
use crate::client::{RECONNECT, Unreachable};
use crate::output;

/// How often a request that is safe to repeat is sent again when its outcome is unknown.
const MAX_REPEATS: usize = 2;
/// The pause before a cancellation is sent again.
const CANCELLATION_PAUSE: Duration = Duration::from_millis(100);
/// The pause before a subscription whose stream has ended is opened again.
const LISTEN_PAUSE: Duration = Duration::from_millis(500);

/// The daemon's answer to a message, and the session that the message was sent in.
pub(super) struct Posted {
    pub(super) incoming: Incoming,
    session: Option<Session>,
}

/// Why the daemon did not take a message.
enum NotTaken {
    RateLimited(Box<Incoming>),
    Failed(anyhow::Error),
}

impl Relay {
    /// Returns the reply to a request, or `None` if it was cancelled.
    pub(super) async fn serve_request(
        self: Arc<Self>,
        request: Message,
        cancelled: oneshot::Receiver<Message>,
    ) -> Option<String> {
        let mut replying = std::pin::pin!(self.reply_to(&request));
        let cancellation = tokio::select! {
            reply = &mut replying => return reply,
            Ok(cancellation) = cancelled => cancellation,
        };
        // A request outside a session is cancelled by dropping it. In a session, the cancellation travels on another
        // connection and may overtake its request, so it is repeated until the request has ended.
        if let Some(session) = self.session_for(&request) {
            tokio::select! {
                _ = replying => {}
                () = self.repeat_cancellation(&session, &cancellation) => {}
            }
        }
        None
    }

    /// Returns `None` for a subscription that was still open at the end of the client's input.
    async fn reply_to(&self, request: &Message) -> Option<String> {
        let outcome = if request.method() == "subscriptions/listen" {
            self.input_ended.run_until_cancelled(self.listen(request)).await?
        } else {
            self.call(request).await
        };
        Some(outcome.unwrap_or_else(|error| error_reply(request, &error)))
    }

    /// Sends a cancellation for as long as the daemon accepts it.
    async fn repeat_cancellation(&self, session: &Session, cancellation: &Message) {
        loop {
            let answer = self.endpoint.post(Some(session), cancellation.text()).await;
            if !answer.is_ok_and(|answer| answer.status.is_success()) {
                return;
            }
            sleep(CANCELLATION_PAUSE).await;
        }
    }

    async fn call(&self, request: &Message) -> anyhow::Result<String> {
        let repeats = if is_safe_to_repeat(request.method()) { MAX_REPEATS } else { 0 };
        let at_once = ConstantBuilder::new().with_delay(Duration::ZERO).with_max_times(repeats);
        let attempt = || self.call_once(request);
        // By the time that an attempt finds the daemon unreachable, it has waited for as long as it may.
        match attempt.retry(at_once).when(|error| !error.is::<Unreachable>()).await {
            Ok(reply) => {
                self.sessions.remember(request, &reply);
                Ok(reply.rewrite(Some(request.id()), None))
            }
            Err(error) if error.is::<Unreachable>() => Err(error),
            Err(error) => bail!("the outcome is unknown, and the request was not sent again: {error:#}"),
        }
    }

    /// Sends a request and waits for its reply. If the answer's stream breaks, it is resumed where that is possible.
    async fn call_once(&self, request: &Message) -> anyhow::Result<Message> {
        let Posted { mut incoming, session } = self.post(request).await?;
        loop {
            let broken = match self.forward_until_reply(&mut incoming).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let Some(session) = &session else { return Err(broken) };
            let Some(last_event) = incoming.last_event.as_deref() else { return Err(broken) };
            match self.when_daemon_is_ready(|| self.open_stream(session, Some(last_event))).await {
                Ok(rest) if rest.status == StatusCode::OK => incoming = rest,
                _ => return Err(broken),
            }
        }
    }

    async fn forward_until_reply(&self, incoming: &mut Incoming) -> anyhow::Result<Message> {
        while let Some(message) = incoming.next().await? {
            if message.kind() == Kind::Response {
                return Ok(message);
            }
            self.forward(message).await;
        }
        Err(anyhow!("the daemon ended the stream without a reply"))
    }

    /// Keeps a `subscriptions/listen` request open across restarts. The client sees one acknowledgement.
    async fn listen(&self, request: &Message) -> anyhow::Result<String> {
        let mut acknowledged = false;
        loop {
            match self.post(request).await {
                Ok(posted) => {
                    if let Some(reply) = self.forward_subscription(posted.incoming, &mut acknowledged).await {
                        return Ok(reply.rewrite(Some(request.id()), None));
                    }
                }
                Err(error) if !acknowledged => return Err(error),
                Err(_) => {}
            }
            sleep(LISTEN_PAUSE).await;
        }
    }

    /// Forwards one stream of a subscription until it ends. Returns the reply, if that ends the subscription for good.
    async fn forward_subscription(&self, mut incoming: Incoming, acknowledged: &mut bool) -> Option<Message> {
        while let Ok(Some(message)) = incoming.next().await {
            if message.kind() == Kind::Response {
                if !*acknowledged || incoming.status.is_client_error() {
                    return Some(message);
                }
                continue;
            }
            if message.method() == "notifications/subscriptions/acknowledged" {
                if *acknowledged {
                    continue;
                }
                *acknowledged = true;
            }
            self.forward(message).await;
        }
        None
    }

    /// Sends a message until a daemon has taken it. A session that the daemon no longer knows is renewed once.
    pub(super) async fn post(&self, message: &Message) -> anyhow::Result<Posted> {
        let posted = self.post_in_current_session(message).await?;
        if posted.incoming.status == StatusCode::NOT_FOUND
            && let Some(lost) = &posted.session
        {
            self.renew_session(lost).await?;
            return self.post_in_current_session(message).await;
        }
        Ok(posted)
    }

    async fn post_in_current_session(&self, message: &Message) -> anyhow::Result<Posted> {
        let session = self.session_for(message);
        let expects_session = message.kind() == Kind::Request && !is_stateless(message);
        let incoming = if session.is_some() || expects_session {
            self.when_daemon_is_ready(|| self.endpoint.post(session.as_ref(), message.text())).await?
        } else {
            self.when_daemon_is_ready(|| self.endpoint.post_stateless(message)).await?
        };
        Ok(Posted { incoming, session })
    }

    fn session_for(&self, message: &Message) -> Option<Session> {
        if is_stateless(message) { None } else { self.sessions.current() }
    }

    /// Repeats `send` while no daemon is there or it says to slow down, for as long as `--wait` allows.
    pub(super) async fn when_daemon_is_ready<F: Future<Output = anyhow::Result<Incoming>>>(
        &self,
        send: impl Fn() -> F,
    ) -> anyhow::Result<Incoming> {
        let attempt = || async {
            let incoming = send().await.map_err(NotTaken::Failed)?;
            if incoming.status == StatusCode::TOO_MANY_REQUESTS {
                return Err(NotTaken::RateLimited(Box::new(incoming)));
            }
            Ok(incoming)
        };
        let started = Instant::now();
        let should_retry = |reason: &NotTaken| reason.is_temporary() && started.elapsed() < self.max_wait;
        let mut has_told = false;
        let tell_once = |reason: &NotTaken, _pause: Duration| {
            if !has_told && let NotTaken::Failed(error) = reason {
                output::note(format_args!("towline: waiting, because {error}"));
                has_told = true;
            }
        };
        match attempt.retry(RECONNECT.builder()).when(should_retry).notify(tell_once).await {
            Ok(incoming) => Ok(incoming),
            Err(NotTaken::RateLimited(incoming)) => Ok(*incoming),
            Err(NotTaken::Failed(error)) => Err(error),
        }
    }
}

impl NotTaken {
    fn is_temporary(&self) -> bool {
        match self {
            Self::RateLimited(_) => true,
            Self::Failed(error) => error.is::<Unreachable>(),
        }
    }
}

pub(super) fn is_stateless(message: &Message) -> bool {
    message.meta().has(meta::VERSION)
}

fn is_safe_to_repeat(method: &str) -> bool {
    method.ends_with("/list")
        || matches!(
            method,
            "ping" | "server/discover" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe"
        )
}

pub(super) fn error_reply(request: &Message, error: &anyhow::Error) -> String {
    Reply::error(request.id(), &RpcError::internal(format!("Towline: {error:#}"))).text
}
