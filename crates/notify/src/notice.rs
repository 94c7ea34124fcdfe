//! What people are told. A notice says who asks for what, and never holds the arguments, which may be secret.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use towline_base::ApprovalId;

pub enum Notice {
    ApprovalPending(Subject),
    /// A plan has a question for a person.
    QuestionPending(Subject),
    /// An approved action has failed or was cut off.
    ApprovalFailed(Subject),
    /// The cause is left out, since it may quote anything.
    AgentFailed {
        agent: String,
    },
}

/// The approval that a notice is about.
pub struct Subject {
    pub id: ApprovalId,
    pub action: String,
    pub caller: String,
    pub client: Option<String>,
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
            Self::ApprovalPending(_) | Self::QuestionPending(_) => "approval.pending",
            Self::ApprovalFailed(_) => "approval.failed",
            Self::AgentFailed { .. } => "agent.failed",
        }
    }

    fn text(&self) -> String {
        match self {
            Self::ApprovalPending(subject @ Subject { id, .. }) => {
                format!("{} asks for {}. Decide with: towline approve {id}", subject.asker(), subject.shown_action())
            }
            Self::QuestionPending(subject @ Subject { id, .. }) => {
                format!("A plan has {}. Answer with: towline approve {id} -m TEXT", subject.shown_action())
            }
            Self::ApprovalFailed(subject @ Subject { id, .. }) => {
                let action = subject.shown_action();
                let asker = subject.asker();
                format!("{action} was approved for {asker}, but failed or was cut off. See the approval {id}.")
            }
            Self::AgentFailed { agent } => format!("The agent {agent} has failed. See: towline agent list"),
        }
    }

    fn data(&self, base_url: &str) -> Data {
        match self {
            Self::ApprovalPending(subject) | Self::QuestionPending(subject) | Self::ApprovalFailed(subject) => Data {
                id: subject.id.to_string(),
                action: Some(subject.shown_action()),
                caller: Some(subject.caller.clone()),
                client: subject.client.clone(),
                url: format!("{base_url}/approvals/{}", subject.id),
            },
            Self::AgentFailed { agent } => Data {
                id: agent.clone(),
                action: None,
                caller: None,
                client: None,
                url: format!("{base_url}/agents/{agent}"),
            },
        }
    }
}
