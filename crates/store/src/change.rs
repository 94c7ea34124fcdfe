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

use backon::{ConstantBuilder, Retryable};
use jiff::Timestamp;
use sqlx::{Any, AnyConnection, Transaction};
use tokio::sync::OwnedMutexGuard;
use tokio::time::timeout;
use towline_base::new_id;

use crate::pool::Timed;
use crate::shared::Membership;
use crate::{AuditEntry, CONNECTION_TIMEOUT, Error, Event, GrantRecord, Result, Store};

/// The shortest pause before the database is asked again whether a commit took place. Jitter adds up to as much again.
const RECHECK_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Change {
    tx: Transaction<'static, Any>,
    /// This is in milliseconds since 1970.
    pub(crate) now: i64,
    pub(crate) audit_seq: i64,
    pub(crate) audit_hash: String,
    pub(crate) event_seq: i64,
    pub(crate) changes_keys: bool,
    /// These are announced after the commit.
    pub(crate) events: Vec<Arc<Event>>,
    store: Store,
    mark: Option<Mark>,
}

/// What a change writes in its node's row. While it is held, no other change of this node begins, so none can
/// overwrite it.
struct Mark {
    node: Membership,
    change_id: String,
    _write_lock: OwnedMutexGuard<()>,
}

/// What is committed together with a change.
#[derive(Default)]
pub struct Alongside<'a> {
    pub audit: Option<AuditEntry<'a>>,
    pub grants: Vec<GrantRecord>,
    /// The targets to notify, and the JSON to notify them of.
    pub notify: Option<(Vec<String>, String)>,
}

impl Store {
    pub(crate) async fn change(&self) -> Result<Change> {
        let mark = self.new_mark().await?;
        let mut tx = self.writer.begin().await?;
        let monitor = &self.writer.monitor;
        // The update changes nothing. It is there to take the counter's lock.
        let (audit_seq, audit_hash, event_seq) =
            sqlx::query_as("UPDATE counter SET audit_seq = audit_seq RETURNING audit_seq, audit_hash, event_seq")
                .fetch_one(Timed(&mut *tx, monitor.clone()))
                .await?;
        if let Some(mark) = &mark {
            let marked = sqlx::query("UPDATE nodes SET last_change = $1 WHERE id = $2 AND epoch = $3")
                .bind(&mark.change_id)
                .bind(mark.node.id.as_str())
                .bind(mark.node.epoch)
                .execute(Timed(&mut *tx, monitor.clone()))
                .await?;
            if marked.rows_affected() == 0 {
                return Err(Error::Fenced);
            }
        }
        Ok(Change {
            tx,
            now: Timestamp::now().as_millisecond(),
            audit_seq,
            audit_hash,
            event_seq,
            changes_keys: false,
            events: Vec::new(),
            store: self.clone(),
            mark,
        })
    }

    /// Waits until this node's other changes are over. There is no mark on SQLite, or before the node has started.
    async fn new_mark(&self) -> Result<Option<Mark>> {
        let Some(shared) = &self.shared else { return Ok(None) };
        let Some(node) = shared.membership.get() else { return Ok(None) };
        let locking = shared.write_lock.clone().lock_owned();
        let write_lock = timeout(2 * CONNECTION_TIMEOUT, locking).await.map_err(|_| Error::Silent)?;
        Ok(Some(Mark { node: node.clone(), change_id: new_id(), _write_lock: write_lock }))
    }

    /// Asks until the database answers. The row's lock makes it wait for a commit that is still under way.
    async fn has_committed(&self, mark: &Mark) -> Result<bool> {
        let read_last_change = || {
            sqlx::query_scalar("SELECT last_change FROM nodes WHERE id = $1 FOR SHARE")
                .bind(mark.node.id.as_str())
                .fetch_one(&self.writer)
        };
        let last_change: String = read_last_change
            .retry(ConstantBuilder::new().with_delay(RECHECK_PAUSE).with_jitter().without_max_times())
            .when(|error| !matches!(error, sqlx::Error::PoolClosed))
            .notify(|error, _| tracing::warn!(%error, "could not learn whether a change was committed; trying again"))
            .await?;
        Ok(last_change == mark.change_id)
    }
}

impl Change {
    pub(crate) fn db(&mut self) -> Timed<&mut AnyConnection> {
        Timed(&mut self.tx, self.store.writer.monitor.clone())
    }

    pub(crate) async fn finish_with(mut self, alongside: Alongside<'_>) -> Result<()> {
        if let Some(audit) = alongside.audit {
            self.audit(audit).await?;
        }
        for grant in alongside.grants {
            self.insert_grant(grant).await?;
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
        let monitor = &self.store.writer.monitor;
        if let Err(error) = monitor.wait_for(self.tx.commit()).await {
            // Perhaps only the answer was lost.
            let has_committed = match &self.mark {
                Some(mark) => self.store.has_committed(mark).await?,
                None => false,
            };
            if !has_committed {
                return Err(error.into());
            }
        }
        monitor.health.note_commit();

        let concerns_other_nodes = self.changes_keys || !self.events.is_empty();
        if concerns_other_nodes && let Some(shared) = &self.store.shared {
            shared.committed.notify_one();
        }
        for event in self.events {
            // Sending fails only when nobody follows.
            let _ = self.store.events.send(event);
        }
        Ok(())
    }
}
