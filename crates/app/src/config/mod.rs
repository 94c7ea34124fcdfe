//! The config file: finding it, reading it, and turning it into each crate's settings.
//!
//! It is never taken from the working directory, because agents edit files there.

mod approvals;
mod expand;
mod file;
mod problem;
mod programs;
mod values;

use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use towline_keeper::Program;
use towline_runs::RunnerKind;

pub use problem::ConfigError;
pub use values::{Listen, LogFormat, LogLevel, Origin};

use crate::DEFAULT_SERVER;

/// A config is a few hundred lines; more is a wrong path.
const MAX_BYTES: u64 = 8 << 20;

pub struct Config {
    /// The file that it was read from.
    pub path: Option<PathBuf>,
    pub listen: SocketAddr,
    pub edge: Edge,
    pub log_level: LogLevel,
    pub log_format: LogFormat,
    /// How long calls in flight get to finish at shutdown.
    pub drain: Duration,
    pub gateway: towline_gateway::Settings,
    pub runs: towline_runs::Settings,
    pub(crate) database: Option<String>,
    pub gate: towline_gate::Settings,
    pub(crate) hold: Duration,
    pub(crate) proposals: crate::proposals::Settings,
}

/// What the edge checks requests against.
#[derive(Debug, Clone)]
pub struct Edge {
    pub public_url: Option<Origin>,
    pub allowed_hosts: Vec<String>,
    pub allowed_origins: Vec<Origin>,
    /// Bytes.
    pub max_message: usize,
    pub max_connections: usize,
}

impl Config {
    /// Reads the file that was asked for, or else the user's if there is one. `command` becomes the default server.
    pub fn load(given: Option<&Path>, command: &[String]) -> Result<Self, ConfigError> {
        let usual = || crate::data::xdg_folder("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("towline.toml"));
        let mut config = match given.map(Path::to_owned).or_else(|| usual().filter(|path| path.exists())) {
            Some(path) => Self::parse(&read(&path)?, &path, &|name| std::env::var(name).ok())?,
            None => file::File::default().into_config(None),
        };
        if let [command, args @ ..] = command {
            let program = Program { command: command.clone(), args: args.to_vec(), ..Program::default() };
            if config.gateway.servers.insert(DEFAULT_SERVER.into(), programs::default_server(program)).is_some() {
                let problem = "it has a server named \"default\", and so is the command after \"--\"; rename it or leave the command out";
                return Err(ConfigError::whole(&config.path.unwrap_or_default(), problem));
            }
        }
        Ok(config)
    }

    fn parse(text: &str, path: &Path, variable: &dyn Fn(&str) -> Option<String>) -> Result<Self, ConfigError> {
        let located = |span, message: &str| ConfigError::at(path, text, span, message);
        if text.trim_start().starts_with('{') {
            return Err(ConfigError::whole(path, "this is JSON, and Towline's config is TOML; see docs/config.md"));
        }
        let mut table = toml::de::DeTable::parse(text).map_err(|error| located(error.span(), error.message()))?;
        expand::table(table.get_mut(), variable).map_err(|(span, message)| located(Some(span), &message))?;
        let file = file::File::deserialize(toml::de::Deserializer::from(table));
        let file = file.map_err(|error| located(error.span(), error.message()))?;
        let path = std::path::absolute(path).map_err(|error| ConfigError::whole(path, error))?;
        Ok(file.into_config(Some(path)))
    }

    /// What is allowed but will fail when it is used.
    pub fn warnings(&self) -> Vec<String> {
        let servers = self.gateway.servers.iter().map(|(name, server)| ("server", name, &server.program));
        let runners = self.runs.runners.iter().filter_map(|(name, runner)| match &runner.kind {
            RunnerKind::Local(program) => Some(("runner", name, program)),
            RunnerKind::Remote(_) => None,
        });
        servers
            .chain(runners)
            .filter_map(|(kind, name, program)| {
                Some(format!("the {kind} \"{name}\" won't start: {}", obstacle(program)?))
            })
            .chain(self.gate_warnings())
            .collect()
    }
}

/// Why a program can't be started as things stand.
fn obstacle(program: &Program) -> Option<String> {
    if let Some(cwd) = program.cwd.as_ref().filter(|cwd| !cwd.is_dir()) {
        return Some(format!("the folder {} does not exist", cwd.display()));
    }
    let runs =
        |path: PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    let search = program.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH")).unwrap_or_default();
    let found = match program.command.contains('/') {
        true => runs(program.command.clone().into()),
        false => std::env::split_paths(&search).any(|folder| runs(folder.join(&program.command))),
    };
    let hint = if program.command.contains(' ') { "; its arguments belong in args" } else { "" };
    (!found).then(|| format!("the command \"{}\" was not found or is not executable{hint}", program.command))
}

/// The file's text, whichever Unicode encoding an editor saved it in.
fn read(path: &Path) -> Result<String, ConfigError> {
    use std::io::Read;
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| ConfigError::whole(path, error))? as u64 > MAX_BYTES {
        return Err(ConfigError::whole(path, "it is larger than 8 MiB, so it is hardly a config"));
    }
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).map_err(|_| ConfigError::whole(path, "it is not valid UTF-16; save it as UTF-8"))
    };
    match bytes.as_slice() {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => str::from_utf8(rest).map(str::to_owned).map_err(|error| {
            let at = error.valid_up_to();
            ConfigError::at(
                path,
                &String::from_utf8_lossy(rest),
                Some(at..at),
                "this is not UTF-8; save the file as UTF-8",
            )
        }),
    }
}

#[cfg(test)]
mod tests;
