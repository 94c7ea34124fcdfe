//! Reads a server's `env_file`, which has lines of `NAME=value`.
//!
//! The values are mostly secrets, so each reaches the server as it is written and no error shows one. The dotenv crates
//! don't do that: they expand `$`, or end a quoted value at a quote inside it, as in `JSON="{"a":1}"`.

use std::collections::BTreeMap;
use std::path::Path;

use crate::values::{EnvName, EnvValue};
use crate::{ConfigError, text};

pub(crate) fn read(path: &Path) -> Result<BTreeMap<EnvName, EnvValue>, ConfigError> {
    let mut variables = BTreeMap::new();
    for (index, line) in text::read(path)?.lines().enumerate() {
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let Some((name, value)) = parse_line(line) else {
            return Err(ConfigError::whole(path, format!("line {} is not NAME=value on one line", index + 1)));
        };
        variables.insert(name, value);
    }
    Ok(variables)
}

fn parse_line(line: &str) -> Option<(EnvName, EnvValue)> {
    let assignment = line.strip_prefix("export ").unwrap_or(line);
    let (name, value) = assignment.split_once('=')?;
    let name = EnvName::try_from(name.trim().to_owned()).ok()?;
    Some((name, EnvValue(parse_value(value)?.to_owned())))
}

/// A quoted value ends at the quote before a comment, or else at the last. Any other ends at a comment.
/// An open quote gives `None`.
fn parse_value(text: &str) -> Option<&str> {
    for quote in ['"', '\''] {
        if let Some(rest) = text.trim().strip_prefix(quote) {
            for (at, _) in rest.match_indices(quote) {
                let after = &rest[at + 1..];
                if after.starts_with([' ', '\t']) && after.trim_start().starts_with('#') {
                    return Some(&rest[..at]);
                }
            }
            let (value, _) = rest.rsplit_once(quote)?;
            return Some(value);
        }
    }
    match text.split_once(" #") {
        Some((value, _comment)) => Some(value.trim()),
        None => Some(text.trim()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_reaches_the_server_as_it_is_written() {
        for (line, expected) in [
            ("A=pa$word${B}", "pa$word${B}"),
            ("export A = two words # a note", "two words"),
            ("A=a#b=c", "a#b=c"),
            ("A= # a note", ""),
            ("A='it's # mine' # a note", "it's # mine"),
            (r#"A="{"a":1}""#, r#"{"a":1}"#),
            (r#"A="x" # say "y""#, "x"),
            (r#"A="C:\new\""#, r"C:\new\"),
        ] {
            let (name, value) = parse_line(line).unwrap();
            assert_eq!(name.0, "A");
            assert_eq!(value.0, expected);
        }
    }

    #[test]
    fn a_bad_line_is_named_by_its_number_and_not_shown() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(".env");
        for line in ["hunter2", "=hunter2", "B=\"hunter2"] {
            std::fs::write(&path, format!("A=1\n\n{line}\n")).unwrap();
            let error = read(&path).err().unwrap().to_string();
            assert_eq!(error, format!("{}: line 3 is not NAME=value on one line", path.display()));
        }
    }
}
