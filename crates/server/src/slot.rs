//! Counts each open connection against the limits.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::http::StatusCode;
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;
use towline_app::open_files;
use towline_identity::{Access, Connection, Rate, Refusal};

use crate::{Context, Problem, shedding};

/// A connection's place among those that are open. A WebSocket takes it over from the connection that it began as.
pub(crate) struct ConnectionSlot {
    /// The address that the connection came in on.
    pub(crate) local: SocketAddr,
    /// The address that it came from.
    pub(crate) peer: IpAddr,
    /// Whether it counts against the limit of the peer's address.
    counts_against_address: bool,
    /// The connection counts against the key that has used it last.
    key_connection: Mutex<Option<Connection>>,
    rate: Option<Arc<Rate>>,
    context: Arc<Context>,
    _open: TaskTrackerToken,
}

impl ConnectionSlot {
    /// Makes room for a new connection among the `open` ones, or says which limit refuses it.
    pub(crate) fn acquire(
        context: &Arc<Context>,
        open: &TaskTracker,
        peer: IpAddr,
        local: SocketAddr,
    ) -> Result<Self, Problem> {
        let limits = &context.limits;
        if open.len() >= limits.connections {
            let most = limits.connections;
            let detail = format!("the limit of {most} connections is reached; try again, or raise limits.connections");
            return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail));
        }
        if open.len() >= open_files::room_for_connections() {
            return Err(shedding::lack_of_files());
        }

        // A proxy's connections carry many clients' requests, so the limits on one client don't apply.
        let is_proxy = context.app.config.get().edge.trusts(peer);
        let address_limit = if is_proxy { None } else { limits.address_connections };
        let rate_limit = if is_proxy { None } else { limits.connection_rate };
        if let Some(most) = address_limit
            && !context.addresses.try_add_connection(peer, most)
        {
            let detail = format!("this address has {most} connections open (limits.address_connections); close some");
            return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, detail));
        }

        context.app.metrics.connections.inc();
        Ok(Self {
            local,
            peer,
            counts_against_address: address_limit.is_some(),
            key_connection: Mutex::new(None),
            rate: rate_limit.map(|rate| Arc::new(Rate::new(rate, "limits.connection_rate"))),
            context: context.clone(),
            _open: open.token(),
        })
    }

    /// Counts a request, and this connection, against the limits of both the key and the connection.
    pub(crate) fn admit(&self, access: Arc<Access>) -> Result<Arc<Access>, Refusal> {
        access.occupy(&mut self.key_connection.lock())?;
        let access = match &self.rate {
            Some(rate) => access.limited(rate.clone()),
            None => access,
        };
        access.spend()?;
        Ok(access)
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        self.context.app.metrics.connections.dec();
        if self.counts_against_address {
            self.context.addresses.remove_connection(self.peer);
        }
    }
}
