//! Makes a plan's new bytes from its old bytes, with no I/O. What a caller wrote never becomes a signal, a section or an
//! answer.

use std::path::Path;

use crate::encoding::{self, Decoded, Insertion};
use crate::parse::{ANSWER, SIGNAL_LENGTH, candidates, parse_text};
use crate::{Catalogue, Code, Error, Plan, Signal, parse};

const MAX_TITLE: usize = 200;
const MAX_TEXT: usize = 32 << 10;

/// Who wrote a line, and when.
pub struct Author<'a> {
    pub role: &'a str,
    pub time: &'a str,
}

impl Author<'_> {
    fn sign(&self, text: &str) -> String {
        let role = sanitize(self.role).replace('|', "/");
        format!("{} | {role:.100} | {}", sanitize(text), self.time)
    }
}

/// Returns `text` on one line, with nothing that is a signal or that could hide the signals after it.
fn sanitize(text: &str) -> String {
    let is_gap = |character: char| character.is_whitespace() || character.is_control();
    let words: Vec<&str> = text.split(is_gap).filter(|word| !word.is_empty()).collect();
    let mut text = words.join(" ").replace("<!--", "<! --");
    for (at, code) in candidates(&text) {
        text.replace_range(at..at + SIGNAL_LENGTH, &format!("({code})"));
    }
    let backticks_pair_up =
        text.matches('`').count().is_multiple_of(2) && !text.contains("``") && !text.contains("\\`");
    if backticks_pair_up { text } else { text.replace('`', "'") }
}

fn require(what: &str, text: &str, limit: usize) -> Result<(), Error> {
    if text.len() > limit || sanitize(text).is_empty() {
        return Err(Error::Invalid(format!("{what} is needed, of at most {limit} bytes")));
    }
    Ok(())
}

/// Returns the file's name and the text of a new plan.
pub fn new_plan(number: u64, title: &str, goal: &str) -> Result<(String, String), Error> {
    require("a title", title, MAX_TITLE)?;
    if goal.len() > MAX_TEXT {
        return Err(Error::Invalid(format!("a goal is at most {MAX_TEXT} bytes")));
    }
    let mut text = format!("# PRP-{number:03}: {}\n\n", sanitize(title));
    let goal = sanitize(goal);
    if !goal.is_empty() {
        text += &format!("> {goal}\n\n");
    }
    text += "## progress\n";
    Ok((file_name(number, title), text))
}

fn file_name(number: u64, title: &str) -> String {
    let title = title.to_lowercase();
    let words: Vec<&str> =
        title.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let stem = format!("PRP-{number:03}-{:.50}", words.join("-"));
    format!("{}.md", stem.trim_end_matches('-'))
}

/// Adds a progress line after the last one.
pub fn add_progress(
    bytes: &[u8],
    catalogue: &Catalogue,
    code: Code,
    text: &str,
    author: &Author,
) -> Result<Vec<u8>, Error> {
    catalogue.require(code).map_err(Error::Invalid)?;
    require("a progress line's text", text, MAX_TEXT)?;
    let decoded = encoding::decode(bytes)?;
    let editor = Editor::new(bytes, &decoded, catalogue);
    let insertion = editor.place_progress(format!("[{code}] {}", author.sign(text)));
    editor.apply(&[insertion], Some(code))
}

/// Puts an answer under each signal that has one of these marks, and so resolves it. Returns `None` when the plan has
/// this answer already.
pub fn add_answer(
    bytes: &[u8],
    catalogue: &Catalogue,
    marks: &[&str],
    text: &str,
    author: &Author,
) -> Result<Option<Vec<u8>>, Error> {
    let decoded = encoding::decode(bytes)?;
    let editor = Editor::new(bytes, &decoded, catalogue);
    let signed = author.sign(text);
    let mut found_signal = false;
    let mut insertions = Vec::new();
    for (mark, signal) in editor.plan.marked() {
        if !marks.contains(&mark.as_str()) {
            continue;
        }
        found_signal = true;
        let is_given = editor.answers_under(signal.line).any(|answer| answer.ends_with(author.time));
        if !is_given {
            insertions.push(editor.place_answer(signal, &signed));
        }
    }
    if !found_signal {
        return Err(Error::Conflict("the signal's line is gone".into()));
    }
    if insertions.is_empty() {
        return Ok(None);
    }
    editor.apply(&insertions, None).map(Some)
}

/// A plan that is being edited. Lines are counted from 1, so a line's number is also the index of the next line.
struct Editor<'a> {
    bytes: &'a [u8],
    encoding: &'static encoding_rs::Encoding,
    catalogue: &'a Catalogue,
    lines: Vec<&'a str>,
    plan: Plan,
}

