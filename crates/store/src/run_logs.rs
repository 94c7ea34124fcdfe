//! The copies of runs' logs, from which any node serves a run whose owner is away.

use crate::{Node, Result, Store};

impl Store {
    /// Returns the byte of the log at which its copy ends, if there is a copy.
    pub async fn copied_log_end(&self, run_id: &str) -> Result<Option<i64>> {
        let query = sqlx::query_scalar("SELECT after FROM run_logs WHERE run_id = $1 ORDER BY after DESC LIMIT 1");
        Ok(query.bind(run_id).fetch_optional(&self.reader).await?)
    }

    /// Adds the records that begin at the byte `first`, if `node` owns the run. A repeat changes nothing.
    pub async fn copy_log(&self, run_id: &str, node: &Node, first: i64, data: Vec<u8>) -> Result<()> {
        let after = first + data.len() as i64;
        sqlx::query(
            "INSERT INTO run_logs SELECT id, $2, $3, $4 FROM runs WHERE id = $1 AND node = $5 AND epoch = $6
             ON CONFLICT DO NOTHING",
        )
        .bind(run_id)
        .bind(first)
        .bind(after)
        .bind(data)
        .bind(node.id.as_str())
        .bind(node.epoch)
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    /// Returns some whole records from the byte `from` on, or `None` where the copy ends.
    pub async fn copied_log(&self, run_id: &str, from: i64) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT first, data FROM run_logs WHERE run_id = $1 AND after > $2 ORDER BY after LIMIT 32";
        let parts: Vec<(i64, Vec<u8>)> = sqlx::query_as(sql).bind(run_id).bind(from).fetch_all(&self.reader).await?;
        let mut records = Vec::new();
        for (first, data) in parts {
            let position = from + records.len() as i64;
            // A part that an earlier start committed late may overlap the next. A gap ends the copy.
            let Ok(overlap) = usize::try_from(position - first) else { break };
            records.extend(data.get(overlap..).unwrap_or_default());
        }
        Ok(if records.is_empty() { None } else { Some(records) })
    }
}
