//! Who a request is from on the network, and the limits on one address.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::num::NonZeroU32;

use axum::http::{HeaderMap, HeaderName};
use parking_lot::Mutex;
use towline_app::App;
use towline_identity::{Rate, Refusal};

static FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// How many addresses' refusals are counted. Beyond it all start afresh.
const MAX_TRACKED: usize = 10_000;

/// The nearest address that is not a trusted proxy's. What lies beyond it is the client's own claim.
pub(crate) fn client(app: &App, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
    let lines = headers.get_all(&FORWARDED_FOR).iter().rev();
    let hops = lines.flat_map(|line| line.to_str().unwrap_or_default().rsplit(','));
    let mut nearest = peer;
    for hop in hops {
        if !app.config.get().edge.trusts(nearest) {
            break;
        }
        let Some(address) = parse_hop(hop.trim()) else { break };
        nearest = address.to_canonical();
    }
    nearest
}

/// Some proxies add the client's port to its address.
fn parse_hop(hop: &str) -> Option<IpAddr> {
    match hop.parse::<SocketAddr>() {
        Ok(with_port) => Some(with_port.ip()),
        Err(_) => hop.parse().ok(),
    }
}

/// What the limits count as one address. With IPv6, one machine commonly has a whole /64.
fn network(address: IpAddr) -> IpAddr {
    const PREFIX_MASK: u128 = u128::MAX << 64;
    match address {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & PREFIX_MASK).into(),
        IpAddr::V4(_) => address,
    }
}

#[derive(Default)]
pub(crate) struct Addresses {
    connections: Mutex<HashMap<IpAddr, u32>>,
    refusals: Mutex<HashMap<IpAddr, Rate>>,
}

impl Addresses {
    /// Counts a connection, unless its address has `limit` already.
    pub(crate) fn try_add_connection(&self, address: IpAddr, limit: NonZeroU32) -> bool {
        let mut connections = self.connections.lock();
        let count = connections.entry(network(address)).or_default();
        if *count >= limit.get() {
            return false;
        }
        *count += 1;
        true
    }

    pub(crate) fn remove_connection(&self, address: IpAddr) {
        let network = network(address);
        let mut connections = self.connections.lock();
        let Some(count) = connections.get_mut(&network) else { return };
        *count -= 1;
        if *count == 0 {
            connections.remove(&network);
        }
    }

    /// Counts a request with no valid key, and fails if its address sends too many. A request with a valid key is never
    /// held back by this.
    pub(crate) fn count_refusal(&self, address: IpAddr, rate: NonZeroU32) -> Result<(), Refusal> {
        let mut refusals = self.refusals.lock();
        if refusals.len() >= MAX_TRACKED {
            refusals.clear();
        }
        if address.is_loopback() {
            return Ok(());
        }
        let new_limit = || Rate::new(rate, "limits.refusals, on those with no valid key");
        refusals.entry(network(address)).or_insert_with(new_limit).spend()
    }
}
