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

/// A string, which is left out when it is empty; one that is not; strings, one to a line; and JSON.
const TEXT: char = 't';
const NEEDED_TEXT: char = 'n';
const LINES: char = 'l';
const JSON: char = 'j';
/// An object that must be there, even with no members.
const OBJECT: char = 'o';
/// Replaces all the others.
const WHOLE: &str = "whole";

/// Objects below this depth, and properties beyond this number, are left to JSON.
const DEPTH: usize = 3;
const MOST: usize = 200;

struct Builder<'a> {
    root: Object<'a>,
    fields: usize,
}

pub(super) fn fields(schema: &Object) -> Markup {
    let mut builder = Builder { root: Object::or_empty(schema.text()), fields: 0 };
    let resolved = builder.resolve(schema.text());
    html! {
        fieldset.bare { (builder.properties(&resolved, &[], true)) }
        details data-instead {
            summary { "Give the arguments as JSON instead" }
            textarea.mono name=(WHOLE) disabled required rows="4" aria-label="The arguments, as JSON" autocapitalize="off" spellcheck="false" {}
        }
    }
}

/// Its one type besides `null`.
fn type_of(schema: &Object) -> String {
    let listed =
        Vec::from_iter(schema.elements("type").into_iter().filter_map(json::string).filter(|name| name != "null"));
    schema.string("type").or(listed.first().filter(|_| listed.len() == 1).cloned()).unwrap_or_default().into()
}

impl<'a> Builder<'a> {
    /// Follows local references, and looks through what only adds `null`.
    fn resolve(&self, schema: &'a str) -> Object<'a> {
        let step = |schema: &Object<'a>| match schema.string("$ref") {
            Some(path) => path.strip_prefix("#/")?.split('/').try_fold(self.root.clone(), |at, name| at.object(name)),
            None => {
                let choices = ["anyOf", "oneOf", "allOf"]
                    .into_iter()
                    .flat_map(|name| schema.elements(name))
                    .map(Object::or_empty);
                let mut choices = Vec::from_iter(choices.filter(|choice| type_of(choice) != "null"));
                choices.pop().filter(|_| choices.is_empty() && !schema.has("type"))
            }
        };
        std::iter::successors(Some(Object::or_empty(schema)), step).take(8).last().unwrap_or(Object::or_empty("{}"))
    }

    /// A member is needed only if its object is.
    fn properties(&mut self, schema: &Object<'a>, path: &[&str], is_needed: bool) -> Markup {
        let required = Vec::from_iter(schema.elements("required").into_iter().filter_map(json::string));
        html! {
            @for (name, property) in schema.child("properties").iter() {
                @if self.fields < MOST { (self.field(property, &[path, &[&name]].concat(), is_needed && required.contains(&name))) }
            }
        }
    }

    fn field(&mut self, raw: &'a str, path: &[&str], required: bool) -> Markup {
        self.fields += 1;
        let (schema, outer, id) = (self.resolve(raw), Object::or_empty(raw), format!("field-{}", self.fields));
        let (kind, hint) = (type_of(&schema), format!("{id}-hint"));
        let name = |letter: char| format!("{letter}{}", json::array(path.iter().map(|name| json::quote(name))));
        let label = html! { (show::text(path.last().unwrap_or(&""))) @if !required { " " small { "optional" } } };
        let description = outer.string("description").or(schema.string("description")).unwrap_or_default();
        let shown = |raw: &str| json::string(raw).map_or(raw.to_owned(), Into::into);
        let default = outer.get("default").or(schema.get("default")).filter(|raw| *raw != "null").map(shown);
        let choices = if kind == "boolean" { vec!["true", "false"] } else { schema.elements("enum") };
        let items = self.resolve(schema.get("items").unwrap_or("{}"));
        if kind == "object" && !schema.child("properties").is_empty() && path.len() < DEPTH {
            return html! {
                fieldset {
                    legend { (label) }
                    @if !description.is_empty() { small { (show::text(&description)) } }
                    @if required { input type="hidden" name=(name(OBJECT)); }
                    (self.properties(&schema, path, required))
                }
            };
        }
        let (letter, how) = match &*kind {
            _ if !choices.is_empty() => (JSON, ""),
            "string" => (if required { NEEDED_TEXT } else { TEXT }, ""),
            "array" if type_of(&items) == "string" => (LINES, "One on each line."),
            "integer" | "number" => (JSON, ""),
            _ => (JSON, "As JSON."),
        };
        html! {
            div.field {
                label for=(id) { (label) }
                @if !choices.is_empty() {
                    select id=(id) name=(name(letter)) required[required] aria-describedby=(hint) {
                        option value="" { @if let Some(default) = &default { "Default: " (default) } @else { "Not set" } }
                        @for choice in choices { option value=(choice) { (shown(choice)) } }
                    }
                } @else if matches!(&*kind, "integer" | "number") {
                    input id=(id) name=(name(letter)) type="number" step=(if kind == "integer" { "1" } else { "any" }) required[required]
                        min=[schema.get("minimum")] max=[schema.get("maximum")] placeholder=[&default] aria-describedby=(hint);
                } @else {
                    textarea.mono[letter == JSON] id=(id) name=(name(letter)) rows="1" required[required && letter != NEEDED_TEXT]
                        placeholder=[&default] aria-describedby=(hint) autocapitalize="off" {}
                }
                small id=(hint) { (show::text(&description)) @if !how.is_empty() { " " (how) } }
            }
        }
    }
}

#[derive(Default)]
struct Tree {
    raw: Option<String>,
    members: BTreeMap<String, Tree>,
}

impl Tree {
    fn to_json(&self) -> String {
        self.raw.clone().unwrap_or_else(|| json::object(self.members.iter().map(|(name, tree)| (name, tree.to_json()))))
    }
}

fn checked(name: &str, text: &str) -> Result<String, String> {
    // A number field may hold `.5` or `007`.
    let number = || serde_json::Number::from_f64(text.trim().parse().ok()?).map(|number| number.to_string());
    let raw = serde_json::from_str::<&RawValue>(text).map(|raw| raw.get().replace('\n', " "));
    raw.or_else(|error| number().ok_or(format!("{name:.100} is not JSON: {error}")))
}

/// Raw JSON.
pub(super) fn arguments(fields: &Fields) -> Result<String, String> {
    if let Some(whole) = fields.filled(WHOLE) {
        return checked("what stands for the arguments", &whole);
    }
    let mut root = Tree::default();
    for (name, text) in fields.0.iter().filter(|(name, _)| name != WHOLE) {
        let mut letters = name.chars();
        let (letter, path) = (letters.next(), serde_json::from_str::<Vec<String>>(letters.as_str()));
        let path =
            path.ok().filter(|path| (1..=DEPTH).contains(&path.len())).ok_or("the form is not one of the console's")?;
        let raw = match letter {
            Some(OBJECT) => None,
            Some(NEEDED_TEXT) => Some(json::quote(text)),
            _ if text.is_empty() => continue,
            Some(TEXT) => Some(json::quote(text)),
            Some(LINES) => Some(json::array(text.lines().filter(|line| !line.is_empty()).map(json::quote))),
            _ => Some(checked(&path.join("."), text)?),
        };
        path.into_iter().fold(&mut root, |tree, name| tree.members.entry(name).or_default()).raw = raw;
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
