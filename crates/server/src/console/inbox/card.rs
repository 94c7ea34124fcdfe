//! One approval: who asks and which rule held it, the request, and the buttons or the decision.

use maud::{Markup, html};
use towline_gate::{Action, Approval, PartKind, PartRuling, RuleRef, State};
use towline_identity::Scope;

use super::{decision, question, request};
use crate::console::device::Device;
use crate::console::show;

/// The inbox shows this many bytes of requests whole, which keeps it quick on a poor connection.
const LIST_BUDGET: usize = 64 << 10;
/// A list shows no request whole that has more bytes than this.
const MAX_LISTED_REQUEST: usize = 16 << 10;
/// A list has no field to edit arguments of more bytes than this.
const MAX_LISTED_DRAFT: usize = 4 << 10;

/// How a page first showed a card, which holds for as long as that page is open.
pub(super) struct Shown<'a> {
    pub(super) id: &'a str,
    is_whole: bool,
    diff_hash: &'a str,
}

impl<'a> Shown<'a> {
    pub(super) fn all(device: &'a Device) -> Vec<Self> {
        device.shown.iter().filter_map(|text| Self::parse(text)).collect()
    }

    /// Reads a card's `data-shown`.
    fn parse(text: &'a str) -> Option<Self> {
        let parts: Vec<_> = text.split('.').collect();
        let [id, is_whole, diff_hash] = parts[..] else { return None };
        Some(Self { id, is_whole: is_whole == "true", diff_hash })
    }
}

/// The room that a card is given.
#[derive(Clone, Copy)]
struct Layout {
    is_listed: bool,
    /// The whole request fits. One that does not is decided on its own page.
    fits: bool,
    /// There is room for a field to edit the request in.
    has_draft: bool,
}

/// The cards of a list, which share its budget.
pub(super) fn list(device: &Device, approvals: &[Approval]) -> Markup {
    let mut budget = LIST_BUDGET;
    let mut cards = Vec::new();
    for approval in approvals {
        let size = request::size(approval);
        let draft_size = approval.arguments.get().len();
        let has_draft = draft_size <= MAX_LISTED_DRAFT;
        let cost = if has_draft { size + draft_size } else { size };
        let fits = size <= MAX_LISTED_REQUEST && cost <= budget;
        if fits {
            budget -= cost;
        }
        cards.push(card(device, approval, Layout { is_listed: true, fits, has_draft }));
    }
    html! { @for card in cards { (card) } }
}

/// The card on an approval's own page.
pub(super) fn single(device: &Device, approval: &Approval) -> Markup {
    card(device, approval, Layout { is_listed: false, fits: true, has_draft: true })
}

fn card(device: &Device, approval: &Approval, layout: Layout) -> Markup {
    let id = approval.id.as_str();
    let page = format!("/approvals/{id}");
    let diff_hash = decision::diff_hash(approval);
    let shown_before = Shown::all(device).into_iter().find(|shown| shown.id == id);
    let shown = shown_before.unwrap_or(Shown { id, is_whole: layout.fits, diff_hash: &diff_hash });
    let is_own = approval.caller == device.name && matches!(approval.action, Action::Tool { .. });
    let is_pending = approval.state == State::Pending;
    let asker = request::asker(approval);
    html! {
        article.card.request id=(id) data-shown={ (id) "." (shown.is_whole) "." (shown.diff_hash) }
            data-closed[!is_pending] aria-labelledby={ "title-" (id) }
        {
            header {
                span.avatar aria-hidden="true" { (format!("{:.1}", asker.to_uppercase())) }
                h2 id={ "title-" (id) } { strong { (asker) } " " (request::headline(approval)) }
                a.when href=(page) { (show::ago(approval.created_at)) }
            }
            @if let Some(task) = &approval.task { p.rule { "For the task " a href={ "/tasks/" (task) } { (task) } } }
            @if shown.is_whole {
                (whole_request(approval, layout))
                @if !is_pending || !device.may(Scope::Approve) { (question::list(approval)) }
            } @else {
                pre.cut { (request::summary(approval)) }
            }
            @if !approval.is_agent_question() { (reasons(approval)) }
            @if !is_pending {
                (verdict(approval, layout.is_listed))
            } @else if !shown.is_whole {
                a.button.primary href=(page) { "Review all " (show::bytes(request::size(approval) as u64)) }
            } @else if is_own {
                p.note { "This device made the call, so another key must decide it." }
            } @else if device.may(Scope::Approve) {
                @if shown.diff_hash != diff_hash {
                    p.notice.warn { "The file has changed, and so has this diff. " a href=(page) { "Review it anew" } }
                }
                (decision::form(approval, layout.has_draft))
            } @else {
                p.note { "This device can only watch. Pair one as an approver to decide." }
            }
        }
    }
}

