//! The table `[activity]`.

use serde::Deserialize;

use crate::values::{Size, Time};

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Activity {
    /// Whether actions are recorded. With `false`, the records that exist can still be read until they are too old.
    enabled: bool,
    /// Whether a record holds its action's arguments. With `false`, it also leaves out the text of a server's error, which
    /// often repeats them.
    arguments: bool,
    /// How long records are kept.
    keep_for: Time,
    /// How large the records may be together, after compression. The oldest are deleted first.
    keep_size: Size,
}

impl Default for Activity {
    fn default() -> Self {
        Self { enabled: true, arguments: true, keep_for: Time::days(30), keep_size: Size::gibibytes(1) }
    }
}

impl Activity {
    /// The secrets to mask are filled in once the whole config is known.
    pub(crate) fn into_settings(self) -> towline_activity::Settings {
        towline_activity::Settings {
            enabled: self.enabled,
            arguments: self.arguments,
            keep_for: self.keep_for.0,
            keep_bytes: self.keep_size.0,
            secrets: Default::default(),
        }
    }
}
