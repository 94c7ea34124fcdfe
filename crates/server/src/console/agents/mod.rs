//! Agents: the list, and each one's page.

mod conversation;
mod queue;

use axum::Router;
use axum::extract::Path;
use axum::routing::{get, post};
use maud::{Markup, Render, html};
use serde::Deserialize;
use towline_app::Door;
use towline_gate::Scope;
use towline_runs::agents::{Agent, AgentState, MessageRequest, Steer};

use super::device::{Device, Fields};
use super::layout::{Page, Tab, back_to};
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

/// What it is doing, in a line.
fn doing(agent: &Agent) -> Markup {
    match (agent.error.as_ref().or(agent.activity.as_ref()).or(agent.task.as_ref()), agent.state) {
        (Some(text), _) => show::brief(text, 200),
        (None, AgentState::Offline) => "A message starts it".render(),
        (None, AgentState::Idle) => "Ready for a message".render(),
        (None, _) => "No task".render(),
    }
}

async fn list(device: Device) -> Reply {
    let agents = device.app.agents(&device)?;
    let advice = html! {
        p { "Add one to the config, and run " code { "towline reload" } ":" }
        pre { "[agents.dev]\ncommand = \"gemini\"\nargs = [\"--acp\"]\ncwd = \"/srv/app\"" }
    };
    let body = html! {
        (show::heading(None, "Agents", html! {}))
        @if agents.is_empty() { (show::empty(Tab::Agents, "No agents yet", advice)) }
        div.grid {
            @for agent in &agents {
                a.card.tile id={ "agent-" (agent.id) } href={ "/agents/" (agent.id) } {
                    div.top {
                        span.avatar aria-hidden="true" { (format!("{:.1}", agent.id.to_uppercase())) }
                        h2 { (agent.id) @if let Some(role) = &agent.role { " " small { (role) } } }
                        (badge(agent))
                    }
                    p.line { (doing(agent)) }
                    small {
                        (show::count(agent.turns.done, "turn")) " done · " (agent.queued) " queued"
                        @if let Some(at) = agent.last_activity { " · active " (show::ago(at)) }
                    }
                }
            }
        }
    };
    Page::new(Tab::Agents, "Agents").show(&device, body).await
}

#[derive(Deserialize)]
struct View {
    /// On a phone, the status and the queue in place of the conversation.
    status: Option<String>,
    cursor: Option<String>,
}

async fn one(device: Device, Path(name): Path<String>, Query(view): Query<View>) -> Reply {
    let (agent, path) = (device.app.agent(&device, &name)?, format!("/agents/{name}"));
    let (queue, waiting) = queue::lists(&device, &name).await?;
    let is_earlier = view.cursor.is_some();
    let second = if waiting == 0 { "Status and queue".into() } else { format!("Status and queue ({waiting})") };
    let body = html! {
        (show::heading(Some(("/agents", "the agents")), &name, badge(&agent)))
        div.views { (show::switch(&[(&path, "Conversation"), (&format!("{path}?status"), &second)], view.status.is_some().into())) }
        div.agent.flipped[view.status.is_some()] {
            section.talk aria-label="Conversation" {
                (conversation::conversation(&device, &agent, view.cursor).await?)
                @if device.may(Scope::Messages) {
                    form #send .compose method="post" action=(path) data-keep data-once data-go[is_earlier] {
                        textarea name="text" rows="1" required placeholder={ "Message " (name) } aria-label="Message" data-enter {}
                        button.primary { "Send" }
                    }
                }
            }
            aside.stack tabindex="0" aria-label="Status and queue" { (status(&device, &agent)) (queue) }
        }
    };
    Page::new(Tab::Agents, &name).filling().show(&device, body).await
}

fn status(device: &Device, agent: &Agent) -> Markup {
    let step = |step: &str, label, question| show::action(&format!("/agents/{}/{step}", agent.id), label, question);
    let Agent { state, turns, tokens, .. } = agent;
    let (is_live, all) = (!matches!(state, AgentState::Offline | AgentState::Error), turns.done + turns.failed);
    let figure = |figure: Option<u64>| figure.map(|figure| figure.render());
    html! {
        section.card {
            h2 { "Status" }
            @if device.may(Scope::Agents) {
                div.controls {
                    div { @if is_live || agent.retry_at.is_some() { (step("stop", "Stop", Some("End every process of this agent?"))) } }
                    div { @if matches!(state, AgentState::Working | AgentState::Waiting) { (step("interrupt", "Interrupt", None)) } }
                    div {
                        @if *state == AgentState::Paused { (step("resume", "Resume", None)) }
                        @else if is_live { (step("pause", "Pause", None)) }
                        @else { (step("start", "Start", None)) }
                    }
                }
            }
            p.line { (doing(agent)) }
            @for warning in &agent.warnings { p.notice.warn { (show::text(&format!("It {warning}."))) } }
            (show::facts([
                ("Program", agent.implementation.as_deref().map(show::text)),
                ("Mode", agent.mode.as_deref().map(show::text)),
                ("Last active", agent.last_activity.map(show::ago)),
                ("Next try", agent.retry_at.map(show::ago)),
                ("Turns", Some(html! { (turns.done) " done, " (turns.failed) " failed" })),
                ("Mean turn", (all > 0).then(|| show::seconds(turns.total_seconds / all as f64).render())),
                ("Tokens in", figure(tokens.and_then(|tokens| tokens.input))),
                ("Tokens out", figure(tokens.and_then(|tokens| tokens.output))),
                ("CPU", agent.cpu_seconds.map(|seconds| show::seconds(seconds).render())),
                ("Memory", agent.memory_bytes.map(|bytes| show::bytes(bytes).render())),
            ]))
            @if let Some(stderr) = agent.stderr.as_ref().filter(|stderr| !stderr.is_empty()) {
                details { summary { "Last stderr" } pre { (show::text(stderr)) } }
            }
        }
    }
}

async fn send(device: Device, Path(name): Path<String>, fields: Fields) -> Reply {
    let request = MessageRequest { to: device.app.agent(&device, &name)?.id, text: fields.text("text"), role: None };
    device.app.send_message(&device, request, fields.filled("once"), Door::Direct).await?;
    back_to(&format!("/agents/{name}"))
}

async fn steer(device: Device, Path((name, step)): Path<(String, Steer)>) -> Reply {
    back_to(&format!("/agents/{}?status", device.app.steer_agent(&device, &name, step).await?.id))
}

fn badge(agent: &Agent) -> maud::Markup {
    show::badge(&if agent.unreachable { "unreachable".into() } else { show::name(agent.state) })
}
