//! The shape of the config file, with its defaults.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::de::{DeTable, DeValue};
use towline_gateway::{Exposure, ServerSettings};

use crate::activity::Activity;
use crate::agents::{Agent, AgentName};
use crate::approvals::{Approvals, Notify};
use crate::bridge::{Bridge, MessageType};
use crate::cluster::Cluster;
use crate::credentials::Credential;
use crate::expand::{self, Lookup};
use crate::jwt::Jwt;
use crate::limits::Limits;
use crate::oauth::SecretKey;
use crate::presets::{self, Preset};
use crate::problem::Fault;
use crate::programs::{resolve, resolve_all};
use crate::prps::Prps;
use crate::runners::Runner;
use crate::sandbox_network::Credentials;
use crate::servers::Server;
use crate::sites::ConfiguredPaths;
use crate::tasks::{Repo, Tasks};
use crate::tls::Tls;
use crate::traces::Traces;
use crate::values::{Database, Host, HttpUrl, Listen, LogFormat, LogLevel, Name, Network, Origin, Paths};
use crate::{Config, ConfigError, Edge, Sources, TraceSettings};

/// The keys of `File` that are not tables.
const TOP_KEYS: [&str; 10] = [
    "listen",
    "public_url",
    "allowed_hosts",
    "allowed_origins",
    "trusted_proxies",
    "database",
    "advertise",
    "secret_key",
    "mcp_config",
    "preset",
];

