//! Serves a socket whose requests overlap. Each message starts any number of answers, and these are written as they
//! come. At shutdown the socket stays until the answers that it is owed have been written.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, SelectAll};
use futures_util::{Stream, StreamExt};
use tokio_util::sync::CancellationToken;
use towline_gate::Access;

use super::Socket;

/// How many answers one socket may be owed. Beyond it requests are refused, and beyond twice that they are not read.
const MAX_OWED: usize = 1024;

pub(crate) trait Dialect {
    /// The socket's next message is not read until this returns.
    fn take(&mut self, message: Bytes, answers: &mut Answers) -> impl Future<Output = ()> + Send;
}

pub(crate) struct Answers {
    owed: SelectAll<BoxStream<'static, Bytes>>,
    /// How many requests the message at hand has brought.
    admitted: usize,
    /// How many more requests the batches among `owed` stand for.
    batched: Arc<AtomicUsize>,
    draining: CancellationToken,
}

/// A batch's part of `batched`, for as long as its answer is owed.
struct Share(Arc<AtomicUsize>, usize);

impl Drop for Share {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

impl Answers {
    pub(crate) fn new(draining: CancellationToken) -> Self {
        Self { owed: SelectAll::new(), admitted: 0, batched: Arc::default(), draining }
    }

    pub(crate) fn say(&mut self, text: impl Into<Bytes>) {
        self.follow(stream::iter([text.into()]));
    }

    pub(crate) fn follow(&mut self, answer: impl Stream<Item = Bytes> + Send + 'static) {
        self.owed.push(match std::mem::take(&mut self.admitted).saturating_sub(1) {
            0 => answer.boxed(),
            more => {
                self.batched.fetch_add(more, Ordering::Relaxed);
                let share = Share(self.batched.clone(), more);
                answer.inspect(move |_| _ = &share).boxed()
            }
        });
    }

    /// Counts one more request against the limits. The error says which refuses it.
    pub(crate) fn admit(&mut self, access: &Access) -> Result<(), String> {
        if self.draining.is_cancelled() {
            return Err("the daemon is shutting down; connect again".into());
        }
        if self.owed.len() + self.batched.load(Ordering::Relaxed) + self.admitted > MAX_OWED {
            return Err(format!("a socket can have {MAX_OWED} requests in flight; wait for some to be answered"));
        }
        self.admitted += 1;
        access.spend().map_err(|refusal| refusal.to_string())
    }

    pub(crate) async fn serve(mut self, Socket { mut incoming, outgoing }: Socket, mut dialect: impl Dialect) {
        // Polling the token with every message would take its lock; this way it is polled when it wakes.
        let mut draining = stream::FuturesUnordered::from_iter([self.draining.clone().cancelled_owned()]);
        let mut next = None;
        while next.is_some() || !self.owed.is_empty() || !draining.is_empty() {
            tokio::select! {
                biased;
                room = outgoing.reserve(), if next.is_some() => match room.ok().zip(next.take()) {
                    Some((room, text)) => room.send(text),
                    None => return,
                },
                message = incoming.recv(), if self.owed.len() < 2 * MAX_OWED => match message {
                    Some(message) => {
                        self.admitted = 0;
                        dialect.take(message, &mut self).await;
                    }
                    None => return,
                },
                text = self.owed.next(), if next.is_none() && !self.owed.is_empty() => next = text,
                _ = draining.next(), if !draining.is_empty() => {}
            }
        }
    }
}
