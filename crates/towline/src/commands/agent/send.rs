//! `towline agent send`. The reply goes to standard output, and all else to standard error.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use reqwest::{Method, StatusCode};
use towline_agents::{Agent, Message, MessageRequest, MessageState, TranscriptEntry};
use towline_base::Page;

use super::status::describe_failure;
use super::transcript::{self, Printer};
use crate::client::{Client, refusal_status};
use crate::commands::Interrupts;
use crate::commands::run::INTERRUPTED;
use crate::output;

/// How long the daemon is asked to wait for a message to change its state.
const STATE_WAIT_SECONDS: u32 = 3;

const EXIT_CODES: &str = "\
Exit codes:
  0  Every message is done
  1  A message is not done, as when it ends dead";

#[derive(clap::Args)]
#[command(after_help = EXIT_CODES)]
pub(crate) struct Args {
    /// An agent's name, "all" for every agent, or "orchestrator" for the least busy one
    to: String,
    /// The message, or "-" to read it from standard input
    #[arg(required = true)]
    text: Vec<String>,
    /// With "all" or "orchestrator", choose only among the agents of this role
    #[arg(long)]
    role: Option<String>,
    /// Add the message to the turn that is under way, if the agent can take it there
    #[arg(long)]
    steer: bool,
    /// Send a text file or an image along; repeat this for several
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Print each message's id, and don't wait for the reply
    #[arg(short, long)]
    detach: bool,
    /// Make the command safe to repeat: a repeat with the same key sends nothing new
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
}

