//! Every SQL statement and migration. Each query is written once and runs on SQLite and PostgreSQL.
//!
//! A public method that changes something is committed and synced before it returns. A change that clients can see is
//! one transaction with its event and its audit row. Housekeeping (the notifications' schedule, removing old messages,
//! copies of logs, activity records, adopting one's own runs) has neither.

mod activity;
mod agents;
mod approvals;
mod audit;
mod backlog;
mod change;
mod copy;
mod error;
mod events;
mod grants;
mod health;
mod ids;
mod keys;
mod messages;
mod migrate;
mod migration_10;
mod nodes;
mod notifications;
mod open;
mod paging;
mod pairings;
mod pins;
mod pool;
mod prps;
mod run_logs;
mod runs;
mod shared;
mod sign_ins;
mod tasks;
mod text;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use self::pool::Pool;

pub use activity::{ActivityBatch, ActivityExtent, ActivityIndex, ActivityRecords, EndedRun};
pub use agents::{AGENT_EVENT, AgentRow};
pub use approvals::{APPROVAL_EVENT, ApprovalRecord, ApprovalRow, Created, ResultChange};
pub use audit::{AuditEntry, AuditRow};
pub use backlog::Backlog;
pub use change::Alongside;
pub use error::{Error, Result};
pub use events::{Event, Feed, Follower};
pub use grants::GrantRecord;
pub use health::Fault;
pub use keys::{KeyRow, NewKey, Rotation};
pub use messages::{MESSAGE_EVENT, MessageChange, MessageFilter, MessageRecord, MessageRow, Queue, Sending};
pub use nodes::{Inheritance, Node, NodeRow};
pub use notifications::NotificationRow;
pub use pairings::PairingRow;
pub use pins::TOOLS_EVENT;
pub use prps::{PrpChanges, PrpRow};
pub use runs::{RUN_EVENT, RunFilter, RunRecord, RunRow};
pub use sign_ins::SignInRow;
pub use tasks::{TASK_EVENT, TaskFilter, TaskRecord, TaskRow};

/// How long a connection to PostgreSQL is waited for, and how long it may hold a transaction open and say nothing.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    /// The path is absolute.
    Sqlite(PathBuf),
    /// The URL may hold a password.
    Postgres(String),
}

#[derive(Clone)]
pub struct Store {
    /// On SQLite this has one connection, so writers queue here and never meet a busy database.
    writer: Pool,
    reader: Pool,
    /// Leases have connections of their own, so that a busy node still renews its lease.
    leases: Pool,
    events: tokio::sync::broadcast::Sender<Arc<Event>>,
    shared: Option<Arc<shared::Shared>>,
}

impl Store {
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

/// Reads a stored time.
fn time(milliseconds: i64) -> Result<jiff::Timestamp> {
    jiff::Timestamp::from_millisecond(milliseconds).map_err(|_| Error::Damaged(format!("the time {milliseconds}")))
}
