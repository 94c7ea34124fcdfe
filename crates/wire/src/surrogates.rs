//! JSON allows half of a surrogate pair, such as `"\ud83d"`, and Rust's strings don't. JavaScript programs write one
//! whenever they cut a text inside an emoji. Towline reads it as U+FFFD, as Go and a browser's `TextEncoder` do.

use std::borrow::Cow;

/// How many bytes an escape such as `\ud83d` has.
const ESCAPE: usize = 6;

/// Returns `json` with `\ufffd` in place of each lone surrogate. No other byte changes or moves.
pub fn well_formed(json: &str) -> Cow<'_, str> {
    let mut mended = Cow::Borrowed(json);
    let mut at = 0;
    while let Some(found) = json.as_bytes().get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        match code_unit(json, at) {
            Some(0xd800..=0xdbff) if matches!(code_unit(json, at + ESCAPE), Some(0xdc00..=0xdfff)) => at += 2 * ESCAPE,
            Some(0xd800..=0xdfff) => {
                mended.to_mut().replace_range(at..at + ESCAPE, r"\ufffd");
                at += ESCAPE;
            }
            // This also steps over the second of two backslashes.
            _ => at += 2,
        }
    }
    mended
}

/// The value of the `\u` escape that starts at the byte `at`, if one does.
fn code_unit(json: &str, at: usize) -> Option<u16> {
    let digits = json.get(at..at + ESCAPE)?.strip_prefix(r"\u")?;
    u16::from_str_radix(digits, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lone_surrogate_is_replaced() {
        for (json, expected) in [
            (r#""a\ud83d""#, r#""a\ufffd""#),
            (r#""\uDE00\uD83D""#, r#""\ufffd\ufffd""#),
            (r#""\ud83d\ud83d\ude00\n""#, r#""\ufffd\ud83d\ude00\n""#),
            (r#"["\ud83d","\ude00"]"#, r#"["\ufffd","\ufffd"]"#),
            (r#""\\ud83d \\\ud83d""#, r#""\\ud83d \\\ufffd""#),
            (r#""\u00e9\é\ud8"#, r#""\u00e9\é\ud8"#),
            ("\\", "\\"),
        ] {
            assert_eq!(well_formed(json), expected);
        }
    }
}
