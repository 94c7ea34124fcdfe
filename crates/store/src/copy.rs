//! Copies a SQLite database into PostgreSQL, in one transaction. It goes by the schema, so a new table needs no code.

use sqlx::{AnyConnection, AssertSqlSafe, Row};

use crate::pool::{Timed, Watch};
use crate::{Error, Result, Store};

/// Rows in one statement. Some hold megabytes.
const BATCH: i64 = 100;

impl Store {
    /// Fills `target`, which no node may have used. Returns how many rows each table has.
    pub async fn copy_to(&self, target: &Self) -> Result<Vec<(String, u64)>> {
        let (mut from, mut to) = (self.reader.begin().await?, target.writer.begin().await?);
        sqlx::query("DELETE FROM counter").execute(&mut *to).await?;
        if sqlx::query("SELECT id FROM nodes").fetch_optional(&mut *to).await?.is_some() {
            return Err(Error::NotEmpty);
        }
        // In the order of their creation, in which none refers to a later one.
        let tables = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'migrations' AND name NOT LIKE 'sqlite%' ORDER BY rowid";
        let mut counts = Vec::new();
        for table in sqlx::query_scalar::<_, String>(tables).fetch_all(&mut *from).await? {
            let count = copy_table(&table, &mut from, &mut to, &self.reader.watch).await?;
            counts.push((table, count));
        }
        to.commit().await?;
        Ok(counts)
    }
}

/// `watch` is SQLite's, which sets no deadline.
async fn copy_table(table: &str, from: &mut AnyConnection, to: &mut AnyConnection, watch: &Watch) -> Result<u64> {
    let columns = sqlx::query_as("SELECT name, type FROM pragma_table_info($1)").bind(table);
    let columns: Vec<(String, String)> = columns.fetch_all(&mut *from).await?;
    let names = Vec::from_iter(columns.iter().map(|(name, _)| format!("\"{name}\""))).join(", ");
    let (mut last, mut count) = (0_i64, 0);
    loop {
        let select = format!("SELECT {names}, rowid FROM {table} WHERE rowid > $1 ORDER BY rowid LIMIT $2");
        let rows = sqlx::query(AssertSqlSafe(select))
            .bind(last)
            .bind(BATCH)
            .fetch_all(Timed(&mut *from, watch.clone()))
            .await?;
        let Some(newest) = rows.last() else { return Ok(count) };
        last = newest.try_get(columns.len())?;
        let place = |row: usize| {
            Vec::from_iter((1..=columns.len()).map(|n| format!("${}", row * columns.len() + n))).join(", ")
        };
        let values = Vec::from_iter((0..rows.len()).map(|row| format!("({})", place(row)))).join(", ");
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
        count += insert.execute(Timed(&mut *to, watch.clone())).await?.rows_affected();
    }
}
