//! Tells the rules where actions happen: each agent's folder, what each runner does with a text, and which arguments of a
//! server's tools are paths.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use towline_gate::{PathArguments, Rules, RunnerSite, ServerSite};
use towline_gateway::Transport;
use towline_keeper::Program;
use towline_runs::RunnerKind;

use crate::Config;

const SHELLS: [&str; 5] = ["ash", "bash", "dash", "sh", "zsh"];

#[derive(Clone, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ToolPaths {
    /// The names of the tool's arguments that hold a path, or a list of paths, that it reads.
    reads: Vec<String>,
    /// The same for the paths that it writes.
    writes: Vec<String>,
}

/// The path arguments that the config names, by server and tool.
pub(crate) type ConfiguredPaths = BTreeMap<String, BTreeMap<String, ToolPaths>>;

impl Config {
    /// Puts `rules` in force, once all servers are known.
    pub(crate) fn set_rules(&mut self, mut rules: Rules, mut paths: ConfiguredPaths) {
        for (name, agent) in &self.agents {
            rules.sites.agents.insert(name.clone(), folder_of(&agent.program));
        }
        for (name, runner) in &self.runs.runners {
            rules.sites.runners.insert(name.clone(), runner_site(&runner.kind));
        }
        for (name, (server, _)) in &self.gateway.servers {
            let mut configured = BTreeMap::new();
            for (tool, ToolPaths { reads, writes }) in paths.remove(name).unwrap_or_default() {
                configured.insert(tool, PathArguments { reads, writes });
            }
            let site = match &server.transport {
                Transport::Remote(_) => ServerSite::remote(configured),
                Transport::Stdio(program) => {
                    let words = std::iter::once(&program.command).chain(&program.args);
                    let command_line: Vec<_> = words.map(String::as_str).collect();
                    ServerSite::local(&command_line, &folder_of(program), configured)
                }
            };
            rules.sites.servers.insert(name.clone(), site);
        }
        self.gate.rules = Arc::new(rules);
    }
}

/// A program with no folder of its own starts in the daemon's. If that is gone, `/` stands in, which is no workspace.
fn folder_of(program: &Program) -> PathBuf {
    program.cwd.clone().or_else(|| std::env::current_dir().ok()).unwrap_or_else(|| "/".into())
}

fn runner_site(kind: &RunnerKind) -> RunnerSite {
    let RunnerKind::Local(program) = kind else { return RunnerSite::Remote };
    let folder = program.cwd.clone();
    let name = Path::new(&program.command).file_name().unwrap_or_default();
    let takes_text = program.args.last().is_some_and(|option| option.starts_with('-') && option.ends_with('c'));
    if takes_text && SHELLS.iter().any(|shell| name == *shell) {
        RunnerSite::Shell { folder }
    } else {
        RunnerSite::Program { folder }
    }
}
