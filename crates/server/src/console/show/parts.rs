//! The pieces that pages are made of.

use maud::{Markup, Render, html};
use towline_identity::{Role, Scopes};

use crate::console::layout::{Tab, icon};

/// Another page of the console.
#[derive(Clone, Copy)]
pub(crate) struct Link<'a> {
    pub(crate) path: &'a str,
    pub(crate) label: &'a str,
}

impl<'a> Link<'a> {
    pub(crate) const fn new(path: &'a str, label: &'a str) -> Self {
        Self { path, label }
    }
}

/// The name that a unit variant has in the API.
pub(crate) fn variant_name(variant: impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}

/// The role that has just these scopes, or else their names.
pub(crate) fn role(scopes: &Scopes) -> String {
    let roles = [Role::Viewer, Role::Agent, Role::Approver, Role::Operator, Role::Admin];
    if let Some(role) = roles.into_iter().find(|role| role.scopes() == *scopes) {
        return variant_name(role);
    }
    let names: Vec<_> = scopes.iter().map(variant_name).collect();
    names.join(", ")
}

/// Makes `value` fit to stand in a query.
pub(crate) fn url_encode(value: &str) -> String {
    url::form_urlencoded::byte_serialize(value.as_bytes()).collect()
}

/// A state, in the colour of what it means.
pub(crate) fn badge(state: &str) -> Markup {
    let tone = match state {
        "approved" | "modified" | "completed" | "done" | "ready" | "ok" | "allowed" | "granted" | "merged" => "good",
        "running" | "working" | "starting" | "active" | "delivered" | "checking" | "merging" => "busy",
        "pending" | "waiting" | "paused" | "held" | "backoff" | "degraded" | "wants sign-in" => "warn",
        "rejected" | "failed" | "error" | "dead" | "blocked" | "failing" | "unreadable" | "outcome unknown" => "bad",
        "denied" | "missing" | "unknown" | "refused" | "cut off" => "bad",
        _ if state.starts_with("exit ") => "bad",
        _ => "plain",
    };
    let label = if state == "ok" { "OK" } else { state };
    html! { span.badge.(tone) { (label) } }
}

/// The top of a page. `back` leads to the page above it.
pub(crate) fn heading(back: Option<Link>, title: impl Render, beside: Markup) -> Markup {
    html! {
        div.heading {
            @if let Some(back) = back {
                a.back href=(back.path) aria-label={ "Back to " (back.label) } { (icon("M15 5l-7 7 7 7")) }
            }
            h1 { (title) }
            (beside)
        }
    }
}

/// Links between the views of one page.
pub(crate) fn switch(views: &[Link], current: Link) -> Markup {
    html! {
        nav.switch aria-label="Views" {
            @for view in views {
                a href=(view.path) aria-current=[(view.path == current.path).then_some("page")] { (view.label) }
            }
        }
    }
}

/// Stands in for a list that has nothing in it.
pub(crate) fn empty(tab: Tab, title: &str, advice: Markup) -> Markup {
    html! { div.empty { (tab.icon()) h2 { (title) } (advice) } }
}

/// A button that posts to `path`. One with a `question` asks that first.
pub(crate) fn post_button(path: &str, label: &str, question: Option<&str>) -> Markup {
    html! {
        form id=(path) method="post" action=(path) data-confirm=[question] {
            button.danger[question.is_some()] { (label) }
        }
    }
}

/// A list of names and values. A name with no value is left out.
pub(crate) fn facts(facts: &[(&str, Option<Markup>)]) -> Markup {
    html! {
        dl.facts {
            @for (name, value) in facts {
                @if let Some(value) = value {
                    div { dt { (name) } dd { (value) } }
                }
            }
        }
    }
}

/// The link to a list's next page, if it has one.
pub(crate) fn next_page_link(cursor: Option<&str>, label: &str) -> Markup {
    html! {
        @if let Some(cursor) = cursor {
            a.more href={ "?cursor=" (url_encode(cursor)) } { (label) }
        }
    }
}
