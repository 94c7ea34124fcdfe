//! The inbox and its history.

mod card;
mod decision;
mod question;
mod request;

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use maud::{Markup, html};
use towline_base::Paging;
use towline_gate::{Approval, State};

use super::device::Device;
use super::layout::{Page, Tab};
use super::show::Link;
use super::{Reply, Routes, show};
use crate::body::Query;

const CARDS_PER_PAGE: usize = 20;
/// The inbox shows this many of the latest decisions beside its cards.
const RECENT_DECISIONS: usize = 6;

const WAITING: Link = Link::new("/", "Waiting");
const HISTORY: Link = Link::new("/approvals", "History");

pub(super) fn routes() -> Routes {
    Router::new()
        .route("/", get(inbox))
        .route("/approvals", get(history))
        .route("/approvals/{id}", get(one).post(decision::decide))
        .route("/approvals/{id}/attachments/{number}", get(attachment))
}

/// The oldest comes first, so a new one moves no other. One that the page shows stays, whatever has become of it.
async fn inbox(device: Device, Query(paging): Query<Paging>) -> Reply {
    let paging = Paging { limit: Some(CARDS_PER_PAGE), ..paging };
    let pending = device.app.approvals.list(&device, Some(State::Pending), &paging).await?;
    let mut approvals = pending.items;
    for shown in card::Shown::all(&device) {
        if approvals.iter().all(|approval| approval.id.as_str() != shown.id) {
            approvals.push(device.app.approvals.get(&device, shown.id).await?);
        }
    }
    approvals.sort_by_key(|approval| approval.created_at);

    let first_page = Paging { cursor: None, limit: Some(CARDS_PER_PAGE) };
    let mut recent = device.app.approvals.list(&device, None, &first_page).await?.items;
    recent.retain(|approval| approval.state != State::Pending);
    recent.truncate(RECENT_DECISIONS);

    let toolbar = html! {
        button #tidy .quiet type="button" { "Clear decided" }
        (show::switch(&[WAITING, HISTORY], WAITING))
    };
    let advice = html! {
        p {
            "When a rule holds a tool call, a command or an edit, it waits here for you. "
            "This rule in the config holds every command:"
        }
        pre { "[[rules]]\non = \"run:*\"\nthen = \"ask\"" }
    };
    let body = html! {
        div.inbox {
            (show::heading(None, "Inbox", toolbar))
            div.columns {
                div {
                    div #cards .stack data-steady { (card::list(&device, &approvals)) }
                    (show::empty(Tab::Inbox, "Nothing waits for you", advice))
                    (show::next_page_link(pending.next.as_deref(), "Older requests are waiting"))
                }
                @if !recent.is_empty() {
                    aside.wide {
                        h2 { "Recently decided" }
                        (rows(&recent))
                    }
                }
            }
        }
    };
    Page::new(Tab::Inbox, "Inbox").show(&device, body).await
}

pub(super) fn rows(approvals: &[Approval]) -> Markup {
    html! { ul.rows { @for approval in approvals { (row(approval)) } } }
}

fn row(approval: &Approval) -> Markup {
    let trouble = approval.outcome().filter(|outcome| matches!(*outcome, "failed" | "outcome unknown"));
    html! {
        li id={ "row-" (approval.id) } {
            a href={ "/approvals/" (approval.id) } {
                div {
                    span.mono { (request::summary(approval)) }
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
    let approvals = device.app.approvals.list(&device, None, &paging).await?;
    let advice = html! { p { "Once a rule has held an action, its decision is kept here." } };
    let body = html! {
        (show::heading(None, "Inbox", show::switch(&[WAITING, HISTORY], HISTORY)))
        @if approvals.items.is_empty() {
            (show::empty(Tab::Inbox, "No decisions yet", advice))
        } @else {
            (rows(&approvals.items))
        }
        (show::next_page_link(approvals.next.as_deref(), "Older"))
    };
    Page::new(Tab::Inbox, "History").show(&device, body).await
}

async fn one(device: Device, Path(id): Path<String>) -> Reply {
    let approval = device.app.approvals.get(&device, &id).await?;
    let body = html! {
        div.narrow {
            (show::heading(Some(Link::new("/", "the inbox")), "Request", html! {}))
            (card::single(&device, &approval))
        }
    };
    Page::new(Tab::Inbox, "Request").show(&device, body).await
}

async fn attachment(device: Device, Path((id, number)): Path<(String, usize)>) -> Reply {
    let (info, content) = device.app.messages.held_attachment(&device, &id, number).await?;
    Ok(crate::attachment::response(&info, content))
}
