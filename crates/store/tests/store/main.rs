//! The store's promises. They run on SQLite, or on the PostgreSQL server that `TOWLINE_TEST_DATABASE` names, where
//! each test makes a database of its own.
#![allow(clippy::unwrap_used)]

mod activity;
mod agents;
mod approvals;
mod format;
mod keys;
mod nodes;
mod prps;
mod runs;

use sqlx::{AnyConnection, AssertSqlSafe, Connection};
use towline_base::new_id;
use towline_store::{Location, Store};

struct Database {
    location: Location,
    _folder: tempfile::TempDir,
}

impl Database {
    async fn new() -> Self {
        sqlx::any::install_default_drivers();
        let folder = tempfile::tempdir().unwrap();
        let location = match std::env::var("TOWLINE_TEST_DATABASE") {
            Ok(server) => {
                let name = format!("test_{}", new_id());
                execute(&server, &format!("CREATE DATABASE {name}")).await;
                Location::Postgres(format!("{}/{name}", server.rsplit_once('/').unwrap().0))
            }
            Err(_) => Location::Sqlite(folder.path().join("towline.db")),
        };
        Self { location, _folder: folder }
    }

    async fn open(&self) -> Store {
        Store::open(&self.location).await.unwrap()
    }

    /// Changes the database behind the store's back.
    async fn execute(&self, sql: &str) {
        match &self.location {
            Location::Postgres(url) => execute(url, sql).await,
            Location::Sqlite(path) => execute(&format!("sqlite://{}", path.display()), sql).await,
        }
    }
}

async fn execute(url: &str, sql: &str) {
    let mut connection = AnyConnection::connect(url).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await.unwrap();
    connection.close().await.unwrap();
}
