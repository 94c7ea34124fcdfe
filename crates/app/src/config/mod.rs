//! The config file: finding it, reading it, and turning it into each crate's settings.
//!
//! It is never taken from the working directory, because agents edit files there.

mod agent_limits;
mod agents;
mod approvals;
mod bridge;
mod clients;
mod cluster;
mod expand;
mod file;
mod import;
mod jwt;
mod own;
mod problem;
mod programs;
mod prps;
mod sandbox;
mod secrets;
mod servers;
mod text;
mod tls;
mod traces;
mod values;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};
use towline_gateway::Transport;
use towline_keeper::Program;
use towline_runs::RunnerKind;

pub use import::{Imported, import};
pub use problem::ConfigError;
pub use values::{Listen, LogFormat, LogLevel, Origin};

use self::clients::{ClientFile, Folders};
use self::expand::Lookup;
use self::own::Own;
use crate::DEFAULT_SERVER;
use crate::typed::Mapping;

/// Where a config comes from, which is where it is read again.
#[derive(Clone, Default)]
pub struct Sources {
    /// By default the user's, if there is one.
    pub file: Option<PathBuf>,
    /// Clients' config files, whose servers are served too.
    pub mcp_configs: Vec<PathBuf>,
    /// The project for those of them that belong to none, as an absolute path.
    pub workspace: Option<PathBuf>,
    /// Becomes the default server.
    pub command: Vec<String>,
    /// Where the daemon listens, if the file does not decide that.
    pub listen: Option<SocketAddr>,
    /// Which no sandbox reaches.
    pub data_dir: Option<PathBuf>,
}

pub struct Config {
    pub sources: Sources,
    /// The file that it was read from, and the SHA-256 of its text.
    pub path: Option<PathBuf>,
    pub(crate) digest: String,
    pub listen: SocketAddr,
    pub edge: Edge,
    pub log_level: LogLevel,
    pub log_format: LogFormat,
    pub gateway: towline_gateway::Settings,
    pub runs: towline_runs::Settings,
    pub agents: BTreeMap<String, towline_runs::agents::Settings>,
    /// How many may wait for one agent.
    pub(crate) max_messages: usize,
    pub(crate) database: Option<String>,
    pub(crate) cluster: towline_cluster::Settings,
    pub gate: towline_gate::Settings,
    pub(crate) prps: Arc<crate::prps::Settings>,
    pub(crate) hold: Duration,
    pub(crate) proposals: crate::proposals::Settings,
    /// By message type.
    pub(crate) bridge: BTreeMap<String, Arc<Mapping>>,
    /// The servers that the file has a table for, enabled or not.
    declared: BTreeSet<String>,
    /// Those of them that are not enabled.
    pub(crate) disabled: BTreeSet<String>,
    /// The variables that it names, and that programs therefore don't inherit.
    pub(crate) reserved_variables: BTreeSet<String>,
    pub(crate) rule_source: RuleSource,
    /// What was left out in reading.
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
    /// Whether this is a proxy whose word on its client's address counts.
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

/// The URL, if it is fit for the key `database`.
pub(crate) fn database_url(url: String) -> Result<String, &'static str> {
    values::Database::try_from(url).map(|url| url.0)
}

fn usual_path() -> Option<PathBuf> {
    crate::data::xdg_folder("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("towline.toml"))
}

/// Where a daemon's rules are, for a hook that finds no daemon.
#[derive(Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct RuleSource {
    /// By default the user's config, if there is one.
    pub file: Option<PathBuf>,
    /// What the daemon found in the variables that the rules name. The hook's own environment may differ.
    pub variables: BTreeMap<String, Option<String>>,
}

impl RuleSource {
    /// Reads only the rules, so the config's other variables need not be set.
    pub fn load(self) -> Result<towline_gate::Rules, ConfigError> {
        let Some(path) = self.file.or_else(|| usual_path().filter(|path| path.exists())) else {
            return Ok(towline_gate::Rules::default());
        };
        let text = text::read(&path)?;
        let variable = |name: &str| self.variables.get(name).cloned().unwrap_or_else(|| environment(name));
        file::read_rules(&text, &variable).map_err(|(span, problem)| ConfigError::at(&path, &text, span, &problem))
    }
}

impl Config {
    pub fn load(mut sources: Sources) -> Result<Self, ConfigError> {
        // From now on it is asked for, so that its rules can't vanish with the file.
        sources.file = sources.file.or_else(|| usual_path().filter(|path| path.exists()));
        let (path, text) = (sources.file.clone(), sources.file.as_deref().map(text::read).transpose()?);
        Self::parse(&text.unwrap_or_default(), path.as_deref(), sources, &environment)
    }

