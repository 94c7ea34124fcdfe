//! Brings a database to the current format, in one transaction. What a released migration does never changes.

use sqlx::AnyPool;

use crate::{Error, Result};

/// The format of the first release. An older database is refused.
const OLDEST: i64 = 9;
const CURRENT: i64 = OLDEST + MIGRATIONS.len() as i64 - 1;

/// The first of these creates the oldest format in an empty database. Each of the others leads to the next format.
const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/9.sql"),
    include_str!("../migrations/10.sql"),
    include_str!("../migrations/11.sql"),
    include_str!("../migrations/12.sql"),
    include_str!("../migrations/13.sql"),
    include_str!("../migrations/14.sql"),
    include_str!("../migrations/15.sql"),
];

#[derive(PartialEq, Eq)]
pub(crate) enum Backend {
    Sqlite,
    Postgres,
}

pub(crate) async fn run(pool: &AnyPool, backend: Backend) -> Result<()> {
    let mut tx = pool.begin().await?;
    if backend == Backend::Postgres {
        // Nodes may start at the same moment. The number is arbitrary: "towline" in ASCII.
        sqlx::query("SELECT 1 FROM pg_advisory_xact_lock(32773555906702949)").execute(&mut *tx).await?;
    }
    sqlx::query("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)").execute(&mut *tx).await?;
    let found: i64 = sqlx::query_scalar("SELECT COALESCE(MAX(version), 0) FROM migrations").fetch_one(&mut *tx).await?;
    let is_empty = found == 0;
    if !is_empty && found < OLDEST {
        return Err(Error::Older { found, oldest: OLDEST });
    }
    refuse_newer(found)?;

    for (version, migration) in (OLDEST..).zip(MIGRATIONS) {
        if version <= found {
            continue;
        }
        sqlx::raw_sql(*migration).execute(&mut *tx).await?;
        if version == 10 {
            crate::migration_10::run(&mut tx).await?;
        }
        sqlx::query("INSERT INTO migrations VALUES ($1)").bind(version).execute(&mut *tx).await?;
    }
    Ok(tx.commit().await?)
}

/// Refuses a format that is newer than this version's.
pub(crate) fn refuse_newer(found: i64) -> Result<()> {
    if found > CURRENT {
        return Err(Error::Newer { found, known: CURRENT });
    }
    Ok(())
}
