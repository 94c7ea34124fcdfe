//! `towline agent send`. The reply goes to standard output, and all else to standard error.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use reqwest::Method;
use towline_agents::{Message, MessageRequest, MessageState};
use towline_base::Page;

use crate::client::Client;
use crate::commands::Interrupts;
use crate::commands::conversation::follow;
use crate::commands::run::INTERRUPTED;
use crate::output;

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
        let agent = message.agent.clone();
        let status = async || client.agent_through_restarts(&agent).await;
        tokio::select! {
            followed = follow(client, message.clone(), status) => *message = followed?,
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
