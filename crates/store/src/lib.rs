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
mod ids;
mod keys;
mod messages;
mod migrate;
mod nodes;
mod notifications;
mod pairings;
mod pool;
mod prps;
mod run_logs;
mod runs;
mod shared;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use sqlx::any::{AnyConnectOptions, AnyPoolOptions, AnyRow};
use sqlx::{ConnectOptions, Executor, Row};

use self::pool::Pool;

pub use agents::{AGENT_EVENT, AgentRow};
pub use approvals::{APPROVAL_EVENT, ApprovalRecord, ApprovalRow, Created, GrantRecord};
pub use audit::{AuditEntry, AuditRow};
pub use backlog::Backlog;
pub use change::Alongside;
pub use events::{Event, Feed, Follower};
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
    #[error(
        "could not open {place}: {cause}; it must be running, and its user must own it (CREATE DATABASE … OWNER …)"
    )]
    Unopened { place: String, cause: Box<Error> },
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
        if matches!(error, sqlx::Error::PoolTimedOut) { Self::Silent } else { Self::Sql(error) }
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
    /// Opens or creates the database, and brings it to the current format.
    pub async fn open(location: &Location) -> Result<Self> {
        Self::connect(location).await.map_err(|error| match (location, error) {
            (Location::Postgres(url), cause @ Error::Sql(_)) => {
                let without_secrets = |url: url::Url| url[url::Position::BeforeHost..url::Position::AfterPath].into();
                Error::Unopened { place: url.parse().map(without_secrets).unwrap_or_default(), cause: cause.into() }
            }
            (_, error) => error,
        })
    }

    async fn connect(location: &Location) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let options = |url: &str| Ok::<_, Error>(url.parse::<AnyConnectOptions>()?.disable_statement_logging());
        let events = tokio::sync::broadcast::Sender::new(events::BACKLOG);
        let store = match location {
            Location::Postgres(url) => {
                // A pool hides why it can't connect until it times out; a single connection says so at once.
                sqlx::Connection::close(options(url)?.connect().await?).await?;
                let (writer, leases) = (Pool::postgres(options(url)?, 8), Pool::postgres(options(url)?, 2));
                Self {
                    reader: writer.clone(),
                    writer,
                    leases,
                    events,
                    shared: Some(Arc::new(shared::Shared::new(url))),
                }
            }
            Location::Sqlite(path) => {
                let url = url::Url::from_file_path(path).map_err(|()| Error::Address(path.display().to_string()))?;
                let options = options(&format!("sqlite://{}?mode=rwc", url.path()))?;
                let pool = || AnyPoolOptions::new().acquire_timeout(Duration::from_secs(10)).test_before_acquire(false);
                let writer =
                    pool().max_connections(1).idle_timeout(None).max_lifetime(None).after_connect(|connection, _| {
                        Box::pin(async {
                            connection.execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL").await.map(drop)
                        })
                    });
                let writer = Pool::sqlite(writer.connect_with(options.clone()).await?);
                let reader = Pool::sqlite(pool().max_connections(4).connect_lazy_with(options));
                Self { leases: writer.clone(), writer, reader, events, shared: None }
            }
        };
        migrate::run(&store.writer.patient, matches!(location, Location::Postgres(_))).await?;
        Ok(store)
    }

    /// Succeeds when the database answers.
    pub async fn ping(&self) -> Result<()> {
        Ok(sqlx::query("SELECT audit_seq FROM counter").execute(&self.reader).await.map(drop)?)
    }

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
