//! Servers with their health, and their tools.

mod call;
mod form;
mod login;
mod plots;

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use maud::{Markup, html};
use serde::Deserialize;
use towline_app::{ListedTool, ToolChange};
use towline_gateway::ServerStatus;
use towline_gateway::pins::ChangeState;
use towline_identity::Scope;
use towline_wire::Object;

use super::device::Device;
use super::layout::{Page, Tab};
use super::show::Link;
use super::{Reply, Routes, show};
use crate::Problem;
use crate::body::Query;

/// With more changed tools than this, their diffs are folded away.
const MAX_UNFOLDED: usize = 5;

pub(super) fn routes() -> Routes {
    Router::new()
        .route("/tools", get(overview))
        .route("/tools/{server}", get(server).post(call::call))
        .merge(login::routes())
}

async fn overview(device: Device) -> Reply {
    let servers = device.app.servers.list(&device)?;
    let rates = device.app.metrics.call_rates(&device)?;
    let changes = device.app.pins.changes(&device)?;
    let advice = html! {
        p { "Copy in the ones that a client has, or name one when you start the daemon:" }
        pre { "towline import ~/.cursor/mcp.json\ntowline serve -- COMMAND" }
    };
    let body = html! {
        (show::heading(None, "Tools", html! {}))
        @if servers.is_empty() { (show::empty(Tab::Tools, "No MCP servers yet", advice)) }
        @if !servers.is_empty() || rates.periods.iter().any(|period| period.calls > 0) {
            (plots::plots(&rates))
            section.stack {
                div.top { h2 { "Servers" } a.button href="/activity?action=tool%3A*" { "See the calls" } }
                div.grid { @for server in &servers { (health(&device, server)) } }
            }
        }
        @if !changes.is_empty() {
            section #changes .stack {
                h2 { "New and changed tools" }
                @for change in &changes { (changed_tool(change, changes.len() <= MAX_UNFOLDED)) }
            }
        }
    };
    Page::new(Tab::Tools, "Tools").refresh_every(3).show(&device, body).await
}

fn changed_tool(change: &ToolChange, is_unfolded: bool) -> Markup {
    let ToolChange { server, tool, state, new, at, diff } = change;
    html! {
        article.card {
            div.top {
                h3.mono { (server) "/" (show::brief(tool, 200)) }
                (show::badge(&show::variant_name(state)))
            }
            small {
                @if *new { "Appeared " } @else { "Changed " }
                (show::ago(*at)) ". "
                @match state {
                    ChangeState::Served => "Nothing was withheld.",
                    ChangeState::Pending => { "It is withheld until you approve it in the " a href="/" { "inbox" } "." }
                    ChangeState::Rejected => {
                        "It stays withheld. To be asked again, run " code { "towline tools " (server) " --reconsider" } "."
                    }
                }
            }
            @if is_unfolded { (show::diff(diff)) } @else { details { summary { "The diff" } (show::diff(diff)) } }
        }
    }
}

fn health(device: &Device, server: &ServerStatus) -> Markup {
    let ServerStatus { name, state, implementation, calls, failures, error, stderr, healthy, .. } = server;
    html! {
        article.card.tile id={ "server-" (name) } {
            div.top {
                h3 { (name) }
                @if server.wants_sign_in {
                    (show::badge("wants sign-in"))
                } @else {
                    (show::badge(&show::variant_name(state)))
                }
                @if device.may(Scope::Tools) {
                    a.button href={ "/tools/" (name) } aria-label={ "Tools of " (name) } { "Tools" }
                }
            }
            small {
                @match implementation {
                    Some(implementation) => (show::text(implementation)),
                    None if *healthy => "Starts when it is needed",
                    None => "Has not started",
                }
                " · " (calls) " in flight · " (show::count(*failures, "failure"))
            }
            @if let Some(error) = error {
                @let tone = if *healthy { "plain" } else { "bad" };
                p.notice.(tone) { (show::sentence(error)) }
            }
            (login::buttons(device, server))
            @if !stderr.is_empty() { details { summary { "Last stderr" } pre { (show::text(stderr)) } } }
        }
    }
}

#[derive(Deserialize)]
struct ToolQuery {
    tool: Option<String>,
}

async fn server(device: Device, Path(name): Path<String>, Query(query): Query<ToolQuery>) -> Reply {
    // Listing tools starts their server, so it is done once.
    let picker = if device.shows("tools") {
        html! { div #tools data-same {} }
    } else {
        picker(&device, &name, query.tool.as_deref()).await?
    };
    let path = format!("/tools/{name}");
    let back = if query.tool.is_some() { Link::new(&path, "its tools") } else { Link::new("/tools", "the servers") };
    let body = html! {
        (show::heading(Some(back), &name, html! {}))
        (picker)
    };
    Page::new(Tab::Tools, &name).show(&device, body).await
}

/// A server's tools, beside the form of the one that is `wanted`.
async fn picker(device: &Device, server: &str, wanted: Option<&str>) -> Result<Markup, Problem> {
    let list = device.app.servers.tools(device, Some(server)).await?;
    let is_wanted = |tool: &ListedTool| Some(tool.name.as_str()) == wanted;
    let chosen = list.items.iter().find(|tool| is_wanted(tool));
    let advice = html! { p { "Its form is made from its schema. A call meets the rules like any client's." } };
    Ok(html! {
        div #tools .picker.chosen[chosen.is_some()] data-shown="tools" {
            div.stack.list {
                @for fault in &list.errors { p.notice.bad { (show::sentence(&fault.error)) } }
                @if list.items.is_empty() {
                    p.note {
                        "It offers this device no tools. Its stderr and the rules may say why, or they may be "
                        a href="/tools#changes" { "withheld since they changed" } "."
                    }
                } @else {
                    ul.rows { @for tool in &list.items { (tool_row(server, tool, is_wanted(tool))) } }
                }
            }
            div.stack {
                @if let Some(tool) = chosen {
                    (tool_form(server, tool))
                    div #result aria-live="polite" {}
                } @else if !list.items.is_empty() {
                    div.wide { (show::empty(Tab::Tools, "Choose a tool", advice)) }
                }
            }
        }
    })
}

fn tool_path(server: &str, tool: &ListedTool) -> String {
    format!("/tools/{server}?tool={}", show::url_encode(&tool.name))
}

fn tool_row(server: &str, tool: &ListedTool, is_current: bool) -> Markup {
    html! {
        li {
            a href=(tool_path(server, tool)) aria-current=[is_current.then_some("page")] {
                div {
                    span.mono { (show::text(&tool.name)) }
                    small { (show::brief(tool.description.as_deref().unwrap_or_default(), 140)) }
                }
            }
        }
    }
}

fn tool_form(server: &str, tool: &ListedTool) -> Markup {
    let schema = Object::or_empty(tool.definition.get()).child("inputSchema");
    html! {
        form.card method="post" action=(tool_path(server, tool)) autocomplete="off" data-stream="result" {
            h2.mono { (show::text(&tool.name)) }
            (show::markdown(tool.description.as_deref().unwrap_or_default()))
            (form::fields(&schema))
            div.buttons {
                button type="button" data-stop hidden { "Stop" }
                button.primary { "Call" }
            }
        }
    }
}
