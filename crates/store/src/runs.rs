//! Run records. Every change to one is a `run-status` event.

use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, FromRow};

use towline_base::{CallerId, NodeId, Paged};

use crate::{Alongside, AuditEntry, Node, Result, Store};

pub const RUN_EVENT: &str = "run-status";
const COLUMNS: &str = "seq, node, caller_id, log_bytes, body";

/// A run as it now is.
pub struct RunRecord<'a> {
    pub id: &'a str,
    pub caller_id: &'a str,
    pub state: &'a str,
    /// The time at which it ended, in milliseconds, and the size of its log.
    pub finished: Option<(i64, i64)>,
    /// This is JSON.
    pub body: String,
    /// Its unfinished activity record, which only a new run brings.
    pub activity: Option<Vec<u8>>,
}

#[derive(Debug, Clone)]
pub struct RunRow {
    pub seq: i64,
    pub node: NodeId,
    pub caller_id: CallerId,
    pub log_bytes: i64,
    /// This is JSON.
    pub body: String,
}

#[derive(Default)]
pub struct RunFilter<'a> {
    pub caller_id: Option<&'a CallerId>,
    pub state: Option<&'a str>,
    /// This leaves only runs that are older than the one with this `seq`.
    pub before: Option<i64>,
}

impl Store {
    pub async fn create_run(&self, run: &RunRecord<'_>, node: &Node, audit: AuditEntry<'_>) -> Result<()> {
        let mut change = self.change().await?;
        let seq = change.event(RUN_EVENT, &run.body).await?;
        let sql = "INSERT INTO runs (id, seq, node, epoch, caller_id, state, log_bytes, body)
                   VALUES ($1, $2, $3, $4, $5, $6, 0, $7)";
        sqlx::query(sql)
            .bind(run.id)
            .bind(seq)
            .bind(node.id.as_str())
            .bind(node.epoch)
            .bind(run.caller_id)
            .bind(run.state)
            .bind(&run.body)
            .execute(change.db())
            .await?;
        if let Some(record) = &run.activity {
            change.attach_activity(run.id, record).await?;
        }
        change.audit(audit).await?;
        change.commit().await
    }

    /// Returns false, and changes nothing, when the run has ended already or `node` does not own it.
    pub async fn update_run(&self, run: &RunRecord<'_>, node: &Node, audit: Option<AuditEntry<'_>>) -> Result<bool> {
        let mut change = self.change().await?;
        let updated = sqlx::query(
            "UPDATE runs SET state = $1, finished_at = $2, log_bytes = $3, body = $4
             WHERE id = $5 AND node = $6 AND epoch = $7 AND finished_at IS NULL",
        )
        .bind(run.state)
        .bind(run.finished.map(|(at, _)| at))
        .bind(run.finished.map_or(0, |(_, log_bytes)| log_bytes))
        .bind(&run.body)
        .bind(run.id)
        .bind(node.id.as_str())
        .bind(node.epoch)
        .execute(change.db())
        .await?;
        if updated.rows_affected() == 0 {
            return Ok(false);
        }
        if run.finished.is_some() {
            change.end_activity(run.id, &run.body).await?;
        }
        change.event(RUN_EVENT, &run.body).await?;
        change.finish_with(Alongside { audit, ..Alongside::default() }).await?;
        Ok(true)
    }

    /// Takes over the unfinished runs of `node`'s earlier starts.
    pub async fn adopt_runs(&self, node: &Node) -> Result<Vec<RunRow>> {
        // SQLite has one node, which has another id if its folder was restored without `folder.json`.
        if !self.is_shared() {
            let renaming = sqlx::query("UPDATE runs SET node = $1 WHERE node < $1 OR node > $1");
            renaming.bind(node.id.as_str()).execute(&self.writer).await?;
        }
        let query = format!("UPDATE runs SET epoch = $1 WHERE node = $2 AND finished_at IS NULL RETURNING {COLUMNS}");
        Ok(sqlx::query_as(AssertSqlSafe(query)).bind(node.epoch).bind(node.id.as_str()).fetch_all(&self.writer).await?)
    }

