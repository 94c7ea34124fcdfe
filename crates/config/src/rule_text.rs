//! Writes the rules that are in force as TOML, for `towline policy show`.

use towline_gate::{Effect, PathGlob, Rule};

use crate::{Config, Preset};

impl Config {
    /// The operator's rules and then the preset's, each with its number.
    pub fn rules_as_text(&self) -> String {
        let mut sections = Vec::new();
        for (shown, rule) in self.gate.rules.iter() {
            sections.push(format!("# Rule {}\n{}", shown.number, rule_text(rule)));
        }
        match self.preset {
            Some(preset) => sections.push(preset.numbered_text()),
            None if sections.is_empty() => sections.push("# There are no rules, and there is no preset.\n".into()),
            None => {}
        }
        sections.join("\n")
    }
}

impl Preset {
    /// Each paragraph of a preset is one rule, with a comment above it.
    pub fn numbered_text(self) -> String {
        let mut sections = Vec::new();
        for (number, paragraph) in (1..).zip(self.text().split("\n\n")) {
            sections.push(format!("# Rule {number} of the preset {}\n{}\n", self.name(), paragraph.trim_end()));
        }
        sections.join("\n")
    }
}

fn rule_text(rule: &Rule) -> String {
    let globs = |globs: &[PathGlob]| globs.iter().map(|glob| glob.as_str().to_owned()).collect::<Vec<_>>();
    let mut lines = vec!["[[rules]]".to_owned()];
    if rule.on.as_str() != "*" || !rule.is_about_parts() {
        lines.push(format!("on = {}", toml::Value::from(rule.on.as_str())));
    }
    let commands = rule.commands.iter().map(ToString::to_string).collect();
    for (key, entries) in [("commands", commands), ("reads", globs(&rule.reads)), ("writes", globs(&rule.writes))] {
        if !entries.is_empty() {
            lines.push(format!("{key} = {}", toml::Value::from(entries)));
        }
    }
    if let Some(when) = &rule.when {
        lines.push(format!("when = {}", toml::Value::from(when.as_str())));
    }
    let then = match rule.then {
        Effect::Allow => "allow",
        Effect::Ask => "ask",
        Effect::Deny => "deny",
    };
    lines.push(format!("then = \"{then}\"\n"));
    lines.join("\n")
}
