//! An ordered stream of messages to one client, which outlives the connections that read it.
//!
//! Writing never waits. When a client doesn't read, notifications beyond a bound are dropped; requests and the reply
//! never are. A resumable stream keeps what it has sent, within the same bound, for a reader that comes back.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use futures_util::{Stream, stream};
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio::time::Instant;
use towline_wire::{Message, Reply};

use super::Answer;

/// The bytes that a stream holds, counting `OVERHEAD` for each message. One message may be larger.
const CAPACITY: usize = 4 << 20;
const OVERHEAD: usize = 64;
/// How many of the newest unread events are searched for a duplicate of a notification.
const DEDUP_WINDOW: u64 = 64;

pub struct Outbox {
    /// The stream's number in its session; `None` when it can't be resumed.
    number: Option<u64>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    events: VecDeque<Bytes>,
    bytes: usize,
    /// How many events have left the front of `events`.
    dropped: u64,
    /// How many events a reader has taken.
    taken: u64,
    /// The reply is the last event.
    replied: bool,
    error_code: Option<i64>,
    opened: bool,
    closed: bool,
    /// When a sweep first found it closed. This spares each call a reading of the clock.
    closed_since: Option<Instant>,
    cancellation: Option<Box<Message>>,
    task: Option<AbortHandle>,
    /// How many readers have been attached. Only the last one reads.
    readers: u64,
    attached: bool,
    waker: Option<Waker>,
    /// This is woken when a reader leaves.
    detach_waker: Option<Waker>,
    forwarded: bool,
    asked: bool,
    on_delivery: Option<Box<dyn FnOnce() + Send>>,
}

/// What a session needs to know to decide how long it keeps an ended stream.
pub(crate) struct EndedStream {
    pub(crate) since: Instant,
    pub(crate) all_sent: bool,
    pub(crate) bytes: usize,
}

impl State {
    fn end(&self) -> u64 {
        self.dropped + self.events.len() as u64
    }

    /// Whether anything has happened that a waiting client should learn of.
    fn has_begun(&self) -> bool {
        self.opened || self.closed || !self.events.is_empty()
    }

    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    fn push(&mut self, text: String) {
        self.bytes += text.len() + OVERHEAD;
        self.events.push_back(text.into());
        self.wake();
    }

    /// Forgets sent events until the rest fit in `capacity`.
    fn trim(&mut self, capacity: usize) {
        while self.bytes > capacity && self.dropped < self.taken {
            if let Some(event) = self.events.pop_front() {
                self.bytes -= event.len() + OVERHEAD;
            }
            self.dropped += 1;
        }
    }

    fn delivered(&mut self) {
        if let Some(then) = self.on_delivery.take() {
            then();
        }
    }

    fn close(&mut self) {
        self.closed = true;
        self.wake();
    }
}

impl Outbox {
    pub(crate) fn new(number: Option<u64>) -> Arc<Self> {
        Arc::new(Self { number, state: Mutex::default() })
    }

    /// Makes an outbox for a request that has no client to hear of its progress.
    pub fn discarding() -> Arc<Self> {
        Arc::new(Self { number: None, state: Mutex::new(State { closed: true, ..State::default() }) })
    }

