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
    let text = text::read(path)?.replace("\r\n", "\n").replace('\r', "\n");
    let mut lines = text.lines().enumerate();
    while let Some((index, line)) = lines.next() {
        let line = line.trim_start();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let Some((name, value)) = parse_assignment(line, lines.by_ref().map(|(_, line)| line)) else {
            let problem = format!("line {} is not NAME=value, or its quote is not closed", index + 1);
            return Err(ConfigError::whole(path, problem));
        };
        variables.insert(name, value);
    }
    Ok(variables)
}

/// Takes from `next_lines` only if `line` leaves a quote open.
fn parse_assignment<'a>(line: &str, next_lines: impl Iterator<Item = &'a str>) -> Option<(EnvName, EnvValue)> {
    let assignment = line.strip_prefix("export ").or(line.strip_prefix("export\t")).unwrap_or(line);
    let (name, text) = assignment.split_once('=')?;
    let name = EnvName::try_from(name.trim().to_owned()).ok()?;
    let value = match parse_value(text) {
        Some(value) => value.to_owned(),
        None => parse_long_value(text.trim_start(), next_lines)?,
    };
    Some((name, EnvValue(value)))
}

/// Reads a value whose quote opens `start`. Only a comment may follow the closing quote, so that a forgotten quote
/// does not swallow the lines up to the next quoted value.
fn parse_long_value<'a>(start: &str, next_lines: impl Iterator<Item = &'a str>) -> Option<String> {
    let quote = start.chars().next()?;
    let mut value = start[1..].to_owned();
    for line in next_lines {
        value.push('\n');
        let Some((at, _)) = line.match_indices(quote).find(|(at, _)| !line[..*at].ends_with('\\')) else {
            value.push_str(line);
            continue;
        };
        let after = &line[at + 1..];
        let is_comment = after.starts_with([' ', '\t']) && after.trim_start().starts_with('#');
        if !is_comment && !after.trim().is_empty() {
            return None;
        }
        value.push_str(&line[..at]);
        return Some(value);
    }
    None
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
    let comment = [" #", "\t#"].iter().filter_map(|start| text.find(start)).min();
    Some(text[..comment.unwrap_or(text.len())].trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_reaches_the_server_as_it_is_written() {
        for (line, expected) in [
            ("A=pa$word${B}", "pa$word${B}"),
            ("export A = two words # a note", "two words"),
            ("export\tA=tabs\t# a note # and more", "tabs"),
            ("A=a#b=c", "a#b=c"),
            ("A= # a note", ""),
            ("A='it's # mine' # a note", "it's # mine"),
            (r#"A="{"a":1}""#, r#"{"a":1}"#),
            (r#"A="x" # say "y""#, "x"),
            (r#"A="C:\new\""#, r"C:\new\"),
        ] {
            let (name, value) = parse_assignment(line, std::iter::empty()).unwrap();
            assert_eq!(name.0, "A");
            assert_eq!(value.0, expected);
        }
    }

    #[test]
    fn a_quoted_value_may_span_lines_whatever_ends_them() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(".env");
        let text = "\u{feff}A=\"dev\" # or \"prod\"\nB=\"one \n\n# two\nx=\" # a note\nC='{\n\"a\": 1}'\nD=4  \n";
        for ending in ["\n", "\r\n", "\r"] {
            std::fs::write(&path, text.replace('\n', ending)).unwrap();
            let values: Vec<_> = read(&path).unwrap().into_values().map(|value| value.0).collect();
            assert_eq!(values, ["dev", "one \n\n# two\nx=", "{\n\"a\": 1}", "4"]);
        }
    }

    #[test]
    fn a_bad_line_is_named_by_its_number_and_not_shown() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(".env");
        for line in ["hunter2", "=hunter2", "B=\"hunter2", "B=\"hunter2\nC=\"x\""] {
            std::fs::write(&path, format!("A=1\n\n{line}\n")).unwrap();
            let error = read(&path).err().unwrap().to_string();
            assert_eq!(error, format!("{}: line 3 is not NAME=value, or its quote is not closed", path.display()));
        }
    }
}
