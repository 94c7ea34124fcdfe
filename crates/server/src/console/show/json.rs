//! JSON as a person reads it. It is walked raw, so numbers and the order of members stay as they were sent.

use std::borrow::Cow;

use maud::{Markup, html};
use towline_wire::{Object, json};

use super::text;

/// Below this, a value is shown as its JSON.
const DEPTH: usize = 4;

pub(crate) fn value(raw: &str) -> Markup {
    nested(raw, 0)
}

pub(crate) fn members<'a>(members: impl Iterator<Item = (Cow<'a, str>, &'a str)>) -> Markup {
    list(members, 0)
}

fn list<'a>(members: impl Iterator<Item = (Cow<'a, str>, &'a str)>, depth: usize) -> Markup {
    html! { dl.members { @for (name, raw) in members { div { dt { (text(&name)) } dd { (nested(raw, depth + 1)) } } } } }
}

fn nested(raw: &str, depth: usize) -> Markup {
    // A text that could be taken for something else keeps its quotes.
    let is_plain = |string: &Cow<str>| {
        let could_be_json = serde_json::from_str::<&serde_json::value::RawValue>(string).is_ok();
        !string.trim().is_empty() && (string.contains('\n') || (string.trim() == string && !could_be_json))
    };
    let (object, items) = match raw.as_bytes().first().filter(|_| depth < DEPTH) {
        Some(b'{') => (Object::parse(raw).ok().filter(|object| !object.is_empty()), None),
        Some(b'[') => (None, json::elements(raw).ok().filter(|items| !items.is_empty())),
        _ => (None, None),
    };
    html! {
        @if let Some(object) = object {
            (list(object.iter(), depth))
        } @else if let Some(items) = items {
            ul.items { @for item in items { li { (nested(item, depth + 1)) } } }
        } @else if let Some(string) = json::string(raw).filter(is_plain) {
            @if string.contains('\n') { pre { "\n" (text(&string)) } } @else { span.string { (text(&string)) } }
        } @else {
            span.literal { (text(raw)) }
        }
    }
}
