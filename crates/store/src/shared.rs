//! Learning what other nodes have committed. The tables hold the truth. `NOTIFY` only says when to look, and a poll
//! stands in for those that a reconnect loses.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use sqlx::postgres::{PgListener, PgPoolOptions};
use tokio::sync::{Mutex, Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use crate::{CONNECTION_TIMEOUT, Error, Event, Result, Store};

const CHANNEL: &str = "towline";
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A listening connection that has been silent for this long may be lost, so it is opened anew.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

/// The state that only a store on PostgreSQL has.
pub(crate) struct Shared {
    url: String,
    /// This is set once the node has started.
    pub(crate) membership: OnceLock<Membership>,
    /// Each change of this node holds it from its beginning to its end.
    pub(crate) write_lock: Arc<Mutex<()>>,
    /// It is notified of each commit that the other nodes should hear of.
    pub(crate) committed: Notify,
    last_poll: Mutex<Option<Poll>>,
    keys_seq: watch::Sender<i64>,
}

/// The start of the node that this store belongs to.
#[derive(Clone)]
pub(crate) struct Membership {
    pub(crate) id: String,
    pub(crate) epoch: i64,
}

/// One look at the database's counters.
#[derive(Clone, Copy)]
struct Poll {
    began: Instant,
    newest_event: i64,
}

impl Shared {
    pub(crate) fn new(url: &str) -> Self {
        Self {
            url: url.into(),
            membership: OnceLock::new(),
            write_lock: Arc::default(),
            committed: Notify::new(),
            last_poll: Mutex::new(None),
            keys_seq: watch::Sender::new(0),
        }
    }

    fn node_id(&self) -> &str {
        self.membership.get().map_or("", |node| &node.id)
    }
}

impl Store {
    /// Whether other nodes may use this database too.
    pub fn is_shared(&self) -> bool {
        self.shared.is_some()
    }

    /// Counts the changes to keys, as far as this node has learned of them. It is `None` when the node is alone.
    pub fn key_changes(&self) -> Option<watch::Receiver<i64>> {
        self.shared.as_ref().map(|shared| shared.keys_seq.subscribe())
    }

    /// Learns of all that was committed before this call. Calls at the same time share a query.
    pub async fn catch_up(&self) -> Result<()> {
        let Some(shared) = &self.shared else { return Ok(()) };
        let asked = Instant::now();
        let mut last_poll = shared.last_poll.lock().await;
        if last_poll.is_some_and(|poll| poll.began > asked) {
            return Ok(());
        }

        let began = Instant::now();
        let known_event = last_poll.map_or(i64::MAX, |poll| poll.newest_event);
        // The kind is empty unless the newest event is news.
        let sql = "SELECT keys_seq, event_seq, COALESCE(kind, ''), COALESCE(data, '')
                   FROM counter LEFT JOIN events ON seq = event_seq AND seq > $1";
        let (keys_seq, seq, kind, data): (i64, i64, String, String) =
            sqlx::query_as(sql).bind(known_event).fetch_one(&self.reader).await?;
        *last_poll = Some(Poll { began, newest_event: seq });

        shared.keys_seq.send_if_modified(|known| {
            let has_changed = *known != keys_seq;
            *known = keys_seq;
            has_changed
        });
        if !kind.is_empty() {
            // A follower that finds a gap before this event reads the table. Sending fails only when nobody follows.
            let _ = self.events.send(Arc::new(Event { seq, kind, data }));
        }
        Ok(())
    }

    /// Tells the other nodes of this one's changes, and learns of theirs, until it is dropped.
    pub async fn stay_in_step(self) {
        let Some(shared) = &self.shared else { return };
        let news = Notify::new();
        tokio::join!(self.keep_announcing(shared), keep_listening(shared, &news), self.keep_polling(&news));
    }

    async fn keep_announcing(&self, shared: &Shared) {
        loop {
            shared.committed.notified().await;
            let announcement = sqlx::query("SELECT 1 FROM pg_notify($1, $2)").bind(CHANNEL).bind(shared.node_id());
            if let Err(error) = announcement.execute(&self.reader).await {
                log_failure(&error.into());
            }
        }
    }

    async fn keep_polling(&self, news: &Notify) {
        loop {
            if let Err(error) = self.catch_up().await {
                log_failure(&error);
            }
            // With news or without, it is then time to look again.
            let _ = timeout(POLL_INTERVAL, news.notified()).await;
        }
    }
}

async fn keep_listening(shared: &Shared, news: &Notify) {
    loop {
        // The pause starts now, so a connection that has lasted is replaced at once.
        let pause = sleep(POLL_INTERVAL);
        if let Err(error) = listen(shared, news).await {
            log_failure(&error);
        }
        pause.await;
    }
}

/// Listens until the connection is lost, or has been silent for so long that it may be.
async fn listen(shared: &Shared, news: &Notify) -> Result<()> {
    let pool = PgPoolOptions::new()
        .max_connections(1)
        .acquire_timeout(CONNECTION_TIMEOUT)
        .idle_timeout(None)
        .max_lifetime(None)
        .connect_lazy(&shared.url)?;
    let mut listener = PgListener::connect_with(&pool).await?;
    timeout(CONNECTION_TIMEOUT, listener.listen(CHANNEL)).await.map_err(|_| Error::Silent)??;
    // Something may have been committed while nobody listened.
    news.notify_one();
    while let Ok(received) = timeout(LONGEST_SILENCE, listener.try_recv()).await {
        let Some(notification) = received? else { break };
        if notification.payload() != shared.node_id() {
            news.notify_one();
        }
    }
    Ok(())
}

/// A failure is no cause for alarm: the next round makes up for it, and the node's lease reports a database that is away.
fn log_failure(error: &Error) {
    tracing::debug!(%error, "could not keep in step");
}
