//! Brings a database to the current format, in one transaction. A released migration is never edited.

use sqlx::AnyPool;

use crate::{Error, Result};

const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/1.sql"),
    include_str!("../migrations/2.sql"),
    include_str!("../migrations/3.sql"),
    include_str!("../migrations/4.sql"),
    include_str!("../migrations/5.sql"),
    include_str!("../migrations/6.sql"),
    include_str!("../migrations/7.sql"),
    include_str!("../migrations/8.sql"),
    include_str!("../migrations/9.sql"),
    include_str!("../migrations/10.sql"),
];

pub(crate) async fn run(pool: &AnyPool, postgres: bool) -> Result<()> {
    let mut tx = pool.begin().await?;
    if postgres {
        // Nodes may start at the same moment. The number is arbitrary: "towline" in ASCII.
        sqlx::query("SELECT 1 FROM pg_advisory_xact_lock(32773555906702949)").execute(&mut *tx).await?;
    }
    sqlx::query("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)").execute(&mut *tx).await?;
    let found: i64 = sqlx::query_scalar("SELECT COALESCE(MAX(version), 0) FROM migrations").fetch_one(&mut *tx).await?;
    check(found)?;
    for (version, migration) in (1_i64..).zip(MIGRATIONS).filter(|(version, _)| *version > found) {
        sqlx::raw_sql(*migration).execute(&mut *tx).await?;
        if version == 10 {
            crate::migration_10::run(&mut tx).await?;
        }
        sqlx::query("INSERT INTO migrations VALUES ($1)").bind(version).execute(&mut *tx).await?;
    }
    Ok(tx.commit().await?)
}

/// Refuses a format that is newer than this version's.
pub(crate) fn check(found: i64) -> Result<()> {
    let known = MIGRATIONS.len() as i64;
    if found > known { Err(Error::Newer { found, known }) } else { Ok(()) }
}
