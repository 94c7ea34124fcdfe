//! What the rules say of an action, as it is shown.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Effect;

/// A rule, as it is shown.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RuleRef {
    /// Its place in the config or in its preset, from 1.
    pub number: usize,
    /// The name of the preset that it belongs to.
    pub preset: Option<String>,
    pub on: String,
    pub when: Option<String>,
    /// The entry of its `commands`, `reads` or `writes` that matched, such as `commands "git push"`.
    pub matched: Option<String>,
}

impl RuleRef {
    /// Names it, without what it says.
    pub fn name(&self) -> String {
        match &self.preset {
            Some(preset) => format!("rule {} of the preset {preset}", self.number),
            None => format!("rule {}", self.number),
        }
    }

    /// What it is about.
    pub fn terms(&self) -> String {
        let mut terms = Vec::from_iter(self.matched.clone());
        if self.matched.is_none() || self.on != "*" {
            terms.push(format!("on {}", self.on));
        }
        if let Some(when) = &self.when {
            terms.push(format!("when {when}"));
        }
        terms.join(", ")
    }
}

impl fmt::Display for RuleRef {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} ({})", self.name(), self.terms())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PartKind {
    /// What the action does besides its commands and paths.
    Other,
    Unreadable,
    Command,
    Write,
    Read,
    /// A command names the path, and may read or write it.
    Operand,
    Search,
}

/// What the rules say of one part of an action.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PartRuling {
    pub kind: PartKind,
    /// The command or the real path. For an unreadable part it is the reason.
    pub text: String,
    /// Null where Towline has no opinion.
    pub decision: Option<Effect>,
    /// Null where no rule matches, and the action's default decides.
    pub rule: Option<RuleRef>,
}

impl PartRuling {
    /// The words that go before its text.
    pub fn lead(&self) -> &'static str {
        match self.kind {
            PartKind::Other => "the rest of the action",
            PartKind::Unreadable => "what Towline can't read with certainty, because",
            PartKind::Command => "running",
            PartKind::Write => "writing",
            PartKind::Read => "reading",
            PartKind::Operand => "using",
            PartKind::Search => "searching",
        }
    }

    pub fn subject(&self) -> String {
        format!("{} {}", self.lead(), self.text).trim_end().to_owned()
    }
}

/// What the rules say of one action.
#[derive(Debug, Clone, Default)]
pub struct Ruling {
    /// The strictest result among its parts, which may be the action's default. `None` is no opinion.
    pub effect: Option<Effect>,
    /// The rule that gave that result.
    pub rule: Option<RuleRef>,
    /// Why the rule could not be evaluated.
    pub error: Option<String>,
    /// This is empty for an action that is one part.
    pub parts: Vec<PartRuling>,
    /// What a grant would have to cover, if the result is to ask.
    pub(crate) covers: Vec<crate::approvals::Cover>,
}

impl Ruling {
    /// What can't be decided is denied.
    pub(crate) fn failure(error: String) -> Self {
        Self { effect: Some(Effect::Deny), error: Some(error), ..Self::default() }
    }

    /// Returns the stricter of two. If both ask, a grant must cover both.
    pub(crate) fn stricter(mut self, other: Self) -> Self {
        if other.effect > self.effect {
            return other;
        }
        if other.effect == self.effect {
            for cover in other.covers {
                if !self.covers.contains(&cover) {
                    self.covers.push(cover);
                }
            }
        }
        self
    }

    /// The parts that keep the action from going ahead until a person decides.
    pub fn held_parts(&self) -> impl Iterator<Item = &PartRuling> {
        self.parts.iter().filter(|part| part.decision == Some(Effect::Ask))
    }

    /// Whether it has a part of which Towline has no opinion.
    pub fn is_incomplete(&self) -> bool {
        self.parts.iter().any(|part| part.decision.is_none())
    }

    fn deciding_part(&self) -> Option<&PartRuling> {
        self.parts.iter().find(|part| part.decision == self.effect && part.rule == self.rule)
    }
}

impl fmt::Display for Ruling {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match (&self.rule, &self.error) {
            (Some(rule), Some(error)) => return write!(formatter, "{rule} could not be evaluated: {error}"),
            (None, Some(error)) => return formatter.write_str(error),
            (Some(rule), None) => write!(formatter, "{rule} says so")?,
            (None, None) => formatter.write_str("no rule matches")?,
        }
        let names_part = self.rule.as_ref().is_none_or(|rule| rule.matched.is_some());
        match self.deciding_part() {
            Some(part) if names_part && self.effect != Some(Effect::Allow) => {
                write!(formatter, " for {:.300}", part.subject())
            }
            _ => Ok(()),
        }
    }
}
