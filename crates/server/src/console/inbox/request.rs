//! What an approval asks for, in the shape that suits its kind. No argument that says something is out of reach.

use std::borrow::Cow;

use maud::{Markup, html};
use towline_agents::AttachmentInfo;
use towline_app::draft;
use towline_gate::{Action, Approval, TaskAction};
use towline_wire::{Object, json};

use super::question;
use crate::console::show::{self, diff};

pub(super) fn asker(approval: &Approval) -> String {
    if matches!(approval.action, Action::Signal { .. }) {
        return "A plan".into();
    }
    if let Action::Pin { server } = &approval.action {
        return format!("The server {server}");
    }
    let asker = approval.asker();
    towline_identity::agent_of(&asker).unwrap_or(&asker).into()
}

/// What follows the asker's name.
pub(super) fn headline(approval: &Approval) -> Markup {
    let named = |words: &str, name: &str| html! { (words) " " code { (show::brief(name, 200)) } };
    match &approval.action {
        Action::Run { runner } if runner == "default" => html! { "wants to run a command" },
        Action::Run { runner } => named("wants to run a command on", runner),
        Action::Agent { kind } => match kind.as_str() {
            "execute" => html! { "wants to run a command" },
            "edit" | "read" | "delete" | "move" | "search" => html! { "wants to " (kind) " files" },
            _ => html! { "asks for permission" },
        },
        Action::Tool { .. } => named("wants to call", &approval.action.subject()),
        Action::Hook { tool } => named("wants to use", tool),
        Action::Message { agent } => named("wants to message", agent),
        Action::Task(TaskAction::Start) => html! { "wants to start a task" },
        Action::Task(TaskAction::Merge) => html! { "wants to merge a task" },
        Action::Task(TaskAction::Push) => html! { "wants to push a task" },
        Action::Net(_) => named("wants to connect to", &approval.action.subject()),
        Action::PlanWrite => html! { "wants to write to a plan" },
        Action::Signal { .. } | Action::Question { .. } => html! { "needs your answer" },
        Action::Proposal { .. } => named("proposes a new", draft::proposed_file(approval).unwrap_or_default()),
        Action::Pin { .. } => html! { "has new or changed tools, which are withheld" },
        other => named("asks for", &other.name()),
    }
}

/// The names of the arguments that are shown first. Of a tool's own arguments neither is known.
struct KeyArguments {
    /// This one says why the action is wanted.
    why: Option<&'static str>,
    /// This one says most about what it does.
    what: Option<&'static str>,
}

fn key_arguments(approval: &Approval) -> KeyArguments {
    match approval.action {
        Action::Agent { .. } => KeyArguments { why: Some("title"), what: Some("command") },
        Action::Hook { .. } => KeyArguments { why: Some("description"), what: Some("command") },
        Action::Run { .. } => KeyArguments { why: None, what: Some("command") },
        Action::Proposal { .. } => KeyArguments { why: Some("justification"), what: None },
        Action::Signal { .. } => KeyArguments { why: Some("why"), what: Some("signals") },
        Action::Question { .. } => KeyArguments { why: Some("message"), what: None },
        Action::Task(TaskAction::Start) => KeyArguments { why: Some("text"), what: None },
        Action::Task(_) => KeyArguments { why: Some("title"), what: None },
        _ => KeyArguments { why: None, what: None },
    }
}

/// The text of a key argument. It is empty if there is no such argument, or if that is no string.
fn key_text<'a>(arguments: &Object<'a>, name: Option<&str>) -> Cow<'a, str> {
    name.and_then(|name| arguments.string(name)).unwrap_or_default()
}

/// One line that tells a request from others.
pub(super) fn summary(approval: &Approval) -> Markup {
    const LENGTH: usize = 160;
    let arguments = Object::or_empty(approval.arguments.get());
    if matches!(approval.action, Action::Net(_)) {
        return show::brief(&approval.action.subject(), LENGTH);
    }
    if matches!(approval.action, Action::Pin { .. }) {
        let tools: Vec<_> = arguments.elements("tools").into_iter().filter_map(json::string).collect();
        return show::brief(&tools.join(", "), LENGTH);
    }
    let keys = key_arguments(approval);
    for name in [keys.what, keys.why] {
        let text = key_text(&arguments, name);
        if !text.is_empty() {
            return show::brief(&text, LENGTH);
        }
    }
    show::brief(&format!("{} {:.200}", approval.action.subject(), arguments.text()), LENGTH)
}

