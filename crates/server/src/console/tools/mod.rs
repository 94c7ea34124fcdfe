//! Servers with their health, and their tools.

mod activity;
mod call;
mod form;

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use maud::{Markup, html};
use serde::Deserialize;
use towline_app::ListedTool;
use towline_gate::Scope;
use towline_gateway::ServerStatus;
use towline_wire::Object;

use super::device::Device;
use super::layout::{Page, Tab};
use super::{Reply, Routes, show};
use crate::Problem;
use crate::body::Query;

pub(super) fn routes() -> Routes {
    Router::new().route("/tools", get(overview)).route("/tools/{server}", get(server).post(call::call))
}

async fn overview(device: Device) -> Reply {
    let (servers, activity) = (device.app.servers(&device)?, device.app.activity(&device)?);
    let advice = html! {
        p { "Copy in the ones that a client has, or name one when you start the daemon:" }
        pre { "towline import ~/.cursor/mcp.json\ntowline serve -- COMMAND" }
    };
    let body = html! {
        (show::heading(None, "Tools", html! {}))
        @if servers.is_empty() { (show::empty(Tab::Tools, "No MCP servers yet", advice)) }
        @if !servers.is_empty() || !activity.calls.is_empty() {
            (activity::plots(&activity))
            div.columns.even {
                section.stack { h2 { "Servers" } @for server in &servers { (health(&device, server)) } }
                section.stack { h2 { "Recent calls" } (activity::calls(&activity)) }
            }
        }
    };
    Page::new(Tab::Tools, "Tools").every(3).show(&device, body).await
}

fn health(device: &Device, server: &ServerStatus) -> Markup {
    let ServerStatus { name, state, implementation, calls, failures, error, stderr, healthy, .. } = server;
    html! {
        article.card.tile id={ "server-" (name) } {
            div.top {
                h3 { (name) }
                (show::badge(&show::name(state)))
                @if device.may(Scope::Tools) { a.button href={ "/tools/" (name) } aria-label={ "Tools of " (name) } { "Tools" } }
            }
            small {
                @match implementation { Some(implementation) => (show::text(implementation)), None if *healthy => "Starts when it is needed", None => "Has not started" }
                " · " (calls) " in flight · " (show::count(*failures, "failure"))
            }
            @if let Some(error) = error { p.notice.(if *healthy { "plain" } else { "bad" }) { (show::sentence(error)) } }
            @if !stderr.is_empty() { details { summary { "Last stderr" } pre { (show::text(stderr)) } } }
        }
    }
}

#[derive(Deserialize)]
struct Choice {
    tool: Option<String>,
}

async fn server(device: Device, Path(name): Path<String>, Query(Choice { tool }): Query<Choice>) -> Reply {
    // Listing tools starts their server, so it is done once.
    let tools = match device.shows("tools") {
        true => html! { div #tools data-same {} },
        false => tools(&device, &name, tool.as_deref()).await?,
    };
    let path = format!("/tools/{name}");
    let back = if tool.is_some() { (path.as_str(), "its tools") } else { ("/tools", "the servers") };
    let body = html! { (show::heading(Some(back), &name, html! {})) (tools) };
    Page::new(Tab::Tools, &name).show(&device, body).await
}

async fn tools(device: &Device, server: &str, wanted: Option<&str>) -> Result<Markup, Problem> {
    let list = device.app.tools(device, Some(server)).await?;
    let chosen = list.items.iter().find(|tool| Some(tool.name.as_str()) == wanted);
    let path = |tool: &ListedTool| format!("/tools/{server}?tool={}", show::query(&tool.name));
    Ok(html! {
        div #tools .picker.chosen[chosen.is_some()] data-shown="tools" {
            div.stack.list {
                @for fault in &list.errors { p.notice.bad { (show::sentence(&fault.error)) } }
                @if list.items.is_empty() { p.note { "It offers this device no tools. Its stderr and the rules may say why." } } @else {
                    ul.rows {
                        @for tool in &list.items {
                            li { a href=(path(tool)) aria-current=[(Some(tool.name.as_str()) == wanted).then_some("page")] {
                                div { span.mono { (show::text(&tool.name)) } small { (show::brief(tool.description.as_deref().unwrap_or_default(), 140)) } }
                            } }
                        }
                    }
                }
            }
            div.stack {
                @if let Some(tool) = chosen {
                    form.card method="post" action=(path(tool)) autocomplete="off" data-stream="result" {
                        h2.mono { (show::text(&tool.name)) }
                        (show::markdown(tool.description.as_deref().unwrap_or_default()))
                        (form::fields(&Object::or_empty(tool.definition.get()).child("inputSchema")))
                        div.buttons { button type="button" data-stop hidden { "Stop" } button.primary { "Call" } }
                    }
                    div #result aria-live="polite" {}
                } @else if !list.items.is_empty() {
                    div.wide { (show::empty(Tab::Tools, "Choose a tool", html! { p { "Its form is made from its schema. A call meets the rules like any client's." } })) }
                }
            }
        }
    })
}