/// The lines of a plan's last section about progress.
struct ProgressSection {
    heading_line: usize,
    /// Blank lines and rules at the section's end don't count.
    last_line: usize,
}

impl<'a> Editor<'a> {
    fn new(bytes: &'a [u8], decoded: &'a Decoded, catalogue: &'a Catalogue) -> Self {
        Self {
            bytes,
            encoding: decoded.encoding,
            catalogue,
            lines: decoded.text.lines().collect(),
            plan: parse_text(Path::new(""), decoded, catalogue),
        }
    }

    fn lines_after(&self, line: usize) -> impl Iterator<Item = &str> {
        self.lines.iter().copied().skip(line)
    }

    fn answers_under(&self, line: usize) -> impl Iterator<Item = &str> {
        self.lines_after(line).take_while(|text| text.trim_start().starts_with(ANSWER))
    }

    /// Returns the line of the last answer under `line`, or `line` itself if it has none.
    fn end_of_answers(&self, line: usize) -> usize {
        line + self.answers_under(line).count()
    }

    fn place_answer(&self, signal: &Signal, signed: &str) -> Insertion {
        let line = self.lines[signal.line - 1];
        let indent = &line[..line.len() - line.trim_start().len()];
        let text = format!("{indent}  {ANSWER}{}: {signed}", signal.code);
        Insertion { after_line: self.end_of_answers(signal.line), text }
    }

    /// Finds where `line` must go to be the latest progress line. A plan with no place for it gets a new section.
    fn place_progress(&self, line: String) -> Insertion {
        let progress_end = self.end_of_progress();
        if let Some(section) = self.progress_section()
            && progress_end.is_none_or(|end| end < section.heading_line)
        {
            let is_empty = section.last_line == section.heading_line;
            let text = if is_empty { line } else { format!("\n{line}") };
            return Insertion { after_line: section.last_line, text };
        }
        if let Some(end) = progress_end {
            return Insertion { after_line: end, text: line };
        }
        let ends_with_gap = self.lines.last().is_none_or(|last| last.trim().is_empty());
        let gap = if ends_with_gap { "" } else { "\n" };
        Insertion { after_line: self.lines.len(), text: format!("{gap}## progress\n{line}") }
    }

    /// Returns where the last progress line ends, with the answers and the indented lines under it.
    fn end_of_progress(&self) -> Option<usize> {
        let last = self.plan.progress.last()?;
        let end = self.end_of_answers(last.line);
        let indented =
            self.lines_after(end).take_while(|line| line.starts_with([' ', '\t']) && !line.trim().is_empty());
        Some(end + indented.count())
    }

    fn progress_section(&self) -> Option<ProgressSection> {
        let sections = &self.plan.sections;
        let index = sections.iter().rposition(|section| mentions_progress(&section.title))?;
        let end = match sections.get(index + 1) {
            Some(next) => next.line - 1,
            None => self.lines.len(),
        };
        let last_content = self.lines[..end].iter().rposition(|line| !line.trim_matches([' ', '\t', '-']).is_empty());
        let last_line = last_content.map_or(end, |index| index + 1);
        Some(ProgressSection { heading_line: sections[index].line, last_line })
    }

    /// Returns the bytes with `insertions`, and checks them by reading: no signal may be lost, and only `added` gained.
    fn apply(&self, insertions: &[Insertion], added: Option<Code>) -> Result<Vec<u8>, Error> {
        let edited = encoding::insert(self.bytes, self.encoding, insertions);
        if edited.len() as u64 > crate::MAX_FILE {
            return Err(Error::Conflict("it would be larger than 8 MiB; split it".into()));
        }
        let mut expected = signal_codes(&self.plan);
        expected.extend(added);
        expected.sort_unstable();
        let mut found = signal_codes(&parse(Path::new(""), &edited, self.catalogue));
        found.sort_unstable();
        if found != expected {
            let causes = "a code block or a comment is left open, or a link has the signal's name";
            return Err(Error::Conflict(format!(
                "the line would not be read as it is meant, because {causes}; mend that first"
            )));
        }
        Ok(edited)
    }
}

fn mentions_progress(title: &str) -> bool {
    title.split(|character: char| !character.is_alphabetic()).any(|word| word.eq_ignore_ascii_case("progress"))
}

fn signal_codes(plan: &Plan) -> Vec<Code> {
    plan.signals.iter().map(|signal| signal.code).collect()
}