/// The config file of Towline, usually `~/.config/towline/towline.toml`.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct File {
    /// The IP address and port that the daemon listens on. A change takes effect after a restart.
    listen: Listen,
    /// The URL at which other people reach the daemon, such as `"https://box.example.net"`. Requests may name it in
    /// their `Host` and `Origin` headers, and the links in notifications start with it.
    public_url: Option<Origin>,
    /// More host names that requests may have in their `Host` header.
    allowed_hosts: Vec<Host>,
    /// The web origins whose pages may call the daemon, such as `"http://localhost:3000"`.
    allowed_origins: Vec<Origin>,
    /// The reverse proxies whose `X-Forwarded-For` header is believed, as addresses or as ranges such as
    /// `"10.0.0.0/8"`. A listed proxy on the daemon's machine may also forward plain HTTP to the TLS port.
    trusted_proxies: Vec<Network>,
    /// Serves `https://` and `wss://` on the daemon's port. After you renew the certificate, run `towline reload`.
    /// Adding or removing this table takes effect after a restart.
    tls: Option<Tls>,
    /// Lets callers sign in with JSON Web Tokens (JWTs), which come from an identity provider or are signed with a
    /// shared secret.
    ///
    /// ```toml
    /// [jwt]
    /// issuer = "https://auth.example.net/realms/team"
    /// name_claim = "preferred_username"
    /// map = [{ claim = "realm_access.roles", value = "on-call", role = "approver" }]
    /// ```
    jwt: Jwt,
    /// Sends OpenTelemetry traces to a collector. OpenTelemetry's own environment variables work too.
    /// `OTEL_SDK_DISABLED=true` switches traces off, and so does an `OTEL_TRACES_EXPORTER` without `otlp`. A change
    /// takes effect after a restart.
    traces: Traces,
    /// The URL of a PostgreSQL database, such as `"postgres://user@host/towline"`. Several daemons that share one are
    /// the nodes of a cluster. A change takes effect after a restart.
    ///
    /// Default: SQLite, in the data folder
    database: Option<Database>,
    /// The URL at which the other nodes of a cluster reach this one. With `[tls]`, use an `https` URL that the
    /// certificate names. A change takes effect after a restart.
    ///
    /// Default: `listen`; if that is `0.0.0.0`, the address that the database sees
    advertise: Option<HttpUrl>,
    /// The secret with which the sign-ins to remote servers are encrypted, such as `"${SECRET_KEY}"`. It has at least 32
    /// characters. The nodes of a cluster all need the same.
    ///
    /// Default: the file `secret.key` in the data folder; none with `database`
    secret_key: Option<SecretKey>,
    /// Tunes a cluster, which is several daemons (its nodes) that share one `database`. A change takes effect after a
    /// restart.
    cluster: Cluster,
    /// Sets what the daemon logs. A change takes effect after a restart.
    log: Log,
    /// Bounds what callers, servers and runs may use. A caller that passes a limit gets an answer that names it, and
    /// nobody else is affected. A change takes effect after a restart.
    limits: Limits,
    /// The config files of MCP clients, such as `"~/.cursor/mcp.json"`, whose servers are served too. A user-level file
    /// belongs to no project, so it gets its workspace from `towline serve --workspace`.
    mcp_config: Paths,
    /// Adds an MCP server, which is served alone at `/mcp/NAME` and together with the others at `/mcp`. Give it a
    /// `command` to start a program, or a `url` to reach a remote server.
    ///
    /// A name is up to 64 ASCII letters, digits, `_`, `-` or `.`, and starts with a letter or digit. The names
    /// `towline` and `supervise` are reserved.
    servers: BTreeMap<Name, Server>,
    /// The names of all servers, including those that are not enabled.
    #[serde(skip)]
    declared: BTreeSet<String>,
    /// Maps one type of message to a tool, for apps that use the WebSocket at `/ws` and don't speak MCP. The type can't
    /// be `ping`, which Towline answers itself.
    ///
    /// ```toml
    /// [bridge.get_history]
    /// tool = "git/git_log"
    /// arguments = { repo_path = "$.path", max_count = 10 }
    /// ```
    bridge: BTreeMap<MessageType, Bridge>,
    /// Adds a runner, which turns the command text of a run into a process. It is named as a server is. A run that
    /// names no runner gets the one called `default`, which is a shell unless you configure it.
    ///
    /// ```toml
    /// [runners.python]
    /// command = "python3"
    /// args = ["-u", "-c"]
    /// ```
    runners: BTreeMap<Name, Runner>,
    /// Adds a coding agent that speaks the Agent Client Protocol (ACP). It is named as a server is, but can't be called
    /// `all`, `orchestrator` or `human`.
    ///
    /// ```toml
    /// [agents.dev]
    /// command = "gemini"
    /// args = ["--acp"]
    /// cwd = "~/project"
    /// ```
    agents: BTreeMap<AgentName, Agent>,
    /// Holds a key for sandboxed programs, which list it under `sandbox.credentials`. A program gets a local address in
    /// place of the upstream's, and Towline adds the key to each request that goes there. It is named as a server is.
    ///
    /// ```toml
    /// [credentials.github]
    /// url = "https://api.github.com"
    /// headers = { Authorization = "Bearer ${GITHUB_TOKEN:-unset}" }
    /// url_env = "GITHUB_API_URL"
    /// ```
    credentials: BTreeMap<Name, Credential>,
    /// Gives the tasks in one git repository a set-up command and a check. A task can start in any repository, listed or
    /// not. It is named as a server is.
    ///
    /// ```toml
    /// [repos.app]
    /// path = "~/code/app"
    /// setup = "npm ci"
    /// check = "npm test"
    /// ```
    repos: BTreeMap<Name, Repo>,
    /// Sets how tasks are checked.
    tasks: Tasks,
    /// Built-in rules, which are tried after all of yours. `"coding"` lets an agent read, edit and commit in its
    /// workspace, and asks about pushes, recursive deletes, secrets and writes elsewhere. `towline policy show` prints it.
    ///
    /// Default: none
    #[cfg_attr(test, schemars(with = "crate::reference::OneOf<Preset>"))]
    preset: Option<Preset>,
    /// Each rule allows some actions, denies them, or holds them until a person approves. An action is split into the
    /// commands that it runs and the paths that it reads and writes. Each of those gets the first rule that matches it,
    /// and the strictest result counts.
    ///
    /// ```toml
    /// [[rules]]
    /// commands = ["npm test", "cargo test"]
    /// then = "allow"
    /// ```
    #[cfg_attr(test, schemars(with = "Vec<crate::reference::Rule>"))]
    rules: Vec<towline_gate::Rule>,
    /// Sets how long actions wait for a person's approval, and where agents can propose changes to files.
    approvals: Approvals,
    /// Sets what the activity record keeps. It has an entry for every tool call, run and request of an agent, whether that
    /// was allowed or not. `towline activity` shows it.
    activity: Activity,
    /// Each of these targets is told when an approval is pending, when an approved action failed or was cut off, when
    /// an agent fails, when a server wants sign-in, and when a task is ready, has failed or has used up its budget.
    ///
    /// ```toml
    /// [[notify]]
    /// url = "https://ntfy.sh/a-long-secret-topic"
    /// format = "ntfy"
    /// ```
    notify: Vec<Notify>,
    /// Watches folders of markdown plans (PRPs). A signal is a two-letter code in a plan, such as `[bb]` for a blocker,
    /// and Towline sends each new one to an agent or a person.
    ///
    /// ```toml
    /// [prps]
    /// dirs = ["~/project/PRPs"]
    /// routes = [{ signals = ["bb"], to = "human" }]
    /// ```
    prps: Prps,
}

