//! The commands and their common options.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use towline_app::config::Sources;

use crate::commands::{
    agent, approvals, call, connect, hook, import, key, nodes, oversight, pair, policy, prp, run, runs, serve, stdio,
    supervise, tools, verify,
};

#[derive(Parser)]
#[command(name = "towline", version, about)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) common: Common,
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub(crate) struct Common {
    /// The daemon's data folder [default: $XDG_STATE_HOME/towline]
    #[arg(long, global = true, env = "TOWLINE_DATA_DIR", value_name = "DIR")]
    pub(crate) data_dir: Option<PathBuf>,
    /// Print what the API returns, as JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct ConfigFile {
    /// The config file [default: $XDG_CONFIG_HOME/towline/towline.toml, if there is one]
    #[arg(long, env = "TOWLINE_CONFIG", value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct ConfigFiles {
    #[command(flatten)]
    own: ConfigFile,
    /// Also serve the servers in this MCP client's config; may be repeated
    #[arg(long, value_name = "FILE")]
    mcp_config: Vec<PathBuf>,
    #[command(flatten)]
    project: Workspace,
}

#[derive(Args)]
pub(crate) struct Workspace {
    /// The project folder for the servers of a user-level client config, such as ~/.cursor/mcp.json
    #[arg(long, value_name = "DIR", value_parser = existing_folder)]
    pub(crate) workspace: Option<PathBuf>,
}

fn existing_folder(path: &str) -> std::io::Result<PathBuf> {
    let folder = std::fs::canonicalize(path)?;
    if folder.is_dir() { Ok(folder) } else { Err(std::io::ErrorKind::NotADirectory.into()) }
}

impl ConfigFiles {
    pub(crate) fn sources(&self) -> Sources {
        Sources {
            file: self.own.config.clone(),
            mcp_configs: self.mcp_config.clone(),
            workspace: self.project.workspace.clone(),
            ..Sources::default()
        }
    }
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run the daemon
    Serve(serve::Args),
    /// Show how the daemon, its servers and its agents are doing
    Status,
    /// Check the config file, with no daemon
    Check(ConfigFiles),
    /// Have the daemon apply its changed config
    Reload,
    /// Copy the servers of an MCP client's config into Towline's
    Import(import::Args),
    /// Make a key for an MCP client, and print the entry for its config
    Connect(connect::Args),
    /// List the servers' tools
    Tools(tools::Args),
    /// Call a tool
    Call(call::Args),
    /// Serve MCP on standard input and output, for clients that only launch commands
    Stdio(stdio::Args),
    /// Run a command under the daemon, as if it ran here
    Run(run::Args),
    /// List runs
    Ps(runs::PsArgs),
    /// Print a run's output
    Logs(runs::LogsArgs),
    /// Stop every process of a run, until it is resumed
    Pause(runs::RunId),
    /// Let a paused run go on
    Resume(runs::RunId),
    /// End every process of a run
    Cancel(runs::RunId),
    /// Send work to agents, and see what they are doing
    #[command(subcommand)]
    Agent(agent::Command),
    /// Read and write plans, and route their signals
    #[command(subcommand)]
    Prp(prp::Command),
    /// Check whether a text was really printed, or only claimed
    Verify(verify::Args),
    /// Take file proposals inside a sandbox, and pass them to the host through a folder
    Supervise(supervise::Args),
    /// Review what waits for a decision
    Approvals(approvals::ListArgs),
    /// Let a held action go ahead
    Approve(approvals::ApproveArgs),
    /// Refuse a held action
    Reject(approvals::DecideArgs),
    /// List or take back what is allowed for a while
    Grants {
        #[command(subcommand)]
        command: Option<oversight::GrantCommand>,
    },
    /// List the notifications that were not delivered
    Notifications {
        #[command(subcommand)]
        command: Option<oversight::NotificationCommand>,
    },
    /// Try the rules
    #[command(subcommand)]
    Policy(policy::Command),
    /// Show or check the audit log
    Audit(oversight::AuditArgs),
    /// Put an agent that was started by hand under the rules
    #[command(subcommand)]
    Hook(hook::Command),
    /// Create, list, rotate and revoke keys
    #[command(subcommand)]
    Key(key::Command),
    /// Print a one-time link that signs a browser or a phone in to the console
    Pair(pair::Args),
    /// List and retire the daemons that share a database
    #[command(subcommand)]
    Node(nodes::NodeCommand),
    /// Move from SQLite to PostgreSQL
    #[command(subcommand)]
    Db(nodes::DbCommand),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Command {
    /// The exit code for a failure of Towline's own, where 1 would mean something else.
    pub(crate) fn failure_code(&self) -> u8 {
        match self {
            Self::Run(_) => run::FAILED,
            Self::Verify(_) => verify::FAILED,
            Self::Hook(_) => hook::BLOCK,
            _ => 1,
        }
    }
}

/// The same for a command line that can't be parsed, where 2, or 0 after help, would mean something else.
pub(crate) fn usage_code(words: &[&str]) -> Option<u8> {
    let command = words.iter().find(|word| Command::has_subcommand(word))?;
    [("run", run::FAILED), ("verify", verify::FAILED)]
        .into_iter()
        .find(|(name, _)| name == command)
        .map(|(_, code)| code)
}
