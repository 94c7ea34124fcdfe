//! The changes to servers' tools, as the terminal shows them.

use towline_app::ToolChange;
use towline_gateway::pins::ChangeState;

use super::approvals::paint_diff;
use crate::output;

/// Returns a heading and the diff for each change.
pub(super) fn lines(changes: &[ToolChange]) -> Vec<String> {
    let mut lines = Vec::new();
    for change in changes {
        let ToolChange { server, tool, .. } = change;
        let event = if change.new { "appeared" } else { "changed" };
        let consequence = match change.state {
            ChangeState::Served => "Nothing was withheld.".to_owned(),
            ChangeState::Pending => "It is withheld. Decide with \"towline approvals\".".to_owned(),
            ChangeState::Rejected => {
                format!("It was rejected. To undo that, run \"towline tools {server} --reconsider\".")
            }
        };
        let age = output::age(change.at);
        lines.push(output::one_line(&format!("{server}/{tool} {event} {age} ago. {consequence}")));
        lines.extend(paint_diff(&change.diff, output::in_colour()));
        lines.push(String::new());
    }
    lines
}
