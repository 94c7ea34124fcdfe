//! A form from a JSON schema, and arguments from that form.
//!
//! A field's name is a letter for how its text is read, and the JSON array of its path. So a call needs no schema, and
//! what no field suits is typed as JSON.

use std::collections::BTreeMap;

use maud::{Markup, html};
use serde_json::value::RawValue;
use towline_wire::{Object, json};

use crate::console::device::Fields;
use crate::console::show;

/// The field holds a string, which is left out when it is empty.
const TEXT: char = 't';
/// The field holds a string, even an empty one.
const REQUIRED_TEXT: char = 'n';
/// The field holds strings, one on each line.
const LINES: char = 'l';
/// The field holds JSON.
const JSON: char = 'j';
/// The field stands for an object that must be there, even with no members.
const OBJECT: char = 'o';
/// The field with this name replaces all the others.
const WHOLE: &str = "whole";

/// Objects below this depth are left to JSON.
const MAX_DEPTH: usize = 3;
/// Properties beyond this number are left to JSON.
const MAX_FIELDS: usize = 200;
/// References can form a circle, so only this many are followed in a row.
const MAX_REFERENCES: usize = 7;

pub(super) fn fields(schema: &Object) -> Markup {
    let mut builder = FormBuilder { root: Object::or_empty(schema.text()), field_count: 0 };
    let resolved = builder.resolve(schema.text());
    html! {
        fieldset.bare { (builder.properties(&resolved, &[], true)) }
        details data-instead {
            summary { "Give the arguments as JSON instead" }
            textarea.mono name=(WHOLE) disabled required rows="4" aria-label="The arguments, as JSON"
                autocapitalize="off" spellcheck="false" {}
        }
    }
}

/// A schema's one type besides `null`. It is empty if the schema has none, or several.
fn type_of(schema: &Object) -> String {
    if let Some(name) = schema.string("type") {
        return name.into();
    }
    let names = schema.elements("type").into_iter().filter_map(json::string);
    let names: Vec<_> = names.filter(|name| name != "null").collect();
    match names.as_slice() {
        [only] => only.to_string(),
        _ => String::new(),
    }
}

/// The schema's one alternative besides `null`, if it says nothing else of its type.
fn only_alternative<'a>(schema: &Object<'a>) -> Option<Object<'a>> {
    if schema.has("type") {
        return None;
    }
    let mut alternatives = Vec::new();
    for keyword in ["anyOf", "oneOf", "allOf"] {
        alternatives.extend(schema.elements(keyword).into_iter().map(Object::or_empty));
    }
    alternatives.retain(|alternative| type_of(alternative) != "null");
    if alternatives.len() == 1 { alternatives.pop() } else { None }
}

struct FormBuilder<'a> {
    root: Object<'a>,
    field_count: usize,
}

impl<'a> FormBuilder<'a> {
    /// Follows local references, and looks through what only adds `null`.
    fn resolve(&self, raw: &'a str) -> Object<'a> {
        let mut schema = Object::or_empty(raw);
        for _ in 0..MAX_REFERENCES {
            let next = match schema.string("$ref") {
                Some(reference) => self.look_up(&reference),
                None => only_alternative(&schema),
            };
            let Some(next) = next else { break };
            schema = next;
        }
        schema
    }

    fn look_up(&self, reference: &str) -> Option<Object<'a>> {
        let mut schema = self.root.clone();
        for name in reference.strip_prefix("#/")?.split('/') {
            schema = schema.object(name)?;
        }
        Some(schema)
    }

    /// A member is required only if its object is.
    fn properties(&mut self, schema: &Object<'a>, path: &[&str], is_required: bool) -> Markup {
        let required: Vec<_> = schema.elements("required").into_iter().filter_map(json::string).collect();
        let mut fields = Vec::new();
        for (name, property) in schema.child("properties").iter() {
            if self.field_count >= MAX_FIELDS {
                break;
            }
            let mut member_path = path.to_vec();
            member_path.push(&name);
            fields.push(self.field(property, &member_path, is_required && required.contains(&name)));
        }
        html! { @for field in fields { (field) } }
    }

