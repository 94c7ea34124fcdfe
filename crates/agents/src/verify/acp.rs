//! Searches an agent's transcript. What a tool gave back is evidence, and all that the agent wrote is a claim.

use std::collections::HashSet;

use super::judge::Judge;
use super::{Finding, Verdict};
use crate::TranscriptEntry;

/// The kinds of tool whose result repeats what the agent wrote, even where the transcript has no input for them.
const ECHOING: [&str; 3] = ["edit", "think", "switch_mode"];

pub struct TranscriptSearch<'a> {
    text: &'a str,
    judge: Judge,
    /// The ids of the calls whose result is only a claim.
    echoing: HashSet<String>,
    /// The ids of the calls that have begun. Until one ends, what the transcript has as its input is its output so far.
    running: HashSet<String>,
    /// The id of the last tool call that had a title.
    titled_id: String,
    title: String,
}

impl<'a> TranscriptSearch<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            judge: Judge::new(text),
            echoing: HashSet::new(),
            running: HashSet::new(),
            titled_id: String::new(),
            title: String::new(),
        }
    }

    pub fn feed(&mut self, entry: &TranscriptEntry) {
        self.judge.line += 1;
        match entry {
            TranscriptEntry::Reply { text } | TranscriptEntry::Thought { text } => {
                return self.judge.continue_reply(text);
            }
            TranscriptEntry::ToolCall { id, title, kind, status, input, output, .. } => {
                if kind.as_deref().is_some_and(|kind| ECHOING.contains(&kind)) {
                    self.echoing.insert(id.clone());
                }
                if matches!(status.as_deref(), Some("completed" | "failed")) {
                    self.running.remove(id);
                }
                if let Some(input) = input {
                    self.judge.look(Verdict::Claimed, None, input);
                    if input.contains(self.text) && !self.running.contains(id) {
                        self.echoing.insert(id.clone());
                    }
                }
                if status.as_deref() == Some("in_progress") {
                    self.running.insert(id.clone());
                }
                if let Some(title) = title {
                    self.judge.look(Verdict::Claimed, None, title);
                    if title.contains(self.text) {
                        self.echoing.insert(id.clone());
                    }
                    self.titled_id = id.clone();
                    self.title = title.clone();
                }
                if let Some(output) = output {
                    let verdict = if self.echoing.contains(id) { Verdict::Claimed } else { Verdict::Confirmed };
                    let tool = if self.titled_id == *id { &self.title } else { id };
                    self.judge.look(verdict, Some(tool), output);
                }
            }
            TranscriptEntry::Plan { items } => {
                for item in items {
                    self.judge.look(Verdict::Claimed, None, &item.text);
                }
            }
            TranscriptEntry::Prompt { .. }
            | TranscriptEntry::Steering { .. }
            | TranscriptEntry::SteeringAnswer { .. }
            | TranscriptEntry::Request { .. }
            | TranscriptEntry::Decision(_)
            | TranscriptEntry::TurnEnd { .. } => {}
        }
        self.judge.end_reply();
    }

    /// The strongest finding.
    pub fn finish(self) -> Option<Finding> {
        self.judge.best
    }
}
