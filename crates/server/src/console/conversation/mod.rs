//! The conversation of one queue of messages, over all its runs, with the queue and its dead letters beside it.

mod detail;
mod history;
mod queue;
mod step;
mod turn;

use axum::Router;
use axum::routing::{get, post};
use maud::{Markup, html};
use serde::Deserialize;
use towline_agents::view::Coloured;
use towline_agents::{Agent, AgentState, Message};
use towline_identity::Scope;

use self::history::History;
use self::queue::Queue;
use super::device::Device;
use super::layout::Tab;
use super::show::Link;
use super::{Routes, show};
use crate::Problem;

pub(super) fn routes() -> Routes {
    Router::new()
        .route("/messages/{id}/retry", post(queue::retry))
        .route("/messages/{id}/forward", post(queue::forward))
        .route("/messages/{id}/discard", post(queue::discard))
        .route("/messages/{id}/{attempt}/{step}/{part}", get(detail::whole))
}

/// The query of a page that shows a conversation.
#[derive(Deserialize)]
pub(super) struct ConversationQuery {
    /// With this, a phone shows the status and the queue in place of the conversation.
    status: Option<String>,
    cursor: Option<String>,
}

pub(super) struct Conversation<'a> {
    /// This is the `agent` filter of the list of messages.
    pub(super) queue: &'a str,
    /// With none, its agent has not been started, or is no longer in the config.
    pub(super) agent: Option<&'a Agent>,
    /// The page's own path. A message is posted there, as `text` and `once`, and an interrupt to `PATH/interrupt`.
    pub(super) path: &'a str,
    /// With this name, the page has a field for a message.
    pub(super) recipient: Option<&'a str>,
    /// If its agent is gone, these are the agents that a message can be sent on to.
    pub(super) successors: Option<Vec<String>>,
}

impl Conversation<'_> {
    /// Returns what follows the heading of a full-height page. `status` is shown above the queue.
    pub(super) async fn render(
        &self,
        device: &Device,
        query: ConversationQuery,
        status: Markup,
    ) -> Result<Markup, Problem> {
        let queue = Queue::load(device, self).await?;
        let shows_status = query.status.is_some();
        let is_earlier_page = query.cursor.is_some();
        let turns = self.turns(device, query.cursor.as_deref()).await?;
        Ok(html! {
            div.views { (self.view_switch(queue.len(), shows_status)) }
            div.agent.flipped[shows_status] {
                section.talk aria-label="Conversation" {
                    (turns)
                    div #doing { (queue.summary(self.path)) (self.interrupt_button(device)) }
                    @if let Some(recipient) = self.recipient {
                        form #send .compose method="post" action=(self.path) autocomplete="off"
                            data-keep data-once data-go[is_earlier_page]
                        {
                            textarea name="text" rows="1" required placeholder={ "Message " (recipient) }
                                aria-label="Message" data-enter data-draft {}
                            button.primary { "Send" }
                        }
                    }
                }
                aside.stack tabindex="0" aria-label="Status and queue" {
                    (status)
                    (queue.render(device))
                }
            }
        })
    }

    /// How often its page is fetched again. No event tells of an answer that leaves the agent waiting for another.
    pub(super) fn refresh_seconds(&self) -> u32 {
        if self.agent.is_some_and(|agent| agent.state == AgentState::Waiting) { 3 } else { 30 }
    }

    fn view_switch(&self, waiting: usize, shows_status: bool) -> Markup {
        let status_path = format!("{}?status", self.path);
        let label = if waiting == 0 { "Status and queue".into() } else { format!("Status and queue ({waiting})") };
        let conversation = Link::new(self.path, "Conversation");
        let status = Link::new(&status_path, &label);
        show::switch(&[conversation, status], if shows_status { status } else { conversation })
    }

    fn interrupt_button(&self, device: &Device) -> Markup {
        let is_in_turn = self.agent.is_some_and(|agent| {
            agent.message_id.is_some() || matches!(agent.state, AgentState::Working | AgentState::Waiting)
        });
        html! {
            @if is_in_turn && device.may(Scope::Agents) {
                (show::post_button(&format!("{}/interrupt", self.path), "Interrupt", None))
            }
        }
    }

    async fn turns(&self, device: &Device, cursor: Option<&str>) -> Result<Markup, Problem> {
        let present = self.agent.and_then(|agent| agent.message_id.as_ref());
        let history = History::load(device, self.queue, present, cursor).await?;
        let items = history.items();
        let mut turns = Vec::new();
        for item in &items {
            turns.push(turn::render(device, item).await?);
        }
        let earlier = history.earlier_page();
        let advice = html! {
            p { "Send it a message. Its replies and tool calls appear here, and what it asks for goes to the inbox." }
        };
        Ok(html! {
            div #turns tabindex="0" role="group" aria-label="Turns" data-follow {
                (show::next_page_link(earlier.as_deref(), "Earlier"))
                @if items.is_empty() && earlier.is_none() { (show::empty(Tab::Agents, "No turns yet", advice)) }
                @for turn in turns { (turn) }
                @if cursor.is_some() {
                    a.more href=(self.path) { "Latest" }
                } @else if let Some(agent) = self.agent {
                    (present_state(agent, items.last().and_then(|item| item.reason())))
                }
            }
        })
    }
}

/// What follows the last turn, which has failed for `last_reason` if it has.
fn present_state(agent: &Agent, last_reason: Option<&str>) -> Markup {
    match (agent.state, &agent.error) {
        (AgentState::Waiting, _) => {
            html! { p.notice.warn { "It waits for a decision. " a href="/" { "Open the inbox" } } }
        }
        (AgentState::Working, _) => html! { p.note { "Working…" } },
        (_, Some(error)) => {
            let would_repeat = last_reason.is_some_and(|reason| reason.contains(error));
            let stderr = Coloured::parse(agent.stderr.as_deref().unwrap_or_default());
            html! {
                @if !would_repeat { p.notice.bad { (show::sentence(error)) } }
                @if !stderr.text.is_empty() { pre { (show::coloured(&stderr, 0..stderr.text.len())) } }
            }
        }
        (_, None) => html! {},
    }
}

/// Returns the path of the page that shows a message's conversation.
fn page_of(message: &Message) -> String {
    match &message.task {
        Some(task) => format!("/tasks/{task}"),
        None => format!("/agents/{}", message.agent),
    }
}
