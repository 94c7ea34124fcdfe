//! An agent's queue and its dead letters.

use axum::extract::Path;
use maud::{Markup, html};
use towline_agents::{Message, MessageState};
use towline_base::Paging;
use towline_identity::Scope;

use crate::Problem;
use crate::console::device::Device;
use crate::console::layout::redirect;
use crate::console::{Reply, show};

pub(super) struct Queue {
    dead: MessageList,
    /// These messages are held or queued.
    waiting: MessageList,
}

struct MessageList {
    /// The newest comes first.
    messages: Vec<Message>,
    has_more: bool,
}

impl Queue {
    pub(super) async fn load(device: &Device, agent: &str) -> Result<Self, Problem> {
        let queued = MessageList::load(device, agent, MessageState::Queued).await?;
        let mut waiting = MessageList::load(device, agent, MessageState::Held).await?;
        let dead = MessageList::load(device, agent, MessageState::Dead).await?;
        waiting.messages.extend(queued.messages);
        waiting.has_more |= queued.has_more;
        Ok(Self { dead, waiting })
    }

    /// How many messages both lists show.
    pub(super) fn len(&self) -> usize {
        self.dead.messages.len() + self.waiting.messages.len()
    }

    pub(super) fn render(&self, device: &Device) -> Markup {
        html! {
            (self.dead.render(device, "dead", "Dead letters", "None. A message whose turn is cut off lands here."))
            (self.waiting.render(device, "queue", "Queue", "Empty. Messages wait here for their turn."))
        }
    }
}

impl MessageList {
    async fn load(device: &Device, agent: &str, state: MessageState) -> Result<Self, Problem> {
        let page = device.app.messages.list(device, Some(agent), Some(state), &Paging::default()).await?;
        Ok(Self { messages: page.items, has_more: page.next.is_some() })
    }

    fn render(&self, device: &Device, id: &str, title: &str, if_empty: &str) -> Markup {
        html! {
            section.card {
                h2 { (title) }
                div.entries id=(id) data-steady {
                    @for message in self.messages.iter().rev() { (row(device, id, message)) }
                }
                p.none { (if_empty) }
                @if self.has_more {
                    p.note { "These are the newest. " code { "towline agent messages" } " lists more." }
                }
            }
        }
    }
}

fn row(device: &Device, list: &str, message: &Message) -> Markup {
    let Message { id, agent, state, caller, created_at, reason, text, .. } = message;
    let path = format!("/agents/{agent}/messages/{id}");
    html! {
        div.entry id={ (list) "-" (id) } {
            div {
                p { (show::brief(text, 300)) }
                small {
                    (caller) " · " (show::ago(*created_at))
                    @if *state == MessageState::Held { " · held for approval" }
                }
                @if let Some(reason) = reason { small.reason { (show::sentence(reason)) } }
            }
            @if device.may(Scope::Messages) {
                div.buttons {
                    (show::post_button(&format!("{path}/discard"), "Discard", Some("Discard this message?")))
                    @if *state == MessageState::Dead { (show::post_button(&format!("{path}/retry"), "Retry", None)) }
                }
            }
        }
    }
}

pub(super) async fn retry(device: Device, Path((_, id)): Path<(String, String)>) -> Reply {
    let message = device.app.messages.retry(&device, &id).await?;
    redirect(&format!("/agents/{}?status", message.agent))
}

pub(super) async fn discard(device: Device, Path((_, id)): Path<(String, String)>) -> Reply {
    let message = device.app.messages.discard(&device, &id).await?;
    redirect(&format!("/agents/{}?status", message.agent))
}
