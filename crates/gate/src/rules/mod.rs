//! The operator's rules. Each part of an action gets the first rule that matches it, or else the action's default, and the
//! strictest result counts. A rule that can't be evaluated denies.

mod condition;
mod json;
mod lint;
mod matches;
mod path_glob;
mod rule;
mod ruling;
mod trial;

use towline_identity::Caller;

pub use self::condition::Condition;
use self::condition::Facts;
pub use self::path_glob::PathGlob;
pub use self::rule::{Effect, Pattern, Rule};
pub use self::ruling::{PartKind, PartRuling, RuleRef, Ruling};
use self::trial::Trial;
use crate::parts::{Parts, runs_shell_text};
use crate::{Action, Attempt, Sites};

/// The usual name of a hooked agent's tool for shell text. A rule about it is about all such tools.
const SHELL: &str = "hook:Bash";

/// Built-in rules, which are tried after the operator's own.
pub struct Preset {
    pub name: &'static str,
    pub rules: Vec<Rule>,
}

struct Numbered {
    number: usize,
    preset: Option<&'static str>,
    rule: Rule,
}

impl Numbered {
    fn shown(&self, matched: Option<String>) -> RuleRef {
        RuleRef {
            number: self.number,
            preset: self.preset.map(String::from),
            on: self.rule.on.as_str().into(),
            when: self.rule.when.as_ref().map(|when| when.source.clone()),
            matched,
        }
    }
}

#[derive(Default)]
pub struct Rules {
    list: Vec<Numbered>,
    pub sites: Sites,
}

impl Rules {
    pub fn new(own: Vec<Rule>, preset: Option<Preset>) -> Self {
        let mut list = Vec::new();
        for (number, rule) in (1..).zip(own) {
            list.push(Numbered { number, preset: None, rule });
        }
        if let Some(Preset { name, rules }) = preset {
            for (number, rule) in (1..).zip(rules) {
                list.push(Numbered { number, preset: Some(name), rule });
            }
        }
        Self { list, sites: Sites::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// Lists the operator's own rules.
    pub fn iter(&self) -> impl Iterator<Item = (RuleRef, &Rule)> {
        let own = self.list.iter().filter(|numbered| numbered.preset.is_none());
        own.map(|numbered| (numbered.shown(None), &numbered.rule))
    }

    /// The rules that are tried on an action with these raw arguments, in order.
    fn about(&self, action: &Action, arguments: &str) -> Vec<&Numbered> {
        if self.is_empty() || action.always_asks() {
            return Vec::new();
        }
        let name = action.name();
        let can_split = self.sites.can_split(action);
        let is_shell = matches!(action, Action::Hook { tool } if runs_shell_text(tool, arguments));
        let is_listed = action.is_listed_host(arguments);
        let is_inner = matches!(action, Action::Net(destination) if destination.is_inner());
        let is_about = |Numbered { rule, .. }: &&Numbered| {
            // Such a rule says what holds for the hosts that are not listed, and opens only the internet.
            if rule.is_about_every_host() && (is_listed || (is_inner && !rule.restricts())) {
                return false;
            }
            (can_split || !rule.is_about_parts()) && (rule.on.matches(&name) || (is_shell && rule.on.matches(SHELL)))
        };
        self.list.iter().filter(is_about).collect()
    }

    /// The same, without the rules about commands and paths.
    fn about_whole(&self, attempt: Attempt) -> Vec<&Numbered> {
        let mut rules = self.about(attempt.action, attempt.arguments);
        rules.retain(|numbered| !numbered.rule.is_about_parts());
        rules
    }

    /// Decides an attempt, part by part. `default` holds for a part that no rule matches. This blocks.
    pub fn decide(&self, attempt: Attempt, default: Option<Effect>) -> Ruling {
        match self.sites.split(attempt) {
            Ok(parts) => Trial::new(attempt, &parts, self.about(attempt.action, attempt.arguments)).decide(default),
            Err(error) => Ruling::failure(error),
        }
    }

    /// Decides an attempt without blocking, unless that takes its parts. A person is shown the parts, and a grant covers them.
    pub(crate) fn decide_at_once(&self, attempt: Attempt, default: Option<Effect>) -> Option<Ruling> {
        let rules = self.about(attempt.action, attempt.arguments);
        let ruling = if rules.is_empty() {
            Ruling { effect: default, ..Ruling::default() }
        } else if rules.iter().any(|numbered| numbered.rule.is_about_parts()) {
            return None;
        } else {
            Trial::new(attempt, &Parts::whole(), rules).decide(default)
        };
        if ruling.effect == Some(Effect::Ask) { None } else { Some(ruling) }
    }

    /// Decides an attempt by the rules that are about every part. This does not block.
    pub fn decide_whole(&self, attempt: Attempt) -> Ruling {
        Trial::new(attempt, &Parts::whole(), self.about_whole(attempt)).decide(attempt.default_effect())
    }

    /// Returns the `on` of each rule that may hold or deny a connection to a listed host.
    pub fn guarding_listed_hosts(&self) -> Vec<String> {
        let rules = self.list.iter().map(|numbered| &numbered.rule);
        // A condition that can't be evaluated denies, so it may do that in any rule.
        let guarding = rules.filter(|rule| {
            (rule.restricts() || rule.when.is_some()) && !rule.is_about_parts() && !rule.is_about_every_host()
        });
        guarding.map(|rule| rule.on.as_str().to_owned()).collect()
    }

    /// Whether a rule about the action holds or denies some writes.
    pub fn guard_writes(&self, action: &Action) -> bool {
        self.about(action, "{}").iter().any(|numbered| numbered.rule.restricts() && !numbered.rule.writes.is_empty())
    }

    /// Whether the rule that decides an attempt as a whole names this argument in its condition, or a rule before it does.
    pub fn go_by(&self, argument: &str, attempt: Attempt) -> bool {
        self.consulted(attempt).any(|rule| rule.names(argument))
    }

    /// Whether one of those rules is one that holds or denies.
    pub fn restrict_by(&self, argument: &str, attempt: Attempt) -> bool {
        self.consulted(attempt).any(|rule| rule.names(argument) && rule.restricts())
    }

    fn consulted(&self, attempt: Attempt) -> impl Iterator<Item = &Rule> {
        let deciding = self.decide_whole(attempt).rule.map_or(usize::MAX, |rule| rule.number);
        let rules = self.about_whole(attempt).into_iter();
        rules.take_while(move |numbered| numbered.number <= deciding).map(|numbered| &numbered.rule)
    }

    /// Whether deciding on the action may need its tool's annotations.
    pub fn read_annotations(&self, action: &Action) -> bool {
        let reads_them = |rule: &&Rule| rule.when.as_ref().is_some_and(|when| when.reads_annotations);
        self.list.iter().map(|numbered| &numbered.rule).filter(reads_them).any(|rule| rule.on.matches(&action.name()))
    }

    /// Returns false when the action is denied to the caller whatever its arguments are.
    pub fn may_ever(&self, action: &Action, caller: &Caller, annotations: Option<&str>) -> bool {
        let mut facts = Facts::without_arguments(action, caller, annotations);
        for Numbered { rule, .. } in self.about(action, "{}") {
            if rule.is_about_parts() {
                if rule.is_about_paths() && rule.then != Effect::Deny {
                    return true;
                }
                continue;
            }
            let holds = match &rule.when {
                Some(condition) => facts.evaluate(condition),
                None => Ok(true),
            };
            match holds {
                Ok(true) => return rule.then != Effect::Deny,
                Ok(false) => {}
                // It fails whatever the arguments are, and so denies.
                Err(_) if !rule.reads_arguments() => return false,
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
