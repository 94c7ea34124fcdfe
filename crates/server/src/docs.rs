//! Renders the OpenAPI document as one page, with no script and nothing from elsewhere.

use std::collections::BTreeSet;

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

/// One method of one path.
struct Operation<'a> {
    path: &'a str,
    method: &'a str,
    spec: &'a Value,
}

fn operations(document: &Value) -> Vec<Operation<'_>> {
    let mut operations = Vec::new();
    for (path, methods) in members(&document["paths"]) {
        for (method, spec) in members(methods) {
            operations.push(Operation { path, method, spec });
        }
    }
    operations
}

pub(crate) fn page(document: &Value) -> Markup {
    let operations = operations(document);
    let tags: BTreeSet<&str> = operations.iter().map(|operation| text(&operation.spec["tags"][0])).collect();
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
                    p {
                        (prose(&document["info"]["description"]))
                        " This page shows " a href="openapi.json" { "openapi.json" } "."
                    }
                    @for tag in tags {
                        h2 { (tag) }
                        @for operation in &operations {
                            @if operation.spec["tags"][0] == tag { (operation_section(operation)) }
                        }
                    }
                    h2 { "Schemas" }
                    @for (name, spec) in members(&document["components"]["schemas"]) {
                        section id=(name) {
                            h3 { (name) }
                            @if spec["description"].is_string() { p { (prose(&spec["description"])) } }
                            (schema(spec))
                        }
                    }
                }
            }
        }
    }
}

fn operation_section(operation: &Operation) -> Markup {
    let Operation { path, method, spec } = operation;
    let scope = spec["security"][0]["key"][0].as_str();
    html! {
        section {
            h3 {
                span.method { (method.to_uppercase()) } " " code { (path) } " "
                small { @if let Some(scope) = scope { "scope " (scope) } @else { "no key" } }
            }
            p { (prose(&spec["summary"])) " " (prose(&spec["description"])) }
            dl {
                @for parameter in elements(&spec["parameters"]) {
                    dt { code { (text(&parameter["name"])) } }
                    dd {
                        (schema(&parameter["schema"])) " "
                        small { "in the " (text(&parameter["in"])) } " "
                        (prose(&parameter["description"]))
                    }
                }
                @if spec["requestBody"].is_object() {
                    dt { "body" }
                    dd { (content(&spec["requestBody"])) }
                }
                @for (status, response) in members(&spec["responses"]) {
                    dt { (status) }
                    dd { (prose(&response["description"])) (content(response)) }
                }
            }
        }
    }
}

/// The schema of a body, for each of its media types.
fn content(body: &Value) -> Markup {
    html! {
        @for (media_type, spec) in members(&body["content"]) {
            " " (schema(&spec["schema"])) " " small { (media_type) }
        }
    }
}

fn schema(spec: &Value) -> Markup {
    let choices = [elements(&spec["oneOf"]), elements(&spec["anyOf"])].concat();
    html! {
        @if let Some((_, name)) = text(&spec["$ref"]).rsplit_once('/') {
            a href={ "#" (name) } { (name) }
        } @else if spec["enum"].is_array() {
            (join(elements(&spec["enum"]), ", ", |value| html! { code { (text(value)) } }))
        } @else if !choices.is_empty() {
            (join(&choices, " or ", schema))
        } @else if spec["allOf"].is_array() {
            (join(elements(&spec["allOf"]), " and ", schema))
        } @else if spec["items"].is_object() {
            "list of " (schema(&spec["items"]))
        } @else if spec["properties"].is_object() {
            (properties(spec))
        } @else if spec["type"].is_array() {
            (join(elements(&spec["type"]), " or ", |name| html! { (text(name)) }))
        } @else if spec["format"] == "date-time" {
            "date-time"
        } @else {
            (text(&spec["type"]))
        }
    }
}

fn properties(object: &Value) -> Markup {
    html! {
        dl {
            @for (name, property) in members(&object["properties"]) {
                @let is_required = elements(&object["required"]).iter().any(|required| required == name);
                dt {
                    code { (name) }
                    @if !is_required { small { " optional" } }
                }
                dd {
                    (schema(property))
                    @if property["description"].is_string() { br; (prose(&property["description"])) }
                }
            }
        }
    }
}

fn join(values: &[Value], separator: &str, render: fn(&Value) -> Markup) -> Markup {
    html! {
        @for (index, value) in values.iter().enumerate() {
            @if index > 0 { (separator) }
            (render(value))
        }
    }
}
