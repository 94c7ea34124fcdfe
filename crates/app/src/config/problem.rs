//! A fault in the config, shown with its file and line.

use std::fmt::Display;
use std::ops::Range;
use std::path::Path;

/// The most characters of a line that are shown.
const WIDTH: usize = 160;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

impl ConfigError {
    pub(super) fn whole(path: &Path, problem: impl Display) -> Self {
        Self(format!("{}: {problem}", path.display()))
    }

    /// The place and the fault, without the line, which may hold a secret.
    pub(super) fn headline(&self) -> &str {
        self.0.lines().next().unwrap_or_default()
    }

    pub(super) fn at(path: &Path, text: &str, span: Option<Range<usize>>, problem: &str) -> Self {
        let problem = problem.replace("unknown field", "unknown key").replace("missing field", "missing key");
        let problem = ["usize", "u32"]
            .iter()
            .fold(problem, |text, kind| text.replace(&format!("a nonzero {kind}"), "a number above zero"));
        // A value may be a secret, and the headline goes to the log.
        let problem = match problem.split_once(" string \"").zip(problem.rsplit_once("\", expected ")) {
            Some(((fault, _), (_, expected))) => format!("{fault} string, expected {expected}"),
            None => problem,
        };
        let Some(span) = span else { return Self::whole(path, problem) };
        let (before, after) = text.split_at(text.floor_char_boundary(span.start));
        let lead = before.rsplit('\n').next().unwrap_or_default();
        let rest = after.split(['\r', '\n']).next().unwrap_or_default();
        let (number, column) = (before.matches('\n').count() + 1, lead.chars().count());
        let skipped = column.saturating_sub(WIDTH / 2);
        let visible = |character: char| if character.is_control() { ' ' } else { character };
        let line: String = lead.chars().chain(rest.chars()).skip(skipped).take(WIDTH).map(visible).collect();
        let marks = "^".repeat(rest[..rest.floor_char_boundary(span.len())].chars().count().clamp(1, WIDTH / 2));
        let (margin, indent) = (" ".repeat(number.to_string().len()), " ".repeat(column - skipped));
        Self(format!(
            "{}:{number}:{}: {problem}\n {number} | {line}\n {margin} | {indent}{marks}",
            path.display(),
            column + 1
        ))
    }
}
