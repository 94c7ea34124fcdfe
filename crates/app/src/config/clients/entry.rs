//! One server of a client's config, as the keys of Towline's. The clients' keys don't clash, so one reading serves all.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use toml::{Table, Value};

use super::Source;
use super::node::Node;
use super::restrictions::Restrictions;
use super::variables::{NO_WORKSPACE, UNNAMED_WORKSPACE, Variables};
use crate::config::expand::{self, literal};
use crate::config::{ConfigError, own, programs};

/// In the order in which they are written.
const LOCAL: [&str; 6] = ["command", "args", "cwd", "env", "env_file", "inherit_env"];
const REMOTE: [&str; 3] = ["url", "transport", "headers"];
const EITHER: [&str; 4] = ["include", "exclude", "timeout", "start_timeout"];

/// Keys that only describe a server, or that are read among its restrictions.
const HARMLESS: [&str; 8] = [
    "description",
    "name",
    "version",
    "gallery",
    "$schema",
    "$comment",
    "sandboxEnabled",
    "default_tools_approval_mode",
];

/// What an entry is read with, besides its own keys.
pub(super) struct Surroundings<'a> {
    pub(super) variables: &'a Variables<'a>,
    /// The variables that its client gives a server, unless it gives all.
    pub(super) inherited: Option<&'a [&'a str]>,
    pub(super) restrictions: Restrictions,
    /// The folder that its file is about, even where that is no workspace.
    pub(super) owning_folder: &'a Path,
    /// Where it starts if it has no workspace and needs none.
    pub(super) scratch: &'a Path,
}

#[derive(Default)]
pub(super) struct Entry {
    pub(super) enabled: bool,
    /// Each continues "the server NAME".
    pub(super) warnings: Vec<String>,
    keys: BTreeMap<&'static str, Value>,
    /// Why it can't run as things stand.
    missing: BTreeSet<String>,
    unsupported: bool,
}

impl Entry {
    pub(super) fn read(source: &Source, node: &Node, around: Surroundings) -> Result<Self, ConfigError> {
        let variables = around.variables;
        let mut entry = Self { enabled: true, ..Self::default() };
        let mut ignored = Vec::new();
        for (key, value) in node.map(source)? {
            if !entry.take(source, key, value, variables)? && !HARMLESS.contains(&key) {
                ignored.push(key);
            }
        }
        if entry.unsupported {
            return Ok(entry);
        }
        let unused = match ["command", "url"].map(|key| entry.keys.contains_key(key)) {
            [true, false] => REMOTE.as_slice(),
            [false, true] => &LOCAL,
            // It only switches off a server that the client knows from elsewhere.
            [false, false] if !entry.enabled => return Ok(Self { unsupported: true, ..Self::default() }),
            _ => return Err(source.error(node, "a server has either a command or a url")),
        };
        let dropped =
            unused.iter().filter(|key| entry.keys.remove(*key).is_some_and(|it| !is_empty(&it)) && **key != "cwd");
        dropped.for_each(|key| ignored.push(key));
        if !ignored.is_empty() {
            entry.warnings.push(format!("has keys that are not carried over: {}", ignored.join(", ").escape_debug()));
        }
        if entry.keys.contains_key("command") {
            entry.anchor(&around);
            entry.inherit(around.inherited);
        }
        entry.restrict(around.restrictions);
        if entry.enabled && !entry.missing.is_empty() {
            entry.enabled = false;
            entry.warnings.push(format!("is not enabled, because {}", entry.obstacles()));
        }
        Ok(entry)
    }

