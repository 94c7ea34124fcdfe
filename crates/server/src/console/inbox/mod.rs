//! The inbox and its history.

mod card;
mod decision;
mod request;

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use maud::{Markup, html};
use towline_app::Paging;
use towline_gate::{Approval, State};

use super::device::Device;
use super::layout::{Page, Tab};
use super::{Reply, Routes, show};
use crate::body::Query;

const CARDS: usize = 20;
/// The bytes of requests that the inbox shows whole, which keeps it quick on a poor connection.
const BUDGET: usize = 64 << 10;
const VIEWS: [(&str, &str); 2] = [("/", "Waiting"), ("/approvals", "History")];

pub(super) fn routes() -> Routes {
    Router::new()
        .route("/", get(inbox))
        .route("/approvals", get(history))
        .route("/approvals/{id}", get(one).post(decision::decide))
}

/// The oldest comes first, so a new one moves no other. One that the page shows stays, whatever has become of it.
async fn inbox(device: Device, Query(paging): Query<Paging>) -> Reply {
    let paging = Paging { limit: Some(CARDS), ..paging };
    let towline_app::Page { items: mut approvals, next: older } =
        device.app.approvals(&device, Some(State::Pending), &paging).await?;
    for card::Shown { id, .. } in Vec::from_iter(card::Shown::all(&device)) {
        if approvals.iter().all(|approval| approval.id != id) {
            approvals.push(device.app.approval(&device, id).await?);
        }
    }
    approvals.sort_by_key(|approval| approval.created_at);
    let towline_app::Page { items: recent, .. } =
        device.app.approvals(&device, None, &Paging { cursor: None, limit: Some(CARDS) }).await?;
    let recent: Vec<_> = recent.iter().filter(|approval| approval.state != State::Pending).take(6).collect();
    let mut budget = BUDGET;
    let advice = html! {
        p { "When a rule holds a tool call, a command or an edit, it waits here for you. This rule in the config holds every command:" }
        pre { "[[rules]]\non = \"run:*\"\nthen = \"ask\"" }
    };
    let body = html! {
        div.inbox {
            (show::heading(None, "Inbox", html! { button #tidy .quiet type="button" { "Clear decided" } (show::switch(&VIEWS, 0)) }))
            div.columns {
                div {
                    div #cards .stack data-steady { @for approval in &approvals { (card::card(&device, approval, Some(&mut budget))) } }
                    (show::empty(Tab::Inbox, "Nothing waits for you", advice))
                    (show::more(older.as_deref(), "Older requests are waiting"))
                }
                @if !recent.is_empty() {
                    aside.wide { h2 { "Recently decided" } ul.rows { @for approval in recent { (row(approval)) } } }
                }
            }
        }
    };
    Page::new(Tab::Inbox, "Inbox").show(&device, body).await
}

fn row(approval: &Approval) -> Markup {
    let trouble = approval.outcome().filter(|outcome| matches!(*outcome, "failed" | "outcome unknown"));
    html! {
        li id={ "row-" (approval.id) } {
            a href={ "/approvals/" (approval.id) } {
                div {
                    span.mono { (request::gist(approval)) }
                    small {
                        (request::asker(approval)) " · "
                        @if let Some(name) = &approval.decided_by { "by " (name) " · " }
                        (show::ago(approval.decided_at.unwrap_or(approval.created_at)))
                    }
                }
                (show::badge(trouble.unwrap_or(approval.state.as_str())))
            }
        }
    }
}

async fn history(device: Device, Query(paging): Query<Paging>) -> Reply {
    let towline_app::Page { items: approvals, next: older } = device.app.approvals(&device, None, &paging).await?;
    let body = html! {
        (show::heading(None, "Inbox", show::switch(&VIEWS, 1)))
        @if approvals.is_empty() {
            (show::empty(Tab::Inbox, "No decisions yet", html! { p { "Once a rule has held an action, its decision is kept here." } }))
        } @else {
            ul.rows { @for approval in &approvals { (row(approval)) } }
        }
        (show::more(older.as_deref(), "Older"))
    };
    Page::new(Tab::Inbox, "History").show(&device, body).await
}

async fn one(device: Device, Path(id): Path<String>) -> Reply {
    let approval = device.app.approval(&device, &id).await?;
    let body = html! {
        div.narrow { (show::heading(Some(("/", "the inbox")), "Request", html! {})) (card::card(&device, &approval, None)) }
    };
    Page::new(Tab::Inbox, "Request").show(&device, body).await
}
