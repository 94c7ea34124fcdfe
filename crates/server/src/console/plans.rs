//! Plans, with their progress and their open signals.

use std::cmp::Reverse;

use axum::Router;
use axum::routing::get;
use maud::{Markup, html};
use serde::Deserialize;
use towline_base::Paging;
use towline_prp::{Checklist, Plan, Signal};

use super::device::Device;
use super::layout::{Page, Tab};
use super::show::Link;
use super::{Reply, Routes, show};
use crate::body::Query;

/// A page shows at most this many of a plan's signals, of its sections and of its progress lines.
const MAX_SHOWN: usize = 100;
/// A plan's tile shows at most this many kinds of signal.
const MAX_CHIPS: usize = 4;

pub(super) fn routes() -> Routes {
    Router::new().route("/plans", get(list)).route("/plans/plan", get(one))
}

/// The most urgent signal comes first.
fn open_signals(plan: &Plan) -> Vec<&Signal> {
    let mut open: Vec<_> = plan.signals.iter().filter(|signal| signal.is_open()).collect();
    open.sort_by_key(|signal| (Reverse(signal.priority), signal.code));
    open
}

fn chip(signal: &Signal, count: usize) -> Markup {
    let tone = match signal.priority {
        8.. => "bad",
        6.. => "warn",
        _ => "plain",
    };
    html! {
        span.badge.chip.(tone) {
            b { (signal.code) } " " (signal.meaning)
            @if count > 1 { " ×" (count) }
        }
    }
}

fn meter(Checklist { done, total }: Checklist) -> Markup {
    html! {
        @if total > 0 {
            div.meter {
                progress value=(done) max=(total) aria-label="Checklist" {}
                small { (done) " of " (total) }
            }
        }
    }
}

fn title(plan: &Plan) -> Markup {
    let title = if plan.title.is_empty() { &plan.id } else { &plan.title };
    show::brief(title, 200)
}

fn badge(plan: &Plan) -> Markup {
    show::badge(&show::variant_name(plan.status))
}

async fn list(device: Device, Query(paging): Query<Paging>) -> Reply {
    let plans = device.app.plans.list(&device, None, &paging).await?;
    let advice = html! {
        p { "Name a folder of markdown plans in the config. " code { "towline prp new TITLE" } " starts one there." }
        pre { "[prps]\ndirs = [\"PRPs\"]" }
    };
    let body = html! {
        (show::heading(None, "Plans", html! {}))
        @if plans.items.is_empty() { (show::empty(Tab::Plans, "No plans yet", advice)) }
        div.grid { @for plan in &plans.items { (tile(plan)) } }
        (show::next_page_link(plans.next.as_deref(), "Less urgent"))
    };
    Page::new(Tab::Plans, "Plans").show(&device, body).await
}

fn tile(plan: &Plan) -> Markup {
    let path = show::url_encode(&plan.path);
    let open = open_signals(plan);
    let groups = open.chunk_by(|a, b| a.code == b.code).take(MAX_CHIPS);
    html! {
        a.card.tile id=(path) href={ "/plans/plan?path=" (path) } {
            div.top {
                h2 { small { (show::text(&plan.id)) } br; (title(plan)) }
                (badge(plan))
            }
            (meter(plan.checklist))
            @if !open.is_empty() {
                div.chips { @for group in groups { (chip(group[0], group.len())) } }
            }
        }
    }
}

#[derive(Deserialize)]
struct PlanQuery {
    path: String,
}

async fn one(device: Device, Query(query): Query<PlanQuery>) -> Reply {
    let plan = device.app.plans.get(&device, &query.path).await?;
    let body = html! {
        (show::heading(Some(Link::new("/plans", "the plans")), title(&plan), badge(&plan)))
        @for warning in &plan.warnings { p.notice.warn { (show::sentence(warning)) } }
        div.columns.even {
            div.stack { (overview_card(&plan)) (signals_card(&plan)) }
            (progress_card(&plan))
        }
    };
    Page::new(Tab::Plans, &plan.id).show(&device, body).await
}

fn overview_card(plan: &Plan) -> Markup {
    let sections = plan.sections.iter().filter(|section| section.checklist.total > 0);
    html! {
        section.card {
            h2 { (show::text(&plan.id)) }
            (show::markdown(&plan.goal))
            (meter(plan.checklist))
            @for section in sections.take(MAX_SHOWN) {
                div.part { span { (show::text(&section.title)) } (meter(section.checklist)) }
            }
            small.mono { (show::text(&plan.path)) }
        }
    }
}

fn signals_card(plan: &Plan) -> Markup {
    let open = open_signals(plan);
    html! {
        section.card {
            h2 { "Open signals" }
            @if open.is_empty() { p.note { "None. Write " code { "[bb]" } " on a line to mark a blocker." } }
            @for signal in open.iter().take(MAX_SHOWN) {
                div.entry {
                    div {
                        div.chips { (chip(signal, 1)) small { "line " (signal.line) } }
                        p { (show::text(&signal.text)) }
                    }
                }
            }
            @if open.len() > MAX_SHOWN { p.note { code { "towline prp show" } " lists all " (open.len()) "." } }
        }
    }
}

fn progress_card(plan: &Plan) -> Markup {
    html! {
        section.card {
            h2 { "Progress" }
            @if plan.progress.is_empty() { p.note { "Nothing yet. " code { "towline prp note" } " adds a line." } }
            @for note in plan.progress.iter().rev().take(MAX_SHOWN) {
                @let signal = plan.signals.iter().find(|signal| signal.line == note.line && signal.code == note.code);
                @let answer = signal.and_then(|signal| signal.answer.as_ref());
                @let byline: Vec<&str> = [note.role.as_deref(), note.time.as_deref()].into_iter().flatten().collect();
                div.entry {
                    div {
                        p { code { (note.code) } " " (show::text(&note.comment)) }
                        @if let Some(answer) = answer { p.why { (show::text(answer)) } }
                        small { (show::text(&byline.join(" · "))) }
                    }
                }
            }
        }
    }
}
