//! Runs: the list, starting one, and steering it.

mod output;

use axum::Router;
use axum::extract::Path;
use axum::routing::{get, post};
use jiff::Timestamp;
use maud::{Markup, Render, html};
use towline_base::Paging;
use towline_gate::Door;
use towline_identity::{Scope, agent_of};
use towline_runs::{Control, DEFAULT_RUNNER, Run, RunRequest, State};

use super::device::{Device, Fields};
use super::layout::{Page, Tab, redirect};
use super::show::Link;
use super::{Reply, Routes, show};
use crate::Problem;
use crate::body::Query;

pub(super) fn routes() -> Routes {
    Router::new()
        .route("/runs", get(list).post(start))
        .route("/runs/{id}", get(one))
        .route("/runs/{id}/text", get(output::text))
        .route("/runs/{id}/download", get(output::download))
        .route("/runs/{id}/{control}", post(control))
}

fn badge(run: &Run) -> Markup {
    match run.exit_code {
        Some(code) if code != 0 => show::badge(&format!("exit {code}")),
        _ if run.unreachable => show::badge("unreachable"),
        _ => show::badge(run.state.as_str()),
    }
}

/// How long a run has taken, or has taken so far.
fn duration(run: &Run) -> String {
    let end = run.finished_at.unwrap_or_else(Timestamp::now);
    let seconds = end.duration_since(run.created_at).as_secs_f64();
    show::seconds(seconds.max(0.0))
}

async fn list(device: Device, Query(paging): Query<Paging>) -> Reply {
    let mut runs = device.app.runs.list(&device, None, &paging).await?;
    if paging.cursor.is_none() && runs.next.is_some() {
        prepend_live_runs(&device, &mut runs.items).await?;
    }
    let may_run = device.may(Scope::Run);
    let advice = html! {
        p {
            "Start a command " @if may_run { "above, or " }
            "with " code { "towline run -- make test" } ". It goes on when you leave."
        }
    };
    let body = html! {
        (show::heading(None, "Runs", html! {}))
        @if may_run { (form(&device)) }
        @if runs.items.is_empty() {
            (show::empty(Tab::Runs, "No runs yet", advice))
        } @else {
            ul.rows { @for run in &runs.items { (row(run)) } }
        }
        (show::next_page_link(runs.next.as_deref(), "Older"))
    };
    Page::new(Tab::Runs, "Runs").show(&device, body).await
}

/// A live run is on the first page, however many have come after it.
async fn prepend_live_runs(device: &Device, runs: &mut Vec<Run>) -> Result<(), Problem> {
    let all = Paging { cursor: None, limit: Some(Paging::MOST) };
    for state in [State::Waiting, State::Running, State::Paused] {
        let mut live = device.app.runs.list(device, Some(state), &all).await?.items;
        live.retain(|run| runs.iter().all(|listed| listed.id != run.id));
        runs.splice(..0, live);
    }
    Ok(())
}

fn row(run: &Run) -> Markup {
    let owner = if agent_of(&run.runner).is_some() { &run.runner } else { &run.caller };
    html! {
        li id=(run.id) {
            a href={ "/runs/" (run.id) } {
                div {
                    span.mono { (show::brief(&run.command, 200)) }
                    small { (owner) " · " (show::ago(run.created_at)) " · " (duration(run)) }
                }
                (badge(run))
            }
        }
    }
}

fn form(device: &Device) -> Markup {
    let config = device.app.config.get();
    let runners = config.runs.runners.keys().filter(|name| *name != DEFAULT_RUNNER);
    html! {
        form #start .card method="post" action="/runs" autocomplete="off" data-go data-keep {
            div.compose {
                textarea.mono name="command" rows="1" required placeholder="Command" aria-label="Command" data-enter
                    autocapitalize="off" autocorrect="off" spellcheck="false" {}
                button.primary { "Run" }
            }
            details {
                summary { "Options" }
                div.fields {
                    label {
                        "Runner"
                        select name="runner" {
                            option { (DEFAULT_RUNNER) }
                            @for name in runners { option { (name) } }
                        }
                    }
                    label { "Folder" input name="cwd" autocapitalize="off" spellcheck="false"; }
                    label {
                        "Time limit, in minutes"
                        input name="minutes" type="number" min="0" step="any" inputmode="decimal";
                    }
                }
            }
        }
    }
}

