//! What an approval asks for, in the shape that suits its kind. No argument that says something is out of reach.

use std::borrow::Cow;

use maud::{Markup, html};
use towline_app::draft;
use towline_gate::Approval;
use towline_wire::{Object, json};

use crate::console::show;

fn kind(approval: &Approval) -> (&str, &str) {
    approval.action.split_once(':').unwrap_or_default()
}

pub(super) fn asker(approval: &Approval) -> &str {
    if approval.is_question() { "A plan" } else { towline_gate::agent_of(&approval.caller).unwrap_or(&approval.caller) }
}

/// What follows the asker's name.
pub(super) fn wish(approval: &Approval) -> Markup {
    let named = |words: &str, name: &str| html! { (words) " " code { (show::brief(name, 200)) } };
    match kind(approval) {
        ("run", "default") | ("agent", "execute") => html! { "wants to run a command" },
        ("agent", verb @ ("edit" | "read" | "delete" | "move" | "search")) => html! { "wants to " (verb) " files" },
        ("agent", _) => html! { "asks for permission" },
        ("run", runner) => named("wants to run a command on", runner),
        ("tool", tool) => named("wants to call", tool),
        ("hook", tool) => named("wants to use", tool),
        ("message", agent) => named("wants to message", agent),
        ("prp", _) => html! { "wants to write to a plan" },
        ("signal", _) => html! { "needs your answer" },
        ("proposal", _) => named("proposes a new", draft::proposed_file(approval).unwrap_or_default()),
        _ => named("asks for", &approval.action),
    }
}

/// The argument that says why, and the one that says most about what. Of a tool's own arguments neither is known.
fn leading(approval: &Approval) -> (Option<&'static str>, Option<&'static str>) {
    match kind(approval).0 {
        "agent" => (Some("title"), Some("command")),
        "hook" => (Some("description"), Some("command")),
        "run" => (None, Some("command")),
        "proposal" => (Some("justification"), None),
        "signal" => (Some("why"), Some("signals")),
        _ => (None, None),
    }
}

/// One line that tells it from others.
pub(super) fn gist(approval: &Approval) -> Markup {
    let (arguments, (why, what)) = (Object::or_empty(approval.arguments.get()), leading(approval));
    let said = [what, why].into_iter().find_map(|name| arguments.string(name?).filter(|text| !text.is_empty()));
    show::brief(&said.unwrap_or_else(|| format!("{} {:.200}", kind(approval).1, arguments.text()).into()), 160)
}

/// About how many bytes `body` shows in a list.
pub(super) fn size(approval: &Approval) -> usize {
    let arguments = Object::or_empty(approval.arguments.get());
    let left_out = draft::diffed(approval).and_then(|name| arguments.get(name)).map_or(0, str::len);
    approval.arguments.get().len() - left_out + approval.diff.as_ref().map_or(0, String::len)
}

/// Without `has_room`, what a diff stands for is a link away.
pub(super) fn body(approval: &Approval, has_room: bool) -> Markup {
    let Ok(arguments) = Object::parse(approval.arguments.get()) else { return show::value(approval.arguments.get()) };
    let ((why, what), (kind, _)) = (leading(approval), kind(approval));
    let [why, what] = [why, what].map(|name| name.and_then(|name| Some((name, arguments.string(name)?))));
    let has_command = what.as_ref().is_some_and(|(_, text)| !text.is_empty());
    let folded = draft::diffed(approval).or((kind == "agent" && has_command).then_some("raw"));
    // Towline makes these kinds' arguments itself, and fills in what was not given.
    let is_blank = |name: &str, raw: &str| {
        matches!(kind, "run" | "agent" | "signal" | "message")
            && (matches!(raw, "null" | "false" | "\"\"" | "[]" | "{}") || (kind, name) == ("agent", "agent"))
    };
    let taken = [why.as_ref().map(|it| it.0), what.as_ref().map(|it| it.0), folded];
    let is_left = |(name, raw): &(Cow<str>, &str)| !taken.contains(&Some(name)) && !is_blank(name, raw);
    let (why, what) = (why.map(|it| it.1).unwrap_or_default(), what.map(|it| it.1).unwrap_or_default());
    html! {
        @if !why.is_empty() && why != what { p.why { (show::text(&why)) } }
        @if !what.is_empty() { pre.command[kind != "signal"] { "\n" (show::text(&what)) } }
        @if let Some(changes) = &approval.diff { (diff(changes)) }
        @if arguments.iter().any(|member| is_left(&member)) { (show::members(arguments.iter().filter(is_left))) }
        @if let Some(raw) = folded.and_then(|name| arguments.get(name)) {
            @let name = if json::string(raw).is_some() { "The whole file" } else { "The whole request" };
            @if has_room || approval.diff.is_none() { details { summary { (name) } (show::value(raw)) } }
            @else { a.whole href={ "/approvals/" (approval.id) } { (name) " (" (show::bytes(raw.len() as u64)) ")" } }
        }
    }
}

fn diff(changes: &str) -> Markup {
    // A changed line may look like a file's header, so only the count of a hunk's lines tells.
    let (mut left, mut old_name) = (0_usize, "");
    let length = |range: &str| range.split_once(',').map_or(1, |(_, length)| length.parse().unwrap_or(0));
    let lines = changes.split_terminator('\n').map(|line| {
        let (is_header, shown) = (left == 0, show::text(line));
        match (line.split_at_checked(4), line.as_bytes().first()) {
            (Some(("--- ", name)), _) if is_header => {
                old_name = name;
                html! { span.file { (show::text(name)) } }
            }
            (Some(("+++ ", name)), _) if is_header => html! { @if ![old_name, "proposed"].contains(&name) { span.file { (show::text(name)) } } },
            (_, Some(b'@')) => {
                left = line.split(' ').skip(1).take(2).map(length).sum();
                html! { span.hunk { (shown) } }
            }
            (_, mark) => {
                left = left.saturating_sub(match mark { Some(b' ') => 2, Some(b'+' | b'-') => 1, _ => 0 });
                html! { @match mark { Some(b'+') => ins { (shown) }, Some(b'-') => del { (shown) }, _ => span { (shown) } } }
            }
        }
    });
    html! { div.diff { @if changes.is_empty() { span.hunk { "The same as the current file" } } @for line in lines { (line) } } }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_file_of_a_diff_has_its_header_and_a_changed_line_never_passes_for_one() {
        let shown =
            super::diff("--- a\n+++ a\n@@ -1,2 +1 @@\n x\n--- y\n--- b\n+++ b\n@@ -0,0 +1 @@\n+++ z\n").into_string();
        assert_eq!(shown.matches("\"file\"").count(), 2);
        assert!(
            shown.contains("<del>--- y</del><span class=\"file\">b</span>") && shown.contains("<ins>+++ z"),
            "{shown}"
        );
    }
}
