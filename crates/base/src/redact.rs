//! Takes agents' tokens out of text that others will read. They have a prefix of their own, so none need be known.

use std::borrow::Cow;

/// This is rare in any other text, so that nothing else is masked or held back for it.
pub const AGENT_TOKEN_PREFIX: &str = "~tl~";
/// A token has this many characters after its prefix.
const LENGTH: usize = 43;

fn token_characters(text: &str) -> usize {
    text.bytes().take(LENGTH).take_while(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte)).count()
}

/// Puts a `*` in place of each character of an agent's token. JSON stays valid.
pub fn redact(text: &str) -> Cow<'_, str> {
    let mut redacted = Cow::Borrowed(text);
    for (at, _) in text.match_indices(AGENT_TOKEN_PREFIX) {
        let length = AGENT_TOKEN_PREFIX.len() + LENGTH;
        if token_characters(&text[at + AGENT_TOKEN_PREFIX.len()..]) == LENGTH {
            redacted.to_mut().replace_range(at..at + length, &"*".repeat(length));
        }
    }
    redacted
}

/// Whether more text could make a token of the end of `text`.
pub fn may_end_in_token(text: &str) -> bool {
    let tail = &text[text.ceil_char_boundary(text.len().saturating_sub(AGENT_TOKEN_PREFIX.len() + LENGTH - 1))..];
    // A prefix that is not whole is no secret, but the rest of its token would not be recognised without it.
    tail.char_indices().any(|(at, _)| match tail[at..].strip_prefix(AGENT_TOKEN_PREFIX) {
        Some(rest) => token_characters(rest) == rest.len(),
        None => AGENT_TOKEN_PREFIX.starts_with(&tail[at..]),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_token_is_taken_out_and_every_start_of_one_is_noticed() {
        let token = format!("{AGENT_TOKEN_PREFIX}{}-_0", "aZ".repeat(20));
        assert_eq!(redact(&format!("é{token}. ~tl~x")), format!("é{}. ~tl~x", "*".repeat(token.len())));
        assert!((1..token.len()).all(|length| may_end_in_token(&format!("é {}", &token[..length]))));
        assert!(!may_end_in_token("~tl~x é"));
    }
}
