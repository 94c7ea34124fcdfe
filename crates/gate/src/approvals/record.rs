//! An approval as the API shows it, and as it is stored.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use towline_store::{ApprovalRecord, ApprovalRow, ResultChange};
use utoipa::ToSchema;

use super::{Effects, secrets};
use crate::{Caller, RuleRef};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ApprovalState)]
pub enum State {
    Pending,
    Approved,
    /// Approved with other arguments.
    Modified,
    Rejected,
    Expired,
    Withdrawn,
}

impl State {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Approved => "approved",
            Self::Modified => "modified",
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::Withdrawn => "withdrawn",
        }
    }

    pub fn allows(self) -> bool {
        matches!(self, Self::Approved | Self::Modified)
    }
}

/// What became of an approved action.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Use {
    Unused,
    Started,
    Finished,
    /// It was cut off, and may or may not have acted.
    Unknown,
}

/// One of several ways to approve a request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Choice {
    pub id: String,
    /// In the agent's words.
    pub label: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Approval {
    pub id: String,
    pub state: State,
    pub r#use: Use,
    pub action: String,
    /// The name of the key that asks.
    pub caller: String,
    /// The values of a run's `env` read `***` without the scope `approve`, in events, and once the approval is over.
    #[schema(value_type = Object)]
    pub arguments: Box<RawValue>,
    /// What it runs with in their place, when it is `modified`.
    #[schema(value_type = Option<Object>)]
    pub final_arguments: Option<Box<RawValue>>,
    /// The rule that held it.
    pub rule: Option<RuleRef>,
    /// Why only a person can decide it, where the rules and the grants can't.
    pub doubt: Option<String>,
    /// If there are any, an approval must pick one.
    #[serde(default)]
    #[schema(required)]
    pub choices: Vec<Choice>,
    /// The id of the one that was picked.
    pub choice: Option<String>,
    /// The project of the session that asks through a hook.
    pub project: Option<String>,
    /// A unified diff: of an agent's edit, or of a proposal from the current file where that is configured.
    pub diff: Option<String>,
    /// The run that waits for it.
    pub run_id: Option<String>,
    /// From whoever decided, for the caller.
    pub notes: Option<String>,
    /// Why its use failed or was cut off.
    pub error: Option<String>,
    pub decided_by: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub decided_at: Option<Timestamp>,
    /// Until when it can be decided; after that used; after that, until when its outcome is kept.
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}

impl Approval {
    pub fn always_asks(&self) -> bool {
        crate::action::always_asks(&self.action)
    }

    /// Whether its decision can leave a grant.
    pub fn can_be_granted(&self) -> bool {
        !self.always_asks() && self.doubt.is_none()
    }

    /// Whether it is a plan's question, whose notes are the answer.
    pub fn is_question(&self) -> bool {
        self.action.starts_with("signal:")
    }

    pub fn is_proposal(&self) -> bool {
        self.action.starts_with("proposal:")
    }

    /// The raw arguments that the action runs with.
    pub fn effective_arguments(&self) -> &str {
        self.final_arguments.as_ref().unwrap_or(&self.arguments).get()
    }

    /// What became of the action, if the decision allows it.
    pub fn outcome(&self) -> Option<&'static str> {
        self.state.allows().then_some(match (self.r#use, &self.error) {
            (Use::Started, _) => "running",
            (Use::Unknown, _) => "outcome unknown",
            (_, Some(_)) => "failed",
            (Use::Unused, None) => "not used yet",
            (Use::Finished, None) => "done",
        })
    }

    /// Why the action does not run, in words for its caller.
    pub fn refusal(&self) -> String {
        let (id, action) = (&self.id, &self.action);
        let notes = self.notes.as_ref().map(|notes| format!(" Notes: {notes}")).unwrap_or_default();
        match self.state {
            State::Rejected => format!(
                "{action:.200} was rejected by {} (approval {id}), and did not run.{notes}",
                self.decided_by.as_deref().unwrap_or_default()
            ),
            State::Withdrawn => format!(
                "The approval {id} for {action:.200} was withdrawn, and nothing ran: {}.",
                self.error.as_deref().unwrap_or("its caller cancelled")
            ),
            _ => format!("The approval {id} for {action:.200} expired, and nothing ran. Repeat the call to ask again."),
        }
    }
}

