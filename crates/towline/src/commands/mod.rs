//! One module for each command.

pub(crate) mod agent;
pub(crate) mod approvals;
pub(crate) mod call;
mod check;
pub(crate) mod connect;
pub(crate) mod hook;
pub(crate) mod import;
pub(crate) mod key;
pub(crate) mod nodes;
pub(crate) mod oversight;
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
pub(crate) mod tools;
pub(crate) mod verify;

use std::process::ExitCode;

use clap::CommandFactory;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::cli::{Cli, Command};

const ADD_SERVERS: &str =
    "Add some with \"towline import FILE\" or in the config, or run \"towline serve -- COMMAND\".";

pub(crate) async fn run(Cli { command, common }: Cli) -> anyhow::Result<ExitCode> {
    match command {
        Command::Serve(args) => serve::run(&common, args).await?,
        Command::Status => status::run(&common).await?,
        Command::Check(file) => check::run(&common, &file)?,
        Command::Reload => reload::run(&common).await?,
        Command::Import(args) => import::run(&common, &args).await?,
        Command::Connect(args) => connect::run(&common, args).await?,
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
        Command::Prp(command) => return prp::run(&common, command).await,
        Command::Verify(args) => return verify::run(&common, args).await,
        Command::Supervise(args) => supervise::run(args).await?,
        Command::Approvals(args) => approvals::list(&common, args).await?,
        Command::Approve(args) => approvals::approve(&common, args).await?,
        Command::Reject(args) => approvals::reject(&common, args).await?,
        Command::Grants { command } => oversight::grants(&common, command).await?,
        Command::Notifications { command } => oversight::notifications(&common, command).await?,
        Command::Policy(command) => policy::run(&common, command).await?,
        Command::Audit(args) => return oversight::audit(&common, args).await,
        Command::Hook(command) => hook::run(&common, command).await?,
        Command::Key(command) => key::run(&common, command).await?,
        Command::Pair(args) => pair::run(&common, args).await?,
        Command::Node(command) => nodes::node(&common, command).await?,
        Command::Db(command) => nodes::db(&common, command).await?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "towline", &mut script);
            crate::output::write(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// SIGINT and SIGTERM, which from its creation on no longer end the process by themselves.
struct Interrupts([Signal; 2]);

impl Interrupts {
    fn new() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
