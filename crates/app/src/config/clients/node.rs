//! A client's config as one kind of tree, whether it is JSON with comments or TOML, with where each value stands.

use std::ops::Range;

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Source;
use crate::config::ConfigError;

pub(super) struct Node {
    pub(super) span: Range<usize>,
    value: Value,
}

enum Value {
    Null,
    /// A number, a boolean or a date, as it was written.
    Word(String),
    Text(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

const JSON: jsonc_parser::ParseOptions = jsonc_parser::ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

impl Node {
    pub(super) fn parse(&Source { path, text }: &Source) -> Result<Self, ConfigError> {
        let is_json = match path.extension().and_then(|extension| extension.to_str()) {
            Some("toml") => false,
            Some("json" | "jsonc") => true,
            _ => text.trim_start().starts_with(['{', '/']),
        };
        if !is_json {
            let table =
                DeTable::parse(text).map_err(|error| ConfigError::at(path, text, error.span(), error.message()))?;
            return Ok(Self::from_toml(&Spanned::new(0..0, DeValue::Table(table.into_inner())), text));
        }
        let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &JSON).map_err(|error| {
            let span = error.range().start..error.range().end;
            ConfigError::at(path, text, Some(span), &format!("this is not valid JSON: {}", error.kind()))
        })?;
        Ok(parsed.value.map_or(Self { span: 0..0, value: Value::Null }, |value| Self::from_json(value, text)))
    }

    fn from_json(json: ast::Value, text: &str) -> Self {
        let span = json.start()..json.end();
        let value = match json {
            ast::Value::NullKeyword(_) => Value::Null,
            ast::Value::StringLit(string) => Value::Text(string.value.into()),
            ast::Value::Array(items) => {
                Value::List(items.elements.into_iter().map(|it| Self::from_json(it, text)).collect())
            }
            ast::Value::Object(object) => {
                let member = |it: ast::ObjectProp| (it.name.into_string(), Self::from_json(it.value, text));
                let mut members: Vec<_> = object.properties.into_iter().rev().map(member).collect();
                // Of a repeated key the last counts, as it does for the clients.
                members.sort_by(|a, b| a.0.cmp(&b.0));
                members.dedup_by(|a, b| a.0 == b.0);
                Value::Map(members)
            }
            ast::Value::NumberLit(_) | ast::Value::BooleanLit(_) => Value::Word(text[span.clone()].into()),
        };
        Self { span, value }
    }

    fn from_toml(toml: &Spanned<DeValue>, text: &str) -> Self {
        let value = match toml.get_ref() {
            DeValue::String(string) => Value::Text(string.to_string()),
            DeValue::Array(items) => Value::List(items.iter().map(|item| Self::from_toml(item, text)).collect()),
            DeValue::Table(table) => Value::Map(
                table.iter().map(|(key, it)| (key.get_ref().to_string(), Self::from_toml(it, text))).collect(),
            ),
            _ => Value::Word(text[toml.span()].replace('_', "")),
        };
        Self { span: toml.span(), value }
    }

    /// The members that are not null; none when it is no map.
    pub(super) fn members(&self) -> impl Iterator<Item = (&str, &Self)> {
        let members = if let Value::Map(members) = &self.value { members.as_slice() } else { &[] };
        members.iter().filter(|(_, it)| !matches!(it.value, Value::Null)).map(|(name, it)| (name.as_str(), it))
    }

    pub(super) fn get(&self, name: &str) -> Option<&Self> {
        self.members().find(|(key, _)| *key == name).map(|(_, node)| node)
    }

    pub(super) fn path(&self, [outer, inner]: [&str; 2]) -> Option<&Self> {
        // VS Code's settings may spell a path as one key.
        self.get(outer).and_then(|outer| outer.get(inner)).or_else(|| self.get(&format!("{outer}.{inner}")))
    }

    pub(super) fn items(&self) -> &[Self] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    pub(super) fn text(&self) -> Option<&str> {
        if let Value::Text(text) | Value::Word(text) = &self.value { Some(text) } else { None }
    }

    pub(super) fn map(&self, source: &Source) -> Result<impl Iterator<Item = (&str, &Self)>, ConfigError> {
        let is_map = matches!(self.value, Value::Map(_));
        is_map.then(|| self.members()).ok_or_else(|| source.error(self, "expected an object of names and values"))
    }

    pub(super) fn list(&self, source: &Source) -> Result<&[Self], ConfigError> {
        let is_list = matches!(self.value, Value::List(_));
        is_list.then(|| self.items()).ok_or_else(|| source.error(self, "expected a list, such as [\"a\", \"b\"]"))
    }

    pub(super) fn string(&self, source: &Source) -> Result<&str, ConfigError> {
        self.text().ok_or_else(|| source.error(self, "expected a string"))
    }

    pub(super) fn parsed<T: std::str::FromStr>(&self, source: &Source, expected: &str) -> Result<T, ConfigError> {
        let value = self.text().and_then(|text| text.parse().ok());
        value.ok_or_else(|| source.error(self, &format!("expected {expected}")))
    }
}
