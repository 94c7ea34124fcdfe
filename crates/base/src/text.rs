//! Reads a file that a person wrote.

use std::io::{self, Read};
use std::path::Path;

#[derive(Debug, thiserror::Error)]
pub enum TextError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is larger than {} MiB", .limit >> 20)]
    TooLarge { limit: u64 },
    /// `text` is what could be read, and `at` is the place of its first bad character.
    #[error("this is not UTF-8; save the file as UTF-8")]
    Encoding { text: String, at: usize },
}

/// Reads a file of at most `limit` bytes. It is UTF-8, or UTF-16 with a byte-order mark.
pub fn read(path: &Path, limit: u64) -> Result<String, TextError> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(TextError::TooLarge { limit });
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    let is_bad = |character| character == '\0' || (is_malformed && character == char::REPLACEMENT_CHARACTER);
    match text.find(is_bad) {
        Some(at) => Err(TextError::Encoding { text: text.into_owned(), at }),
        None => Ok(text.into_owned()),
    }
}
