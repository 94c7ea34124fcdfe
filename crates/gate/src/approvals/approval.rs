//! An approval as the API shows it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use towline_base::{ApprovalId, RunId, TaskId};
use towline_notify::Subject;
use utoipa::ToSchema;

use crate::{Action, Answers, PartRuling, Question, RuleRef};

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
    /// The agent's own words for it.
    pub label: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Approval {
    #[schema(value_type = String)]
    pub id: ApprovalId,
    pub state: State,
    pub r#use: Use,
    #[schema(value_type = String)]
    pub action: Action,
    /// The name of the key that asks.
    pub caller: String,
    /// The name that the program which uses the key gives itself, such as an MCP client. Nothing proves it.
    pub client: Option<String>,
    /// The task for which it is asked.
    #[schema(value_type = Option<String>)]
    pub task: Option<TaskId>,
    /// The values of a run's `env` read `***` without the scope `approve`, in events, and once the approval is over.
    #[schema(value_type = Object)]
    pub arguments: Box<RawValue>,
    /// What it runs with in their place, when it is `modified`.
    #[schema(value_type = Option<Object>)]
    pub final_arguments: Option<Box<RawValue>>,
    /// The rule that held it.
    pub rule: Option<RuleRef>,
    /// The commands and paths for which it was held, each with its rule. There are at most 20.
    #[serde(default)]
    #[schema(required)]
    pub held: Vec<PartRuling>,
    /// What a grant that comes with its approval covers, in words. With none, it can be approved only once.
    #[serde(default)]
    #[schema(required)]
    pub grant: Vec<String>,
    /// Why only a person can decide it, where the rules and the grants can't.
    pub doubt: Option<String>,
    /// If there are any, an approval must pick one, unless it answers a question in words.
    #[serde(default)]
    #[schema(required)]
    pub choices: Vec<Choice>,
    /// The id of the one that was picked.
    pub choice: Option<String>,
    /// What an agent asks a person, for the action `question:AGENT`.
    #[serde(default)]
    #[schema(required)]
    pub questions: Vec<Question>,
    /// What was answered, by the questions' ids: the ids of options, and the person's own words.
    #[serde(default)]
    #[schema(required, value_type = BTreeMap<String, Vec<String>>)]
    pub answers: Answers,
    /// A unified diff: of an agent's edit, or of a proposal from the current file where that is configured.
    pub diff: Option<String>,
    /// The run that waits for it.
    #[schema(value_type = Option<String>)]
    pub run_id: Option<RunId>,
    /// What the person who decided has written for the caller.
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
    /// Whether its decision can leave a grant.
    pub fn can_be_granted(&self) -> bool {
        !self.grant.is_empty()
    }

    /// Whether it is a question of a plan's or an agent's, which is answered and not just approved.
    pub fn is_question(&self) -> bool {
        matches!(self.action, Action::Signal { .. } | Action::Question { .. })
    }

    pub fn is_agent_question(&self) -> bool {
        matches!(self.action, Action::Question { .. })
    }

    pub fn is_proposal(&self) -> bool {
        matches!(self.action, Action::Proposal { .. })
    }

    /// The key's name, with its client's in brackets.
    pub fn asker(&self) -> String {
        self.subject().asker()
    }

    pub(crate) fn subject(&self) -> Subject {
        Subject {
            id: self.id.clone(),
            action: self.action.name(),
            caller: self.caller.clone(),
            client: self.client.clone(),
            task: self.task.clone(),
        }
    }

    /// The raw arguments that the action runs with.
    pub fn effective_arguments(&self) -> &str {
        self.final_arguments.as_ref().unwrap_or(&self.arguments).get()
    }

    /// What became of the action, if the decision allows it.
    pub fn outcome(&self) -> Option<&'static str> {
        if !self.state.allows() {
            return None;
        }
        Some(match self.r#use {
            Use::Started => "running",
            Use::Unknown => "outcome unknown",
            _ if self.error.is_some() => "failed",
            Use::Unused => "not used yet",
            Use::Finished => "done",
        })
    }

    /// The approver's notes as the end of a sentence for the caller, if there are any.
    pub fn notes_suffix(&self) -> String {
        self.notes.as_ref().map(|notes| format!(" Notes: {notes}")).unwrap_or_default()
    }

    /// Why the action does not run, in words for its caller.
    pub fn refusal(&self) -> String {
        let Self { id, action, .. } = self;
        match self.state {
            State::Rejected => {
                let by = self.decided_by.as_deref().unwrap_or_default();
                format!("{action:.200} was rejected by {by} (approval {id}), and did not run.{}", self.notes_suffix())
            }
            State::Withdrawn => {
                let why = self.error.as_deref().unwrap_or("its caller cancelled");
                format!("The approval {id} for {action:.200} was withdrawn, and nothing ran: {why}.")
            }
            _ => format!("The approval {id} for {action:.200} expired, and nothing ran. Repeat the call to ask again."),
        }
    }
}