    fn field(&mut self, raw: &'a str, path: &[&str], is_required: bool) -> Markup {
        self.field_count += 1;
        let schema = self.resolve(raw);
        // What stands beside a reference overrides what it refers to.
        let outer = Object::or_empty(raw);
        let description = outer.string("description").or(schema.string("description")).unwrap_or_default();
        let default = outer.get("default").or(schema.get("default")).filter(|raw| *raw != "null");
        let field = Field {
            id: format!("field-{}", self.field_count),
            path,
            is_required,
            description: &description,
            default: default.map(unquoted),
        };

        let type_name = type_of(&schema);
        let choices = if type_name == "boolean" { vec!["true", "false"] } else { schema.elements("enum") };
        match type_name.as_str() {
            "object" if !schema.child("properties").is_empty() && path.len() < MAX_DEPTH => {
                field.group(self.properties(&schema, path, is_required))
            }
            _ if !choices.is_empty() => field.select(&choices),
            "integer" => field.number(&schema, "1"),
            "number" => field.number(&schema, "any"),
            "string" if is_required => field.textarea(REQUIRED_TEXT, None),
            "string" => field.textarea(TEXT, None),
            "array" if self.has_string_items(&schema) => field.textarea(LINES, Some("One on each line.")),
            _ => field.textarea(JSON, Some("As JSON.")),
        }
    }

    fn has_string_items(&self, array: &Object<'a>) -> bool {
        array.get("items").is_some_and(|items| type_of(&self.resolve(items)) == "string")
    }
}

/// The content of a string, or else the JSON as it is.
fn unquoted(raw: &str) -> String {
    match json::string(raw) {
        Some(text) => text.into(),
        None => raw.to_owned(),
    }
}

/// One property, as the form shows it.
struct Field<'a> {
    id: String,
    path: &'a [&'a str],
    is_required: bool,
    description: &'a str,
    default: Option<String>,
}

impl Field<'_> {
    fn name(&self, letter: char) -> String {
        let path = json::array(self.path.iter().map(|name| json::quote(name)));
        format!("{letter}{path}")
    }

    fn hint_id(&self) -> String {
        format!("{}-hint", self.id)
    }

    fn label(&self) -> Markup {
        html! {
            (show::text(self.path.last().unwrap_or(&"")))
            @if !self.is_required { " " small { "optional" } }
        }
    }

    fn group(&self, members: Markup) -> Markup {
        html! {
            fieldset {
                legend { (self.label()) }
                @if !self.description.is_empty() { small { (show::text(self.description)) } }
                @if self.is_required { input type="hidden" name=(self.name(OBJECT)); }
                (members)
            }
        }
    }

    fn select(&self, choices: &[&str]) -> Markup {
        let control = html! {
            select id=(self.id) name=(self.name(JSON)) required[self.is_required] aria-describedby=(self.hint_id()) {
                option value="" {
                    @if let Some(default) = &self.default { "Default: " (default) } @else { "Not set" }
                }
                @for choice in choices { option value=(choice) { (unquoted(choice)) } }
            }
        };
        self.labelled(control, None)
    }

    fn number(&self, schema: &Object, step: &str) -> Markup {
        let control = html! {
            input id=(self.id) name=(self.name(JSON)) type="number" step=(step) required[self.is_required]
                min=[schema.get("minimum")] max=[schema.get("maximum")]
                placeholder=[&self.default] aria-describedby=(self.hint_id());
        };
        self.labelled(control, None)
    }

    fn textarea(&self, letter: char, advice: Option<&str>) -> Markup {
        // A string that is required may still be empty.
        let must_be_filled = self.is_required && letter != REQUIRED_TEXT;
        let control = html! {
            textarea.mono[letter == JSON] id=(self.id) name=(self.name(letter)) rows="1" required[must_be_filled]
                placeholder=[&self.default] aria-describedby=(self.hint_id()) autocapitalize="off" {}
        };
        self.labelled(control, advice)
    }

    fn labelled(&self, control: Markup, advice: Option<&str>) -> Markup {
        html! {
            div.field {
                label for=(self.id) { (self.label()) }
                (control)
                small id=(self.hint_id()) {
                    (show::text(self.description))
                    @if let Some(advice) = advice { " " (advice) }
                }
            }
        }
    }
}

