//! Expands `${VAR}` and `${VAR:-default}` in strings. It runs after parsing, so a value can't change the file's shape.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub(super) type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The error is where the string stands, and what is wrong with it.
pub(super) fn table(table: &mut DeTable, variable: Lookup) -> Result<(), (Range<usize>, String)> {
    table.iter_mut().try_for_each(|(_, item)| value(item, variable))
}

fn value(item: &mut Spanned<DeValue>, variable: Lookup) -> Result<(), (Range<usize>, String)> {
    let span = item.span();
    match item.get_mut() {
        DeValue::String(string) => *string = text(string, variable).map_err(|problem| (span, problem))?.into(),
        DeValue::Array(items) => items.iter_mut().try_for_each(|item| value(item, variable))?,
        DeValue::Table(inner) => table(inner, variable)?,
        _ => {}
    }
    Ok(())
}

/// Looks up each variable that `item` names, for a `variable` that notes the names.
pub(super) fn look_up_all(item: &DeValue, variable: Lookup) {
    match item {
        DeValue::String(string) => {
            for reference in string.split("${").skip(1) {
                variable(reference.split(['}', ':']).next().unwrap_or_default());
            }
        }
        DeValue::Array(items) => items.iter().for_each(|item| look_up_all(item.get_ref(), variable)),
        DeValue::Table(inner) => inner.values().for_each(|item| look_up_all(item.get_ref(), variable)),
        _ => {}
    }
}

pub(super) fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// What expands to `text`.
pub(super) fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

/// `$${` stands for `${` itself.
pub(super) fn text(mut rest: &str, variable: Lookup) -> Result<String, String> {
    let mut out = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            out.extend([before, "${"]);
            rest = after;
            continue;
        }
        let (inside, after) =
            after.split_once('}').ok_or("\"${\" is never closed; write \"$${\" to mean those characters")?;
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        if !is_name(name) || inside.contains("${") {
            return Err("expected ${VAR} or ${VAR:-default}; write \"$${\" to mean those characters".into());
        }
        let value = match (variable(name), default) {
            (Some(value), Some(default)) if value.is_empty() => default.to_owned(),
            (Some(value), _) => value,
            (None, Some(default)) => default.to_owned(),
            (None, None) => {
                return Err(format!(
                    "the variable {name} is not set; set it, write ${{{name}:-default}}, or leave it to a shell with $${{{name}}}"
                ));
            }
        };
        out.extend([before, &value]);
        rest = after;
    }
    Ok(out + rest)
}
