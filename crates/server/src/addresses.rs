//! Who a request is from on the network, and the limits on one address.

use std::collections::HashMap;
use std::net::IpAddr;
use std::num::NonZeroU32;

use axum::http::HeaderMap;
use parking_lot::Mutex;
use towline_app::config::Edge;
use towline_gate::{Rate, Refusal};

/// How many addresses' refusals are counted. Beyond it all start afresh.
const TRACKED: usize = 10_000;

/// The nearest address that is not a trusted proxy's. What lies beyond it is the client's own claim.
pub(crate) fn client(edge: &Edge, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
    let lines = headers.get_all("x-forwarded-for").iter().rev();
    let mut hops = lines.flat_map(|line| line.to_str().unwrap_or_default().rsplit(',')).map(str::trim);
    let parse = |hop: &str| hop.parse().ok().or_else(|| hop.parse().ok().map(|it: std::net::SocketAddr| it.ip()));
    let mut nearest = peer;
    while let Some(next) = edge.trusts(nearest).then(|| parse(hops.next()?)).flatten() {
        nearest = IpAddr::to_canonical(&next);
    }
    nearest
}

/// One machine commonly has a whole /64.
fn network(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) => std::net::Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[derive(Default)]
pub(crate) struct Addresses {
    connections: Mutex<HashMap<IpAddr, u32>>,
    refusals: Mutex<HashMap<IpAddr, Rate>>,
}

impl Addresses {
    /// Counts a connection, unless its address has `limit` already.
    pub(crate) fn enter(&self, address: IpAddr, limit: NonZeroU32) -> bool {
        let mut connections = self.connections.lock();
        let count = connections.entry(network(address)).or_default();
        (*count < limit.get()).then(|| *count += 1).is_some()
    }

    pub(crate) fn leave(&self, address: IpAddr) {
        let (mut connections, network) = (self.connections.lock(), network(address));
        match connections.get_mut(&network) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(connections.remove(&network)),
        }
    }

    /// Counts a request with no valid key. One with a valid key is never held back by this.
    pub(crate) fn refuse(&self, address: IpAddr, rate: NonZeroU32) -> Result<(), Refusal> {
        let mut refusals = self.refusals.lock();
        if refusals.len() >= TRACKED {
            refusals.clear();
        }
        let limit = || Rate::new(rate, "limits.refusals, on those with no valid key");
        if address.is_loopback() { Ok(()) } else { refusals.entry(network(address)).or_insert_with(limit).spend() }
    }
}
