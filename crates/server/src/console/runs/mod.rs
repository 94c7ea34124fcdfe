//! Runs: the list, starting one, and steering it.

mod output;

use axum::Router;
use axum::extract::Path;
use axum::routing::{get, post};
use jiff::Timestamp;
use maud::{Markup, Render, html};
use towline_app::{Door, Paging};
use towline_gate::Scope;
use towline_gate::agent_of;
use towline_runs::{Control, DEFAULT_RUNNER, Run, RunRequest, State};

use super::device::{Device, Fields, invalid};
use super::layout::{Page, Tab, back_to};
use super::{Reply, Routes, show};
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
    show::badge(
        &run.exit_code
            .filter(|code| *code != 0)
            .map_or(if run.unreachable { "unreachable" } else { run.state.as_str() }.into(), |code| {
                format!("exit {code}")
            }),
    )
}

fn took(run: &Run) -> String {
    show::seconds(run.finished_at.unwrap_or_else(Timestamp::now).duration_since(run.created_at).as_secs_f64().max(0.0))
}

async fn list(device: Device, Query(paging): Query<Paging>) -> Reply {
    let towline_app::Page { items: mut runs, next: older } = device.app.list_runs(&device, None, &paging).await?;
    // A live run is on the first page, however many have come after it.
    for state in [State::Waiting, State::Running, State::Paused]
        .into_iter()
        .filter(|_| paging.cursor.is_none() && older.is_some())
    {
        let towline_app::Page { items: mut live, .. } =
            device.app.list_runs(&device, Some(state), &Paging { cursor: None, limit: Some(Paging::MOST) }).await?;
        live.retain(|run| runs.iter().all(|listed| listed.id != run.id));
        runs.splice(..0, live);
    }
    let advice = html! { p { "Start a command " @if device.may(Scope::Run) { "above, or " } "with " code { "towline run -- make test" } ". It goes on when you leave." } };
    let body = html! {
        (show::heading(None, "Runs", html! {}))
        @if device.may(Scope::Run) { (form(&device)) }
        @if runs.is_empty() { (show::empty(Tab::Runs, "No runs yet", advice)) } @else {
            ul.rows {
                @for run in &runs {
                    li id=(run.id) {
                        a href={ "/runs/" (run.id) } {
                            div { span.mono { (show::brief(&run.command, 200)) } small { (agent_of(&run.runner).map_or(&run.caller, |_| &run.runner)) " · " (show::ago(run.created_at)) " · " (took(run)) } }
                            (badge(run))
                        }
                    }
                }
            }
        }
        (show::more(older.as_deref(), "Older"))
    };
    Page::new(Tab::Runs, "Runs").show(&device, body).await
}

fn form(device: &Device) -> Markup {
    let config = device.app.config();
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
                    label { "Runner" select name="runner" { option { (DEFAULT_RUNNER) } @for name in runners { option { (name) } } } }
                    label { "Folder" input name="cwd" autocapitalize="off" spellcheck="false"; }
                    label { "Time limit, in minutes" input name="minutes" type="number" min="0" step="any" inputmode="decimal"; }
                }
            }
        }
    }
}

async fn start(device: Device, fields: Fields) -> Reply {
    let seconds =
        |minutes: String| minutes.parse::<f64>().ok().filter(|minutes| *minutes > 0.0).map(|minutes| minutes * 60.0);
    let timeout = fields
        .filled("minutes")
        .map(|it| seconds(it).ok_or_else(|| invalid("the time limit is a number of minutes above zero")))
        .transpose()?;
    let (command, runner, cwd) = (fields.text("command"), fields.filled("runner"), fields.filled("cwd"));
    let request = RunRequest { command, runner, cwd, timeout, ..RunRequest::default() };
    let (handle, _) = device.app.start_run(&device, request, Door::Direct).await?;
    back_to(&format!("/runs/{}", handle.run().id))
}

async fn control(device: Device, Path((id, control)): Path<(String, Control)>) -> Reply {
    back_to(&format!("/runs/{}", device.app.control_run(&device, &id, control).await?.id))
}

async fn one(device: Device, Path(id): Path<String>, Query(extent): Query<output::Extent>) -> Reply {
    let run = device.app.run(&device, &id).await?.run();
    let (path, agent) = (format!("/runs/{}", run.id), agent_of(&run.runner));
    let may_steer = device.may(Scope::Run) && (agent.is_none() || device.may(Scope::Agents));
    let facts = show::facts([
        ("By", Some(run.caller.render())),
        ("Agent", agent.map(|name| html! { a href={ "/agents/" (name) } { (name) } })),
        ("Runner", (agent.is_none() && run.runner != DEFAULT_RUNNER).then(|| run.runner.render())),
        ("Started", Some(show::ago(run.created_at))),
        ("Time", Some(took(&run).render())),
        ("CPU", run.cpu_seconds.map(|seconds| show::seconds(seconds).render())),
        ("Memory", run.peak_memory_bytes.filter(|bytes| *bytes > 0).map(|bytes| show::bytes(bytes).render())),
        ("Folder", run.cwd.as_deref().map(show::text)),
        ("Approval", run.approval_id.as_ref().map(|id| html! { a href={ "/approvals/" (id) } { "See the request" } })),
    ]);
    let (terminal, is_readable) = match output::terminal(&device, &run.id, extent).await {
        Ok(terminal) => (terminal, true),
        Err(error) => (html! { p.notice.plain { (show::sentence(&error.to_string())) } }, false),
    };
    let body = html! {
        (show::heading(Some(("/runs", "the runs")), html! { span.mono { (show::brief(&run.command, 200)) } }, badge(&run)))
        details.about { summary { "Details" } pre { "\n" (show::text(&run.command)) } (facts) }
        @if let Some(error) = &run.error { p.notice.bad { (show::sentence(error)) } }
        @if let Some(id) = run.approval_id.as_ref().filter(|_| run.state == State::Waiting) {
            p.notice.warn { "This run starts when it is approved. " a href={ "/approvals/" (id) } { "See the request" } }
        }
        (terminal)
        div.controls {
            div { @if is_readable { a.button href={ (path) "/download" } download={ "run-" (run.id) ".log" } { "Download" } } }
            div { @if may_steer && !run.state.is_final() { (show::action(&format!("{path}/cancel"), "Cancel", Some("End every process of this run?"))) } }
            div {
                @if may_steer && run.state == State::Running { (show::action(&format!("{path}/pause"), "Pause", None)) }
                @if may_steer && run.state == State::Paused { (show::action(&format!("{path}/resume"), "Resume", None)) }
            }
        }
    };
    let title = format!("{:.40}", run.command);
    Page::new(Tab::Runs, &title).every(if run.state.is_final() { 30 } else { 3 }).filling().show(&device, body).await
}
