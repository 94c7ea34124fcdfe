//! A write transaction that holds the counter's lock.
//!
//! Serial ids can commit out of order on PostgreSQL, and a reader that follows them would skip rows. Numbers drawn
//! under this lock commit in order and have no gaps.

use jiff::Timestamp;
use sqlx::{Any, AnyConnection, Transaction};

use crate::{Result, Store};

pub(crate) struct Change {
    tx: Transaction<'static, Any>,
    /// Milliseconds.
    pub(crate) now: i64,
    pub(crate) audit_seq: i64,
    pub(crate) audit_hash: String,
}

impl Store {
    pub(crate) async fn change(&self) -> Result<Change> {
        let mut tx = self.writer.begin().await?;
        let (audit_seq, audit_hash) =
            sqlx::query_as("UPDATE counter SET audit_seq = audit_seq RETURNING audit_seq, audit_hash")
                .fetch_one(&mut *tx)
                .await?;
        Ok(Change { tx, now: Timestamp::now().as_millisecond(), audit_seq, audit_hash })
    }
}

impl Change {
    pub(crate) fn db(&mut self) -> &mut AnyConnection {
        &mut self.tx
    }

    pub(crate) async fn commit(mut self) -> Result<()> {
        sqlx::query("UPDATE counter SET audit_seq = $1, audit_hash = $2")
            .bind(self.audit_seq)
            .bind(self.audit_hash)
            .execute(&mut *self.tx)
            .await?;
        Ok(self.tx.commit().await?)
    }
}
