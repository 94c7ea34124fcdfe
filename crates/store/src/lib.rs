//! Every SQL statement and migration. Each query is written once and runs on SQLite and PostgreSQL.
//!
//! A public method that changes something is committed and synced before it returns. A change that clients can see is
//! one transaction with its event and its audit row. Housekeeping (the notifications' schedule, removing old messages,
//! copies of logs, adopting one's own runs) has neither.

mod agents;
mod approvals;
mod audit;
mod backlog;
mod change;
mod copy;
mod events;
mod health;
mod ids;
mod keys;
mod messages;
mod migrate;
mod migration_10;
mod nodes;
mod notifications;
mod open;
mod pairings;
mod pool;
mod prps;
mod run_logs;
mod runs;
mod shared;
mod text;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use sqlx::Row;
use sqlx::any::AnyRow;

use self::pool::Pool;

pub use agents::{AGENT_EVENT, AgentRow};
pub use approvals::{APPROVAL_EVENT, ApprovalRecord, ApprovalRow, Created, GrantRecord, ResultChange};
pub use audit::{AuditEntry, AuditRow};
pub use backlog::Backlog;
pub use change::Alongside;
pub use events::{Event, Feed, Follower};
pub use health::Fault;
pub use ids::{new_id, random_bytes};
pub use keys::{KeyRow, NewKey, Rotation};
pub use messages::{MESSAGE_EVENT, MessageChange, MessageFilter, MessageRecord, MessageRow, Queue, Sending};
pub use nodes::{Inheritance, Node, NodeRow};
pub use notifications::NotificationRow;
pub use pairings::PairingRow;
pub use prps::{PrpChanges, PrpRow};
pub use runs::{RUN_EVENT, RunFilter, RunRecord, RunRow};

/// How long a connection to PostgreSQL is waited for, and how long it may hold a transaction open and say nothing.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    // PostgreSQL's own message would end in a line number of its source.
    #[error("the database failed: {}", .0.as_database_error().map_or_else(|| .0.to_string(), |it| it.message().into()))]
    Sql(sqlx::Error),
    #[error(transparent)]
    Fault(Fault),
    #[error("could not open {place}: {cause}")]
    Unopened { place: String, cause: String },
    #[error(
        "the database has the encoding {0}, which can't store all text; \
         use one that was made with CREATE DATABASE … ENCODING 'UTF8' TEMPLATE template0"
    )]
    Encoding(String),
    #[error(
        "the database has format {found}, and this version of Towline reads up to {known}; \
         upgrade Towline, or use another data folder"
    )]
    Newer { found: i64, known: i64 },
    #[error("the database holds {0}")]
    Damaged(String),
    #[error("the database's address is not valid: {0}")]
    Address(String),
    #[error("the database does not answer")]
    Silent,
    #[error("this node was retired, or another daemon runs on a copy of its data folder; start it again to join anew")]
    Fenced,
    #[error("that database has been used by Towline already; create an empty one")]
    NotEmpty,
}

// Not as a source, since its text repeats its own source's already.
impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match Fault::of(&error) {
            Some(fault) => Self::Fault(fault),
            None if matches!(error, sqlx::Error::PoolTimedOut) => Self::Silent,
            None => Self::Sql(error),
        }
    }
}

impl Error {
    /// Whether the database works, and has refused this one statement.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Sql(sqlx::Error::Database(_)))
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// Some of a list's items, and where the next page begins if there is one.
pub type Paged<T> = (Vec<T>, Option<i64>);

#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    /// An absolute path.
    Sqlite(PathBuf),
    /// A URL, which may hold a password.
    Postgres(String),
}

#[derive(Clone)]
pub struct Store {
    /// On SQLite this has one connection, so writers queue here and never meet a busy database.
    writer: Pool,
    reader: Pool,
    /// Apart, so that a busy node still renews its lease.
    leases: Pool,
    events: tokio::sync::broadcast::Sender<Arc<Event>>,
    shared: Option<Arc<shared::Shared>>,
}

impl Store {
    /// A page of the rows of `select` that are older than `before`, and have the given values in these columns.
    async fn newest_first<T: for<'r> sqlx::FromRow<'r, AnyRow>>(
        &self,
        select: &str,
        conditions: &[(&'static str, Option<&str>)],
        before: Option<i64>,
        size: usize,
    ) -> Result<Paged<T>> {
        // A condition is left out rather than made optional in SQL, so that its index is used.
        let conditions: Vec<_> = conditions.iter().filter_map(|(column, value)| Some((column, (*value)?))).collect();
        let mut sql = format!("{select} WHERE seq < $1");
        sql.extend((3..).zip(&conditions).map(|(number, (column, _))| format!(" AND {column} = ${number}")));
        let query = sqlx::query(sqlx::AssertSqlSafe(sql + " ORDER BY seq DESC LIMIT $2"));
        let query = query.bind(before.unwrap_or(i64::MAX)).bind(size as i64 + 1);
        let mut rows =
            conditions.iter().fold(query, |query, (_, value)| query.bind(*value)).fetch_all(&self.reader).await?;
        let has_more = rows.len() > size;
        rows.truncate(size);
        let next = rows.last().filter(|_| has_more).map(|last| last.try_get("seq")).transpose()?;
        Ok((rows.iter().map(T::from_row).collect::<sqlx::Result<_>>()?, next))
    }

    pub async fn close(&self) {
        self.reader.close().await;
        self.writer.close().await;
        self.leases.close().await;
    }
}

/// Reads a column of JSON. `what` is such as "a run".
pub fn read<T: serde::de::DeserializeOwned>(what: &str, json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| Error::Damaged(format!("{what} that can't be read: {error}")))
}

/// A stored time.
fn time(milliseconds: i64) -> Result<jiff::Timestamp> {
    jiff::Timestamp::from_millisecond(milliseconds).map_err(|_| Error::Damaged(format!("the time {milliseconds}")))
}
