//! Reads a plan line by line.
//!
//! Markdown would join a line that is not indented to the item or the quote above it. A signal that is appended under a
//! ticked item or under the goal would so be lost, and therefore such a line stands for itself.

mod line;
mod markdown;

use std::collections::HashMap;
use std::path::Path;

pub(crate) use self::line::{ANSWER, SIGNAL_LENGTH, blank_out_signals, candidates};
use self::line::{Line, clip, code_at};
use self::markdown::Layout;
use crate::encoding::{self, Decoded};
use crate::{Catalogue, Checklist, Code, Plan, Section, Signal, Status};

/// A plan has at most this many signals, and as many sections and file lines.
const MAX_ITEMS: usize = 10_000;
const MAX_GOAL: usize = 8 << 10;
/// At most this many unknown signals get a warning.
const MAX_UNKNOWN: usize = 20;

/// Reads the plan whose file is at `path` and holds `bytes`.
pub fn parse(path: &Path, bytes: &[u8], catalogue: &Catalogue) -> Plan {
    match encoding::decode(bytes) {
        Ok(decoded) => parse_text(path, &decoded, catalogue),
        Err(error) => Plan::unreadable(path, &error),
    }
}

pub(crate) fn parse_text(path: &Path, decoded: &Decoded, catalogue: &Catalogue) -> Plan {
    let mut reader = Reader {
        catalogue,
        layout: Layout::of(&decoded.text),
        plan: Plan::named(path),
        has_title: false,
        goal: GoalState::Expected,
        enclosing_items: Vec::new(),
        unresolved_progress: HashMap::new(),
        first_answerable: 0,
        overflowed: false,
    };
    let mut start = 0;
    for (index, whole) in decoded.text.split('\n').enumerate() {
        reader.read_line(&Line::new(whole, start, index + 1));
        start += whole.len() + 1;
    }
    reader.finish(decoded)
}

/// Splits `text` into the id that it starts with, and the rest. The id ends at the first of `ends` after `PRP-`.
fn split_id<'a>(text: &'a str, ends: &[char]) -> Option<(String, &'a str)> {
    let (prefix, rest) = text.split_at_checked("PRP-".len())?;
    if !prefix.eq_ignore_ascii_case("PRP-") {
        return None;
    }
    let (id, rest) = rest.split_at(rest.find(ends).unwrap_or(rest.len()));
    if id.is_empty() {
        return None;
    }
    let rest = rest.trim_start_matches([':', ' ', '\u{a0}', '-', '–', '—']);
    Some((format!("PRP-{id:.100}"), rest))
}

impl Plan {
    /// Makes a plan that has only what its file's name tells.
    pub fn named(path: &Path) -> Self {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let id = match split_id(&stem, &['-', '_', ' ']) {
            Some((id, _)) => id,
            None => stem.to_string(),
        };
        Self { id, path: path.to_string_lossy().into(), ..Self::default() }
    }

    pub(crate) fn unreadable(path: &Path, cause: &dyn std::error::Error) -> Self {
        Self { status: Status::Unreadable, warnings: vec![format!("it can't be read: {cause}")], ..Self::named(path) }
    }
}

/// The goal is the quote under the title.
#[derive(Clone, Copy, PartialEq, Eq)]
enum GoalState {
    Expected,
    Open,
    Over,
}

/// A list item that has a checkbox.
struct ChecklistItem {
    indent: usize,
    ticked: bool,
}

struct Reader<'a> {
    catalogue: &'a Catalogue,
    layout: Layout,
    plan: Plan,
    has_title: bool,
    goal: GoalState,
    /// The current line lies in these items, of which the last is the innermost.
    enclosing_items: Vec<ChecklistItem>,
    /// These are the indexes of the signals on progress lines that no later line has resolved yet.
    unresolved_progress: HashMap<Code, Vec<usize>>,
    /// An answer is for the signals from this index on, which starts the last line that was no answer.
    first_answerable: usize,
    /// Something was left out because of [`MAX_ITEMS`].
    overflowed: bool,
}

