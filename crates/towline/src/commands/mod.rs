//! One module for each command.

pub(crate) mod activity;
pub(crate) mod agent;
pub(crate) mod approvals;
mod attachments;
pub(crate) mod audit;
pub(crate) mod call;
pub(crate) mod check;
pub(crate) mod connect;
mod conversation;
pub(crate) mod db;
pub(crate) mod grants;
pub(crate) mod hook;
pub(crate) mod import;
pub(crate) mod key;
pub(crate) mod login;
pub(crate) mod node;
pub(crate) mod notifications;
pub(crate) mod pair;
pub(crate) mod policy;
pub(crate) mod prp;
mod reload;
pub(crate) mod run;
pub(crate) mod runs;
pub(crate) mod serve;
mod status;
pub(crate) mod stdio;
pub(crate) mod supervise;
pub(crate) mod task;
mod tool_changes;
pub(crate) mod tools;
pub(crate) mod verify;

use std::process::ExitCode;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::cli::{self, Cli, Command};
use crate::output;

const ADD_SERVERS: &str =
    "Add some with \"towline import FILE\" or in the config, or run \"towline serve -- COMMAND\".";

pub(crate) async fn run(Cli { command, common }: Cli) -> anyhow::Result<ExitCode> {
    match command {
        Command::Serve(args) => serve::run(&common, args).await?,
        Command::Status => status::run(&common).await?,
        Command::Check(args) => check::run(&common, &args).await?,
        Command::Reload => reload::run(&common).await?,
        Command::Import(args) => import::run(&common, &args).await?,
        Command::Connect(args) => connect::run(&common, args).await?,
        Command::Login(args) => login::login(&common, args).await?,
        Command::Logout(args) => login::logout(&common, args).await?,
        Command::Tools(args) => return tools::run(&common, args).await,
        Command::Call(args) => return call::run(&common, args).await,
        Command::Stdio(args) => stdio::run(&common, args).await?,
        Command::Run(args) => return run::run(&common, args).await,
        Command::Ps(args) => runs::ps(&common, args).await?,
        Command::Logs(args) => runs::logs(&common, args).await?,
        Command::Pause(run) => runs::control(&common, run, "pause").await?,
        Command::Resume(run) => runs::control(&common, run, "resume").await?,
        Command::Cancel(run) => runs::control(&common, run, "cancel").await?,
        Command::Agent(command) => return agent::run(&common, command).await,
        Command::Task(command) => return task::run(&common, command).await,
        Command::Prp(command) => return prp::run(&common, command).await,
        Command::Verify(args) => return verify::run(&common, args).await,
        Command::Supervise(args) => supervise::run(args).await?,
        Command::Approvals(args) => approvals::list(&common, args).await?,
        Command::Approve(args) => approvals::approve(&common, args).await?,
        Command::Reject(args) => approvals::reject(&common, args).await?,
        Command::Grants { command } => grants::run(&common, command).await?,
        Command::Notifications { command } => notifications::run(&common, command).await?,
        Command::Policy(command) => policy::run(&common, command).await?,
        Command::Activity(args) => activity::run(&common, args).await?,
        Command::Audit(args) => return audit::run(&common, args).await,
        Command::Hook(command) => hook::run(&common, command).await?,
        Command::Key(command) => key::run(&common, command).await?,
        Command::Pair(args) => pair::run(&common, args).await?,
        Command::Node(command) => node::run(&common, command).await?,
        Command::Db(command) => db::run(&common, command).await?,
        Command::Completions { shell } => print_completions(shell)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli::definition(), "towline", &mut script);
    output::write(&script)
}

/// Receives SIGINT and SIGTERM. Once this has been created, they no longer end the process by themselves.
struct Interrupts {
    interrupt: Signal,
    terminate: Signal,
}

impl Interrupts {
    fn new() -> std::io::Result<Self> {
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())? })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }
}
