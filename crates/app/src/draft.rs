//! An approval's arguments as a text that a person edits. A proposal is edited as its file, and all else as JSON.

use serde_json::value::RawValue;
use towline_gate::Approval;
use towline_wire::{Object, json};

/// The argument that holds the file, if the approval is a proposal.
pub fn proposed_file(approval: &Approval) -> Option<&'static str> {
    towline_proposals::Tool::parse(approval.action.strip_prefix("proposal:")?).map(|tool| tool.file_argument())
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
        if towline_gate::misleads(character) && character != '\r' {
            text.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            text.push(character);
        }
    }
    text
}

/// The arguments that an edited text stands for.
pub fn arguments(approval: &Approval, text: &str) -> serde_json::Result<Box<RawValue>> {
    let asked = Object::or_empty(approval.arguments.get());
    let with_file = |name| asked.edit().set(name, json::quote(text)).finish();
    RawValue::from_string(proposed_file(approval).map_or_else(|| text.to_owned(), with_file))
}
