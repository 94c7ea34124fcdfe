//! The operator's rules. The first that matches decides, and one that can't be evaluated denies.

mod condition;
mod json;
mod matches;

use std::fmt;

use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};
use towline_identity::Caller;
use towline_wire::Object;
use utoipa::ToSchema;

pub use self::condition::Condition;
use self::condition::Facts;
use crate::action::{NAMES, RULED_PREFIXES};
use crate::{Action, Attempt};

/// Claude Code's usual tool for shell text, and its others. A rule about the first is about them all.
const SHELL: &str = "hook:Bash";
const OTHER_SHELLS: [&str; 2] = ["Monitor", "PowerShell"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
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
        Ok(pattern)
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub on: Pattern,
    pub when: Option<Condition>,
    pub then: Effect,
}

/// A rule, as it is shown.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RuleRef {
    /// Its place in the config, from 1.
    pub number: usize,
    pub on: String,
    pub when: Option<String>,
}

impl fmt::Display for RuleRef {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "rule {} (on {}", self.number, self.on)?;
        if let Some(when) = &self.when {
            write!(formatter, ", when {when}")?;
        }
        formatter.write_str(")")
    }
}

/// What the rules say of one action.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Ruling {
    /// Null when no rule matches.
    pub decision: Option<Effect>,
    pub rule: Option<RuleRef>,
    /// Why the rule could not be evaluated.
    pub error: Option<String>,
}

impl fmt::Display for Ruling {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match (&self.rule, &self.error) {
            (Some(rule), Some(error)) => write!(formatter, "{rule} could not be evaluated: {error}"),
            (Some(rule), None) => write!(formatter, "{rule} says so"),
            (None, _) => formatter.write_str("no rule matches"),
        }
    }
}

impl Rule {
    /// Whether its condition holds. The error says why that can't be told.
    fn holds(&self, facts: &mut Facts) -> Result<bool, String> {
        match &self.when {
            Some(condition) => facts.evaluate(condition),
            None => Ok(true),
        }
    }

    fn shown(&self, number: usize) -> RuleRef {
        RuleRef { number, on: self.on.as_str().into(), when: self.when.as_ref().map(|when| when.source.clone()) }
    }

    fn names(&self, argument: &str) -> bool {
        self.when.as_ref().is_some_and(|when| when.source.contains(argument))
    }
}

#[derive(Default)]
pub struct Rules(Vec<Rule>);

impl Rules {
    pub fn new(rules: Vec<Rule>) -> Self {
        Self(rules)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (RuleRef, &Rule)> {
        (1..).zip(&self.0).map(|(number, rule)| (rule.shown(number), rule))
    }

    /// The rules that are tried on an action with these raw arguments, in order, each with its number.
    fn about(&self, action: &Action, arguments: &str) -> Vec<(usize, &Rule)> {
        if self.is_empty() || action.always_asks() {
            return Vec::new();
        }
        let name = action.name();
        let is_shell = matches!(action, Action::Hook { tool } if OTHER_SHELLS.contains(&tool.as_str()))
            && Object::or_empty(arguments).has("command");
        (1..).zip(&self.0).filter(|(_, rule)| rule.on.matches(&name) || (is_shell && rule.on.matches(SHELL))).collect()
    }

    pub fn decide(&self, attempt: Attempt) -> Ruling {
        let mut facts = Facts::of(attempt);
        for (number, rule) in self.about(attempt.action, attempt.arguments) {
            match rule.holds(&mut facts) {
                Ok(false) => {}
                Ok(true) => return Ruling { decision: Some(rule.then), rule: Some(rule.shown(number)), error: None },
                Err(error) => {
                    return Ruling { decision: Some(Effect::Deny), rule: Some(rule.shown(number)), error: Some(error) };
                }
            }
        }
        Ruling { decision: None, rule: None, error: None }
    }

    /// Lists all that keeps an attempt from going ahead: each rule that holds it, up to the first that allows it. An
    /// empty text at the end stands for its default, if no rule allows it.
    pub(crate) fn holding(&self, attempt: Attempt) -> Vec<String> {
        let mut facts = Facts::of(attempt);
        let mut holding = Vec::new();
        for (number, rule) in self.about(attempt.action, attempt.arguments) {
            match rule.holds(&mut facts) {
                Ok(false) => {}
                Ok(true) if rule.then == Effect::Allow => return holding,
                _ => {
                    // A rule is named by its words, since its number changes when another is put before it.
                    let RuleRef { on, when, .. } = rule.shown(number);
                    holding.push(format!("{on}\n{}", when.unwrap_or_default()));
                }
            }
        }
        holding.push(String::new());
        holding
    }

    /// Whether the rule that decides an attempt names this argument in its condition, or a rule before it does.
    pub fn go_by(&self, argument: &str, attempt: Attempt) -> bool {
        self.consulted(attempt).any(|rule| rule.names(argument))
    }

    /// Whether one of those rules is one that holds or denies.
    pub fn restrict_by(&self, argument: &str, attempt: Attempt) -> bool {
        self.consulted(attempt).any(|rule| rule.names(argument) && rule.then != Effect::Allow)
    }

    fn consulted(&self, attempt: Attempt) -> impl Iterator<Item = &Rule> {
        let deciding = self.decide(attempt).rule.map_or(usize::MAX, |rule| rule.number);
        let about = self.about(attempt.action, attempt.arguments);
        about.into_iter().take_while(move |(number, _)| *number <= deciding).map(|(_, rule)| rule)
    }

    /// Whether deciding on the action may need its tool's annotations.
    pub fn read_annotations(&self, action: &Action) -> bool {
        let reading = self.0.iter().filter(|rule| rule.when.as_ref().is_some_and(|when| when.reads_annotations));
        reading.map(|rule| &rule.on).any(|pattern| pattern.matches(&action.name()))
    }

    /// Returns false when the action is denied to the caller whatever its arguments are.
    pub fn may_ever(&self, action: &Action, caller: &Caller, annotations: Option<&str>) -> bool {
        let mut facts = Facts::without_arguments(action, caller, annotations);
        for (_, rule) in self.about(action, "{}") {
            let reads_arguments = rule.when.as_ref().is_some_and(|when| when.reads_arguments);
            match rule.holds(&mut facts) {
                Ok(true) => return rule.then != Effect::Deny,
                Ok(false) => {}
                // It fails whatever the arguments are, and so denies.
                Err(_) if !reads_arguments => return false,
                // Some arguments may make it hold, and others not.
                Err(_) if rule.then != Effect::Deny => return true,
                Err(_) => {}
            }
        }
        true
    }
}

#[cfg(test)]
mod tests;