/// A list shows the arguments as they were edited, in place of those that were asked for.
fn whole_request(approval: &Approval, layout: Layout) -> Markup {
    if layout.is_listed
        && let Some(edited) = &approval.final_arguments
        && edited.get().len() <= MAX_LISTED_REQUEST
    {
        return html! { div.edited { (show::value(edited.get())) } };
    }
    request::body(approval, layout.has_draft)
}

/// Why the request was held, and which of its choices was taken.
fn reasons(approval: &Approval) -> Markup {
    let chosen = approval.choices.iter().find(|choice| Some(&choice.id) == approval.choice.as_ref());
    html! {
        @for part in &approval.held { (held_part(part)) }
        @if approval.held.is_empty() {
            p.rule {
                @match &approval.rule {
                    Some(rule) => { "Held by " (rule_reference(rule)) }
                    None if approval.doubt.is_some() => {}
                    None if approval.action.always_asks() => { code { (show::text(&approval.action.name())) } " always asks" }
                    None => { "No rule allows " code { (show::text(&approval.action.name())) } }
                }
            }
        }
        @if let Some(doubt) = &approval.doubt { p.rule { "A person must decide, because " (doubt) "." } }
        @if let Some(choice) = chosen { p.rule { "Chosen: " (show::brief(&choice.label, 300)) } }
    }
}

fn held_part(part: &PartRuling) -> Markup {
    let subject = html! {
        (part.lead()) " "
        @match part.kind {
            PartKind::Other => {}
            PartKind::Unreadable => { (part.text) }
            _ => { code { (show::text(&part.text)) } }
        }
    };
    html! {
        p.rule {
            @match &part.rule {
                Some(rule) => { "Held by " (rule_reference(rule)) ", for " (subject) }
                None => { "No rule allows " (subject) }
            }
        }
    }
}

fn rule_reference(rule: &RuleRef) -> Markup {
    html! {
        (rule.name()) ": " code { (rule.matched.as_ref().unwrap_or(&rule.on)) }
        @if let Some(when) = &rule.when { " when " code { (when) } }
    }
}

fn verdict(approval: &Approval, is_listed: bool) -> Markup {
    let Approval { id, state, decided_by, decided_at, notes, error, run_id, final_arguments, .. } = approval;
    let word = match state {
        State::Approved if approval.is_question() => "Answered",
        State::Approved => "Approved",
        State::Modified => "Edited and approved",
        State::Rejected if approval.is_agent_question() => "Declined",
        State::Rejected => "Rejected",
        State::Withdrawn => "Withdrawn",
        State::Expired | State::Pending => "Expired",
    };
    let tone = match state {
        State::Approved | State::Modified => "good",
        State::Rejected => "bad",
        State::Withdrawn | State::Expired | State::Pending => "plain",
    };
    let was_decided = matches!(state, State::Approved | State::Modified | State::Rejected);
    html! {
        div.verdict.(tone) id={ "verdict-" (id) } role="status" {
            p {
                strong {
                    (word)
                    @if was_decided { @if let Some(name) = decided_by { " by " (name) } }
                }
                @if let Some(at) = decided_at { " · " (show::ago(*at)) }
                @if let Some(outcome) = approval.outcome() { " · " (outcome) }
                @if state.allows() {
                    @if let Some(run) = run_id { " · " a href={ "/runs/" (run) } { "See the run" } }
                }
            }
            @if let Some(notes) = notes { p.said { (show::text(notes)) } }
            @if let Some(error) = error { p.said { (show::text(error)) } }
        }
        @if !is_listed {
            @if let Some(edited) = final_arguments {
                h3 { "As approved" }
                (show::value(edited.get()))
            }
        }
    }
}