/// The keys that can't change while the daemon runs.
#[derive(Clone)]
pub(crate) struct Fixed {
    listen: SocketAddr,
    database: Option<String>,
    cluster: towline_cluster::Settings,
    log: Log,
    limits: Limits,
    has_tls: bool,
    pub(crate) traces: Option<TraceSettings>,
}

impl Fixed {
    pub(crate) fn changed_keys(&self, other: &Self) -> Vec<&'static str> {
        let mut changed = Vec::new();
        if self.listen != other.listen {
            changed.push("listen");
        }
        if self.database != other.database {
            changed.push("database");
        }
        if self.cluster != other.cluster {
            changed.push("advertise or [cluster]");
        }
        if self.has_tls != other.has_tls {
            changed.push("whether there is [tls]");
        }
        if self.traces != other.traces {
            changed.push("[traces]");
        }
        if self.log != other.log {
            changed.push("[log]");
        }
        if self.limits != other.limits {
            changed.push("[limits]");
        }
        changed
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
struct Log {
    /// The least severe messages that are logged.
    level: LogLevel,
    /// How each line is written. `"auto"` is text on a terminal, and JSON anywhere else.
    format: LogFormat,
}

/// Returns the settings of the one server in `text`, or `None` when it is not enabled.
pub(crate) fn read_server(
    text: &str,
    name: &str,
    base: &Path,
    variable: Lookup,
) -> Result<Option<(ServerSettings, Exposure)>, Fault> {
    let file = File::parse(text, variable)?;
    let Some(server) = file.servers.into_values().next() else { return Ok(None) };
    let settings = server.into_settings(name, base).map_err(|error| Fault::new(None, error))?;
    Ok(Some(settings))
}

impl File {
    pub(crate) fn parse(text: &str, variable: Lookup) -> Result<Self, Fault> {
        let mut table = DeTable::parse(text)?;
        let mut declared = BTreeSet::new();
        if let Some(servers) = table.get_mut().get_mut("servers")
            && let DeValue::Table(servers) = servers.get_mut()
        {
            declared.extend(servers.keys().map(|name| name.get_ref().to_string()));
            remove_disabled(servers, variable);
        }
        expand::all_strings(table.get_mut(), variable)?;

        match Self::deserialize(toml::de::Deserializer::from(table.clone())) {
            Ok(file) => Ok(Self { declared, ..file }),
            Err(error) => Err(explain(error, table.get_ref())),
        }
    }

    /// Takes out its rules, and adds those of its preset.
    pub(crate) fn take_rules(&mut self) -> towline_gate::Rules {
        presets::combine(std::mem::take(&mut self.rules), self.preset)
    }

    pub(crate) fn tool_paths(&self) -> ConfiguredPaths {
        self.servers.iter().map(|(name, server)| (name.0.clone(), server.tool_paths().clone())).collect()
    }

    pub(crate) fn credentials(&self) -> Credentials {
        let mut sandboxes = Vec::new();
        sandboxes.extend(self.servers.iter().map(|(name, server)| (format!("server:{}", name.0), server.sandbox())));
        sandboxes.extend(self.runners.iter().map(|(name, runner)| (format!("runner:{}", name.0), runner.sandbox())));
        sandboxes.extend(self.agents.iter().map(|(name, agent)| (format!("agent:{}", name.0), agent.sandbox())));
        let listed = sandboxes.into_iter().filter_map(|(owner, sandbox)| Some((owner, sandbox.listed_credentials()?)));
        let tables = self.credentials.iter().map(|(name, credential)| (name.0.clone(), credential.clone()));
        Credentials { tables: tables.collect(), listed: listed.collect() }
    }

    /// Returns the config files of MCP clients that it names.
    pub(crate) fn client_files(&self, base: &Path) -> Vec<PathBuf> {
        resolve_all(base, &self.mcp_config.0)
    }

    /// Returns the other files that it names and that hold secrets or commands.
    pub(crate) fn private_files(&self, base: &Path) -> Vec<PathBuf> {
        let mut files = self.client_files(base);
        let mut env_files: Vec<_> = self.servers.values().filter_map(Server::env_file).collect();
        env_files.extend(self.runners.values().filter_map(Runner::env_file));
        env_files.extend(self.agents.values().filter_map(Agent::env_file));
        for env_file in env_files {
            files.push(resolve(base, env_file));
        }
        files.extend(self.servers.values().filter_map(Server::private_key_file).map(|path| resolve(base, path)));
        if let Some(tls) = &self.tls {
            files.push(resolve(base, &tls.key));
        }
        files
    }

