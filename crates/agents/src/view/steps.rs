//! The steps of one turn, put together from the entries of its run's transcript.
//!
//! A turn lasts until the next prompt or the end of its run, since an agent may go on writing after it has answered.

use std::borrow::Cow;

use towline_base::{MessageId, redact};

use super::tool::{Abandoned, Tool};
use crate::{Decision, Message, PlanItem, Transcript, TranscriptEntry};

/// This is more than the length of an agent's token.
const TOKEN_REACH: usize = 64;

/// What a person has sent to the agent.
pub struct Prompt {
    pub text: String,
    pub attachments: Vec<String>,
}

impl Prompt {
    pub fn of(message: &Message) -> Self {
        let attachments = message.attachments.iter().map(|attachment| attachment.name.clone()).collect();
        Self { text: message.text.clone(), attachments }
    }
}

/// A message that was sent into a turn while that ran.
pub struct Steering {
    pub message_id: MessageId,
    pub sender: String,
    pub prompt: Prompt,
}

pub enum Step {
    Reply(String),
    Thought(String),
    /// The agent has taken this into its turn.
    Steering(Steering),
    Plan(Vec<PlanItem>),
    Tool(Box<Tool>),
}

/// The agent's answer to the prompt.
pub struct TurnEnd {
    pub stop_reason: Option<String>,
    pub error: Option<String>,
}

#[derive(Default)]
pub struct Steps {
    /// With none, these are whatever comes before a run's first prompt.
    message_id: Option<MessageId>,
    limit: Option<usize>,
    pub prompt: Option<Prompt>,
    /// The agent has not yet said whether it takes this.
    offered: Option<Steering>,
    /// The message was sent into another's turn, and has the rest of that as its own.
    joins: bool,
    /// This many steps came before those in the list.
    pub skipped: usize,
    /// A step keeps its place, though it may change.
    pub list: Vec<Step>,
    pub end: Option<TurnEnd>,
    /// Nothing more can be added.
    pub is_closed: bool,
}

impl Steps {
    /// Starts on the turn of a message. Entries before its prompt are another turn's, and are passed over.
    pub fn of(message_id: &MessageId) -> Self {
        Self { message_id: Some(message_id.clone()), ..Self::default() }
    }

