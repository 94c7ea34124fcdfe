//! An agent's queue and its dead letters.

use axum::extract::Path;
use maud::{Markup, html};
use towline_app::Paging;
use towline_gate::Scope;
use towline_runs::agents::{Message, MessageState};

use crate::Problem;
use crate::console::device::Device;
use crate::console::layout::back_to;
use crate::console::{Reply, show};

/// Both lists, and how many messages they hold.
pub(super) async fn lists(device: &Device, agent: &str) -> Result<(Markup, usize), Problem> {
    let list = async |state| {
        let page = device.app.messages(device, Some(agent), Some(state), &Paging::default()).await;
        page.map(|page| (page.items, page.next))
    };
    let ((mut queued, more_queued), (held, more_held), (dead, more_dead)) =
        (list(MessageState::Queued).await?, list(MessageState::Held).await?, list(MessageState::Dead).await?);
    queued.splice(..0, held);
    let section = |id: &str, title: &str, messages: &[Message], is_cut: bool, none: &str| {
        html! {
            section.card {
                h2 { (title) }
                div.entries id=(id) data-steady { @for message in messages.iter().rev() { (entry(device, id, message)) } }
                p.none { (none) }
                @if is_cut { p.note { "These are the newest. " code { "towline agent messages" } " lists more." } }
            }
        }
    };
    let lists = html! {
        (section("dead", "Dead letters", &dead, more_dead.is_some(), "None. A message whose turn is cut off lands here."))
        (section("queue", "Queue", &queued, more_queued.or(more_held).is_some(), "Empty. Messages wait here for their turn."))
    };
    Ok((lists, queued.len() + dead.len()))
}

fn entry(device: &Device, list: &str, message: &Message) -> Markup {
    let Message { id, agent, state, caller, created_at, reason, text, .. } = message;
    let path = format!("/agents/{agent}/messages/{id}");
    html! {
        div.entry id={ (list) "-" (id) } {
            div {
                p { (show::brief(text, 300)) }
                small { (caller) " · " (show::ago(*created_at)) @if *state == MessageState::Held { " · held for approval" } }
                @if let Some(reason) = reason { small.reason { (show::sentence(reason)) } }
            }
            @if device.may(Scope::Messages) {
                div.buttons {
                    (show::action(&format!("{path}/discard"), "Discard", Some("Discard this message?")))
                    @if *state == MessageState::Dead { (show::action(&format!("{path}/retry"), "Retry", None)) }
                }
            }
        }
    }
}

pub(super) async fn retry(device: Device, Path((_, id)): Path<(String, String)>) -> Reply {
    back_to(&format!("/agents/{}?status", device.app.retry_message(&device, &id).await?.agent))
}

pub(super) async fn discard(device: Device, Path((_, id)): Path<(String, String)>) -> Reply {
    back_to(&format!("/agents/{}?status", device.app.discard_message(&device, &id).await?.agent))
}
