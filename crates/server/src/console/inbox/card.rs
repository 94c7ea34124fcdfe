//! One approval: who asks and which rule held it, the request, and the buttons or the decision.

use maud::{Markup, html};
use towline_gate::{Approval, Scope, State};

use super::{decision, request};
use crate::console::device::Device;
use crate::console::show;

/// The most bytes of one request, and of the text to edit it in, that a list shows.
const LARGEST: usize = 16 << 10;
const LARGEST_DRAFT: usize = 4 << 10;

/// How a page first showed a card, which holds for as long as that page is open.
pub(super) struct Shown<'a> {
    pub(super) id: &'a str,
    is_whole: bool,
    diff: &'a str,
}

impl<'a> Shown<'a> {
    pub(super) fn all(device: &'a Device) -> impl Iterator<Item = Self> {
        device.shown.iter().filter_map(|mark| match mark.split('.').collect::<Vec<_>>()[..] {
            [id, whole, diff] => Some(Self { id, is_whole: whole == "true", diff }),
            _ => None,
        })
    }
}

/// A list has a `budget` of bytes. What it can't show whole is decided on its own page.
pub(super) fn card(device: &Device, approval: &Approval, budget: Option<&mut usize>) -> Markup {
    let Approval { id, state, rule, created_at, .. } = approval;
    let (size, is_listed, page) = (request::size(approval), budget.is_some(), format!("/approvals/{id}"));
    let (has_draft, present_diff) =
        (!is_listed || approval.arguments.get().len() <= LARGEST_DRAFT, decision::diff_mark(approval));
    let fits = budget.is_none_or(|budget| {
        let cost = size + if has_draft { approval.arguments.get().len() } else { 0 };
        budget.checked_sub(cost).filter(|_| size <= LARGEST).map(|left| *budget = left).is_some()
    });
    let Shown { is_whole, diff, .. } =
        Shown::all(device).find(|it| it.id == id).unwrap_or(Shown { id, is_whole: fits, diff: &present_diff });
    let is_own = approval.caller == device.name && approval.action.starts_with("tool:");
    let is_pending = *state == State::Pending;
    html! {
        article.card.request id=(id) data-shown={ (id) "." (is_whole) "." (diff) } data-closed[!is_pending] aria-labelledby={ "title-" (id) } {
            header {
                span.avatar aria-hidden="true" { (format!("{:.1}", request::asker(approval).to_uppercase())) }
                h2 id={ "title-" (id) } { strong { (request::asker(approval)) } " " (request::wish(approval)) }
                a.when href=(page) { (show::ago(*created_at)) }
            }
            @match &approval.final_arguments {
                _ if !is_whole => pre.cut { (request::gist(approval)) },
                Some(edited) if is_listed && edited.get().len() <= LARGEST => div.edited { (show::value(edited.get())) },
                _ => (request::body(approval, has_draft)),
            }
            p.rule {
                @match rule {
                    Some(rule) => {
                        "Held by rule " (rule.number) ": " code { (rule.on) }
                        @if let Some(when) = &rule.when { " when " code { (when) } }
                    }
                    None if approval.doubt.is_some() => {}
                    None if approval.always_asks() => { code { (show::text(&approval.action)) } " always asks" }
                    None => { "No rule allows " code { (show::text(&approval.action)) } }
                }
            }
            @if let Some(doubt) = &approval.doubt { p.rule { "A person must decide, because " (doubt) "." } }
            @if let Some(choice) = approval.choices.iter().find(|choice| Some(&choice.id) == approval.choice.as_ref()) {
                p.rule { "Chosen: " (show::brief(&choice.label, 300)) }
            }
            @if !is_pending {
                (verdict(approval, is_listed))
            } @else if !is_whole {
                a.button.primary href=(page) { "Review all " (show::bytes(size as u64)) }
            } @else if is_own {
                p.note { "This device made the call, so another key must decide it." }
            } @else if device.may(Scope::Approve) {
                @if diff != present_diff {
                    p.notice.warn { "The file has changed, and so has this diff. " a href=(page) { "Review it anew" } }
                }
                (decision::form(approval, has_draft))
            } @else {
                p.note { "This device can only watch. Pair one as an approver to decide." }
            }
        }
    }
}

fn verdict(approval: &Approval, is_listed: bool) -> Markup {
    let Approval { id, state, decided_by, decided_at, notes, error, run_id, final_arguments, .. } = approval;
    let (word, tone) = match state {
        State::Approved if approval.is_question() => ("Answered", "good"),
        State::Approved => ("Approved", "good"),
        State::Modified => ("Edited and approved", "good"),
        State::Rejected => ("Rejected", "bad"),
        State::Withdrawn => ("Withdrawn", "plain"),
        State::Expired | State::Pending => ("Expired", "plain"),
    };
    html! {
        div.verdict.(tone) id={ "verdict-" (id) } role="status" {
            p {
                strong { (word) @if let Some(name) = decided_by.as_ref().filter(|_| tone != "plain") { " by " (name) } }
                @if let Some(at) = decided_at { " · " (show::ago(*at)) }
                @if let Some(outcome) = approval.outcome() { " · " (outcome) }
                @if let Some(run) = run_id.as_ref().filter(|_| state.allows()) { " · " a href={ "/runs/" (run) } { "See the run" } }
            }
            @for said in [notes, error].into_iter().flatten() { p.said { (show::text(said)) } }
        }
        @if let Some(edited) = final_arguments.as_ref().filter(|_| !is_listed) {
            h3 { "As approved" }
            (show::value(edited.get()))
        }
    }
}
