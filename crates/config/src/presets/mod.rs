//! The built-in rules that the key `preset` names.

use serde::Deserialize;
use towline_gate::{Rule, Rules};

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preset {
    Coding,
}

#[derive(Deserialize)]
struct PresetFile {
    rules: Vec<Rule>,
}

impl Preset {
    pub const ALL: [Self; 1] = [Self::Coding];

    pub fn name(self) -> &'static str {
        match self {
            Self::Coding => "coding",
        }
    }

    /// Its rules, as a person would write them in a config.
    pub fn text(self) -> &'static str {
        match self {
            Self::Coding => include_str!("coding.toml"),
        }
    }

    fn load(self) -> towline_gate::Preset {
        let file: PresetFile = toml::from_str(self.text()).expect("the tests load every preset");
        towline_gate::Preset { name: self.name(), rules: file.rules }
    }
}

/// Puts the preset's rules after the operator's own.
pub(crate) fn combine(own: Vec<Rule>, preset: Option<Preset>) -> Rules {
    Rules::new(own, preset.map(Preset::load))
}

#[cfg(test)]
mod tests;
