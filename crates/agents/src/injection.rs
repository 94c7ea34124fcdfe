//! The messages that were sent into a turn while it was under way, folded from the run's log. No I/O.
//!
//! An agent puts such a message aside until it next calls its model, and does not say when that is. Claude Code and Codex
//! drop it if the turn is cancelled before then. So this also follows where one response of the model ends and the next begins.

use towline_wire::{Message, Object, RpcError, acp};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Injected,
    StartedNewTurn,
    /// The agent has not taken it, so it needs a prompt.
    Declined,
}

impl Outcome {
    pub(crate) fn of(answer: &Result<&str, RpcError>) -> Self {
        let Ok(result) = answer else { return Self::Declined };
        match Object::or_empty(result).string("outcome").as_deref() {
            Some("startedNewTurn") => Self::StartedNewTurn,
            Some("promptRequired" | "failed") => Self::Declined,
            // What may have been taken is never sent again.
            _ => Self::Injected,
        }
    }
}

pub(crate) struct Injection {
    delivery: String,
    request_id: String,
    pub(crate) outcome: Option<Outcome>,
    /// The model has begun a response since it was sent.
    pub(crate) may_be_read: bool,
}

#[derive(Default)]
pub(crate) struct Injections {
    sent: Vec<Injection>,
    /// More output of the model would belong to the response that it has begun.
    is_in_response: bool,
}

impl Injections {
    pub(crate) fn find(&self, delivery: &str) -> Option<&Injection> {
        self.sent.iter().find(|injection| injection.delivery == delivery)
    }

    pub(crate) fn are_answered(&self) -> bool {
        self.sent.iter().all(|injection| injection.outcome.is_some())
    }

    pub(crate) fn note_sent(&mut self, request: &Message) {
        let delivery = acp::delivery_of(request);
        self.sent.push(Injection { delivery, request_id: request.id().into(), outcome: None, may_be_read: false });
    }

    /// Returns the outcome, if `id` is that of one of these requests.
    pub(crate) fn note_answer(&mut self, id: &str, answer: &Result<&str, RpcError>) -> Option<Outcome> {
        let injection = self.sent.iter_mut().find(|sent| sent.request_id == id && sent.outcome.is_none())?;
        injection.outcome = Some(Outcome::of(answer));
        injection.outcome
    }

    /// Notes that the model has written, thought or called a tool.
    pub(crate) fn note_output(&mut self) {
        if !self.is_in_response {
            for injection in &mut self.sent {
                injection.may_be_read = true;
            }
        }
        self.is_in_response = true;
    }

    /// Notes what may come between two responses: the end of a tool call, or a count of tokens.
    pub(crate) fn note_gap(&mut self) {
        self.is_in_response = false;
    }
}
