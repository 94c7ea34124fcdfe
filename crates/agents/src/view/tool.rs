//! One tool call, with its request for permission if it made one.

use towline_base::redact;
use towline_wire::{Object, json};

use super::Coloured;
use crate::transcript::HOOK_ID;
use crate::{Decision, TranscriptEntry};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ToolState {
    /// It has asked for permission, and has no answer yet.
    Waiting,
    /// The agent has said nothing of it since it was allowed.
    Allowed,
    Running,
    Completed,
    Failed,
    Refused,
    /// Its request was taken back before anyone had decided it.
    Withdrawn,
    /// Its turn died first.
    CutOff,
    /// Its turn ended normally, and the agent never said how the call did.
    NoResult,
}

impl ToolState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Allowed => "allowed",
            Self::Running => "running",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Refused => "refused",
            Self::Withdrawn => "withdrawn",
            Self::CutOff => "cut off",
            Self::NoResult => "no result",
        }
    }

    /// Whether it may well change in a moment.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Waiting | Self::Allowed | Self::Running | Self::NoResult)
    }
}

/// How a call was left, if it had not ended when its turn did.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Abandoned {
    CutOff,
    NoResult,
}

struct Request {
    id: String,
    title: String,
    decision: Option<Decision>,
}

#[derive(Default)]
pub struct Tool {
    pub(super) id: String,
    title: Option<String>,
    status: Option<String>,
    /// This is raw JSON.
    pub arguments: Option<String>,
    pub diff: Option<String>,
    shown: Option<String>,
    output: Option<String>,
    /// This is the latest, since an agent may ask through its hook first and then over ACP.
    request: Option<Request>,
    abandoned: Option<Abandoned>,
}

impl Tool {
    pub fn state(&self) -> ToolState {
        let status = self.status.as_deref();
        match self.decision() {
            // An agent that goes on in spite of a refusal must not seem to have stopped.
            _ if status == Some("completed") => return ToolState::Completed,
            Some(decision) if decision.withdrawn => return ToolState::Withdrawn,
            Some(decision) if !decision.allowed => return ToolState::Refused,
            _ => {}
        }
        match self.abandoned {
            Some(Abandoned::CutOff) if self.is_asking() => ToolState::Withdrawn,
            _ if status == Some("failed") => ToolState::Failed,
            Some(Abandoned::CutOff) => ToolState::CutOff,
            None if self.is_asking() => ToolState::Waiting,
            _ if self.decision().is_some() && status != Some("in_progress") => ToolState::Allowed,
            Some(Abandoned::NoResult) => ToolState::NoResult,
            None => ToolState::Running,
        }
    }

    /// A call that has not been allowed has the title under which it was asked.
    pub fn title(&self) -> &str {
        let asked = self.request.as_ref().map(|request| request.title.as_str());
        let own = self.title.as_deref();
        let is_allowed = self.decision().is_some_and(|decision| decision.allowed);
        let titles = if is_allowed { [own, asked] } else { [asked, own] };
        titles.into_iter().flatten().find(|title| !title.trim().is_empty()).unwrap_or("A tool call")
    }

    pub fn decision(&self) -> Option<&Decision> {
        self.request.as_ref()?.decision.as_ref()
    }

    /// Returns what the tool gave back. Until it has ended, that may be the agent's description of it.
    pub fn output(&self) -> Option<Coloured> {
        // Nothing has run, and agents say here that a person rejected it.
        if self.state() == ToolState::Withdrawn {
            return None;
        }
        let printed = match &self.output {
            None if !self.has_ended() => self.shown.as_ref()?,
            output => output.as_ref()?,
        };
        let mut output = Coloured::parse(without_fence(printed).unwrap_or(printed));
        // It may have come in parts, with a token across two of them.
        output.text = redact(&output.text).into();
        if output.text.trim().is_empty() { None } else { Some(output) }
    }

    /// Returns the arguments as lines of `name: value`. One whose text is `known` to the reader is left out.
    pub fn arguments_as_text(&self, known: Option<&str>) -> String {
        let Some(raw) = &self.arguments else { return String::new() };
        let Ok(arguments) = Object::parse(raw) else { return format!("{raw}\n") };
        let mut lines = String::new();
        for (name, raw) in arguments.iter() {
            match json::string(raw) {
                Some(text) if known == Some(&text) => {}
                Some(text) if text.contains('\n') => {
                    lines += &format!("{name}:\n");
                    for line in text.split_terminator('\n') {
                        lines += &format!("  {line}\n");
                    }
                }
                _ => lines += &format!("{name}: {raw}\n"),
            }
        }
        lines
    }

