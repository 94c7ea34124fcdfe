//! `towline agent`.

mod send;
mod transcript;

use std::process::ExitCode;

use reqwest::Method;
use towline_app::{OwnKey, Page};
use towline_runs::agents::{Agent, AgentState, Message};

use crate::cli::Common;
use crate::client::Client;
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show what each agent is doing
    List,
    /// Start an agent, or try one that has failed again
    Start(Name),
    /// End every process of an agent; its queued messages stay
    Stop(Name),
    /// Cancel an agent's turn
    Interrupt(Name),
    /// Stop every process of an agent, until it is resumed
    Pause(Name),
    /// Let a paused agent go on
    Resume(Name),
    /// Send a message, and print the reply as it comes
    Send(send::Args),
    /// List messages
    Messages {
        /// Only those to this agent
        agent: Option<String>,
        /// Only those in this state; dead gives the dead-letter list
        #[arg(long, value_parser = ["held", "queued", "delivered", "done", "dead", "discarded"])]
        state: Option<String>,
        /// How many of the newest to show
        #[arg(long, default_value = "20")]
        limit: usize,
    },
    /// Send a dead message again
    Retry(MessageId),
    /// Give up a message that is held, queued or dead
    Discard(MessageId),
    /// Print the prompts, replies, tool calls and decisions of an agent's run
    Transcript(transcript::Args),
}

#[derive(clap::Args)]
pub(crate) struct Name {
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: String,
}

#[derive(clap::Args)]
pub(crate) struct MessageId {
    /// The message's id, or a prefix that no other has
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    id: String,
}

pub(super) async fn run(common: &Common, command: Command) -> anyhow::Result<ExitCode> {
    let client = &Client::new(common, OwnKey::Admin)?;
    match command {
        Command::List => list(client).await?,
        Command::Start(agent) => return steer(client, agent, "start").await,
        Command::Stop(agent) => return steer(client, agent, "stop").await,
        Command::Interrupt(agent) => return steer(client, agent, "interrupt").await,
        Command::Pause(agent) => return steer(client, agent, "pause").await,
        Command::Resume(agent) => return steer(client, agent, "resume").await,
        Command::Send(args) => return send::run(client, args).await,
        Command::Messages { agent, state, limit } => {
            let request = client.api(Method::GET, &["messages"])?.query(&[("agent", agent), ("state", state)]);
            let page: Page<Message> = client.fetch(request.query(&[("limit", limit)])).await?;
            if client.for_people() {
                messages(page.items)?;
            }
        }
        Command::Retry(MessageId { id }) => change(client, Method::POST, &["messages", &id, "retry"]).await?,
        Command::Discard(MessageId { id }) => change(client, Method::DELETE, &["messages", &id]).await?,
        Command::Transcript(args) => transcript::run(client, args).await?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn list(client: &Client) -> anyhow::Result<()> {
    let Page::<Agent> { items, .. } = client.fetch(client.api(Method::GET, &["agents"])?).await?;
    match items.as_slice() {
        [] => client.say("No agents. Add [agents.NAME] to the config."),
        agents if client.for_people() => {
            table(agents)?;
            for agent in agents {
                for warning in &agent.warnings {
                    client.say(format_args!("\nWarning: the agent \"{}\" {warning}", agent.id))?;
                }
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

/// The agents, and then what is wrong with each that has failed.
pub(super) fn table(agents: &[Agent]) -> anyhow::Result<()> {
    let row = |agent: &Agent| {
        let known = |value: Option<String>| value.unwrap_or("-".into());
        let tokens = agent.tokens.and_then(|it| Some(it.input?.saturating_add(it.output.unwrap_or(0))).or(it.context));
        let cut_off = agent.last_turn.as_ref().and_then(|turn| turn.error.as_ref()).map(|why| format!("({why})"));
        [
            agent.id.clone(),
            if agent.unreachable { "unreachable".into() } else { output::name(agent.state) },
            known(agent.role.clone()),
            known(agent.mode.as_deref().map(|mode| output::brief(mode, 30))),
            agent.queued.to_string(),
            agent.turns.done.to_string(),
            agent.turns.failed.to_string(),
            known(agent.last_activity.map(output::age)),
            known(agent.cpu_seconds.map(|seconds| format!("{seconds:.1} s"))),
            known(agent.memory_bytes.map(|bytes| format!("{} MiB", bytes.div_ceil(1 << 20)))),
            known(tokens.or(agent.tokens.and_then(|it| it.context)).map(|count| count.to_string())),
            known(agent.task.clone().or(cut_off).map(|task| output::brief(&task, 60))),
        ]
    };
    let heading =
        ["AGENT", "STATE", "ROLE", "MODE", "QUEUED", "DONE", "FAILED", "QUIET", "CPU", "MEMORY", "TOKENS", "TASK"];
    output::table(heading, agents.iter().map(row))?;
    agents.iter().filter_map(failure).try_for_each(|text| output::line(format_args!("\n{}", output::visible(&text))))
}

fn failure(Agent { id, error, stderr, retry_at, .. }: &Agent) -> Option<String> {
    let next = match retry_at {
        Some(at) => {
            format!("It is tried again in {} s", at.duration_since(jiff::Timestamp::now()).as_secs().max(0) + 1)
        }
        None => format!("\"towline agent start {id}\" tries it again"),
    };
    Some(format!("{id}: {}. {next}.{}", error.as_ref()?, output::tail(stderr.as_deref().unwrap_or_default())))
}

/// `action` is the last part of the route.
async fn steer(client: &Client, Name { name }: Name, action: &str) -> anyhow::Result<ExitCode> {
    let agent: Agent = client.fetch(client.api(Method::POST, &["agents", &name, action])?).await?;
    client.say(failure(&agent).unwrap_or_else(|| format!("The agent {name} is {}.", output::name(agent.state))))?;
    Ok(if action == "start" && agent.state == AgentState::Error { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn messages(messages: Vec<Message>) -> anyhow::Result<()> {
    let row = |message: Message| {
        let outcome = message.reason.or(message.reply).map_or("-".into(), |text| output::brief(&text, 70));
        let (age, text) = (output::age(message.created_at), output::brief(&message.text, 40));
        [message.id, message.state.as_str().into(), message.agent, message.caller, age, text, outcome]
    };
    output::table(["ID", "STATE", "AGENT", "FROM", "AGE", "TEXT", "REPLY OR REASON"], messages.into_iter().map(row))
}

async fn change(client: &Client, method: Method, path: &[&str]) -> anyhow::Result<()> {
    let message: Message = client.fetch(client.api(method, path)?).await?;
    client.say(format_args!("The message {} is {}.", message.id, message.state.as_str()))
}
