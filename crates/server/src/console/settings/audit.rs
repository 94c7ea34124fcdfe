//! The audit log.

use axum::response::{Html, IntoResponse};
use maud::{Markup, html};
use towline_base::Paging;
use towline_gate::{AuditCheck, AuditRecord};

use crate::body::Query;
use crate::console::device::Device;
use crate::console::{Reply, show};

pub(super) async fn list(device: Device, Query(paging): Query<Paging>) -> Reply {
    let records = device.app.approvals.audit(&device, &paging).await?;
    let body = html! {
        form #verify .card method="post" action="/settings/audit" data-into="check" data-keep {
            div.top { h2 { "Audit log" } button { "Verify" } }
            div #check aria-live="polite" { p.note { "Each entry's hash covers the one before it." } }
        }
        ul.rows { @for record in &records.items { (row(record)) } }
        (show::next_page_link(records.next.as_deref(), "Older"))
    };
    super::page(&device, super::AUDIT, body).await
}

fn row(record: &AuditRecord) -> Markup {
    html! {
        li id={ "entry-" (record.seq) } {
            details {
                summary.row {
                    div {
                        span { strong { (record.action) } " " span.mono { (show::brief(&record.subject, 200)) } }
                        small { (record.actor) " · " (show::ago(record.at)) " · #" (record.seq) }
                    }
                }
                (show::value(&record.detail.to_string()))
            }
        }
    }
}

pub(super) async fn verify(device: Device) -> Reply {
    let AuditCheck { entries, problem, .. } = device.app.approvals.verify_audit(&device).await?;
    let shown = match problem {
        Some(problem) => html! { p.notice.bad { (show::sentence(&problem)) } },
        None => html! { p.notice.good { "All " (entries) " entries are sound." } },
    };
    Ok(Html(shown.into_string()).into_response())
}
