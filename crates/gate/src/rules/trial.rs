//! Tries the rules on each part of one action.
//!
//! A rule that allows errs towards not matching, and one that holds or denies errs towards matching.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use towline_base::redact;
use towline_shell::{Command, Tree};
use towline_wire::{Object, json};

use super::condition::Facts;
use super::path_glob::{Anchored, Listings};
use super::{Effect, Numbered, PartKind, PartRuling, RuleRef, Ruling};
use crate::Attempt;
use crate::approvals::{self, HeldPart};
use crate::parts::{Part, Parts};

/// How much of a command or a path is shown.
const MAX_SHOWN: usize = 500;

/// A rule whose `on` matches the action.
struct Candidate<'a> {
    numbered: &'a Numbered,
    reads: Vec<Anchored<'a>>,
    writes: Vec<Anchored<'a>>,
}

/// A rule matches a part.
struct Match {
    effect: Effect,
    rule: RuleRef,
    error: Option<String>,
    /// Its condition reads the arguments.
    is_particular: bool,
}

/// What a rule says of a part, before its condition is asked.
enum Fit {
    No,
    /// With the entry that matches, where the rule is about parts.
    Yes(Option<String>),
    /// The part may touch what this entry guards, so a person must look.
    Perhaps(String),
}

pub(super) struct Trial<'a> {
    attempt: Attempt<'a>,
    parts: &'a Parts,
    candidates: Vec<Candidate<'a>>,
    /// No rule may allow a command of a text that can't be read with certainty.
    is_uncertain: bool,
    facts: Facts<'a>,
    /// What each candidate's condition came to, with the action's own `cwd` or with a command's.
    conditions: HashMap<(usize, Option<PathBuf>), Result<bool, String>>,
    listings: Listings,
}

/// Orders results from the mildest to the strictest.
fn strictness(effect: Option<Effect>) -> u8 {
    match effect {
        Some(Effect::Allow) => 0,
        None => 1,
        Some(Effect::Ask) => 2,
        Some(Effect::Deny) => 3,
    }
}

impl<'a> Trial<'a> {
    pub(super) fn new(attempt: Attempt<'a>, parts: &'a Parts, rules: Vec<&'a Numbered>) -> Self {
        let mut candidates = Vec::new();
        for numbered in rules {
            let restricts = numbered.rule.restricts();
            let reads = numbered.rule.reads.iter().map(|glob| glob.anchor(parts, restricts)).collect();
            let writes = numbered.rule.writes.iter().map(|glob| glob.anchor(parts, restricts)).collect();
            candidates.push(Candidate { numbered, reads, writes });
        }
        Self {
            attempt,
            parts,
            candidates,
            is_uncertain: parts.list.iter().any(|part| matches!(part, Part::Unreadable(_))),
            facts: Facts::of(attempt),
            conditions: HashMap::new(),
            listings: Listings::default(),
        }
    }

    /// `default` holds for a part that no rule matches.
    pub(super) fn decide(mut self, default: Option<Effect>) -> Ruling {
        let parts = self.parts;
        let is_one_part = matches!(parts.list[..], [Part::Whole]);
        let mut ruling = Ruling { effect: Some(Effect::Allow), ..Ruling::default() };
        let mut held = Vec::new();
        for part in &parts.list {
            let first = self.deciding_match(part);
            if part.is_incidental() && first.as_ref().is_none_or(|found| found.effect == Effect::Allow) {
                continue;
            }
            let (effect, rule, error) = match first {
                Some(found) if !self.has_no_say(&found.rule, part) => {
                    (Some(found.effect), Some(found.rule), found.error)
                }
                _ => (default, None, None),
            };
            if !is_one_part {
                let (kind, text) = describe(part);
                let shown = PartRuling { kind, text, decision: effect, rule: rule.clone() };
                if !ruling.parts.contains(&shown) {
                    ruling.parts.push(shown);
                }
            }
            if effect == Some(Effect::Ask) {
                held.push(self.hold(part, rule.clone()));
            }
            let is_stricter = strictness(effect) > strictness(ruling.effect);
            if is_stricter || (effect == ruling.effect && ruling.rule.is_none()) {
                ruling.effect = effect;
                ruling.rule = rule;
                ruling.error = error;
            }
        }
        if ruling.effect == Some(Effect::Ask) {
            ruling.covers = approvals::covers(self.attempt, parts, &held);
        }
        ruling
    }

    /// A preset has no opinion on the paths of a caller that has no workspace.
    fn has_no_say(&self, rule: &RuleRef, part: &Part) -> bool {
        let is_path = matches!(part, Part::Write { .. } | Part::Read(_) | Part::Operand { .. } | Part::Search(_));
        is_path && rule.preset.is_some() && self.parts.workspace.is_none()
    }