    /// False when the key means nothing here.
    fn take(&mut self, source: &Source, key: &str, node: &Node, variables: &Variables) -> Result<bool, ConfigError> {
        let missing = &mut self.missing;
        let mut text = |node: &Node| node.string(source).map(|text| Value::from(variables.rewrite(text, missing)));
        let tools = || {
            let glob = |name: &Node| name.string(source).map(|name| literal(&globset::escape(name)));
            node.list(source)?.iter().map(glob).collect::<Result<Vec<_>, _>>().map(Value::from)
        };
        let time = |unit: f64| {
            let time = Duration::try_from_secs_f64(node.parsed::<f64>(source, "a number")? * unit).ok();
            let time = time
                .filter(|time| time.as_millis() > 0)
                .ok_or_else(|| source.error(node, "expected a time above zero"))?;
            Ok(Value::from(if time.subsec_millis() == 0 {
                format!("{}s", time.as_secs())
            } else {
                format!("{}ms", time.as_millis())
            }))
        };
        let (own_key, value) = match key {
            "command" => ("command", text(node)?),
            "args" => ("args", node.list(source)?.iter().map(text).collect::<Result<Vec<_>, _>>()?.into()),
            "cwd" => ("cwd", text(node)?),
            "env_vars" => {
                let names = node.list(source)?.iter().map(|item| item.get("name").unwrap_or(item).string(source));
                ("inherit_env", names.map(|name| name.map(literal)).collect::<Result<Vec<_>, _>>()?.into())
            }
            "envFile" => ("env_file", text(node)?),
            "url" | "httpUrl" | "serverUrl" if self.keys.contains_key("url") => return Ok(false),
            "url" | "httpUrl" | "serverUrl" => ("url", text(node)?),
            "env" | "headers" | "http_headers" => {
                let pairs = node.map(source)?.map(|(name, value)| Ok((name.to_owned(), text(value)?)));
                (if key == "env" { "env" } else { "headers" }, pairs.collect::<Result<Table, _>>()?.into())
            }
            "bearer_token_env_var" => {
                let token = variables.reference(node.string(source)?, missing);
                ("headers", Table::from_iter([("Authorization".into(), format!("Bearer {token}").into())]).into())
            }
            "env_http_headers" => {
                // Codex does without a header whose variable is not set.
                let pairs = node.map(source)?.map(|(header, name)| {
                    let reference = variables.reference(&format!("{}:-", name.string(source)?), missing);
                    Ok((header.to_owned(), reference.into()))
                });
                ("headers", pairs.collect::<Result<Table, _>>()?.into())
            }
            // Codex has a table here, which is read among its restrictions. Copilot has the only tools that it offers.
            "tools" if node.members().next().is_some() => return Ok(true),
            "tools" if node.items().iter().any(|tool| tool.text() == Some("*")) => return Ok(true),
            "tools" if node.list(source).is_ok() => ("include", tools()?),
            "includeTools" | "enabled_tools" => ("include", tools()?),
            "excludeTools" | "disabled_tools" | "disabledTools" => ("exclude", tools()?),
            // To some clients, zero is their default.
            "timeout" if node.parsed::<f64>(source, "a number")? == 0.0 => return Ok(false),
            "timeout" => ("timeout", time(0.001)?),
            "tool_timeout_sec" => ("timeout", time(1.0)?),
            "startup_timeout_ms" => ("start_timeout", time(0.001)?),
            "startup_timeout_sec" => ("start_timeout", time(1.0)?),
            "enabled" | "disabled" => {
                self.enabled &= node.parsed::<bool>(source, "true or false")? == (key == "enabled");
                return Ok(true);
            }
            "type" => match node.string(source)? {
                // Clients take "http" for whichever transport the server has.
                "stdio" | "http" | "streamable-http" | "streamableHttp" | "sse" => return Ok(true),
                other => {
                    self.unsupported = true;
                    self.warnings.push(format!("is left out, because Towline does not speak its type {:?}", other));
                    return Ok(true);
                }
            },
            _ => return Ok(false),
        };
        match (self.keys.get_mut(own_key), value) {
            (Some(Value::Table(earlier)), Value::Table(more)) => earlier.extend(more),
            (_, value) => drop(self.keys.insert(own_key, value)),
        }
        Ok(true)
    }

    /// Adds what its client gives every server to the variables that the entry asks for.
    fn inherit(&mut self, inherited: Option<&[&str]>) {
        let asked = self.keys.remove("inherit_env");
        let Some(inherited) = inherited else { return };
        let asked = asked.iter().filter_map(Value::as_array).flatten().filter_map(Value::as_str);
        let names = BTreeSet::from_iter(inherited.iter().copied().chain(asked));
        self.keys.insert("inherit_env", Vec::from_iter(names).into());
    }

    fn restrict(&mut self, restrictions: Restrictions) {
        let mut exclude = BTreeSet::from_iter(self.texts("exclude").map(String::from));
        exclude.extend(restrictions.exclude.iter().map(|glob| literal(glob)));
        self.keys.insert("exclude", Vec::from_iter(exclude).into());
        for names in restrictions.include {
            let mut include: Vec<_> = names.iter().map(|name| literal(&globset::escape(name))).collect();
            if self.keys.contains_key("include") {
                include.retain(|glob| self.texts("include").any(|own| own == glob));
            }
            self.keys.insert("include", include.into());
        }
        if self.enabled {
            self.missing.extend(restrictions.obstacles);
            self.warnings.extend(restrictions.warnings);
        }
    }

