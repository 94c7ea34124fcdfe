//! What the gateway is configured with.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use towline_keeper::Program;

#[derive(Clone)]
pub struct Settings {
    pub servers: BTreeMap<String, ServerSettings>,
    pub limits: Limits,
}

#[derive(Clone, PartialEq, Eq)]
pub struct ServerSettings {
    pub program: Program,
    pub isolation: Isolation,
    pub protocol: Protocol,
    /// The most processes that share the calls of one pool.
    pub pool: usize,
    /// How long a call may go without a reply or progress.
    pub timeout: Duration,
    pub start_timeout: Duration,
    /// How long an unused process lives; `None` for ever.
    pub idle_timeout: Option<Duration>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Isolation {
    #[default]
    Shared,
    /// A pool for each session, or for each key where there is no session.
    Client,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    #[default]
    Auto,
    Legacy,
    Modern,
}

#[derive(Debug, Clone)]
pub struct Limits {
    /// Bytes.
    pub message: usize,
    pub sessions: usize,
    /// Also how long a call waits for a client to answer a question.
    pub session_idle: Duration,
    /// For each server.
    pub processes: usize,
    /// In flight on one process.
    pub calls: usize,
    /// Between SIGTERM and SIGKILL.
    pub grace: Duration,
}