    /// Resolves when no connection is reading the stream.
    pub async fn unattended(&self) {
        poll_fn(|context| {
            let mut state = self.state.lock();
            state.detach_waker = Some(context.waker().clone());
            if state.attached { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }

    /// Has `then` called when a connection takes the reply, if one ever does. It must not touch this outbox.
    pub fn on_delivery(&self, then: impl FnOnce() + Send + 'static) {
        self.state.lock().on_delivery = Some(Box::new(then));
    }

    /// Whether the request has been sent to a server, which may so have acted on it.
    pub fn was_forwarded(&self) -> bool {
        self.state.lock().forwarded
    }

    pub(crate) fn mark_forwarded(&self) {
        self.state.lock().forwarded = true;
    }

    /// Whether the client has been sent a request on this stream.
    pub(crate) fn has_asked(&self) -> bool {
        self.state.lock().asked
    }

    pub(crate) fn number(&self) -> Option<u64> {
        self.number
    }

    /// Starts the client's stream now, for work that knows that it will take long.
    pub fn open(&self) {
        let mut state = self.state.lock();
        state.opened = true;
        state.wake();
    }

    /// Sends a notification, unless the client is too far behind.
    pub fn notify(&self, text: String) {
        let mut state = self.state.lock();
        state.trim(CAPACITY.saturating_sub(text.len()));
        if state.bytes >= CAPACITY {
            tracing::debug!("dropped a notification for a client that is not reading");
        } else if !state.closed {
            state.push(text);
        }
    }

    /// Sends a notification of change, unless the same one is among the last that are still unread.
    pub(crate) fn notify_once(&self, text: String) {
        let state = self.state.lock();
        let unread = (state.end() - state.taken).min(DEDUP_WINDOW) as usize;
        let is_duplicate = state.events.iter().rev().take(unread).any(|event| *event == text.as_bytes());
        drop(state);
        if !is_duplicate {
            self.notify(text);
        }
    }

    /// Sends a message that must not be dropped, or gives it back when the stream has ended.
    pub(crate) fn send(&self, text: String) -> Result<(), String> {
        let mut state = self.state.lock();
        if state.closed {
            return Err(text);
        }
        state.asked = true;
        state.push(text);
        Ok(())
    }

    /// Ends the stream with its reply, unless it has ended.
    pub(crate) fn finish(&self, reply: Reply) {
        let mut state = self.state.lock();
        if !state.closed {
            state.replied = true;
            state.error_code = reply.error_code;
            state.push(reply.text);
            state.close();
        }
    }

    pub(crate) fn forget_waker(&self) {
        self.state.lock().waker = None;
    }

    pub(crate) fn set_task(&self, task: AbortHandle) {
        let mut state = self.state.lock();
        if !state.closed {
            state.task = Some(task);
        } else if !state.replied {
            task.abort();
        }
    }

    /// Ends the stream with no reply, and drops the work behind it. `notice` is the client's own word for that.
    pub(crate) fn cancel(&self, notice: Option<&Message>) {
        let mut state = self.state.lock();
        if !state.closed {
            state.cancellation = notice.cloned().map(Box::new);
            state.close();
            if let Some(task) = state.task.take() {
                task.abort();
            }
        }
    }

    /// The notification by which the client cancelled, if it did.
    pub fn cancellation(&self) -> Option<Message> {
        self.state.lock().cancellation.as_deref().cloned()
    }

    /// Returns `None` while the stream is open.
    pub(crate) fn ended(&self) -> Option<EndedStream> {
        let mut state = self.state.lock();
        if !state.closed {
            return None;
        }
        let since = *state.closed_since.get_or_insert_with(Instant::now);
        Some(EndedStream { since, all_sent: state.taken == state.end(), bytes: state.bytes })
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    pub(crate) fn error_code(&self) -> Option<i64> {
        self.state.lock().error_code
    }

    pub(crate) fn is_attached(&self) -> bool {
        self.state.lock().attached
    }

    /// Becomes the stream's one reader, from after the event `after`, or else from the first that is unread.
    pub(crate) fn reader(self: &Arc<Self>, after: Option<u64>) -> Reader {
        let mut state = self.state.lock();
        state.taken = after.unwrap_or(state.taken).clamp(state.dropped, state.end());
        state.readers += 1;
        state.attached = true;
        state.wake();
        Reader { outbox: self.clone(), generation: state.readers }
    }
}

pub struct Event {
    /// What a client resumes after.
    pub id: Option<String>,
    pub data: Bytes,
    pub is_reply: bool,
}

/// Reads an outbox. Where the stream can't be resumed, dropping this cancels the work behind it.
pub struct Reader {
    outbox: Arc<Outbox>,
    /// This equals the outbox's count of readers until another reader takes over.
    generation: u64,
}

impl Reader {
    /// Returns `None` at the end of the stream, or when another reader has taken over. It is safe to cancel.
    pub async fn next(&mut self) -> Option<Event> {
        poll_fn(|context| self.poll_next(context)).await
    }

    fn poll_next(&mut self, context: &Context) -> Poll<Option<Event>> {
        let mut state = self.outbox.state.lock();
        if state.readers != self.generation {
            return Poll::Ready(None);
        }
        let Some(data) = state.events.get((state.taken - state.dropped) as usize).cloned() else {
            state.waker = Some(context.waker().clone());
            return if state.closed { Poll::Ready(None) } else { Poll::Pending };
        };
        state.taken += 1;
        if self.outbox.number.is_none() {
            state.trim(0);
        }
        let id = self.outbox.number.map(|number| format!("{number}-{}", state.taken));
        let is_reply = state.replied && state.taken == state.end();
        if is_reply {
            state.delivered();
        }
        Poll::Ready(Some(Event { id, data, is_reply }))
    }

    /// The id that resumes from where this reader stands.
    pub fn position(&self) -> Option<String> {
        self.outbox.number.map(|number| format!("{number}-{}", self.outbox.state.lock().taken))
    }

    /// Whether the stream has ended and nothing is left to read.
    pub fn is_exhausted(&self) -> bool {
        self.outbox.ended().is_some_and(|ended| ended.all_sent)
    }

    /// Waits for the first sign of life, and says whether that is the work's word that it will take long.
    pub async fn is_held(&self) -> bool {
        poll_fn(|context| {
            let mut state = self.outbox.state.lock();
            if state.has_begun() {
                return Poll::Ready(state.opened && !state.closed);
            }
            state.waker = Some(context.waker().clone());
            Poll::Pending
        })
        .await
    }

    /// Becomes ready at the first sign of life. It gives the whole answer if that is the reply, and else `None`.
    pub(crate) fn poll_sole_reply(&self, context: &Context) -> Poll<Option<Answer>> {
        let mut state = self.outbox.state.lock();
        if state.replied && state.events.len() == 1 {
            state.delivered();
            let error_code = state.error_code;
            return Poll::Ready(state.events.pop_front().map(|body| Answer::Whole { body, error_code }));
        }
        if state.has_begun() {
            return Poll::Ready(None);
        }
        state.waker = Some(context.waker().clone());
        Poll::Pending
    }

    pub fn into_stream(mut self) -> impl Stream<Item = Event> + Send {
        stream::poll_fn(move |context| self.poll_next(context))
    }

    pub(crate) fn outbox(&self) -> &Arc<Outbox> {
        &self.outbox
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if self.outbox.number.is_none() {
            self.outbox.cancel(None);
            return;
        }
        let mut state = self.outbox.state.lock();
        if state.readers == self.generation {
            state.attached = false;
        }
        if let Some(waker) = state.detach_waker.take() {
            waker.wake();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn read_all(mut reader: Reader) -> Vec<Event> {
        let mut events = Vec::new();
        while let Some(event) = reader.next().await {
            events.push(event);
        }
        events
    }

    #[tokio::test]
    async fn a_client_that_does_not_read_loses_notifications_but_not_its_reply() {
        let outbox = Outbox::new(None);
        for _ in 0..100 {
            outbox.notify("x".repeat(1 << 20));
        }
        outbox.finish(Reply::result("1", "{}"));
        let events = read_all(outbox.reader(None)).await;
        assert_eq!(events.iter().map(|event| event.is_reply).collect::<Vec<_>>(), [false, false, false, false, true]);
    }

    #[tokio::test]
    async fn a_reader_that_comes_back_takes_over_and_gets_what_followed_its_last_event() {
        let outbox = Outbox::new(Some(7));
        outbox.notify("a".into());
        outbox.notify("b".into());
        let mut first = outbox.reader(None);
        assert_eq!(first.next().await.unwrap().id.unwrap(), "7-1");
        assert_eq!(first.next().await.unwrap().data, "b");
        let second = outbox.reader(Some(1));
        assert!(first.next().await.is_none());
        outbox.finish(Reply::result("1", "{}"));
        let ids: Vec<_> = read_all(second).await.into_iter().filter_map(|event| event.id).collect();
        assert_eq!(ids, ["7-2", "7-3"]);
    }
}
