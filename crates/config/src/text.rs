//! Reads one of the files that make up the config.

use std::path::Path;

use towline_base::text::TextError;

use crate::ConfigError;

/// A config is a few hundred lines, so a file with more than this was named by mistake.
const MAX_BYTES: u64 = 8 << 20;

pub(crate) fn read(path: &Path) -> Result<String, ConfigError> {
    towline_base::text::read(path, MAX_BYTES).map_err(|error| match &error {
        TextError::Io(_) => ConfigError::whole(path, error),
        TextError::TooLarge { .. } => ConfigError::whole(path, format_args!("{error}, so it is hardly a config")),
        TextError::Encoding { text, at } => ConfigError::at(path, text, Some(*at..*at), &error.to_string()),
    })
}
