//! A write transaction that holds the counter's lock.
//!
//! Serial ids can commit out of order on PostgreSQL, and a reader that follows them would skip rows. Numbers drawn
//! under this lock commit in order and have no gaps.

use std::sync::Arc;

use jiff::Timestamp;
use sqlx::{Any, AnyConnection, Transaction};
use tokio::sync::broadcast;

use crate::{Event, Result, Store};

pub(crate) struct Change {
    tx: Transaction<'static, Any>,
    /// Milliseconds.
    pub(crate) now: i64,
    pub(crate) audit_seq: i64,
    pub(crate) audit_hash: String,
    pub(crate) event_seq: i64,
    /// Announced after the commit.
    pub(crate) events: Vec<Arc<Event>>,
    followers: broadcast::Sender<Arc<Event>>,
}

impl Store {
    pub(crate) async fn change(&self) -> Result<Change> {
        let mut tx = self.writer.begin().await?;
        let (audit_seq, audit_hash, event_seq) =
            sqlx::query_as("UPDATE counter SET audit_seq = audit_seq RETURNING audit_seq, audit_hash, event_seq")
                .fetch_one(&mut *tx)
                .await?;
        Ok(Change {
            tx,
            now: Timestamp::now().as_millisecond(),
            audit_seq,
            audit_hash,
            event_seq,
            events: Vec::new(),
            followers: self.events.clone(),
        })
    }
}

impl Change {
    pub(crate) fn db(&mut self) -> &mut AnyConnection {
        &mut self.tx
    }

    pub(crate) async fn commit(mut self) -> Result<()> {
        sqlx::query("UPDATE counter SET audit_seq = $1, audit_hash = $2, event_seq = $3")
            .bind(self.audit_seq)
            .bind(self.audit_hash)
            .bind(self.event_seq)
            .execute(&mut *self.tx)
            .await?;
        self.tx.commit().await?;
        // Sending fails only when nobody follows.
        self.events.into_iter().for_each(|event| drop(self.followers.send(event)));
        Ok(())
    }
}
