//! An approval as it is stored: what the API shows, and what only the daemon needs.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use towline_identity::{Caller, agent_of};
use towline_store::{ApprovalRecord, ApprovalRow, ResultChange};

use super::{Approval, Ask, Cover, Effects, State, Use};
use crate::{Attempt, Door};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Private {
    pub(crate) caller: Caller,
    /// The hash by which a repeat of the request finds it.
    binding: String,
    pub(crate) open: bool,
    /// It came through a door that agents use, so its own key can't decide it.
    pub(super) by_agent: bool,
    /// The tool's annotations are kept for when the rules are consulted again.
    annotations: Option<String>,
    /// What its kind needs to act on it with no caller waiting.
    pub(crate) job: Option<String>,
    /// How many answers are carrying its outcome to a caller right now.
    #[serde(default)]
    pub(super) deliveries: u32,
    /// Its arguments with their secrets are kept here until it is over.
    unmasked: Option<Unmasked>,
    /// The length of the grant that came with its decision, by which a repeat of that is told from another decision.
    pub(super) allow_for: Option<u64>,
    /// The grant that came with its decision lasts until it is revoked.
    #[serde(default)]
    pub(super) allow_always: bool,
    /// What a grant would cover.
    #[serde(default)]
    pub(super) covers: Vec<Cover>,
    /// Nothing more will happen to it.
    settled: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Unmasked {
    arguments: Box<RawValue>,
    final_arguments: Option<Box<RawValue>>,
}

/// An approval in memory. Its arguments have their secrets for as long as those are stored.
pub(crate) struct Record {
    pub(crate) approval: Approval,
    pub(crate) private: Private,
    pub(crate) result: ResultChange,
    /// The row as it was read.
    pub(super) row: ApprovalRow,
}

impl Record {
    pub(super) fn new(approval: Approval, ask: &Ask, binding: &str) -> Self {
        let caller = ask.attempt.caller;
        let private = Private {
            caller: caller.clone(),
            binding: binding.into(),
            open: true,
            by_agent: ask.door == Door::Agent || agent_of(&caller.name).is_some(),
            annotations: ask.attempt.annotations.map(String::from),
            job: ask.job.clone(),
            deliveries: 0,
            unmasked: None,
            allow_for: None,
            allow_always: false,
            covers: ask.ruling.covers.clone(),
            settled: false,
        };
        let row = ApprovalRow { seq: 0, version: 0, body: String::new(), private: String::new() };
        Self { approval, private, result: ResultChange::Keep, row }
    }

    pub(crate) fn read(row: ApprovalRow) -> Result<Self, towline_store::Error> {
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
        if approval.action.may_hold_secrets() {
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
            task: approval.task.as_deref(),
            binding: &private.binding,
            state: approval.state.as_str(),
            is_open: private.open,
            due_at: (!private.settled).then(|| approval.expires_at.as_millisecond()),
            is_closed: self.is_over() && !private.open,
            // A detour through a `Value` would change the arguments' numbers. Neither type has a way to fail.
            body: serde_json::to_string(&public).unwrap_or_default(),
            private: serde_json::to_string(&hidden).unwrap_or_default(),
            result,
        }
    }

    /// The attempt that it is about, with any edit that the approver made.
    pub(crate) fn attempt(&self) -> Attempt<'_> {
        Attempt {
            caller: &self.private.caller,
            action: &self.approval.action,
            arguments: self.approval.effective_arguments(),
            annotations: self.private.annotations.as_deref(),
        }
    }

    pub(crate) fn is_decided(&self) -> bool {
        self.approval.state != State::Pending
    }

    pub(crate) fn is_not_in_use(&self) -> bool {
        self.approval.r#use != Use::Started
    }

    /// Whether it has been refused, or its use has ended.
    pub(crate) fn is_over(&self) -> bool {
        !self.is_unused() && self.approval.r#use != Use::Started
    }

    /// Whether it still waits for a decision or for its use.
    pub(crate) fn is_unused(&self) -> bool {
        self.approval.r#use == Use::Unused && (self.approval.state == State::Pending || self.approval.state.allows())
    }

    pub(crate) fn is_due(&self) -> bool {
        !self.private.settled && self.approval.expires_at.as_millisecond() <= Timestamp::now().as_millisecond()
    }

    /// Takes the step that is due, if one is. `next` is when the one after it will be.
    pub(crate) fn lapse(&mut self, next: Timestamp) -> Option<Effects> {
        if !self.is_due() {
            return None;
        }
        if self.is_unused() {
            self.approval.state = State::Expired;
            self.approval.expires_at = next;
            return Some(Effects::audited("towline", "approval.expire", json!({"action": self.approval.action})));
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
