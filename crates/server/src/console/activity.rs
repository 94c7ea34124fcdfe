//! The activity record, with its filters.

use axum::Router;
use axum::routing::get;
use maud::{Markup, html};
use towline_activity::{Item, Query as Search};
use towline_app::ActivityLog;
use towline_base::{Error, Paging};

use super::device::Device;
use super::layout::{Page, Tab};
use super::{Reply, Routes, show};
use crate::body::Query;

/// A search goes on through this many short pages, before it leaves going further to the reader.
const MAX_REQUESTS: usize = 40;

/// The values of `since` that are offered, each with its label.
const PERIODS: [(&str, &str); 5] =
    [("", "Any time"), ("1h", "Last hour"), ("12h", "Last 12 hours"), ("1d", "Last day"), ("7d", "Last 7 days")];

pub(super) fn routes() -> Routes {
    Router::new().route("/activity", get(list))
}

async fn list(device: Device, Query(search): Query<Search>, Query(paging): Query<Paging>) -> Reply {
    let health = device.app.activity.health(&device)?;
    let is_filtered = !parts(&search).is_empty();
    // Only the newest records change, and a search for rare ones may read a lot.
    let refresh_seconds = if is_filtered || paging.cursor.is_some() { 30 } else { 3 };
    let results = match find(&device, &search, paging).await {
        Ok(found) => results(&found, &search),
        Err(Error::Invalid(problem)) => html! { p.notice.bad { (show::sentence(&problem)) } },
        Err(error) => return Err(error.into()),
    };
    let body = html! {
        (show::heading(None, "Activity", html! { @if is_filtered { a.button href="/activity" { "Clear" } } }))
        (form(&search))
        @if !health.enabled {
            p.notice.warn { "Nothing new is recorded, because " code { "activity.enabled" } " is false in the config." }
        }
        @for warning in health.warnings() { p.notice.bad { (show::sentence(&warning)) } }
        (results)
        @if !ActivityLog::shows_all_arguments(&device) {
            p.note { "This device can't see or search other keys' arguments. That needs the scope approve." }
        }
    };
    Page::new(Tab::Activity, "Activity").refresh_every(refresh_seconds).show(&device, body).await
}

async fn find(device: &Device, search: &Search, paging: Paging) -> Result<towline_base::Page<Item>, Error> {
    let size = paging.size();
    let mut items = Vec::new();
    let mut next = paging.cursor;
    for _ in 0..MAX_REQUESTS {
        let rest = Paging { cursor: next, limit: Some(size - items.len()) };
        let page = device.app.activity.list(device, search, &rest).await?;
        items.extend(page.items);
        next = page.next;
        if next.is_none() || items.len() >= size {
            break;
        }
    }
    Ok(towline_base::Page { items, next })
}

/// The names and values of the filters that are set.
fn parts(search: &Search) -> Vec<(&'static str, &str)> {
    let Search { since, caller, action, outcome, text } = search;
    let mut parts = Vec::new();
    for (name, value) in
        [("text", text), ("since", since), ("outcome", outcome), ("caller", caller), ("action", action)]
    {
        if let Some(value) = value.as_deref().filter(|value| !value.is_empty()) {
            parts.push((name, value));
        }
    }
    parts
}

fn form(search: &Search) -> Markup {
    let since = search.since.as_deref().unwrap_or_default();
    let outcome = search.outcome.as_deref().unwrap_or_default();
    html! {
        form #filters .card method="get" action="/activity" role="search" autocomplete="off" data-keep {
            div.compose {
                input type="search" name="text" value=[&search.text] aria-label="Text to find"
                    placeholder="Any text" autocapitalize="off";
                button.primary { "Search" }
            }
            details open[parts(search).iter().any(|(name, _)| *name != "text")] {
                summary { "Filters" }
                div.filters {
                    label { "Time" select name="since" {
                        @for (value, label) in PERIODS { option value=(value) selected[value == since] { (label) } }
                        @if PERIODS.iter().all(|(value, _)| *value != since) { option selected { (since) } }
                    } }
                    label { "Outcome" select name="outcome" {
                        option value="" { "Any" }
                        @for word in Search::OUTCOMES { option value=(word) selected[word == outcome] { (word.replace('_', " ")) } }
                    } }
                    label { "Key" input name="caller" value=[&search.caller] placeholder="agent" autocapitalize="off"; }
                    label { "Action" input name="action" value=[&search.action] placeholder="tool:git/*" autocapitalize="off"; }
                }
            }
        }
    }
}

fn results(found: &towline_base::Page<Item>, search: &Search) -> Markup {
    let advice = html! {
        p { "Every tool call, run and request of an agent shows here once it has ended. Try " code { "towline run -- ls" } "." }
    };
    html! {
        @if !found.items.is_empty() {
            ul #records .rows { @for item in &found.items { (row(item)) } }
        } @else if found.next.is_some() {
            p.note { "Nothing matches so far." }
        } @else if parts(search).is_empty() {
            (show::empty(Tab::Activity, "No activity yet", advice))
        } @else {
            p.note { "Nothing matches." }
        }
        @if let Some(cursor) = &found.next {
            a.more href=(older_path(search, cursor)) { "Older" }
        }
    }
}

fn older_path(search: &Search, cursor: &str) -> String {
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    format!("/activity?{}", query.extend_pairs(parts(search)).append_pair("cursor", cursor).finish())
}

fn words(variant: impl serde::Serialize) -> String {
    show::variant_name(variant).replace('_', " ")
}

fn row(item: &Item) -> Markup {
    let summary = item.summary();
    // What became of an action that is only answered is not known, so its verdict says more.
    let is_answered = item.outcome == towline_activity::Outcome::Answered;
    let state = if is_answered { words(item.verdict) } else { words(item.outcome) };
    html! {
        li id={ "record-" (item.seq) } {
            details {
                summary.row {
                    div {
                        strong.mono { (show::text(&item.action)) }
                        @if !matches!(summary.as_str(), "" | "{}") { span.mono { (show::brief(&summary, 200)) } }
                        small {
                            (show::text(&item.caller))
                            @if let Some(client) = &item.client { " (" (show::brief(client, 40)) ")" }
                            @if item.verdict != towline_activity::Verdict::Allowed && words(item.verdict) != state {
                                " · " (words(item.verdict))
                            }
                            " · " (show::ago(item.at)) " · " (show::seconds(item.took_ms / 1000.0))
                        }
                    }
                    (show::badge(&state))
                }
                div.stack { (details(item)) }
            }
        }
    }
}

fn details(item: &Item) -> Markup {
    let text = |value: &Option<String>| value.as_deref().map(show::text);
    let facts = [
        ("Time", Some(html! { (item.at.strftime("%F %T UTC")) })),
        ("Verdict", Some(html! { (words(item.verdict)) })),
        ("Decided by", text(&item.decided_by)),
        ("Workspace", text(&item.workspace)),
        ("Approval", item.approval_id.as_ref().map(|id| html! { a href={ "/approvals/" (id) } { (id) } })),
        ("Task", item.task.as_ref().map(|id| html! { a href={ "/tasks/" (id) } { (id) } })),
        ("Run", item.run_id.as_ref().map(|id| html! { a href={ "/runs/" (id) } { (id) } })),
    ];
    html! {
        (show::facts(&facts))
        @if let Some(rule) = &item.rule { p.rule { (show::text(rule)) } }
        @if let Some(error) = &item.error { p.notice.bad { (show::text(error)) } }
        @if let Some(arguments) = &item.arguments { (show::value(arguments.get())) }
        @if item.arguments_cut && item.arguments.is_some() { p.note { "Long arguments were shortened." } }
    }
}
