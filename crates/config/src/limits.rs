//! The table `[limits]`.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use serde::Deserialize;

use crate::EdgeLimits;
use crate::values::{Size, Time, nonzero_u32, nonzero_usize};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    /// The largest message, in either direction. An agent that writes a longer line fails. Large messages have no bound
    /// together, so the worst case for memory is `connections` times `message`.
    message: Size,
    /// The most open HTTP connections. Towline also keeps a quarter of the system's limit on open files free, up to
    /// 8,192 files, so a limit of 1,024 files allows 768 connections.
    connections: NonZeroUsize,
    /// The most open connections of one API key.
    ///
    /// Default: no limit
    key_connections: Option<NonZeroU32>,
    /// The most open connections from one IP address.
    ///
    /// Default: no limit
    address_connections: Option<NonZeroU32>,
    /// The most requests a second on one connection.
    ///
    /// Default: no limit
    connection_rate: Option<NonZeroU32>,
    /// The most requests a second without a valid API key from one IP address.
    refusals: NonZeroU32,
    /// How long a connection may take to send the headers of its first request. It is also how far a request's body may
    /// fall behind a pace of 1 KiB a second.
    stall: Time,
    /// At shutdown, how long the readiness check fails before requests are refused. This gives a load balancer time to
    /// notice.
    drain_delay: Option<Time>,
    /// The most open MCP sessions.
    sessions: NonZeroUsize,
    /// How long an MCP session lives with no client connected. It is also how long a client may take to answer a
    /// server's question.
    session_idle: Time,
    /// The most processes of one server, or the most sessions with one remote server.
    processes: NonZeroUsize,
    /// The most calls in flight on one process of a server.
    calls: NonZeroUsize,
    /// The most requests a second for one API key. A key can carry a lower limit of its own.
    rate: NonZeroU32,
    /// The most runs that are live at once, including those of agents.
    runs: NonZeroUsize,
    /// The largest log of one run, including its input. A run that goes beyond it fails.
    run_log: Size,
    /// How long finished runs, messages, approvals and tasks are kept.
    keep_runs_for: Time,
    /// How large the logs of runs may be together. The oldest are deleted first.
    keep_runs_size: Size,
    /// The most pending approvals of one API key.
    pub(crate) approvals: NonZeroU32,
    /// The most messages that one agent has to work on.
    pub(crate) messages: NonZeroUsize,
    /// The most tasks that are at work at once on one node. The others wait in the state `queued`.
    pub(crate) tasks: NonZeroUsize,
    /// How long a process gets to end after SIGTERM, before it is sent SIGKILL.
    grace: Time,
    /// How long calls in flight get to finish at shutdown, or when a reload changes or removes their server.
    drain: Time,
    /// How long a list at `/mcp`, such as that of the tools, waits for one more server to answer.
    list_wait: Time,
    /// How large the cached results of all servers may be together. The least used go first.
    cache: Size,
    /// The time between two pings on a WebSocket.
    ping: Time,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message: Size::mebibytes(32),
            connections: nonzero_usize(10_000),
            key_connections: None,
            address_connections: None,
            connection_rate: None,
            refusals: nonzero_u32(20),
            stall: Time::seconds(30),
            drain_delay: None,
            sessions: nonzero_usize(10_000),
            session_idle: Time::minutes(30),
            processes: nonzero_usize(32),
            calls: nonzero_usize(10_000),
            rate: nonzero_u32(5_000),
            runs: nonzero_usize(256),
            run_log: Size::gibibytes(1),
            keep_runs_for: Time::days(30),
            keep_runs_size: Size::gibibytes(10),
            approvals: nonzero_u32(100),
            messages: nonzero_usize(1000),
            tasks: nonzero_usize(8),
            grace: Time::seconds(5),
            drain: Time::seconds(10),
            list_wait: Time::seconds(3),
            cache: Size::mebibytes(64),
            ping: Time::seconds(20),
        }
    }
}

impl Limits {
    fn message_bytes(&self) -> usize {
        usize::try_from(self.message.0).unwrap_or(usize::MAX)
    }

    pub(crate) fn for_edge(&self) -> EdgeLimits {
        EdgeLimits {
            message: self.message_bytes(),
            connections: self.connections.get(),
            address_connections: self.address_connections,
            connection_rate: self.connection_rate,
            refusals: self.refusals,
            stall: self.stall.0,
            ping: self.ping.0,
            drain_delay: self.drain_delay.map_or(Duration::ZERO, |time| time.0),
        }
    }

    pub(crate) fn for_gateway(&self) -> towline_gateway::Limits {
        towline_gateway::Limits {
            message: self.message_bytes(),
            sessions: self.sessions.get(),
            session_idle: self.session_idle.0,
            processes: self.processes.get(),
            calls: self.calls.get(),
            grace: self.grace.0,
            drain: self.drain.0,
            list_wait: self.list_wait.0,
            cache: self.cache.0,
        }
    }

    pub(crate) fn for_runs(&self, runners: BTreeMap<String, towline_runs::Runner>) -> towline_runs::Settings {
        towline_runs::Settings {
            runners,
            max_live: self.runs.get(),
            max_log: self.run_log.0,
            grace: self.grace.0,
            keep_for: self.keep_runs_for.0,
            keep_bytes: self.keep_runs_size.0,
        }
    }

    pub(crate) fn for_each_key(&self) -> towline_identity::Allowance {
        towline_identity::Allowance { rate: self.rate, connections: self.key_connections }
    }
}
