//! One turn, as far as the log has it.

use towline_wire::{Message, Object, RpcError, acp};

use super::{MAX_REPLY, describe};
use crate::injection::Injections;
use crate::{KnownAgent, Tokens};

pub(crate) struct Turn {
    /// This names the delivery that it is for.
    pub(crate) id: String,
    pub(super) request_id: String,
    pub(super) reply: String,
    /// This counts the pieces of the reply.
    pub(crate) pieces: u64,
    pub(crate) injections: Injections,
    /// These are the tokens of the model's calls so far, as far as the agent has told of each.
    pub(super) call_tokens: Tokens,
    /// These are the tokens that its result leaves out: those of subagents, and of work after its end.
    pub(super) side_tokens: Tokens,
    /// It has thought, asked or used a tool.
    pub(super) acted: bool,
    pub(crate) cancelled: bool,
    /// Its last request was refused, and it has written nothing since.
    pub(crate) is_silent_after_refusal: bool,
    /// The raw result.
    pub(crate) end: Option<Result<String, RpcError>>,
}

impl Turn {
    pub(super) fn new(prompt: &Message) -> Self {
        Self {
            id: acp::delivery_of(prompt),
            request_id: prompt.id().into(),
            reply: String::new(),
            pieces: 0,
            injections: Injections::default(),
            call_tokens: Tokens::default(),
            side_tokens: Tokens::default(),
            acted: false,
            cancelled: false,
            is_silent_after_refusal: false,
            end: None,
        }
    }

    /// Whether its prompt is all that the agent was sent in it, and the agent has shown no sign of having read that.
    pub(super) fn may_be_unread(&self) -> bool {
        self.end.is_none() && self.pieces == 0 && !self.acted && !self.cancelled && self.injections.are_answered()
    }

    /// Returns the raw result, which is empty unless it has ended well.
    fn result(&self) -> Object<'_> {
        match &self.end {
            Some(Ok(result)) => Object::or_empty(result),
            _ => Object::EMPTY,
        }
    }

    pub(crate) fn stop_reason(&self) -> Option<String> {
        self.result().string("stopReason").map(|reason| format!("{reason:.100}"))
    }

    /// Returns the tokens that it has used so far. Its result has none if it failed, or with Gemini CLI if it was interrupted,
    /// and opencode's has only those of the last call.
    pub(crate) fn tokens(&self, known: Option<KnownAgent>) -> Tokens {
        let reported = Tokens::of_usage(&self.result().child("usage"));
        let is_incomplete = reported.total() == 0 || known == Some(KnownAgent::Opencode);
        let calls_tell_more = is_incomplete && self.acted && self.call_tokens.total() > reported.total();
        let mut tokens = if calls_tell_more { self.call_tokens } else { reported };
        tokens.add(self.side_tokens);
        tokens
    }

    /// Has what the agent writes next begin a new paragraph.
    pub(super) fn break_paragraph(&mut self) {
        if !self.reply.is_empty() && !self.reply.ends_with('\n') {
            self.reply.push_str("\n\n");
        }
    }

    /// Whether anything came of it before it ended in `error`. Some agents write the error out as their reply.
    pub(crate) fn may_have_acted(&self, error: &RpcError) -> bool {
        self.acted || !describe(error).contains(&format!("{:.24}", self.reply.trim()))
    }

    /// Whether the agent has taken the prompt into its conversation.
    pub(crate) fn has_begun(&self) -> bool {
        match &self.end {
            Some(Ok(_)) => true,
            Some(Err(error)) => self.may_have_acted(error),
            None => self.acted || !self.reply.trim().is_empty(),
        }
    }

    pub(crate) fn reply(&self) -> String {
        let start = self.reply.ceil_char_boundary(self.reply.len().saturating_sub(MAX_REPLY));
        towline_base::redact(self.reply[start..].trim_end_matches('\n')).into()
    }
}
