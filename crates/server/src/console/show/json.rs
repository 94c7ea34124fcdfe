//! JSON as a person reads it. It is walked raw, so numbers and the order of members stay as they were sent.

use std::borrow::Cow;

use maud::{Markup, html};
use serde_json::value::RawValue;
use towline_wire::{Object, json};

use super::text;

/// Below this, a value is shown as its JSON.
const MAX_DEPTH: usize = 4;

pub(crate) fn value(raw: &str) -> Markup {
    nested(raw, 0)
}

pub(crate) fn members<'a>(members: impl Iterator<Item = (Cow<'a, str>, &'a str)>) -> Markup {
    list(members, 0)
}

fn list<'a>(members: impl Iterator<Item = (Cow<'a, str>, &'a str)>, depth: usize) -> Markup {
    html! {
        dl.members {
            @for (name, raw) in members {
                div {
                    dt { (text(&name)) }
                    dd { (nested(raw, depth + 1)) }
                }
            }
        }
    }
}

fn nested(raw: &str, depth: usize) -> Markup {
    if depth < MAX_DEPTH {
        if raw.starts_with('{')
            && let Ok(object) = Object::parse(raw)
            && !object.is_empty()
        {
            return list(object.iter(), depth);
        }
        if raw.starts_with('[')
            && let Ok(items) = json::elements(raw)
            && !items.is_empty()
        {
            return html! { ul.items { @for item in items { li { (nested(item, depth + 1)) } } } };
        }
    }
    match json::string(raw) {
        Some(string) if needs_quotes(&string) => literal(raw),
        Some(string) if string.contains('\n') => html! { pre { "\n" (text(&string)) } },
        Some(string) => html! { span.string { (text(&string)) } },
        None => literal(raw),
    }
}

fn literal(raw: &str) -> Markup {
    html! { span.literal { (text(raw)) } }
}

/// A string that could be taken for something else keeps its quotes.
fn needs_quotes(string: &str) -> bool {
    if string.trim().is_empty() {
        return true;
    }
    if string.contains('\n') {
        return false;
    }
    string.trim() != string || is_json(string)
}

pub(crate) fn is_json(text: &str) -> bool {
    serde_json::from_str::<&RawValue>(text).is_ok()
}
