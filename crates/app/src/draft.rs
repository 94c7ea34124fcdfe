//! An approval's arguments as a text that a person edits. A proposal is edited as its file, and all else as JSON.

use serde_json::value::RawValue;
use towline_gate::{Approval, Error};
use towline_wire::{Object, json};

/// The argument that holds the file, if the approval is a proposal.
pub fn proposed_file(approval: &Approval) -> Option<&'static str> {
    towline_proposals::Tool::parse(approval.action.strip_prefix("proposal:")?).map(|tool| tool.file_argument())
}

/// The argument that the approval's diff says again, more legibly.
pub fn diffed(approval: &Approval) -> Option<&'static str> {
    proposed_file(approval)
        .or(approval.action.starts_with("agent:").then_some("raw"))
        .filter(|_| approval.diff.is_some())
}

/// The error says what to do in place of an edit.
pub fn check_editable(approval: &Approval) -> Result<(), Error> {
    Err(Error::Invalid(match approval.action.split_once(':') {
        Some(("agent", _)) => "an agent takes only yes or no; reject this, and send it a message".into(),
        Some(("signal", _)) => "a question can't be edited; give the answer as notes".into(),
        _ => return Ok(()),
    }))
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
