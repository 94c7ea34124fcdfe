//! Turns one server's entry in a client's config into a `[servers.NAME]` table of Towline's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use toml::{Table, Value};

use super::Source;
use super::client::Client;
use super::keys::{KeyReader, Translation, exact_glob};
use super::node::Node;
use super::restrictions::Restrictions;
use super::variables::Variables;
use crate::expand::literal;
use crate::{ConfigError, own};

// These are Towline's keys, in the order in which they are written.
const LOCAL_KEYS: [&str; 6] = ["command", "args", "cwd", "env", "env_file", "inherit_env"];
const REMOTE_KEYS: [&str; 3] = ["url", "transport", "headers"];
const COMMON_KEYS: [&str; 4] = ["include", "exclude", "timeout", "start_timeout"];

/// What is needed to read an entry, besides its own keys.
pub(super) struct Context<'a> {
    pub(super) variables: &'a Variables<'a>,
    pub(super) client: Client,
    /// The folder that its file is about, even where that is no workspace.
    pub(super) owning_folder: &'a Path,
    /// The folder in which it starts if it has no workspace and needs none.
    pub(super) scratch: &'a Path,
}

#[derive(Default)]
pub(super) struct ServerTable {
    pub(super) keys: BTreeMap<&'static str, Value>,
    is_enabled: bool,
    /// Towline can't have this server at all, not even as a disabled one.
    pub(super) is_left_out: bool,
    /// The reasons why it can't run as things stand.
    pub(super) obstacles: BTreeSet<String>,
    /// Each of these continues a sentence that starts with "the server NAME".
    pub(super) warnings: Vec<String>,
}

impl ServerTable {
    pub(super) fn read(
        source: &Source,
        entry: &Node,
        context: &Context,
        restrictions: Restrictions,
    ) -> Result<Self, ConfigError> {
        let mut table = Self { is_enabled: true, ..Self::default() };
        let mut lost_keys = table.take_keys(source, entry, context)?;
        if table.is_left_out {
            return Ok(table);
        }

        if matches!(context.client, Client::Cline | Client::LikeCline) {
            table.drop_other_transport(entry);
        }
        let is_local = table.keys.contains_key("command");
        let is_remote = table.keys.contains_key("url");
        if !is_local && !is_remote && !table.is_enabled {
            // The entry only switches off a server that the client knows from elsewhere.
            table.is_left_out = true;
            return Ok(table);
        }
        if !is_local && !is_remote && matches!(context.client, Client::Opencode | Client::Zed) {
            table.is_left_out = true;
            table.warnings.push("is left out, because an extension or another file has its command or URL".into());
            return Ok(table);
        }
        if is_local == is_remote {
            return Err(source.error(entry, "a server has either a command or a url"));
        }
        let unusable_keys: &[&str] = if is_local { &REMOTE_KEYS } else { &LOCAL_KEYS };
        for &key in unusable_keys {
            let removed = table.keys.remove(key);
            if key != "cwd" && removed.is_some_and(|value| !is_empty(&value)) {
                lost_keys.push(key);
            }
        }
        if !lost_keys.is_empty() {
            table.warnings.push(format!("has keys that are not carried over: {}", lost_keys.join(", ").escape_debug()));
        }

        if is_local {
            table.anchor_paths(context);
            table.inherit(context.client.inherited());
        }
        table.restrict(restrictions);
        if table.is_enabled && !table.obstacles.is_empty() {
            table.is_enabled = false;
            table.warnings.push(format!("is not enabled, because {}", table.obstacles_in_words()));
        }
        Ok(table)
    }

