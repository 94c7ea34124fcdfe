//! The operator's rules. The first that matches decides, and one that can't be evaluated denies.

mod condition;
mod json;
mod matches;
mod shortcut;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use globset::{GlobBuilder, GlobMatcher};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::condition::Condition;
use self::condition::Facts;
use crate::action::{KINDS, NAMES, always_asks};
use crate::{Action, Caller};

/// For how many actions the matching rules are remembered. Callers choose the names, so there must be a bound.
const REMEMBERED: usize = 4096;

/// Claude Code's usual tool for shell text, and its others. A rule about the first is about them all.
const SHELL: &str = "hook:Bash";
const OTHER_SHELLS: [&str; 2] = ["hook:Monitor", "hook:PowerShell"];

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
    fn compile(text: &str) -> Result<Self, String> {
        GlobBuilder::new(text)
            .backslash_escape(true)
            .build()
            .map(|glob| Self(glob.compile_matcher()))
            .map_err(|error| error.to_string())
    }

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
        let pattern = Self::compile(&text)?;
        let known = KINDS.iter().any(|kind| pattern.may_match_under(kind));
        known.then_some(pattern).ok_or_else(|| format!("this matches no action; {NAMES}"))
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
        self.when.iter().try_for_each(|when| write!(formatter, ", when {when}"))?;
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

#[derive(Default)]
pub struct Rules {
    rules: Vec<Rule>,
    matching: Mutex<HashMap<String, Arc<[usize]>>>,
}

impl Rules {
    pub fn new(rules: Vec<Rule>) -> Self {
        Self { rules, matching: Mutex::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (RuleRef, &Rule)> {
        self.rules.iter().enumerate().map(|(index, rule)| (self.reference(index), rule))
    }

    fn reference(&self, index: usize) -> RuleRef {
        let Rule { on, when, .. } = &self.rules[index];
        RuleRef { number: index + 1, on: on.as_str().into(), when: when.as_ref().map(|when| when.source.clone()) }
    }

    /// The places of the rules whose pattern matches.
    fn about(&self, action: &str) -> Arc<[usize]> {
        let mut matching = self.matching.lock();
        if let Some(known) = matching.get(action) {
            return known.clone();
        }
        let found: Arc<[_]> = (0..self.rules.len()).filter(|index| self.rules[*index].on.matches(action)).collect();
        if matching.len() >= REMEMBERED {
            matching.clear();
        }
        if action.len() <= 256 {
            matching.insert(action.to_owned(), found.clone());
        }
        found
    }

    /// The places of the rules that are tried on an action, in order.
    fn applying(&self, action: &str, arguments: &str) -> Arc<[usize]> {
        if always_asks(action) {
            return [].into();
        }
        let own = self.about(action);
        if !OTHER_SHELLS.contains(&action) || !towline_wire::Object::or_empty(arguments).has("command") {
            return own;
        }
        let both: BTreeSet<_> = own.iter().chain(self.about(SHELL).iter()).copied().collect();
        both.into_iter().collect()
    }

    /// All that stands between an action and going ahead: each rule that holds it, up to the first that allows it. An
    /// empty text at the end stands for its default, if no rule allows it.
    pub(crate) fn holding(
        &self,
        action: &str,
        caller: &Caller,
        arguments: &str,
        annotations: Option<&str>,
    ) -> Vec<String> {
        let mut facts = Facts::new(action, caller, Some(arguments), annotations);
        let mut holding = Vec::new();
        for rule in self.applying(action, arguments).iter().map(|index| &self.rules[*index]) {
            match rule.when.as_ref().map_or(Ok(true), |when| facts.evaluate(when)) {
                Ok(false) => {}
                Ok(true) if rule.then == Effect::Allow => return holding,
                // By its words and not its number, which changes when another rule is put before it.
                _ => holding.push(format!(
                    "{}\n{}",
                    rule.on.as_str(),
                    rule.when.as_ref().map_or("", |when| &when.source)
                )),
            }
        }
        holding.push(String::new());
        holding
    }

    /// Whether the condition of the rule that decides an action names this argument, or that of a rule before it does.
    pub fn go_by(&self, argument: &str, action: &Action, caller: &Caller) -> bool {
        !self.consulted_on(argument, action, caller).is_empty()
    }

    /// The same for only those rules that hold or deny.
    pub fn restrict_by(&self, argument: &str, action: &Action, caller: &Caller) -> bool {
        self.consulted_on(argument, action, caller).iter().any(|rule| rule.then != Effect::Allow)
    }

    fn consulted_on(&self, argument: &str, action: &Action, caller: &Caller) -> Vec<&Rule> {
        let name = action.name();
        let deciding = self.decide(&name, caller, action.arguments(), None).rule.map_or(usize::MAX, |rule| rule.number);
        let about = self.about(&name);
        let consulted = about.iter().take_while(|index| **index < deciding).map(|index| &self.rules[*index]);
        consulted.filter(|rule| rule.when.as_ref().is_some_and(|when| when.source.contains(argument))).collect()
    }

    /// Whether deciding on the action may need its tool's annotations.
    pub fn reads_annotations(&self, action: impl FnOnce() -> String) -> bool {
        let reads = |rule: &Rule| rule.when.as_ref().is_some_and(|when| when.reads_annotations);
        self.rules.iter().any(reads) && self.about(&action()).iter().any(|index| reads(&self.rules[*index]))
    }

    /// `arguments` and `annotations` are raw JSON.
    pub fn decide(&self, action: &str, caller: &Caller, arguments: &str, annotations: Option<&str>) -> Ruling {
        let mut facts = Facts::new(action, caller, Some(arguments), annotations);
        let about = self.applying(action, arguments);
        for (index, rule) in about.iter().map(|index| (*index, &self.rules[*index])) {
            let (decision, error) = match rule.when.as_ref().map_or(Ok(true), |when| facts.evaluate(when)) {
                Ok(false) => continue,
                Ok(true) => (rule.then, None),
                Err(error) => (Effect::Deny, Some(error)),
            };
            return Ruling { decision: Some(decision), rule: Some(self.reference(index)), error };
        }
        Ruling { decision: None, rule: None, error: None }
    }

    /// False when the action is denied to the caller whatever its arguments are.
    pub fn may_ever(&self, action: &str, caller: &Caller, annotations: Option<&str>) -> bool {
        let mut facts = Facts::new(action, caller, None, annotations);
        for rule in self.about(action).iter().map(|index| &self.rules[*index]) {
            match rule.when.as_ref().map(|when| (facts.evaluate(when), when.reads_arguments)) {
                None | Some((Ok(true), _)) => return rule.then != Effect::Deny,
                Some((Err(_), true)) if rule.then != Effect::Deny => return true,
                Some((Err(_), false)) => return false,
                Some(_) => {}
            }
        }
        true
    }
}

#[cfg(test)]
mod tests;