    pub(super) fn new(id: String) -> Self {
        Self { id, ..Self::default() }
    }

    /// Stands for a call whose request is in an earlier turn, or among the steps that were not kept.
    pub(super) fn of_decision(decision: Decision) -> Self {
        let request = Request { id: String::new(), title: decision.title.clone(), decision: Some(decision) };
        Self { request: Some(request), ..Self::default() }
    }

    fn has_ended(&self) -> bool {
        matches!(self.status.as_deref(), Some("completed" | "failed"))
    }

    pub(super) fn is_asking(&self) -> bool {
        self.request.as_ref().is_some_and(|request| request.decision.is_none())
    }

    /// Whether a new request with its id is about this call, and not about another with the same id.
    pub(super) fn can_ask(&self) -> bool {
        let Some(earlier) = &self.request else { return !self.has_ended() };
        let has_passed_hook = earlier.id.starts_with(HOOK_ID) && self.decision().is_some_and(|it| it.allowed);
        has_passed_hook && !self.has_ended()
    }

    /// Whether an entry with its id starts another call. An agent may use an id again once its call has ended.
    pub(super) fn is_followed_by(&self, entry: &TranscriptEntry) -> bool {
        let TranscriptEntry::ToolCall { title: Some(_), status, .. } = entry else { return false };
        self.has_ended() && matches!(status.as_deref(), Some("pending" | "in_progress"))
    }

    pub(super) fn is_answered_by(&self, decision: &Decision) -> bool {
        self.is_asking() && self.request.as_ref().map(|request| &request.id) == decision.request_id.as_ref()
    }

    pub(super) fn decide(&mut self, decision: Decision) {
        if let Some(request) = &mut self.request {
            request.decision = Some(decision);
        }
    }

    /// Takes an entry about this call, which gives only what is new.
    pub(super) fn update(&mut self, entry: TranscriptEntry) {
        match entry {
            TranscriptEntry::ToolCall { title, status, arguments, diff, shown, output, output_continues, .. } => {
                replace(&mut self.title, title);
                replace(&mut self.status, status);
                replace(&mut self.arguments, arguments);
                replace(&mut self.diff, diff);
                replace(&mut self.shown, shown);
                if let Some(output) = output {
                    self.add_output(output, output_continues);
                }
            }
            TranscriptEntry::Request { id, title, arguments, diff, .. } => {
                // A request may have only some of the arguments that its call was announced with.
                self.arguments = self.arguments.take().or(arguments);
                replace(&mut self.diff, diff);
                self.request = Some(Request { id, title, decision: None });
            }
            _ => {}
        }
    }

    /// Some agents send all of a tool's output each time, and others only its next part.
    fn add_output(&mut self, new: String, continues: bool) {
        match &mut self.output {
            Some(so_far) if continues => so_far.push_str(&new),
            Some(so_far) if so_far.contains(&new) => {}
            Some(so_far) if !new.contains(so_far.as_str()) => so_far.push_str(&new),
            _ => self.output = Some(new),
        }
    }

    pub(super) fn abandon(&mut self, how: Abandoned) {
        self.abandoned.get_or_insert(how);
    }

    pub(super) fn note_death(&mut self) {
        if self.abandoned.is_some() {
            self.abandoned = Some(Abandoned::CutOff);
        }
    }
}

/// Returns what is inside, if all of a text is one block of code in markdown. Claude Code wraps a tool's output so.
fn without_fence(text: &str) -> Option<&str> {
    let (opening, rest) = text.split_once('\n')?;
    let fence = opening.trim_end_matches(|character: char| character.is_ascii_alphanumeric());
    if fence.len() < 3 || fence.contains(|character| character != '`') {
        return None;
    }
    let inside = rest.trim_end().strip_suffix(fence)?;
    if inside.contains(fence) { None } else { Some(inside) }
}

fn replace(value: &mut Option<String>, new: Option<String>) {
    if new.is_some() {
        *value = new;
    }
}
