//! Learning what other nodes have committed. The tables hold the truth. `NOTIFY` only says when to look, and a poll
//! stands in for those that a reconnect loses.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use sqlx::postgres::{PgListener, PgPoolOptions};
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep, timeout};

use crate::{Event, PATIENCE, Result, Store};

const CHANNEL: &str = "towline";
const POLL: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_secs(60);

/// What a store on PostgreSQL has.
pub(crate) struct Shared {
    url: String,
    /// This node's id and epoch, once it has started.
    pub(crate) member: OnceLock<(String, i64)>,
    pub(crate) writing: Arc<Mutex<()>>,
    pub(crate) committed: Notify,
    /// When the last look began, and the newest event that it found.
    looked: Mutex<Option<(Instant, i64)>>,
    keys_seq: tokio::sync::watch::Sender<i64>,
}

impl Shared {
    pub(crate) fn new(url: &str) -> Self {
        let (member, writing, committed, looked, keys_seq) = Default::default();
        Self { url: url.into(), member, writing, committed, looked, keys_seq }
    }

    fn node(&self) -> &str {
        self.member.get().map_or("", |(node, _)| node)
    }
}

impl Store {
    /// Whether other nodes may use this database too.
    pub fn is_shared(&self) -> bool {
        self.shared.is_some()
    }

    /// Counts the changes to keys, as far as this node has learned of them. `None` when it is alone.
    pub fn key_changes(&self) -> Option<tokio::sync::watch::Receiver<i64>> {
        self.shared.as_ref().map(|shared| shared.keys_seq.subscribe())
    }

    /// Learns of all that was committed before this call. Calls at the same time share a query.
    pub async fn catch_up(&self) -> Result<()> {
        let (Some(shared), asked) = (&self.shared, Instant::now()) else { return Ok(()) };
        let mut looked = shared.looked.lock().await;
        if looked.is_some_and(|(began, _)| began > asked) {
            return Ok(());
        }
        let began = Instant::now();
        let newest = sqlx::query_as(
            "SELECT keys_seq, event_seq, COALESCE(kind, ''), COALESCE(data, '') FROM counter LEFT JOIN events ON seq = event_seq AND seq > $1",
        );
        let known = looked.map_or(i64::MAX, |(_, seq)| seq);
        let (keys_seq, seq, kind, data): (i64, i64, String, _) = newest.bind(known).fetch_one(&self.reader).await?;
        *looked = Some((began, seq));
        shared.keys_seq.send_if_modified(|known| std::mem::replace(known, keys_seq) != keys_seq);
        // A follower that finds a gap before this event reads the table.
        if !kind.is_empty() {
            drop(self.events.send(Arc::new(Event { seq, kind, data })));
        }
        Ok(())
    }

    /// Tells the other nodes of this one's changes, and learns of theirs, until it is dropped.
    pub async fn stay_in_step(self) {
        let Some(shared) = &self.shared else { return };
        let woken = Notify::new();
        // Each of these is mended by the next round, and the node's lease reports a database that is away.
        let note =
            |outcome: Result<()>| outcome.unwrap_or_else(|error| tracing::debug!(%error, "could not keep in step"));
        let telling = async {
            loop {
                shared.committed.notified().await;
                let telling = sqlx::query("SELECT 1 FROM pg_notify($1, $2)").bind(CHANNEL).bind(shared.node());
                note(telling.execute(&self.reader).await.map(drop).map_err(Into::into));
            }
        };
        let listening = async {
            loop {
                let next = sleep(POLL);
                note(listen(shared, &woken).await);
                next.await;
            }
        };
        let looking = async {
            loop {
                note(self.catch_up().await);
                // Either way it is time to look again.
                timeout(POLL, woken.notified()).await.ok();
            }
        };
        tokio::join!(telling, listening, looking);
    }
}

/// Until the connection is lost, or has been silent for so long that it may be.
async fn listen(shared: &Shared, woken: &Notify) -> Result<()> {
    let pool = PgPoolOptions::new().max_connections(1).acquire_timeout(PATIENCE).idle_timeout(None).max_lifetime(None);
    let mut listener = PgListener::connect_with(&pool.connect_lazy(&shared.url)?).await?;
    timeout(PATIENCE, listener.listen(CHANNEL)).await.map_err(|_| crate::Error::Silent)??;
    woken.notify_one();
    while let Some(notification) = timeout(SILENCE, listener.try_recv()).await.unwrap_or(Ok(None))? {
        if notification.payload() != shared.node() {
            woken.notify_one();
        }
    }
    Ok(())
}
