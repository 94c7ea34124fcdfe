//! An agent's messages with their turns, over all its runs. A turn that is over is read from its log only once a page.

use maud::{Markup, html};
use towline_agents::{Agent, AgentState, Message, MessageState, TranscriptEntry};
use towline_base::{Page, Paging};

use super::steps::Steps;
use crate::Problem;
use crate::console::device::Device;
use crate::console::layout::Tab;
use crate::console::show;

/// A new page shows this many turns.
const FIRST_TURNS: usize = 10;
/// A page that has been open for long shows at most this many.
const MAX_TURNS: usize = 50;
/// This many bytes of a prompt or a reply are shown.
const MAX_TEXT: usize = 256 << 10;
/// This many bytes of a thought, or of a tool's input or output, are shown.
const MAX_DETAIL: usize = 8 << 10;

pub(super) async fn conversation(device: &Device, agent: &Agent, cursor: Option<String>) -> Result<Markup, Problem> {
    let messages = load_messages(device, agent, cursor).await?;
    let mut turns = Vec::new();
    for message in messages.items.iter().rev() {
        let was_never_delivered = message.state == MessageState::Discarded && message.run_id.is_none();
        if !was_never_delivered {
            turns.push(turn(device, message).await);
        }
    }
    let advice = html! {
        p { "Send it a task. Its replies and tool calls appear here, and what it asks for goes to the inbox." }
    };
    Ok(html! {
        div #turns tabindex="0" role="group" aria-label="Turns" data-follow {
            (show::next_page_link(messages.next.as_deref(), "Earlier"))
            @if turns.is_empty() { (show::empty(Tab::Agents, "No messages yet", advice)) }
            @for turn in turns { (turn) }
            (present_state(agent, messages.items.first()))
        }
    })
}

/// Loads messages, newest first, until they include the present turn and all that the browser shows. So no turn goes
/// while someone reads it.
async fn load_messages(device: &Device, agent: &Agent, cursor: Option<String>) -> Result<Page<Message>, Problem> {
    let mut messages: Vec<Message> = Vec::new();
    let mut paging = Paging { cursor, limit: Some(FIRST_TURNS) };
    loop {
        let page = device.app.messages.list(device, Some(&agent.id), None, &paging).await?;
        messages.extend(page.items);
        paging.cursor = page.next;
        let has_shown =
            device.shown.iter().all(|shown| messages.iter().any(|message| shown.starts_with(message.id.as_str())));
        let has_present = agent.message_id.as_ref().is_none_or(|id| messages.iter().any(|message| message.id == *id));
        if (has_shown && has_present) || paging.cursor.is_none() || messages.len() >= MAX_TURNS {
            return Ok(Page { items: messages, next: paging.cursor });
        }
    }
}

/// What follows the last turn.
fn present_state(agent: &Agent, newest: Option<&Message>) -> Markup {
    match (agent.state, &agent.error) {
        (AgentState::Waiting, _) => {
            html! { p.notice.warn { "It waits for a decision. " a href="/" { "Open the inbox" } } }
        }
        (AgentState::Working, _) => html! { p.note { "Working…" } },
        (_, Some(error)) => {
            let shown_above = newest.and_then(|message| message.reason.as_deref());
            let would_repeat = shown_above.is_some_and(|reason| reason.contains(error));
            let stderr = agent.stderr.as_deref().unwrap_or_default();
            html! {
                @if !would_repeat { p.notice.bad { (show::sentence(error)) } }
                @if !stderr.is_empty() { pre { (show::text(stderr)) } }
            }
        }
        (_, None) => html! {},
    }
}

/// A turn that is over has a version, which differs whenever the turn looks different.
fn version(message: &Message) -> Option<String> {
    if !message.state.is_settled() {
        return None;
    }
    Some(format!("{}.{}.{}", message.id, message.attempts, message.state.as_str()))
}

async fn turn(device: &Device, message: &Message) -> Markup {
    let id = format!("turn-{}", message.id);
    let version = version(message);
    if let Some(version) = &version
        && device.shows(version)
    {
        return html! { article id=(id) data-same {} };
    }
    let steps = Steps::load(device, message).await;
    let has_usual_state = matches!(message.state, MessageState::Delivered | MessageState::Done);
    html! {
        article.turn id=(id) data-shown=[version] {
            div.prompt {
                p { (show::brief(&message.text, MAX_TEXT)) }
                small {
                    (message.caller) " · " (show::ago(message.created_at))
                    @if !has_usual_state { " · " (message.state.as_str()) }
                }
            }
            @match steps {
                Ok(Steps { skipped, shown }) => {
                    @if skipped > 0 {
                        p.note { (skipped) " earlier steps are in " code { "towline agent transcript" } "." }
                    }
                    @for (index, entry) in shown.iter().enumerate() {
                        div id={ (id) "-" (skipped + index) } { (step(entry)) }
                    }
                }
                Err(error) => {
                    p.note { (show::sentence(&error.to_string())) }
                    (show::markdown(message.reply.as_deref().unwrap_or_default()))
                }
            }
            @if let Some(reason) = &message.reason { p.notice.bad { (show::sentence(reason)) } }
        }
    }
}

fn step(entry: &TranscriptEntry) -> Markup {
    html! {
        @match entry {
            TranscriptEntry::Reply { text } => {
                @let start = text.ceil_char_boundary(text.len().saturating_sub(MAX_TEXT));
                @if start > 0 { p.note { "Only the end of this reply is shown." } }
                (show::markdown(&text[start..]))
            }
            TranscriptEntry::Thought { text } => details.step {
                summary { span { "Thinking" } }
                p.said { (show::brief(text, MAX_DETAIL)) }
            },
            TranscriptEntry::ToolCall { title, status, input, output, .. } => details.step {
                summary {
                    span.mono { (show::brief(title.as_deref().unwrap_or("A tool call"), 200)) }
                    @if let Some(status) = status { (show::badge(&format!("{:.20}", status.replace('_', " ")))) }
                }
                @for (name, text) in [("Input", input), ("Output", output)] {
                    @if let Some(text) = text { small { (name) } pre { (show::brief(text, MAX_DETAIL)) } }
                }
            },
            TranscriptEntry::Request { title } => p.note { "Asks for: " (show::brief(title, 200)) },
            TranscriptEntry::Decision(decision) => p.note {
                (show::badge(if decision.allowed { "approved" } else { "rejected" })) " "
                (show::text(&decision.title)) ": " (show::text(&decision.why))
            },
            TranscriptEntry::Prompt { .. } | TranscriptEntry::TurnEnd { .. } => {}
        }
    }
}
