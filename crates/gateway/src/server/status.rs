//! How a server is doing.

use serde::{Deserialize, Serialize};
use towline_wire::Object;
use towline_wire::meta::TOWLINE_INFO;
use utoipa::ToSchema;

use super::Server;
use super::pool::SlotState;
use crate::Transport;
use crate::upstream::remote::SIGN_IN;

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
    /// It answers 401, for want of OAuth or of a valid token in its headers.
    pub wants_sign_in: bool,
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
    /// The last such failure.
    pub error: Option<String>,
    /// Seconds for which calls are still refused, while it keeps failing.
    pub retry_after: Option<u64>,
    /// The last 4 KiB of its stderr, without the values of its `env`.
    pub stderr: String,
}

impl Server {
    pub fn status(&self) -> ServerStatus {
        let pools: Vec<_> = self.pools.lock().values().cloned().collect();
        let (mut best, mut pids, mut calls) = (None, Vec::new(), 0);
        for slot in pools.iter().flat_map(|pool| pool.slots()) {
            calls += slot.load();
            best = best.max(Some(match &*slot.state.borrow() {
                SlotState::Ready { connection, pid } if connection.ended().is_none() => {
                    pids.extend(*pid);
                    ServerState::Ready
                }
                SlotState::Starting => ServerState::Starting,
                _ => ServerState::Backoff,
            }));
        }
        pids.sort_unstable();
        let health = self.launcher.health.lock();
        let state = best.unwrap_or(if health.failing { ServerState::Failed } else { ServerState::Idle });
        let implementation = health.hello.as_ref().filter(|hello| hello.info() != TOWLINE_INFO).map(|hello| {
            let info = Object::or_empty(hello.info());
            format!(
                "{:.100} {:.40}",
                info.string("name").unwrap_or_default(),
                info.string("version").unwrap_or_default()
            )
        });
        ServerStatus {
            name: self.name().to_owned(),
            state,
            healthy: state == ServerState::Ready || (state != ServerState::Backoff && !health.failing),
            remote: matches!(self.settings().transport, Transport::Remote(_)),
            wants_sign_in: health.failing && health.last_failure.as_ref().is_some_and(|what| what.starts_with(SIGN_IN)),
            pids,
            calls,
            queued: self.launcher.queue.len(),
            protocol_version: health.hello.as_ref().map(|hello| hello.revision.as_str().to_owned()),
            implementation,
            failures: health.failures,
            error: health.last_failure.as_ref().map(|what| format!("it {what}")),
            retry_after: health.breaker.pause().map(|pause| pause.as_secs() + 1),
            stderr: self.launcher.stderr.tail(),
        }
    }
}
