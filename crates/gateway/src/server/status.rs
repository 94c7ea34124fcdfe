//! How a server is doing.

use serde::{Deserialize, Serialize};
use towline_wire::meta::TOWLINE_INFO;
use towline_wire::{Hello, Object};
use utoipa::ToSchema;

use super::Server;
use super::pool::SlotState;
use crate::{AccountStatus, Transport};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ServerState {
    /// No process runs, and the next call starts one.
    Idle,
    /// It keeps failing, so nothing restarts it until a call comes after a pause.
    Failed,
    /// It died, and is about to be restarted.
    Backoff,
    Starting,
    Ready,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ServerStatus {
    pub name: String,
    /// The best state among its processes.
    pub state: ServerState,
    /// False from a failure until a process has started again.
    pub healthy: bool,
    /// It is reached over HTTP, and so has no pids.
    pub remote: bool,
    /// A person has to sign in to it, or it refuses the token in its headers. `error` says which.
    pub wants_sign_in: bool,
    /// Whether Towline has a sign-in for it. Null for a local server, and for one with an `Authorization` header.
    #[serde(default)]
    #[schema(required)]
    pub signed_in: Option<bool>,
    pub pids: Vec<u32>,
    /// Calls in flight or waiting for a process.
    pub calls: usize,
    /// Calls that wait for their turn under its `concurrency`.
    pub queued: usize,
    /// The MCP revision that it speaks, once it has been started.
    pub protocol_version: Option<String>,
    /// The name and version that it gives itself.
    pub implementation: Option<String>,
    /// How often it has died or failed to start.
    pub failures: u64,
    /// Why it wants sign-in, or else its last failure.
    pub error: Option<String>,
    /// Seconds for which calls are still refused, while it keeps failing.
    pub retry_after: Option<u64>,
    /// The last 4 KiB of its stderr, without the values of its `env`.
    pub stderr: String,
}

impl Server {
    pub fn status(&self) -> ServerStatus {
        let pools: Vec<_> = self.pools.lock().values().cloned().collect();
        let mut best_state = None;
        let mut pids = Vec::new();
        let mut calls = 0;
        for slot in pools.iter().flat_map(|pool| pool.slots()) {
            calls += slot.load();
            let state = match &*slot.state.borrow() {
                SlotState::Ready { connection, pid } if connection.ended().is_none() => {
                    pids.extend(*pid);
                    ServerState::Ready
                }
                SlotState::Starting => ServerState::Starting,
                _ => ServerState::Backoff,
            };
            best_state = best_state.max(Some(state));
        }
        pids.sort_unstable();

        let health = self.launcher.health.lock();
        let state = match best_state {
            Some(state) => state,
            None if health.failing => ServerState::Failed,
            None => ServerState::Idle,
        };
        let account = self.launcher.account.as_ref().map(|account| account.status());
        let signed_in = account.as_ref().map(|account| account.signed_in);
        let AccountStatus { need, works_in_part, .. } = account.unwrap_or_default();
        let healthy = match state {
            _ if need.is_some() && !works_in_part => false,
            ServerState::Ready => true,
            ServerState::Backoff => false,
            _ => !health.failing,
        };
        let last_failure = health.last_failure.as_ref();
        ServerStatus {
            name: self.name().to_owned(),
            state,
            healthy,
            remote: matches!(self.settings().transport, Transport::Remote(_)),
            wants_sign_in: need.is_some() || (health.failing && last_failure.is_some_and(|last| last.wants_sign_in)),
            signed_in,
            pids,
            calls,
            queued: self.launcher.queue.len(),
            protocol_version: health.hello.as_ref().map(|hello| hello.revision.as_str().to_owned()),
            implementation: health.hello.as_ref().and_then(implementation),
            failures: health.failures,
            error: need.as_ref().or(last_failure.map(|failure| &failure.what)).map(|what| format!("it {what}")),
            retry_after: health.breaker.pause().map(|pause| pause.as_secs() + 1),
            stderr: self.launcher.stderr.tail(),
        }
    }
}

/// Returns the name and version that a server gave itself. One that gave none has Towline's in its `Hello`.
fn implementation(hello: &Hello) -> Option<String> {
    if hello.info() == TOWLINE_INFO {
        return None;
    }
    let info = Object::or_empty(hello.info());
    let name = info.string("name").unwrap_or_default();
    let version = info.string("version").unwrap_or_default();
    Some(format!("{name:.100} {version:.40}"))
}
