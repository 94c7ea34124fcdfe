//! Agents: the list, and each one's page.

use std::collections::BTreeSet;

use axum::Router;
use axum::extract::Path;
use axum::routing::{get, post};
use maud::{Markup, Render, html};
use towline_agents::view::Coloured;
use towline_agents::{Agent, AgentState, MessageRequest, MessageState, Steer};
use towline_base::{Error, Paging};
use towline_gate::Door;
use towline_identity::Scope;

use super::conversation::{Conversation, ConversationQuery};
use super::device::{Device, Fields};
use super::layout::{Page, Tab, redirect};
use super::show::Link;
use super::{Reply, Routes, show, tasks};
use crate::body::Query;

pub(super) fn routes() -> Routes {
    Router::new()
        .route("/agents", get(list))
        .route("/agents/{name}", get(one).post(send))
        .route("/agents/{name}/{step}", post(steer))
}

/// What an agent is doing, in a line.
fn activity(agent: &Agent) -> Markup {
    if let Some(text) = agent.error.as_ref().or(agent.activity.as_ref()).or(agent.task.as_ref()) {
        return show::brief(text, 200);
    }
    match agent.state {
        AgentState::Offline => "A message starts it".render(),
        AgentState::Idle => "Ready for a message".render(),
        _ => "No message".render(),
    }
}

fn badge(agent: &Agent) -> Markup {
    if agent.unreachable { show::badge("unreachable") } else { show::badge(&show::variant_name(agent.state)) }
}

async fn list(device: Device) -> Reply {
    let agents = device.app.agents.list(&device)?;
    let dead = device.app.messages.count_by_agent(&device, MessageState::Dead).await?;
    let queued = device.app.messages.count_by_agent(&device, MessageState::Queued).await?;
    let mut removed: BTreeSet<_> = dead.keys().chain(queued.keys()).collect();
    removed.retain(|name| agents.iter().all(|agent| agent.id != **name));
    let advice = html! {
        p { "Add one to the config, and run " code { "towline reload" } ":" }
        pre { "[agents.dev]\ncommand = \"gemini\"\nargs = [\"--acp\"]\ncwd = \"/srv/app\"" }
    };
    let body = html! {
        (show::heading(None, "Agents", html! { @if !agents.is_empty() { (tasks::new_task_button(&device)) } }))
        (tasks::open_tasks(&device).await?)
        @if agents.is_empty() { (show::empty(Tab::Agents, "No agents yet", advice)) }
        div.grid {
            @for agent in &agents { (tile(agent, dead.get(&agent.id))) }
            @for name in removed { (removed_tile(name, queued.get(name), dead.get(name))) }
        }
    };
    Page::new(Tab::Agents, "Agents").show(&device, body).await
}

fn tile(agent: &Agent, dead: Option<&u64>) -> Markup {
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
            (dead_letters(dead))
        }
    }
}

/// An agent that the config no longer has, and whose messages are left.
fn removed_tile(name: &str, queued: Option<&u64>, dead: Option<&u64>) -> Markup {
    html! {
        a.card.tile id={ "agent-" (name) } href={ "/agents/" (name) "?status" } {
            div.top {
                span.avatar aria-hidden="true" { (format!("{:.1}", name.to_uppercase())) }
                h2 { (name) }
                (show::badge("removed"))
            }
            p.line { "It is no longer in the config" }
            @if let Some(count) = queued { small { (count) " queued" } }
            (dead_letters(dead))
        }
    }
}

fn dead_letters(count: Option<&u64>) -> Markup {
    html! { @if let Some(count) = count { p { span.badge.bad { (show::count(*count, "dead letter")) } } } }
}

/// Returns `None` for an agent that is no longer in the config, as long as it has messages.
async fn find(device: &Device, name: &str) -> Result<Option<Agent>, Error> {
    match device.app.agents.get(device, name) {
        Err(unknown @ Error::NotFound(_)) => {
            let newest = Paging { cursor: None, limit: Some(1) };
            let messages = device.app.messages.list(device, Some(name), None, &newest).await?.items;
            if messages.iter().any(|message| message.agent == name) { Ok(None) } else { Err(unknown) }
        }
        found => found.map(Some),
    }
}

async fn one(device: Device, Path(name): Path<String>, Query(query): Query<ConversationQuery>) -> Reply {
    let agent = find(&device, &name).await?;
    let path = format!("/agents/{name}");
    let recipient = if agent.is_some() && device.may(Scope::Messages) { Some(name.as_str()) } else { None };
    let mut successors = None;
    if agent.is_none() {
        successors = Some(device.app.agents.list(&device)?.into_iter().map(|agent| agent.id).collect());
    }
    let conversation = Conversation { queue: &name, agent: agent.as_ref(), path: &path, recipient, successors };
    let status = match &agent {
        Some(agent) => status(&device, agent),
        None => html! {
            p.notice.warn { "This agent is no longer in the config. Send its messages on to another, or discard them." }
        },
    };
    let badge = agent.as_ref().map_or_else(|| show::badge("removed"), badge);
    let body = html! {
        (show::heading(Some(Link::new("/agents", "the agents")), &name, badge))
        (conversation.render(&device, query, status).await?)
    };
    Page::new(Tab::Agents, &name).refresh_every(conversation.refresh_seconds()).full_height().show(&device, body).await
}

fn status(device: &Device, agent: &Agent) -> Markup {
    let stderr = Coloured::parse(agent.stderr.as_deref().unwrap_or_default());
    html! {
        section.card {
            h2 { "Status" }
            @if device.may(Scope::Agents) { (controls(agent)) }
            p.line { (activity(agent)) }
            @for warning in &agent.warnings { p.notice.warn { (show::text(&format!("It {warning}."))) } }
            (facts(agent))
            @if !stderr.text.is_empty() {
                details { summary { "Last stderr" } pre { (show::coloured(&stderr, 0..stderr.text.len())) } }
            }
        }
    }
}

fn controls(agent: &Agent) -> Markup {
    let button =
        |step: &str, label, question| show::post_button(&format!("/agents/{}/{step}", agent.id), label, question);
    let is_live = !matches!(agent.state, AgentState::Offline | AgentState::Error);
    let can_stop = is_live || agent.retry_at.is_some();
    html! {
        div.controls.pair {
            div { @if can_stop { (button("stop", "Stop", Some("End every process of this agent?"))) } }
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
        ("Model", agent.model.as_deref().map(show::text)),
        ("Silent since", agent.silent_since.map(show::ago)),
        ("Last active", agent.last_activity.map(show::ago)),
        ("Next try", agent.retry_at.map(show::ago)),
        ("Turns", Some(html! { (turns.done) " done, " (turns.failed) " failed" })),
        ("Mean turn", mean_turn.map(|seconds| show::seconds(seconds).render())),
        ("Tokens in", tokens_in.map(|count| count.render())),
        ("Tokens out", tokens_out.map(|count| count.render())),
        ("Cost", agent.cost_usd.map(|cost| format!("${cost:.2}").render())),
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