impl Reader<'_> {
    fn read_line(&mut self, line: &Line) {
        if line.whole.trim().is_empty() {
            if self.goal == GoalState::Open {
                self.goal = GoalState::Over;
            }
            return;
        }
        if !self.layout.in_block(line.content_start()) {
            if self.read_answer(line) {
                self.read_signals(line);
                return;
            }
            if let Some(level) = self.heading_level(line) {
                self.read_heading(line, level);
            } else if self.read_goal(line) {
                return;
            } else {
                self.read_item(line);
            }
        }
        self.first_answerable = self.plan.signals.len();
        self.read_signals(line);
    }

    /// Returns whether the line answers a signal above it.
    fn read_answer(&mut self, line: &Line) -> bool {
        let Some((code, answer)) = line.answer() else { return false };
        let answerable = &mut self.plan.signals[self.first_answerable..];
        let Some(signal) = answerable.iter_mut().find(|signal| signal.code == code) else { return false };
        signal.resolved = true;
        signal.answer = Some(clip(answer));
        true
    }

    fn heading_level(&self, line: &Line) -> Option<u8> {
        // A rule under a progress line does not make a heading of it.
        if code_at(line.text).is_some() {
            return None;
        }
        self.layout.heading_level(line.content_start())
    }

    fn read_heading(&mut self, line: &Line, level: u8) {
        let text = heading_text(line.whole);
        self.enclosing_items.clear();
        if level == 1 && !self.has_title {
            self.read_title(text);
            return;
        }
        self.goal = GoalState::Over;
        if self.has_room(self.plan.sections.len()) {
            let section = Section { title: clip(text), level, line: line.number, checklist: Checklist::default() };
            self.plan.sections.push(section);
        }
    }

    fn read_title(&mut self, text: &str) {
        self.has_title = true;
        match split_id(text, &[':', ' ', '\u{a0}']) {
            Some((id, title)) => {
                self.plan.id = id;
                self.plan.title = clip(title);
            }
            None => self.plan.title = clip(text),
        }
        self.goal = if self.plan.goal.is_empty() { GoalState::Expected } else { GoalState::Over };
    }

    /// Returns whether the line is part of the goal.
    fn read_goal(&mut self, line: &Line) -> bool {
        if self.goal == GoalState::Over || line.has_bullet || code_at(line.text).is_some() {
            self.goal = GoalState::Over;
            return false;
        }
        let text = match line.text.strip_prefix('>') {
            Some(quoted) => quoted.trim(),
            None if self.goal == GoalState::Open => line.text.trim(),
            None => return false,
        };
        self.goal = GoalState::Open;
        let room = MAX_GOAL.saturating_sub(self.plan.goal.len());
        if room > 0 {
            self.plan.goal.push_str(&text[..text.floor_char_boundary(room)]);
            self.plan.goal.push('\n');
        }
        true
    }

    /// Counts the line's checkbox, and notes the file that it names.
    fn read_item(&mut self, line: &Line) {
        while self.enclosing_items.last().is_some_and(|item| item.indent >= line.indent) {
            self.enclosing_items.pop();
        }
        if let Some(ticked) = line.ticked {
            self.enclosing_items.push(ChecklistItem { indent: line.indent, ticked });
            self.plan.checklist.count(ticked);
            if let Some(section) = self.plan.sections.last_mut() {
                section.checklist.count(ticked);
            }
        }
        if let Some(file) = line.file()
            && self.has_room(self.plan.files.len())
        {
            self.plan.files.push(file);
        }
    }

    /// A line that starts with a signal, perhaps in bold or italics, and that has no checkbox, is a progress line.
    fn read_signals(&mut self, line: &Line) {
        let first_of_line = self.plan.signals.len();
        let emphasis = line.text.len() - line.text.trim_start_matches(['*', '_']).len();
        let mut is_progress_line = false;
        for (at, code) in candidates(line.text) {
            let is_leading = at == emphasis && line.ticked.is_none();
            let is_repeat = self.plan.signals[first_of_line..].iter().any(|signal| signal.code == code);
            if is_repeat || self.is_hidden(line, at, is_leading) {
                continue;
            }
            if !self.has_room(self.plan.signals.len()) {
                return;
            }
            if is_leading {
                is_progress_line = true;
                self.plan.progress.push(line.progress(code, at));
            }
            if is_progress_line {
                self.resolve_earlier_progress(code);
                self.unresolved_progress.entry(code).or_default().push(self.plan.signals.len());
            }
            self.add_signal(line, code);
        }
    }

    /// Tells whether the brackets at the byte `at` of the line's text are part of code, a comment or a link.
    fn is_hidden(&self, line: &Line, at: usize, is_leading: bool) -> bool {
        let offset = line.text_start() + at;
        if self.layout.in_block(offset) || (is_leading && line.is_link_definition()) {
            return true;
        }
        match self.layout.span_start(offset) {
            // A stray backtick in one progress line must not hide the lines that follow.
            Some(start) if is_leading => start >= line.text_start(),
            Some(_) => true,
            None => false,
        }
    }

    fn resolve_earlier_progress(&mut self, code: Code) {
        let Some(resolved) = self.catalogue.get(code).and_then(|kind| kind.resolves) else { return };
        for index in self.unresolved_progress.remove(&resolved).unwrap_or_default() {
            self.plan.signals[index].resolved = true;
        }
    }

    fn add_signal(&mut self, line: &Line, code: Code) {
        let kind = self.catalogue.get(code);
        self.plan.signals.push(Signal {
            code,
            known: kind.is_some(),
            meaning: kind.map_or("unknown".into(), |kind| kind.meaning.clone()),
            priority: kind.map_or(0, |kind| kind.priority),
            line: line.number,
            text: clip(line.text),
            resolved: self.enclosing_items.last().is_some_and(|item| item.ticked),
            answer: None,
        });
    }

    /// Tells whether a list of `count` items may have another, and remembers it if not.
    fn has_room(&mut self, count: usize) -> bool {
        if count >= MAX_ITEMS {
            self.overflowed = true;
            return false;
        }
        true
    }

    fn finish(self, decoded: &Decoded) -> Plan {
        let warnings = self.warnings(decoded);
        let mut plan = self.plan;
        plan.warnings = warnings;
        plan.goal.truncate(plan.goal.trim_end().len());
        plan.status = status(&plan, self.catalogue);
        plan.urgency = open_signals(&plan).map(|signal| signal.priority).max().unwrap_or(0);
        plan
    }

    fn warnings(&self, decoded: &Decoded) -> Vec<String> {
        let mut warnings = Vec::new();
        if decoded.text.contains('\0') {
            warnings.push("it holds NUL bytes, so it is hardly text".into());
        }
        if decoded.encoding == encoding_rs::WINDOWS_1252 {
            warnings.push("it is not UTF-8, and was read as Windows-1252".into());
        }
        if decoded.is_malformed {
            warnings.push(format!("some bytes are not {}, and were read as \u{fffd}", decoded.encoding.name()));
        }
        if !self.has_title {
            warnings.push("it has no title; the first line should be \"# PRP-NNN: Title\"".into());
        }
        if self.layout.is_left_open {
            warnings.push("a code block or a comment is left open, and hides all that follows it".into());
        }
        if self.plan.path.contains(char::REPLACEMENT_CHARACTER) {
            warnings.push("its name is not UTF-8, so nothing can be written to it; rename it".into());
        }
        if self.overflowed {
            warnings.push("only its first 10,000 signals, sections and file lines are read; split it".into());
        }
        for Signal { line, code, .. } in self.plan.signals.iter().filter(|signal| !signal.known).take(MAX_UNKNOWN) {
            warnings.push(format!("line {line}: [{code}] is an unknown signal, and is never routed"));
        }
        warnings
    }
}

/// Returns a heading without the `#` before it, and without any after it that stand apart.
fn heading_text(line: &str) -> &str {
    let text = line.trim().trim_start_matches('#').trim();
    let unclosed = text.trim_end_matches('#');
    if unclosed.ends_with(' ') { unclosed } else { text }
}

fn open_signals(plan: &Plan) -> impl Iterator<Item = &Signal> {
    plan.signals.iter().filter(|signal| signal.is_open())
}

fn status(plan: &Plan, catalogue: &Catalogue) -> Status {
    let has_open = |codes: &[&str]| open_signals(plan).any(|signal| codes.contains(&signal.code.as_str()));
    let waits_for_person = open_signals(plan).any(|signal| catalogue.get(signal.code).is_some_and(|kind| kind.human));
    let Checklist { done, total } = plan.checklist;
    if has_open(&["bb", "ic", "FF", "ff"]) {
        Status::Blocked
    } else if has_open(&["tr", "cf"]) {
        Status::Failing
    } else if waits_for_person {
        Status::Waiting
    } else if total > 0 && done == total {
        Status::Done
    } else if done > 0 || !plan.signals.is_empty() {
        Status::Active
    } else {
        Status::Planned
    }
}
