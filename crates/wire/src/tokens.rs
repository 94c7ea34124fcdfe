//! Splits JSON into its brackets, strings and other values.

use crate::content;

/// What is left of a text that is known to be valid, and within the limits of [`content`].
pub(crate) struct Tokens<'a>(pub(crate) &'a str);

impl<'a> Tokens<'a> {
    /// Returns the next token, or `None` if that closes the enclosing array or object.
    pub(crate) fn next_inside(&mut self) -> Option<&'a str> {
        match self.next() {
            "]" | "}" | "" => None,
            token => Some(token),
        }
    }

    /// Returns the next token, which is empty at the end. Commas and colons are skipped.
    pub(crate) fn next(&mut self) -> &'a str {
        let rest = self.0.trim_start_matches([' ', '\t', '\n', '\r', ',', ':']);
        let length = match rest.as_bytes().first() {
            None => 0,
            Some(b'{' | b'}' | b'[' | b']') => 1,
            Some(b'"') => 1 + content::string_length(&rest.as_bytes()[1..]),
            Some(_) => rest.find([' ', '\t', '\n', '\r', ',', '}', ']']).unwrap_or(rest.len()),
        };
        let (token, rest) = rest.split_at(length);
        self.0 = rest;
        token
    }
}
