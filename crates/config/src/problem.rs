//! A fault in the config, shown with its file and line.

use std::fmt::Display;
use std::ops::Range;
use std::path::Path;

/// The most characters of a line that are shown.
const WIDTH: usize = 160;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ConfigError {
    message: String,
    is_unset_variable: bool,
}

/// A fault in some TOML text, before it is known which file to blame.
#[derive(Debug)]
pub(crate) struct Fault {
    /// The bytes of the text that are at fault, if it has one place.
    pub(crate) span: Option<Range<usize>>,
    pub(crate) problem: String,
    pub(crate) is_unset_variable: bool,
}

impl Fault {
    pub(crate) fn new(span: Option<Range<usize>>, problem: impl Display) -> Self {
        Self { span, problem: problem.to_string(), is_unset_variable: false }
    }

    pub(crate) fn in_file(self, path: &Path, text: &str) -> ConfigError {
        let mut error = ConfigError::at(path, text, self.span, &self.problem);
        error.is_unset_variable = self.is_unset_variable;
        error
    }
}

impl From<toml::de::Error> for Fault {
    fn from(error: toml::de::Error) -> Self {
        Self::new(error.span(), error.message())
    }
}

impl ConfigError {
    /// Whether the config names a `${VAR}` that has no default and is not set.
    pub fn is_unset_variable(&self) -> bool {
        self.is_unset_variable
    }

    /// Makes an error about a file as a whole.
    pub(crate) fn whole(path: &Path, problem: impl Display) -> Self {
        Self { message: format!("{}: {problem}", path.display()), is_unset_variable: false }
    }

    /// Makes an error that quotes the line of `text` on which `span` starts.
    pub(crate) fn at(path: &Path, text: &str, span: Option<Range<usize>>, problem: &str) -> Self {
        let problem = without_value(&in_plain_words(problem));
        let Some(span) = span else { return Self::whole(path, problem) };
        let Excerpt { line_number, column, line, underline } = Excerpt::new(text, span);
        let margin = " ".repeat(line_number.to_string().len());
        let headline = format!("{}:{line_number}:{column}: {problem}", path.display());
        let message = format!("{headline}\n {line_number} | {line}\n {margin} | {underline}");
        Self { message, is_unset_variable: false }
    }

    /// Returns the place and the fault without the quoted line, which may hold a secret.
    pub fn headline(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }
}

/// Replaces serde's Rust terms by those of a config file.
fn in_plain_words(problem: &str) -> String {
    problem
        .replace("unknown field", "unknown key")
        .replace("missing field", "missing key")
        .replace("a nonzero usize", "a number above zero")
        .replace("a nonzero u32", "a number above zero")
}

/// Cuts out the string that serde quotes in its message. It may be a secret, and the headline goes to the log.
fn without_value(problem: &str) -> String {
    if let Some((fault, _)) = problem.split_once(" string \"")
        && let Some((_, expected)) = problem.rsplit_once("\", expected ")
    {
        return format!("{fault} string, expected {expected}");
    }
    problem.to_owned()
}

/// The part of a line around a fault. Lines and columns count from 1.
struct Excerpt {
    line_number: usize,
    column: usize,
    line: String,
    underline: String,
}

impl Excerpt {
    fn new(text: &str, span: Range<usize>) -> Self {
        let (before, after) = text.split_at(text.floor_char_boundary(span.start));
        let line_start = before.rsplit('\n').next().unwrap_or_default();
        let line_end = after.split(['\r', '\n']).next().unwrap_or_default();
        let offset = line_start.chars().count();

        // A long line is cut, so that the fault stays in view.
        let skipped = offset.saturating_sub(WIDTH / 2);
        let shown: String = line_start.chars().chain(line_end.chars()).skip(skipped).take(WIDTH).collect();

        let faulty = &line_end[..line_end.floor_char_boundary(span.len())];
        let indent = " ".repeat(offset - skipped);
        let marks = "^".repeat(faulty.chars().count().clamp(1, WIDTH / 2));
        Self {
            line_number: before.matches('\n').count() + 1,
            column: offset + 1,
            line: shown.replace(char::is_control, " "),
            underline: indent + &marks,
        }
    }
}
