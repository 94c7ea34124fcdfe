//! The shape of the config file, with its defaults.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use towline_gateway::{Isolation, Protocol, ServerSettings};
use towline_keeper::Program;

use super::values::{
    Database, EnvName, EnvValue, Host, InheritEnv, Lifetime, Listen, LogFormat, LogLevel, Name, Origin, Size, Time,
};
use super::{Config, Edge};

const MINUTE: Duration = Duration::from_secs(60);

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
    grace: Option<Time>,
    drain: Option<Time>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Server {
    command: String,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<EnvName, EnvValue>,
    #[serde(default)]
    inherit_env: InheritEnv,
    cwd: Option<PathBuf>,
    user: Option<String>,
    #[serde(default)]
    isolation: Isolation,
    #[serde(default)]
    protocol: Protocol,
    pool: Option<NonZeroUsize>,
    timeout: Option<Time>,
    start_timeout: Option<Time>,
    idle_timeout: Option<Lifetime>,
}

pub(super) fn default_server(program: Program) -> ServerSettings {
    ServerSettings {
        program,
        isolation: Isolation::default(),
        protocol: Protocol::default(),
        pool: 1,
        timeout: 5 * MINUTE,
        start_timeout: MINUTE,
        idle_timeout: Some(30 * MINUTE),
    }
}

fn count(given: Option<NonZeroUsize>, default: usize) -> usize {
    given.map_or(default, NonZeroUsize::get)
}

fn time(given: Option<Time>, default: Duration) -> Duration {
    given.map_or(default, |time| time.0)
}

/// A path from the file: `~/` is the home folder, and a relative one starts at `base`.
fn resolve(base: &Path, path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path).components().collect(),
    }
}

impl Server {
    fn into_settings(self, base: &Path) -> ServerSettings {
        let command = match self.command.contains('/') {
            true => resolve(base, self.command.as_ref()).to_string_lossy().into_owned(),
            false => self.command,
        };
        let defaults = default_server(Program {
            command,
            args: self.args,
            env: self.env.into_iter().map(|(name, value)| (name.0, value.0)).collect(),
            inherit: self.inherit_env.0,
            cwd: Some(resolve(base, &self.cwd.unwrap_or_default())),
            user: self.user,
        });
        ServerSettings {
            isolation: self.isolation,
            protocol: self.protocol,
            pool: count(self.pool, defaults.pool),
            timeout: time(self.timeout, defaults.timeout),
            start_timeout: time(self.start_timeout, defaults.start_timeout),
            idle_timeout: self.idle_timeout.map_or(defaults.idle_timeout, |lifetime| lifetime.0),
            ..defaults
        }
    }
}

impl File {
    /// `path` is absolute.
    pub(super) fn into_config(self, path: Option<PathBuf>) -> Config {
        let limits = self.limits;
        let base = path.as_deref().and_then(Path::parent).unwrap_or(Path::new("/"));
        let message = limits.message.map_or(32 << 20, |size| usize::try_from(size.0).unwrap_or(usize::MAX));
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
                    grace: time(limits.grace, Duration::from_secs(5)),
                },
            },
            database: self.database.map(|database| database.0),
            rate: limits.rate.unwrap_or(const { NonZeroU32::new(5_000).unwrap() }),
            path,
        }
    }
}
