//! The parts of one line.

use crate::{Code, FileLine, ProgressEntry};

/// This begins the line that a person's answer puts under a signal, before its code and a colon.
pub(crate) const ANSWER: &str = "Answer to ";
/// A signal such as `[bb]` has this many bytes.
pub(crate) const SIGNAL_LENGTH: usize = 4;
const MAX_TEXT: usize = 1000;
const TAB_WIDTH: usize = 4;
/// Scripts from this character on put no space between words.
const FIRST_UNSPACED_SCRIPT: char = '\u{2e80}';

/// Trims `text`, and cuts it to the length that a plan keeps.
pub(super) fn clip(text: &str) -> String {
    let text = text.trim();
    text[..text.floor_char_boundary(MAX_TEXT)].into()
}

pub(super) struct Line<'a> {
    /// Lines are counted from 1.
    pub(super) number: usize,
    pub(super) whole: &'a str,
    /// The line starts at this byte of the plan's text.
    start: usize,
    pub(super) indent: usize,
    pub(super) has_bullet: bool,
    /// If it has a checkbox, this says whether that is ticked.
    pub(super) ticked: Option<bool>,
    /// This is what follows the indent, the bullet and the checkbox.
    pub(super) text: &'a str,
}

impl<'a> Line<'a> {
    pub(super) fn new(whole: &'a str, start: usize, number: usize) -> Self {
        let text = whole.trim_start();
        let spaces = &whole[..whole.len() - text.len()];
        let indent = spaces.chars().map(|space| if space == '\t' { TAB_WIDTH } else { 1 }).sum();
        let mut line = Self { number, whole, start, indent, has_bullet: false, ticked: None, text };
        if let Some(item) = strip_bullet(text) {
            line.has_bullet = true;
            line.text = item;
            if let Some((ticked, rest)) = strip_checkbox(item) {
                line.ticked = Some(ticked);
                line.text = rest;
            }
        }
        line
    }

    /// Returns the byte of the plan's text at which the line's indent ends.
    pub(super) fn content_start(&self) -> usize {
        self.start + self.whole.len() - self.whole.trim_start().len()
    }

    /// Returns the byte of the plan's text at which [`Self::text`] starts.
    pub(super) fn text_start(&self) -> usize {
        self.start + self.whole.len() - self.text.len()
    }

    /// Returns the code and the text, if the line is an answer.
    pub(super) fn answer(&self) -> Option<(Code, &'a str)> {
        let (code, text) = self.text.strip_prefix(ANSWER)?.split_once(':')?;
        Some((Code::new(code.as_bytes())?, text))
    }

    /// Reads an item such as ``- `path` | comment``.
    pub(super) fn file(&self) -> Option<FileLine> {
        if !self.has_bullet {
            return None;
        }
        let (path, rest) = self.text.strip_prefix('`')?.split_once('`')?;
        let comment = rest.trim_start().strip_prefix('|')?;
        Some(FileLine { path: clip(path), comment: clip(comment), line: self.number })
    }

    /// Tells whether it reads as a link definition, which a parser reports only for the first with its label.
    pub(super) fn is_link_definition(&self) -> bool {
        let Some(target) = self.text.get(SIGNAL_LENGTH..).and_then(|rest| rest.strip_prefix(':')) else { return false };
        let target = target.trim();
        target.contains('/') && !target.contains(' ')
    }

    /// Reads a progress line, `[xx] comment | role | time`, whose signal stands at the byte `at` of its text. The role
    /// and the time may be missing or swapped.
    pub(super) fn progress(&self, code: Code, at: usize) -> ProgressEntry {
        let rest = &self.text[at + SIGNAL_LENGTH..];
        let rest = rest.trim_start_matches(['*', '_', ':']).trim_end().trim_end_matches('|');
        // The comment may hold a `|` itself, so the fields are split off from the end.
        let mut fields: Vec<&str> = rest.rsplitn(3, '|').collect();
        fields.reverse();
        let (role, time) = match fields[..] {
            [_, time, role] if is_time(time) && !is_time(role) => (Some(role), Some(time)),
            [_, role, time] => (Some(role), Some(time)),
            [_, time] if is_time(time) => (None, Some(time)),
            [_, role] => (Some(role), None),
            _ => (None, None),
        };
        ProgressEntry { code, comment: clip(fields[0]), role: role.map(clip), time: time.map(clip), line: self.number }
    }
}

fn is_time(field: &str) -> bool {
    field.trim_start().starts_with(|character: char| character.is_ascii_digit())
}

/// Returns what follows a bullet such as `-` or `1.`, if `text` starts with one.
fn strip_bullet(text: &str) -> Option<&str> {
    let after_number = text.trim_start_matches(|character: char| character.is_ascii_digit());
    let rest = if after_number.len() < text.len() {
        after_number.strip_prefix(['.', ')'])?
    } else {
        text.strip_prefix(['-', '*', '+', '•'])?
    };
    strip_space(rest)
}

/// If `item` starts with a checkbox, returns whether that is ticked, and what follows it.
fn strip_checkbox(item: &str) -> Option<(bool, &str)> {
    let (checkbox, rest) = item.split_at_checked(3)?;
    let ticked = match checkbox {
        "[ ]" => false,
        "[x]" | "[X]" => true,
        _ => return None,
    };
    // A signal may follow with no space between.
    if code_at(rest).is_some() {
        return Some((ticked, rest));
    }
    Some((ticked, strip_space(rest)?))
}

/// A bullet or a checkbox needs space or the end of the line after it. Returns what follows that.
fn strip_space(rest: &str) -> Option<&str> {
    if rest.is_empty() || rest.starts_with(char::is_whitespace) { Some(rest.trim_start()) } else { None }
}

/// Returns the code, if `text` starts with two letters in brackets.
pub(super) fn code_at(text: &str) -> Option<Code> {
    match text.as_bytes() {
        [b'[', first, second, b']', ..] => Code::new(&[*first, *second]),
        _ => None,
    }
}

/// Finds each pair of letters in brackets, with the byte at which it starts.
fn bracketed_codes(text: &str) -> impl Iterator<Item = (usize, Code)> {
    memchr::memchr_iter(b'[', text.as_bytes()).filter_map(|at| {
        let code = code_at(&text[at..])?;
        Some((at, code))
    })
}

/// Finds each pair of letters in brackets that is not escaped, an index or a wiki link, with the byte at which it starts.
pub(crate) fn candidates(text: &str) -> Vec<(usize, Code)> {
    let mut found = Vec::new();
    let mut previous_end = 0;
    for (at, code) in bracketed_codes(text) {
        // Signals may follow each other with nothing between.
        if at == previous_end || stands_alone(text, at) {
            found.push((at, code));
            previous_end = at + SIGNAL_LENGTH;
        }
    }
    found
}

fn stands_alone(text: &str, at: usize) -> bool {
    let before = text[..at].trim_end_matches('_').chars().next_back();
    match before {
        None => true,
        Some(']' | ')' | '\\') => false,
        Some('[') => !text[at + SIGNAL_LENGTH..].starts_with(']'),
        Some(character) => !character.is_alphanumeric() || character >= FIRST_UNSPACED_SCRIPT,
    }
}

/// Returns `text` with a space in the place of every two letters in brackets, be they a signal or not.
pub(crate) fn blank_out_signals(text: &str) -> String {
    let mut blanked = String::with_capacity(text.len());
    let mut copied = 0;
    for (at, _) in bracketed_codes(text) {
        blanked.push_str(&text[copied..at]);
        blanked.push(' ');
        copied = at + SIGNAL_LENGTH;
    }
    blanked + &text[copied..]
}