pub(super) async fn run(client: &Client, args: Args) -> anyhow::Result<ExitCode> {
    let mut text = args.text.join(" ");
    if text == "-" {
        text = std::io::read_to_string(std::io::stdin()).context("could not read the message")?;
    }
    let attachments = crate::commands::attachments::read_all(&args.attach)?;
    let body = MessageRequest { to: args.to, text, role: args.role, steer: args.steer, attachments };
    let key = args.idempotency_key.unwrap_or_else(towline_identity::new_token);
    let request = || Ok(client.api(Method::POST, &["messages"])?.header("idempotency-key", &key).json(&body));
    let mut sent: Page<Message> = client.deliver(request).await?.json().await?;

    let mut interrupts = Interrupts::new()?;
    let agents_need_naming = sent.items.len() > 1 || sent.items.iter().any(|message| message.agent != message.to);
    for message in &mut sent.items {
        if args.detach {
            client.say(&message.id)?;
            continue;
        }
        if agents_need_naming && !client.prints_json() {
            output::note(format_args!("{}:", message.agent));
        }
        tokio::select! {
            followed = follow(client, message.clone()) => *message = followed?,
            () = interrupts.next() => {
                note_that_it_goes_on(message);
                return Ok(INTERRUPTED.into());
            }
        }
    }
    if client.prints_json() {
        output::line(serde_json::json!(sent))?;
    }
    let succeeded = args.detach || sent.items.iter().all(|message| message.state == MessageState::Done);
    Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn note_that_it_goes_on(Message { id, agent, .. }: &Message) {
    output::note(format_args!(
        "\nThe message {id} goes on. \"towline agent interrupt {agent}\" cancels its turn, and \
         \"towline agent discard {id}\" drops it before that."
    ));
}

/// Returns the message once it is settled, or its agent has been given up.
async fn follow(client: &Client, mut message: Message) -> anyhow::Result<Message> {
    let mut printed_attempt = None;
    let mut last_news = None;
    let mut is_unchanged = false;
    loop {
        let has_new_turn = message.run_id.is_some() && printed_attempt != Some(message.attempts);
        if has_new_turn && !client.prints_json() {
            match print_turn(client, &message).await {
                Ok(()) => printed_attempt = Some(message.attempts),
                // A key that may only send can't read the transcript, and gets the reply at the end.
                Err(error) if is_hidden(&error) => {
                    printed_attempt = None;
                    if let Some(reply) = &message.reply {
                        output::line(reply)?;
                    }
                }
                Err(error) => return Err(error),
            }
        }

        let is_stuck = is_unchanged && message.state == MessageState::Queued;
        let awaited_agent = if is_stuck { client.agent(&message.agent).await? } else { None };
        if let Some(agent) = &awaited_agent
            && agent.retry_at.is_none()
            && let Some(failure) = describe_failure(agent)
        {
            output::note(format_args!("{failure}\nThe message {} stays queued.", message.id));
            return Ok(message);
        }

        let news = news(&message, awaited_agent);
        if news != last_news
            && !client.prints_json()
            && let Some(news) = &news
        {
            output::note(news);
        }
        last_news = news;

        if message.state.is_settled() {
            return Ok(message);
        }
        let earlier_state = message.state;
        message = client.message_after(&message.id, earlier_state, STATE_WAIT_SECONDS).await?;
        is_unchanged = message.state == earlier_state;
    }
}

fn is_hidden(error: &anyhow::Error) -> bool {
    matches!(refusal_status(error), Some(StatusCode::FORBIDDEN | StatusCode::NOT_FOUND))
}

/// Returns what there is to say of a message that is not being worked on. One that is queued for a moment is no news.
fn news(message: &Message, awaited_agent: Option<Agent>) -> Option<String> {
    let Message { id, agent, reason, .. } = message;
    let news = match message.state {
        MessageState::Held => format!("Waiting for a decision: towline approve {}", message.approval_id.as_ref()?),
        MessageState::Queued => match reason {
            Some(reason) => format!("Queued: {agent} can't take it yet, because {reason}"),
            None => format!("Queued: {agent} is {}.", output::name(awaited_agent?.state)),
        },
        MessageState::Dead => {
            format!("The message is dead: {}\n\"towline agent retry {id}\" sends it again.", reason.as_ref()?)
        }
        MessageState::Discarded => format!("The message {id} was discarded."),
        MessageState::Delivered | MessageState::Done => return None,
    };
    Some(news)
}

/// Prints a message's turn as it goes, until the turn or its run ends.
async fn print_turn(client: &Client, message: &Message) -> anyhow::Result<()> {
    let run_id = message.run_id.as_deref().unwrap_or_default();
    let mut cursor = message.cursor.clone();
    let mut printer = Printer::of_reply();
    let mut has_begun = false;
    let mut has_ended = false;
    let mut is_complete = false;
    loop {
        let wait_seconds = match &message.joined {
            _ if has_ended => 0,
            Some(_) => 1,
            None => transcript::WAIT_SECONDS,
        };
        let page = client.transcript(run_id, cursor.as_deref(), wait_seconds).await?;
        for entry in &page.items {
            match entry {
                TranscriptEntry::Prompt { .. } if has_ended => return printer.end_line(),
                // Another message may join the turn.
                TranscriptEntry::Prompt { message_id, .. } => has_begun |= *message_id == message.id,
                TranscriptEntry::TurnEnd { .. } if has_begun => has_ended = true,
                _ if has_begun => printer.print(entry)?,
                _ => {}
            }
        }
        if page.ended || (is_complete && page.next.is_none()) {
            return printer.end_line();
        }
        // A message that joins a turn may also have missed its end, or never have been sent.
        if (has_ended || message.joined.is_some()) && page.next.is_none() {
            // More of the reply may follow the turn's end. The message stays delivered until that is there.
            let wait_seconds = u32::from(has_ended);
            let now = client.message_after(&message.id, MessageState::Delivered, wait_seconds).await?;
            is_complete = now.state != MessageState::Delivered || now.attempts != message.attempts;
            has_ended |= is_complete && has_begun;
            if is_complete && !has_begun {
                return printer.end_line();
            }
        }
        cursor = Some(page.cursor);
    }
}
