//! One client request from arrival to reply.
//!
//! In a session a dropped connection does not cancel the request, so the work can't belong to the connection: it runs
//! there only while a lone reply is awaited, and otherwise as a task of its own. The work may be suspended for any
//! time, by the gate or by a server: the client then gets a stream to wait on.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{BoxFuture, join_all};
use tokio::runtime::Handle;
use tokio_util::task::task_tracker::TaskTrackerToken;
use towline_wire::{Kind, Message, Reply, RpcError};

use super::{Client, Outbox, Reader, Session};
use crate::Gateway;

/// How long a request may be silent before its stream opens. A session wants one early, since only a stream can be
/// resumed. A stateless client wants one late, since some errors need their HTTP status.
const SESSION_SILENCE: Duration = Duration::from_secs(2);
const STATELESS_SILENCE: Duration = Duration::from_secs(10);

pub struct Exchange {
    reader: Reader,
    session: Option<Arc<Session>>,
    work: Work,
}

/// The future behind a request. If this is dropped unfinished, the future goes on as a task. Most requests never need
/// a task, which saves a tenth of a small call's cost.
struct Work {
    future: Option<BoxFuture<'static, ()>>,
    outbox: Arc<Outbox>,
}

impl Work {
    fn advance(&mut self, context: &mut Context) {
        // Whoever polls this looks into the outbox next, and needs no waking.
        self.outbox.forget_waker();
        let Some(future) = &mut self.future else { return };
        // A panic has answered the request as it unwound, and must spare the connection.
        let polled = catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(context)));
        if !matches!(polled, Ok(Poll::Pending)) {
            self.future = None;
        }
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        if let Some(future) = self.future.take()
            && let Ok(runtime) = Handle::try_current()
        {
            self.outbox.set_task(runtime.spawn(future).abort_handle());
        }
    }
}

pub enum Answer {
    Whole { body: Bytes, error_code: Option<i64> },
    Stream(Reader),
}

/// Cancels a request that has no session to be cancelled through.
pub struct Cancel(Weak<Outbox>);

impl Cancel {
    pub fn cancel(&self, notice: &Message) {
        if let Some(outbox) = self.0.upgrade() {
            outbox.cancel(Some(notice));
        }
    }

    pub fn is_over(&self) -> bool {
        self.0.strong_count() == 0
    }
}

/// Ends an exchange however its work ends.
struct CompletionGuard {
    id: Arc<str>,
    outbox: Arc<Outbox>,
    session: Option<Arc<Session>>,
    _counted: TaskTrackerToken,
}

impl Drop for CompletionGuard {
    fn drop(&mut self) {
        if !self.outbox.is_closed() {
            let error = RpcError::internal("Towline failed on this request; see its log");
            self.outbox.finish(Reply::error(&self.id, &error));
        }
        if let Some(session) = &self.session {
            session.call_ended(&self.outbox);
        }
    }
}

impl Gateway {
    /// Starts `work` on the request with the raw id `id`. Cancelling the request drops the work.
    pub fn exchange<F>(
        &self,
        client: &Client,
        id: Arc<str>,
        work: impl FnOnce(Arc<Outbox>) -> F + Send + 'static,
    ) -> Exchange
    where
        F: Future<Output = Result<Reply, RpcError>> + Send + 'static,
    {
        self.start_exchange(client.session().cloned(), id, work)
    }

    fn start_exchange<F>(
        &self,
        session: Option<Arc<Session>>,
        id: Arc<str>,
        work: impl FnOnce(Arc<Outbox>) -> F + Send + 'static,
    ) -> Exchange
    where
        F: Future<Output = Result<Reply, RpcError>> + Send + 'static,
    {
        let outbox = match &session {
            Some(session) => session.call_began(&id),
            None => Outbox::new(None),
        };
        let reader = outbox.reader(None);
        let guard =
            CompletionGuard { id, outbox: outbox.clone(), session: session.clone(), _counted: self.exchanges.token() };
        let future = Box::pin(async move {
            let outcome = work(guard.outbox.clone()).await;
            let reply = outcome.unwrap_or_else(|error| Reply::error(&guard.id, &error));
            guard.outbox.finish(reply);
            drop(guard);
        });
        Exchange { reader, session, work: Work { future: Some(future), outbox } }
    }

    /// Joins the exchanges of a batch into one, which ends with an array of their replies and of `ready`.
    pub fn batch(&self, parts: Vec<Exchange>, ready: Vec<Reply>) -> Exchange {
        let session = parts.iter().find_map(|part| part.session.clone());
        let parts: Vec<_> = parts.into_iter().map(Exchange::into_reader).collect();
        self.start_exchange(session, "null".into(), async move |outbox| {
            let mut replies: Vec<_> = ready.into_iter().map(|reply| reply.text).collect();
            let relayed = join_all(parts.into_iter().map(|part| relay_until_reply(part, &outbox))).await;
            replies.extend(relayed.into_iter().flatten());
            if replies.is_empty() {
                outbox.cancel(None);
            }
            Ok(Reply { text: towline_wire::json::array(replies), error_code: None })
        })
    }
}

/// Copies the messages of one part of a batch to the batch's `outbox`. Returns the part's reply, if it gets one.
async fn relay_until_reply(mut part: Reader, outbox: &Outbox) -> Option<String> {
    while let Some(event) = part.next().await {
        let text = String::from_utf8_lossy(&event.data).into_owned();
        if event.is_reply {
            return Some(text);
        }
        let message = Message::parse(text).ok()?;
        match message.kind() {
            Kind::Notification => outbox.notify(message.into_text()),
            _ => outbox.send(message.into_text()).ok()?,
        }
    }
    None
}

