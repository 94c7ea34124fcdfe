//! Checks what an agent says happened against the record. No I/O: a search is fed bytes, in pieces of any size.
//!
//! What a process wrote is evidence, except for the lines in which a coding agent reports its own turns. Those are taken
//! apart: a tool's result is evidence, and what the model wrote is only a claim, also where a tool repeats it.

mod acp;
mod claude;
mod codex;
mod command;
mod events;
mod gemini;
mod judge;
mod opencode;

use memchr::memmem::Finder;
use serde::Serialize;

pub use self::acp::TranscriptSearch;
pub use self::command::json_invocation;
use self::events::Events;
use self::judge::Judge;

/// A line that may be JSON is held until it is whole, up to this many bytes.
const MAX_LINE: usize = 64 << 20;
/// How many bytes around a match are shown.
const CONTEXT: usize = 80;

/// Ordered from the weakest to the strongest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Only the agent said it.
    Claimed,
    /// A process or a tool printed it.
    Confirmed,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub verdict: Verdict,
    /// Counted from 1.
    pub line: u64,
    /// The tool that printed it, where a transcript names one.
    pub tool: Option<String>,
    pub excerpt: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// A process's stream.
    Output,
    /// A transcript file, in which a line that isn't understood proves nothing.
    Transcript,
}

pub struct Search {
    finder: Finder<'static>,
    source: Source,
    events: Events,
    judge: Judge,
    /// The line being read, while it may be an agent's.
    held: Option<Vec<u8>>,
    at_line_start: bool,
    /// Lines that have ended.
    lines: u64,
    /// The last plain output, in which a match may begin.
    window: Vec<u8>,
}

impl Search {
    /// `text` is not empty.
    pub fn new(text: &str, source: Source) -> Self {
        Self {
            finder: Finder::new(text).into_owned(),
            source,
            events: Events::default(),
            judge: Judge::new(text),
            held: None,
            at_line_start: true,
            lines: 0,
            window: Vec::new(),
        }
    }

    /// Whether more input can't change the outcome.
    pub fn is_settled(&self) -> bool {
        self.judge.best.as_ref().is_some_and(|found| found.verdict == Verdict::Confirmed)
    }

    pub fn feed(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() && !self.is_settled() {
            if self.at_line_start && (self.source == Source::Transcript || self.events.may_start_with(bytes[0])) {
                self.held = Some(Vec::new());
            }
            let (part, rest) = bytes.split_at(self.next_part_length(bytes));
            bytes = rest;
            self.at_line_start = part.ends_with(b"\n");
            let Some(held) = &mut self.held else {
                self.plain(part);
                continue;
            };
            held.extend_from_slice(part);
            if self.at_line_start || held.len() > MAX_LINE {
                self.release();
            }
        }
    }

    /// A held line ends at its newline. Plain output is taken in one piece, up to the next line that may be an agent's.
    fn next_part_length(&self, bytes: &[u8]) -> usize {
        for newline in memchr::memchr_iter(b'\n', bytes) {
            let end = newline + 1;
            if self.held.is_some() || bytes.get(end).is_some_and(|next| self.events.may_start_with(*next)) {
                return end;
            }
        }
        bytes.len()
    }

    /// Ends a stream, and returns its strongest finding. Another stream of the same process may be fed next.
    pub fn finish(&mut self) -> Option<Finding> {
        self.release();
        self.held = None;
        self.at_line_start = true;
        self.lines = 0;
        self.window.clear();
        self.judge.best.take()
    }

    /// Whether any line so far was an agent's report of its own turns.
    pub fn has_seen_agent(&self) -> bool {
        self.events.has_seen_agent()
    }

    fn release(&mut self) {
        let Some(line) = self.held.take() else { return };
        self.judge.line = self.lines + 1;
        let understood = self.events.read(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line), &mut self.judge);
        if !understood && self.source == Source::Output {
            return self.plain(&line);
        }
        self.window.clear();
        if line.ends_with(b"\n") {
            self.lines += 1;
        } else if line.len() > MAX_LINE {
            // The rest of an overlong line is no more trusted than its start.
            self.held = Some(br#"{"type":"assistant""#.to_vec());
        }
    }

    fn plain(&mut self, bytes: &[u8]) {
        let newlines = |bytes: &[u8]| memchr::memchr_iter(b'\n', bytes).count() as u64;
        self.lines += newlines(bytes);
        self.window.extend_from_slice(bytes);
        if let Some(at) = self.finder.find(&self.window) {
            let line = self.lines + 1 - newlines(&self.window[at..]);
            self.judge.best = Some(Finding {
                verdict: Verdict::Confirmed,
                line,
                tool: None,
                excerpt: excerpt(&self.window, at, self.finder.needle().len()),
            });
        }
        self.window.drain(..self.window.len().saturating_sub(self.finder.needle().len() + CONTEXT));
    }
}

/// The match at `at`, with what stands near it on the same lines.
fn excerpt(bytes: &[u8], at: usize, length: usize) -> String {
    let on_the_line = |byte: &&u8| **byte != b'\n';
    let before = bytes[..at].iter().rev().take(CONTEXT).take_while(on_the_line).count();
    let after = bytes[at + length..].iter().take(CONTEXT).take_while(on_the_line).count();
    String::from_utf8_lossy(&bytes[at - before..at + length + after]).trim_matches(['\u{fffd}', '\r']).to_owned()
}

#[cfg(test)]
mod tests;
