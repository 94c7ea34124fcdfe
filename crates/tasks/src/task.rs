//! A task as the API shows it.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use towline_agents::{Agent, Tokens};
use towline_base::{ApprovalId, MessageId, NodeId, RunId, TaskId};
use towline_git::ObjectId;
use towline_notify::TaskSubject;
use utoipa::ToSchema;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    /// It waits for a free place.
    Queued,
    /// It is being set up, or its agent has a turn.
    Working,
    /// For a person.
    Waiting,
    /// Towline is running its check.
    Checking,
    /// Its agent is done, and its check, if it has one, has passed on exactly its tree.
    Ready,
    Failed,
    Stopped,
    Merged,
    Discarded,
}

impl TaskState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Working => "working",
            Self::Waiting => "waiting",
            Self::Checking => "checking",
            Self::Ready => "ready",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
            Self::Merged => "merged",
            Self::Discarded => "discarded",
        }
    }

    /// Whether more will happen to it with nobody telling it anything new.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Queued | Self::Working | Self::Waiting | Self::Checking)
    }

    pub fn is_final(self) -> bool {
        matches!(self, Self::Merged | Self::Discarded)
    }
}

/// Why a task has failed or stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TaskReason {
    /// It was not allowed to start, and so is discarded.
    Denied,
    Checkout,
    Setup,
    /// Its agent failed, or did not finish its turn.
    Agent,
    Check,
    Budget,
    Interrupted,
    Stopped,
    /// The node with its checkout was retired.
    Lost,
    /// Towline itself could not go on with it.
    Error,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Task {
    #[schema(value_type = String)]
    pub id: TaskId,
    pub state: TaskState,
    /// Set when it has `failed` or `stopped`.
    pub reason: Option<TaskReason>,
    /// The reason, in words. On a task that is merged or discarded, why its checkout is still there.
    pub error: Option<String>,
    /// The first line of its text, and the first 2,000 characters. Its first message has all of it.
    pub title: String,
    pub text: String,
    #[schema(value_type = String)]
    pub message_id: MessageId,
    pub agent: String,
    /// The name of the key that started it.
    pub caller: String,
    /// The node that has its checkout.
    #[schema(value_type = String)]
    pub node: NodeId,
    /// That node is away, so this is the last that is known of it.
    pub unreachable: bool,
    /// The folder of its repository.
    pub repo: String,
    /// The branch that it started from, and is merged into.
    pub base: String,
    /// A task that started from anything but a local branch can only be pushed.
    pub base_is_branch: bool,
    /// The commit of the base that it has, from its start or from its latest update. Its diff is against this.
    #[schema(value_type = String)]
    pub base_commit: ObjectId,
    pub branch: String,
    /// Its checkout. Null once that is removed.
    pub folder: Option<String>,
    /// The git tree of its files when its agent last came to rest.
    #[schema(value_type = Option<String>)]
    pub tree: Option<ObjectId>,
    /// How that tree differs from the base.
    pub changes: Option<Changes>,
    pub setup: Option<String>,
    #[schema(value_type = Option<String>)]
    pub setup_run_id: Option<RunId>,
    pub check: Option<String>,
    /// The latest run of its check, whether or not that passed.
    #[schema(value_type = Option<String>)]
    pub check_run_id: Option<RunId>,
    /// How often in a row a failure has gone back to its agent, and how often it may.
    pub failed_checks: u32,
    pub check_attempts: u32,
    /// Set while its check is known to pass on its tree.
    pub evidence: Option<Evidence>,
    pub model: Option<String>,
    pub mode: Option<String>,
    /// The most that it may cost, in US dollars, and the most tokens that it may use.
    pub budget: Option<f64>,
    pub token_budget: Option<u64>,
    /// Null until its agent reports them.
    pub cost_usd: Option<f64>,
    pub tokens: Option<Tokens>,
    /// Its own process of the agent, once that has been started.
    pub agent_status: Option<Agent>,
    /// The approval that its start, its set-up command or its check waits for. In the answer to a merge or a push, the one
    /// that this waits for.
    #[schema(value_type = Option<String>)]
    pub approval_id: Option<ApprovalId>,
    /// It is merged as soon as its check has passed together with the moved base.
    pub merging: bool,
    /// Why the last merge that had begun was given up.
    pub merge_error: Option<String>,
    /// The commit that merged it.
    #[schema(value_type = Option<String>)]
    pub commit: Option<ObjectId>,
    /// Its latest push.
    pub push: Option<Push>,
    /// The ref in its repository that keeps its work, once its checkout is removed.
    pub kept_ref: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// When its state last changed.
    #[schema(value_type = String, format = DateTime)]
    pub updated_at: Timestamp,
}

/// Towline has seen a task's check pass on this tree.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Evidence {
    #[schema(value_type = String)]
    pub tree: ObjectId,
    /// What ran, with any edit that an approver made.
    pub command: String,
    #[schema(value_type = String)]
    pub run_id: RunId,
    #[schema(value_type = String, format = DateTime)]
    pub passed_at: Timestamp,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = TaskChanges)]
pub struct Changes {
    pub files: u64,
    /// How many of those look like tests, or are named by the check.
    pub test_files: u64,
    /// Lines.
    pub added: u64,
    pub removed: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = TaskPush)]
pub struct Push {
    pub remote: String,
    #[schema(value_type = String)]
    pub commit: ObjectId,
    #[schema(value_type = String)]
    pub tree: ObjectId,
    /// What the remote answered, which often has a link for a pull request.
    pub said: String,
}

impl fmt::Display for Changes {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { files, added, removed, .. } = self;
        write!(formatter, "{files} file{}, +{added} -{removed}", if *files == 1 { "" } else { "s" })
    }
}

fn amounts(usd: Option<f64>, tokens: Option<u64>) -> Option<String> {
    match (usd, tokens) {
        (Some(usd), Some(tokens)) => Some(format!("${usd:.2}, {tokens} tokens")),
        (Some(usd), None) => Some(format!("${usd:.2}")),
        (None, Some(tokens)) => Some(format!("{tokens} tokens")),
        (None, None) => None,
    }
}

impl Task {
    /// The name of its repository's folder.
    pub fn repo_name(&self) -> &str {
        self.repo.rsplit('/').next().unwrap_or_default()
    }

    /// The one word for it in a list.
    pub fn shown_state(&self) -> &'static str {
        if self.unreachable {
            "unreachable"
        } else if self.merging && self.state != TaskState::Waiting {
            "merging"
        } else {
            self.state.as_str()
        }
    }

    /// What its agent has used so far, in words.
    pub fn spent(&self) -> Option<String> {
        let tokens = self.tokens.map(|tokens| tokens.total()).filter(|total| *total > 0);
        amounts(self.cost_usd.filter(|usd| *usd > 0.0), tokens)
    }

    pub fn shown_budget(&self) -> Option<String> {
        amounts(self.budget, self.token_budget)
    }

    /// Puts it into a state that has no reason.
    pub(crate) fn enter(&mut self, state: TaskState) {
        if self.state != state {
            self.updated_at = Timestamp::now();
        }
        self.state = state;
        self.reason = None;
        self.error = None;
    }

    pub(crate) fn subject(&self) -> TaskSubject {
        TaskSubject { id: self.id.clone(), agent: self.agent.clone(), repo: self.repo_name().into() }
    }

    /// How many turns its agent has ended, in any way.
    pub(crate) fn turns(&self) -> u64 {
        self.agent_status.as_ref().map_or(0, |agent| agent.turns.done + agent.turns.failed)
    }
}