/// What only the daemon needs.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Private {
    pub(super) caller: Caller,
    pub(super) binding: String,
    pub(super) open: bool,
    /// It came through a door that agents use, so its own key can't decide it.
    pub(super) by_agent: bool,
    /// The tool's annotations, for when the rules are consulted again.
    pub(super) annotations: Option<String>,
    /// What the daemon needs to act on it with no caller waiting.
    pub(super) job: Option<String>,
    /// How many answers are carrying its outcome to a caller right now.
    #[serde(default)]
    pub(super) deliveries: u32,
    /// Its arguments with their secrets, until it is over.
    unmasked: Option<Unmasked>,
    /// Of its decision, to tell a repeat of that from another.
    pub(super) allow_for: Option<u64>,
    /// Nothing more will happen to it.
    pub(super) settled: bool,
}

impl Private {
    pub(super) fn new(ask: &super::Ask, binding: &str) -> Self {
        Self {
            caller: ask.caller.clone(),
            binding: binding.into(),
            open: true,
            by_agent: ask.by_agent || crate::agent_of(&ask.caller.name).is_some(),
            annotations: ask.annotations.map(String::from),
            job: ask.job.clone(),
            deliveries: 0,
            unmasked: None,
            allow_for: None,
            settled: false,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Unmasked {
    arguments: Box<RawValue>,
    final_arguments: Option<Box<RawValue>>,
}

/// An approval in memory, where its arguments have their secrets for as long as those are stored.
pub(super) struct Record {
    pub(super) approval: Approval,
    pub(super) private: Private,
    pub(super) result: ResultChange,
    /// As it was read.
    pub(super) row: ApprovalRow,
}

impl Record {
    pub(super) fn read(row: ApprovalRow) -> Result<Self, towline_store::Error> {
        let mut approval: Approval = towline_store::read("an approval", &row.body)?;
        let mut private: Private = towline_store::read("an approval", &row.private)?;
        if let Some(unmasked) = private.unmasked.take() {
            approval.arguments = unmasked.arguments;
            approval.final_arguments = unmasked.final_arguments;
        }
        Ok(Self { approval, private, result: ResultChange::Keep, row })
    }

    pub(super) fn stored(&self) -> ApprovalRecord<'_> {
        let Self { approval, private, result, .. } = self;
        let mut public = Cow::Borrowed(approval);
        let mut hidden = Cow::Borrowed(private);
        if secrets::may_be_in(&approval.action) {
            public.to_mut().mask_secrets();
            if !self.is_over() {
                let arguments = approval.arguments.clone();
                hidden.to_mut().unmasked =
                    Some(Unmasked { arguments, final_arguments: approval.final_arguments.clone() });
            }
        }
        ApprovalRecord {
            id: &approval.id,
            caller_id: &private.caller.id,
            binding: &private.binding,
            state: approval.state.as_str(),
            is_open: private.open,
            due_at: (!private.settled).then(|| approval.expires_at.as_millisecond()),
            is_closed: self.is_over() && !private.open,
            // Not through a `Value`, which would change the arguments' numbers. Neither type has a way to fail.
            body: serde_json::to_string(&public).unwrap_or_default(),
            private: serde_json::to_string(&hidden).unwrap_or_default(),
            result,
        }
    }

    /// Whether it has been refused, or its use has ended.
    pub(super) fn is_over(&self) -> bool {
        !self.is_unused() && self.approval.r#use != Use::Started
    }

    /// Whether it still waits for a decision or for its use.
    pub(super) fn is_unused(&self) -> bool {
        self.approval.r#use == Use::Unused && (self.approval.state == State::Pending || self.approval.state.allows())
    }

    pub(super) fn is_due(&self) -> bool {
        !self.private.settled && self.approval.expires_at.as_millisecond() <= Timestamp::now().as_millisecond()
    }

    /// Takes the step that is due, if one is. `next` is when the one after it will be.
    pub(super) fn lapse(&mut self, next: Timestamp) -> Option<Effects> {
        if !self.is_due() {
            return None;
        }
        if self.is_unused() {
            (self.approval.state, self.approval.expires_at) = (State::Expired, next);
            return Effects::audited("towline", "approval.expire", json!({"action": self.approval.action}));
        }
        if self.approval.r#use == Use::Started {
            self.approval.expires_at = next;
        } else {
            self.private.open = false;
            self.private.settled = true;
            self.private.job = None;
            self.result = ResultChange::Forget;
        }
        Some(Effects::default())
    }
}
