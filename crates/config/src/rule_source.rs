//! Reads only the rules of a config, for a hook that finds no daemon.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use toml::de::{DeTable, Deserializer};
use towline_gate::{Rule, Rules};

use crate::expand::{self, Lookup};
use crate::presets::{self, Preset};
use crate::problem::Fault;
use crate::{ConfigError, environment, text, usual_path};

/// Where a daemon's rules are.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct RuleSource {
    /// By default this is the user's config, if there is one.
    pub file: Option<PathBuf>,
    /// What the daemon found in the variables that the rules name. The hook's own environment may differ.
    pub variables: BTreeMap<String, Option<String>>,
}

const RULE_KEYS: [&str; 2] = ["preset", "rules"];

#[derive(Deserialize)]
struct OnlyRules {
    #[serde(default)]
    rules: Vec<Rule>,
    preset: Option<Preset>,
}

impl RuleSource {
    /// `text` is that of `file`, and has been read as a config already.
    pub(crate) fn of(file: Option<PathBuf>, text: &str, variable: Lookup) -> Self {
        let variables = RefCell::new(BTreeMap::new());
        let recording_lookup = |name: &str| {
            variables.borrow_mut().insert(name.to_owned(), variable(name));
            variable(name)
        };
        if let Ok(table) = DeTable::parse(text) {
            for value in RULE_KEYS.iter().filter_map(|key| table.get_ref().get(*key)) {
                expand::look_up_all(value.get_ref(), &recording_lookup);
            }
        }
        Self { file, variables: variables.into_inner() }
    }

    /// The config's other variables need not be set.
    pub fn load(self) -> Result<Rules, ConfigError> {
        let Some(path) = self.file.or_else(|| usual_path().filter(|path| path.exists())) else {
            return Ok(Rules::default());
        };
        let text = text::read(&path)?;
        let variable = |name: &str| self.variables.get(name).cloned().unwrap_or_else(|| environment(name));
        read_rules(&text, &variable).map_err(|fault| fault.in_file(&path, &text))
    }
}

fn read_rules(text: &str, variable: Lookup) -> Result<Rules, Fault> {
    let mut table = DeTable::parse(text)?;
    let all = std::mem::take(table.get_mut());
    *table.get_mut() = all.into_iter().filter(|(key, _)| RULE_KEYS.contains(&key.get_ref().as_ref())).collect();
    expand::all_strings(table.get_mut(), variable)?;
    let OnlyRules { rules, preset } = OnlyRules::deserialize(Deserializer::from(table))?;
    Ok(presets::combine(rules, preset))
}