    fn parse(text: &str, path: Option<&Path>, sources: Sources, variable: Lookup) -> Result<Self, ConfigError> {
        let shown = path.unwrap_or(Path::new(""));
        if text.trim_start().starts_with('{') {
            let problem = "this is JSON, and Towline's config is TOML; give a client's config to --mcp-config";
            return Err(ConfigError::whole(shown, problem));
        }
        let named = RefCell::new(BTreeSet::new());
        let noting = |name: &str| {
            named.borrow_mut().insert(name.to_owned());
            variable(name)
        };
        let file =
            file::File::parse(text, &noting).map_err(|(span, problem)| ConfigError::at(shown, text, span, &problem))?;
        let path = path.map(std::path::absolute).transpose().map_err(|error| ConfigError::whole(shown, error))?;
        let base = path.as_deref().and_then(Path::parent).unwrap_or(Path::new("/"));
        let private = file.private_files().into_iter().map(|path| programs::resolve(base, &path));
        let private = private.chain(sources.mcp_configs.clone()).collect();
        let (mut config, mcp_configs) = file.into_config(path, sources, hex::encode(Sha256::digest(text)), variable)?;
        if let [command, args @ ..] = &*config.sources.command {
            let program = Program { command: command.clone(), args: args.to_vec(), ..Program::default() };
            if config.gateway.servers.insert(DEFAULT_SERVER.into(), servers::of_command(program)).is_some() {
                let problem = "it has a server named \"default\", and so is the command after \"--\"; rename it or leave the command out";
                return Err(ConfigError::whole(shown, problem));
            }
        }
        let loops = config.gateway.servers.iter().filter(|(_, (server, _))| config.own().is(&server.transport));
        for name in loops.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            config.gateway.servers.remove(&name);
            config.notes.push(format!("the server \"{name}\" is Towline itself, and is left out"));
        }
        let folders = Folders::find(config.sources.workspace.as_deref(), variable);
        for path in mcp_configs.into_iter().chain(config.sources.mcp_configs.clone()) {
            config.add_servers(ClientFile::read(&path, &config.own(), &folders, &noting)?, &path);
        }
        config.rule_source = RuleSource { file: config.path.clone(), variables: file::rule_variables(text, variable) };
        config.protect(private);
        config.withhold_variables(named.into_inner());
        config.narrow_agents();
        Ok(config)
    }

    pub(crate) fn traces(&self) -> Option<&crate::traces::Settings> {
        self.fixed.traces.as_ref()
    }

    /// Of two servers with one name, the first stays.
    fn add_servers(&mut self, file: ClientFile, path: &Path) {
        self.notes.extend(file.warnings);
        for (name, server) in file.servers.into_iter().filter_map(|found| Some((found.name, found.settings?))) {
            match self.gateway.servers.get(&name) {
                None if !self.declared.contains(&name) => drop(self.gateway.servers.insert(name, server)),
                Some((earlier, _)) if earlier.transport != server.0.transport => self.notes.push(format!(
                    "{}: the server \"{name}\" is left out, because an earlier one has its name",
                    path.display()
                )),
                _ => {}
            }
        }
    }

    fn own(&self) -> Own<'_> {
        Own { address: self.sources.listen.unwrap_or(self.listen), public_url: self.edge.public_url.as_ref() }
    }

    /// Goes back to what `running` has for the keys that can't change without a restart, and warns of each that did.
    pub(crate) fn keep_fixed(&mut self, running: &Self) -> Vec<String> {
        let changed = self.fixed.changed(&running.fixed);
        if self.edge.tls.is_some() != running.edge.tls.is_some() {
            self.edge.tls.clone_from(&running.edge.tls);
        }
        (self.fixed, self.gate.max_pending) = (running.fixed.clone(), running.gate.max_pending);
        changed.map(|key| format!("{key} has changed, which takes effect only after a restart")).collect()
    }

    /// What was left out, and what is allowed but will fail when it is used.
    pub fn warnings(&self) -> Vec<String> {
        let servers = self.gateway.servers.iter().filter_map(|(name, (server, _))| match &server.transport {
            Transport::Stdio(program) => Some(("server", name, program)),
            Transport::Remote(_) => None,
        });
        let unmapped = self.bridge.iter().filter(|(_, mapping)| !self.gateway.servers.contains_key(&mapping.server));
        let unmapped =
            unmapped.map(|(kind, it)| format!("bridge.{kind} names no configured server: \"{}\"", it.server));
        let runners = self.runs.runners.iter().filter_map(|(name, runner)| match &runner.kind {
            RunnerKind::Local(program) => Some(("runner", name, program)),
            RunnerKind::Remote(_) => None,
        });
        servers
            .chain(runners)
            .chain(self.agents.iter().map(|(name, agent)| ("agent", name, &agent.program)))
            .flat_map(|(kind, name, program)| {
                let warnings = obstacle(program)
                    .map(|it| format!("won't start: {it}"))
                    .into_iter()
                    .chain(sandbox::warnings(program));
                warnings.map(move |warning| format!("the {kind} \"{name}\" {warning}"))
            })
            .chain(self.gate.jwt.iter().flat_map(jwt::warnings))
            .chain(self.notes.iter().cloned())
            .chain(unmapped)
            .chain(self.gate_warnings())
            .chain(self.prp_warnings())
            .collect()
    }
}

/// Why a program can't be started as things stand.
fn obstacle(program: &Program) -> Option<String> {
    if let Some(cwd) = program.cwd.as_ref().filter(|cwd| !cwd.is_dir()) {
        return Some(format!("the folder {} does not exist", cwd.display()));
    }
    let hint = if program.command.contains(' ') { "; its arguments belong in args" } else { "" };
    program
        .executable()
        .is_none()
        .then(|| format!("the command \"{}\" was not found or is not executable{hint}", program.command))
}

#[cfg(test)]
mod tests;
