//! Follows one message until it is settled. The reply goes to standard output, and all else to standard error.

use std::time::Duration;

use reqwest::StatusCode;
use tokio::time::Instant;
use towline_agents::view::Steps;
use towline_agents::{Agent, AgentState, Delivery, Message, MessageState, TranscriptRequest};

use super::QUIET;
use super::held::HeldRequests;
use super::printer::{Detail, Printer};
use crate::client::{Client, refusal_status};
use crate::commands::agent::describe_failure;
use crate::output;

/// How long the daemon is asked to wait for a message to change its state.
const STATE_WAIT_SECONDS: u32 = 3;

/// Returns the message once it is settled, or its agent has been given up.
///
/// `status` fetches the status of the agent that works on the message's queue, if this key may see that.
pub(crate) async fn follow(
    client: &Client,
    mut message: Message,
    status: impl AsyncFn() -> anyhow::Result<Option<Agent>>,
) -> anyhow::Result<Message> {
    let mut printed_attempt = None;
    let mut last_news = None;
    let mut is_unchanged = false;
    loop {
        if let Some(delivery) = message.delivery()
            && printed_attempt != Some(delivery.attempt)
            && !client.prints_json()
        {
            match print_turn(client, &message, &delivery, &status).await {
                Ok(()) => printed_attempt = Some(delivery.attempt),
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
        let awaited_agent = if is_stuck { status().await? } else { None };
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

pub(crate) fn is_hidden(error: &anyhow::Error) -> bool {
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
pub(crate) async fn print_turn(
    client: &Client,
    message: &Message,
    delivery: &Delivery,
    status: &impl AsyncFn() -> anyhow::Result<Option<Agent>>,
) -> anyhow::Result<()> {
    let mut steps = Steps::of(&message.id);
    if delivery.joined {
        steps = steps.joining();
    }
    let mut printer = Printer::new(Detail::Reply);
    let mut held = HeldRequests::default();
    let mut cursor = delivery.cursor.clone();
    let mut looked_at = Instant::now();
    // This is the message, once it is no longer in its turn.
    let mut afterwards: Option<Message> = None;
    loop {
        let patience = if afterwards.is_some() { Duration::ZERO } else { QUIET };
        let request = TranscriptRequest { cursor: Some(&cursor), patience, by_turn: true };
        let page = client.transcript(&delivery.run_id, request).await?;
        let has_more = page.next.is_some();
        let is_quiet = page.items.is_empty() && !has_more;
        cursor = page.cursor.clone();
        steps.add_page(page);
        if afterwards.as_ref().is_some_and(|message| message.reason.is_some()) {
            steps.note_death();
        }
        if steps.is_closed || (afterwards.is_some() && !has_more) {
            return printer.finish(&steps);
        }
        printer.print(&steps, is_quiet && steps.end.is_none())?;

        // The last pieces of the reply may follow the turn's end. The message stays delivered until they are there.
        if steps.end.is_some() || (is_quiet && !steps.has_begun()) {
            let now = client.message_after(&message.id, MessageState::Delivered, 1).await?;
            if now.state != MessageState::Delivered || now.attempts != delivery.attempt {
                afterwards = Some(now);
            }
        }
        if afterwards.is_none() && !has_more && looked_at.elapsed() >= QUIET {
            let agent = status().await?;
            if agent.is_some_and(|agent| agent.state == AgentState::Waiting) {
                held.show(client, message, &mut printer).await?;
            }
            looked_at = Instant::now();
        }
    }
}
