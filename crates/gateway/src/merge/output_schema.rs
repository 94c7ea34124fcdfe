//! Tells whether the official TypeScript client can compile a tool's `outputSchema`. That client compiles every one as it
//! lists the tools, and refuses the whole list if one fails.
//!
//! A general validator would not do: it reads patterns in another dialect, and refuses much that this client takes.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::{Map, Value};

const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];
/// These bound the time and the stack that reading a pattern takes: its bytes, and its groups and alternatives.
const MAX_PATTERN: usize = 10_000;
const MAX_BRANCHES: usize = 250;

/// `schema` is raw JSON. In doubt the answer is no, since a tool works without its `outputSchema`.
pub(super) fn compiles(schema: &str) -> bool {
    let Ok(root) = towline_wire::json::read::<Value>(schema) else { return false };
    let mut followed = HashSet::new();
    let mut pending = vec![&root];
    while let Some(schema) = pending.pop() {
        let keywords = match schema {
            Value::Bool(_) => continue,
            Value::Object(keywords) => keywords,
            _ => return false,
        };
        for (keyword, value) in keywords {
            if !is_valid(keyword, value, keywords) {
                return false;
            }
            pending.extend(subschemas(keyword, value));
        }
        if let Some(Value::String(reference)) = keywords.get("$ref")
            && followed.insert(reference)
        {
            let Some(target) = resolve(&root, reference) else { return false };
            pending.push(target);
        }
    }
    true
}

fn is_valid(keyword: &str, value: &Value, siblings: &Map<String, Value>) -> bool {
    match keyword {
        "type" => match value {
            Value::Array(types) => types.iter().all(is_type),
            single => is_type(single),
        },
        "maximum" | "minimum" | "exclusiveMaximum" | "exclusiveMinimum" | "multipleOf" => value.is_number(),
        "maxLength" | "minLength" | "maxItems" | "minItems" | "maxProperties" | "minProperties" => value.is_number(),
        "$id" | "$ref" | "format" => value.is_string(),
        "required" | "allOf" | "anyOf" | "oneOf" => value.is_array(),
        "properties" | "dependencies" => value.is_object(),
        "uniqueItems" => value.is_boolean(),
        "enum" => value.as_array().is_some_and(|choices| !choices.is_empty()),
        "pattern" => value.as_str().is_some_and(is_pattern),
        "patternProperties" => value.as_object().is_some_and(|members| members.keys().all(|key| is_pattern(key))),
        // This is OpenAPI's way to add "null" to a type, and so it needs a type that does not contradict it.
        "nullable" => match (value, siblings.get("type")) {
            (Value::Bool(true), Some(_)) => true,
            (Value::Bool(false), Some(Value::Array(types))) => types.iter().all(|name| name != "null"),
            (Value::Bool(false), Some(name)) => name != "null",
            _ => false,
        },
        // Draft 4 had this in place of "$id".
        "id" => false,
        _ => true,
    }
}

fn subschemas<'a>(keyword: &str, value: &'a Value) -> Vec<&'a Value> {
    match (keyword, value) {
        ("allOf" | "anyOf" | "oneOf" | "items", Value::Array(schemas)) => schemas.iter().collect(),
        ("properties" | "patternProperties", Value::Object(members)) => members.values().collect(),
        ("dependencies", Value::Object(members)) => members.values().filter(|member| !member.is_array()).collect(),
        ("items" | "additionalItems" | "contains" | "additionalProperties" | "propertyNames", _) => vec![value],
        ("not" | "if" | "then" | "else", _) => vec![value],
        _ => Vec::new(),
    }
}

/// Finds what a `$ref` names: a place in the schema, or one of its definitions by `$id` or `$anchor`.
fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    let own_id = root["$id"].as_str().unwrap_or_default();
    let local = reference.strip_prefix(own_id).unwrap_or(reference);
    let fragment: Option<Cow<str>> = match local.strip_prefix('#') {
        Some(encoded) => Some(percent_encoding::percent_decode_str(encoded).decode_utf8().ok()?),
        None => None,
    };
    if let Some(target) = fragment.as_deref().and_then(|pointer| root.pointer(pointer)) {
        return Some(target);
    }
    let tables = ["$defs", "definitions"].into_iter().filter_map(|name| root[name].as_object());
    tables.flat_map(Map::values).find(|definition| {
        definition["$id"] == reference || fragment.as_deref().is_some_and(|anchor| definition["$anchor"] == anchor)
    })
}

fn is_type(name: &Value) -> bool {
    name.as_str().is_some_and(|name| TYPES.contains(&name))
}

/// Whether JavaScript takes this as a regular expression, with the flag `u`.
fn is_pattern(pattern: &str) -> bool {
    if pattern.len() > MAX_PATTERN || pattern.matches(['(', '|']).count() > MAX_BRANCHES {
        return false;
    }
    let flags = regress::Flags { unicode: true, no_opt: true, ..regress::Flags::default() };
    regress::Regex::with_flags(pattern, flags).is_ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_schema_that_is_deep_or_goes_round_in_a_circle_is_judged_in_bounded_space() {
        let nested = |depth| format!("{}a{}", "(".repeat(depth), ")".repeat(depth));
        assert!(is_pattern(&nested(MAX_BRANCHES / 2)) && is_pattern(&"a|".repeat(MAX_BRANCHES)));
        assert!(!is_pattern(&"(".repeat(MAX_BRANCHES)) && !is_pattern(&nested(4000)));
        assert!(compiles(r##"{"properties": {"next": {"$ref": "#"}}}"##));
        assert!(!compiles(&format!("{}true{}", r#"{"not":"#.repeat(10_000), "}".repeat(10_000))));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_definition_counts_only_if_it_is_referred_to(pattern in r"[a-c()\[\]{}|*?<>=,0-9\\é-]{0,12}") {
            let mut schema = json!({"$defs": {"a": {"pattern": pattern}}});
            prop_assert!(compiles(&schema.to_string()));
            schema["items"] = json!({"$ref": "#/$defs/a"});
            prop_assert_eq!(compiles(&schema.to_string()), is_pattern(&pattern));
        }
    }
}
