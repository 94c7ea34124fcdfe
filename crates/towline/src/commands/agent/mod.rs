//! `towline agent`.

mod messages;
mod send;
mod status;
mod transcript;

use std::process::ExitCode;

use reqwest::Method;
use towline_agents::{Agent, AgentState};
use towline_app::OwnKey;

pub(super) use self::status::{describe_failure, print_table};
use crate::cli::Common;
use crate::client::Client;
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show what each agent is doing
    List,
    /// Start an agent, or try a failed one again
    ///
    /// This exits 1 if the agent fails to start.
    Start(AgentArg),
    /// End every process of an agent; its conversation and its queued messages stay
    Stop(AgentArg),
    /// Have an agent forget its conversation, and begin a new one
    ///
    /// This cuts off the turn that it is working on. Its queued messages go to the new conversation.
    Reset(AgentArg),
    /// Cancel the turn that an agent is working on
    Interrupt(AgentArg),
    /// Suspend every process of an agent, until it is resumed
    Pause(AgentArg),
    /// Let a paused agent go on
    Resume(AgentArg),
    /// Send a message to an agent, and print the reply as it comes
    ///
    /// The reply goes to standard output, and all else to standard error. If one of the agent's requests is held, you
    /// decide it here on a terminal, and elsewhere are told how to. Ctrl-C only stops watching; the agent goes on.
    Send(send::Args),
    /// List the messages to agents
    ///
    /// This shows the agents' queues, and what became of earlier messages. A message that Towline has given up on is
    /// dead, and stays in the dead-letter list until you retry or discard it.
    Messages(messages::ListArgs),
    /// Send a dead message again
    Retry(messages::RetryArgs),
    /// Drop a message that is held, queued or dead
    Discard(messages::MessageArg),
    /// Print the prompts, replies, tool calls and decisions in an agent's conversation
    Transcript(transcript::Args),
}

#[derive(clap::Args)]
pub(crate) struct AgentArg {
    /// The agent's name in the config
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: String,
}

pub(super) async fn run(common: &Common, command: Command) -> anyhow::Result<ExitCode> {
    let client = &Client::new(common, OwnKey::Admin)?;
    match command {
        Command::List => status::list(client).await?,
        Command::Start(agent) => return steer(client, &agent.name, "start").await,
        Command::Stop(agent) => return steer(client, &agent.name, "stop").await,
        Command::Reset(agent) => return steer(client, &agent.name, "reset").await,
        Command::Interrupt(agent) => return steer(client, &agent.name, "interrupt").await,
        Command::Pause(agent) => return steer(client, &agent.name, "pause").await,
        Command::Resume(agent) => return steer(client, &agent.name, "resume").await,
        Command::Send(args) => return send::run(client, args).await,
        Command::Messages(args) => messages::list(client, args).await?,
        Command::Retry(args) => messages::retry(client, args).await?,
        Command::Discard(message) => messages::discard(client, message).await?,
        Command::Transcript(args) => transcript::run(client, args).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// `verb` is the last part of the route.
async fn steer(client: &Client, name: &str, verb: &str) -> anyhow::Result<ExitCode> {
    let agent: Agent = client.fetch(client.api(Method::POST, &["agents", name, verb])?).await?;
    match status::describe_failure(&agent) {
        Some(failure) => client.say(failure)?,
        None => client.say(format_args!("The agent {name} is {}.", output::name(agent.state)))?,
    }
    let could_not_start = ["start", "reset"].contains(&verb) && agent.state == AgentState::Error;
    Ok(if could_not_start { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
