//! Writes Towline's own entry into a client's config, and keeps the rest of the file with its comments.

use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::{Map, Value};
use toml_edit::{DocumentMut, InlineTable, Item, Table, TableLike};

use super::Source;
use super::node::{JSON, Node};
use crate::draft::Draft;
use crate::{ConfigError, own};

const NAME: &str = "towline";

/// These keys say how a server is reached, so those of another way are removed. The others, such as `disabled`, are the user's choices.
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

    /// Whether Towline's entry runs `towline stdio`.
    pub fn is_relay(&self) -> bool {
        self.command_line().get(1) == Some(&"stdio")
    }

    /// Whether Towline's entry has another program run `towline stdio`, as `ssh` or `docker` would.
    pub fn wraps_relay(&self) -> bool {
        let words = self.command_line();
        !self.is_relay() && words.split_first().is_some_and(|(command, args)| own::is_relay(command, args))
    }

    fn command_line(&self) -> Vec<&str> {
        let mut words = Vec::new();
        for node in ["command", "args"].into_iter().filter_map(|key| self.entry_key(key)) {
            words.extend(node.text());
            words.extend(node.items().iter().filter_map(Node::text));
        }
        words
    }

    /// Whether Towline's entry takes its token from a variable, a program or the data folder.
    pub fn gets_token_elsewhere(&self) -> bool {
        let has_source = ["bearer_token_env_var", "headersHelper"].iter().any(|key| self.entry_key(key).is_some());
        let has_header_variable =
            self.entry_key("env_http_headers").is_some_and(|names| names.get("Authorization").is_some());
        let is_variable = |text: &&str| text.starts_with("Bearer ") && text.contains(['$', '{']);
        has_source || has_header_variable || self.entry_strings().iter().any(is_variable) || self.is_relay()
    }

    fn entry_key(&self, key: &str) -> Option<&Node> {
        self.root.get(self.section)?.get(NAME)?.get(key)
    }

    /// Returns the keys that must go to make room for `keys`. A relay stays one, so it loses none.
    fn outdated_keys(&self, keys: &Map<String, Value>) -> Vec<&'static str> {
        if self.is_relay() {
            return Vec::new();
        }
        CONNECTION_KEYS.into_iter().filter(|key| !keys.contains_key(*key)).collect()
    }

    /// Merges these keys into Towline's entry, and saves the file for its owner alone, since it then holds a token.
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
        for key in self.outdated_keys(keys) {
            if let Some(old) = entry.get(key) {
                old.remove();
            }
        }
        merge_json(&entry, keys);
        Some(root.to_string())
    }

    fn edit_toml(&self, keys: &Map<String, Value>) -> Option<String> {
        let mut document: DocumentMut = self.draft.text.parse().ok()?;
        let mut without_heading = Table::new();
        without_heading.set_implicit(true);
        let servers = document.entry(self.section).or_insert(Item::Table(without_heading));
        let empty = if servers.is_inline_table() { toml_edit::value(InlineTable::new()) } else { toml_edit::table() };
        let entry = servers.as_table_like_mut()?.entry(NAME).or_insert(empty).as_table_like_mut()?;
        for key in self.outdated_keys(keys) {
            entry.remove(key);
        }
        merge_toml(entry, keys)?;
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

/// Sets each value in its place, so that comments and other members stay. A header's name may be in any case.
fn merge_json(object: &CstObject, keys: &Map<String, Value>) {
    for (key, value) in keys {
        let old = object.properties().into_iter().rfind(|property| {
            property
                .name()
                .and_then(|name| name.decoded_value().ok())
                .is_some_and(|name| name.eq_ignore_ascii_case(key))
        });
        let Some(old) = old else {
            object.append(key, json_value(value));
            continue;
        };
        match (old.object_value(), value) {
            (Some(inner), Value::Object(members)) => merge_json(&inner, members),
            _ => old.set_value(json_value(value)),
        }
    }
}

/// Does the same as [`merge_json`].
fn merge_toml(table: &mut dyn TableLike, keys: &Map<String, Value>) -> Option<()> {
    for (key, value) in keys {
        let old = table.iter_mut().find(|(name, _)| name.get().eq_ignore_ascii_case(key)).map(|(_, old)| old);
        let Some(old) = old else {
            table.insert(key, Item::Value(toml_value(value)?));
            continue;
        };
        if let (Some(inner), Value::Object(members)) = (old.as_table_like_mut(), value) {
            merge_toml(inner, members)?;
            continue;
        }
        let mut new = toml_value(value)?;
        if let Some(old) = old.as_value() {
            *new.decor_mut() = old.decor().clone();
        }
        *old = Item::Value(new);
    }
    Some(())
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
