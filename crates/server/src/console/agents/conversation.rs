//! An agent's messages with their turns, over all its runs. A turn that is over is read from its log only once a page.

use std::time::Duration;

use maud::{Markup, html};
use towline_app::{Page, Paging};
use towline_runs::agents::{Agent, AgentState, Entry, Message, MessageState};

use crate::Problem;
use crate::console::device::Device;
use crate::console::layout::Tab;
use crate::console::show;

/// Turns on a new page, and on one that has been open for long.
const TURNS: usize = 10;
const MOST_TURNS: usize = 50;
/// Of one turn, the last so many entries are shown, each of up to so many bytes.
const ENTRIES: usize = 200;
const REPLY: usize = 256 << 10;
const DETAIL: usize = 8 << 10;

/// Differs whenever a turn looks different, once it is over.
fn mark(message: &Message) -> Option<String> {
    message.state.is_settled().then(|| format!("{}.{}.{}", message.id, message.attempts, message.state.as_str()))
}

pub(super) async fn conversation(device: &Device, agent: &Agent, cursor: Option<String>) -> Result<Markup, Problem> {
    // The page grows by whole steps until it holds what the browser shows, so no turn goes while someone reads it.
    let (mut messages, mut paging) = (Vec::<Message>::new(), Paging { cursor, limit: Some(TURNS) });
    loop {
        let Page { items: more, next: older } = device.app.messages(device, Some(&agent.id), None, &paging).await?;
        messages.extend(more);
        paging.cursor = older;
        let has_all = device.shown.iter().all(|shown| messages.iter().any(|message| shown.starts_with(&message.id)));
        let has_turn = agent.message_id.as_ref().is_none_or(|id| messages.iter().any(|message| message.id == *id));
        if (has_all && has_turn) || paging.cursor.is_none() || messages.len() >= MOST_TURNS {
            break;
        }
    }
    let mut turns = Vec::new();
    for message in messages.iter().rev().filter(|it| it.state != MessageState::Discarded || it.run_id.is_some()) {
        turns.push(turn(device, message).await);
    }
    let advice = html! { p { "Send it a task. Its replies and tool calls appear here, and what it asks for goes to the inbox." } };
    Ok(html! {
        div #turns tabindex="0" role="group" aria-label="Turns" data-follow {
            (show::more(paging.cursor.as_deref(), "Earlier"))
            @if turns.is_empty() { (show::empty(Tab::Agents, "No messages yet", advice)) }
            @for turn in turns { (turn) }
            @match (agent.state, &agent.error) {
                (AgentState::Waiting, _) => p.notice.warn { "It waits for a decision. " a href="/" { "Open the inbox" } },
                (AgentState::Working, _) => p.note { "Working…" },
                (_, Some(error)) => {
                    @if !messages.iter().take(1).filter_map(|it| it.reason.as_ref()).any(|it| it.contains(error)) { p.notice.bad { (show::sentence(error)) } }
                    @if let Some(stderr) = agent.stderr.as_ref().filter(|it| !it.is_empty()) { pre { (show::text(stderr)) } }
                }
                _ => {}
            }
        }
    })
}

