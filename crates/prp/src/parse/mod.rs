//! Reads a plan line by line.
//!
//! Markdown would join a line that is not indented to the item or the quote above it. A signal that is appended under a
//! ticked item or under the goal would so be lost, and therefore such a line stands for itself.

mod line;
mod markdown;

use std::collections::HashMap;
use std::path::Path;

pub(crate) use self::line::{ANSWER, candidates, replace_signals};
use self::line::{Line, code_at, cut};
use self::markdown::Layout;
use crate::encoding::Encoding;
use crate::{Catalogue, Checklist, Code, Plan, Section, Signal, Status};

/// Of signals, and of sections and file lines.
const MAX_ITEMS: usize = 10_000;
const MAX_GOAL: usize = 8 << 10;
const MAX_UNKNOWN: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    Expected,
    Open,
    Over,
}

struct Reader<'a> {
    catalogue: &'a Catalogue,
    layout: Layout,
    plan: Plan,
    has_title: bool,
    goal: Goal,
    /// The items with a box that the line lies in: the indent of each, and whether it is ticked.
    items: Vec<(usize, bool)>,
    /// The signals on progress lines that nothing has resolved yet.
    standing: HashMap<Code, Vec<usize>>,
    /// The first signal of the last line that was no answer.
    answerable: usize,
    overflows: bool,
}

pub fn parse(path: &Path, bytes: &[u8], catalogue: &Catalogue) -> Plan {
    let encoding = Encoding::of(bytes);
    let text = encoding.decode(bytes);
    let mut reader = Reader {
        catalogue,
        layout: Layout::of(&text),
        plan: Plan::named(path),
        has_title: false,
        goal: Goal::Expected,
        items: Vec::new(),
        standing: HashMap::new(),
        answerable: 0,
        overflows: false,
    };
    let mut start = 0;
    for (number, whole) in (1..).zip(text.split('\n')) {
        reader.take(whole, start, number);
        start += whole.len() + 1;
    }
    reader.finish(encoding, &text)
}

/// The id that `text` starts with, and the rest. The id ends at the first of `ends` after `PRP-`.
fn split_id<'a>(text: &'a str, ends: &[char]) -> Option<(String, &'a str)> {
    let rest = text.get(4..).filter(|_| text.as_bytes()[..4].eq_ignore_ascii_case(b"PRP-"))?;
    let (id, rest) = rest.split_at(rest.find(ends).unwrap_or(rest.len()));
    (!id.is_empty()).then(|| (format!("PRP-{id:.100}"), rest.trim_start_matches([':', ' ', '\u{a0}', '-', '–', '—'])))
}

impl Plan {
    /// All that its file's name tells.
    pub fn named(path: &Path) -> Self {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let id = split_id(&stem, &['-', '_', ' ']).map_or_else(|| stem.to_string(), |(id, _)| id);
        Self { id, path: path.to_string_lossy().into(), ..Self::default() }
    }
}

