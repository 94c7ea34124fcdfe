//! A message as the API shows it and the store keeps it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use towline_base::{ApprovalId, MessageId, RunId, TaskId};
use towline_store::{MessageChange, MessageRecord, MessageRow};
use utoipa::ToSchema;

use crate::{Attachment, AttachmentInfo, Delivery};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MessageState {
    /// A rule holds it for a person. It joins the queue when it is approved.
    Held,
    Queued,
    /// Its turn is under way.
    Delivered,
    Done,
    /// It could not be delivered, or its turn was cut off. It stays until someone retries or discards it.
    Dead,
    Discarded,
}

impl MessageState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Held => "held",
            Self::Queued => "queued",
            Self::Delivered => "delivered",
            Self::Done => "done",
            Self::Dead => "dead",
            Self::Discarded => "discarded",
        }
    }

    /// Whether nothing more happens to it by itself.
    pub fn is_settled(self) -> bool {
        matches!(self, Self::Done | Self::Dead | Self::Discarded)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MessageRequest {
    /// An agent's name, `all`, or `orchestrator` for the least busy.
    pub to: String,
    pub text: String,
    /// Narrows `all` and `orchestrator` to the agents of this role.
    pub role: Option<String>,
    /// Has it join the turn that is under way, if the agent can take it there. Otherwise it is queued as usual.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub steer: bool,
    /// Up to 10 texts and images, of 16 MiB together.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Message {
    #[schema(value_type = String)]
    pub id: MessageId,
    pub state: MessageState,
    /// Whom it was sent to, and the agent that this stood for.
    pub to: String,
    pub role: Option<String>,
    pub agent: String,
    /// The task in whose conversation it is. With none, it is in its agent's standing conversation.
    #[schema(value_type = Option<String>)]
    pub task: Option<TaskId>,
    pub text: String,
    #[serde(default)]
    #[schema(required)]
    pub attachments: Vec<AttachmentInfo>,
    /// It may join a turn that is under way.
    #[serde(default)]
    #[schema(required)]
    pub steer: bool,
    /// The message whose turn it has joined.
    #[schema(value_type = Option<String>)]
    pub joined: Option<MessageId>,
    /// The rejection whose note it is. Such a message is ahead of the rest of its queue.
    #[schema(value_type = Option<String>)]
    pub note_of: Option<ApprovalId>,
    /// The agent ran out of quota after it had begun with it, in the conversation that this run began. In the same
    /// conversation, it is told to go on.
    #[schema(value_type = Option<String>)]
    pub continues_in: Option<RunId>,
    /// The name of the key that sent it.
    pub caller: String,
    /// Its sender has the scope `agents`, so a text such as `/compact` reaches the agent as a command.
    #[serde(default)]
    #[schema(required)]
    pub may_command: bool,
    /// What the agent wrote in its turn, once that is over: the last 256 KiB.
    pub reply: Option<String>,
    /// Why the agent ended the turn, as it said.
    pub stop_reason: Option<String>,
    /// Why it is dead, or why its last delivery failed.
    pub reason: Option<String>,
    /// How often its delivery has been tried.
    pub attempts: u32,
    /// The approval that it needed, if it did.
    #[schema(value_type = Option<String>)]
    pub approval_id: Option<ApprovalId>,
    /// The run that got it, and where its turn starts in that run's transcript.
    #[schema(value_type = Option<String>)]
    pub run_id: Option<RunId>,
    pub cursor: Option<String>,
    /// The turns that it had before it was retried: the last 50, oldest first.
    #[serde(default)]
    #[schema(required)]
    pub earlier_deliveries: Vec<Delivery>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub delivered_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub finished_at: Option<Timestamp>,
}

impl Message {
    pub(crate) fn read(row: &MessageRow) -> Result<Self, towline_store::Error> {
        towline_store::read("a message", &row.body)
    }

    /// Returns the name of the queue that it is in.
    pub fn queue(&self) -> String {
        self.task.as_ref().map_or_else(|| self.agent.clone(), task_queue)
    }

    pub(crate) fn record(&self) -> MessageRecord<'_> {
        let closed_at = match self.state {
            MessageState::Done | MessageState::Discarded => self.finished_at.map(|at| at.as_millisecond()),
            _ => None,
        };
        MessageRecord {
            id: &self.id,
            queue: self.queue(),
            state: self.state.as_str(),
            steers: self.steer,
            goes_first: self.note_of.is_some(),
            closed_at,
            body: serde_json::json!(self).to_string(),
        }
    }

    /// Returns the change that turns the stored message, which must be in the state `from`, into this one.
    pub(crate) fn change(&self, from: MessageState) -> MessageChange<'_> {
        let to_back = self.state == MessageState::Queued && matches!(from, MessageState::Held | MessageState::Dead);
        MessageChange { record: self.record(), from: from.as_str(), to_back }
    }

    pub(crate) fn ended(self, state: MessageState, reason: Option<String>) -> Self {
        Self { state, reason, finished_at: Some(Timestamp::now()), ..self }
    }

    /// Returns it in `state`, ready for another delivery.
    pub(crate) fn renewed(self, state: MessageState) -> Self {
        Self {
            state,
            reply: None,
            stop_reason: None,
            reason: None,
            run_id: None,
            cursor: None,
            earlier_deliveries: self.deliveries_to_keep(),
            delivered_at: None,
            finished_at: None,
            ..self
        }
    }

    /// Has it sent whole, unless this is the conversation in which the agent began with it.
    pub(crate) fn enter(&mut self, conversation: Option<&RunId>) {
        if self.continues_in.as_ref() != conversation {
            self.continues_in = None;
        }
    }

    /// Names its present delivery, both in its prompt and as an input.
    pub(crate) fn turn_id(&self) -> String {
        format!("{}.{}", self.id, self.attempts)
    }
}

/// Returns the name of a task's queue. That of an agent's standing conversation is the agent's name, which has no colon.
pub fn task_queue(task: &TaskId) -> String {
    format!("task:{task}")
}

/// Returns the id of the message that a turn is for.
pub(crate) fn of_turn(turn_id: &str) -> Option<&str> {
    turn_id.split_once('.').map(|(message, _)| message)
}
