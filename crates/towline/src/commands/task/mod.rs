//! `towline task`.

mod follow;
mod show;
mod start;
mod steps;

use std::process::ExitCode;

use reqwest::Method;
use towline_app::OwnKey;
use towline_tasks::{Task, TaskStep};

use crate::cli::Common;
use crate::client::Client;

const EXIT_CODES: &str = "\
Exit codes:
  0  The task is ready or merged, or --detach was given
  1  It has failed, or was stopped or discarded";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Start a task, and follow it until it is ready
    ///
    /// The agent works in a new checkout of the repository's last commit. If it needs a decision, you are asked here on a
    /// terminal. Ctrl-C only stops watching; the task goes on.
    #[command(after_help = EXIT_CODES)]
    New(start::NewArgs),
    /// List the tasks, newest first
    List(show::ListArgs),
    /// Show a task's state, check, cost, approvals and changed files
    Show(TaskArg),
    /// Print a task's changes as a unified diff
    Diff(show::DiffArgs),
    /// Print the prompts, replies, tool calls and decisions in a task's conversation
    Transcript(show::TranscriptArgs),
    /// Follow a task from its present turn until it is ready
    #[command(after_help = EXIT_CODES)]
    Follow(TaskArg),
    /// Send a message to a task's agent, and follow the task
    ///
    /// The agent gets it in mid-turn if it can take that. A message takes up a task that is ready, has failed or was
    /// stopped.
    #[command(after_help = EXIT_CODES)]
    Send(start::SendArgs),
    /// Cancel the turn of a task's agent
    Interrupt(TaskArg),
    /// End every process of a task; its files and its conversation stay
    Stop(TaskArg),
    /// Have a task's agent forget its conversation
    Reset(TaskArg),
    /// Run a task's check on its files as they are
    #[command(after_help = EXIT_CODES)]
    Check(steps::FollowedArgs),
    /// Bring the base's new commits into a task; its agent resolves any conflicts
    #[command(after_help = EXIT_CODES)]
    Update(steps::FollowedArgs),
    /// Merge a task that is ready into its base branch, as one commit
    ///
    /// If the base has new commits, the check runs again together with those first.
    Merge(steps::DeliveryArgs),
    /// Push the branch of a task that is ready, for a pull request
    Push(steps::DeliveryArgs),
    /// Give a task up, and remove its checkout
    Discard(TaskArg),
}

#[derive(clap::Args)]
pub(crate) struct TaskArg {
    /// The task's id, or a prefix that no other has
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    id: String,
}

impl TaskArg {
    async fn fetch(&self, client: &Client) -> anyhow::Result<Task> {
        client.fetch_part(client.api(Method::GET, &["tasks", &self.id])?).await
    }
}

pub(super) async fn run(common: &Common, command: Command) -> anyhow::Result<ExitCode> {
    let client = &Client::new(common, OwnKey::Admin)?;
    match command {
        Command::New(args) => return start::new(client, args).await,
        Command::List(args) => show::list(client, args).await?,
        Command::Show(task) => show::one(client, task).await?,
        Command::Diff(args) => show::diff(client, args).await?,
        Command::Transcript(args) => show::transcript(client, args).await?,
        Command::Follow(task) => return follow::run(client, task.fetch(client).await?, None).await,
        Command::Send(args) => return start::send(client, args).await,
        Command::Interrupt(task) => steps::take(client, task, TaskStep::Interrupt).await?,
        Command::Stop(task) => steps::take(client, task, TaskStep::Stop).await?,
        Command::Reset(task) => steps::take(client, task, TaskStep::Reset).await?,
        Command::Check(args) => return steps::take_and_follow(client, args, TaskStep::Check).await,
        Command::Update(args) => return steps::take_and_follow(client, args, TaskStep::Update).await,
        Command::Merge(args) => steps::deliver(client, args, TaskStep::Merge).await?,
        Command::Push(args) => steps::deliver(client, args, TaskStep::Push).await?,
        Command::Discard(task) => steps::take(client, task, TaskStep::Discard).await?,
    }
    Ok(ExitCode::SUCCESS)
}
