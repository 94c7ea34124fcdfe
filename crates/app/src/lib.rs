//! Starts the daemon's services and offers them to the doors. Each call takes the `Caller` as a value and asks the gate,
//! so a door is only a translation between its wire format and these calls.
//!
//! No service knows [`App`]. Each owns its state, and never imports a module from a later group below.

// These depend on no other module here.
mod data;
pub mod draft;
mod live_config;
pub mod open_files;
mod traces;
mod withdrawal;

// Each of these serves one kind of thing.
mod activity;
mod agents;
mod approvals;
mod connections;
mod devices;
mod events;
mod hooks;
mod keys;
mod metrics;
mod pins;
mod proposals;
mod runs;

// These serve MCP, each on top of the one before.
mod builtin;

mod servers;

mod logins;

mod calls;

mod mcp;

mod typed;

// These look after the daemon as a whole.
mod exporter;
mod joining;
mod kinds;
mod nodes;
mod policy;
mod recovery;
mod reload;
mod replay;
mod start;
mod status;

use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;
use towline_agents::{Agents, Messages};
use towline_base::Shutdown;
use towline_cluster::Cluster;
use towline_gate::Gate;
use towline_gateway::Gateway;
use towline_prp::Plans;
use towline_runs::Runs;
use towline_store::Store;
use towline_tasks::Tasks;

pub use activity::ActivityLog;
pub use agents::AgentService;
pub use approvals::Approvals;
pub use data::{DataDir, DataError, LockedDataDir, OwnKey};
pub use devices::{Devices, Pairing, PairingRequest};
pub use events::{Event, EventFeed, Events};
pub use exporter::Exporter;
pub use hooks::{HookAgent, HookAnswer, HookDecision, HookRequest, Hooks};
pub use joining::copy_database;
pub use keys::{CreatedKey, KeyRequest, KeyService, RotationRequest};
pub use live_config::LiveConfig;
pub use logins::Logins;
pub use mcp::{Endpoint, Mcp, Peer};
pub use metrics::{CallRates, Metrics, Period};
pub use nodes::{NodeCall, Nodes};
pub use pins::{ToolChange, ToolPins};
pub use policy::{Policy, PolicyAnswer, PolicyRequest, PolicyText};
pub use reload::{Reloaded, Reloader};
pub use replay::{Change, Replayed, replay};
pub use runs::RunService;
pub use servers::{ListedTool, ServerFault, Servers, ToolList};
pub use start::Options;
pub use status::{Health, Monitor, Status};
pub use traces::{Parent, Span, Traces};
pub use typed::{TypedCall, TypedCalls};

/// The services of a running daemon.
pub struct App {
    pub activity: ActivityLog,
    pub agents: Arc<AgentService>,
    pub approvals: Approvals,
    pub config: Arc<LiveConfig>,
    pub devices: Devices,
    pub events: EventFeed,
    pub exporter: Exporter,
    pub hooks: Arc<Hooks>,
    pub keys: Arc<KeyService>,
    pub logins: Logins,
    pub mcp: Arc<Mcp>,
    pub messages: Arc<Messages>,
    pub metrics: Arc<Metrics>,
    pub monitor: Monitor,
    pub nodes: Arc<Nodes>,
    pub pins: Arc<ToolPins>,
    pub plans: Arc<Plans>,
    pub policy: Policy,
    pub reloader: Arc<Reloader>,
    pub runs: Arc<RunService>,
    pub servers: Arc<Servers>,
    pub tasks: Arc<Tasks>,
    pub traces: Option<Arc<Traces>>,
    pub typed: TypedCalls,
    /// What there is to say of the folders of plans that this start has watched first.
    pub baseline: Option<String>,
    core: Core,
    /// Keeps a shared database's events coming. Calls in flight need that until the very end.
    following_store: AbortOnDropHandle<()>,
}

/// The parts from other crates, on which the services are built.
struct Core {
    store: Store,
    cluster: Arc<Cluster>,
    gate: Arc<Gate>,
    gateway: Arc<Gateway>,
    sign_ins: Arc<logins::SignInKeeper>,
    runs: Arc<Runs>,
    agents: Arc<Agents>,
    shutdown: Shutdown,
}

impl App {
    /// Ends the streams that only wait for notifications, and waits for the calls in flight.
    pub async fn drain(&self) {
        self.core.shutdown.begin();
        self.core.gateway.drain().await;
        self.core.shutdown.wait().await;
    }

    /// Stops every server, which fails the calls that are still in flight, and closes the database. Runs go on.
    pub async fn stop(&self) {
        let core = &self.core;
        self.tasks.stop();
        core.agents.stop();
        tokio::join!(core.gateway.stop(), core.runs.stop());
        core.sign_ins.sign_ins.stop().await;
        self.pins.flush().await;
        core.gate.stop().await;
        self.following_store.abort();
        core.cluster.leave().await;
        core.store.close().await;
        if let Some(traces) = &self.traces {
            traces.stop().await;
        }
    }
}
