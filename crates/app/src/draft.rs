//! An approval's arguments as a text that a person edits. A proposal is edited as its file, and all else as JSON.

use serde_json::value::RawValue;
use towline_gate::{Action, Approval};
use towline_wire::{Object, json};

/// The argument that holds the file, if the approval is a proposal.
pub fn proposed_file(approval: &Approval) -> Option<&'static str> {
    let Action::Proposal { tool } = &approval.action else { return None };
    towline_proposals::Tool::parse(tool).map(|tool| tool.file_argument())
}

/// The argument that the approval's diff says again, more legibly.
pub fn diffed(approval: &Approval) -> Option<&'static str> {
    approval.diff.as_ref()?;
    match approval.action {
        Action::Agent { .. } => Some("raw"),
        _ => proposed_file(approval),
    }
}

pub fn text(approval: &Approval) -> String {
    let arguments = Object::or_empty(approval.arguments.get());
    if let Some(file) = proposed_file(approval).and_then(|name| arguments.string(name)) {
        return file.into();
    }
    // One member to a line, with the values as they are: parsing them could change their numbers.
    let members: Vec<_> = arguments.iter().map(|(name, raw)| format!("  {}: {raw}", json::quote(&name))).collect();
    let mut text = String::new();
    for character in format!("{{\n{}\n}}\n", members.join(",\n")).chars() {
        // Such a character can stand only in a string, where its escape means the same.
        if towline_base::misleads(character) && character != '\r' {
            for unit in character.encode_utf16(&mut [0; 2]) {
                text.push_str(&format!("\\u{unit:04x}"));
            }
        } else {
            text.push(character);
        }
    }
    text
}

/// The arguments that an edited text stands for.
pub fn arguments(approval: &Approval, text: &str) -> serde_json::Result<Box<RawValue>> {
    let Some(name) = proposed_file(approval) else { return RawValue::from_string(text.to_owned()) };
    let asked = Object::or_empty(approval.arguments.get());
    RawValue::from_string(asked.edit().set(name, json::quote(text)).finish())
}
