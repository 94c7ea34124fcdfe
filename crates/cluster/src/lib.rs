//! The nodes that share a database. Each holds a lease there, and reads the others'. Nothing is agreed between nodes:
//! the database decides, and a lease only says whether a hop is worth trying.

mod hop;
mod seal;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{OnceCell, watch};
use tokio::time::{Instant, timeout};
use towline_store::{Node, NodeRow, Store};
use utoipa::ToSchema;

pub use hop::{CALL_PATH, HOP_HEADER, HopError};
pub use seal::covers;

#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    pub advertise: Option<String>,
    pub lease: Duration,
    pub retire_after: Duration,
    /// How long keys are trusted while the database is away.
    pub outage: Duration,
    /// Bytes of each run's log that are copied to the database.
    pub log_copy: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    Up,
    /// It has stopped, or its lease has run out.
    Unreachable,
    Retired,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Node)]
pub struct Member {
    pub id: String,
    pub state: NodeState,
    /// Where the other nodes reach it.
    pub url: String,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
}

pub struct Cluster {
    pub settings: Settings,
    pub node: Node,
    url: String,
    store: Store,
    members: watch::Sender<Vec<Member>>,
    contact: Mutex<Contact>,
    /// Held while the members are read, with the time at which that last began.
    reading: tokio::sync::Mutex<Instant>,
    /// For `http`, and for `https`, which needs the system's certificates.
    clients: [OnceCell<reqwest::Client>; 2],
    hops: AtomicU64,
}

/// This node's contact with the database.
#[derive(Clone, Copy)]
struct Contact {
    /// Unbroken since then; `None` while it is broken.
    since: Option<Instant>,
    last: Instant,
    was_broken: bool,
}

impl Cluster {
    /// Takes the node's lease. `url` is where the others reach it.
    pub async fn join(
        store: Store,
        node: Node,
        settings: Settings,
        url: String,
    ) -> Result<Arc<Self>, towline_store::Error> {
        let ((members, clients, hops), now) = (Default::default(), Instant::now());
        let (contact, reading) = (Mutex::new(Contact { since: Some(now), last: now, was_broken: false }), now.into());
        let cluster = Arc::new(Self { settings, node, url, store, members, contact, reading, clients, hops });
        if cluster.is_shared() {
            cluster.beat().await?;
        }
        Ok(cluster)
    }

    /// False on SQLite, where a node is alone and needs no lease.
    pub fn is_shared(&self) -> bool {
        self.store.is_shared()
    }

    /// How long to wait between two beats.
    pub fn pace(&self) -> Duration {
        (self.settings.lease / 4).min(Duration::from_secs(1))
    }

    /// Renews the lease and reads the others'. Returns the nodes that are due to be retired.
    pub async fn beat(&self) -> Result<Vec<String>, towline_store::Error> {
        let Settings { lease, retire_after, .. } = self.settings;
        let renewal = timeout(lease, self.store.renew_lease(&self.node, &self.url, lease)).await;
        let renewal = renewal.unwrap_or(Err(towline_store::Error::Silent));
        let steady = {
            let (mut contact, now) = (self.contact.lock(), Instant::now());
            // A node that was frozen can't tell whether the database was there.
            contact.since = contact.since.filter(|_| renewal.is_ok() && now - contact.last < lease);
            contact.was_broken |= contact.since.is_none();
            renewal?;
            contact.last = now;
            now - *contact.since.get_or_insert(now)
        };
        let rows = timeout(lease, self.read()).await.unwrap_or(Err(towline_store::Error::Silent))?;
        for row in &rows {
            // The database's clock was set back since that node's last renewal, and it would count as up for that long.
            if row.lease_left > lease.as_millis() as i64 {
                self.store.shorten_lease(&row.id, lease).await?;
            }
        }
        // The others may have been without the database too, so only the time that this node has seen counts.
        let is_due = |row: &NodeRow| row.retired_at.is_none() && -row.lease_left >= retire_after.as_millis() as i64;
        Ok(rows.into_iter().filter(is_due).filter(|_| steady >= retire_after.max(lease)).map(|row| row.id).collect())
    }

    /// Gives the lease up, so that the others stop trying at once.
    pub async fn leave(&self) {
        if self.is_shared() && self.outage().is_none() {
            let leaving = self.store.renew_lease(&self.node, &self.url, Duration::ZERO).await;
            leaving.unwrap_or_else(|error| tracing::warn!(%error, "could not give up the lease"));
        }
    }

    /// For how long the database has been away, if it is.
    pub fn outage(&self) -> Option<Duration> {
        let contact = self.contact.lock();
        contact.since.is_none().then(|| contact.last.elapsed())
    }

    async fn read(&self) -> Result<Vec<NodeRow>, towline_store::Error> {
        let mut reading = self.reading.lock().await;
        self.read_holding(&mut reading).await
    }

    async fn read_holding(&self, began: &mut Instant) -> Result<Vec<NodeRow>, towline_store::Error> {
        *began = Instant::now();
        let rows = self.store.nodes().await?;
        // After an outage every lease has run out, and each node gets the time to renew its own.
        let Contact { since, was_broken, .. } = *self.contact.lock();
        let is_lenient = was_broken && since.is_none_or(|since| since.elapsed() < self.settings.lease);
        let member = |row: &NodeRow| {
            let is_recovering = is_lenient && self.is_up(&row.id);
            let state = match row.retired_at {
                Some(_) => NodeState::Retired,
                None if row.lease_left > 0 || row.id == self.node.id || is_recovering => NodeState::Up,
                None => NodeState::Unreachable,
            };
            let started_at = Timestamp::from_millisecond(row.started_at).unwrap_or_default();
            Member { id: row.id.clone(), state, url: row.url.clone(), started_at }
        };
        let members: Vec<_> = rows.iter().map(member).collect();
        self.members.send_if_modified(|known| std::mem::replace(known, members.clone()) != members);
        Ok(rows)
    }

    /// As the database has them now. Calls at the same time share a query.
    pub async fn members(&self) -> Result<Vec<Member>, towline_store::Error> {
        let asked = Instant::now();
        let mut began = self.reading.lock().await;
        if *began <= asked {
            self.read_holding(&mut began).await?;
        }
        Ok(self.members.borrow().clone())
    }

    /// As far as this node knew at its last beat.
    pub fn is_up(&self, node: &str) -> bool {
        node == self.node.id || self.url_of(node).is_some()
    }

    /// The nodes that are not retired and don't hold their lease.
    pub fn unreachable(&self) -> Vec<String> {
        let members = self.members.borrow();
        members.iter().filter(|member| member.state == NodeState::Unreachable).map(|member| member.id.clone()).collect()
    }

    fn url_of(&self, node: &str) -> Option<String> {
        let members = self.members.borrow();
        members
            .iter()
            .find(|member| member.id == node && member.state == NodeState::Up)
            .map(|member| member.url.clone())
    }

    /// Resolves once the node's lease has run out.
    pub fn lost(&self, node: &str) -> impl Future<Output = ()> + Send + use<> {
        let (mut members, node) = (self.members.subscribe(), node.to_owned());
        async move {
            // An error means that the daemon is ending, which is as good.
            members.wait_for(|all| !all.iter().any(|it| it.id == node && it.state == NodeState::Up)).await.ok();
        }
    }
}
