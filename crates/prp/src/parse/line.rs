//! The parts of one line.

use crate::{Code, Entry, FileLine};

/// Begins the line that a person's answer puts under a signal, before its code and a colon.
pub(crate) const ANSWER: &str = "Answer to ";
const MAX_TEXT: usize = 1000;

pub(super) fn cut(text: &str) -> String {
    let text = text.trim();
    text[..text.floor_char_boundary(MAX_TEXT)].into()
}

pub(super) struct Line<'a> {
    pub(super) indent: usize,
    pub(super) has_bullet: bool,
    /// Whether its box is ticked, if it has one.
    pub(super) ticked: Option<bool>,
    /// What follows those, to the end of the line.
    pub(super) text: &'a str,
}

/// What follows a marker, which needs space after it.
fn after_marker(rest: &str) -> Option<&str> {
    Some(rest.trim_start()).filter(|trimmed| trimmed.len() < rest.len() || rest.is_empty())
}

impl<'a> Line<'a> {
    pub(super) fn new(whole: &'a str) -> Self {
        let text = whole.trim_start();
        let indent = whole[..whole.len() - text.len()].chars().map(|space| if space == '\t' { 4 } else { 1 }).sum();
        let unnumbered = text.trim_start_matches(|it: char| it.is_ascii_digit());
        let marks: &[char] = if unnumbered.len() < text.len() { &['.', ')'] } else { &['-', '*', '+', '•'] };
        let Some(item) = unnumbered.strip_prefix(marks).and_then(after_marker) else {
            return Self { indent, has_bullet: false, ticked: None, text };
        };
        let boxed = [("[ ]", false), ("[x]", true), ("[X]", true)].into_iter().find_map(|(mark, ticked)| {
            let rest = item.strip_prefix(mark)?;
            Some((ticked, after_marker(rest).or(code_at(rest).map(|_| rest))?))
        });
        Self { indent, has_bullet: true, ticked: boxed.map(|it| it.0), text: boxed.map_or(item, |it| it.1) }
    }

    /// The code and the text of an answer.
    pub(super) fn answer(&self) -> Option<(Code, &'a str)> {
        let (code, text) = self.text.strip_prefix(ANSWER)?.split_once(':')?;
        Some((Code::new(code.as_bytes())?, text))
    }

    pub(super) fn file(&self, line: usize) -> Option<FileLine> {
        let (path, rest) = self.text.strip_prefix('`').filter(|_| self.has_bullet)?.split_once('`')?;
        Some(FileLine { path: cut(path), comment: cut(rest.trim_start().strip_prefix('|')?), line })
    }

    /// Whether it reads as a link definition, which a parser reports only for the first with its label.
    pub(super) fn is_definition(&self) -> bool {
        let target = self.text.get(4..).and_then(|rest| rest.strip_prefix(':')).map(str::trim);
        target.is_some_and(|target| target.contains('/') && !target.contains(' '))
    }

    /// `rest` is what follows its first signal.
    pub(super) fn entry(code: Code, rest: &str, line: usize) -> Entry {
        let is_time = |field: &str| field.trim_start().starts_with(|it: char| it.is_ascii_digit());
        let mut fields = rest.trim_start_matches(['*', '_', ':']).trim_end().trim_end_matches('|').rsplitn(3, '|');
        let (comment, role, time) = match [fields.next(), fields.next(), fields.next()] {
            [Some(role), Some(time), Some(comment)] if is_time(time) && !is_time(role) => {
                (comment, Some(role), Some(time))
            }
            [time, role, Some(comment)] => (comment, role, time),
            [Some(time), Some(comment), None] if is_time(time) => (comment, None, Some(time)),
            [role, Some(comment), None] => (comment, role, None),
            [comment, ..] => (comment.unwrap_or_default(), None, None),
        };
        Entry { code, comment: cut(comment), role: role.map(cut), time: time.map(cut), line }
    }
}

/// The code, if `text` starts with two letters in brackets.
pub(super) fn code_at(text: &str) -> Option<Code> {
    match text.as_bytes() {
        [b'[', first, second, b']', ..] => Code::new(&[*first, *second]),
        _ => None,
    }
}

/// Each pair of letters in brackets that is not escaped, an index or a wiki link, with its place.
pub(crate) fn candidates(text: &str) -> impl Iterator<Item = (usize, Code)> {
    let mut last_end = 0;
    memchr::memchr_iter(b'[', text.as_bytes()).filter_map(move |at| {
        let (code, before) = (code_at(&text[at..])?, &text[..at]);
        // Scripts from here on put no space between words.
        let is_name = |it: char| it.is_alphanumeric() && it < '\u{2e80}';
        let stands_alone = match before.trim_end_matches('_').chars().next_back() {
            _ if at == last_end => true,
            Some(']' | ')' | '\\') => false,
            Some('[') => !text[at + 4..].starts_with(']'),
            other => !other.is_some_and(is_name),
        };
        stands_alone.then(|| last_end = at + 4).map(|()| (at, code))
    })
}

/// `text` with something else for every two letters in brackets, be they a signal or not.
pub(crate) fn replace_signals(text: &str, with: impl Fn(Code) -> String) -> String {
    let (mut replaced, mut copied) = (String::with_capacity(text.len()), 0);
    for (at, code) in memchr::memchr_iter(b'[', text.as_bytes()).filter_map(|at| Some((at, code_at(&text[at..])?))) {
        replaced.extend([&text[copied..at], &with(code)]);
        copied = at + 4;
    }
    replaced + &text[copied..]
}