async fn turn(device: &Device, message: &Message) -> Markup {
    let (id, mark) = (format!("turn-{}", message.id), mark(message));
    if mark.as_ref().is_some_and(|mark| device.shows(mark)) {
        return html! { article id=(id) data-same {} };
    }
    let entries = entries(device, message).await;
    html! {
        article.turn id=(id) data-shown=[mark] {
            div.prompt {
                p { (show::brief(&message.text, REPLY)) }
                small {
                    (message.caller) " · " (show::ago(message.created_at))
                    @if !matches!(message.state, MessageState::Delivered | MessageState::Done) { " · " (message.state.as_str()) }
                }
            }
            @match entries {
                Ok((skipped, entries)) => {
                    @if skipped > 0 { p.note { (skipped) " earlier steps are in " code { "towline agent transcript" } "." } }
                    @for (number, it) in (skipped..).zip(&entries) { div id={ (id) "-" (number) } { (entry(it)) } }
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

/// The last entries of a message's turn, and how many came before them.
async fn entries(device: &Device, message: &Message) -> Result<(usize, Vec<Entry>), towline_app::Error> {
    let (mut entries, mut skipped, mut cursor, mut has_begun) = (Vec::new(), 0, message.cursor.clone(), false);
    while let (Some(run), Some(from)) = (&message.run_id, cursor) {
        let page = device.app.transcript(device, run, Some(&from), Duration::ZERO).await?;
        cursor = page.next;
        for entry in page.items {
            match entry {
                Entry::Prompt { message_id, .. } if message_id == message.id && !has_begun => has_begun = true,
                Entry::Prompt { .. } => return Ok((skipped, entries)),
                // The last pieces of the reply may follow this, and what comes before the prompt is another turn's.
                Entry::TurnEnd { .. } => {}
                _ if !has_begun => {}
                entry => absorb(&mut entries, entry),
            }
        }
        skipped += entries.drain(..entries.len().saturating_sub(ENTRIES)).count();
    }
    let excess = entries.drain(..entries.len().saturating_sub(ENTRIES)).count();
    Ok((skipped + excess, entries))
}

/// Adds an entry, as part of the one that it continues, changes or answers.
fn absorb(entries: &mut Vec<Entry>, entry: Entry) {
    let earlier = match &entry {
        Entry::ToolCall { id: new, .. } => {
            entries.iter().rposition(|it| matches!(it, Entry::ToolCall { id, .. } if id == new))
        }
        Entry::Decision(decision) => {
            entries.iter().rposition(|it| matches!(it, Entry::Request { title } if title.starts_with(&decision.title)))
        }
        _ => entries.len().checked_sub(1),
    };
    match (earlier.map(|index| &mut entries[index]), entry) {
        (Some(Entry::Reply { text }), Entry::Reply { text: more })
        | (Some(Entry::Thought { text }), Entry::Thought { text: more }) => {
            text.push_str(&more);
        }
        (
            Some(Entry::ToolCall { title, status, input, output, .. }),
            Entry::ToolCall { title: a, status: b, input: c, output: d, .. },
        ) => {
            for (old, new) in [(title, a), (status, b), (input, c)] {
                *old = new.or(old.take());
            }
            *output = output
                .take()
                .into_iter()
                .chain(d)
                .reduce(|all, more| if more.contains(&all) { more } else { all + &more });
        }
        (Some(request @ Entry::Request { .. }), decision @ Entry::Decision(_)) => *request = decision,
        (_, entry) => entries.push(entry),
    }
}

fn entry(entry: &Entry) -> Markup {
    html! {
        @match entry {
            Entry::Reply { text } => {
                @let start = text.ceil_char_boundary(text.len().saturating_sub(REPLY));
                @if start > 0 { p.note { "Only the end of this reply is shown." } }
                (show::markdown(&text[start..]))
            }
            Entry::Thought { text } => details.step { summary { span { "Thinking" } } p.said { (show::brief(text, DETAIL)) } },
            Entry::ToolCall { title, status, input, output, .. } => details.step {
                summary {
                    span.mono { (show::brief(title.as_deref().unwrap_or("A tool call"), 200)) }
                    @if let Some(status) = status { (show::badge(&format!("{:.20}", status.replace('_', " ")))) }
                }
                @for (name, text) in [("Input", input), ("Output", output)] {
                    @if let Some(text) = text { small { (name) } pre { (show::brief(text, DETAIL)) } }
                }
            },
            Entry::Request { title } => p.note { "Asks for: " (show::brief(title, 200)) },
            Entry::Decision(decision) => p.note {
                (show::badge(if decision.allowed { "approved" } else { "rejected" })) " "
                (show::text(&decision.title)) ": " (show::text(&decision.why))
            },
            Entry::Prompt { .. } | Entry::TurnEnd { .. } => {}
        }
    }
}
