//! Agents: the list, and each one's page.

mod conversation;
mod queue;
mod steps;

use axum::Router;
use axum::extract::Path;
use axum::routing::{get, post};
use maud::{Markup, Render, html};
use serde::Deserialize;
use towline_agents::{Agent, AgentState, MessageRequest, Steer};
use towline_gate::Door;
use towline_identity::Scope;

use super::device::{Device, Fields};
use super::layout::{Page, Tab, redirect};
use super::show::Link;
use super::{Reply, Routes, show};
use crate::body::Query;

pub(super) fn routes() -> Routes {
    Router::new()
        .route("/agents", get(list))
        .route("/agents/{name}", get(one).post(send))
        .route("/agents/{name}/{step}", post(steer))
        .route("/agents/{name}/messages/{id}/retry", post(queue::retry))
        .route("/agents/{name}/messages/{id}/discard", post(queue::discard))
}

/// What an agent is doing, in a line.
fn activity(agent: &Agent) -> Markup {
    if let Some(text) = agent.error.as_ref().or(agent.activity.as_ref()).or(agent.task.as_ref()) {
        return show::brief(text, 200);
    }
    match agent.state {
        AgentState::Offline => "A message starts it".render(),
        AgentState::Idle => "Ready for a message".render(),
        _ => "No task".render(),
    }
}

fn badge(agent: &Agent) -> Markup {
    if agent.unreachable { show::badge("unreachable") } else { show::badge(&show::variant_name(agent.state)) }
}

async fn list(device: Device) -> Reply {
    let agents = device.app.agents.list(&device)?;
    let advice = html! {
        p { "Add one to the config, and run " code { "towline reload" } ":" }
        pre { "[agents.dev]\ncommand = \"gemini\"\nargs = [\"--acp\"]\ncwd = \"/srv/app\"" }
    };
    let body = html! {
        (show::heading(None, "Agents", html! {}))
        @if agents.is_empty() { (show::empty(Tab::Agents, "No agents yet", advice)) }
        div.grid { @for agent in &agents { (tile(agent)) } }
    };
    Page::new(Tab::Agents, "Agents").show(&device, body).await
}

fn tile(agent: &Agent) -> Markup {
    html! {
        a.card.tile id={ "agent-" (agent.id) } href={ "/agents/" (agent.id) } {
            div.top {
                span.avatar aria-hidden="true" { (format!("{:.1}", agent.id.to_uppercase())) }
                h2 { (agent.id) @if let Some(role) = &agent.role { " " small { (role) } } }
                (badge(agent))
            }
            p.line { (activity(agent)) }
            small {
                (show::count(agent.turns.done, "turn")) " done · " (agent.queued) " queued"
                @if let Some(at) = agent.last_activity { " · active " (show::ago(at)) }
            }
        }
    }
}

#[derive(Deserialize)]
struct AgentQuery {
    /// With this, a phone shows the status and the queue in place of the conversation.
    status: Option<String>,
    cursor: Option<String>,
}

async fn one(device: Device, Path(name): Path<String>, Query(query): Query<AgentQuery>) -> Reply {
    let agent = device.app.agents.get(&device, &name)?;
    let queue = queue::Queue::load(&device, &name).await?;
    let shows_status = query.status.is_some();
    let is_earlier_page = query.cursor.is_some();
    let conversation = conversation::conversation(&device, &agent, query.cursor).await?;

    let path = format!("/agents/{name}");
    let body = html! {
        (show::heading(Some(Link::new("/agents", "the agents")), &name, badge(&agent)))
        div.views { (view_switch(&path, queue.len(), shows_status)) }
        div.agent.flipped[shows_status] {
            section.talk aria-label="Conversation" {
                (conversation)
                @if device.may(Scope::Messages) {
                    form #send .compose method="post" action=(path) data-keep data-once data-go[is_earlier_page] {
                        textarea name="text" rows="1" required placeholder={ "Message " (name) }
                            aria-label="Message" data-enter {}
                        button.primary { "Send" }
                    }
                }
            }
            aside.stack tabindex="0" aria-label="Status and queue" {
                (status(&device, &agent))
                (queue.render(&device))
            }
        }
    };
    Page::new(Tab::Agents, &name).full_height().show(&device, body).await
}

