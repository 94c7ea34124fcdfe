//! The copies of runs' logs, from which any node serves a run whose owner is away.

use crate::{Node, Result, Store};

impl Store {
    /// The byte of the log at which its copy ends, if there is a copy.
    pub async fn copied_log_end(&self, run_id: &str) -> Result<Option<i64>> {
        let query = sqlx::query_scalar("SELECT after FROM run_logs WHERE run_id = $1 ORDER BY after DESC LIMIT 1");
        Ok(query.bind(run_id).fetch_optional(&self.reader).await?)
    }

    /// Adds the records that begin at the byte `first`, if `node` owns the run. A repeat changes nothing.
    pub async fn copy_log(&self, run_id: &str, node: &Node, first: i64, data: Vec<u8>) -> Result<()> {
        let insert = sqlx::query(
            "INSERT INTO run_logs SELECT id, $2, $3, $4 FROM runs WHERE id = $1 AND node = $5 AND epoch = $6 ON CONFLICT DO NOTHING",
        );
        let insert = insert.bind(run_id).bind(first).bind(first + data.len() as i64).bind(data);
        Ok(insert.bind(&node.id).bind(node.epoch).execute(&self.writer).await.map(drop)?)
    }

    /// Some whole records from the byte `from` on; `None` where the copy ends.
    pub async fn copied_log(&self, run_id: &str, from: i64) -> Result<Option<Vec<u8>>> {
        let query =
            sqlx::query_as("SELECT first, data FROM run_logs WHERE run_id = $1 AND after > $2 ORDER BY after LIMIT 32");
        let (parts, mut records): (Vec<(i64, Vec<u8>)>, _) =
            (query.bind(run_id).bind(from).fetch_all(&self.reader).await?, Vec::new());
        for (first, data) in parts {
            // A part that an earlier start committed late may overlap the next.
            let Ok(known) = usize::try_from(from + records.len() as i64 - first) else { break };
            records.extend(data.get(known..).unwrap_or_default());
        }
        Ok(Some(records).filter(|records| !records.is_empty()))
    }
}
