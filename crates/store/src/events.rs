//! The event feed. The table holds the truth; a broadcast after each commit only spares followers a query.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::broadcast::{self, error::RecvError};

use crate::change::Change;
use crate::{Result, Store};

/// How many events can be caught up on.
const KEPT: i64 = 10_000;
/// How many events are read, or removed, at a time.
const PAGE: i64 = 100;
/// How many events a follower may be behind before it has to read the table.
pub(crate) const BACKLOG: usize = 256;

#[derive(Debug, PartialEq, Eq)]
pub struct Event {
    pub seq: i64,
    pub kind: String,
    /// This is JSON.
    pub data: String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Feed {
    Event(Arc<Event>),
    /// What was asked for is not kept. The feed goes on after this number.
    Reset(i64),
}

impl Change {
    /// Returns the event's number.
    pub(crate) async fn event(&mut self, kind: &str, data: &str) -> Result<i64> {
        self.event_seq += 1;
        let seq = self.event_seq;
        sqlx::query("INSERT INTO events VALUES ($1, $2, $3)")
            .bind(seq)
            .bind(kind)
            .bind(data)
            .execute(self.db())
            .await?;
        if seq % PAGE == 0 {
            sqlx::query("DELETE FROM events WHERE seq <= $1").bind(seq - KEPT).execute(self.db()).await?;
        }
        self.events.push(Arc::new(Event { seq, kind: kind.into(), data: data.into() }));
        Ok(seq)
    }
}

impl Store {
    /// Records events about something that has no table. Each is JSON.
    pub async fn publish(&self, kind: &str, events: &[impl AsRef<str>]) -> Result<()> {
        let mut change = self.change().await?;
        for data in events {
            change.event(kind, data.as_ref()).await?;
        }
        change.commit().await
    }

    /// Follows the events after the number `after`, or those from now on.
    pub async fn follow(&self, after: Option<i64>) -> Result<Follower> {
        let live = self.events.subscribe();
        let newest = self.newest_event().await?;
        Ok(Follower {
            store: self.clone(),
            live,
            last: after.unwrap_or(newest),
            behind: after.is_some(),
            ready: VecDeque::new(),
        })
    }

    async fn newest_event(&self) -> Result<i64> {
        Ok(sqlx::query_scalar("SELECT event_seq FROM counter").fetch_one(&self.reader).await?)
    }
}

/// Yields each event once, in order, with no gap that it doesn't announce.
pub struct Follower {
    store: Store,
    live: broadcast::Receiver<Arc<Event>>,
    /// This is the number of the last event that was yielded.
    last: i64,
    /// The broadcast lacks some events, so the next must be read from the table.
    behind: bool,
    ready: VecDeque<Arc<Event>>,
}

impl Follower {
    /// Returns the number of the last event that was yielded.
    pub fn position(&self) -> i64 {
        self.last
    }

    /// Waits for the next event. This is safe to cancel.
    pub async fn next(&mut self) -> Result<Feed> {
        loop {
            if let Some(event) = self.next_ready() {
                return Ok(Feed::Event(event));
            }
            if self.behind {
                if let Some(reset) = self.read_table().await? {
                    return Ok(reset);
                }
                continue;
            }
            match self.live.recv().await {
                Ok(event) => self.ready.push_back(event),
                // It can't be closed, since this follower's own store holds a sender.
                Err(RecvError::Lagged(_) | RecvError::Closed) => self.behind = true,
            }
        }
    }

    /// Takes the event that follows the last one, if it is at hand. It skips repeats, and notes a gap.
    fn next_ready(&mut self) -> Option<Arc<Event>> {
        while let Some(event) = self.ready.pop_front() {
            if event.seq - 1 == self.last {
                self.last = event.seq;
                return Some(event);
            }
            if event.seq > self.last {
                self.behind = true;
            }
        }
        None
    }

    /// Reads the next page of events into `ready`. Returns a reset if the next event is no longer kept.
    async fn read_table(&mut self) -> Result<Option<Feed>> {
        let newest = self.store.newest_event().await?;
        let rows: Vec<(i64, String, String)> =
            sqlx::query_as("SELECT seq, kind, data FROM events WHERE seq > $1 ORDER BY seq LIMIT $2")
                .bind(self.last)
                .bind(PAGE)
                .fetch_all(&self.store.reader)
                .await?;
        let has_gap = match rows.first() {
            Some((first, ..)) => first - 1 != self.last,
            None => newest != self.last,
        };
        if has_gap {
            self.last = newest;
            return Ok(Some(Feed::Reset(newest)));
        }
        self.behind = !rows.is_empty();
        for (seq, kind, data) in rows {
            self.ready.push_back(Arc::new(Event { seq, kind, data }));
        }
        Ok(None)
    }
}