    /// Turns the file into each crate's settings. `path` is absolute.
    pub(crate) fn into_config(
        self,
        path: Option<PathBuf>,
        sources: Sources,
        digest: String,
        variable: Lookup,
    ) -> Result<Config, ConfigError> {
        let base = crate::base_folder(path.as_deref());
        let limits = self.limits;
        let database = self.database.map(|database| database.0);
        let cluster = self.cluster.into_settings(self.advertise);
        let fixed = Fixed {
            listen: self.listen.0,
            database: database.clone(),
            cluster: cluster.clone(),
            log: self.log,
            limits,
            has_tls: self.tls.is_some(),
            traces: self.traces.into_settings(variable),
        };
        let edge = Edge {
            public_url: self.public_url,
            allowed_hosts: self.allowed_hosts.into_iter().map(|host| host.0).collect(),
            allowed_origins: self.allowed_origins,
            trusted_proxies: self.trusted_proxies.into_iter().map(|network| network.0).collect(),
            tls: self.tls.map(|tls| tls.load(base)).transpose()?,
            limits: limits.for_edge(),
        };

        let mut servers = towline_gateway::Servers::new();
        for (Name(name), server) in self.servers {
            let settings = server.into_settings(&name, base)?;
            servers.insert(name, settings);
        }
        let disabled = self.declared.iter().filter(|name| !servers.contains_key(*name)).cloned().collect();

        let mut bridge = BTreeMap::new();
        for (MessageType(message_type), table) in self.bridge {
            let mapping = table.into_mapping(&message_type);
            bridge.insert(message_type, mapping.into());
        }

        let mut runners = BTreeMap::new();
        for (Name(name), runner) in self.runners {
            runners.insert(name, runner.into_settings(base)?);
        }
        runners.entry(towline_runs::DEFAULT_RUNNER.into()).or_insert_with(towline_runs::Runner::built_in);

        let agent_reach = self.agents.iter().map(|(name, agent)| (name.0.clone(), agent.reach())).collect();
        let mut agents = BTreeMap::new();
        for (name, agent) in self.agents {
            agents.insert(name.0, agent.into_settings(base)?);
        }

        Ok(Config {
            sources,
            digest,
            fixed,
            disabled,
            declared: self.declared,
            reserved_variables: BTreeSet::new(),
            rule_source: Default::default(),
            preset: self.preset,
            notes: Vec::new(),
            bridge,
            listen: self.listen.0,
            edge,
            log_level: self.log.level,
            log_format: self.log.format,
            gateway: towline_gateway::Settings { servers, limits: limits.for_gateway() },
            runs: limits.for_runs(runners),
            agents,
            tasks: self.tasks.into_settings(self.repos, limits.tasks.get(), base),
            max_messages: limits.messages.get(),
            database,
            secret_key: self.secret_key.map(|key| key.0),
            cluster,
            gate: towline_gate::Settings {
                allowance: limits.for_each_key(),
                jwt: self.jwt.into_settings(variable("API_SECRET")),
                rules: Default::default(),
                agent_reach,
                expire: self.approvals.expire.0,
                max_pending: limits.approvals.get(),
                notify: self.notify.into_iter().map(Into::into).collect(),
                activity: self.activity.into_settings(),
            },
            prps: self.prps.into_settings(base).into(),
            hold: self.approvals.hold.0,
            proposals: self.approvals.into_proposals(base),
            path,
        })
    }
}

/// Removes the servers that are not enabled before they are checked, so that their variables need not be set. Those are
/// still looked up, which keeps them from other programs.
fn remove_disabled(servers: &mut DeTable, variable: Lookup) {
    for (name, server) in std::mem::take(servers) {
        let enabled = server.get_ref().get("enabled").and_then(|value| value.get_ref().as_bool());
        if enabled == Some(false) {
            expand::look_up_all(server.get_ref(), variable);
        } else {
            servers.insert(name, server);
        }
    }
}

/// A line that is added at the end of the file lands in its last table. If `error` is about such a line, this says so.
fn explain(error: toml::de::Error, file: &DeTable) -> Fault {
    if let Some(span) = error.span()
        && let Some(key) = key_at(file, &span)
        && TOP_KEYS.contains(&key)
    {
        return Fault::new(Some(span), format!("`{key}` belongs at the top of the file, before the first [table]"));
    }
    error.into()
}

/// Finds the key that is written at `span`, at any depth. The name of a table does not count.
fn key_at<'a>(table: &'a DeTable, span: &Range<usize>) -> Option<&'a str> {
    for (key, value) in table {
        let found = match value.get_ref() {
            DeValue::Table(inner) => key_at(inner, span),
            _ if key.span() == *span => Some(key.get_ref().as_ref()),
            DeValue::Array(items) => items.iter().find_map(|item| key_at(item.get_ref().as_table()?, span)),
            _ => None,
        };
        if found.is_some() {
            return found;
        }
    }
    None
}
