//! A tool's change as a person reads it.

use std::time::Duration;

use serde_json::Value;
use towline_gateway::pins::{Change, Definition};

/// Returns a unified diff. This blocks.
pub(super) fn diff(server: &str, change: &Change) -> String {
    let after = render(change.after, indented);
    let before = change.before.map(|before| render(before, indented));
    let (before, after) = match change.before {
        // Indenting has lost the difference, such as the last digits of a long number.
        Some(earlier) if before.as_ref() == Some(&after) => (render(earlier, as_is), render(change.after, as_is)),
        _ => (before.unwrap_or_default(), after),
    };
    let name = spell_out(&format!("{server}/{}", change.tool)).replace('\n', "\\n");
    let lines = similar::TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&before, &after);
    lines.unified_diff().header(&name, &name).to_string()
}

fn render(definition: &Definition, format_json: fn(&str) -> String) -> String {
    let mut text = String::from("description:\n");
    // The margin keeps a description from passing for one of the other parts.
    for line in definition.description.split_terminator('\n') {
        text.extend(["  ", line, "\n"]);
    }
    for hint in definition.claims.union(&definition.cautions) {
        text.extend([hint, "\n"]);
    }
    text.extend([&format_json(&definition.members), "\n"]);
    spell_out(&text)
}

fn indented(json: &str) -> String {
    // JSON that is not canonical may repeat a key, of which only one would be shown.
    if towline_wire::canonical(json).is_err() {
        return as_is(json);
    }
    match towline_wire::content::parse::<Value>(json) {
        Ok(value) => format!("{value:#}"),
        Err(_) => as_is(json),
    }
}

fn as_is(json: &str) -> String {
    json.to_owned()
}

/// Writes out the characters that a model reads and a person can't see.
fn spell_out(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if towline_base::misleads(character) {
            shown.extend(character.escape_unicode());
        } else {
            shown.push(character);
        }
    }
    shown
}
