//! The shape of the config file, with its defaults.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroUsize};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use toml::de::{DeTable, DeValue};
use towline_gateway::{Exposure, ServerSettings};

use super::agents::{Agent, AgentName};
use super::approvals::{Approvals, Notify};
use super::bridge::{Bridge, MessageType};
use super::cluster::Cluster;
use super::expand::{self, Lookup};
use super::jwt::Jwt;
use super::programs::{Runner, resolve};
use super::prps::Prps;
use super::servers::Server;
use super::tls::Tls;
use super::traces::Traces;
use super::values::{Database, Host, HttpUrl, Listen, LogFormat, LogLevel, Name, Network, Origin, Paths, Size, Time};
use super::{Config, ConfigError, Edge, EdgeLimits, Sources};

pub(super) const MINUTE: Duration = Duration::from_secs(60);

/// The keys of `File` that are not tables.
const TOP_KEYS: [&str; 8] = [
    "listen",
    "public_url",
    "allowed_hosts",
    "allowed_origins",
    "trusted_proxies",
    "database",
    "advertise",
    "mcp_config",
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct File {
    listen: Listen,
    public_url: Option<Origin>,
    allowed_hosts: Vec<Host>,
    allowed_origins: Vec<Origin>,
    trusted_proxies: Vec<Network>,
    tls: Option<Tls>,
    jwt: Jwt,
    traces: Traces,
    database: Option<Database>,
    advertise: Option<HttpUrl>,
    cluster: Cluster,
    log: Log,
    limits: Limits,
    mcp_config: Paths,
    servers: BTreeMap<Name, Server>,
    /// The names of all servers, with those that are not enabled.
    #[serde(skip)]
    declared: BTreeSet<String>,
    bridge: BTreeMap<MessageType, Bridge>,
    runners: BTreeMap<Name, Runner>,
    agents: BTreeMap<AgentName, Agent>,
    rules: Vec<towline_gate::Rule>,
    approvals: Approvals,
    notify: Vec<Notify>,
    prps: Prps,
}

/// The keys that can't change while the daemon runs.
#[derive(Clone)]
pub(super) struct Fixed {
    listen: SocketAddr,
    database: Option<String>,
    cluster: towline_cluster::Settings,
    log: Log,
    limits: Limits,
    has_tls: bool,
    pub(super) traces: Option<crate::traces::Settings>,
}

impl Fixed {
    pub(super) fn changed(&self, other: &Self) -> impl Iterator<Item = &'static str> + use<> {
        let keys = [
            ("listen", self.listen != other.listen),
            ("database", self.database != other.database),
            ("advertise or [cluster]", self.cluster != other.cluster),
            ("whether there is [tls]", self.has_tls != other.has_tls),
            ("[traces]", self.traces != other.traces),
            ("[log]", self.log != other.log),
            ("[limits]", self.limits != other.limits),
        ];
        keys.into_iter().filter(|(_, changed)| *changed).map(|(key, _)| key)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Log {
    level: LogLevel,
    format: LogFormat,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Limits {
    message: Option<Size>,
    connections: Option<NonZeroUsize>,
    key_connections: Option<NonZeroU32>,
    address_connections: Option<NonZeroU32>,
    connection_rate: Option<NonZeroU32>,
    refusals: Option<NonZeroU32>,
    stall: Option<Time>,
    drain_delay: Option<Time>,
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
    messages: Option<NonZeroUsize>,
    grace: Option<Time>,
    drain: Option<Time>,
    list_wait: Option<Time>,
    cache: Option<Size>,
    ping: Option<Time>,
}

pub(super) fn count(given: Option<NonZeroUsize>, default: usize) -> usize {
    given.map_or(default, NonZeroUsize::get)
}

pub(super) fn time(given: Option<Time>, default: Duration) -> Duration {
    given.map_or(default, |time| time.0)
}

/// The settings of the one server in `text`; `None` when it is not enabled.
pub(super) fn read_server(
    text: &str,
    name: &str,
    base: &Path,
    variable: Lookup,
) -> Result<Option<(ServerSettings, Exposure)>, String> {
    let server = File::parse(text, variable).map_err(|(_, problem)| problem)?.servers.into_values().next();
    server.map(|server| server.into_settings(name, base).map_err(|error| error.to_string())).transpose()
}

/// Only the rules in `text`. The error is where the fault stands, and what it is.
pub(super) fn read_rules(text: &str, variable: Lookup) -> Result<towline_gate::Rules, (Option<Range<usize>>, String)> {
    let located = |error: toml::de::Error| (error.span(), error.message().to_owned());
    let mut table = DeTable::parse(text).map_err(located)?;
    let all = std::mem::take(table.get_mut());
    *table.get_mut() = all.into_iter().filter(|(key, _)| key.get_ref() == "rules").collect();
    expand::table(table.get_mut(), variable).map_err(|(span, problem)| (Some(span), problem))?;
    let file = File::deserialize(toml::de::Deserializer::from(table)).map_err(located)?;
    Ok(towline_gate::Rules::new(file.rules))
}

/// The variables that the rules in `text` name, with their values.
pub(super) fn rule_variables(text: &str, variable: Lookup) -> BTreeMap<String, Option<String>> {
    let found = RefCell::new(BTreeMap::new());
    if let Ok(table) = DeTable::parse(text)
        && let Some(rules) = table.get_ref().get("rules")
    {
        expand::look_up_all(rules.get_ref(), &|name| {
            found.borrow_mut().insert(name.to_owned(), variable(name)).flatten()
        });
    }
    found.into_inner()
}

impl File {
    /// The error is where the fault stands, and what it is.
    pub(super) fn parse(text: &str, variable: Lookup) -> Result<Self, (Option<Range<usize>>, String)> {
        let located = |error: toml::de::Error| {
            // A line that is added at the end of the file lands in its last table.
            let stray = TOP_KEYS.iter().find(|key| error.message().starts_with(&format!("unknown field `{key}`")));
            let advice = stray.map(|key| format!("`{key}` belongs at the top of the file, before the first [table]"));
            (error.span(), advice.unwrap_or_else(|| error.message().to_owned()))
        };
        let (mut table, mut declared) = (DeTable::parse(text).map_err(located)?, BTreeSet::new());
        // A server that is not enabled is not read any further, so its variables need not be set. They are still its own.
        if let Some(DeValue::Table(servers)) = table.get_mut().get_mut("servers").map(toml::Spanned::get_mut) {
            declared.extend(servers.keys().map(|name| name.get_ref().to_string()));
            let is_enabled =
                |server: &DeValue| server.get("enabled").and_then(|it| it.get_ref().as_bool()) != Some(false);
            for (_, server) in servers.iter_mut().filter(|(_, server)| !is_enabled(server.get_ref())) {
                expand::look_up_all(server.get_ref(), variable);
            }
            *servers = std::mem::take(servers).into_iter().filter(|(_, server)| is_enabled(server.get_ref())).collect();
        }
        expand::table(table.get_mut(), variable).map_err(|(span, problem)| (Some(span), problem))?;
        Ok(Self { declared, ..Self::deserialize(toml::de::Deserializer::from(table)).map_err(located)? })
    }

    /// The other files that it names and that hold secrets or commands, as they are written.
    pub(super) fn private_files(&self) -> Vec<PathBuf> {
        let env_files = self.servers.values().filter_map(Server::env_file);
        self.mcp_config.0.iter().chain(env_files).chain(self.tls.iter().map(|tls| &tls.key)).cloned().collect()
    }

    /// `path` is absolute. The clients' config files that it names are returned too.
    pub(super) fn into_config(
        self,
        path: Option<PathBuf>,
        sources: Sources,
        digest: String,
        variable: Lookup,
    ) -> Result<(Config, Vec<PathBuf>), ConfigError> {
        let limits = self.limits;
        let base = path.as_deref().and_then(Path::parent).unwrap_or(Path::new("/"));
        let message = limits.message.map_or(32 << 20, |size| usize::try_from(size.0).unwrap_or(usize::MAX));
        let grace = time(limits.grace, Duration::from_secs(5));
        let database = self.database.map(|database| database.0);
        let cluster = self.cluster.into_settings(self.advertise);
        let server = |(Name(name), server): (_, Server)| Ok((name.clone(), server.into_settings(&name, base)?));
        let mapping = |(MessageType(name), bridge): (_, Bridge)| (name.clone(), bridge.into_mapping(&name).into());
        let mcp_configs = self.mcp_config.0.iter().map(|path| resolve(base, path)).collect();
        let is_enabled = |name: &String| self.servers.keys().any(|enabled| enabled.0 == *name);
        let disabled = self.declared.iter().filter(|name| !is_enabled(name)).cloned().collect();
        let mut runners: BTreeMap<_, _> =
            self.runners.into_iter().map(|(name, runner)| (name.0, runner.into_settings(base))).collect();
        runners.entry(towline_runs::DEFAULT_RUNNER.into()).or_insert_with(towline_runs::Runner::built_in);
        let agent_reach = self.agents.iter().map(|(name, agent)| (name.0.clone(), agent.reach())).collect();
        let config = Config {
            sources,
            digest,
            fixed: Fixed {
                listen: self.listen.0,
                database: database.clone(),
                cluster: cluster.clone(),
                log: self.log,
                limits,
                has_tls: self.tls.is_some(),
                traces: self.traces.into_settings(variable),
            },
            disabled,
            declared: self.declared,
            reserved_variables: BTreeSet::new(),
            rule_source: Default::default(),
            notes: Vec::new(),
            bridge: self.bridge.into_iter().map(mapping).collect(),
            listen: self.listen.0,
            edge: Edge {
                public_url: self.public_url,
                allowed_hosts: self.allowed_hosts.into_iter().map(|host| host.0).collect(),
                allowed_origins: self.allowed_origins,
                trusted_proxies: self.trusted_proxies.into_iter().map(|network| network.0).collect(),
                tls: self.tls.map(|tls| tls.load(base)).transpose()?,
                limits: EdgeLimits {
                    message,
                    connections: count(limits.connections, 10_000),
                    address_connections: limits.address_connections,
                    connection_rate: limits.connection_rate,
                    refusals: limits.refusals.unwrap_or(const { NonZeroU32::new(20).unwrap() }),
                    stall: time(limits.stall, Duration::from_secs(30)),
                    ping: time(limits.ping, Duration::from_secs(20)),
                    drain_delay: time(limits.drain_delay, Duration::ZERO),
                },
            },
            log_level: self.log.level,
            log_format: self.log.format,
            gateway: towline_gateway::Settings {
                servers: self.servers.into_iter().map(server).collect::<Result<_, ConfigError>>()?,
                limits: towline_gateway::Limits {
                    message,
                    sessions: count(limits.sessions, 10_000),
                    session_idle: time(limits.session_idle, 30 * MINUTE),
                    processes: count(limits.processes, 32),
                    calls: count(limits.calls, 10_000),
                    grace,
                    drain: time(limits.drain, Duration::from_secs(10)),
                    list_wait: time(limits.list_wait, Duration::from_secs(3)),
                    cache: limits.cache.map_or(64 << 20, |size| size.0),
                },
            },
            runs: towline_runs::Settings {
                runners,
                max_live: count(limits.runs, 256),
                max_message: message,
                max_log: limits.run_log.map_or(1 << 30, |size| size.0),
                grace,
                keep_for: time(limits.keep_runs_for, 30 * 24 * 60 * MINUTE),
                keep_bytes: limits.keep_runs_size.map_or(10 << 30, |size| size.0),
            },
            agents: self.agents.into_iter().map(|(name, agent)| (name.0, agent.into_settings(base))).collect(),
            max_messages: count(limits.messages, 1000),
            database,
            cluster,
            gate: towline_gate::Settings {
                allowance: towline_gate::Allowance {
                    rate: limits.rate.unwrap_or(const { NonZeroU32::new(5_000).unwrap() }),
                    connections: limits.key_connections,
                },
                jwt: self.jwt.into_settings(variable("API_SECRET")),
                rules: towline_gate::Rules::new(self.rules).into(),
                agent_reach,
                expire: time(self.approvals.expire, 24 * 60 * MINUTE),
                max_pending: limits.approvals.map_or(100, NonZeroU32::get),
                notify: self.notify.into_iter().map(Into::into).collect(),
            },
            prps: self.prps.into_settings(base).into(),
            hold: time(self.approvals.hold, Duration::from_secs(50)),
            proposals: self.approvals.into_proposals(base),
            path,
        };
        Ok((config, mcp_configs))
    }
}
