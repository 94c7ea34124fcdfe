//! What people are told. A notice says who asks for what, and never holds the arguments, which may be secret.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use towline_base::{ApprovalId, TaskId};

pub enum Notice {
    ApprovalPending(Subject),
    /// A plan has a question for a person.
    QuestionPending(Subject),
    /// An agent has a question for a person.
    AgentAsks(Subject),
    /// An approved action has failed or was cut off.
    ApprovalFailed(Subject),
    /// A server's new or changed tools wait for approval.
    ToolsHeld(Subject),
    /// Clients now get this many new or changed tools of a server.
    ToolsChanged {
        server: String,
        count: usize,
    },
    /// The cause is left out, since it may quote anything.
    AgentFailed {
        agent: String,
    },
    /// An agent has sent nothing for a long time in the middle of a turn.
    AgentSilent(AgentSubject),
    AgentOutOfQuota(AgentSubject),
    TaskReady(TaskSubject),
    TaskFailed(TaskSubject),
    /// A task has been stopped by its budget.
    TaskOverBudget(TaskSubject),
    /// A merge that took long has been given up, and the task is still ready.
    TaskNotMerged(TaskSubject),
    /// A remote server waits for a person to sign in.
    SignInWanted {
        server: String,
    },
}

/// The agent that a notice is about, and the task that it works on.
pub struct AgentSubject {
    pub agent: String,
    pub task: Option<TaskId>,
}

impl AgentSubject {
    /// Returns a notice's text. `news` follows the agent's name.
    fn text(&self, news: &str) -> String {
        let agent = &self.agent;
        match &self.task {
            Some(task) => format!("The agent {agent} of the task {task} {news}. See: towline task show {task}"),
            None => format!("The agent {agent} {news}. See: towline agent list"),
        }
    }
}

/// The task that a notice is about. Its text is left out, since that may be secret.
pub struct TaskSubject {
    pub id: TaskId,
    pub agent: String,
    /// The name of its repository's folder.
    pub repo: String,
}

impl std::fmt::Display for TaskSubject {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let repo = format!("{:.100}", self.repo);
        write!(formatter, "The task {} ({} in {})", self.id, self.agent, repo.escape_debug())
    }
}

/// The approval that a notice is about.
pub struct Subject {
    pub id: ApprovalId,
    pub action: String,
    pub caller: String,
    pub client: Option<String>,
    pub task: Option<TaskId>,
}

/// A notice as it is stored, which is also the body of a JSON webhook.
#[derive(Serialize, Deserialize)]
pub(crate) struct Payload {
    r#type: String,
    timestamp: Timestamp,
    pub(crate) text: String,
    pub(crate) data: Data,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Data {
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    action: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    caller: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    client: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task: Option<TaskId>,
    pub(crate) url: String,
}

impl Subject {
    /// The key's name, with its client's in brackets.
    pub fn asker(&self) -> String {
        match &self.client {
            Some(client) if *client != self.caller => format!("{} ({client})", self.caller),
            _ => self.caller.clone(),
        }
    }

    /// The action's name holds a tool's, which a caller has chosen.
    fn shown_action(&self) -> String {
        format!("{:.200}", self.action).escape_debug().to_string()
    }
}

impl Notice {
    /// `base_url` is where its link leads.
    pub(crate) fn payload(&self, base_url: &str) -> Payload {
        Payload {
            r#type: self.event().into(),
            timestamp: Timestamp::now(),
            text: self.text(),
            data: self.data(base_url),
        }
    }

    fn event(&self) -> &'static str {
        match self {
            Self::ApprovalPending(_) | Self::QuestionPending(_) | Self::AgentAsks(_) | Self::ToolsHeld(_) => {
                "approval.pending"
            }
            Self::ToolsChanged { .. } => "tools.changed",
            Self::AgentSilent(_) => "agent.silent",
            Self::AgentOutOfQuota(_) => "agent.out_of_quota",
            Self::ApprovalFailed(_) => "approval.failed",
            Self::AgentFailed { .. } => "agent.failed",
            Self::TaskReady(_) => "task.ready",
            Self::TaskFailed(_) => "task.failed",
            Self::TaskNotMerged(_) => "task.not_merged",
            Self::TaskOverBudget(_) => "task.stopped",
            Self::SignInWanted { .. } => "server.wants_sign_in",
        }
    }

