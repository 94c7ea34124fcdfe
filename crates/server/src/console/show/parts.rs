//! The pieces that pages are made of.

use maud::{Markup, Render, html};
use towline_gate::{Role, Scopes};

use crate::console::layout::{Tab, icon};

/// The name that a unit variant has in the API.
pub(crate) fn name(variant: impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}

/// The role that has just these scopes, or else their names.
pub(crate) fn role(scopes: &Scopes) -> String {
    let roles = [Role::Viewer, Role::Agent, Role::Approver, Role::Operator, Role::Admin];
    let role = roles.into_iter().find(|role| role.scopes() == *scopes);
    role.map_or_else(|| Vec::from_iter(scopes.iter().map(name)).join(", "), name)
}

/// `value`, fit to stand in a query.
pub(crate) fn query(value: &str) -> String {
    url::form_urlencoded::byte_serialize(value.as_bytes()).collect()
}

/// A state, in the colour of what it means.
pub(crate) fn badge(state: &str) -> Markup {
    let tone = match state {
        "approved" | "modified" | "completed" | "done" | "ready" | "ok" => "good",
        "running" | "working" | "starting" | "active" | "delivered" | "in progress" => "busy",
        "pending" | "waiting" | "paused" | "held" | "backoff" | "degraded" => "warn",
        "rejected" | "failed" | "error" | "dead" | "blocked" | "failing" | "unreadable" | "outcome unknown" => "bad",
        _ if state.starts_with("exit ") => "bad",
        _ => "plain",
    };
    html! { span.badge.(tone) { (if state == "ok" { "OK" } else { state }) } }
}

/// The top of a page. `back` is the page above it, with its name.
pub(crate) fn heading(back: Option<(&str, &str)>, title: impl Render, beside: Markup) -> Markup {
    html! {
        div.heading {
            @if let Some((path, name)) = back { a.back href=(path) aria-label={ "Back to " (name) } { (icon("M15 5l-7 7 7 7")) } }
            h1 { (title) }
            (beside)
        }
    }
}

/// Links between the views of one page: the path and the name of each.
pub(crate) fn switch(views: &[(&str, &str)], current: usize) -> Markup {
    html! {
        nav.switch aria-label="Views" {
            @for (index, (path, name)) in views.iter().enumerate() {
                a href=(path) aria-current=[(index == current).then_some("page")] { (name) }
            }
        }
    }
}

pub(crate) fn empty(tab: Tab, title: &str, advice: Markup) -> Markup {
    html! { div.empty { (tab.icon()) h2 { (title) } (advice) } }
}

/// A button that posts to `path`. One with a `question` asks that first.
pub(crate) fn action(path: &str, label: &str, question: Option<&str>) -> Markup {
    html! { form id=(path) method="post" action=(path) data-confirm=[question] { button.danger[question.is_some()] { (label) } } }
}

/// Names and values. One with no value is left out.
pub(crate) fn facts<const N: usize>(facts: [(&str, Option<Markup>); N]) -> Markup {
    html! { dl.facts { @for (name, value) in facts { @if let Some(value) = value { div { dt { (name) } dd { (value) } } } } } }
}

/// The link to a list's next page, if it has one.
pub(crate) fn more(cursor: Option<&str>, label: &str) -> Markup {
    html! { @if let Some(cursor) = cursor { a.more href={ "?cursor=" (query(cursor)) } { (label) } } }
}
