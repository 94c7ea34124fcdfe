//! Plans, with their progress and their open signals.

use std::cmp::Reverse;

use axum::Router;
use axum::routing::get;
use maud::{Markup, html};
use serde::Deserialize;
use towline_app::Paging;
use towline_prp::{Checklist, Plan, Signal};

use super::device::Device;
use super::layout::{Page, Tab};
use super::{Reply, Routes, show};
use crate::body::Query;

/// Of a plan's signals, sections and progress lines.
const MOST: usize = 100;

pub(super) fn routes() -> Routes {
    Router::new().route("/plans", get(list)).route("/plans/plan", get(one))
}

/// The most urgent first.
fn open(plan: &Plan) -> Vec<&Signal> {
    let mut open = Vec::from_iter(plan.signals.iter().filter(|signal| signal.is_open()));
    open.sort_by_key(|signal| (Reverse(signal.priority), signal.code));
    open
}

fn chip(signal: &Signal, count: usize) -> Markup {
    let tone = match signal.priority {
        8.. => "bad",
        6.. => "warn",
        _ => "plain",
    };
    html! { span.badge.chip.(tone) { b { (signal.code) } " " (signal.meaning) @if count > 1 { " ×" (count) } } }
}

fn meter(Checklist { done, total }: Checklist) -> Markup {
    html! { @if total > 0 { div.meter { progress value=(done) max=(total) aria-label="Checklist" {} small { (done) " of " (total) } } } }
}

fn title(plan: &Plan) -> Markup {
    show::brief(if plan.title.is_empty() { &plan.id } else { &plan.title }, 200)
}

async fn list(device: Device, Query(paging): Query<Paging>) -> Reply {
    let towline_app::Page { items: plans, next } = device.app.prps(&device, None, &paging).await?;
    let advice = html! {
        p { "Name a folder of markdown plans in the config. " code { "towline prp new TITLE" } " starts one there." }
        pre { "[prps]\ndirs = [\"PRPs\"]" }
    };
    let body = html! {
        (show::heading(None, "Plans", html! {}))
        @if plans.is_empty() { (show::empty(Tab::Plans, "No plans yet", advice)) }
        div.grid {
            @for plan in &plans {
                @let (path, open) = (show::query(&plan.path), open(plan));
                a.card.tile id=(path) href={ "/plans/plan?path=" (path) } {
                    div.top { h2 { small { (show::text(&plan.id)) } br; (title(plan)) } (show::badge(&show::name(plan.status))) }
                    (meter(plan.checklist))
                    @if !open.is_empty() {
                        div.chips { @for same in open.chunk_by(|a, b| a.code == b.code).take(4) { (chip(same[0], same.len())) } }
                    }
                }
            }
        }
        (show::more(next.as_deref(), "Less urgent"))
    };
    Page::new(Tab::Plans, "Plans").show(&device, body).await
}

#[derive(Deserialize)]
struct Which {
    path: String,
}

async fn one(device: Device, Query(which): Query<Which>) -> Reply {
    let plan = device.app.prp(&device, &which.path).await?;
    let open = open(&plan);
    let body = html! {
        (show::heading(Some(("/plans", "the plans")), title(&plan), show::badge(&show::name(plan.status))))
        @for warning in &plan.warnings { p.notice.warn { (show::sentence(warning)) } }
        div.columns.even {
            div.stack {
                section.card {
                    h2 { (show::text(&plan.id)) }
                    (show::markdown(&plan.goal))
                    (meter(plan.checklist))
                    @for section in plan.sections.iter().filter(|section| section.checklist.total > 0).take(MOST) {
                        div.part { span { (show::text(&section.title)) } (meter(section.checklist)) }
                    }
                    small.mono { (show::text(&plan.path)) }
                }
                section.card {
                    h2 { "Open signals" }
                    @if open.is_empty() { p.note { "None. Write " code { "[bb]" } " on a line to mark a blocker." } }
                    @for signal in open.iter().take(MOST) {
                        div.entry { div { div.chips { (chip(signal, 1)) small { "line " (signal.line) } } p { (show::text(&signal.text)) } } }
                    }
                    @if open.len() > MOST { p.note { code { "towline prp show" } " lists all " (open.len()) "." } }
                }
            }
            section.card {
                h2 { "Progress" }
                @if plan.progress.is_empty() { p.note { "Nothing yet. " code { "towline prp note" } " adds a line." } }
                @for entry in plan.progress.iter().rev().take(MOST) {
                    @let signal = plan.signals.iter().find(|signal| (signal.line, signal.code) == (entry.line, entry.code));
                    div.entry { div {
                        p { code { (entry.code) } " " (show::text(&entry.comment)) }
                        @if let Some(answer) = signal.and_then(|signal| signal.answer.as_ref()) { p.why { (show::text(answer)) } }
                        small { (show::text(&Vec::from_iter([&entry.role, &entry.time].into_iter().flatten().cloned()).join(" · "))) }
                    } }
                }
            }
        }
    };
    Page::new(Tab::Plans, &plan.id).show(&device, body).await
}
