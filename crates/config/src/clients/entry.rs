//! Writes Towline's own entry into a client's config, and keeps the rest of the file with its comments.

use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::{Map, Value};
use toml_edit::{DocumentMut, InlineTable, Item, Table};

use super::Source;
use super::node::{JSON, Node};
use crate::ConfigError;
use crate::draft::Draft;

const NAME: &str = "towline";

/// These keys say how a server is reached, so they are replaced. The others, such as `disabled`, are the user's choices.
const CONNECTION_KEYS: [&str; 15] = [
    "args",
    "bearer_token_env_var",
    "command",
    "cwd",
    "env",
    "env_vars",
    "environment",
    "headers",
    "httpUrl",
    "http_headers",
    "serverUrl",
    "transport",
    "transportType",
    "type",
    "url",
];

/// A client's config file, which need not exist yet.
pub struct ClientConfig {
    path: PathBuf,
    /// The key under which the client lists its servers.
    section: &'static str,
    draft: Draft,
    root: Node,
}

impl ClientConfig {
    pub fn open(path: &Path, section: &'static str) -> Result<Self, ConfigError> {
        let draft = Draft::open(path)?;
        let root = Node::parse(&Source { path, text: &draft.text })?;
        Ok(Self { path: path.into(), section, draft, root })
    }

    /// Returns the strings in Towline's entry, at any depth.
    pub fn entry_strings(&self) -> Vec<&str> {
        entry_strings(&self.root, self.section)
    }

    /// Gives Towline's entry these keys, and saves the file for its owner alone, since it then holds a token.
    pub fn write_entry(mut self, keys: &Map<String, Value>) -> Result<(), ConfigError> {
        let is_toml = self.path.extension().is_some_and(|extension| extension == "toml");
        let edited = if is_toml { self.edit_toml(keys) } else { self.edit_json(keys) };
        let section = self.section;
        let Some(edited) = edited else {
            let problem = format!("the file, its {section} and {section}.{NAME} must each hold names and values");
            return Err(ConfigError::whole(&self.path, problem));
        };
        // Of a repeated key the first is edited, but a client reads the last.
        let root = Node::parse(&Source { path: &self.path, text: &edited })?;
        if entry_strings(&root, section) == self.entry_strings() {
            return Err(ConfigError::whole(&self.path, format!("it has {section} or {NAME} twice; remove one")));
        }
        self.draft.text = edited;
        self.draft.save_privately().map_err(|error| ConfigError::whole(&self.path, error))
    }

    fn edit_json(&self, keys: &Map<String, Value>) -> Option<String> {
        let root = CstRootNode::parse(&self.draft.text, &JSON).ok()?;
        let servers = root.object_value_or_create()?.object_value_or_create(self.section)?;
        let entry = servers.object_value_or_create(NAME)?;
        for key in CONNECTION_KEYS.into_iter().chain(keys.keys().map(String::as_str)) {
            if let Some(old) = entry.get(key) {
                old.remove();
            }
        }
        for (key, value) in keys {
            entry.append(key, json_value(value));
        }
        Some(root.to_string())
    }

    fn edit_toml(&self, keys: &Map<String, Value>) -> Option<String> {
        let mut document: DocumentMut = self.draft.text.parse().ok()?;
        let mut without_heading = Table::new();
        without_heading.set_implicit(true);
        let servers = document.entry(self.section).or_insert(Item::Table(without_heading));
        let empty = if servers.is_inline_table() { toml_edit::value(InlineTable::new()) } else { toml_edit::table() };
        let entry = servers.as_table_like_mut()?.entry(NAME).or_insert(empty).as_table_like_mut()?;
        for key in CONNECTION_KEYS {
            entry.remove(key);
        }
        for (key, value) in keys {
            entry.insert(key, Item::Value(toml_value(value)?));
        }
        Some(document.to_string().replace("\r\n", "\n").replace('\n', self.draft.line_ending))
    }
}

fn entry_strings<'a>(root: &'a Node, section: &str) -> Vec<&'a str> {
    let mut strings = Vec::new();
    let mut pending = Vec::from_iter(root.get(section).and_then(|servers| servers.get(NAME)));
    while let Some(node) = pending.pop() {
        strings.extend(node.text());
        pending.extend(node.members().map(|(_, member)| member));
    }
    strings
}

fn json_value(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(switch) => CstInputValue::Bool(*switch),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(json_value).collect()),
        Value::Object(members) => {
            CstInputValue::Object(members.iter().map(|(key, value)| (key.clone(), json_value(value))).collect())
        }
    }
}

/// An entry in TOML has only strings and tables of them.
fn toml_value(value: &Value) -> Option<toml_edit::Value> {
    if let Some(text) = value.as_str() {
        return Some(text.into());
    }
    let mut table = InlineTable::new();
    for (key, member) in value.as_object()? {
        table.insert(key.as_str(), toml_value(member)?);
    }
    Some(table.into())
}
