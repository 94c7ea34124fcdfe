//! How the steps of a turn look. Whatever is cut short has a link to the page in `detail.rs`.

use maud::{Markup, html};
use towline_agents::PlanItem;
use towline_agents::view::{Coloured, Prompt, Step, Steps, Tool};

use super::detail::Part;
use crate::console::show;

/// This many bytes of a prompt or a reply are shown.
const MAX_TEXT: usize = 256 << 10;
/// This many bytes of a thought, or of a tool's input or diff, are shown.
const MAX_DETAIL: usize = 8 << 10;
/// This many bytes are shown of the start of a tool's long output, and this many of its end.
const OUTPUT_START: usize = 1 << 10;
const OUTPUT_END: usize = 3 << 10;
const MAX_PLAN_ITEMS: usize = 100;

/// `id` is that of the turn's element, and `path` is where the pages of its steps are.
pub(super) fn all(steps: &Steps, id: &str, path: &str) -> Markup {
    let latest_plan = steps.list.iter().rposition(|step| matches!(step, Step::Plan(_)));
    html! {
        @if steps.skipped > 0 {
            p.note { (steps.skipped) " earlier steps are left out. The command line's transcript has them." }
        }
        @for (index, step) in steps.list.iter().enumerate() {
            @let number = steps.skipped + index;
            div id={ (id) "-" (number) } { (one(step, &format!("{path}/{number}"), latest_plan == Some(index))) }
        }
    }
}

fn one(step: &Step, path: &str, is_latest_plan: bool) -> Markup {
    html! {
        @match step {
            Step::Reply(text) => {
                @let start = text.ceil_char_boundary(text.len().saturating_sub(MAX_TEXT));
                @if start > 0 { (link_to_all(path, Part::Text, text)) }
                (show::markdown(&text[start..]))
            }
            Step::Thought(text) => details.step {
                summary { span { "Thinking" } }
                p.said { (show::brief(text, MAX_DETAIL)) }
                @if text.len() > MAX_DETAIL { (link_to_all(path, Part::Text, text)) }
            },
            Step::Steering(sent) => (prompt(&sent.prompt, html! { (sent.sender) " · sent while it worked" })),
            Step::Plan(items) if is_latest_plan => div.step.plan { small { (plan_title(items)) } (plan(items)) },
            Step::Plan(items) => details.step { summary { span { (plan_title(items)) } } (plan(items)) },
            Step::Tool(call) => (tool(call, path)),
        }
    }
}

pub(super) fn prompt(prompt: &Prompt, caption: Markup) -> Markup {
    html! {
        div.prompt {
            @if !prompt.text.is_empty() { p { (show::brief(&prompt.text, MAX_TEXT)) } }
            @for name in &prompt.attachments { span.attached { (show::text(name)) } }
            small { (caption) }
        }
    }
}

fn plan_title(items: &[PlanItem]) -> String {
    let done = items.iter().filter(|item| item.status == "completed").count();
    format!("Plan: {done} of {} done", items.len())
}

fn plan(items: &[PlanItem]) -> Markup {
    html! {
        ul.checklist {
            @for item in items.iter().take(MAX_PLAN_ITEMS) {
                @let (mark, meaning) = match item.status.as_str() {
                    "completed" => ("✓", "done"),
                    "in_progress" => ("▸", "started"),
                    _ => ("○", "open"),
                };
                li.(meaning) { span role="img" aria-label=(meaning) { (mark) } span { (show::brief(&item.text, 500)) } }
            }
            @if items.len() > MAX_PLAN_ITEMS { li { "…" } }
        }
    }
}

fn tool(tool: &Tool, path: &str) -> Markup {
    let title = tool.title();
    let decision = tool.decision();
    // What was withdrawn, or allowed by a rule or a grant, needs no line of its own.
    let is_routine = decision.is_some_and(|it| it.withdrawn || (it.allowed && it.approval_id.is_none()));
    let reason = html! {
        @if let Some(decision) = decision {
            p.note.decided {
                (show::brief(decision.why.trim_end_matches('.'), MAX_DETAIL)) "."
                @if let Some(id) = &decision.approval_id { " " a href={ "/approvals/" (id) } { "See the request" } }
            }
        }
    };
    html! {
        details.step {
            summary { span.mono { (show::brief(title, MAX_DETAIL)) } (show::badge(tool.state().as_str())) }
            @if is_routine { (reason) }
            @if let Some(diff) = &tool.diff {
                (show::diff_part(diff, 0..show::end_of_part(diff, MAX_DETAIL)))
                @if diff.len() > MAX_DETAIL { (link_to_all(path, Part::Diff, diff)) }
            }
            @if let Some(raw) = &tool.arguments {
                small { "Input" }
                @if raw.len() <= MAX_DETAIL {
                    (show::value(raw))
                } @else {
                    @let text = tool.arguments_as_text(None);
                    pre { (show::brief(&text, MAX_DETAIL)) }
                    (link_to_all(path, Part::Input, &text))
                }
            }
            @if let Some(printed) = tool.output() { small { "Output" } (output(&printed, path)) }
        }
        @if !is_routine { (reason) }
    }
}

fn output(printed: &Coloured, path: &str) -> Markup {
    let text = &printed.text;
    if text.len() <= OUTPUT_START + OUTPUT_END {
        return html! { pre { "\n" (show::coloured(printed, 0..text.len())) } };
    }
    let start = 0..show::end_of_part(text, OUTPUT_START);
    let end = show::end_of_part(text, text.len() - OUTPUT_END)..text.len();
    html! {
        pre { "\n" (show::coloured(printed, start)) }
        (link_to_all(path, Part::Output, text))
        pre { "\n" (show::coloured(printed, end)) }
    }
}

fn link_to_all(path: &str, part: Part, whole: &str) -> Markup {
    html! {
        a.whole href={ (path) "/" (show::variant_name(part)) } {
            "Some is left out here. Show all " (show::bytes(whole.len() as u64))
        }
    }
}
