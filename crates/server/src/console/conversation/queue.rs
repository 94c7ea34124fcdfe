//! A conversation's queue and its dead letters.

use axum::extract::Path;
use maud::{Markup, html};
use towline_agents::{Message, MessageState};
use towline_base::Paging;
use towline_identity::Scope;

use super::{Conversation, page_of};
use crate::Problem;
use crate::console::device::{Device, Fields};
use crate::console::layout::redirect;
use crate::console::{Reply, show};

/// This many bytes of a message's text are shown in a list, and this many on a tap.
const BRIEF_TEXT: usize = 300;
const LONG_TEXT: usize = 8 << 10;

pub(super) struct Queue {
    dead: MessageList,
    /// These messages are held or queued.
    waiting: MessageList,
    successors: Option<Vec<String>>,
}

struct MessageList {
    /// The newest comes first.
    messages: Vec<Message>,
    has_more: bool,
}

impl Queue {
    pub(super) async fn load(device: &Device, conversation: &Conversation<'_>) -> Result<Self, Problem> {
        let queued = MessageList::load(device, conversation.queue, MessageState::Queued).await?;
        let mut waiting = MessageList::load(device, conversation.queue, MessageState::Held).await?;
        let dead = MessageList::load(device, conversation.queue, MessageState::Dead).await?;
        waiting.messages.extend(queued.messages);
        waiting.has_more |= queued.has_more;
        Ok(Self { dead, waiting, successors: conversation.successors.clone() })
    }

    /// How many messages both lists show.
    pub(super) fn len(&self) -> usize {
        self.dead.messages.len() + self.waiting.messages.len()
    }

    /// One line for all that waits, so that it never pushes the present turn out of sight.
    pub(super) fn summary(&self, path: &str) -> Markup {
        let MessageList { messages, has_more } = &self.waiting;
        html! {
            @if let Some(newest) = messages.iter().max_by_key(|message| message.created_at) {
                a.line href={ (path) "?status" } {
                    b { (messages.len()) @if *has_more { "+" } " waiting" } " " (show::brief(&newest.text, 200))
                }
            }
        }
    }

    pub(super) fn render(&self, device: &Device) -> Markup {
        html! {
            (self.list(device, &self.dead, "dead", "Dead letters", "None. A message whose turn is cut off lands here."))
            (self.list(device, &self.waiting, "queue", "Queue", "Empty. Messages wait here for their turn."))
        }
    }

    fn list(&self, device: &Device, list: &MessageList, id: &str, title: &str, if_empty: &str) -> Markup {
        html! {
            section.card {
                h2 { (title) }
                div.entries id=(id) data-steady {
                    @for message in list.messages.iter().rev() { (self.row(device, id, message)) }
                }
                p.none { (if_empty) }
                @if list.has_more {
                    p.note { "These are the newest. " code { "towline agent messages" } " lists more." }
                }
            }
        }
    }

    fn row(&self, device: &Device, list: &str, message: &Message) -> Markup {
        let Message { id, state, caller, created_at, reason, text, .. } = message;
        let path = format!("/messages/{id}");
        let can_retry = *state == MessageState::Dead && self.successors.is_none();
        html! {
            div.entry id={ (list) "-" (id) } {
                div {
                    p { (show::brief(text, BRIEF_TEXT)) }
                    @if text.len() > BRIEF_TEXT {
                        details { summary { "More" } p.said { (show::brief(text, LONG_TEXT)) } }
                    }
                    small {
                        (caller) " · " (show::ago(*created_at))
                        @if *state == MessageState::Held { " · held for approval" }
                    }
                    @if let Some(reason) = reason { small.reason { (show::sentence(reason)) } }
                }
                @if device.may(Scope::Messages) {
                    div.buttons {
                        (show::post_button(&format!("{path}/discard"), "Discard", Some("Discard this message?")))
                        @if can_retry { (show::post_button(&format!("{path}/retry"), "Retry", None)) }
                    }
                    (self.forward_form(message))
                }
            }
        }
    }

    fn forward_form(&self, message: &Message) -> Markup {
        let successors = self.successors.as_deref().unwrap_or_default();
        let path = format!("/messages/{}/forward", message.id);
        html! {
            @if !successors.is_empty() && message.state != MessageState::Held {
                form.forward id=(path) method="post" action=(path) {
                    select name="to" aria-label="Send on to" {
                        @for name in successors { option value=(name) { "To " (name) } }
                    }
                    button { "Send on" }
                }
            }
        }
    }
}

impl MessageList {
    async fn load(device: &Device, queue: &str, state: MessageState) -> Result<Self, Problem> {
        let page = device.app.messages.list(device, Some(queue), Some(state), &Paging::default()).await?;
        Ok(Self { messages: page.items, has_more: page.next.is_some() })
    }
}

pub(super) async fn retry(device: Device, Path(id): Path<String>) -> Reply {
    back_to_queue(&device.app.messages.retry(&device, &id).await?)
}

pub(super) async fn forward(device: Device, Path(id): Path<String>, fields: Fields) -> Reply {
    back_to_queue(&device.app.messages.forward(&device, &id, &fields.text("to")).await?)
}

pub(super) async fn discard(device: Device, Path(id): Path<String>) -> Reply {
    back_to_queue(&device.app.messages.discard(&device, &id).await?)
}

fn back_to_queue(message: &Message) -> Reply {
    redirect(&format!("{}?status", page_of(message)))
}
