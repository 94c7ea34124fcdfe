//! The values of a held run's variables, which are where people are told to put secrets.

use serde_json::value::RawValue;
use towline_wire::{Object, json};

use super::Approval;

/// The raw JSON that stands for each value.
const MASK: &str = r#""***""#;

/// Replaces each variable's value in a run's raw arguments by what `value` makes of its name and its raw value.
fn with_values<'a>(arguments: &'a RawValue, value: impl Fn(&str, &'a str) -> &'a str) -> Box<RawValue> {
    let arguments = Object::or_empty(arguments.get());
    let env = json::object(arguments.child("env").iter().map(|(name, raw)| (name.clone(), value(&name, raw))));
    // An edit of valid JSON is valid.
    RawValue::from_string(arguments.edit().set("env", env).finish()).unwrap_or_default()
}

pub(super) fn masked(arguments: &RawValue) -> Box<RawValue> {
    with_values(arguments, |_, _| MASK)
}

impl Approval {
    /// Takes out what only those who may decide it may see.
    pub fn mask_secrets(&mut self) {
        if self.action.may_hold_secrets() {
            self.arguments = masked(&self.arguments);
            self.final_arguments = self.final_arguments.as_deref().map(masked);
        }
    }

    /// Puts its values back into a run's edited arguments, where those were made from an event and still have the mask.
    pub fn unmask(&self, edited: &RawValue) -> Box<RawValue> {
        let env = Object::or_empty(self.effective_arguments()).child("env");
        with_values(edited, |name, raw| if raw == MASK { env.get(name).unwrap_or(raw) } else { raw })
    }
}
