//! A client's config as one kind of tree, whether it is JSON with comments or TOML, with where each value stands.

use std::collections::{BTreeMap, btree_map};
use std::ops::Range;

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Source;
use crate::ConfigError;
use crate::problem::Fault;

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
    Map(BTreeMap<String, Node>),
}

pub(super) const JSON: jsonc_parser::ParseOptions = jsonc_parser::ParseOptions {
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
    pub(super) fn parse(source: &Source) -> Result<Self, ConfigError> {
        let is_json = match source.path.extension().and_then(|extension| extension.to_str()) {
            Some("toml") => false,
            Some("json" | "jsonc") => true,
            _ => source.text.trim_start().starts_with(['{', '/']),
        };
        let parsed = if is_json { Self::parse_json(source.text) } else { Self::parse_toml(source.text) };
        parsed.map_err(|fault| fault.in_file(source.path, source.text))
    }

    fn parse_toml(text: &str) -> Result<Self, Fault> {
        let table = DeTable::parse(text)?.into_inner();
        Ok(Self::from_toml(&Spanned::new(0..0, DeValue::Table(table)), text))
    }

    fn parse_json(text: &str) -> Result<Self, Fault> {
        let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &JSON).map_err(|error| {
            let span = error.range().start..error.range().end;
            Fault::new(Some(span), format!("this is not valid JSON: {}", error.kind()))
        })?;
        match parsed.value {
            Some(value) => Ok(Self::from_json(value, text)),
            None => Ok(Self { span: 0..0, value: Value::Null }),
        }
    }

    fn from_json(json: ast::Value, text: &str) -> Self {
        let span = json.start()..json.end();
        let value = match json {
            ast::Value::NullKeyword(_) => Value::Null,
            ast::Value::StringLit(string) => Value::Text(string.value.into()),
            ast::Value::Array(items) => {
                Value::List(items.elements.into_iter().map(|item| Self::from_json(item, text)).collect())
            }
            ast::Value::Object(object) => {
                // Of a repeated key the last counts, as it does for the clients.
                let mut members = BTreeMap::new();
                for member in object.properties {
                    members.insert(member.name.into_string(), Self::from_json(member.value, text));
                }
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
            DeValue::Table(table) => {
                let mut members = BTreeMap::new();
                for (key, value) in table {
                    members.insert(key.get_ref().to_string(), Self::from_toml(value, text));
                }
                Value::Map(members)
            }
            _ => Value::Word(text[toml.span()].replace('_', "")),
        };
        Self { span: toml.span(), value }
    }

    /// Returns the members that are not null, by name. Anything but a map has none.
    pub(super) fn members(&self) -> impl Iterator<Item = (&str, &Self)> {
        let members = match &self.value {
            Value::Map(members) => members.iter(),
            _ => btree_map::Iter::default(),
        };
        members.filter(|(_, node)| !matches!(node.value, Value::Null)).map(|(name, node)| (name.as_str(), node))
    }

    pub(super) fn has_members(&self) -> bool {
        self.members().next().is_some()
    }

    pub(super) fn is_list(&self) -> bool {
        matches!(self.value, Value::List(_))
    }

    pub(super) fn get(&self, name: &str) -> Option<&Self> {
        self.members().find(|(key, _)| *key == name).map(|(_, node)| node)
    }

    /// Returns the member `inner` of the member `outer`.
    pub(super) fn get_in(&self, outer: &str, inner: &str) -> Option<&Self> {
        let nested = self.get(outer).and_then(|outer| outer.get(inner));
        // VS Code's settings may spell the two as one key.
        nested.or_else(|| self.get(&format!("{outer}.{inner}")))
    }

    pub(super) fn items(&self) -> &[Self] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    pub(super) fn text(&self) -> Option<&str> {
        if let Value::Text(text) | Value::Word(text) = &self.value { Some(text) } else { None }
    }

    pub(super) fn require_map(&self, source: &Source) -> Result<impl Iterator<Item = (&str, &Self)>, ConfigError> {
        if !matches!(self.value, Value::Map(_)) {
            return Err(source.error(self, "expected an object of names and values"));
        }
        Ok(self.members())
    }

    pub(super) fn require_list(&self, source: &Source) -> Result<&[Self], ConfigError> {
        if !self.is_list() {
            return Err(source.error(self, "expected a list, such as [\"a\", \"b\"]"));
        }
        Ok(self.items())
    }

    pub(super) fn require_text(&self, source: &Source) -> Result<&str, ConfigError> {
        self.text().ok_or_else(|| source.error(self, "expected a string"))
    }

    pub(super) fn require_number(&self, source: &Source) -> Result<f64, ConfigError> {
        let number = self.text().and_then(|text| text.parse().ok());
        number.ok_or_else(|| source.error(self, "expected a number"))
    }

    pub(super) fn require_bool(&self, source: &Source) -> Result<bool, ConfigError> {
        let value = self.text().and_then(|text| text.parse().ok());
        value.ok_or_else(|| source.error(self, "expected true or false"))
    }
}
