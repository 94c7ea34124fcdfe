//! Mends what a server lists, so that a strict client takes it. Such a client refuses a whole list for one bad item,
//! which at the merged endpoint would hide every other server.
//!
//! Everything here is raw JSON, and what is valid stays as it is, byte for byte.

use towline_wire::{Object, json};

use super::output_schema;
use crate::{Item, List};

/// An optional member, and the test that its value must pass.
type Rule = (&'static str, fn(&str) -> bool);

const ANY_ITEM: &[Rule] = &[("title", is_text), ("description", is_text), ("icons", are_icons), ("_meta", is_object)];
const TOOL: &[Rule] = &[("outputSchema", is_object), ("annotations", is_object), ("execution", is_execution)];
const SCHEMA: &[Rule] = &[("$schema", is_text), ("properties", is_object), ("required", are_texts)];
const TOOL_ANNOTATIONS: &[Rule] = &[
    ("title", is_text),
    ("readOnlyHint", is_flag),
    ("destructiveHint", is_flag),
    ("idempotentHint", is_flag),
    ("openWorldHint", is_flag),
];
const ARGUMENT: &[Rule] = &[("title", is_text), ("description", is_text), ("required", is_flag)];
const RESOURCE: &[Rule] = &[("mimeType", is_text), ("size", is_number), ("annotations", is_object)];
const RESOURCE_ANNOTATIONS: &[Rule] = &[("audience", are_roles), ("priority", is_fraction), ("lastModified", is_time)];
const ICON: &[Rule] = &[("mimeType", is_text), ("sizes", are_texts), ("theme", is_theme)];

pub(super) fn mended(list: List, item: &Item) -> String {
    let definition = without_invalid(&item.definition, ANY_ITEM);
    match list {
        List::Tools => tool(&definition),
        List::Prompts => with_member(&definition, "arguments", |given| arguments(given?)),
        List::Resources | List::Templates => resource(&definition, &item.name),
    }
}

fn tool(definition: &str) -> String {
    let tool = without_invalid(definition, TOOL);
    let tool = with_member(&tool, "annotations", |given| Some(without_invalid(given?, TOOL_ANNOTATIONS)));
    let tool =
        with_member(&tool, "outputSchema", |given| given.map(schema).filter(|schema| output_schema::compiles(schema)));
    with_member(&tool, "inputSchema", |given| {
        let given = given.filter(|given| is_object(given)).unwrap_or("{}");
        Some(with_member(&schema(given), "type", |_| Some(json::quote("object"))))
    })
}

fn schema(given: &str) -> String {
    with_member(&without_invalid(given, SCHEMA), "properties", |given| given.map(properties))
}

/// Writes each property's schema as an object. JSON Schema also allows `true` for anything, and `false` for nothing.
fn properties(given: &str) -> String {
    let properties = Object::or_empty(given);
    if properties.iter().all(|(_, schema)| is_object(schema)) {
        return given.to_owned();
    }
    let mut members = Vec::new();
    for (name, schema) in properties.iter() {
        let schema = match schema {
            "false" => r#"{"not":{}}"#,
            _ if is_object(schema) => schema,
            _ => "{}",
        };
        members.push(format!("{}:{schema}", json::quote(&name)));
    }
    format!("{{{}}}", members.join(","))
}

/// Mends a prompt's arguments, and drops those that have no name.
fn arguments(given: &str) -> Option<String> {
    let arguments = json::elements(given).ok()?;
    let named = arguments.iter().filter(|argument| Object::or_empty(argument).string("name").is_some());
    let mended: Vec<String> = named.map(|argument| without_invalid(argument, ARGUMENT)).collect();
    if mended == arguments { Some(given.to_owned()) } else { Some(json::array(mended)) }
}

fn resource(definition: &str, uri: &str) -> String {
    let resource = without_invalid(definition, RESOURCE);
    let resource = with_member(&resource, "annotations", |given| Some(without_invalid(given?, RESOURCE_ANNOTATIONS)));
    with_member(&resource, "name", |given| match given {
        Some(name) if is_text(name) => Some(name.to_owned()),
        _ => Some(json::quote(uri)),
    })
}

/// Returns `object` with the value that `mend` makes of its member `name`. `None` stands for no such member.
fn with_member(object: &str, name: &str, mend: impl FnOnce(Option<&str>) -> Option<String>) -> String {
    let members = Object::or_empty(object);
    let given = members.get(name);
    let mended = mend(given);
    if mended.as_deref() == given { object.to_owned() } else { members.edit().put(name, mended).finish() }
}

fn without_invalid(object: &str, rules: &[Rule]) -> String {
    let members = Object::or_empty(object);
    if follows(&members, rules) {
        return object.to_owned();
    }
    let mut edit = members.edit();
    for (name, is_valid) in rules {
        if !members.get(name).is_none_or(is_valid) {
            edit = edit.remove(name);
        }
    }
    edit.finish()
}

fn follows(object: &Object, rules: &[Rule]) -> bool {
    rules.iter().all(|(name, is_valid)| object.get(name).is_none_or(is_valid))
}

fn is_text(value: &str) -> bool {
    value.starts_with('"')
}

fn is_object(value: &str) -> bool {
    value.starts_with('{')
}

fn is_flag(value: &str) -> bool {
    matches!(value, "true" | "false")
}

fn is_number(value: &str) -> bool {
    value.parse::<f64>().is_ok()
}

fn is_fraction(value: &str) -> bool {
    value.parse::<f64>().is_ok_and(|number| (0.0..=1.0).contains(&number))
}

fn is_time(value: &str) -> bool {
    json::string(value).is_some_and(|text| text.contains('T') && text.parse::<jiff::Timestamp>().is_ok())
}

fn is_one_of(value: &str, choices: &[&str]) -> bool {
    json::string(value).is_some_and(|text| choices.contains(&&*text))
}

fn is_theme(value: &str) -> bool {
    is_one_of(value, &["light", "dark"])
}

fn is_execution(value: &str) -> bool {
    let support = Object::or_empty(value).get("taskSupport");
    is_object(value) && support.is_none_or(|support| is_one_of(support, &["required", "optional", "forbidden"]))
}

fn is_array_of(value: &str, is_valid: fn(&str) -> bool) -> bool {
    json::elements(value).is_ok_and(|elements| elements.into_iter().all(is_valid))
}

fn are_texts(value: &str) -> bool {
    is_array_of(value, is_text)
}

fn are_roles(value: &str) -> bool {
    is_array_of(value, |role| is_one_of(role, &["user", "assistant"]))
}

fn are_icons(value: &str) -> bool {
    is_array_of(value, |icon| {
        let icon = Object::or_empty(icon);
        icon.string("src").is_some() && follows(&icon, ICON)
    })
}
