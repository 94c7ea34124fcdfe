//! Tells the lines in which an agent reports its own work from other output, and hands each to that agent's reader.

use serde_json::Value;

use super::judge::Judge;
use super::{Verdict, claude, codex, gemini, opencode};

/// Which agents have been met so far. Some of their lines can be recognised only after others.
#[derive(Default)]
pub(super) struct Events {
    claude: bool,
    codex: bool,
    gemini: bool,
    opencode: bool,
    document: gemini::Document,
}

impl Events {
    pub(super) fn has_seen_agent(&self) -> bool {
        self.claude || self.codex || self.gemini || self.opencode
    }

    /// Whether a line that starts with this byte has to be read whole.
    pub(super) fn may_start_with(&self, first: u8) -> bool {
        matches!(first, b'{' | b'[')
            || self.document != gemini::Document::Outside
            || (self.gemini && first == gemini::FAILED_CALL[0])
    }

    /// Returns false when the line is no agent's.
    pub(super) fn read(&mut self, line: &[u8], judge: &mut Judge) -> bool {
        if self.document.read(line, judge) {
            self.gemini = true;
            return true;
        }
        match towline_wire::json::read_bytes(line) {
            Ok(Value::Array(events)) => {
                let mut is_understood = false;
                for event in &events {
                    if self.read_event(event, judge) {
                        is_understood = true;
                    }
                }
                is_understood
            }
            Ok(event) => self.read_event(&event, judge),
            Err(_) => {
                // A line that was cut off can't be taken apart, so it proves nothing.
                if line.starts_with(br#"{"type":"assistant""#) {
                    self.claude = true;
                }
                let is_cut_off = self.has_seen_agent() && line.starts_with(b"{");
                let is_claim = is_cut_off || (self.gemini && line.starts_with(gemini::FAILED_CALL));
                if is_claim {
                    judge.look(Verdict::Claimed, None, &String::from_utf8_lossy(line));
                }
                is_claim
            }
        }
    }

    /// Claude Code comes last, since it takes any event with a `session_id` for its own.
    fn read_event(&mut self, event: &Value, judge: &mut Judge) -> bool {
        if opencode::read(event, judge) {
            self.opencode = true;
        } else if codex::read(event, self.codex, judge) {
            self.codex = true;
        } else if gemini::read(event, self.gemini, judge) {
            self.gemini = true;
        } else if claude::read(event, self.claude, judge) {
            self.claude = true;
        } else {
            return false;
        }
        true
    }
}
