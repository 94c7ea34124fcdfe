//! One rule, as the config gives it.

use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};
use towline_shell::CommandPattern;
use utoipa::ToSchema;

use super::{Condition, PathGlob};
use crate::action::{NAMES, RULED_PREFIXES};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Allow,
    Ask,
    Deny,
}

/// A glob over actions, in which `*` also matches `/`.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(GlobMatcher);

impl Pattern {
    pub fn as_str(&self) -> &str {
        self.0.glob().glob()
    }

    pub fn matches(&self, action: &str) -> bool {
        self.0.is_match(action)
    }

    /// Whether it may match an action that starts with `prefix`, such as `tool:git/`.
    pub fn may_match_under(&self, prefix: &str) -> bool {
        let fixed = self.as_str().split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
        fixed.starts_with(prefix) || (fixed.len() < self.as_str().len() && prefix.starts_with(fixed))
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let glob = GlobBuilder::new(&text).backslash_escape(true).build().map_err(|error| error.to_string())?;
        let pattern = Self(glob.compile_matcher());
        if !RULED_PREFIXES.iter().any(|prefix| pattern.may_match_under(prefix)) {
            return Err(format!("this matches no action; {NAMES}"));
        }
        if let Some(host) = text.strip_prefix("net:") {
            let after_address = host.rsplit(']').next().unwrap_or(host);
            if !after_address.contains(':') && !host.ends_with('*') {
                return Err(format!("this matches no connection, since it has no port; write \"{text}:*\" for any"));
            }
            if host.chars().any(|it| it.is_ascii_uppercase() || !it.is_ascii()) {
                return Err("this matches no connection; write the host in lower case, and in ASCII".into());
            }
        }
        Ok(pattern)
    }
}

/// An entry of a rule's `commands`.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
struct LeadingWords(CommandPattern);

impl TryFrom<String> for LeadingWords {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(Self)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    on: Option<Pattern>,
    when: Option<Condition>,
    commands: Option<Vec<LeadingWords>>,
    reads: Option<Vec<PathGlob>>,
    writes: Option<Vec<PathGlob>>,
    then: Effect,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "Keys")]
pub struct Rule {
    pub on: Pattern,
    pub when: Option<Condition>,
    pub commands: Vec<CommandPattern>,
    pub reads: Vec<PathGlob>,
    pub writes: Vec<PathGlob>,
    pub then: Effect,
}

/// An empty list would make the rule one about everything.
fn entries<T>(key: &str, list: Option<Vec<T>>) -> Result<Vec<T>, String> {
    match list {
        Some(list) if list.is_empty() => Err(format!("`{key}` is empty; list something in it, or remove it")),
        list => Ok(list.unwrap_or_default()),
    }
}

impl TryFrom<Keys> for Rule {
    type Error = String;

    fn try_from(keys: Keys) -> Result<Self, String> {
        let has_on = keys.on.is_some();
        let rule = Self {
            on: keys.on.map_or_else(|| Pattern::try_from("*".to_owned()), Ok)?,
            when: keys.when,
            commands: entries("commands", keys.commands)?.into_iter().map(|words| words.0).collect(),
            reads: entries("reads", keys.reads)?,
            writes: entries("writes", keys.writes)?,
            then: keys.then,
        };
        if !has_on && !rule.is_about_parts() {
            return Err("missing key `commands`, `reads`, `writes` or `on`, which says what the rule is about".into());
        }
        Ok(rule)
    }
}

impl Rule {
    /// Whether it is about some commands or paths. Any other rule is about every part of an action.
    pub fn is_about_parts(&self) -> bool {
        !self.commands.is_empty() || self.is_about_paths()
    }

    pub fn is_about_paths(&self) -> bool {
        !self.reads.is_empty() || !self.writes.is_empty()
    }

    /// Whether it matches each connection out of a sandbox alike.
    pub(super) fn is_about_every_host(&self) -> bool {
        self.when.is_none() && matches!(self.on.as_str(), "*" | "net:*" | "net:*:*")
    }

    pub(super) fn restricts(&self) -> bool {
        self.then != Effect::Allow
    }

    /// Whether its condition names this argument.
    pub(super) fn names(&self, argument: &str) -> bool {
        self.when.as_ref().is_some_and(|when| when.source.contains(argument))
    }

    pub(super) fn reads_arguments(&self) -> bool {
        self.when.as_ref().is_some_and(|when| when.reads_arguments)
    }
}