impl Reader<'_> {
    /// `start` is where `whole` stands in the file.
    fn take(&mut self, whole: &str, start: usize, number: usize) {
        let (line, first) = (Line::new(whole), start + whole.len() - whole.trim_start().len());
        if whole.trim().is_empty() {
            self.goal = if self.goal == Goal::Open { Goal::Over } else { self.goal };
            return;
        }
        let is_hidden = self.layout.in_block(first);
        if !is_hidden {
            if let Some((code, answer)) = line.answer() {
                let answered = self.plan.signals[self.answerable..].iter_mut().find(|signal| signal.code == code);
                if let Some(signal) = answered {
                    (signal.resolved, signal.answer) = (true, Some(cut(answer)));
                    return self.take_signals(&line, start + whole.len() - line.text.len(), number);
                }
            }
            match self.layout.heading(first) {
                // A rule under a progress line does not make a heading of it.
                Some(level) if code_at(line.text).is_none() => self.take_heading(whole.trim(), level, number),
                _ if self.take_goal(&line) => return,
                _ => self.take_item(&line, number),
            }
        }
        self.answerable = self.plan.signals.len();
        self.take_signals(&line, start + whole.len() - line.text.len(), number);
    }

    fn take_heading(&mut self, whole: &str, level: u8, line: usize) {
        let text = whole.trim_start_matches('#').trim();
        let text = Some(text.trim_end_matches('#')).filter(|open| open.ends_with(' ')).unwrap_or(text);
        self.items.clear();
        if level == 1 && !std::mem::replace(&mut self.has_title, true) {
            let (id, title) = split_id(text, &[':', ' ', '\u{a0}']).unwrap_or_else(|| (self.plan.id.clone(), text));
            (self.plan.id, self.plan.title) = (id, cut(title));
            self.goal = if self.plan.goal.is_empty() { Goal::Expected } else { Goal::Over };
        } else {
            self.goal = Goal::Over;
            if self.has_room(self.plan.sections.len()) {
                self.plan.sections.push(Section { title: cut(text), level, line, checklist: Checklist::default() });
            }
        }
    }

    /// Whether the line is part of the goal.
    fn take_goal(&mut self, line: &Line) -> bool {
        let text = match (self.goal, line.text.strip_prefix('>').filter(|_| !line.has_bullet)) {
            (Goal::Expected | Goal::Open, Some(quoted)) => quoted,
            (Goal::Open, None) if !line.has_bullet && code_at(line.text).is_none() => line.text,
            (Goal::Expected, None) if !line.has_bullet && code_at(line.text).is_none() => return false,
            _ => {
                self.goal = Goal::Over;
                return false;
            }
        };
        self.goal = Goal::Open;
        let (goal, text) = (&mut self.plan.goal, text.trim());
        goal.extend([
            &text[..text.floor_char_boundary(MAX_GOAL.saturating_sub(goal.len()))],
            if goal.len() < MAX_GOAL { "\n" } else { "" },
        ]);
        true
    }

    fn take_item(&mut self, line: &Line, number: usize) {
        while self.items.pop_if(|(indent, _)| *indent >= line.indent).is_some() {}
        if let Some(ticked) = line.ticked {
            self.items.push((line.indent, ticked));
            let Plan { checklist, sections, .. } = &mut self.plan;
            for Checklist { done, total } in
                sections.last_mut().map(|it| &mut it.checklist).into_iter().chain([checklist])
            {
                (*done, *total) = (*done + u32::from(ticked), *total + 1);
            }
        }
        if let Some(file) = line.file(number).filter(|_| self.has_room(self.plan.files.len())) {
            self.plan.files.push(file);
        }
    }

    /// `start` is where the line's text stands in the file.
    fn take_signals(&mut self, line: &Line, start: usize, number: usize) {
        let (first, mut is_progress) = (self.plan.signals.len(), false);
        let lead = line.text.len() - line.text.trim_start_matches(['*', '_']).len();
        for (at, code) in candidates(line.text) {
            let leads = at == lead && line.ticked.is_none();
            // A stray backtick in one progress line must not hide the lines that follow.
            let in_span = self.layout.span(start + at).is_some_and(|span| !leads || span >= start);
            let is_repeat = self.plan.signals[first..].iter().any(|signal| signal.code == code);
            if in_span || is_repeat || self.layout.in_block(start + at) || (leads && line.is_definition()) {
                continue;
            }
            if !self.has_room(self.plan.signals.len()) {
                return;
            }
            is_progress |= leads;
            self.plan.progress.extend(leads.then(|| Line::entry(code, &line.text[at + 4..], number)));
            let kind = self.catalogue.get(code);
            if is_progress {
                let resolved = kind.and_then(|kind| self.standing.remove(&kind.resolves?));
                resolved.into_iter().flatten().for_each(|index| self.plan.signals[index].resolved = true);
                self.standing.entry(code).or_default().push(self.plan.signals.len());
            }
            self.plan.signals.push(Signal {
                code,
                known: kind.is_some(),
                meaning: kind.map_or("unknown".into(), |kind| kind.meaning.clone()),
                priority: kind.map_or(0, |kind| kind.priority),
                line: number,
                text: cut(line.text),
                resolved: self.items.last().is_some_and(|(_, ticked)| *ticked),
                answer: None,
            });
        }
    }

    fn has_room(&mut self, count: usize) -> bool {
        self.overflows |= count >= MAX_ITEMS;
        count < MAX_ITEMS
    }

    fn finish(self, encoding: Encoding, text: &str) -> Plan {
        let Self { mut plan, catalogue, .. } = self;
        plan.goal.truncate(plan.goal.trim_end().len());
        let warnings = [
            (text.contains('\0'), "it holds NUL bytes, so it is hardly text"),
            (encoding == Encoding::Windows1252, "it is not UTF-8, and was read as Windows-1252"),
            (encoding == Encoding::Mixed, "some bytes are not UTF-8, and were read as Windows-1252"),
            (!self.has_title, "it has no title; the first line should be \"# PRP-NNN: Title\""),
            (self.layout.is_left_open, "a code block or a comment is left open, and hides all that follows it"),
            (plan.path.contains('\u{fffd}'), "its name is not UTF-8, so nothing can be written to it; rename it"),
            (self.overflows, "only its first 10,000 signals, sections and file lines are read; split it"),
        ];
        plan.warnings.extend(warnings.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning.into()));
        let unknown = plan.signals.iter().filter(|signal| !signal.known).take(MAX_UNKNOWN);
        plan.warnings.extend(unknown.map(|Signal { line, code, .. }| {
            format!("line {line}: [{code}] is an unknown signal, and is never routed")
        }));

        let open = || plan.signals.iter().filter(|signal| signal.is_open());
        let has = |codes: &[&str]| open().any(|signal| codes.contains(&signal.code.as_str()));
        let Checklist { done, total } = plan.checklist;
        let statuses = [
            (Status::Blocked, has(&["bb", "ic", "FF", "ff"])),
            (Status::Failing, has(&["tr", "cf"])),
            (Status::Waiting, open().any(|signal| catalogue.get(signal.code).is_some_and(|kind| kind.human))),
            (Status::Done, total > 0 && done == total),
            (Status::Active, done > 0 || !plan.signals.is_empty()),
        ];
        let status = statuses.into_iter().find(|(_, holds)| *holds).map_or(Status::Planned, |(status, _)| status);
        let urgency = open().map(|signal| signal.priority).max().unwrap_or(0);
        Plan { status, urgency, ..plan }
    }
}
