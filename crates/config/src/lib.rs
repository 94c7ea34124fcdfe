//! The config file: finding it, reading it, and turning it into each crate's settings.
//!
//! It is never taken from the working directory, because agents edit files there.
//!
//! The doc comment of each key is its entry in `docs/reference/config.md` and in the JSON Schema beside that. After a
//! change to a key, run this crate's tests with `TOWLINE_UPDATE_DOCS=1` to write both again.

mod activity;
mod agent_limits;
mod agents;
mod approvals;
mod bridge;
mod clients;
mod cluster;
mod credentials;
mod draft;
mod env_file;
mod expand;
mod file;
mod import;
mod jwt;
mod limits;
mod masking;
mod oauth;
mod own;
mod presets;
mod problem;
mod programs;
mod prps;
#[cfg(test)]
mod reference;
mod rule_source;
mod rule_text;
mod runners;
mod sandbox;
mod sandbox_network;
mod secrets;
mod servers;
mod sites;
mod tasks;
mod text;
mod tls;
mod traces;
mod values;
mod warnings;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};
use towline_keeper::Program;

pub use approvals::{ProposalSettings, ProposalTool};
pub use bridge::Mapping;
pub use clients::ClientConfig;
pub use import::{Imported, import};
pub use presets::Preset;
pub use problem::ConfigError;
pub use rule_source::RuleSource;
pub use traces::TraceSettings;
pub use values::{Listen, LogFormat, LogLevel, Origin};

use self::clients::{ClientFile, Folders};
use self::expand::Lookup;
use self::file::File;
use self::own::OwnAddress;

/// The server that `serve -- COMMAND` adds. Its names get no prefix.
pub const DEFAULT_SERVER: &str = "default";

/// Where a config comes from, which is where it is read again.
#[derive(Clone, Default)]
pub struct Sources {
    /// The config file. By default it is the user's, if there is one.
    pub file: Option<PathBuf>,
    /// Clients' config files, whose servers are served too.
    pub mcp_configs: Vec<PathBuf>,
    /// The project for those of them that belong to none, as an absolute path.
    pub workspace: Option<PathBuf>,
    /// This command line becomes the default server.
    pub command: Vec<String>,
    /// Where the daemon listens, if the file does not decide that.
    pub listen: Option<SocketAddr>,
    /// The daemon's data folder, which no sandbox may reach.
    pub data_dir: Option<PathBuf>,
}

pub struct Config {
    pub sources: Sources,
    /// The file that it was read from.
    pub path: Option<PathBuf>,
    /// The SHA-256 of the file's text.
    pub digest: String,
    pub listen: SocketAddr,
    pub edge: Edge,
    pub log_level: LogLevel,
    pub log_format: LogFormat,
    pub gateway: towline_gateway::Settings,
    pub runs: towline_runs::Settings,
    pub agents: BTreeMap<String, towline_agents::Settings>,
    pub tasks: towline_tasks::Settings,
    /// How many messages may wait for one agent.
    pub max_messages: usize,
    pub database: Option<String>,
    pub secret_key: Option<String>,
    pub cluster: towline_cluster::Settings,
    pub gate: towline_gate::Settings,
    pub prps: Arc<towline_prp::Settings>,
    /// How long a call waits for its approval before it is answered "pending".
    pub hold: Duration,
    pub proposals: ProposalSettings,
    /// The tool that each message type of `/ws` calls.
    pub bridge: BTreeMap<String, Arc<Mapping>>,
    /// The servers that the file has a table for, enabled or not.
    declared: BTreeSet<String>,
    /// Those of them that are not enabled.
    pub disabled: BTreeSet<String>,
    /// The variables that it names, and that programs therefore don't inherit.
    pub reserved_variables: BTreeSet<String>,
    pub rule_source: RuleSource,
    preset: Option<Preset>,
    /// Warnings about what was left out while the config was read.
    notes: Vec<String>,
    fixed: file::Fixed,
}

/// What the edge checks requests against.
#[derive(Debug, Clone)]
pub struct Edge {
    pub public_url: Option<Origin>,
    pub allowed_hosts: Vec<String>,
    pub allowed_origins: Vec<Origin>,
    trusted_proxies: Vec<ipnet::IpNet>,
    pub tls: Option<Arc<rustls::ServerConfig>>,
    pub limits: EdgeLimits,
}

impl Edge {
    /// Whether `address` is a proxy that is trusted to report its client's address.
    pub fn trusts(&self, address: std::net::IpAddr) -> bool {
        self.trusted_proxies.iter().any(|network| network.contains(&address))
    }
}

/// Each is the key of its name in `[limits]`.
#[derive(Debug, Clone, Copy)]
pub struct EdgeLimits {
    pub message: usize,
    pub connections: usize,
    pub address_connections: Option<NonZeroU32>,
    pub connection_rate: Option<NonZeroU32>,
    pub refusals: NonZeroU32,
    pub stall: Duration,
    pub ping: Duration,
    pub drain_delay: Duration,
}

fn environment(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// Checks `url` as the value of the key `database` is checked.
pub fn database_url(url: String) -> Result<String, &'static str> {
    values::Database::try_from(url).map(|url| url.0)
}

/// Returns `$variable/towline`, or else `~/fallback/towline`.
pub fn xdg_folder(variable: &str, fallback: &str) -> Option<PathBuf> {
    let base = match std::env::var_os(variable).map(PathBuf::from) {
        Some(path) if path.is_absolute() => path,
        _ => std::env::home_dir()?.join(fallback),
    };
    Some(base.join("towline"))
}

