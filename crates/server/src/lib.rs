//! The edge and the transports. Every request passes the edge, which turns it into a caller or refuses it; the
//! handlers behind it only translate between HTTP and the app's calls.

mod addresses;
mod agent_hook;
mod body;
mod console;
mod docs;
mod edge;
mod executor;
mod hops;
mod listener;
mod mcp;
mod oauth;
mod observe;
mod origins;
mod plain;
mod problem;
mod rest;
mod shedding;
mod sidecar;
mod socket;
mod streaming;
mod tied;
mod typed;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use towline_app::App;

pub use listener::{Listener, Shutdown};
pub use problem::{DRAINING, Problem};
pub use rest::{InputRequest, LogLine, RouteRequest};
pub use sidecar::Sidecar;

/// What every handler can reach.
struct Context {
    app: Arc<App>,
    limits: towline_app::config::EdgeLimits,
    addresses: addresses::Addresses,
    /// Two of the steps of a `Shutdown`.
    unready: CancellationToken,
    draining: CancellationToken,
}

type State = axum::extract::State<Arc<Context>>;
