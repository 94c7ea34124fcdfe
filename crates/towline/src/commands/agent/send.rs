//! `towline agent send`. The reply goes to standard output, and all else to standard error.

use std::process::ExitCode;

use anyhow::Context;
use reqwest::{Method, StatusCode};
use towline_app::Page;
use towline_runs::agents::{Agent, Entry, Message, MessageRequest, MessageState};

use super::transcript::Printer;
use crate::client::{Client, Refused};
use crate::commands::Interrupts;
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Exits 0 when every message is done, and 1 when one is not. Ctrl-C only stops watching.")]
pub(crate) struct Args {
    /// An agent's name, all, or orchestrator for the least busy
    to: String,
    /// The message; - reads it from standard input
    #[arg(required = true)]
    text: Vec<String>,
    /// Narrows all and orchestrator to the agents of this role
    #[arg(long)]
    role: Option<String>,
    /// Print the messages' ids, and don't wait
    #[arg(short, long)]
    detach: bool,
    /// A repeat with the same key sends nothing new
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
}

pub(super) async fn run(client: &Client, args: Args) -> anyhow::Result<ExitCode> {
    let text = match args.text.join(" ") {
        text if text == "-" => std::io::read_to_string(std::io::stdin()).context("could not read the message")?,
        text => text,
    };
    let (body, key) = (
        MessageRequest { to: args.to, text, role: args.role },
        args.idempotency_key.unwrap_or_else(towline_gate::new_token),
    );
    let request = || Ok(client.api(Method::POST, &["messages"])?.header("idempotency-key", &key).json(&body));
    let response = client.deliver(request).await?;
    let (mut page, mut interrupts) = (response.json::<Page<Message>>().await?, Interrupts::new()?);
    let several = page.items.len() > 1 || page.items.iter().any(|message| message.agent != message.to);
    for message in &mut page.items {
        if args.detach {
            client.say(&message.id)?;
            continue;
        }
        if several && client.for_people() {
            output::note(format_args!("{}:", message.agent));
        }
        *message = tokio::select! {
            followed = follow(client, message.clone()) => followed?,
            () = interrupts.next() => {
                output::note(format_args!("\nThe message {0} goes on. \"towline agent interrupt {1}\" cancels its turn, and \"towline agent discard {0}\" drops it before that.", message.id, message.agent));
                return Ok(130.into());
            }
        };
    }
    if !client.for_people() {
        output::line(serde_json::json!(page))?;
    }
    let succeeded = args.detach || page.items.iter().all(|message| message.state == MessageState::Done);
    Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Returns the message once it is settled, or its agent has been given up.
async fn follow(client: &Client, mut message: Message) -> anyhow::Result<Message> {
    let (mut shown, mut told, mut waited) = (None, None, false);
    loop {
        if message.run_id.is_some() && shown.replace(message.attempts) != Some(message.attempts) && client.for_people()
        {
            match print_turn(client, &message).await {
                // A key that may only send gets the reply at the end.
                Err(error)
                    if error
                        .downcast_ref::<Refused>()
                        .is_some_and(|it| matches!(it.status, StatusCode::FORBIDDEN | StatusCode::NOT_FOUND)) =>
                {
                    shown = None;
                    message.reply.iter().try_for_each(output::line)?;
                }
                printed => printed?,
            }
        }
        let agent =
            if waited && message.state == MessageState::Queued { client.agent(&message.agent).await? } else { None };
        let failure = agent.as_ref().filter(|agent| agent.retry_at.is_none()).and_then(super::failure);
        if let Some(failure) = failure {
            output::note(format_args!("{failure}\nThe message {} stays queued.", message.id));
            return Ok(message);
        }
        let news = news(&message, agent);
        if news != told && client.for_people() {
            news.iter().for_each(output::note);
        }
        if message.state.is_settled() {
            return Ok(message);
        }
        let before = message.state;
        message = client.progress(&message, 3).await?;
        (told, waited) = (news, message.state == before);
    }
}

/// What there is to say of a message that is not being worked on. One that is queued for a moment is no news.
fn news(Message { id, state, agent, reason, approval_id, .. }: &Message, waiting_for: Option<Agent>) -> Option<String> {
    Some(match (state, reason) {
        (MessageState::Held, _) => format!("Waiting for a decision: towline approve {}", approval_id.as_ref()?),
        (MessageState::Queued, Some(reason)) => format!("Queued: {agent} can't take it yet, because {reason}"),
        (MessageState::Queued, None) => format!("Queued: {agent} is {}.", output::name(waiting_for?.state)),
        (MessageState::Dead, reason) => {
            format!("The message is dead: {}\n\"towline agent retry {id}\" sends it again.", reason.as_ref()?)
        }
        (MessageState::Discarded, _) => format!("The message {id} was discarded."),
        _ => return None,
    })
}

/// Prints a message's turn as it goes, until that or its run ends.
async fn print_turn(client: &Client, message: &Message) -> anyhow::Result<()> {
    let (run, mut cursor) = (message.run_id.as_deref().unwrap_or_default(), message.cursor.clone());
    let mut printer = Printer::of_reply();
    let mut has_begun = false;
    let mut is_over = false;
    loop {
        let page = client.transcript(run, cursor.as_deref(), if is_over { 0 } else { 30 }).await?;
        let mut has_ended = false;
        for entry in &page.items {
            match entry {
                Entry::Prompt { .. } if has_begun => return printer.end_line(),
                Entry::Prompt { message_id, .. } => has_begun = *message_id == message.id,
                Entry::TurnEnd { .. } => has_ended = has_begun,
                _ if has_begun => printer.print(entry)?,
                _ => {}
            }
        }
        if page.ended || (is_over && page.next.is_none()) {
            return printer.end_line();
        }
        if has_ended {
            // The last pieces of the reply may follow the turn's end. The daemon waits for them before it says so.
            client.progress(&Message { state: MessageState::Delivered, ..message.clone() }, 3).await?;
            is_over = true;
        }
        cursor = Some(page.cursor);
    }
}