fn view_switch(path: &str, waiting: usize, shows_status: bool) -> Markup {
    let status_path = format!("{path}?status");
    let status_label = if waiting == 0 { "Status and queue".into() } else { format!("Status and queue ({waiting})") };
    let conversation = Link::new(path, "Conversation");
    let status = Link::new(&status_path, &status_label);
    show::switch(&[conversation, status], if shows_status { status } else { conversation })
}

fn status(device: &Device, agent: &Agent) -> Markup {
    let stderr = agent.stderr.as_deref().unwrap_or_default();
    html! {
        section.card {
            h2 { "Status" }
            @if device.may(Scope::Agents) { (controls(agent)) }
            p.line { (activity(agent)) }
            @for warning in &agent.warnings { p.notice.warn { (show::text(&format!("It {warning}."))) } }
            (facts(agent))
            @if !stderr.is_empty() {
                details { summary { "Last stderr" } pre { (show::text(stderr)) } }
            }
        }
    }
}

fn controls(agent: &Agent) -> Markup {
    let button =
        |step: &str, label, question| show::post_button(&format!("/agents/{}/{step}", agent.id), label, question);
    let is_live = !matches!(agent.state, AgentState::Offline | AgentState::Error);
    let can_stop = is_live || agent.retry_at.is_some();
    let is_in_turn = matches!(agent.state, AgentState::Working | AgentState::Waiting);
    html! {
        div.controls {
            div { @if can_stop { (button("stop", "Stop", Some("End every process of this agent?"))) } }
            div { @if is_in_turn { (button("interrupt", "Interrupt", None)) } }
            div {
                @if agent.state == AgentState::Paused {
                    (button("resume", "Resume", None))
                } @else if is_live {
                    (button("pause", "Pause", None))
                } @else {
                    (button("start", "Start", None))
                }
            }
        }
        (button("reset", "New conversation", Some("Have this agent forget all that was said so far?")))
    }
}

fn facts(agent: &Agent) -> Markup {
    let turns = &agent.turns;
    let turn_count = turns.done + turns.failed;
    let mean_turn = if turn_count > 0 { Some(turns.total_seconds / turn_count as f64) } else { None };
    let tokens_in = agent.tokens.and_then(|tokens| tokens.input);
    let tokens_out = agent.tokens.and_then(|tokens| tokens.output);
    show::facts(&[
        ("Program", agent.implementation.as_deref().map(show::text)),
        ("Mode", agent.mode.as_deref().map(show::text)),
        ("Last active", agent.last_activity.map(show::ago)),
        ("Next try", agent.retry_at.map(show::ago)),
        ("Turns", Some(html! { (turns.done) " done, " (turns.failed) " failed" })),
        ("Mean turn", mean_turn.map(|seconds| show::seconds(seconds).render())),
        ("Tokens in", tokens_in.map(|count| count.render())),
        ("Tokens out", tokens_out.map(|count| count.render())),
        ("CPU", agent.cpu_seconds.map(|seconds| show::seconds(seconds).render())),
        ("Memory", agent.memory_bytes.map(|bytes| show::bytes(bytes).render())),
    ])
}

async fn send(device: Device, Path(name): Path<String>, fields: Fields) -> Reply {
    let agent = device.app.agents.get(&device, &name)?;
    let request = MessageRequest { to: agent.id, text: fields.text("text"), ..MessageRequest::default() };
    device.app.messages.send(&device, request, fields.non_empty("once"), Door::Direct).await?;
    redirect(&format!("/agents/{name}"))
}

async fn steer(device: Device, Path((name, step)): Path<(String, Steer)>) -> Reply {
    let agent = device.app.agents.steer(&device, &name, step).await?;
    redirect(&format!("/agents/{}?status", agent.id))
}
