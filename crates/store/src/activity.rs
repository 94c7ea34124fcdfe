//! Batches of activity records, and the unfinished records of runs. The store does not look inside either.

use sqlx::AssertSqlSafe;

use crate::change::Change;
use crate::{Result, Store};

/// What a row takes besides its three large columns.
const ROW_BYTES: usize = 100;
/// How many batches one statement removes.
const PRUNED: i64 = 32;

/// Records that are stored together. Times are in milliseconds since 1970.
#[derive(Debug, Clone, Default)]
pub struct ActivityBatch {
    pub count: i64,
    /// The bytes that its records take unpacked.
    pub size: i64,
    pub oldest_at: i64,
    pub newest_at: i64,
    pub summary: Vec<u8>,
    pub trigrams: Vec<u8>,
    pub records: Vec<u8>,
}

impl ActivityBatch {
    /// The bytes that it takes in the database.
    pub fn bytes(&self) -> i64 {
        (ROW_BYTES + self.summary.len() + self.trigrams.len() + self.records.len()) as i64
    }
}

/// Which records a stored batch holds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ActivityExtent {
    pub first_seq: i64,
    pub count: i64,
    pub size: i64,
    pub oldest_at: i64,
    pub newest_at: i64,
}

pub struct ActivityIndex {
    pub first_seq: i64,
    pub summary: Vec<u8>,
    /// This is empty unless it was asked for.
    pub trigrams: Vec<u8>,
}

pub struct ActivityRecords {
    pub first_seq: i64,
    pub size: i64,
    pub records: Vec<u8>,
}

/// A run that has ended, and whose record is not in a batch yet.
pub struct EndedRun {
    pub id: String,
    pub record: Vec<u8>,
    /// This is the run's JSON.
    pub ending: String,
}

impl Change {
    async fn insert_activity(&mut self, first_seq: i64, batch: &ActivityBatch) -> Result<()> {
        sqlx::query("INSERT INTO activity VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)")
            .bind(first_seq)
            .bind(batch.count)
            .bind(batch.size)
            .bind(batch.bytes())
            .bind(batch.oldest_at)
            .bind(batch.newest_at)
            .bind(batch.summary.as_slice())
            .bind(batch.trigrams.as_slice())
            .bind(batch.records.as_slice())
            .execute(self.db())
            .await?;
        Ok(())
    }

    /// Returns false if there is no such run.
    pub(crate) async fn attach_activity(&mut self, run_id: &str, record: &[u8]) -> Result<bool> {
        let inserted = sqlx::query(
            "INSERT INTO activity_runs
             SELECT id, $2, CASE WHEN finished_at IS NOT NULL THEN body END FROM runs WHERE id = $1",
        );
        Ok(inserted.bind(run_id).bind(record).execute(self.db()).await?.rows_affected() > 0)
    }

    /// `body` is the JSON of a run that has ended.
    pub(crate) async fn end_activity(&mut self, run_id: &str, body: &str) -> Result<()> {
        let update = sqlx::query("UPDATE activity_runs SET ending = $1 WHERE run_id = $2");
        update.bind(body).bind(run_id).execute(self.db()).await?;
        Ok(())
    }
}

impl Store {
    /// Gives a batch's records the next numbers, and stores it in place of the unfinished records of these `runs`. Returns
    /// false, and changes nothing, if one of those is gone.
    pub async fn append_activity(&self, batch: &ActivityBatch, runs: &[String]) -> Result<bool> {
        let mut change = self.change().await?;
        for id in runs {
            let delete = sqlx::query("DELETE FROM activity_runs WHERE run_id = $1").bind(id);
            if delete.execute(change.db()).await?.rows_affected() == 0 {
                return Ok(false);
            }
        }
        let count = sqlx::query_scalar("UPDATE counter SET activity_seq = activity_seq + $1 RETURNING activity_seq");
        let last_seq: i64 = count.bind(batch.count).fetch_one(change.db()).await?;
        change.insert_activity(last_seq - batch.count + 1, batch).await?;
        change.commit().await?;
        Ok(true)
    }

    /// Replaces neighbouring batches, oldest first, by one with all their records. Changes nothing if one is no longer as it was.
    pub async fn replace_activity(&self, parts: &[ActivityExtent], merged: &ActivityBatch) -> Result<()> {
        let Some(first) = parts.first() else { return Ok(()) };
        let mut change = self.change().await?;
        for part in parts {
            let delete = sqlx::query("DELETE FROM activity WHERE first_seq = $1 AND count = $2");
            if delete.bind(part.first_seq).bind(part.count).execute(change.db()).await?.rows_affected() == 0 {
                return Ok(());
            }
        }
        change.insert_activity(first.first_seq, merged).await?;
        change.commit().await
    }

