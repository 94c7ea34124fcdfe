//! The id of a commit, a tree or a file's content.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, plain_text};

const SHA1_DIGITS: usize = 40;
const SHA256_DIGITS: usize = 64;

/// A full id in hex. It is checked however it is made, so git can never take one for an option or a name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ObjectId(String);

impl ObjectId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The first digits, which is how people name a commit.
    pub fn short(&self) -> &str {
        &self.0[..12]
    }

    /// The name that git has for the hash function that made this id.
    pub(crate) fn format(&self) -> &'static str {
        if self.0.len() == SHA256_DIGITS { "sha256" } else { "sha1" }
    }

    /// Reads an id that git printed.
    pub(crate) fn from_output(bytes: &[u8]) -> Result<Self> {
        let text = String::from_utf8_lossy(bytes);
        text.trim().parse().map_err(|error| Error::Failed(format!("could not read git's answer: {error}")))
    }
}

impl FromStr for ObjectId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let has_full_length = text.len() == SHA1_DIGITS || text.len() == SHA256_DIGITS;
        if !has_full_length || !text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            let shown = plain_text(text, 80);
            return Err(Error::Invalid(format!("{shown:?} is not a git object id: give all 40 or 64 hex digits")));
        }
        Ok(Self(text.to_ascii_lowercase()))
    }
}

impl TryFrom<String> for ObjectId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