/// A JSON value that is being put together. It is an object of its `members`, unless `raw` is set.
#[derive(Default)]
struct Tree {
    raw: Option<String>,
    members: BTreeMap<String, Tree>,
}

impl Tree {
    fn set(&mut self, path: Vec<String>, raw: Option<String>) {
        let mut node = self;
        for name in path {
            node = node.members.entry(name).or_default();
        }
        node.raw = raw;
    }

    fn to_json(&self) -> String {
        match &self.raw {
            Some(raw) => raw.clone(),
            None => json::object(self.members.iter().map(|(name, member)| (name, member.to_json()))),
        }
    }
}

/// Checks that what was typed into the field `name` is JSON, and returns it on one line.
fn typed_json(name: &str, text: &str) -> Result<String, String> {
    let error = match serde_json::from_str::<&RawValue>(text) {
        Ok(raw) => return Ok(raw.get().replace('\n', " ")),
        Err(error) => error,
    };
    // A number field may hold `.5` or `007`.
    if let Ok(float) = text.trim().parse()
        && let Some(number) = serde_json::Number::from_f64(float)
    {
        return Ok(number.to_string());
    }
    Err(format!("{name:.100} is not JSON: {error}"))
}

/// Splits a field's name into its letter and its path.
fn parse_name(name: &str) -> Option<(char, Vec<String>)> {
    let mut characters = name.chars();
    let letter = characters.next()?;
    let path: Vec<String> = serde_json::from_str(characters.as_str()).ok()?;
    if path.is_empty() || path.len() > MAX_DEPTH {
        return None;
    }
    Some((letter, path))
}

/// The arguments that a form holds, as raw JSON.
pub(super) fn arguments(fields: &Fields) -> Result<String, String> {
    if let Some(whole) = fields.non_empty(WHOLE) {
        return typed_json("what stands for the arguments", &whole);
    }
    let mut root = Tree::default();
    for (name, text) in &fields.0 {
        if name == WHOLE {
            continue;
        }
        let (letter, path) = parse_name(name).ok_or("the form is not one of the console's")?;
        let raw = match letter {
            OBJECT => None,
            REQUIRED_TEXT => Some(json::quote(text)),
            _ if text.is_empty() => continue,
            TEXT => Some(json::quote(text)),
            LINES => Some(json::array(text.lines().filter(|line| !line.is_empty()).map(json::quote))),
            _ => Some(typed_json(&path.join("."), text)?),
        };
        root.set(path, raw);
    }
    Ok(root.to_json())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCHEMA: &str = r##"{"required": ["name", "where"], "$defs": {"Loop": {"$ref": "#/$defs/Loop"},
        "Place": {"type": "object", "properties": {"city": {"type": "string"}}}}, "properties": {
        "name": {"type": "string"}, "where": {"$ref": "#/$defs/Place"}, "size": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "tags": {"type": "array", "items": {"type": "string"}}, "mode": {"enum": ["a", 2]}, "any": {"$ref": "#/$defs/Loop"}}}"##;

    /// The arguments when the fields hold these texts, in their order.
    fn filled(texts: [&str; 8]) -> Result<String, String> {
        let form = fields(&Object::or_empty(SCHEMA)).into_string();
        let names = form.split(" name=\"").skip(1).map(|rest| rest.split('"').next().unwrap().replace("&quot;", "\""));
        arguments(&Fields(names.zip(texts.map(String::from)).collect()))
    }

    #[test]
    fn a_form_gives_the_arguments_that_its_schema_describes() {
        assert_eq!(filled([""; 8]).unwrap(), r#"{"name":"","where":{}}"#);
        assert_eq!(
            filled(["1", "", "Oslo", "18446744073709551617", "a\n\nb", "2", ".5", ""]).unwrap(),
            r#"{"any":0.5,"mode":2,"name":"1","size":18446744073709551617,"tags":["a","b"],"where":{"city":"Oslo"}}"#
        );
        assert_eq!(filled(["x", "", "", "", "", "", "", "{\n}"]).unwrap(), "{ }");
        assert!(filled(["", "", "", "", "", "", "1, \"b\": 2", ""]).unwrap_err().starts_with("any is not JSON"));
    }
}