    /// Has it keep only the last `limit` steps.
    pub fn keeping(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Has it go on with the turn that its message is sent into, if the agent takes it there.
    pub fn joining(self) -> Self {
        Self { joins: true, ..self }
    }

    pub fn has_begun(&self) -> bool {
        self.prompt.is_some() || self.message_id.is_none()
    }

    pub fn add_page(&mut self, page: Transcript) {
        for entry in page.items {
            self.add(entry);
        }
        if page.ended {
            self.end_run();
        }
    }

    pub fn add(&mut self, entry: TranscriptEntry) {
        if self.is_closed {
            return;
        }
        match entry {
            TranscriptEntry::Prompt { message_id, text, attachments } => {
                if self.prompt.is_none() && !self.joins && self.message_id == Some(message_id) {
                    self.prompt = Some(Prompt { text, attachments });
                } else {
                    self.close(Abandoned::NoResult);
                }
            }
            TranscriptEntry::Steering { message_id, sender, text, attachments } => {
                self.offered = Some(Steering { message_id, sender, prompt: Prompt { text, attachments } });
            }
            TranscriptEntry::SteeringAnswer { taken, .. } => self.settle_offer(taken),
            _ if !self.has_begun() => {}
            TranscriptEntry::Reply { text } => match self.list.last_mut() {
                Some(Step::Reply(so_far)) => continue_text(so_far, &text),
                _ => self.push(Step::Reply(text)),
            },
            TranscriptEntry::Thought { text } => match self.list.last_mut() {
                Some(Step::Thought(so_far)) => continue_text(so_far, &text),
                _ => self.push(Step::Thought(text)),
            },
            TranscriptEntry::Plan { items } => {
                if !items.is_empty() && self.latest_plan() != Some(&items) {
                    self.push(Step::Plan(items));
                }
            }
            TranscriptEntry::ToolCall { ref id, .. } => match self.newest_tool(id) {
                Some(tool) if !tool.is_followed_by(&entry) => tool.update(entry),
                _ => self.push_tool(id.clone(), entry),
            },
            TranscriptEntry::Request { ref tool_call_id, .. } => match self.newest_tool(tool_call_id) {
                Some(tool) if tool.can_ask() => tool.update(entry),
                _ => self.push_tool(tool_call_id.clone(), entry),
            },
            TranscriptEntry::Decision(decision) => self.decide(decision),
            TranscriptEntry::TurnEnd { message_id, stop_reason, error } => {
                if self.message_id == Some(message_id) || self.joins {
                    self.end_turn(TurnEnd { stop_reason, error });
                }
            }
        }
    }

    /// Notes that the agent's process has ended.
    pub fn end_run(&mut self) {
        if !self.is_closed {
            self.close(Abandoned::CutOff);
        }
    }

    /// Notes that its message died in this turn. Some agents report a normal end all the same.
    pub fn note_death(&mut self) {
        for tool in self.tools() {
            tool.note_death();
        }
    }

    fn settle_offer(&mut self, is_taken: bool) {
        let Some(offered) = self.offered.take() else { return };
        if self.joins && self.message_id.as_ref() == Some(&offered.message_id) {
            if is_taken {
                self.prompt = Some(offered.prompt);
            } else {
                self.is_closed = true;
            }
        } else if is_taken && self.has_begun() {
            self.push(Step::Steering(offered));
        }
    }

    fn end_turn(&mut self, end: TurnEnd) {
        let how = if end.stop_reason.as_deref() == Some("end_turn") { Abandoned::NoResult } else { Abandoned::CutOff };
        for tool in self.tools() {
            // A request stays open after a normal end.
            if how == Abandoned::CutOff || !tool.is_asking() {
                tool.abandon(how);
            }
        }
        self.end = Some(end);
    }

    fn close(&mut self, how: Abandoned) {
        for tool in self.tools() {
            tool.abandon(how);
        }
        self.is_closed = true;
    }

    fn decide(&mut self, decision: Decision) {
        let asking = self.tools().rev().find(|tool| tool.is_answered_by(&decision));
        match asking {
            Some(tool) => tool.decide(decision),
            None => self.push(Step::Tool(Box::new(Tool::of_decision(decision)))),
        }
    }

    fn tools(&mut self) -> impl DoubleEndedIterator<Item = &mut Tool> {
        self.list.iter_mut().filter_map(|step| if let Step::Tool(tool) = step { Some(&mut **tool) } else { None })
    }

    fn newest_tool(&mut self, id: &str) -> Option<&mut Tool> {
        if id.is_empty() {
            return None;
        }
        self.tools().rev().find(|tool| tool.id == id)
    }

    fn latest_plan(&self) -> Option<&Vec<PlanItem>> {
        self.list.iter().rev().find_map(|step| if let Step::Plan(items) = step { Some(items) } else { None })
    }

    fn push_tool(&mut self, id: String, entry: TranscriptEntry) {
        let mut tool = Tool::new(id);
        tool.update(entry);
        self.push(Step::Tool(Box::new(tool)));
    }

    fn push(&mut self, step: Step) {
        if self.limit == Some(self.list.len()) {
            self.list.remove(0);
            self.skipped += 1;
        }
        self.list.push(step);
    }
}

/// The two parts may have had another entry between them, and so hold a token that the transcript did not see whole.
fn continue_text(text: &mut String, more: &str) {
    let seam = text.floor_char_boundary(text.len().saturating_sub(TOKEN_REACH));
    text.push_str(more);
    if let Cow::Owned(masked) = redact(&text[seam..]) {
        text.replace_range(seam.., &masked);
    }
}