    /// Takes over the keys of `entry`, and returns those that mean nothing here.
    fn take_keys<'a>(
        &mut self,
        source: &Source,
        entry: &'a Node,
        context: &Context,
    ) -> Result<Vec<&'a str>, ConfigError> {
        let mut lost_keys = Vec::new();
        let Context { client, variables, .. } = *context;
        let mut members = Vec::new();
        for (key, node) in entry.require_map(source)? {
            // Cline, and older versions of Zed, keep some of the keys one level down.
            let is_group = matches!((client, key), (Client::Cline, "transport") | (Client::Zed, "command"));
            if is_group && node.has_members() {
                members.extend(node.members());
            } else {
                members.push((key, node));
            }
        }
        for (key, node) in members {
            let has_url = self.keys.contains_key("url");
            let mut reader = KeyReader { client, source, variables, obstacles: &mut self.obstacles, has_url };
            match reader.translate(key, node)? {
                Translation::Set(own_key, value) => self.set(own_key, value),
                Translation::CommandLine(words) => {
                    let Some((command, args)) = words.as_array().and_then(|words| words.split_first()) else {
                        return Err(source.error(node, "its command is empty"));
                    };
                    self.set("command", command.clone());
                    self.set("args", args.to_vec().into());
                }
                Translation::Disable => self.is_enabled = false,
                Translation::UnknownType(name) => {
                    self.is_left_out = true;
                    self.warnings.push(format!("is left out, because Towline does not speak its type {name:?}"));
                }
                Translation::Nothing => {}
                Translation::Lost => lost_keys.push(key),
            }
        }
        Ok(lost_keys)
    }

    /// Cline lets an entry have both a command and a URL. Its `type` chooses, and without one the command counts.
    fn drop_other_transport(&mut self, entry: &Node) {
        if self.keys.contains_key("command") && self.keys.contains_key("url") {
            let is_remote = entry.get("type").and_then(Node::text).is_some_and(|name| name != "stdio");
            self.keys.remove(if is_remote { "command" } else { "url" });
        }
    }

    /// Several of a client's keys may give headers, so tables are merged.
    fn set(&mut self, key: &'static str, value: Value) {
        match (self.keys.get_mut(key), value) {
            (Some(Value::Table(earlier)), Value::Table(more)) => earlier.extend(more),
            (_, value) => {
                self.keys.insert(key, value);
            }
        }
    }

    /// Adds what its client gives every server to the variables that the entry asks for.
    fn inherit(&mut self, inherited: Option<&[&str]>) {
        let Some(inherited) = inherited else {
            self.keys.remove("inherit_env");
            return;
        };
        let mut names: BTreeSet<_> = inherited.iter().copied().collect();
        names.extend(self.strings("inherit_env"));
        let names = Vec::from_iter(names).into();
        self.keys.insert("inherit_env", names);
    }

    fn restrict(&mut self, restrictions: Restrictions) {
        let mut exclude: BTreeSet<_> = self.strings("exclude").into_iter().map(String::from).collect();
        exclude.extend(restrictions.exclude.iter().map(|glob| literal(glob)));
        self.keys.insert("exclude", Vec::from_iter(exclude).into());

        for names in restrictions.include {
            let mut include: Vec<_> = names.iter().map(|name| exact_glob(name)).collect();
            if self.keys.contains_key("include") {
                let earlier = self.strings("include");
                include.retain(|glob| earlier.contains(&glob.as_str()));
            }
            self.keys.insert("include", include.into());
        }
        if self.is_enabled {
            self.obstacles.extend(restrictions.obstacles);
            self.warnings.extend(restrictions.warnings);
        }
    }

    pub(super) fn string(&self, key: &str) -> Option<&str> {
        self.keys.get(key)?.as_str()
    }

    /// Returns the strings in a key's list or table.
    pub(super) fn strings(&self, key: &str) -> Vec<&str> {
        match self.keys.get(key) {
            Some(Value::Array(items)) => items.iter().filter_map(Value::as_str).collect(),
            Some(Value::Table(members)) => members.values().filter_map(Value::as_str).collect(),
            _ => Vec::new(),
        }
    }

    fn obstacles_in_words(&self) -> String {
        let obstacles: Vec<_> = self.obstacles.iter().map(|obstacle| obstacle.replace(char::is_control, " ")).collect();
        obstacles.join(", and ")
    }

    /// Whether its command is `towline stdio`.
    pub(super) fn is_relay(&self) -> bool {
        self.string("command").is_some_and(|command| own::is_relay(command, &self.strings("args")))
    }

    pub(super) fn to_toml(&self, name: &str) -> String {
        let heading = if name.contains('.') { format!("[servers.\"{name}\"]") } else { format!("[servers.{name}]") };
        let mut lines = vec![heading];
        if !self.is_enabled {
            if self.obstacles.is_empty() {
                lines.push("enabled = false".into());
            } else {
                lines.push(format!("enabled = false  # because {}", self.obstacles_in_words()));
            }
        }
        for &key in LOCAL_KEYS.iter().chain(&REMOTE_KEYS).chain(&COMMON_KEYS) {
            let Some(value) = self.keys.get(key) else { continue };
            // An empty `include` offers no tools, whereas any other empty value is the same as none.
            if key == "include" || !is_empty(value) {
                lines.push(format!("{key} = {value}"));
            }
        }
        lines.join("\n") + "\n"
    }
}

fn is_empty(value: &Value) -> bool {
    value.as_table().is_some_and(Table::is_empty) || value.as_array().is_some_and(Vec::is_empty)
}