    /// Finds the first rule that matches. One that only perhaps matches gives way to a later one that surely denies.
    fn deciding_match(&mut self, part: &Part) -> Option<Match> {
        let mut perhaps = None;
        for index in 0..self.candidates.len() {
            let Some((found, is_sure)) = self.try_rule(index, part) else { continue };
            if !is_sure {
                perhaps.get_or_insert(found);
            } else if found.effect == Effect::Deny {
                return Some(found);
            } else {
                return perhaps.or(Some(found));
            }
        }
        perhaps
    }

    /// Lists all that keeps a part from going ahead: each rule that holds it, up to the first that allows it.
    fn hold<'p>(&mut self, part: &'p Part, rule: Option<RuleRef>) -> HeldPart<'p> {
        let mut held = HeldPart { part, rule, lifts: Vec::new(), is_particular: false };
        for index in 0..self.candidates.len() {
            let Some((found, _)) = self.try_rule(index, part) else { continue };
            if found.effect == Effect::Allow {
                return held;
            }
            // A rule is named by its words, since its number changes when another is put before it.
            held.lifts.push(found.rule.terms());
            held.is_particular |= found.is_particular;
        }
        // This stands for the action's default.
        held.lifts.push(String::new());
        held
    }

    /// Returns how one rule matches a part, and whether it surely does.
    fn try_rule(&mut self, index: usize, part: &Part) -> Option<(Match, bool)> {
        let numbered = self.candidates[index].numbered;
        let (matched, effect, is_sure) = match self.fit(index, part) {
            Fit::No => return None,
            Fit::Yes(matched) => (matched, numbered.rule.then, true),
            Fit::Perhaps(matched) => (Some(matched), Effect::Ask, false),
        };
        let is_particular = numbered.rule.reads_arguments();
        match self.condition_holds(index, part) {
            Ok(false) => None,
            Ok(true) => Some((Match { effect, rule: numbered.shown(matched), error: None, is_particular }, is_sure)),
            Err(error) => {
                let rule = numbered.shown(matched);
                Some((Match { effect: Effect::Deny, rule, error: Some(error), is_particular }, true))
            }
        }
    }

    fn fit(&mut self, index: usize, part: &Part) -> Fit {
        let candidate = &self.candidates[index];
        let rule = &candidate.numbered.rule;
        if !rule.is_about_parts() {
            // Such a rule holds or denies through the command itself. One that allows also lets its operands pass.
            return if part.is_incidental() && rule.restricts() { Fit::No } else { Fit::Yes(None) };
        }
        let is_own = candidate.numbered.preset.is_none();
        let entry = match part {
            Part::Whole => None,
            Part::Unreadable(_) => return self.fit_unreadable(candidate),
            Part::Search(tree) => return self.fit_search(index, tree),
            Part::Command(command) | Part::Inert(command) => self.command_entry(candidate, command),
            Part::Read(path) => path_entry("reads", &candidate.reads, path),
            Part::Write { path, is_tree } => match path_entry("writes", &candidate.writes, path) {
                None if *is_tree && rule.restricts() => self.entry_beneath(index, path),
                entry => entry,
            },
            // A preset holds every write outside the workspace, which most operands there are not.
            Part::Operand { path, may_be_written: true } if is_own && rule.restricts() => {
                let guarded = path_entry("reads", &candidate.reads, path);
                guarded.or_else(|| {
                    if self.may_write(index, path) { None } else { path_entry("writes", &candidate.writes, path) }
                })
            }
            Part::Operand { path, .. } => path_entry("reads", &candidate.reads, path),
        };
        match entry {
            Some(entry) => Fit::Yes(Some(entry)),
            None => Fit::No,
        }
    }

    /// Finds the entry of a rule that guards something in a folder that is deleted or moved.
    fn entry_beneath(&mut self, index: usize, folder: &Path) -> Option<String> {
        let tree = Tree { folder: folder.to_owned(), includes_hidden: true };
        for glob in &self.candidates[index].writes {
            if glob.lies_beneath(folder) || self.listings.of(&tree).iter().any(|path| glob.matches(path)) {
                return Some(named("writes", glob.glob.as_str()));
            }
        }
        None
    }

    /// Whether a rule before this one allows writing the path, with no condition.
    fn may_write(&self, index: usize, path: &Path) -> bool {
        self.candidates[..index].iter().any(|earlier| {
            let rule = &earlier.numbered.rule;
            !rule.restricts() && rule.when.is_none() && earlier.writes.iter().any(|glob| glob.matches(path))
        })
    }

    fn command_entry(&self, candidate: &Candidate, command: &Command) -> Option<String> {
        let rule = &candidate.numbered.rule;
        let pattern = if rule.restricts() {
            rule.commands.iter().find(|pattern| pattern.may_match(command))
        } else if self.is_uncertain || !(self.parts.keeps_to_workspace(command) || rule.names("cwd")) {
            None
        } else {
            rule.commands.iter().find(|pattern| pattern.surely_matches(command))
        };
        pattern.map(|pattern| named("commands", &pattern.to_string()))
    }

    /// What can't be read may be anything that a rule holds or denies.
    fn fit_unreadable(&self, candidate: &Candidate) -> Fit {
        let rule = &candidate.numbered.rule;
        if !rule.restricts() {
            return Fit::No;
        }
        if let Some(pattern) = rule.commands.first() {
            return Fit::Perhaps(named("commands", &pattern.to_string()));
        }
        for (key, globs) in [("reads", &candidate.reads), ("writes", &candidate.writes)] {
            if let Some(glob) = globs.iter().find(|glob| glob.can_match()) {
                return Fit::Perhaps(named(key, glob.glob.as_str()));
            }
        }
        Fit::No
    }

    /// A search reads files that it does not name.
    fn fit_search(&mut self, index: usize, tree: &Tree) -> Fit {
        let candidate = &self.candidates[index];
        if let Some(entry) = path_entry("reads", &candidate.reads, &tree.folder) {
            return Fit::Yes(Some(entry));
        }
        if !candidate.numbered.rule.restricts() {
            return Fit::No;
        }
        for glob in &candidate.reads {
            let mut is_guarded = glob.lies_beneath(&tree.folder);
            // With a preset alone, nearly every search in a project would ask.
            if !is_guarded && candidate.numbered.preset.is_none() {
                is_guarded = self.listings.of(tree).iter().any(|path| glob.matches(path));
            }
            if is_guarded {
                return Fit::Perhaps(named("reads", glob.glob.as_str()));
            }
        }
        Fit::No
    }

    /// For a rule about commands, `args.cwd` is the folder that the command runs in, after any `cd`.
    fn condition_holds(&mut self, index: usize, part: &Part) -> Result<bool, String> {
        let rule = &self.candidates[index].numbered.rule;
        let folders = match part {
            Part::Command(command) | Part::Inert(command) if rule.is_about_parts() && rule.names("cwd") => {
                command.folders.as_slice()
            }
            _ => &[],
        };
        if folders.is_empty() {
            return self.evaluate(index, None);
        }
        for folder in folders {
            // One folder is enough to hold or deny, and one is enough not to allow.
            if self.evaluate(index, Some(folder))? == rule.restricts() {
                return Ok(rule.restricts());
            }
        }
        Ok(!rule.restricts())
    }

    fn evaluate(&mut self, index: usize, folder: Option<&Path>) -> Result<bool, String> {
        let Some(condition) = &self.candidates[index].numbered.rule.when else { return Ok(true) };
        let known = self.conditions.entry((index, folder.map(Path::to_owned)));
        let result = known.or_insert_with(|| match folder {
            None => self.facts.evaluate(condition),
            Some(folder) => {
                let cwd = json::quote(&folder.to_string_lossy());
                let arguments = Object::or_empty(self.attempt.arguments).edit().set("cwd", cwd).finish();
                Facts::of(Attempt { arguments: &arguments, ..self.attempt }).evaluate(condition)
            }
        });
        result.clone()
    }
}

fn named(key: &str, entry: &str) -> String {
    format!("{key} {entry:?}")
}

fn path_entry(key: &str, globs: &[Anchored], path: &Path) -> Option<String> {
    globs.iter().find(|glob| glob.matches(path)).map(|glob| named(key, glob.glob.as_str()))
}

fn describe(part: &Part) -> (PartKind, String) {
    let (kind, text) = match part {
        Part::Whole => (PartKind::Other, "".into()),
        Part::Unreadable(why) => (PartKind::Unreadable, (*why).into()),
        Part::Command(command) | Part::Inert(command) => (PartKind::Command, command.text.as_str().into()),
        Part::Write { path, .. } => (PartKind::Write, path.to_string_lossy()),
        Part::Read(path) => (PartKind::Read, path.to_string_lossy()),
        Part::Operand { path, .. } => (PartKind::Operand, path.to_string_lossy()),
        Part::Search(tree) => (PartKind::Search, tree.folder.to_string_lossy()),
    };
    (kind, format!("{:.MAX_SHOWN$}", redact(&text)))
}