    fn text(&self) -> String {
        match self {
            Self::ApprovalPending(subject @ Subject { id, .. }) => {
                let waits = subject.task.as_ref().map(|task| format!("The task {task} waits: ")).unwrap_or_default();
                let asker = subject.asker();
                format!("{waits}{asker} asks for {}. Decide with: towline approve {id}", subject.shown_action())
            }
            Self::QuestionPending(subject @ Subject { id, .. }) => {
                format!("A plan has {}. Answer with: towline approve {id} -m TEXT", subject.shown_action())
            }
            Self::AgentAsks(subject @ Subject { id, .. }) => {
                let waits = subject.task.as_ref().map(|task| format!("The task {task} waits: ")).unwrap_or_default();
                format!("{waits}{} has a question. Answer with: towline approve {id} -m TEXT", subject.asker())
            }
            Self::ToolsHeld(subject) => {
                let action = subject.shown_action();
                format!(
                    "New or changed tools are withheld ({action}). Read the diff and decide with: towline approvals"
                )
            }
            Self::ToolsChanged { server, count } => {
                let tools = if *count == 1 { "tool" } else { "tools" };
                format!("The server {server} has {count} new or changed {tools}. See the diff: towline tools --changes")
            }
            Self::AgentSilent(agent) => agent.text("has gone silent in the middle of a turn, and may hang"),
            Self::AgentOutOfQuota(agent) => agent.text("is out of quota, and goes on when it has some again"),
            Self::ApprovalFailed(subject @ Subject { id, .. }) => {
                let action = subject.shown_action();
                let asker = subject.asker();
                format!("{action} was approved for {asker}, but failed or was cut off. See the approval {id}.")
            }
            Self::AgentFailed { agent } => format!("The agent {agent} has failed. See: towline agent list"),
            Self::SignInWanted { server } => format!("The server {server} wants sign-in. Run: towline login {server}"),
            Self::TaskReady(task) => format!("{task} is ready. See: towline task show {}", task.id),
            Self::TaskFailed(task) => format!("{task} has failed. See: towline task show {}", task.id),
            Self::TaskNotMerged(task) => format!("{task} was not merged. See: towline task show {}", task.id),
            Self::TaskOverBudget(task) => {
                format!("{task} was stopped by its budget. See: towline task show {}", task.id)
            }
        }
    }

    fn data(&self, base_url: &str) -> Data {
        match self {
            Self::ApprovalPending(subject)
            | Self::QuestionPending(subject)
            | Self::AgentAsks(subject)
            | Self::ToolsHeld(subject)
            | Self::ApprovalFailed(subject) => Data {
                id: subject.id.to_string(),
                action: Some(subject.shown_action()),
                caller: Some(subject.caller.clone()),
                client: subject.client.clone(),
                task: subject.task.clone(),
                url: format!("{base_url}/approvals/{}", subject.id),
            },
            Self::AgentSilent(AgentSubject { agent, task }) | Self::AgentOutOfQuota(AgentSubject { agent, task }) => {
                Data {
                    id: agent.clone(),
                    action: None,
                    caller: None,
                    client: None,
                    task: task.clone(),
                    url: match task {
                        Some(task) => format!("{base_url}/tasks/{task}"),
                        None => format!("{base_url}/agents/{agent}"),
                    },
                }
            }
            Self::SignInWanted { server } | Self::ToolsChanged { server, .. } => Data {
                id: server.clone(),
                action: None,
                caller: None,
                client: None,
                task: None,
                url: match self {
                    Self::ToolsChanged { .. } => format!("{base_url}/tools#changes"),
                    _ => format!("{base_url}/tools"),
                },
            },
            Self::AgentFailed { agent } => Data {
                id: agent.clone(),
                action: None,
                caller: None,
                client: None,
                task: None,
                url: format!("{base_url}/agents/{agent}"),
            },
            Self::TaskReady(task) | Self::TaskFailed(task) | Self::TaskOverBudget(task) | Self::TaskNotMerged(task) => {
                Data {
                    id: task.id.to_string(),
                    action: None,
                    caller: None,
                    client: None,
                    task: Some(task.id.clone()),
                    url: format!("{base_url}/tasks/{}", task.id),
                }
            }
        }
    }
}
