//! The shape of the config file, with its defaults.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use super::approvals::{Approvals, Notify};
use super::programs::{Runner, Server};
use super::values::{Database, Host, Listen, LogFormat, LogLevel, Name, Origin, Size, Time};
use super::{Config, Edge};

pub(super) const MINUTE: Duration = Duration::from_secs(60);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct File {
    listen: Listen,
    public_url: Option<Origin>,
    allowed_hosts: Vec<Host>,
    allowed_origins: Vec<Origin>,
    database: Option<Database>,
    log: Log,
    limits: Limits,
    servers: BTreeMap<Name, Server>,
    runners: BTreeMap<Name, Runner>,
    rules: Vec<towline_gate::Rule>,
    approvals: Approvals,
    notify: Vec<Notify>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Log {
    level: LogLevel,
    format: LogFormat,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Limits {
    message: Option<Size>,
    connections: Option<NonZeroUsize>,
    sessions: Option<NonZeroUsize>,
    session_idle: Option<Time>,
    processes: Option<NonZeroUsize>,
    calls: Option<NonZeroUsize>,
    rate: Option<NonZeroU32>,
    runs: Option<NonZeroUsize>,
    run_log: Option<Size>,
    keep_runs_for: Option<Time>,
    keep_runs_size: Option<Size>,
    approvals: Option<NonZeroU32>,
    grace: Option<Time>,
    drain: Option<Time>,
}

pub(super) fn count(given: Option<NonZeroUsize>, default: usize) -> usize {
    given.map_or(default, NonZeroUsize::get)
}

pub(super) fn time(given: Option<Time>, default: Duration) -> Duration {
    given.map_or(default, |time| time.0)
}

impl File {
    /// `path` is absolute.
    pub(super) fn into_config(self, path: Option<PathBuf>) -> Config {
        let limits = self.limits;
        let base = path.as_deref().and_then(Path::parent).unwrap_or(Path::new("/"));
        let message = limits.message.map_or(32 << 20, |size| usize::try_from(size.0).unwrap_or(usize::MAX));
        let grace = time(limits.grace, Duration::from_secs(5));
        Config {
            listen: self.listen.0,
            edge: Edge {
                public_url: self.public_url,
                allowed_hosts: self.allowed_hosts.into_iter().map(|host| host.0).collect(),
                allowed_origins: self.allowed_origins,
                max_message: message,
                max_connections: count(limits.connections, 10_000),
            },
            log_level: self.log.level,
            log_format: self.log.format,
            drain: time(limits.drain, Duration::from_secs(10)),
            gateway: towline_gateway::Settings {
                servers: self.servers.into_iter().map(|(name, server)| (name.0, server.into_settings(base))).collect(),
                limits: towline_gateway::Limits {
                    message,
                    sessions: count(limits.sessions, 10_000),
                    session_idle: time(limits.session_idle, 30 * MINUTE),
                    processes: count(limits.processes, 32),
                    calls: count(limits.calls, 10_000),
                    grace,
                },
            },
            runs: towline_runs::Settings {
                runners: self.runners.into_iter().map(|(name, runner)| (name.0, runner.into_settings(base))).collect(),
                max_live: count(limits.runs, 256),
                max_log: limits.run_log.map_or(1 << 30, |size| size.0),
                grace,
                keep_for: time(limits.keep_runs_for, 30 * 24 * 60 * MINUTE),
                keep_bytes: limits.keep_runs_size.map_or(10 << 30, |size| size.0),
            },
            database: self.database.map(|database| database.0),
            gate: towline_gate::Settings {
                rate: limits.rate.unwrap_or(const { NonZeroU32::new(5_000).unwrap() }),
                rules: towline_gate::Rules::new(self.rules).into(),
                expire: time(self.approvals.expire, 24 * 60 * MINUTE),
                max_pending: limits.approvals.map_or(100, NonZeroU32::get),
                notify: self.notify.into_iter().map(Into::into).collect(),
            },
            hold: time(self.approvals.hold, Duration::from_secs(50)),
            proposals: self.approvals.into_proposals(base),
            path,
        }
    }
}