/// About how many bytes `body` shows in a list.
pub(super) fn size(approval: &Approval) -> usize {
    let arguments = Object::or_empty(approval.arguments.get());
    let replaced_by_diff = draft::diffed(approval).and_then(|name| arguments.get(name)).unwrap_or_default();
    let diff = approval.diff.as_deref().unwrap_or_default();
    approval.arguments.get().len() - replaced_by_diff.len() + diff.len() + question::size(approval)
}

/// Without `has_room`, what a diff stands for is a link away.
pub(super) fn body(approval: &Approval, has_room: bool) -> Markup {
    let Ok(arguments) = Object::parse(approval.arguments.get()) else {
        return show::value(approval.arguments.get());
    };
    let action = &approval.action;
    let keys = key_arguments(approval);
    let why = key_text(&arguments, keys.why);
    let what = key_text(&arguments, keys.what);
    // One long argument is folded away, if something shorter stands for it.
    let folded = match draft::diffed(approval) {
        Some(name) => Some(name),
        None if matches!(action, Action::Agent { .. }) && !what.is_empty() => Some("raw"),
        None => None,
    };

    let mut others = Vec::new();
    for (name, raw) in arguments.iter() {
        let is_key = [keys.why, keys.what].contains(&Some(name.as_ref())) && arguments.string(&name).is_some();
        let is_folded = folded == Some(name.as_ref());
        if !is_key && !is_folded && !says_nothing(action, &name, raw) {
            others.push((name, raw));
        }
    }

    html! {
        @if !why.is_empty() && why != what { p.why { (show::text(&why)) } }
        @if let Some(caution) = action.caution() { p.why { (caution) } }
        @if !what.is_empty() { pre.command[!approval.is_question()] { "\n" (show::text(&what)) } }
        @if let Some(changes) = &approval.diff { (diff(changes)) }
        @if !others.is_empty() { (show::members(others.into_iter())) }
        @for (number, attachment) in AttachmentInfo::held_by(approval).iter().enumerate() {
            a.whole href={ "/approvals/" (approval.id) "/attachments/" (number) } target="_blank" rel="noopener" {
                "Open " (show::text(&attachment.name)) " (" (show::bytes(attachment.size)) ")"
            }
        }
        @if let Some(raw) = folded.and_then(|name| arguments.get(name)) { (folded_argument(approval, raw, has_room)) }
    }
}

/// Towline makes some kinds' arguments itself, and fills in what was not given.
fn says_nothing(action: &Action, name: &str, raw: &str) -> bool {
    let is_made_by_towline = matches!(
        action,
        Action::Run { .. } | Action::Agent { .. } | Action::Signal { .. } | Action::Message { .. } | Action::Task(_)
    );
    let is_empty = matches!(raw, "null" | "false" | "\"\"" | "[]" | "{}");
    let repeats_asker = matches!(action, Action::Agent { .. }) && name == "agent";
    let is_fingerprint = matches!(action, Action::Pin { .. }) && name == "fingerprint";
    let repeats_host = matches!(action, Action::Net(_)) && name != "node";
    (is_made_by_towline && is_empty) || repeats_asker || is_fingerprint || repeats_host
}

fn folded_argument(approval: &Approval, raw: &str, has_room: bool) -> Markup {
    let label = if json::string(raw).is_some() { "The whole file" } else { "The whole request" };
    html! {
        @if has_room || approval.diff.is_none() {
            details { summary { (label) } (show::value(raw)) }
        } @else {
            a.whole href={ "/approvals/" (approval.id) } { (label) " (" (show::bytes(raw.len() as u64)) ")" }
        }
    }
}
