//! Finds the secrets that Towline knows of in a text.

use std::borrow::Cow;
use std::sync::{LazyLock, OnceLock};

use regex::{NoExpand, Regex, RegexBuilder};
use towline_wire::json;

/// This stands in a record where a secret, or a value that is never kept, was.
pub const MASK: &str = "***";

/// The tokens of Towline's keys and agents, and those of some services whose tokens are easy to tell from other text.
const TOKENS: [&str; 7] = [
    r"tl_[A-Za-z0-9_-]{43}",
    r"~tl~[A-Za-z0-9_-]{43}",
    r"gh[pousr]_[A-Za-z0-9]{36,}",
    r"github_pat_[A-Za-z0-9_]{40,}",
    r"sk-(?:ant|proj)-[A-Za-z0-9_-]{40,}",
    r"xox[abp]-[A-Za-z0-9-]{20,}",
    r"eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]+",
];

/// Finds the end of a JSON key that calls its value a secret.
static SECRET_KEY: LazyLock<Regex> = LazyLock::new(|| {
    let words = "password|passwd|passphrase|secret|token|authorization|cookie|credentials?|(?:api|access|private|secret)[_-]?key";
    Regex::new(&format!(r#"(?i-u)(?:{words})"\s*:"#)).expect("the pattern is valid")
});

/// Whether raw JSON has a key such as `"db_password":`.
pub(crate) fn names_secret(raw: &str) -> bool {
    SECRET_KEY.is_match(raw)
}

#[derive(Clone)]
pub struct Secrets {
    pattern: String,
    /// This is compiled at its first use, since most commands that read the config record nothing.
    regex: OnceLock<Regex>,
}

impl Secrets {
    /// Finds these values, besides tokens of a well-known form.
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let mut spellings = Vec::new();
        for value in values.into_iter().filter(|value| !value.is_empty()) {
            spellings.push(json_spelling(&value));
            spellings.push(value);
        }
        // The first that matches counts, so a secret must come before one that it starts with.
        spellings.sort_by(|one, other| other.len().cmp(&one.len()).then(one.cmp(other)));
        spellings.dedup();
        let mut patterns: Vec<_> = spellings.iter().map(|spelling| regex::escape(spelling)).collect();
        patterns.extend(TOKENS.map(String::from));
        Self { pattern: patterns.join("|"), regex: OnceLock::new() }
    }

    fn regex(&self) -> &Regex {
        let compile = || RegexBuilder::new(&self.pattern).size_limit(usize::MAX).build();
        self.regex.get_or_init(|| compile().expect("escaped text is a valid pattern"))
    }

    pub(crate) fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.regex().replace_all(text, NoExpand(MASK))
    }

    /// Whether raw JSON holds a secret, or has an escape that could hide one.
    pub(crate) fn may_be_in(&self, raw: &str) -> bool {
        self.regex().is_match(raw)
            || names_secret(raw)
            || (raw.contains('\\') && (raw.contains("\\u") || raw.contains("\\/")))
    }
}

impl Default for Secrets {
    fn default() -> Self {
        Self::new([])
    }
}

/// Returns `text` as it stands inside a JSON string.
pub(crate) fn json_spelling(text: &str) -> String {
    let quoted = json::quote(text);
    quoted[1..quoted.len() - 1].to_owned()
}
