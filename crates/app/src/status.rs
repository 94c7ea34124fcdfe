//! How the daemon and its parts are doing.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use towline_gate::{Caller, Scope};
use towline_gateway::ServerStatus;
use towline_runs::agents::{Agent, AgentState};
use utoipa::ToSchema;

use crate::{App, Error, open_files};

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
    /// The parts that are failing, such as `database`, `open_files`, `node:ID`, `server:git` or `agent:dev`.
    pub degraded: Vec<String>,
    pub version: String,
    pub node: String,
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
    /// What an operator should look at.
    pub warnings: Vec<String>,
    pub servers: Vec<ServerStatus>,
    pub agents: Vec<Agent>,
}

impl App {
    pub async fn status(&self, caller: &Caller) -> Result<Status, Error> {
        let servers = self.servers(caller)?;
        let degraded = self.degraded(&servers).await;
        // A database that fails is among the degraded parts.
        let (approvals, undelivered) =
            (self.gate.pending_count().await.ok(), self.gate.notifications().await.unwrap_or_default());
        let dead = undelivered.iter().filter(|notification| notification.dead).count();
        let dead =
            (dead > 0).then(|| format!("{dead} notifications could not be delivered; see \"towline notifications\""));
        let mut warnings: Vec<_> = self.warnings.lock().values().flatten().cloned().chain(dead).collect();
        let agents = self.agents.list();
        for agent in &agents {
            warnings.extend(self.config().agent_warnings(&agent.id, agent.known, &agent.warnings));
        }
        Ok(Status {
            status: if degraded.is_empty() { Health::Ok } else { Health::Degraded },
            degraded,
            version: env!("CARGO_PKG_VERSION").into(),
            node: self.node.id.clone(),
            pid: std::process::id(),
            config: self.config().path.as_ref().map(|path| path.to_string_lossy().into_owned()),
            started_at: self.started_at,
            connections: self.metrics.connections.get(),
            sessions: self.gateway.session_count(),
            runs: self.runs.live_count(),
            approvals,
            warnings,
            servers,
            agents,
        })
    }

    /// Needs no caller, and so names nothing.
    pub async fn health(&self) -> Health {
        if self.degraded(&self.server_statuses()).await.is_empty() { Health::Ok } else { Health::Degraded }
    }

    /// A node that has lost a shared database is no worse than the others, and serves what it can for a while.
    pub async fn is_ready(&self) -> bool {
        if self.cluster.is_shared() {
            !self.is_cut_off() && !self.gate.keys.is_suspended()
        } else {
            self.store.ping().await.inspect_err(|error| tracing::warn!(%error, "the database does not answer")).is_ok()
        }
    }

    /// Whether the database works. If it doesn't, a warning says why.
    async fn check_database(&self) -> bool {
        // The lease has its own warning for this.
        if self.cluster.outage().is_some() {
            return false;
        }
        let fault = self.store.check_health().await.err();
        self.warn("database health", fault.iter().map(ToString::to_string).collect());
        fault.is_none()
    }

    /// Whether the daemon can open more files. If it can't, a warning says so.
    fn check_open_files(&self) -> bool {
        let shortage = open_files::shortage();
        self.warn("open files", shortage.iter().cloned().collect());
        shortage.is_none()
    }

    pub fn servers(&self, caller: &Caller) -> Result<Vec<ServerStatus>, Error> {
        caller.require(Scope::Read)?;
        Ok(self.server_statuses())
    }

    pub fn server(&self, caller: &Caller, name: &str) -> Result<ServerStatus, Error> {
        caller.require(Scope::Read)?;
        self.gateway.server(name).map(|server| server.status()).ok_or_else(|| self.no_such_server(name))
    }

    /// Replaces the warnings from `source`, and logs those that are new.
    pub(crate) fn warn(&self, source: &str, warnings: std::collections::BTreeSet<String>) {
        let mut all = self.warnings.lock();
        let known = all.remove(source).unwrap_or_default();
        warnings.difference(&known).for_each(|warning| tracing::warn!("{warning}"));
        if !warnings.is_empty() {
            all.insert(source.into(), warnings);
        }
    }

    pub(crate) fn server_statuses(&self) -> Vec<ServerStatus> {
        self.gateway.merge().servers().map(|server| server.status()).collect()
    }

    async fn degraded(&self, servers: &[ServerStatus]) -> Vec<String> {
        let database = (!self.check_database().await).then(|| "database".to_owned());
        let open_files = (!self.check_open_files()).then(|| "open_files".to_owned());
        let servers = servers.iter().filter(|server| !server.healthy).map(|server| format!("server:{}", server.name));
        let agents = self.agents.list().into_iter().filter(|agent| agent.state == AgentState::Error);
        let nodes = self.cluster.unreachable().into_iter().map(|node| format!("node:{node}"));
        database
            .into_iter()
            .chain(open_files)
            .chain(nodes)
            .chain(servers)
            .chain(agents.map(|agent| format!("agent:{}", agent.id)))
            .collect()
    }
}
