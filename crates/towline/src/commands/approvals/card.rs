//! An approval as a person reads it. All of it but the layout comes from the agent, so each line of that is made
//! harmless and set behind a margin, where it can't pass for Towline's own words.

use towline_agents::AttachmentInfo;
use towline_gate::{Action, Approval, Choice};
use towline_wire::{Object, json};

use crate::output;

const BOLD: &str = "1";
const RED: &str = "31";
const GREEN: &str = "32";
const CYAN: &str = "36";

/// Makes a text harmless and keeps it on one line. On a terminal that takes colours, it also gives it a style.
#[derive(Clone, Copy)]
struct Painter {
    coloured: bool,
}

impl Painter {
    fn plain(self, text: &str) -> String {
        output::one_line(text)
    }

    fn styled(self, style: &str, text: &str) -> String {
        let text = self.plain(text);
        if self.coloured { format!("\u{1b}[{style}m{text}\u{1b}[0m") } else { text }
    }
}

pub(super) fn render(approval: &Approval, coloured: bool) -> String {
    let painter = Painter { coloured };
    let mut lines = heading_lines(approval, painter);
    match Object::parse(approval.arguments.get()) {
        Ok(arguments) => {
            lines.extend(argument_lines(approval, &arguments, painter));
            if let Some(diff) = &approval.diff {
                lines.extend(diff_lines(diff, painter));
            }
        }
        Err(_) => lines.push(format!("  {}", painter.plain(approval.arguments.get()))),
    }
    if !AttachmentInfo::held_by(approval).is_empty() {
        lines.push(painter.plain(&format!("The console shows its attachments, at /approvals/{}.", approval.id)));
    }
    for question in &approval.questions {
        let any = if question.multiple { " (any of these)" } else { "" };
        lines.push(painter.plain(&format!("  question {}{any}: {}", question.id, question.text)));
        lines.extend(choice_lines(&question.options, "    ", painter));
    }
    for cover in &approval.grant {
        lines.push(painter.plain(&format!("For an hour or always, it is allowed {cover}.")));
    }
    format!("\n{}\n", lines.join("\n"))
}

fn heading_lines(approval: &Approval, painter: Painter) -> Vec<String> {
    let Approval { id, action, .. } = approval;
    let asker = approval.asker();
    let mut origin = format!("{id}, {} ago", output::age(approval.created_at));
    if let Some(rule) = &approval.rule
        && approval.held.is_empty()
    {
        origin += &format!(", held by {rule}");
    }
    let headline = if approval.is_agent_question() {
        format!("{asker} has a question")
    } else if let Action::Pin { server } = action {
        format!("The server {server} has new or changed tools, which are withheld")
    } else {
        format!("{asker} asks for {action}")
    };
    let mut lines = vec![painter.styled(BOLD, &headline), painter.plain(&origin)];
    for part in &approval.held {
        let reason = match &part.rule {
            Some(rule) => format!("Held by {rule}, for {}", part.subject()),
            None => format!("No rule allows {}", part.subject()),
        };
        lines.push(painter.plain(&reason));
    }
    lines.extend(action.caution().map(String::from));
    if let Some(doubt) = &approval.doubt {
        lines.push(painter.plain(&format!("A person must decide, because {doubt}.")));
    }
    if !approval.is_agent_question() {
        lines.extend(choice_lines(&approval.choices, "  ", painter));
    }
    lines
}

fn choice_lines(choices: &[Choice], margin: &str, painter: Painter) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, choice) in choices.iter().enumerate() {
        lines.push(painter.plain(&format!("{margin}choice {}, {:?}: {}", index + 1, choice.id, choice.label)));
    }
    lines
}

/// Leaves out the argument that the diff shows.
fn argument_lines(approval: &Approval, arguments: &Object, painter: Painter) -> Vec<String> {
    let diffed = towline_app::draft::diffed(approval);
    let mut lines = Vec::new();
    for (name, raw) in arguments.iter() {
        if diffed == Some(&*name) {
            continue;
        }
        let label = painter.styled(CYAN, &name);
        match json::string(raw) {
            Some(text) if text.contains('\n') => {
                lines.push(format!("  {label}:"));
                for line in text.split('\n') {
                    lines.push(format!("  | {}", painter.plain(line)));
                }
            }
            _ => lines.push(format!("  {label}: {}", painter.plain(raw))),
        }
    }
    lines
}

/// Returns the lines of any diff as a card shows them.
pub(crate) fn paint_diff(diff: &str, coloured: bool) -> Vec<String> {
    diff_lines(diff, Painter { coloured })
}

fn diff_lines(diff: &str, painter: Painter) -> Vec<String> {
    if diff.is_empty() {
        return vec!["  (the same as the current file)".to_owned()];
    }
    let mut lines = Vec::new();
    for line in diff.split_terminator('\n') {
        let painted = match line.chars().next() {
            Some('+') => painter.styled(GREEN, line),
            Some('-') => painter.styled(RED, line),
            Some('@') => painter.styled(CYAN, line),
            _ => painter.plain(line),
        };
        lines.push(format!("  | {painted}"));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_agent_s_text_can_neither_steer_the_terminal_nor_leave_the_margin() {
        let approval = serde_json::json!({
            "id": "a", "state": "pending", "use": "unused", "caller": "agent", "action": "tool:s/a\nb",
            "arguments": {"x\u{1b}": "safe\u{202e}<b>", "y": "one\r\n\u{1b}[2Jtwo"}, "diff": "-old\n+new\u{7}\n",
            "created_at": "2026-01-01T00:00:00Z", "expires_at": "2026-01-01T00:00:00Z",
        });
        let card = render(&serde_json::from_str(&approval.to_string()).unwrap(), true);
        let lines: Vec<_> = card.lines().collect();
        assert_eq!(lines[1], "\u{1b}[1magent asks for tool:s/a\\nb\u{1b}[0m");
        assert_eq!(lines[3], "  \u{1b}[36mx\\u{1b}\u{1b}[0m: \"safe\\u{202e}<b>\"");
        assert_eq!(
            lines[5..],
            ["  | one\\u{d}", "  | \\u{1b}[2Jtwo", "  | \u{1b}[31m-old\u{1b}[0m", "  | \u{1b}[32m+new\\u{7}\u{1b}[0m"]
        );
    }
}
