//! An approval as a person reads it. All of it but the layout comes from the agent, so each line of that is made
//! harmless and set behind a margin, where it can't pass for Towline's own words.

use towline_gate::Approval;
use towline_wire::{Object, json};

use crate::output;

const BOLD: &str = "1";
const RED: &str = "31";
const GREEN: &str = "32";
const CYAN: &str = "36";

pub(super) fn render(approval: &Approval, coloured: bool) -> String {
    let paint = |style: &str, text: &str| {
        let text = output::visible(text).replace('\n', "\\n");
        if coloured && !style.is_empty() { format!("\u{1b}[{style}m{text}\u{1b}[0m") } else { text }
    };
    let Approval { id, caller, action, .. } = approval;
    let mut lines = vec![String::new(), paint(BOLD, &format!("{caller} asks for {action}"))];
    let rule = approval.rule.as_ref().map(|rule| format!(", held by {rule}")).unwrap_or_default();
    lines.push(paint("", &format!("{id}, {} ago{rule}", output::age(approval.created_at))));
    if let Some(doubt) = &approval.doubt {
        lines.push(paint("", &format!("A person must decide, because {doubt}.")));
    }
    for (number, choice) in (1..).zip(&approval.choices) {
        lines.push(paint("", &format!("  choice {number}, {:?}: {}", choice.id, choice.label)));
    }

    let diffed = towline_app::draft::diffed(approval);
    let Ok(arguments) = Object::parse(approval.arguments.get()) else {
        return lines.join("\n") + "\n  " + &paint("", approval.arguments.get()) + "\n";
    };
    for (name, raw) in arguments.iter().filter(|(name, _)| Some(&**name) != diffed) {
        match json::string(raw).filter(|text| text.contains('\n')) {
            Some(text) => {
                lines.push(format!("  {}:", paint(CYAN, &name)));
                lines.extend(text.split('\n').map(|line| format!("  | {}", paint("", line))));
            }
            None => lines.push(format!("  {}: {}", paint(CYAN, &name), paint("", raw))),
        }
    }
    for line in approval.diff.iter().flat_map(|diff| diff.split_terminator('\n')) {
        let style = [("+", GREEN), ("-", RED), ("@", CYAN)].into_iter().find(|(mark, _)| line.starts_with(mark));
        lines.push(format!("  | {}", paint(style.map_or("", |(_, style)| style), line)));
    }
    lines.extend(
        approval.diff.as_ref().filter(|diff| diff.is_empty()).map(|_| "  (the same as the current file)".into()),
    );
    lines.join("\n") + "\n"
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
