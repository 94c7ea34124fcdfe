//! What is stored of a task: what the API shows, and how far its worker has come.

use serde::{Deserialize, Serialize};
use towline_base::{ApprovalId, RunId};
use towline_gate::Door;
use towline_git::{ObjectId, Source, Update};
use towline_identity::Caller;
use towline_store::{TaskRecord, TaskRow};

use crate::{Task, TaskReason, TaskState};

/// What a task's worker does next.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    /// It waits for a person to approve its start.
    Approval(ApprovalId),
    Checkout,
    SetUp,
    /// Its agent works on its messages.
    Talking,
    Checking(Check),
    /// Its checkout gets the base's new commits.
    Updating,
    /// This commit goes into the base branch.
    Landing(ObjectId),
    /// Its processes are ended, and it then gets this state.
    Halting(Halt),
    /// It is merged or discarded, and its checkout is removed.
    Closing,
    Idle,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Check {
    /// These are the files that the check begins with.
    pub(crate) tree: ObjectId,
    /// This counts how often it has begun again, because its run was lost or the files changed under it.
    pub(crate) reruns: u32,
    /// A failure goes back to the agent. That is not so where a person has asked for the check, or has edited the files.
    pub(crate) hands_back: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Halt {
    pub(crate) state: TaskState,
    pub(crate) reason: Option<TaskReason>,
    pub(crate) error: Option<String>,
}

impl Halt {
    pub(crate) const DISCARDED: Self = Self { state: TaskState::Discarded, reason: None, error: None };

    pub(crate) fn new(state: TaskState, reason: TaskReason, error: impl ToString) -> Self {
        Self { state, reason: Some(reason), error: Some(error.to_string()) }
    }

    pub(crate) fn apply_to(&self, task: &mut Task) {
        task.enter(self.state);
        task.reason = self.reason;
        task.error.clone_from(&self.error);
        task.approval_id = None;
    }
}

/// A run of a task's set-up command or check. It is committed before it is asked for, so it starts at most once.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct PlannedRun {
    pub(crate) id: RunId,
    pub(crate) command: String,
    /// The request has named the command, and not the config. So it passes the gate, as a run of that caller's.
    pub(crate) is_named: bool,
}

/// A merge that has been allowed, and is under way.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Merge {
    pub(crate) actor: String,
    /// This is the tree that was reviewed, together with whatever the base has gained since. No other is merged.
    pub(crate) tree: ObjectId,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) phase: Phase,
    /// This is who started the task, and how.
    pub(crate) caller: Caller,
    pub(crate) door: Door,
    pub(crate) source: Source,
    pub(crate) names_setup: bool,
    pub(crate) names_check: bool,
    pub(crate) has_checkout: bool,
    pub(crate) is_set_up: bool,
    /// Its agent may have a process.
    pub(crate) has_agent: bool,
    pub(crate) run: Option<PlannedRun>,
    /// This update has begun, and must be finished before anything else touches the checkout.
    pub(crate) update: Option<Update>,
    /// An update has left conflict markers in these files.
    pub(crate) conflicts: Vec<String>,
    pub(crate) merge: Option<Merge>,
    /// The messages up to this place in its queue were left there when it stopped. Only a newer one takes it up again.
    pub(crate) left_until: i64,
    /// So many of its agent's turns have been acted on.
    pub(crate) turns_seen: u64,
    /// Its agent went back to work while its files were checked, so they are checked afterwards even if no turn has ended.
    pub(crate) resumes_check: bool,
    /// This counts the turns in a row that a crash has cut off.
    pub(crate) crashes: u32,
    /// It has got a new budget, of which its agent's process may not know.
    #[serde(default)]
    pub(crate) has_new_budget: bool,
    /// This says who has interrupted its agent's turn.
    pub(crate) interrupted_by: Option<String>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Record {
    pub(crate) task: Task,
    pub(crate) progress: Progress,
}

impl Record {
    pub(crate) fn read(row: &TaskRow) -> Result<Self, towline_store::Error> {
        Ok(Self {
            task: towline_store::read("a task", &row.body)?,
            progress: towline_store::read("a task", &row.private)?,
        })
    }

    pub(crate) fn stored(&self) -> TaskRecord<'_> {
        let Self { task, progress } = self;
        TaskRecord {
            id: &task.id,
            node: &task.node,
            caller_id: progress.caller.owner(),
            state: task.state.as_str(),
            is_busy: progress.phase != Phase::Idle,
            closed_at: if task.state.is_final() { Some(task.updated_at.as_millisecond()) } else { None },
            body: serde_json::json!(task).to_string(),
            private: serde_json::json!(progress).to_string(),
        }
    }
}