fn usual_path() -> Option<PathBuf> {
    xdg_folder("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("towline.toml"))
}

/// Returns the folder at which the relative paths in the config at this absolute `path` start.
fn base_folder(path: Option<&Path>) -> &Path {
    path.and_then(Path::parent).unwrap_or(Path::new("/"))
}

impl Config {
    pub fn load(mut sources: Sources) -> Result<Self, ConfigError> {
        // Once the usual file has been found, a reload requires it, so that its rules can't vanish with it.
        if sources.file.is_none() {
            sources.file = usual_path().filter(|path| path.exists());
        }
        let path = sources.file.clone();
        let text = match &path {
            Some(path) => text::read(path)?,
            None => String::new(),
        };
        Self::parse(&text, path.as_deref(), sources, &environment)
    }

    fn parse(text: &str, path: Option<&Path>, sources: Sources, variable: Lookup) -> Result<Self, ConfigError> {
        let shown_path = path.unwrap_or(Path::new(""));
        if text.trim_start().starts_with('{') {
            let problem = "this is JSON, and Towline's config is TOML; give a client's config to --mcp-config";
            return Err(ConfigError::whole(shown_path, problem));
        }
        let named_variables = RefCell::new(BTreeSet::new());
        let recording_lookup = |name: &str| {
            named_variables.borrow_mut().insert(name.to_owned());
            variable(name)
        };
        let mut file = File::parse(text, &recording_lookup).map_err(|fault| fault.in_file(shown_path, text))?;

        let path = path.map(std::path::absolute).transpose().map_err(|error| ConfigError::whole(shown_path, error))?;
        let base = base_folder(path.as_deref());
        let mut client_files = file.client_files(base);
        client_files.extend(sources.mcp_configs.clone());
        let mut private_files = file.private_files(base);
        private_files.extend(sources.mcp_configs.clone());

        let rules = file.take_rules();
        let tool_paths = file.tool_paths();
        let credentials = file.credentials();

        let digest = hex::encode(Sha256::digest(text));
        let mut config = file.into_config(path, sources, digest, variable)?;
        config.add_default_server().map_err(|problem| ConfigError::whole(shown_path, problem))?;
        config.remove_own_servers();
        config.rule_source = RuleSource::of(config.path.clone(), text, variable);

        let folders = Folders::find(config.sources.workspace.as_deref(), variable);
        for path in client_files {
            let client_file = ClientFile::read(&path, &config.own_address(), &folders, &recording_lookup)?;
            config.add_servers(client_file, &path);
        }
        config.set_rules(rules, tool_paths);
        let named_variables = named_variables.into_inner();
        config
            .complete_sandboxes(&credentials, variable, &named_variables)
            .map_err(|problem| ConfigError::whole(shown_path, problem))?;
        let hosts_files = config.hosts_files();
        config.proposals.set_hosts_files(hosts_files);
        config.protect(private_files);
        config.withhold_variables(named_variables);
        config.mask_secrets(variable);
        config.narrow_agents();
        Ok(config)
    }

    pub fn traces(&self) -> Option<&TraceSettings> {
        self.fixed.traces.as_ref()
    }

    /// Adds the server that was given on the command line, if there is one.
    fn add_default_server(&mut self) -> Result<(), &'static str> {
        let Some((command, args)) = self.sources.command.split_first() else { return Ok(()) };
        if self.gateway.servers.contains_key(DEFAULT_SERVER) {
            return Err(
                "it has a server named \"default\", and so is the command after \"--\"; rename it or leave the command out",
            );
        }
        let program = Program { command: command.clone(), args: args.to_vec(), ..Program::default() };
        self.gateway.servers.insert(DEFAULT_SERVER.into(), servers::of_command(program));
        Ok(())
    }

    /// Leaves out each server that is this daemon, which would call itself without end.
    fn remove_own_servers(&mut self) {
        let own_address = self.own_address();
        self.gateway.servers.retain(|name, (server, _)| {
            let is_own = own_address.is_target_of(&server.transport);
            if is_own {
                self.notes.push(format!("the server \"{name}\" is Towline itself, and is left out"));
            }
            !is_own
        });
    }

    /// Adds the servers of the client's file at `path`. Of two servers with one name, the first stays.
    fn add_servers(&mut self, file: ClientFile, path: &Path) {
        self.notes.extend(file.warnings);
        for server in file.servers {
            let name = server.name;
            let Some((settings, exposure)) = server.settings else { continue };
            if let Some((earlier, _)) = self.gateway.servers.get(&name) {
                if earlier.transport != settings.transport {
                    let path = path.display();
                    self.notes.push(format!(
                        "{path}: the server \"{name}\" is left out, because an earlier one has its name"
                    ));
                }
            } else if !self.declared.contains(&name) {
                self.gateway.servers.insert(name, (settings, exposure));
            }
        }
    }

    fn own_address(&self) -> OwnAddress {
        OwnAddress { listen: self.sources.listen.unwrap_or(self.listen), public_url: self.edge.public_url.clone() }
    }

    /// Goes back to what `running` has for the keys that can't change without a restart, and warns of each that did.
    pub fn keep_fixed(&mut self, running: &Self) -> Vec<String> {
        let changed = self.fixed.changed_keys(&running.fixed);
        if self.edge.tls.is_some() != running.edge.tls.is_some() {
            self.edge.tls.clone_from(&running.edge.tls);
        }
        self.fixed = running.fixed.clone();
        self.gate.max_pending = running.gate.max_pending;
        changed.iter().map(|key| format!("{key} has changed, which takes effect only after a restart")).collect()
    }
}

#[cfg(test)]
mod tests;