async fn start(device: Device, fields: Fields) -> Reply {
    let request = RunRequest {
        command: fields.text("command"),
        runner: fields.non_empty("runner"),
        cwd: fields.non_empty("cwd"),
        timeout: timeout_seconds(&fields)?,
        ..RunRequest::default()
    };
    let handle = device.app.runs.start(&device, request, Door::Direct).await?;
    redirect(&format!("/runs/{}", handle.run().id))
}

fn timeout_seconds(fields: &Fields) -> Result<Option<f64>, Problem> {
    let Some(minutes) = fields.non_empty("minutes") else { return Ok(None) };
    match minutes.parse::<f64>() {
        Ok(minutes) if minutes > 0.0 => Ok(Some(minutes * 60.0)),
        _ => Err(Problem::bad_request("the time limit is a number of minutes above zero")),
    }
}

async fn control(device: Device, Path((id, control)): Path<(String, Control)>) -> Reply {
    let run = device.app.runs.control(&device, &id, control).await?;
    redirect(&format!("/runs/{}", run.id))
}

async fn one(device: Device, Path(id): Path<String>, Query(query): Query<output::OutputQuery>) -> Reply {
    let run = device.app.runs.get(&device, &id).await?.run();
    let terminal = output::terminal(&device, &run.id, query).await;
    let command = html! { span.mono { (show::brief(&run.command, 200)) } };
    let body = html! {
        (show::heading(Some(Link::new("/runs", "the runs")), command, badge(&run)))
        details.about {
            summary { "Details" }
            pre { "\n" (show::text(&run.command)) }
            (facts(&run))
        }
        @if let Some(error) = &run.error { p.notice.bad { (show::sentence(error)) } }
        @if run.state == State::Waiting {
            @if let Some(link) = approval_link(&run) {
                p.notice.warn { "This run starts when it is approved. " (link) }
            }
        }
        @match &terminal {
            Ok(terminal) => (terminal),
            Err(error) => p.notice.plain { (show::sentence(&error.to_string())) },
        }
        (controls(&device, &run, terminal.is_ok()))
    };
    let title = format!("{:.40}", run.command);
    let refresh_seconds = if run.state.is_final() { 30 } else { 3 };
    Page::new(Tab::Runs, &title).refresh_every(refresh_seconds).full_height().show(&device, body).await
}

fn approval_link(run: &Run) -> Option<Markup> {
    let id = run.approval_id.as_ref()?;
    Some(html! { a href={ "/approvals/" (id) } { "See the request" } })
}

fn facts(run: &Run) -> Markup {
    let agent = agent_of(&run.runner);
    let has_named_runner = agent.is_none() && run.runner != DEFAULT_RUNNER;
    let memory = run.peak_memory_bytes.filter(|bytes| *bytes > 0);
    show::facts(&[
        ("By", Some(run.caller.render())),
        ("Agent", agent.map(|name| html! { a href={ "/agents/" (name) } { (name) } })),
        ("Task", run.task.as_ref().map(|id| html! { a href={ "/tasks/" (id) } { (id) } })),
        ("Runner", has_named_runner.then(|| run.runner.render())),
        ("Started", Some(show::ago(run.created_at))),
        ("Time", Some(duration(run).render())),
        ("CPU", run.cpu_seconds.map(|seconds| show::seconds(seconds).render())),
        ("Memory", memory.map(|bytes| show::bytes(bytes).render())),
        ("Folder", run.cwd.as_deref().map(show::text)),
        ("Approval", approval_link(run)),
    ])
}

fn controls(device: &Device, run: &Run, has_output: bool) -> Markup {
    let path = format!("/runs/{}", run.id);
    let is_agent = agent_of(&run.runner).is_some();
    let may_control = device.may(Scope::Run) && (!is_agent || device.may(Scope::Agents));
    html! {
        div.controls {
            div {
                @if has_output {
                    a.button href={ (path) "/download" } download={ "run-" (run.id) ".log" } { "Download" }
                }
            }
            div {
                @if may_control && !run.state.is_final() {
                    (show::post_button(&format!("{path}/cancel"), "Cancel", Some("End every process of this run?")))
                }
            }
            div {
                @if may_control && run.state == State::Running {
                    (show::post_button(&format!("{path}/pause"), "Pause", None))
                }
                @if may_control && run.state == State::Paused {
                    (show::post_button(&format!("{path}/resume"), "Resume", None))
                }
            }
        }
    }
}
