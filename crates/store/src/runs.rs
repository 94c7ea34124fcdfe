//! Run records. Every change to one is a `run-status` event.

use crate::{AuditEntry, Node, Result, Store};

const EVENT: &str = "run-status";

/// A run as it now is.
pub struct RunRecord<'a> {
    pub id: &'a str,
    pub caller_id: &'a str,
    pub state: &'a str,
    /// The time at which it ended, in milliseconds, and the size of its log.
    pub finished: Option<(i64, i64)>,
    /// JSON.
    pub body: &'a str,
}

#[derive(Debug, Clone)]
pub struct RunRow {
    pub seq: i64,
    pub node: String,
    pub caller_id: String,
    pub log_bytes: i64,
    /// JSON.
    pub body: String,
}

#[derive(Default)]
pub struct RunFilter<'a> {
    pub caller_id: Option<&'a str>,
    pub state: Option<&'a str>,
    /// Only runs that are older than the one with this `seq`.
    pub before: Option<i64>,
}

impl Store {
    pub async fn create_run(&self, run: &RunRecord<'_>, node: &Node, audit: AuditEntry<'_>) -> Result<()> {
        let mut change = self.change().await?;
        let seq = change.event(EVENT, run.body).await?;
        sqlx::query("INSERT INTO runs (id, seq, node, epoch, caller_id, state, log_bytes, body) VALUES ($1, $2, $3, $4, $5, $6, 0, $7)")
            .bind(run.id)
            .bind(seq)
            .bind(&node.id)
            .bind(node.epoch)
            .bind(run.caller_id)
            .bind(run.state)
            .bind(run.body)
            .execute(change.db())
            .await?;
        change.audit(audit).await?;
        change.commit().await
    }

    /// False, and nothing changes, when the run has ended already or `node` does not own it.
    pub async fn update_run(&self, run: &RunRecord<'_>, node: &Node, audit: Option<AuditEntry<'_>>) -> Result<bool> {
        let mut change = self.change().await?;
        let updated = sqlx::query(
            "UPDATE runs SET state = $1, finished_at = $2, log_bytes = $3, body = $4
             WHERE id = $5 AND node = $6 AND epoch = $7 AND finished_at IS NULL",
        )
        .bind(run.state)
        .bind(run.finished.map(|(at, _)| at))
        .bind(run.finished.map_or(0, |(_, log_bytes)| log_bytes))
        .bind(run.body)
        .bind(run.id)
        .bind(&node.id)
        .bind(node.epoch)
        .execute(change.db())
        .await?;
        if updated.rows_affected() == 0 {
            return Ok(false);
        }
        change.event(EVENT, run.body).await?;
        if let Some(audit) = audit {
            change.audit(audit).await?;
        }
        change.commit().await.map(|()| true)
    }

    /// Takes over the unfinished runs of `node`'s earlier starts.
    pub async fn adopt_runs(&self, node: &Node) -> Result<Vec<RunRow>> {
        let query = "UPDATE runs SET epoch = $1 WHERE node = $2 AND finished_at IS NULL RETURNING seq, node, caller_id, log_bytes, body";
        Ok(rows(sqlx::query_as(query).bind(node.epoch).bind(&node.id).fetch_all(&self.writer).await?))
    }

    /// Up to two runs whose ids start with `prefix`, of one caller if one is given.
    pub async fn find_runs(&self, prefix: &str, caller_id: Option<&str>) -> Result<Vec<RunRow>> {
        // A range of the primary key. Ids hold digits and lower-case letters, which every collation puts in this order.
        let query = "SELECT seq, node, caller_id, log_bytes, body FROM runs WHERE id >= $1 AND id <= $2 AND caller_id = COALESCE($3, caller_id) LIMIT 2";
        let found =
            sqlx::query_as(query).bind(prefix).bind(format!("{prefix:z<32}")).bind(caller_id).fetch_all(&self.reader);
        Ok(rows(found.await?))
    }

    /// Newest first.
    pub async fn list_runs(&self, filter: &RunFilter<'_>, limit: i64) -> Result<Vec<RunRow>> {
        let conditions = [("caller_id", filter.caller_id), ("state", filter.state)];
        let select = "SELECT seq, node, caller_id, log_bytes, body FROM runs";
        Ok(rows(self.newest_first(select, &conditions, filter.before, limit).await?))
    }

    /// Some of `node`'s oldest runs that must go: they ended before `cutoff`, or keep its logs above `max_bytes`.
    pub async fn expired_runs(&self, node: &Node, cutoff: i64, max_bytes: i64) -> Result<Vec<String>> {
        let total = sqlx::query_scalar("SELECT CAST(COALESCE(SUM(log_bytes), 0) AS BIGINT) FROM runs WHERE node = $1");
        let mut total: i64 = total.bind(&node.id).fetch_one(&self.reader).await?;
        let oldest = "SELECT id, finished_at, log_bytes FROM runs WHERE node = $1 AND finished_at IS NOT NULL ORDER BY finished_at LIMIT 200";
        let oldest: Vec<(String, i64, i64)> = sqlx::query_as(oldest).bind(&node.id).fetch_all(&self.reader).await?;
        let expired = oldest.into_iter().take_while(|(_, finished_at, log_bytes)| {
            total -= log_bytes;
            *finished_at < cutoff || total + log_bytes > max_bytes
        });
        Ok(expired.map(|(id, _, _)| id).collect())
    }

    /// Some runs that ended before `cutoff` on nodes that are retired now, and so remove nothing.
    pub async fn orphaned_runs(&self, cutoff: i64) -> Result<Vec<String>> {
        let query = "SELECT id FROM runs WHERE node IN (SELECT id FROM nodes WHERE retired_at IS NOT NULL) AND finished_at < $1 LIMIT 200";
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

fn rows(rows: Vec<(i64, String, String, i64, String)>) -> Vec<RunRow> {
    rows.into_iter()
        .map(|(seq, node, caller_id, log_bytes, body)| RunRow { seq, node, caller_id, log_bytes, body })
        .collect()
}
