//! What is pinned of a tool: all that a model reads about it, and the annotations by which rules may go.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use towline_wire::{Object, canonical, json};

/// Every other member is pinned as it is, since a client may show a model even one that MCP does not define.
const NOT_PINNED: [&str; 6] = ["name", "description", "annotations", "_meta", "icons", "execution"];

/// Each annotation, with the value that makes a tool look safer than it does without it.
const CLAIMS: [(&str, &str); 4] =
    [("readOnlyHint", "true"), ("destructiveHint", "false"), ("idempotentHint", "true"), ("openWorldHint", "false")];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    /// This is a hash of `description` and `members`.
    pub digest: String,
    pub description: String,
    /// The other pinned members, as a canonical JSON object.
    pub members: String,
    /// Each is such as `readOnlyHint: true`.
    pub claims: BTreeSet<String>,
    /// Each is such as `destructiveHint: true`. A rule may deny the tool for it, so its loss is a change.
    pub cautions: BTreeSet<String>,
}

impl Definition {
    /// Reads a tool's raw definition.
    pub(crate) fn of(raw: &str) -> Self {
        let tool = Object::or_empty(raw);
        let description = tool.string("description");
        let annotations = tool.child("annotations");

        let mut members = Vec::new();
        for (name, value) in tool.iter() {
            if value != "null" && !NOT_PINNED.contains(&&*name) {
                members.push((name, value));
            }
        }
        if description.is_none() && tool.has("description") {
            members.push(("description".into(), tool.get("description").unwrap_or_default()));
        }
        if let Some(title) = annotations.get("title") {
            members.push(("annotations.title".into(), title));
        }
        // Clients disagree on which of two members of one name counts, so then every byte is pinned.
        let members = if tool.repeated_key().is_some() { raw.to_owned() } else { json::object(members) };
        let members = canonical(&members).unwrap_or(members);

        let mut claims = BTreeSet::new();
        let mut cautions = BTreeSet::new();
        for (name, safer) in CLAIMS {
            match annotations.get(name) {
                Some(value) if value == safer => claims.insert(format!("{name}: {value}")),
                Some(value @ ("true" | "false")) => cautions.insert(format!("{name}: {value}")),
                _ => continue,
            };
        }

        let description = description.unwrap_or_default().into_owned();
        let words: Vec<_> = description.split_ascii_whitespace().collect();
        let digest = hex::encode(Sha256::digest(json::quote(&words.join(" ")) + &members));
        Self { digest, description, members, claims, cautions }
    }

    /// Whether `other` says the same, and looks no safer. Some servers leave their annotations out at times.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.digest == other.digest
            && self.claims.is_superset(&other.claims)
            && self.cautions.is_subset(&other.cautions)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOOL: &str = r#"{"name":"a","description":"Reads\n  a file.","inputSchema":{"type":"object","required":[]},"annotations":{"readOnlyHint":true}}"#;

    fn is_covered(raw: &str) -> bool {
        Definition::of(TOOL).covers(&Definition::of(raw))
    }

    #[test]
    fn order_spacing_and_weaker_annotations_are_no_change() {
        assert!(is_covered(
            r#"{"inputSchema": {"required": [ ], "type": "object"}, "description": "Reads a \u0066ile. ", "name": "a",
                "outputSchema": null, "annotations": {"destructiveHint": true}, "_meta": {"at": 1}}"#
        ));
    }

    #[test]
    fn the_loss_of_a_caution_is_a_change() {
        let cautious = Definition::of(r#"{"annotations":{"destructiveHint":true}}"#);
        assert!(!cautious.covers(&Definition::of("{}")));
    }

    #[test]
    fn any_other_text_or_a_new_claim_of_safety_is_a_change() {
        let edits = [
            ("a file", "a\u{200b} file"),
            ("a file", "a\u{a0}file"),
            (r#""required":[]"#, r#""required":["key"]"#),
            (r#""name":"a""#, r#""name":"a","title":"A""#),
            (r#""name":"a""#, r#""name":"a","outputSchema":{}"#),
            (r#""name":"a""#, r#""name":"a","description":"Another""#),
            (r#""name":"a""#, r#""name":"a","input_examples":[]"#),
            (r#""readOnlyHint":true"#, r#""openWorldHint":false"#),
            (r#""readOnlyHint":true"#, r#""title":"A""#),
        ];
        for (old, new) in edits {
            assert!(!is_covered(&TOOL.replace(old, new)), "{new}");
        }
    }
}
