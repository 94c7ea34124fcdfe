//! Expands `${VAR}` and `${VAR:-default}` in strings. It runs after parsing, so a value can't change the file's shape.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::problem::Fault;

/// Gives the value of an environment variable.
pub(crate) type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum ExpandError {
    #[error("\"${{\" is never closed; write \"$${{\" to mean those characters")]
    Unclosed,
    #[error("expected ${{VAR}} or ${{VAR:-default}}; write \"$${{\" to mean those characters")]
    Malformed,
    #[error(
        "the variable {name} is not set; set it, write ${{{name}:-default}}, or leave it to a shell with $${{{name}}}"
    )]
    Unset { name: String },
}

/// What stands between `${` and `}`.
pub(crate) struct Reference<'a> {
    pub(crate) name: &'a str,
    pub(crate) default: Option<&'a str>,
}

impl<'a> Reference<'a> {
    pub(crate) fn parse(inside: &'a str) -> Self {
        match inside.split_once(":-") {
            Some((name, default)) => Self { name, default: Some(default) },
            None => Self { name: inside, default: None },
        }
    }

    fn value(&self, variable: Lookup) -> Result<String, ExpandError> {
        match (variable(self.name), self.default) {
            (Some(value), Some(default)) if value.is_empty() => Ok(default.to_owned()),
            (Some(value), _) => Ok(value),
            (None, Some(default)) => Ok(default.to_owned()),
            (None, None) => Err(ExpandError::Unset { name: self.name.to_owned() }),
        }
    }
}

/// Expands every string in `table`, at any depth.
pub(crate) fn all_strings(table: &mut DeTable, variable: Lookup) -> Result<(), Fault> {
    for (_, item) in table.iter_mut() {
        expand_item(item, variable)?;
    }
    Ok(())
}

fn expand_item(item: &mut Spanned<DeValue>, variable: Lookup) -> Result<(), Fault> {
    let span = item.span();
    match item.get_mut() {
        DeValue::String(string) => {
            let expanded = text(string, variable).map_err(|error| Fault {
                span: Some(span),
                problem: error.to_string(),
                is_unset_variable: matches!(error, ExpandError::Unset { .. }),
            })?;
            *string = expanded.into();
        }
        DeValue::Array(items) => {
            for item in items.iter_mut() {
                expand_item(item, variable)?;
            }
        }
        DeValue::Table(inner) => all_strings(inner, variable)?,
        _ => {}
    }
    Ok(())
}

/// Looks up each variable that `item` names and expands nothing. This is for a `variable` that records the names.
pub(crate) fn look_up_all(item: &DeValue, variable: Lookup) {
    match item {
        DeValue::String(string) => {
            for reference in string.split("${").skip(1) {
                let name = reference.split(['}', ':']).next().unwrap_or_default();
                variable(name);
            }
        }
        DeValue::Array(items) => {
            for item in items.iter() {
                look_up_all(item.get_ref(), variable);
            }
        }
        DeValue::Table(inner) => {
            for item in inner.values() {
                look_up_all(item.get_ref(), variable);
            }
        }
        _ => {}
    }
}

pub(crate) fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Escapes `text`, so that expanding gives it back unchanged.
pub(crate) fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

/// Expands one string, in which `$${` stands for `${` itself.
pub(crate) fn text(mut rest: &str, variable: Lookup) -> Result<String, ExpandError> {
    let mut expanded = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            expanded.push_str(before);
            expanded.push_str("${");
            rest = after;
            continue;
        }
        let (inside, after) = after.split_once('}').ok_or(ExpandError::Unclosed)?;
        let reference = Reference::parse(inside);
        if !is_name(reference.name) || inside.contains("${") {
            return Err(ExpandError::Malformed);
        }
        expanded.push_str(before);
        expanded.push_str(&reference.value(variable)?);
        rest = after;
    }
    expanded.push_str(rest);
    Ok(expanded)
}
