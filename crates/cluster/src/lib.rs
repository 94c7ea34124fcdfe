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
use towline_base::NodeId;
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
    /// How many bytes of each run's log are copied to the database.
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
    #[schema(value_type = String)]
    pub id: NodeId,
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
    /// This is locked while the members are read, and holds the time at which that last began.
    last_read: tokio::sync::Mutex<Instant>,
    http_client: OnceCell<reqwest::Client>,
    /// This is a client apart, since it needs the system's certificates.
    https_client: OnceCell<reqwest::Client>,
    hops: AtomicU64,
}

/// This node's contact with the database.
#[derive(Clone, Copy)]
struct Contact {
    /// The contact has been unbroken since then. This is `None` while it is broken.
    since: Option<Instant>,
    last_renewal: Instant,
    was_broken: bool,
}

fn find_up<'a>(members: &'a [Member], node: &NodeId) -> Option<&'a Member> {
    members.iter().find(|member| member.id == *node && member.state == NodeState::Up)
}

impl Cluster {
    /// Takes the node's lease. `url` is where the others reach it.
    pub async fn join(
        store: Store,
        node: Node,
        settings: Settings,
        url: String,
    ) -> Result<Arc<Self>, towline_store::Error> {
        let now = Instant::now();
        let cluster = Arc::new(Self {
            settings,
            node,
            url,
            store,
            members: watch::Sender::default(),
            contact: Mutex::new(Contact { since: Some(now), last_renewal: now, was_broken: false }),
            last_read: tokio::sync::Mutex::new(now),
            http_client: OnceCell::new(),
            https_client: OnceCell::new(),
            hops: AtomicU64::new(0),
        });
        if cluster.is_shared() {
            cluster.heartbeat().await?;
        }
        Ok(cluster)
    }

    /// This is false on SQLite, where a node is alone and needs no lease.
    pub fn is_shared(&self) -> bool {
        self.store.is_shared()
    }

    /// Returns how long to wait between two beats.
    pub fn heartbeat_interval(&self) -> Duration {
        (self.settings.lease / 4).min(Duration::from_secs(1))
    }

    /// Renews the lease and reads the others'. Returns the nodes that are due to be retired.
    pub async fn heartbeat(&self) -> Result<Vec<NodeId>, towline_store::Error> {
        let Settings { lease, retire_after, .. } = self.settings;
        let in_contact_for = self.renew_lease().await?;
        let rows = timeout(lease, self.read_nodes()).await.map_err(|_| towline_store::Error::Silent)??;
        for row in &rows {
            // The database's clock was set back since that node's last renewal, and it would count as up for that long.
            if row.lease_left > lease.as_millis() as i64 {
                self.store.shorten_lease(&row.id, lease).await?;
            }
        }
        // The others may have been without the database too, so only the time that this node has seen counts.
        if in_contact_for < retire_after.max(lease) {
            return Ok(Vec::new());
        }
        let is_due = |row: &NodeRow| row.retired_at.is_none() && -row.lease_left >= retire_after.as_millis() as i64;
        Ok(rows.into_iter().filter(is_due).map(|row| row.id).collect())
    }

    /// Returns for how long this node's contact with the database has been unbroken.
    async fn renew_lease(&self) -> Result<Duration, towline_store::Error> {
        let lease = self.settings.lease;
        let renewal = timeout(lease, self.store.renew_lease(&self.node, &self.url, lease)).await;
        let renewal = renewal.unwrap_or(Err(towline_store::Error::Silent));

        let mut contact = self.contact.lock();
        let now = Instant::now();
        // A node that was frozen can't tell whether the database was there.
        let was_frozen = now - contact.last_renewal >= lease;
        if renewal.is_err() || was_frozen {
            contact.since = None;
            contact.was_broken = true;
        }
        renewal?;
        contact.last_renewal = now;
        let since = *contact.since.get_or_insert(now);
        Ok(now - since)
    }

    /// Gives the lease up, so that the others stop trying at once.
    pub async fn leave(&self) {
        if !self.is_shared() || self.outage().is_some() {
            return;
        }
        if let Err(error) = self.store.renew_lease(&self.node, &self.url, Duration::ZERO).await {
            tracing::warn!(%error, "could not give up the lease");
        }
    }

    /// Returns for how long the database has been away, if it is.
    pub fn outage(&self) -> Option<Duration> {
        let contact = self.contact.lock();
        match contact.since {
            Some(_) => None,
            None => Some(contact.last_renewal.elapsed()),
        }
    }

    async fn read_nodes(&self) -> Result<Vec<NodeRow>, towline_store::Error> {
        let mut last_read = self.last_read.lock().await;
        self.read_nodes_locked(&mut last_read).await
    }

    /// Reads the nodes, and brings the members up to date.
    async fn read_nodes_locked(&self, last_read: &mut Instant) -> Result<Vec<NodeRow>, towline_store::Error> {
        *last_read = Instant::now();
        let rows = self.store.nodes().await?;
        let contact = *self.contact.lock();
        let is_recovering =
            contact.was_broken && contact.since.is_none_or(|since| since.elapsed() < self.settings.lease);
        let members: Vec<_> = rows.iter().map(|row| self.member(row, is_recovering)).collect();
        self.members.send_if_modified(|known| {
            let has_changed = *known != members;
            *known = members;
            has_changed
        });
        Ok(rows)
    }

    /// After an outage every lease has run out. While the cluster `is_recovering` from one, a node that was up gets the
    /// time to renew its own.
    fn member(&self, row: &NodeRow, is_recovering: bool) -> Member {
        let state = if row.retired_at.is_some() {
            NodeState::Retired
        } else if row.lease_left > 0 || row.id == self.node.id || (is_recovering && self.is_up(&row.id)) {
            NodeState::Up
        } else {
            NodeState::Unreachable
        };
        let started_at = Timestamp::from_millisecond(row.started_at).unwrap_or_default();
        Member { id: row.id.clone(), state, url: row.url.clone(), started_at }
    }

    /// Returns the nodes as the database has them now. Calls at the same time share a query.
    pub async fn members(&self) -> Result<Vec<Member>, towline_store::Error> {
        let asked = Instant::now();
        let mut last_read = self.last_read.lock().await;
        if *last_read <= asked {
            self.read_nodes_locked(&mut last_read).await?;
        }
        Ok(self.members.borrow().clone())
    }

    /// Says whether the node is up, as far as this one knew at its last beat.
    pub fn is_up(&self, node: &NodeId) -> bool {
        *node == self.node.id || self.url_of(node).is_some()
    }

    /// Returns the nodes that are not retired and don't hold their lease.
    pub fn unreachable(&self) -> Vec<NodeId> {
        let members = self.members.borrow();
        members.iter().filter(|member| member.state == NodeState::Unreachable).map(|member| member.id.clone()).collect()
    }

    /// Returns the URL of a node that is up.
    fn url_of(&self, node: &NodeId) -> Option<String> {
        let members = self.members.borrow();
        let member = find_up(&members, node)?;
        Some(member.url.clone())
    }

    /// Resolves once the node's lease has run out.
    pub fn lost(&self, node: &NodeId) -> impl Future<Output = ()> + Send + use<> {
        let mut members = self.members.subscribe();
        let node = node.to_owned();
        async move {
            // An error means that the daemon is ending, which is as good.
            let _ = members.wait_for(|members| find_up(members, &node).is_none()).await;
        }
    }
}
