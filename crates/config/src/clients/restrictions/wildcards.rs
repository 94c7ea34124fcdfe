//! The clients' patterns, in which `*` stands for any text and nothing else is special.

use std::collections::BTreeSet;

/// Returns the patterns for what may follow `start` in a text that matches `pattern`.
pub(super) fn after<'a>(pattern: &'a str, start: &str) -> BTreeSet<&'a str> {
    let mut rests = BTreeSet::from([pattern]);
    for character in start.chars() {
        let mut next = BTreeSet::new();
        for rest in rests {
            if rest.starts_with('*') {
                next.insert(rest);
            }
            if let Some(shorter) = rest.trim_start_matches('*').strip_prefix(character) {
                next.insert(shorter);
            }
        }
        rests = next;
    }
    rests
}

pub(super) fn matches(pattern: &str, text: &str) -> bool {
    after(pattern, text).iter().any(|rest| rest.trim_start_matches('*').is_empty())
}

/// Writes the pattern as one of Towline's globs.
pub(super) fn glob(pattern: &str) -> String {
    let mut glob = String::new();
    for character in pattern.chars() {
        match character {
            '*' if glob.ends_with('*') => {}
            '*' => glob.push('*'),
            '\\' => glob.push_str("\\\\"),
            _ => glob.push_str(&globset::escape(&character.to_string())),
        }
    }
    glob
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_may_cover_the_end_of_the_start_and_go_on_into_the_rest() {
        assert_eq!(Vec::from_iter(after("a_b_del*", "a_b_")), ["del*"]);
        assert_eq!(Vec::from_iter(after("a_*_del", "a_b_")), ["*_del", "del"]);
        assert!(after("a_c_*", "a_b_").is_empty());
        assert!(matches("https://*.net/*", "https://a.net/") && !matches("https://*.net/*", "https://a.org/"));
        assert_eq!(glob("a?**"), "a[?]*");
    }
}