    /// The strings of a key: its own, or those in its list or its table.
    fn texts(&self, key: &str) -> impl Iterator<Item = &str> {
        let values = match self.keys.get(key) {
            Some(Value::Array(items)) => items.iter().collect(),
            Some(Value::Table(members)) => members.values().collect(),
            other => Vec::from_iter(other),
        };
        values.into_iter().filter_map(Value::as_str)
    }

    /// Whether it means something else in each folder that it is started in.
    fn has_relative_path(&self, owning_folder: &Path) -> bool {
        if self.texts("cwd").chain(self.texts("env_file")).any(is_relative) {
            return true;
        }
        if self.keys.contains_key("cwd") {
            return false;
        }
        let given = self.texts("args").chain(self.texts("env"));
        // A path may stand inside an argument, as in "--root=.", "./data:/data" or a shell's text.
        let mut words =
            given.flat_map(|text| text.split([' ', '=', ':', ',', '"', '\''])).filter(|word| is_relative(word));
        self.texts("command").any(|command| command.contains('/') && is_relative(command))
            || words.any(|word| {
                let starts_here = matches!(word.split('/').next(), Some("." | ".."));
                starts_here || (word.contains(['/', '.']) && owning_folder.join(word).exists())
            })
    }

    /// The folder that its relative paths start at, as Towline's config has it. Without a workspace that is never the
    /// file's folder, which would give the server the whole home.
    fn base(&mut self, around: &Surroundings) -> String {
        if let Some(workspace) = around.variables.workspace {
            return literal(&workspace.to_string_lossy());
        }
        if self.missing.contains(NO_WORKSPACE) || self.has_relative_path(around.owning_folder) {
            self.missing.insert(NO_WORKSPACE.into());
            return UNNAMED_WORKSPACE.into();
        }
        if !self.keys.contains_key("cwd")
            && !self.is_towline()
            && let Err(error) = std::fs::create_dir_all(around.scratch)
        {
            let folder = around.scratch.display();
            self.missing
                .insert(format!("its folder {folder} can't be made: {error} (name another with --workspace DIR)"));
        }
        literal(&around.scratch.to_string_lossy())
    }

    /// Makes its relative paths start at the workspace, wherever its table ends up.
    fn anchor(&mut self, around: &Surroundings) {
        let anchored = |text: &str, base: &str| {
            if !is_relative(text) {
                return text.to_owned();
            }
            Path::new(base).join(text).components().collect::<std::path::PathBuf>().to_string_lossy().into_owned()
        };
        let mut base = self.base(around);
        self.keys.entry("cwd").or_insert_with(|| base.clone().into());
        for key in ["env_file", "cwd", "command"] {
            if let Some(Value::String(text)) = self.keys.get_mut(key) {
                if key != "command" || text.contains('/') {
                    *text = anchored(text, &base);
                }
                if key == "cwd" {
                    base.clone_from(text);
                }
            }
        }
        let file =
            self.keys.get("env_file").and_then(|path| expand::text(path.as_str()?, around.variables.lookup).ok());
        let absent = file.filter(|path| !programs::resolve(around.owning_folder, path.as_ref()).exists());
        self.missing.extend(absent.map(|path| format!("its envFile {path} does not exist")));
    }

    fn obstacles(&self) -> String {
        self.missing.iter().map(|it| it.replace(char::is_control, " ")).collect::<Vec<_>>().join(", and ")
    }

    pub(super) fn is_towline(&self) -> bool {
        let args = self.keys.get("args").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
        self.keys.get("command").and_then(Value::as_str).is_some_and(|command| own::is_relay(command, args))
    }

    /// `None` when Towline can't have it.
    pub(super) fn to_toml(&self, name: &str) -> Option<String> {
        let heading =
            if name.contains('.') { format!("[servers.\"{name}\"]\n") } else { format!("[servers.{name}]\n") };
        let why = if self.missing.is_empty() { String::new() } else { format!("  # because {}", self.obstacles()) };
        let off = (!self.enabled).then(|| format!("enabled = false{why}\n"));
        let keys = LOCAL.iter().chain(&REMOTE).chain(&EITHER).filter_map(|key| Some((key, self.keys.get(key)?)));
        let lines = keys
            .filter(|(key, value)| **key == "include" || !is_empty(value))
            .map(|(key, it)| format!("{key} = {it}\n"));
        (!self.unsupported).then(|| [heading].into_iter().chain(off).chain(lines).collect())
    }
}

fn is_relative(path: &str) -> bool {
    !path.starts_with(['/', '~', '$'])
}

fn is_empty(value: &Value) -> bool {
    value.as_table().is_some_and(Table::is_empty) || value.as_array().is_some_and(Vec::is_empty)
}
