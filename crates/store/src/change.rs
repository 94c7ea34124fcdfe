//! A write transaction that holds the counter's lock.
//!
//! Serial ids can commit out of order on PostgreSQL, and a reader that follows them would skip rows. Numbers drawn
//! under this lock commit in order and have no gaps.
//!
//! On PostgreSQL a change also marks its node's row. That fails for a node that was retired or started again, and it
//! tells afterwards whether a commit whose answer was lost took place. The `epoch` columns of approvals, agents and
//! routings only record who wrote them.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use sqlx::{Any, AnyConnection, Transaction};
use tokio::sync::OwnedMutexGuard;

use crate::pool::Timed;
use crate::{AuditEntry, Error, Event, GrantRecord, PATIENCE, Result, Store, new_id};

pub(crate) struct Change {
    tx: Transaction<'static, Any>,
    /// Milliseconds.
    pub(crate) now: i64,
    pub(crate) audit_seq: i64,
    pub(crate) audit_hash: String,
    pub(crate) event_seq: i64,
    pub(crate) changes_keys: bool,
    /// Announced after the commit.
    pub(crate) events: Vec<Arc<Event>>,
    store: Store,
    mark: Option<Mark>,
}

/// No other change of this node begins while it is held, so none can overwrite it.
struct Mark {
    node: String,
    name: String,
    _alone: OwnedMutexGuard<()>,
}

/// What is committed together with a change.
#[derive(Default)]
pub struct Alongside<'a> {
    pub audit: Option<AuditEntry<'a>>,
    pub grant: Option<GrantRecord>,
    /// The targets to notify, and the JSON to notify them of.
    pub notify: Option<(Vec<String>, String)>,
}

impl Store {
    pub(crate) async fn change(&self) -> Result<Change> {
        let (turn, member) = match self.shared.as_ref().and_then(|shared| Some((shared, shared.member.get()?))) {
            Some((shared, member)) => {
                let turn = tokio::time::timeout(2 * PATIENCE, shared.writing.clone().lock_owned()).await;
                (Some(turn.map_err(|_| sqlx::Error::PoolTimedOut)?), Some(member))
            }
            None => (None, None),
        };
        let mut tx = self.writer.begin().await?;
        let watch = &self.writer.watch;
        let (audit_seq, audit_hash, event_seq) =
            sqlx::query_as("UPDATE counter SET audit_seq = audit_seq RETURNING audit_seq, audit_hash, event_seq")
                .fetch_one(Timed(&mut *tx, watch.clone()))
                .await?;
        let mut mark = None;
        if let (Some(_alone), Some((node, epoch))) = (turn, member) {
            let (name, marking) =
                (new_id(), sqlx::query("UPDATE nodes SET last_change = $1 WHERE id = $2 AND epoch = $3"));
            if marking.bind(&name).bind(node).bind(epoch).execute(Timed(&mut *tx, watch.clone())).await?.rows_affected()
                == 0
            {
                return Err(Error::Fenced);
            }
            mark = Some(Mark { node: node.clone(), name, _alone });
        }
        let (now, store) = (Timestamp::now().as_millisecond(), self.clone());
        Ok(Change { tx, now, audit_seq, audit_hash, event_seq, changes_keys: false, events: Vec::new(), store, mark })
    }

    /// Waits for the database to say. The row's lock makes it wait for a commit that is still under way.
    async fn has_committed(&self, mark: &Mark) -> Result<bool> {
        loop {
            let last = sqlx::query_scalar("SELECT last_change FROM nodes WHERE id = $1 FOR SHARE").bind(&mark.node);
            match last.fetch_one(&self.writer).await {
                Ok::<String, _>(last) => return Ok(last == mark.name),
                Err(error @ sqlx::Error::PoolClosed) => return Err(error.into()),
                Err(error) => tracing::warn!(%error, "could not learn whether a change was committed; trying again"),
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}

impl Change {
    pub(crate) fn db(&mut self) -> Timed<&mut AnyConnection> {
        Timed(&mut self.tx, self.store.writer.watch.clone())
    }

    pub(crate) async fn finish_with(mut self, alongside: Alongside<'_>) -> Result<()> {
        if let Some(audit) = alongside.audit {
            self.audit(audit).await?;
        }
        if let Some(GrantRecord { id, caller_id, action, coverage, expires_at, body }) = alongside.grant {
            sqlx::query("DELETE FROM grants WHERE expires_at <= $1").bind(self.now).execute(self.db()).await?;
            let insert = sqlx::query("INSERT INTO grants VALUES ($1, $2, $3, $4, $5, $6)");
            insert
                .bind(id)
                .bind(caller_id)
                .bind(action)
                .bind(expires_at)
                .bind(body)
                .bind(coverage)
                .execute(self.db())
                .await?;
        }
        if let Some((targets, payload)) = alongside.notify {
            self.notify(&targets, &payload).await?;
        }
        self.commit().await
    }

    pub(crate) async fn commit(mut self) -> Result<()> {
        sqlx::query("UPDATE counter SET audit_seq = $1, audit_hash = $2, event_seq = $3, keys_seq = keys_seq + $4")
            .bind(self.audit_seq)
            .bind(self.audit_hash.clone())
            .bind(self.event_seq)
            .bind(i64::from(self.changes_keys))
            .execute(self.db())
            .await?;
        match (self.store.writer.watch.on(self.tx.commit()).await, &self.mark) {
            (Err(_), Some(mark)) if self.store.has_committed(mark).await? => {}
            (outcome, _) => outcome?,
        }
        self.store.writer.watch.health.note_commit();
        if let Some(shared) = self.store.shared.as_ref().filter(|_| self.changes_keys || !self.events.is_empty()) {
            shared.committed.notify_one();
        }
        // Sending fails only when nobody follows.
        self.events.into_iter().for_each(|event| drop(self.store.events.send(event)));
        Ok(())
    }
}
