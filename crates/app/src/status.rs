//! How the daemon and its parts are doing.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use towline_agents::{Agent, AgentState, Agents};
use towline_base::{Error, NodeId, Warnings};
use towline_cluster::Cluster;
use towline_gate::Gate;
use towline_gateway::{Gateway, ServerStatus};
use towline_identity::{Caller, Scope};
use towline_runs::Runs;
use towline_store::Store;
use utoipa::ToSchema;

use crate::{LiveConfig, Metrics, ToolChange, ToolPins, nodes, open_files, pins, servers};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Ok,
    /// Some part is failing, and the rest is served.
    Degraded,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Status {
    pub status: Health,
    /// The parts that are failing, such as `database`, `activity`, `open_files`, `node:ID`, `server:git` or `agent:dev`.
    pub degraded: Vec<String>,
    pub version: String,
    #[schema(value_type = String)]
    pub node: NodeId,
    pub pid: u32,
    /// The config file that it reads.
    pub config: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    /// Open HTTP connections.
    pub connections: i64,
    /// Open MCP sessions.
    pub sessions: usize,
    /// Runs that have not ended.
    pub runs: usize,
    /// Approvals that wait for a decision; null while the database fails.
    pub approvals: Option<i64>,
    #[serde(default)]
    #[schema(required)]
    pub activity: towline_activity::Health,
    /// What an operator should look at.
    pub warnings: Vec<String>,
    pub servers: Vec<ServerStatus>,
    /// The tools that are withheld, and the others that have changed in the last week.
    #[serde(default)]
    #[schema(required)]
    pub tool_changes: Vec<ToolChange>,
    pub agents: Vec<Agent>,
}

pub struct Monitor {
    pub(crate) config: Arc<LiveConfig>,
    pub(crate) store: Store,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) gate: Arc<Gate>,
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) runs: Arc<Runs>,
    pub(crate) agents: Arc<Agents>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) pins: Arc<ToolPins>,
    pub(crate) warnings: Warnings,
    pub(crate) started_at: Timestamp,
}

impl Monitor {
    pub async fn status(&self, caller: &Caller) -> Result<Status, Error> {
        caller.require(Scope::Read)?;
        let config = self.config.get();
        let servers = servers::statuses(&self.gateway);
        let degraded = self.degraded(&servers).await;
        // If either of these fails, the database is among the degraded parts.
        let approvals = self.gate.pending_count().await.ok();
        let undelivered = self.gate.notifier.undelivered().await.unwrap_or_default();

        let mut warnings = self.warnings.list();
        let dead = undelivered.iter().filter(|notification| notification.dead).count();
        if dead > 0 {
            warnings.push(format!("{dead} notifications could not be delivered; see \"towline notifications\""));
        }
        let activity = self.gate.activity.health();
        warnings.extend(activity.warnings());
        let tool_changes = self.pins.changes(caller)?;
        warnings.extend(pins::warnings(&tool_changes));
        let agents = self.agents.list();
        for agent in &agents {
            warnings.extend(config.agent_warnings(&agent.id, agent.known, &agent.warnings));
        }
        Ok(Status {
            status: if degraded.is_empty() { Health::Ok } else { Health::Degraded },
            degraded,
            version: env!("CARGO_PKG_VERSION").into(),
            node: self.cluster.node.id.clone(),
            pid: std::process::id(),
            config: config.path.as_ref().map(|path| path.to_string_lossy().into_owned()),
            started_at: self.started_at,
            connections: self.metrics.connections.get(),
            sessions: self.gateway.session_count(),
            runs: self.runs.live_count(),
            approvals,
            activity,
            warnings,
            servers,
            tool_changes,
            agents,
        })
    }

    /// This needs no caller, and so names nothing.
    pub async fn health(&self) -> Health {
        if self.degraded(&servers::statuses(&self.gateway)).await.is_empty() { Health::Ok } else { Health::Degraded }
    }

    /// A node that has lost a shared database is no worse than the others, and serves what it can for a while.
    pub async fn is_ready(&self) -> bool {
        if self.cluster.is_shared() {
            return !nodes::is_cut_off(&self.cluster) && !self.gate.keys.is_suspended();
        }
        if let Err(error) = self.store.ping().await {
            tracing::warn!(%error, "the database does not answer");
            return false;
        }
        true
    }

    /// Whether the database works. If it doesn't, a warning says why.
    async fn check_database(&self) -> bool {
        // The lease has its own warning for this.
        if self.cluster.outage().is_some() {
            return false;
        }
        let fault = self.store.check_health().await.err();
        self.warnings.set("database health", fault.iter().map(ToString::to_string));
        fault.is_none()
    }

    /// Whether the daemon can open more files. If it can't, a warning says so.
    fn check_open_files(&self) -> bool {
        let shortage = open_files::shortage();
        self.warnings.set("open files", shortage.iter().cloned());
        shortage.is_none()
    }

    /// Names the parts that are failing.
    async fn degraded(&self, servers: &[ServerStatus]) -> Vec<String> {
        let mut parts = Vec::new();
        if !self.check_database().await {
            parts.push("database".to_owned());
        }
        // A database that fails is reported once, though it stops the activity record too.
        if parts.is_empty() && self.gate.activity.health().error.is_some() {
            parts.push("activity".to_owned());
        }
        if !self.check_open_files() {
            parts.push("open_files".to_owned());
        }
        for node in self.cluster.unreachable() {
            parts.push(format!("node:{node}"));
        }
        for server in servers.iter().filter(|server| !server.healthy) {
            parts.push(format!("server:{}", server.name));
        }
        for agent in self.agents.list().iter().filter(|agent| agent.state == AgentState::Error) {
            parts.push(format!("agent:{}", agent.id));
        }
        parts
    }
}
