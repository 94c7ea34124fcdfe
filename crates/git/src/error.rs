//! The crate's error, and how text from git or a remote is made fit to show.

use std::io;
use std::path::Path;

/// Each text names the cause and the way out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The input is bad.
    #[error("{0}")]
    Invalid(String),
    /// It can't be done in this state, and nothing changed.
    #[error("{0}")]
    Conflict(String),
    /// Git is missing or too old, the disk is full, or something else went wrong.
    #[error("{0}")]
    Failed(String),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

pub(crate) const DISK_IS_FULL: &str = "the disk is full: free some space, and try again";

/// Adds to an I/O error what was being done, and to which path.
pub(crate) trait Context<T> {
    fn context(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn context(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|error| {
            let what = format!("could not {verb} {}", path.display());
            match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                    Error::Failed(format!("{DISK_IS_FULL} ({what})"))
                }
                _ => Error::Failed(format!("{what}: {error}")),
            }
        })
    }
}

/// Removes control characters other than newlines and tabs, and cuts the text to about `limit` bytes.
pub(crate) fn plain_text(text: &str, limit: usize) -> String {
    let mut plain = String::new();
    for character in text.trim().chars() {
        if plain.len() >= limit {
            plain.push_str(" ...");
            break;
        }
        if !character.is_control() || character == '\n' || character == '\t' {
            plain.push(character);
        }
    }
    plain
}

/// Removes the user name and password from every URL in the text.
pub(crate) fn without_credentials(text: &str) -> String {
    let mut result = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("://") {
        result.push_str(before);
        result.push_str("://");
        let host_end = after.find(|character: char| character == '/' || character.is_whitespace());
        let authority = &after[..host_end.unwrap_or(after.len())];
        rest = match authority.rfind('@') {
            Some(at) => &after[at + 1..],
            None => after,
        };
    }
    result.push_str(rest);
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_url_loses_its_credentials_and_nothing_else() {
        let text = "see https://me:p@ss@host/a@b and 'http://token@other' or ssh://host me@example.org";
        assert_eq!(without_credentials(text), "see https://host/a@b and 'http://other' or ssh://host me@example.org");
    }
}
