//! The edge and the transports. Every request passes the edge, which turns it into a caller or refuses it; the
//! handlers behind it only translate between HTTP and the app's calls.

mod addresses;
mod agent_hook;
mod attachment;
mod authenticated;
mod body;
mod console;
mod docs;
mod edge;
mod executor;
mod header_text;
mod hops;
mod listener;
mod mcp;
mod oauth;
mod observe;
mod origins;
mod plain_http;
mod problem;
mod rest;
mod session_guard;
mod shedding;
mod sidecar;
mod slot;
mod socket;
mod streaming;
mod typed;
mod wake;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use towline_app::App;

pub use listener::{Listener, ShutdownSteps};
pub use problem::{DRAINING, Problem};
pub use rest::{InputRequest, LogLine, RouteRequest};
pub use sidecar::Sidecar;

/// What every handler can reach.
struct Context {
    app: Arc<App>,
    limits: towline_config::EdgeLimits,
    addresses: addresses::Addresses,
    /// This is cancelled when the readiness probe is to fail.
    unready: CancellationToken,
    /// This is cancelled when only the requests in flight may still finish.
    draining: CancellationToken,
}

type State = axum::extract::State<Arc<Context>>;
