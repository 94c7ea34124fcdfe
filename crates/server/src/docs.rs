//! Renders the OpenAPI document as one page, with no script and nothing from elsewhere.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::Value;

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A description, with its `code` set as such.
fn prose(value: &Value) -> Markup {
    html! {
        @for (index, part) in text(value).split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

pub(crate) fn page(document: &Value) -> Markup {
    let paths = members(&document["paths"]);
    let operations: Vec<_> =
        paths.flat_map(|(path, methods)| members(methods).map(move |(method, it)| (path, method, it))).collect();
    let tags: std::collections::BTreeSet<_> =
        operations.iter().map(|(_, _, operation)| text(&operation["tags"][0])).collect();
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Towline API" }
                style { (PreEscaped(include_str!("docs.css"))) }
            }
            body {
                main {
                    h1 { "Towline API " small { (text(&document["info"]["version"])) } }
                    p { (prose(&document["info"]["description"])) " This page shows " a href="openapi.json" { "openapi.json" } "." }
                    @for tag in tags {
                        h2 { (tag) }
                        @for (path, method, it) in operations.iter().filter(|(_, _, it)| it["tags"][0] == tag) {
                            (operation(method, path, it))
                        }
                    }
                    h2 { "Schemas" }
                    @for (name, it) in members(&document["components"]["schemas"]) {
                        section id=(name) {
                            h3 { (name) }
                            @if it["description"].is_string() { p { (prose(&it["description"])) } }
                            (schema(it))
                        }
                    }
                }
            }
        }
    }
}

fn operation(method: &str, path: &str, operation: &Value) -> Markup {
    let content = |body: &Value| html! { @for (kind, it) in members(&body["content"]) { " " (schema(&it["schema"])) " " small { (kind) } } };
    html! {
        section {
            h3 {
                span.method { (method.to_uppercase()) } " " code { (path) } " "
                small { @match operation["security"][0]["key"][0].as_str() { Some(scope) => { "scope " (scope) } None => "no key" } }
            }
            p { (prose(&operation["summary"])) " " (prose(&operation["description"])) }
            dl {
                @for parameter in elements(&operation["parameters"]) {
                    dt { code { (text(&parameter["name"])) } }
                    dd { (schema(&parameter["schema"])) " " small { "in the " (text(&parameter["in"])) } " " (prose(&parameter["description"])) }
                }
                @if operation["requestBody"].is_object() { dt { "body" } dd { (content(&operation["requestBody"])) } }
                @for (status, response) in members(&operation["responses"]) {
                    dt { (status) }
                    dd { (prose(&response["description"])) (content(response)) }
                }
            }
        }
    }
}

fn schema(it: &Value) -> Markup {
    let separated = |parts: Vec<Markup>, separator: &str| html! { @for (index, part) in parts.iter().enumerate() { @if index > 0 { (separator) } (part) } };
    let choices = [elements(&it["oneOf"]), elements(&it["anyOf"])].concat();
    html! {
        @if let Some((_, name)) = text(&it["$ref"]).rsplit_once('/') {
            a href={ "#" (name) } { (name) }
        } @else if it["enum"].is_array() {
            (separated(elements(&it["enum"]).iter().map(|value| html! { code { (text(value)) } }).collect(), ", "))
        } @else if !choices.is_empty() {
            (separated(choices.iter().map(schema).collect(), " or "))
        } @else if it["allOf"].is_array() {
            (separated(elements(&it["allOf"]).iter().map(schema).collect(), " and "))
        } @else if it["items"].is_object() {
            "list of " (schema(&it["items"]))
        } @else if it["properties"].is_object() {
            dl {
                @for (name, property) in members(&it["properties"]) {
                    dt { code { (name) } @if !elements(&it["required"]).iter().any(|required| required == name) { small { " optional" } } }
                    dd { (schema(property)) @if property["description"].is_string() { br; (prose(&property["description"])) } }
                }
            }
        } @else if it["type"].is_array() {
            (separated(elements(&it["type"]).iter().map(|kind| html! { (text(kind)) }).collect(), " or "))
        } @else {
            (it["format"].as_str().filter(|format| *format == "date-time").unwrap_or(text(&it["type"])))
        }
    }
}