    /// Returns the indexes of the batches that begin before the record `before` and reach the time `since`, newest first.
    pub async fn activity_indexes(
        &self,
        before: i64,
        since: i64,
        with_trigrams: bool,
        limit: usize,
    ) -> Result<Vec<ActivityIndex>> {
        let trigrams = if with_trigrams { "trigrams" } else { "substr(summary, 1, 0)" };
        // The sum keeps the planner from going by age, which would have it read and sort every batch.
        let sql = format!(
            "SELECT first_seq, summary, {trigrams} FROM activity
             WHERE first_seq < $1 AND newest_at + 0 >= $2 ORDER BY first_seq DESC LIMIT $3"
        );
        let query = sqlx::query_as(AssertSqlSafe(sql)).bind(before).bind(since).bind(limit as i64);
        let rows: Vec<(i64, Vec<u8>, Vec<u8>)> = query.fetch_all(&self.reader).await?;
        Ok(rows
            .into_iter()
            .map(|(first_seq, summary, trigrams)| ActivityIndex { first_seq, summary, trigrams })
            .collect())
    }

    /// Returns the batch that holds the record `seq`, if that is still kept.
    pub async fn activity_records(&self, seq: i64) -> Result<Option<ActivityRecords>> {
        let sql = "SELECT first_seq, count, size, records FROM activity WHERE first_seq <= $1 ORDER BY first_seq DESC LIMIT 1";
        let row: Option<(i64, i64, i64, Vec<u8>)> = sqlx::query_as(sql).bind(seq).fetch_optional(&self.reader).await?;
        Ok(match row {
            Some((first_seq, count, size, records)) if seq < first_seq + count => {
                Some(ActivityRecords { first_seq, size, records })
            }
            _ => None,
        })
    }

    /// Lists the newest batches, of which the oldest comes first.
    pub async fn newest_activity(&self, limit: usize) -> Result<Vec<ActivityExtent>> {
        let sql = "SELECT first_seq, count, size, oldest_at, newest_at FROM activity ORDER BY first_seq DESC LIMIT $1";
        let rows: Vec<(i64, i64, i64, i64, i64)> =
            sqlx::query_as(sql).bind(limit as i64).fetch_all(&self.reader).await?;
        let mut extents = Vec::new();
        for (first_seq, count, size, oldest_at, newest_at) in rows.into_iter().rev() {
            extents.push(ActivityExtent { first_seq, count, size, oldest_at, newest_at });
        }
        Ok(extents)
    }

    /// Removes the batches whose records all ended before `cutoff`, and then the oldest until the rest fit `keep_bytes`.
    pub async fn prune_activity(&self, cutoff: i64, keep_bytes: i64) -> Result<()> {
        let total = sqlx::query_scalar("SELECT CAST(COALESCE(SUM(bytes), 0) AS BIGINT) FROM activity");
        let mut bytes: i64 = total.fetch_one(&self.reader).await?;
        loop {
            let oldest = sqlx::query_as(
                "SELECT first_seq, newest_at, bytes FROM activity ORDER BY newest_at, first_seq LIMIT $1",
            );
            let oldest: Vec<(i64, i64, i64)> = oldest.bind(PRUNED).fetch_all(&self.reader).await?;
            let mut expired = Vec::new();
            for (first_seq, newest_at, own_bytes) in oldest {
                if newest_at >= cutoff && bytes <= keep_bytes {
                    break;
                }
                bytes -= own_bytes;
                expired.push((first_seq, own_bytes));
            }
            if expired.is_empty() || !self.delete_activity(&expired).await? {
                return Ok(());
            }
        }
    }

    /// Takes the first number and the bytes of each batch. Returns false if another node has merged or removed one meanwhile.
    async fn delete_activity(&self, batches: &[(i64, i64)]) -> Result<bool> {
        let mut change = self.change().await?;
        for &(first_seq, bytes) in batches {
            let delete = sqlx::query("DELETE FROM activity WHERE first_seq = $1 AND bytes = $2");
            if delete.bind(first_seq).bind(bytes).execute(change.db()).await?.rows_affected() == 0 {
                return Ok(false);
            }
        }
        change.commit().await?;
        Ok(true)
    }

    /// Stores the unfinished record of a run that exists already. Returns false if there is no such run.
    pub async fn attach_activity(&self, run_id: &str, record: Vec<u8>) -> Result<bool> {
        let mut change = self.change().await?;
        let is_attached = change.attach_activity(run_id, &record).await?;
        change.commit().await?;
        Ok(is_attached)
    }

    pub async fn ended_activity_runs(&self, limit: usize) -> Result<Vec<EndedRun>> {
        let sql = "SELECT run_id, record, ending FROM activity_runs WHERE ending IS NOT NULL LIMIT $1";
        let rows: Vec<(String, Vec<u8>, String)> =
            sqlx::query_as(sql).bind(limit as i64).fetch_all(&self.reader).await?;
        Ok(rows.into_iter().map(|(id, record, ending)| EndedRun { id, record, ending }).collect())
    }
}
