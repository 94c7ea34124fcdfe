//! One turn: its prompt, its steps and how it ended. A turn that is over is read from its log only when that has grown.

use maud::{Markup, html};
use towline_agents::view::{HistoryItem, Prompt, Steps};
use towline_agents::{Delivery, Message, MessageState, TranscriptRequest};
use towline_base::{Error, blocking};

use super::step;
use crate::console::device::Device;
use crate::console::show;

/// Only the last so many steps of a turn are shown.
const MAX_STEPS: usize = 200;
/// In a turn's version, this stands where a cursor would if the turn could still grow.
const CLOSED: &str = "closed";

/// Returns the steps of a delivery, and the cursor at which its transcript ends for now.
pub(super) async fn read(device: &Device, message: &Message, delivery: &Delivery) -> Result<(Steps, String), Error> {
    let mut steps = Steps::of(&message.id).keeping(MAX_STEPS);
    let mut cursor = delivery.cursor.clone();
    loop {
        let request = TranscriptRequest { cursor: Some(&cursor), by_turn: true, ..TranscriptRequest::default() };
        let page = device.app.agents.transcript(device, &delivery.run_id, request).await?;
        let has_more = page.next.is_some();
        cursor = page.cursor.clone();
        steps.add_page(page);
        if steps.is_closed || !has_more {
            break;
        }
    }
    if delivery.reason.is_some() {
        steps.note_death();
    }
    Ok((steps, cursor))
}

/// Whether the browser shows this version of a turn, and the agent has added nothing to it since.
async fn is_shown(device: &Device, version: &str, delivery: Option<&Delivery>) -> bool {
    let Some(cursor) = device.shown.iter().find_map(|shown| shown.strip_prefix(version)) else { return false };
    let Some(delivery) = delivery.filter(|_| cursor != CLOSED) else { return true };
    let request = TranscriptRequest { cursor: Some(cursor), by_turn: true, ..TranscriptRequest::default() };
    // On an error the turn is read again, which shows that error.
    let later = device.app.agents.transcript(device, &delivery.run_id, request).await;
    later.is_ok_and(|page| page.items.is_empty() && page.next.is_none() && !page.ended)
}

pub(super) async fn render(device: &Device, item: &HistoryItem<'_>) -> Result<Markup, Error> {
    let message = item.message;
    // No delivery has the number 0.
    let attempt = item.delivery.as_ref().map_or(0, |delivery| delivery.attempt);
    let id = format!("turn-{}-{attempt}", message.id);
    let state = if item.is_earlier { "retried" } else { message.state.as_str() };
    let version = format!("{}.{attempt}.{state}.{}.", message.id, item.at().as_millisecond());
    if item.is_over() && is_shown(device, &version, item.own_turn()).await {
        return Ok(html! { article id=(id) data-same {} });
    }

    let mut prompt = Prompt::of(message);
    let mut end = Some(CLOSED.to_owned());
    let mut body = html! {};
    if let Some(delivery) = item.own_turn() {
        match read(device, message, delivery).await {
            Ok((mut steps, cursor)) => {
                if !steps.is_closed {
                    end = Some(cursor);
                }
                // An approver may have edited the text for its retry.
                if let Some(sent) = steps.prompt.take().filter(|_| item.is_earlier) {
                    prompt.text = sent.text;
                }
                let id = id.clone();
                let path = format!("/messages/{}/{attempt}", message.id);
                body = blocking(move || step::all(&steps, &id, &path)).await?;
            }
            Err(error) => {
                // Its node may come back.
                end = None;
                body = html! { p.note { (show::sentence(&error.to_string())) } (show::markdown(item.stored_reply())) };
            }
        }
    }

    let shown = if item.is_over() { end.map(|end| version + &end) } else { None };
    let has_usual_state = !item.is_earlier && matches!(message.state, MessageState::Delivered | MessageState::Done);
    let caption = html! {
        (message.caller) " · " (show::ago(item.at()))
        @if let Some(attempt) = item.attempt() { " · attempt " (attempt) }
        @if !has_usual_state { " · " (state) }
    };
    Ok(html! {
        article.turn id=(id) data-shown=[shown] {
            (step::prompt(&prompt, caption))
            (body)
            @if let Some(reason) = item.reason() { p.notice.bad { (show::sentence(reason)) } }
        }
    })
}
