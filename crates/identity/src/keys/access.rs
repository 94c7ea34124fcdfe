//! What one token is good for: its caller, that caller's share of the daemon, and how long it lasts.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use jiff::Timestamp;
use tokio::sync::watch;

use crate::Caller;

/// Why a request gets no further than the edge.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("this needs a key; send it as \"Authorization: Bearer TOKEN\" (/docs describes the API)")]
    NoKey,
    #[error(
        "the key is unknown or revoked; make one with \"towline key create NAME\", or if its token is a file in the data folder, delete that and restart the daemon"
    )]
    UnknownKey,
    #[error("the token has expired or was replaced; get a new one, for a key with \"towline key rotate NAME\"")]
    Expired,
    #[error("the token is not valid: {0}")]
    BadToken(String),
    #[error("the token can't be checked, because {0}")]
    Unchecked(String),
    #[error("over the limit of {rate} requests a second ({limit}); slow down")]
    TooFast { rate: NonZeroU32, limit: &'static str, retry_after: Duration },
    #[error("this key has {0} connections open (limits.key_connections, or the key's own); close some")]
    TooMany(NonZeroU32),
}

/// A limit on requests a second.
pub struct Rate {
    rate: NonZeroU32,
    /// This names the setting that the limit comes from.
    limit: &'static str,
    limiter: DefaultDirectRateLimiter,
}

impl Rate {
    pub fn new(rate: NonZeroU32, limit: &'static str) -> Self {
        Self { rate, limit, limiter: RateLimiter::direct(Quota::per_second(rate)) }
    }

    pub fn spend(&self) -> Result<(), Refusal> {
        let Err(denied) = self.limiter.check() else { return Ok(()) };
        let retry_after = denied.wait_time_from(self.limiter.clock().now());
        Err(Refusal::TooFast { rate: self.rate, limit: self.limit, retry_after })
    }
}

/// The limits of one caller.
#[derive(Debug, Clone, Copy)]
pub struct Allowance {
    pub rate: NonZeroU32,
    pub connections: Option<NonZeroU32>,
}

/// What all tokens of one caller have together.
pub(crate) struct Share {
    rate: Rate,
    connections: AtomicU32,
    max_connections: Option<NonZeroU32>,
}

impl Share {
    pub(crate) fn new(Allowance { rate, connections }: Allowance) -> Arc<Self> {
        let rate = Rate::new(rate, "limits.rate, or the key's own");
        Arc::new(Self { rate, connections: AtomicU32::new(0), max_connections: connections })
    }
}

/// One of a caller's connections.
pub struct Connection(Arc<Share>);

impl Drop for Connection {
    fn drop(&mut self) {
        self.0.connections.fetch_sub(1, Ordering::Relaxed);
    }
}

pub struct Access {
    pub caller: Arc<Caller>,
    pub(crate) share: Arc<Share>,
    /// When it ends, if that is known.
    until: watch::Sender<Option<Timestamp>>,
    /// This is the rate limit of the connection that the token came on.
    own_rate: Option<Arc<Rate>>,
}

impl Access {
    pub(crate) fn new(caller: Caller, share: Arc<Share>, until: Option<Timestamp>) -> Arc<Self> {
        Arc::new(Self { caller: Arc::new(caller), share, until: watch::Sender::new(until), own_rate: None })
    }

    /// Makes the access for one request that another node has checked and counted.
    pub fn unlimited(caller: Caller) -> Arc<Self> {
        Self::new(caller, Share::new(Allowance { rate: NonZeroU32::MAX, connections: None }), None)
    }

    /// Returns a copy whose requests count against `rate` too.
    pub fn limited(&self, rate: Arc<Rate>) -> Arc<Self> {
        let Self { caller, share, until, .. } = self;
        Arc::new(Self { caller: caller.clone(), share: share.clone(), until: until.clone(), own_rate: Some(rate) })
    }

    /// Counts one request.
    pub fn spend(&self) -> Result<(), Refusal> {
        if let Some(rate) = &self.own_rate {
            rate.spend()?;
        }
        self.share.rate.spend()
    }

    /// Has the connection whose place is `place` count as this caller's, and no longer as another's.
    pub fn occupy(&self, place: &mut Option<Connection>) -> Result<(), Refusal> {
        if let Some(Connection(share)) = place
            && Arc::ptr_eq(share, &self.share)
        {
            return Ok(());
        }
        *place = None;
        let Some(limit) = self.share.max_connections else { return Ok(()) };
        let open_before = self.share.connections.fetch_add(1, Ordering::Relaxed);
        // Dropping this takes the count back, also when the connection is refused.
        let connection = Connection(self.share.clone());
        if open_before >= limit.get() {
            return Err(Refusal::TooMany(limit));
        }
        *place = Some(connection);
        Ok(())
    }

    pub(crate) fn end_at(&self, until: Option<Timestamp>) {
        self.until.send_if_modified(|known| {
            let has_changed = *known != until;
            *known = until;
            has_changed
        });
    }

    pub(crate) fn end(&self) {
        self.end_at(Some(Timestamp::MIN));
    }

    pub fn has_ended(&self) -> bool {
        self.until.borrow().is_some_and(|until| until <= Timestamp::now())
    }

    /// Whether anything waits for its end.
    pub(crate) fn is_watched(&self) -> bool {
        self.until.receiver_count() > 0
    }

    /// Resolves when it is revoked or expires. Whatever stays open for the caller ends on it.
    pub fn ended(&self) -> impl Future<Output = ()> + Send + use<> {
        let sender = self.until.clone();
        let mut until = self.until.subscribe();
        async move {
            // While a sender lives, waiting for a change can't fail.
            let _sender = sender;
            loop {
                let end = *until.borrow_and_update();
                let Some(end) = end else {
                    let _ = until.changed().await;
                    continue;
                };
                let Ok(left) = Duration::try_from(end.duration_since(Timestamp::now())) else { return };
                // A timer stands still while the machine sleeps, so the clock is read again every minute.
                let _ = tokio::time::timeout(left.min(Duration::from_secs(60)), until.changed()).await;
            }
        }
    }
}
