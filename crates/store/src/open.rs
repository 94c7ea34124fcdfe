//! Opens a database, or says why it can't be used.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::{ConnectOptions, Connection, Executor};
use tokio::sync::broadcast;

use crate::health::Health;
use crate::migrate::Backend;
use crate::pool::Pool;
use crate::shared::Shared;
use crate::{Error, Fault, Location, Result, Store, events, migrate};

/// PostgreSQL's encodings that store any text. The second keeps the bytes that it is given.
const ENCODINGS: [&str; 2] = ["UTF8", "SQL_ASCII"];
/// A disk with fewer free bytes than this has no room for SQLite's journal and its index.
const NEEDED_SPACE: u64 = 64 << 10;

impl Store {
    /// Opens or creates the database, and brings it to the current format.
    pub async fn open(location: &Location) -> Result<Self> {
        sqlx::any::install_default_drivers();
        match location {
            Location::Postgres(url) => open_postgres(url).await.map_err(|error| explain_postgres(url, error)),
            Location::Sqlite(path) => open_sqlite(path).await.map_err(|error| explain_sqlite(path, error)),
        }
    }
}

fn options(url: &str) -> Result<AnyConnectOptions> {
    Ok(url.parse::<AnyConnectOptions>()?.disable_statement_logging())
}

async fn open_postgres(url: &str) -> Result<Store> {
    // A pool hides why it can't connect until it times out; a single connection says so at once.
    let mut connection = options(url)?.connect().await?;
    let encoding: String = sqlx::query_scalar("SHOW server_encoding").fetch_one(&mut connection).await?;
    connection.close().await?;
    if !ENCODINGS.contains(&encoding.as_str()) {
        return Err(Error::Encoding(encoding));
    }
    let health = Health::default();
    let writer = Pool::postgres(options(url)?, 8, &health);
    migrate::run(&writer.untimed, Backend::Postgres).await?;
    Ok(Store {
        reader: writer.clone(),
        writer,
        leases: Pool::postgres(options(url)?, 2, &health),
        events: broadcast::Sender::new(events::BACKLOG),
        shared: Some(Arc::new(Shared::new(url))),
    })
}

async fn open_sqlite(path: &Path) -> Result<Store> {
    let url = url::Url::from_file_path(path).map_err(|()| Error::Address(path.display().to_string()))?;
    let options = options(&format!("sqlite://{}?mode=rwc", url.path()))?;
    // A pool would hide a failure here too. This is the first read of the file, and the mode stays with the file.
    let mut first = options.connect().await?;
    first.execute("PRAGMA journal_mode = WAL; SELECT 1 FROM sqlite_schema LIMIT 1").await?;

    let health = Health::default();
    let writer =
        sqlite_pool().max_connections(1).idle_timeout(None).max_lifetime(None).after_connect(|connection, _| {
            Box::pin(async {
                // A secret that is erased from a row must not stay behind in the file.
                connection.execute("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON").await?;
                Ok(())
            })
        });
    let writer = Pool::sqlite(writer.connect_with(options.clone()).await?, &health);
    migrate::run(&writer.untimed, Backend::Sqlite).await?;
    // Closing the only connection would have SQLite write its whole journal back, so this one was kept until now.
    first.close().await?;

    tokio::spawn(health.clone().check_file(options.clone()));
    Ok(Store {
        leases: writer.clone(),
        writer,
        reader: Pool::sqlite(sqlite_pool().max_connections(4).connect_lazy_with(options), &health),
        events: broadcast::Sender::new(events::BACKLOG),
        shared: None,
    })
}

fn sqlite_pool() -> AnyPoolOptions {
    AnyPoolOptions::new().acquire_timeout(Duration::from_secs(10)).test_before_acquire(false)
}

fn explain_postgres(url: &str, error: Error) -> Error {
    let cause = match error {
        Error::Sql(_) => format!("{error}; it must be running, and its user must own it (CREATE DATABASE … OWNER …)"),
        Error::Fault(_) | Error::Encoding(_) => error.to_string(),
        _ => return error,
    };
    // The user, the password and the query are left out, since they may hold secrets.
    let place = match url::Url::parse(url) {
        Ok(url) => url[url::Position::BeforeHost..url::Position::AfterPath].to_owned(),
        Err(_) => String::new(),
    };
    Error::Unopened { place, cause }
}

fn is_disk_full(path: &Path) -> bool {
    rustix::fs::statvfs(path).is_ok_and(|disk| disk.f_bavail * disk.f_frsize < NEEDED_SPACE)
}

fn explain_sqlite(path: &Path, error: Error) -> Error {
    let cause = match error {
        // When it can't make or grow the files beside the database, SQLite reports only that I/O failed.
        Error::Sql(_) | Error::Fault(Fault::Unwritable(_)) if is_disk_full(path) => Fault::Full.to_string(),
        Error::Sql(_) | Error::Fault(_) => error.to_string(),
        _ => return error,
    };
    Error::Unopened { place: path.display().to_string(), cause }
}
