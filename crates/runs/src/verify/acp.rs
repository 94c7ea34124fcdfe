//! Searches an agent's transcript. What a tool gave back is evidence, and all that the agent wrote is a claim.

use std::collections::HashSet;

use super::{Finding, Verdict, excerpt};
use crate::agents::Entry;

/// The kinds of tool whose result repeats what the agent gave them.
const ECHOING: [&str; 3] = ["edit", "think", "switch_mode"];

pub struct TranscriptSearch<'a> {
    text: &'a str,
    entries: u64,
    /// The end of the reply or thought so far, since one may go on from entry to entry.
    written: String,
    echoing: HashSet<String>,
    /// The id and the title of the last tool call that had one.
    titled: (String, String),
    pub best: Option<Finding>,
}

impl<'a> TranscriptSearch<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            entries: 0,
            written: String::new(),
            echoing: HashSet::new(),
            titled: Default::default(),
            best: None,
        }
    }

    pub fn feed(&mut self, entry: &Entry) {
        self.entries += 1;
        let mut written = std::mem::take(&mut self.written);
        match entry {
            Entry::Reply { text } | Entry::Thought { text } => {
                written.push_str(text);
                self.look(Verdict::Claimed, None, &written);
                self.written =
                    written.split_off(written.floor_char_boundary(written.len().saturating_sub(self.text.len())));
            }
            Entry::ToolCall { id, title, kind, input, output, .. } => {
                self.echoing.extend(kind.as_deref().filter(|kind| ECHOING.contains(kind)).map(|_| id.clone()));
                [title, input].into_iter().flatten().for_each(|said| self.look(Verdict::Claimed, None, said));
                let verdict = if self.echoing.contains(id) { Verdict::Claimed } else { Verdict::Confirmed };
                title.iter().for_each(|title| self.titled = (id.clone(), title.clone()));
                let tool = if self.titled.0 == *id { self.titled.1.clone() } else { id.clone() };
                output.iter().for_each(|output| self.look(verdict, Some(&tool), output));
            }
            Entry::Prompt { .. } | Entry::Request { .. } | Entry::Decision(_) | Entry::TurnEnd { .. } => {}
        }
    }

    fn look(&mut self, verdict: Verdict, tool: Option<&str>, said: &str) {
        if let Some(at) = said.find(self.text).filter(|_| self.best.as_ref().is_none_or(|best| best.verdict < verdict))
        {
            let (tool, excerpt) =
                (tool.map(|tool| format!("{tool:.100}")), excerpt(said.as_bytes(), at, self.text.len()));
            self.best = Some(Finding { verdict, line: self.entries, tool, excerpt });
        }
    }
}
