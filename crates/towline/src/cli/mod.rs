//! The commands. Their doc comments are the help text, from which a test generates `docs/reference/cli.md`.

mod groups;
mod options;
#[cfg(test)]
mod reference;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

pub(crate) use self::options::{Common, ConfigFile, ConfigFiles, Workspace};
use crate::commands::{
    activity, agent, approvals, audit, call, check, connect, db, grants, hook, import, key, login, node, notifications,
    pair, policy, prp, run, runs, serve, stdio, supervise, task, tools, verify,
};

/// The exit code of most commands when they fail.
pub(crate) const FAILED: u8 = 1;

const LONG_ABOUT: &str = concat!(
    env!("CARGO_PKG_DESCRIPTION"),
    ".\n\n\
     Start the daemon with \"towline serve\". Most other commands talk to that daemon. Where a command takes an id, \
     a prefix that no other id has is enough.\n\n\
     A failure prints its cause on standard error and exits 1, and a wrong option exits 2. The commands \"run\" and \
     \"verify\" have exit codes of their own."
);

#[derive(Parser)]
#[command(name = "towline", version, about, long_about = LONG_ABOUT)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) common: Common,
}

// A new command also needs a place in `groups::GROUPS`.
#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run the daemon
    ///
    /// The daemon serves your MCP servers over HTTP, runs commands and agents, and holds risky actions until a person
    /// decides. It stays in the foreground until you press Ctrl-C.
    ///
    /// As it starts, it prints a snippet to paste into an MCP client's config. On a terminal, the snippet holds the
    /// token of the key "agent". Any other output may be a log, so there the snippet uses "towline stdio", which reads
    /// the token itself.
    Serve(serve::Args),
    /// Show how the daemon, its servers and its agents are doing
    ///
    /// For each server and agent that has failed, this also shows the last failure and the end of its standard error.
    Status,
    /// Check the config file for mistakes
    ///
    /// This needs no daemon. It starts each sandbox, with a shell in the place of its program. A command that isn't
    /// installed or a sandbox that fails is a warning, not an error.
    Check(check::Args),
    /// Apply a changed config without restarting the daemon
    ///
    /// This prints the servers that were added, restarted or removed.
    Reload,
    /// Copy the servers of an MCP client's config into Towline's
    ///
    /// This is the first step in moving a client's servers behind Towline. Then run "towline reload" or "towline
    /// serve", and replace the client's own entries with the one from "towline connect".
    Import(import::Args),
    /// Create a key for an MCP client, and print its config entry
    ///
    /// Put the entry into the client's config in place of the servers that Towline now serves. For Claude Code, Codex
    /// and Gemini CLI, this also prints a hook that puts their built-in tools under your rules.
    Connect(connect::Args),
    /// Sign in to a remote MCP server with OAuth
    ///
    /// This prints a URL, opens it in a browser, and waits until you have signed in there. The browser may be on another
    /// machine. One sign-in serves all clients, and the daemon keeps it alive.
    Login(login::Args),
    /// Forget the sign-in to a remote MCP server
    ///
    /// This deletes Towline's tokens. To withdraw its access as well, do that in your account with the server's provider.
    Logout(login::LogoutArgs),
    /// List the tools of the MCP servers
    ///
    /// If a server could not list its tools, this prints the others' and exits 1.
    Tools(tools::Args),
    /// Call a tool of an MCP server
    ///
    /// This prints the tool's result, and exits 1 if the tool reports an error.
    Call(call::Args),
    /// Serve MCP on standard input and output
    ///
    /// This is for MCP clients that can only launch a command. It relays their messages to the daemon, and reconnects
    /// when the daemon restarts.
    Stdio(stdio::Args),
    /// Run a command under the daemon, as if it ran here
    ///
    /// The daemon starts the command and records its output; this is called a run. "towline run" behaves like the
    /// command itself: it passes on standard input, prints the output, and exits with the command's code.
    ///
    /// Ctrl-C cancels the run and waits for it to end, and a second Ctrl-C stops waiting. If the terminal closes, the
    /// run goes on.
    Run(run::Args),
    /// List the newest runs, and all live ones
    Ps(runs::PsArgs),
    /// Print a run's output
    ///
    /// The run's standard output goes to standard output, and its standard error to standard error.
    Logs(runs::LogsArgs),
    /// Suspend every process of a run, until it is resumed
    ///
    /// This returns once the run is paused.
    Pause(runs::RunArg),
    /// Let a paused run go on
    ///
    /// This returns once the run is running again.
    Resume(runs::RunArg),
    /// End every process of a run
    ///
    /// This returns once the run has ended.
    Cancel(runs::RunArg),
    /// Send work to agents, and see what they are doing
    ///
    /// An agent is an AI coding program that the daemon starts for you. Each has a table [agents.NAME] in the config,
    /// and a queue of messages. Its work on one message is called a turn.
    #[command(subcommand)]
    Agent(agent::Command),
    /// Hand an agent a task, and review and merge its work
    ///
    /// A task is one piece of work for an agent, in a git checkout of its own. It is ready once Towline has seen its
    /// check pass on exactly the files that you will merge.
    #[command(subcommand)]
    Task(task::Command),
    /// Read and write plans (PRPs), and route their signals
    ///
    /// A plan, or PRP, is a markdown file with a goal, checklists and progress lines. A signal is a two-letter code in
    /// a plan, such as [bb] for a blocker. The daemon watches the plans in the folders that prps.dirs names in the
    /// config, and routes their signals to agents and people.
    #[command(subcommand)]
    Prp(prp::Command),
    /// Check whether a text was really printed, or only claimed
    ///
    /// Use this when an agent says something like "all tests passed". It searches a run's output or an agent's
    /// transcript for the exact text, and tells what a process or a tool printed from what the agent only said.
    Verify(verify::Args),
    /// Pass a sandboxed agent's file proposals to the host
    ///
    /// This is the sidecar for a sandbox. It runs inside the sandbox, and needs no daemon, config or data folder
    /// there. It takes an agent's proposals to change a file, and queues them in a folder that is shared with the host,
    /// where a person decides.
    Supervise(supervise::Args),
    /// Review the actions that wait for a decision
    ///
    /// When a rule holds an action, it waits as an approval until a person decides. On a terminal, this shows each one,
    /// oldest first, and asks what to do. Elsewhere it prints them as a table.
    Approvals(approvals::ListArgs),
    /// Let a held action go ahead
    Approve(approvals::ApproveArgs),
    /// Refuse a held action
    Reject(approvals::DecideArgs),
    /// List or revoke temporary permissions
    ///
    /// A grant lets a caller repeat an approved action for a while without being asked. "towline approve --for" makes
    /// one. With no subcommand, this lists the grants.
    Grants {
        #[command(subcommand)]
        command: Option<grants::Command>,
    },
    /// List, retry or discard undelivered notifications
    ///
    /// With no subcommand, this lists the notifications that were not delivered, with the last error of each.
    Notifications {
        #[command(subcommand)]
        command: Option<notifications::Command>,
    },
    /// Test what the rules would decide
    #[command(subcommand)]
    Policy(policy::Command),
    /// Show and search what callers have done
    ///
    /// Every tool call, run, message and request of an agent leaves a record when it ends: who asked, what was decided,
    /// and how it went. This prints the newest records that match, oldest first. With --json, it prints them newest first,
    /// with their rules, errors and arguments.
    Activity(activity::Args),
    /// Show or check the audit log
    ///
    /// With no subcommand, this prints the newest entries: who did what, and when.
    Audit(audit::Args),
    /// Put an agent that you start yourself under the rules
    ///
    /// The agent runs this command before it uses a tool, and does as the answer says. "towline connect" prints the
    /// settings that have Claude Code, Codex or Gemini CLI do so.
    #[command(subcommand)]
    Hook(hook::Command),
    /// Create, list, rotate and revoke API keys
    ///
    /// A key names a caller and says what it may do. The caller proves that it holds the key with a secret token.
    #[command(subcommand)]
    Key(key::Command),
    /// Print a one-time link that signs a browser in to the console
    ///
    /// The console is Towline's web interface. The link works once, within ten minutes. If the config sets public_url,
    /// this also prints a QR code for a phone.
    Pair(pair::Args),
    /// List and retire the daemons that share a database
    ///
    /// Several daemons can share one PostgreSQL database. Each of them is called a node.
    #[command(subcommand)]
    Node(node::Command),
    /// Move from SQLite to PostgreSQL
    #[command(subcommand)]
    Db(db::Command),
    /// Print a shell's completion script
    Completions {
        /// The shell that the script is for
        shell: clap_complete::Shell,
    },
}

impl Command {
    /// Returns the exit code for a failure of Towline's own. For some commands, 1 means something else.
    pub(crate) fn failure_code(&self) -> u8 {
        match self {
            Self::Run(_) => run::FAILED,
            Self::Verify(_) => verify::FAILED,
            Self::Hook(_) => hook::BLOCK,
            _ => FAILED,
        }
    }
}

/// Returns the whole command line's definition, with its help.
pub(crate) fn definition() -> clap::Command {
    groups::with_grouped_help(Cli::command())
}

/// Parses this process's arguments.
pub(crate) fn parse() -> Result<Cli, clap::Error> {
    let matches = definition().try_get_matches()?;
    Cli::from_arg_matches(&matches).map_err(|error| error.format(&mut definition()))
}

/// Returns the exit code for a command line that can't be parsed, if clap's 2, or its 0 after help, would mean
/// something else for that command.
pub(crate) fn usage_code(words: &[&str]) -> Option<u8> {
    let command = words.iter().find(|word| Command::has_subcommand(word))?;
    match *command {
        "run" => Some(run::FAILED),
        "verify" => Some(verify::FAILED),
        _ => None,
    }
}
