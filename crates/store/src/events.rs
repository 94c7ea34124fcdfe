//! The event feed. The table holds the truth; a broadcast after each commit only spares followers a query.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::broadcast::{self, error::RecvError};

use crate::change::Change;
use crate::{Result, Store};

/// How many events can be caught up on.
const KEPT: i64 = 10_000;
const PAGE: i64 = 100;
/// How many events a follower may be behind before it has to read the table.
pub(crate) const BACKLOG: usize = 256;

#[derive(Debug, PartialEq, Eq)]
pub struct Event {
    pub seq: i64,
    pub kind: String,
    /// JSON.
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
    last: i64,
    behind: bool,
    ready: VecDeque<Arc<Event>>,
}

impl Follower {
    /// The number of the last event that was yielded.
    pub fn position(&self) -> i64 {
        self.last
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Feed> {
        loop {
            match self.ready.pop_front() {
                Some(event) if event.seq <= self.last => {}
                Some(event) if event.seq - 1 == self.last => {
                    self.last = event.seq;
                    return Ok(Feed::Event(event));
                }
                Some(_) => self.behind = true,
                None if self.behind => {
                    let newest = self.store.newest_event().await?;
                    let rows =
                        sqlx::query_as("SELECT seq, kind, data FROM events WHERE seq > $1 ORDER BY seq LIMIT $2");
                    let rows: Vec<(i64, _, _)> = rows.bind(self.last).bind(PAGE).fetch_all(&self.store.reader).await?;
                    if rows.first().map_or(newest, |(first, _, _)| first - 1) != self.last {
                        self.last = newest;
                        return Ok(Feed::Reset(newest));
                    }
                    self.behind = !rows.is_empty();
                    self.ready.extend(rows.into_iter().map(|(seq, kind, data)| Arc::new(Event { seq, kind, data })));
                }
                None => match self.live.recv().await {
                    Ok(event) => self.ready.push_back(event),
                    // It can't be closed, since this follower's own store holds a sender.
                    Err(RecvError::Lagged(_) | RecvError::Closed) => self.behind = true,
                },
            }
        }
    }
}
