//! The limits on JSON that is read whole, and not only passed on. Its tree is up to eighty times the size of its text,
//! and is built by recursion.

use serde::Deserialize;
use serde::de::DeserializeOwned;

const MAX_DEPTH: usize = 128;
pub(crate) const MAX_VALUES: usize = 200_000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is not valid JSON: {0}")]
    Invalid(String),
    #[error("it nests deeper than the limit of {MAX_DEPTH}")]
    TooDeep,
    #[error("it has more values than the limit of {MAX_VALUES}")]
    TooWide,
    #[error("it repeats the key {0}")]
    RepeatedKey(String),
}

/// Reads `text`, if it is within the limits. A lone surrogate reads as U+FFFD.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    parse_borrowed(&crate::json::well_formed(text))
}

/// Does the same for a value that borrows from `text`, in which a lone surrogate is an error.
pub fn parse_borrowed<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Error> {
    check(text.as_bytes())?;
    let mut reader = serde_json::Deserializer::from_str(text);
    reader.disable_recursion_limit();
    let invalid = |error: serde_json::Error| Error::Invalid(error.to_string());
    let value = T::deserialize(&mut reader).map_err(invalid)?;
    reader.end().map_err(invalid)?;
    Ok(value)
}

/// Checks the limits. In a text that is not valid, it covers at least the part before the fault.
fn check(mut rest: &[u8]) -> Result<(), Error> {
    let mut depth: usize = 0;
    let mut values = 0;
    while let Some((byte, after)) = rest.split_first() {
        rest = after;
        match byte {
            b'"' => rest = &rest[string_length(rest)..],
            b'{' | b'[' if depth == MAX_DEPTH => return Err(Error::TooDeep),
            b'{' | b'[' => {
                depth += 1;
                values += 1;
            }
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' => values += 1,
            _ => {}
        }
        if values > MAX_VALUES {
            return Err(Error::TooWide);
        }
    }
    Ok(())
}

/// How many bytes the rest of a string has, with its closing quote.
pub(crate) fn string_length(rest: &[u8]) -> usize {
    let mut end = 0;
    while let Some(found) = rest.get(end..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if rest[end + found] == b'"' {
            return end + found + 1;
        }
        end += found + 2;
    }
    rest.len()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn each_limit_is_exact_and_strings_count_for_nothing() {
        let read = |text: String| parse::<Value>(&text).map(drop);
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert_eq!([128, 129, 1 << 20].map(nested).map(read), [Ok(()), Err(Error::TooDeep), Err(Error::TooDeep)]);
        let wide = |values| format!("[{}0]", "0,".repeat(values - 1));
        assert_eq!([MAX_VALUES, MAX_VALUES + 1].map(wide).map(read), [Ok(()), Err(Error::TooWide)]);
        assert_eq!(read(format!(r#"["\\","\"{}"]"#, "[,".repeat(MAX_VALUES))), Ok(()));
    }
}