    /// Returns up to two runs whose ids start with `prefix`, of one caller if one is given.
    pub async fn find_runs(&self, prefix: &str, caller_id: Option<&CallerId>) -> Result<Vec<RunRow>> {
        let Some(last) = crate::ids::last_with(prefix) else { return Ok(Vec::new()) };
        let query = format!(
            "SELECT {COLUMNS} FROM runs WHERE id >= $1 AND id <= $2 AND caller_id = COALESCE($3, caller_id) LIMIT 2"
        );
        Ok(sqlx::query_as(AssertSqlSafe(query))
            .bind(prefix)
            .bind(last)
            .bind(caller_id.map(CallerId::as_str))
            .fetch_all(&self.reader)
            .await?)
    }

    /// Returns a page, newest first.
    pub async fn list_runs(&self, filter: &RunFilter<'_>, size: usize) -> Result<Paged<RunRow>> {
        let conditions = [("caller_id", filter.caller_id.map(CallerId::as_str)), ("state", filter.state)];
        self.newest_first(&format!("SELECT {COLUMNS} FROM runs"), &conditions, filter.before, size).await
    }

    /// Returns the size of the logs of all of `node`'s finished runs.
    pub async fn log_bytes(&self, node: &Node) -> Result<i64> {
        let total = sqlx::query_scalar("SELECT CAST(COALESCE(SUM(log_bytes), 0) AS BIGINT) FROM runs WHERE node = $1");
        Ok(total.bind(node.id.as_str()).fetch_one(&self.reader).await?)
    }

    /// Returns some of `node`'s oldest runs that must go: they ended before `cutoff`, or `excess` bytes of log are still too
    /// many. Their logs are taken off `excess`.
    pub async fn expired_runs(&self, node: &Node, cutoff: i64, excess: &mut i64) -> Result<Vec<String>> {
        let sql = "SELECT id, finished_at, log_bytes FROM runs
                   WHERE node = $1 AND finished_at IS NOT NULL ORDER BY finished_at LIMIT 200";
        let oldest: Vec<(String, i64, i64)> =
            sqlx::query_as(sql).bind(node.id.as_str()).fetch_all(&self.reader).await?;
        let mut expired = Vec::new();
        for (id, finished_at, log_bytes) in oldest {
            if finished_at >= cutoff && *excess <= 0 {
                break;
            }
            *excess = excess.saturating_sub(log_bytes);
            expired.push(id);
        }
        Ok(expired)
    }

    /// Returns some runs that ended before `cutoff` on nodes that are retired now, and so remove nothing.
    pub async fn orphaned_runs(&self, cutoff: i64) -> Result<Vec<String>> {
        let query = "SELECT id FROM runs
                     WHERE node IN (SELECT id FROM nodes WHERE retired_at IS NOT NULL) AND finished_at < $1 LIMIT 200";
        Ok(sqlx::query_scalar(query).bind(cutoff).fetch_all(&self.reader).await?)
    }

    pub async fn delete_runs(&self, ids: &[String]) -> Result<()> {
        let mut change = self.change().await?;
        for id in ids {
            sqlx::query("DELETE FROM run_logs WHERE run_id = $1").bind(id).execute(change.db()).await?;
            sqlx::query("DELETE FROM runs WHERE id = $1").bind(id).execute(change.db()).await?;
        }
        change.commit().await
    }
}

impl FromRow<'_, AnyRow> for RunRow {
    fn from_row(row: &AnyRow) -> sqlx::Result<Self> {
        let (seq, node, caller_id, log_bytes, body) = FromRow::from_row(row)?;
        Ok(Self { seq, node: String::into(node), caller_id: String::into(caller_id), log_bytes, body })
    }
}
