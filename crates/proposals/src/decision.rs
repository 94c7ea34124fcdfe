//! What the operator decided, and how the agent is told.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Approved,
    Modified,
    Rejected,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub status: Status,
    pub notes: String,
    /// This counts only when the status is `Modified`.
    pub final_file: Option<String>,
}

impl Decision {
    /// Returns the result of the `tools/call`.
    pub fn result(&self) -> Value {
        let status = match self.status {
            Status::Approved => "approved",
            Status::Modified => "modified",
            Status::Rejected => "rejected",
        };
        let mut text = format!("status: {status}");
        if !self.notes.is_empty() {
            text += &format!("\nnotes: {}", self.notes);
        }
        if let Some(file) = self.modified_file() {
            text += &format!("\nthe operator modified the file before approving it; the final version follows\n{file}");
        }
        text_result(&text, self.status == Status::Rejected)
    }

    pub(crate) fn modified_file(&self) -> Option<&str> {
        match self.status {
            Status::Modified => Some(self.final_file.as_deref().unwrap_or_default()),
            Status::Approved | Status::Rejected => None,
        }
    }
}

/// Returns the result of a call that stopped waiting before anyone decided.
pub fn pending_result(proposal_id: &str) -> Value {
    text_result(&format!("status: pending\nproposal_id: {proposal_id}"), false)
}

fn text_result(text: &str, is_error: bool) -> Value {
    json!({"content": [{"type": "text", "text": text}], "isError": is_error})
}