impl Exchange {
    pub fn canceller(&self) -> Cancel {
        Cancel(Arc::downgrade(self.reader.outbox()))
    }

    /// Returns the stream at once, for a door that is one stream anyway.
    pub fn into_reader(self) -> Reader {
        self.reader
    }

    /// Waits for the reply and its error code, for a door that has no stream. `None` when it was cancelled.
    pub async fn reply(self) -> Option<(Bytes, Option<i64>)> {
        let mut reader = self.into_reader();
        loop {
            let event = reader.next().await?;
            if event.is_reply {
                return Some((event.data, reader.outbox().error_code()));
            }
        }
    }

    /// Waits for the reply, for a client that takes no stream in answer to a request. The server's questions go to the
    /// session's own stream, and notifications are dropped. `None` when it was cancelled.
    pub async fn reply_without_stream(self) -> Option<Answer> {
        let session = self.session.clone();
        let mut reader = self.into_reader();
        loop {
            let event = reader.next().await?;
            if event.is_reply {
                return Some(Answer::Whole { body: event.data, error_code: reader.outbox().error_code() });
            }
            if let Some(session) = &session
                && let Ok(message) = Message::parse(String::from_utf8_lossy(&event.data).into_owned())
                && message.kind() == Kind::Request
                && session.main().send(message.into_text()).is_err()
            {
                tracing::warn!("a server's question could not be passed to a client that accepts only JSON");
            }
        }
    }

    /// Waits until it is clear whether the reply comes alone or on a stream.
    pub async fn answer(mut self) -> Answer {
        let silence = if self.session.is_some() { SESSION_SILENCE } else { STATELESS_SILENCE };
        let sole_reply = poll_fn(|context| {
            // Work that has been cancelled must take no further step.
            if !self.reader.outbox().is_closed() {
                self.work.advance(context);
            }
            self.reader.poll_sole_reply(context)
        });
        if let Ok(Some(whole)) = tokio::time::timeout(silence, sole_reply).await {
            return whole;
        }
        if let Some(session) = &self.session {
            session.keep_stream(self.reader.outbox());
        }
        Answer::Stream(self.reader)
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;
    use towline_wire::{Profile, Revision};

    use super::*;
    use crate::{Limits, Owner, Settings, Signer};

    /// A request that is suspended until the sender says so. The sender closes when the work is dropped.
    fn suspended(session: bool) -> (Client, Exchange, oneshot::Sender<()>) {
        let hour = Duration::from_secs(3600);
        let limits = Limits {
            message: 1,
            sessions: 1,
            session_idle: hour,
            processes: 1,
            calls: 1,
            grace: hour,
            drain: hour,
            list_wait: hour,
            cache: 1,
        };
        let gateway = Gateway::start(
            Settings { servers: [].into(), limits },
            Signer::new("n", 1, b"key"),
            String::new(),
            Box::new(|_| None),
        );
        let client = if session {
            let profile = Profile::towline(Revision::LAST_LEGACY);
            Client::Session(gateway.open_session(Owner::Anonymous, "s", profile).unwrap())
        } else {
            Client::stateless(Owner::Anonymous, Profile::towline(Revision::MODERN), None)
        };
        let (release, released) = oneshot::channel();
        let exchange = gateway.exchange(&client, "1".into(), async |_| {
            released.await.unwrap();
            Ok(Reply::result("1", "{}"))
        });
        (client, exchange, release)
    }

    async fn stream(exchange: Exchange) -> Reader {
        let Answer::Stream(reader) = exchange.answer().await else { panic!("a suspended request needs a stream") };
        reader
    }

    #[tokio::test(start_paused = true)]
    async fn a_suspended_request_in_a_session_outlives_its_connection() {
        let (client, exchange, release) = suspended(true);
        let position = stream(exchange).await.position();
        tokio::time::sleep(Duration::from_secs(1800)).await;
        release.send(()).unwrap();
        let mut resumed = client.session().unwrap().reader(position.as_deref()).unwrap();
        assert!(resumed.next().await.unwrap().is_reply);
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_in_a_session_goes_on_when_its_connection_drops_before_there_is_a_stream() {
        let (_client, exchange, release) = suspended(true);
        let outbox = exchange.reader.outbox().clone();
        assert!(tokio::time::timeout(SESSION_SILENCE / 2, exchange.answer()).await.is_err());
        release.send(()).unwrap();
        assert!(outbox.reader(None).next().await.unwrap().is_reply);
    }

    #[tokio::test(start_paused = true)]
    async fn work_that_panics_is_answered_with_an_error() {
        let (_, exchange, release) = suspended(false);
        drop(release);
        let Answer::Whole { error_code, .. } = exchange.answer().await else { panic!("it needs no stream") };
        assert_eq!(error_code, Some(towline_wire::code::INTERNAL));
    }

    #[tokio::test(start_paused = true)]
    async fn a_suspended_request_is_dropped_when_its_client_gives_up() {
        let (_, exchange, mut release) = suspended(false);
        drop(stream(exchange).await);
        release.closed().await;

        let (client, exchange, mut release) = suspended(true);
        let mut reader = stream(exchange).await;
        let notice = Message::parse(Message::compose(None, "notifications/cancelled", r#"{"requestId":1}"#)).unwrap();
        client.session().unwrap().cancel(&notice);
        release.closed().await;
        assert!(reader.next().await.is_none());
    }
}
