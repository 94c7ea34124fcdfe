//! What is wrong with a database that still answers: it is damaged, or it can't be written.

use std::sync::Arc;

use parking_lot::Mutex;
use sqlx::any::AnyConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection};
use towline_base::new_id;

use crate::{Error, Result, Store};

/// The tables whose `body` is JSON that clients are shown.
const LISTED: [&str; 4] = ["runs", "approvals", "messages", "agents"];

/// A failure of the database itself, and not of one statement.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Fault {
    #[error("the database is damaged ({0}); stop the daemon, and restore the database from a backup")]
    Damaged(String),
    #[error("the database's disk is full; free some space on it")]
    Full,
    #[error("the database can't be written ({0}); check its disk and its permissions")]
    Unwritable(String),
}

impl Fault {
    pub(crate) fn of(error: &sqlx::Error) -> Option<Self> {
        let error = error.as_database_error()?;
        let code = error.code()?;
        let message = error.message().to_owned();
        if error.try_downcast_ref::<sqlx::sqlite::SqliteError>().is_some() {
            // The low byte is the primary result code.
            return match code.parse::<u32>().ok()? & 0xff {
                SQLITE_CORRUPT | SQLITE_NOTADB => Some(Self::Damaged(message)),
                SQLITE_FULL => Some(Self::Full),
                SQLITE_READONLY | SQLITE_IOERR => Some(Self::Unwritable(message)),
                _ => None,
            };
        }
        match &*code {
            DATA_CORRUPTED | INDEX_CORRUPTED => Some(Self::Damaged(message)),
            DISK_FULL => Some(Self::Full),
            READ_ONLY_SQL_TRANSACTION | IO_ERROR => Some(Self::Unwritable(message)),
            _ => None,
        }
    }
}

const SQLITE_READONLY: u32 = 8;
const SQLITE_IOERR: u32 = 10;
const SQLITE_CORRUPT: u32 = 11;
const SQLITE_FULL: u32 = 13;
const SQLITE_NOTADB: u32 = 26;

// These are PostgreSQL's.
const READ_ONLY_SQL_TRANSACTION: &str = "25006";
const DISK_FULL: &str = "53100";
const IO_ERROR: &str = "58030";
const DATA_CORRUPTED: &str = "XX001";
const INDEX_CORRUPTED: &str = "XX002";

/// The last fault that a statement met. Damage is remembered for good, and any other fault until a commit succeeds.
#[derive(Debug, Clone, Default)]
pub(crate) struct Health(Arc<Mutex<Option<Fault>>>);

impl Health {
    pub(crate) fn note_error(&self, error: &sqlx::Error) {
        if let Some(fault) = Fault::of(error) {
            self.set(Some(fault));
        }
    }

    pub(crate) fn note_commit(&self) {
        self.set(None);
    }

    fn set(&self, fault: Option<Fault>) {
        let mut known = self.0.lock();
        if !matches!(*known, Some(Fault::Damaged(_))) {
            *known = fault;
        }
    }

    fn fault(&self) -> Option<Fault> {
        self.0.lock().clone()
    }

    /// Reads a whole SQLite file, so that damage is known before a request runs into it.
    pub(crate) async fn check_file(self, options: AnyConnectOptions) {
        match find_damage(options).await {
            Ok(None) => {}
            Ok(Some(damage)) | Err(Error::Fault(Fault::Damaged(damage))) => {
                let fault = Fault::Damaged(damage);
                tracing::error!("{fault}");
                self.set(Some(fault));
            }
            Err(error) => tracing::warn!(%error, "could not check the database for damage"),
        }
    }
}

/// This has a connection of its own, so that neither requests nor a shutdown wait for it.
async fn find_damage(options: AnyConnectOptions) -> Result<Option<String>> {
    let mut connection = options.connect().await?;
    let verdict: String = sqlx::query_scalar("PRAGMA quick_check(1)").fetch_one(&mut connection).await?;
    if verdict != "ok" {
        return Ok(Some(verdict.replace('\n', " ")));
    }
    for table in LISTED {
        let unreadable = format!("SELECT 1 FROM {table} WHERE NOT json_valid(body) LIMIT 1");
        if sqlx::query(AssertSqlSafe(unreadable)).fetch_optional(&mut connection).await?.is_some() {
            return Ok(Some(format!("a row of the table {table} can't be read")));
        }
    }
    connection.close().await?;
    Ok(None)
}

impl Store {
    /// Succeeds when the database answers.
    pub async fn ping(&self) -> Result<()> {
        sqlx::query("SELECT audit_seq FROM counter").execute(&self.reader).await?;
        Ok(())
    }

    /// Succeeds when the database answers, can be written, and is not known to be damaged.
    pub async fn check_health(&self) -> Result<()> {
        self.ping().await?;
        match self.writer.monitor.health.fault() {
            None => Ok(()),
            Some(damage @ Fault::Damaged(_)) => Err(Error::Fault(damage)),
            // Only a write tells whether that has passed. SQLite skips one that changes nothing.
            Some(Fault::Full | Fault::Unwritable(_)) => self.set_setting("write_probe", &new_id()).await,
        }
    }
}
