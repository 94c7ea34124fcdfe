//! Copies a SQLite database into PostgreSQL, in one transaction. It goes by the schema, so a new table needs no code.

use sqlx::{AnyConnection, AssertSqlSafe, Row};

use crate::pool::{Monitor, Timed};
use crate::{Error, Result, Store};

/// How many rows one statement copies. Some hold megabytes.
const BATCH: i64 = 100;

/// Lists the tables in the order of their creation, in which none refers to a later one.
const LIST_TABLES: &str = "SELECT name FROM sqlite_schema
    WHERE type = 'table' AND name <> 'migrations' AND name NOT LIKE 'sqlite%' ORDER BY rowid";

impl Store {
    /// Fills `target`, which no node may have used. Returns how many rows each table has.
    pub async fn copy_to(&self, target: &Self) -> Result<Vec<(String, u64)>> {
        let mut from = self.reader.begin().await?;
        let mut to = target.writer.begin().await?;
        sqlx::query("DELETE FROM counter").execute(&mut *to).await?;
        if sqlx::query("SELECT id FROM nodes").fetch_optional(&mut *to).await?.is_some() {
            return Err(Error::NotEmpty);
        }
        let tables: Vec<String> = sqlx::query_scalar(LIST_TABLES).fetch_all(&mut *from).await?;
        let mut counts = Vec::new();
        for table in tables {
            let count = copy_table(&table, &mut from, &mut to, &self.reader.monitor).await?;
            counts.push((table, count));
        }
        to.commit().await?;
        Ok(counts)
    }
}

/// Returns such as `($1, $2), ($3, $4)`.
fn placeholders(rows: usize, columns: usize) -> String {
    let mut tuples = Vec::new();
    for row in 0..rows {
        let parameters: Vec<_> = (1..=columns).map(|column| format!("${}", row * columns + column)).collect();
        tuples.push(format!("({})", parameters.join(", ")));
    }
    tuples.join(", ")
}

/// Returns how many rows it has copied. `monitor` is SQLite's, which sets no deadline.
async fn copy_table(table: &str, from: &mut AnyConnection, to: &mut AnyConnection, monitor: &Monitor) -> Result<u64> {
    let columns = sqlx::query_as("SELECT name, type FROM pragma_table_info($1)").bind(table);
    let columns: Vec<(String, String)> = columns.fetch_all(&mut *from).await?;
    let quoted_names: Vec<_> = columns.iter().map(|(name, _)| format!("\"{name}\"")).collect();
    let names = quoted_names.join(", ");
    let mut last_rowid = 0_i64;
    let mut count = 0;
    loop {
        let select = format!("SELECT {names}, rowid FROM {table} WHERE rowid > $1 ORDER BY rowid LIMIT $2");
        let rows = sqlx::query(AssertSqlSafe(select))
            .bind(last_rowid)
            .bind(BATCH)
            .fetch_all(Timed(&mut *from, monitor.clone()))
            .await?;
        let Some(last_row) = rows.last() else { return Ok(count) };
        last_rowid = last_row.try_get(columns.len())?;

        let values = placeholders(rows.len(), columns.len());
        let mut insert = sqlx::query(AssertSqlSafe(format!("INSERT INTO {table} ({names}) VALUES {values}")));
        for row in &rows {
            for (index, (_, kind)) in columns.iter().enumerate() {
                insert = match kind.as_str() {
                    "BIGINT" => insert.bind(row.try_get::<Option<i64>, _>(index)?),
                    "BYTEA" => insert.bind(row.try_get::<Option<Vec<u8>>, _>(index)?),
                    _ => insert.bind(row.try_get::<Option<String>, _>(index)?),
                };
            }
        }
        count += insert.execute(Timed(&mut *to, monitor.clone())).await?.rows_affected();
    }
}
