//! Checks what an agent says happened against the record. No I/O: a search is fed bytes, in pieces of any size.
//!
//! What a process wrote is evidence, except for the lines in which Claude Code reports its own turns. Those are taken
//! apart: a tool's result is evidence, and what the model wrote is only a claim.

mod acp;
mod claude;

use memchr::memmem::Finder;
use serde::Serialize;

pub use self::acp::TranscriptSearch;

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
    text: String,
    finder: Finder<'static>,
    source: Source,
    turns: claude::Turns,
    /// The line being read, while it may be JSON.
    held: Option<Vec<u8>>,
    at_line_start: bool,
    /// Lines that have ended.
    lines: u64,
    /// The last plain output, in which a match may begin.
    window: Vec<u8>,
    best: Option<Finding>,
}

impl Search {
    /// `text` is not empty.
    pub fn new(text: &str, source: Source) -> Self {
        let (finder, turns) = (Finder::new(text).into_owned(), claude::Turns::new(text));
        Self {
            text: text.into(),
            finder,
            source,
            turns,
            held: None,
            at_line_start: true,
            lines: 0,
            window: Vec::new(),
            best: None,
        }
    }

    /// Whether more input can't change the outcome.
    pub fn is_settled(&self) -> bool {
        self.best.as_ref().is_some_and(|found| found.verdict == Verdict::Confirmed)
    }

    pub fn feed(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() && !self.is_settled() {
            if self.at_line_start && (self.source == Source::Transcript || matches!(bytes[0], b'{' | b'[')) {
                self.held = Some(Vec::new());
            }
            // Plain output is taken in one piece, up to the next line that may be JSON.
            let mut ends = memchr::memchr_iter(b'\n', bytes).map(|at| at + 1);
            let end = ends.find(|end| self.held.is_some() || matches!(bytes.get(*end), Some(b'{' | b'[')));
            let part;
            (part, bytes) = bytes.split_at(end.unwrap_or(bytes.len()));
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

    /// The strongest finding, and whether any line was one of Claude Code's.
    pub fn finish(mut self) -> (Option<Finding>, bool) {
        self.release();
        (self.best, self.turns.seen)
    }

    fn release(&mut self) {
        let Some(line) = self.held.take() else { return };
        let (number, text, best) = (self.lines + 1, &self.text, &mut self.best);
        let understood =
            self.turns.read(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line), &mut |verdict, tool, said| {
                if let Some(at) = said.find(text).filter(|_| best.as_ref().is_none_or(|best| best.verdict < verdict)) {
                    *best = Some(Finding {
                        verdict,
                        line: number,
                        tool: tool.map(str::to_owned),
                        excerpt: excerpt(said.as_bytes(), at, text.len()),
                    });
                }
            });
        if !understood && self.source == Source::Output {
            return self.plain(&line);
        }
        self.window.clear();
        self.lines += u64::from(line.ends_with(b"\n"));
        // The rest of an overlong line is no more trusted than its start.
        self.held = (!line.ends_with(b"\n") && line.len() > MAX_LINE).then(|| b"{\"type\":\"assistant\"".to_vec());
    }

    fn plain(&mut self, bytes: &[u8]) {
        let newlines = |bytes: &[u8]| memchr::memchr_iter(b'\n', bytes).count() as u64;
        self.lines += newlines(bytes);
        self.window.extend_from_slice(bytes);
        if let Some(at) = self.finder.find(&self.window) {
            let line = self.lines + 1 - newlines(&self.window[at..]);
            self.best = Some(Finding {
                verdict: Verdict::Confirmed,
                line,
                tool: None,
                excerpt: excerpt(&self.window, at, self.text.len()),
            });
        }
        self.window.drain(..self.window.len().saturating_sub(self.text.len() + CONTEXT));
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
