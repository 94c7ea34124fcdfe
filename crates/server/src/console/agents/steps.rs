//! The steps of one turn, put together from the pieces in its run's transcript.

use std::time::Duration;

use towline_agents::{Message, TranscriptEntry};
use towline_base::Error;

use crate::console::device::Device;

/// Only the last so many steps of a turn are shown.
const MAX_STEPS: usize = 200;

#[derive(Default)]
pub(super) struct Steps {
    /// How many steps came before those that are shown.
    pub(super) skipped: usize,
    pub(super) shown: Vec<TranscriptEntry>,
}

impl Steps {
    /// Reads the turn that `message` began.
    pub(super) async fn load(device: &Device, message: &Message) -> Result<Self, Error> {
        let mut steps = Self::default();
        let Some(run) = &message.run_id else { return Ok(steps) };
        let mut cursor = message.cursor.clone();
        let mut has_begun = false;
        while let Some(from) = cursor {
            let page = device.app.agents.transcript(device, run, Some(&from), Duration::ZERO).await?;
            cursor = page.next;
            for entry in page.items {
                match entry {
                    TranscriptEntry::Prompt { message_id, .. } if message_id == message.id && !has_begun => {
                        has_begun = true
                    }
                    TranscriptEntry::Prompt { .. } => return Ok(steps),
                    // The last pieces of the reply may follow this.
                    TranscriptEntry::TurnEnd { .. } => {}
                    // What comes before the prompt is another turn's.
                    _ if !has_begun => {}
                    entry => steps.add(entry),
                }
            }
            steps.drop_oldest();
        }
        Ok(steps)
    }

    fn drop_oldest(&mut self) {
        let excess = self.shown.len().saturating_sub(MAX_STEPS);
        self.shown.drain(..excess);
        self.skipped += excess;
    }

    /// Adds an entry, as part of the step that it continues, changes or answers.
    fn add(&mut self, entry: TranscriptEntry) {
        match (self.related_step(&entry), entry) {
            (Some(TranscriptEntry::Reply { text }), TranscriptEntry::Reply { text: more }) => text.push_str(&more),
            (Some(TranscriptEntry::Thought { text }), TranscriptEntry::Thought { text: more }) => text.push_str(&more),
            (
                Some(TranscriptEntry::ToolCall { title, status, input, output, .. }),
                TranscriptEntry::ToolCall {
                    title: new_title,
                    status: new_status,
                    input: new_input,
                    output: new_output,
                    ..
                },
            ) => {
                update(title, new_title);
                update(status, new_status);
                update(input, new_input);
                append_output(output, new_output);
            }
            (Some(request @ TranscriptEntry::Request { .. }), decision @ TranscriptEntry::Decision(_)) => {
                *request = decision
            }
            (_, entry) => self.shown.push(entry),
        }
    }

    /// The step that `entry` may belong to.
    fn related_step(&mut self, entry: &TranscriptEntry) -> Option<&mut TranscriptEntry> {
        let mut newest_first = self.shown.iter_mut().rev();
        match entry {
            TranscriptEntry::ToolCall { id: wanted, .. } => {
                newest_first.find(|step| matches!(step, TranscriptEntry::ToolCall { id, .. } if id == wanted))
            }
            TranscriptEntry::Decision(decision) => newest_first
                .find(|step| matches!(step, TranscriptEntry::Request { title } if title.starts_with(&decision.title))),
            _ => newest_first.next(),
        }
    }
}

/// A change to a tool call gives only what is new.
fn update(value: &mut Option<String>, new: Option<String>) {
    if new.is_some() {
        *value = new;
    }
}

/// Some agents send all of a tool's output each time, and others only its next part.
fn append_output(output: &mut Option<String>, new: Option<String>) {
    let Some(new) = new else { return };
    match output {
        Some(so_far) if !new.contains(so_far.as_str()) => so_far.push_str(&new),
        _ => *output = Some(new),
    }
}
