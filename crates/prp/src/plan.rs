//! A plan as it was read. Lines are counted from 1, and a text is cut at 1,000 bytes.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use crate::Code;
use crate::parse::blank_out_signals;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Prp)]
pub struct Plan {
    /// The id comes from its title, or else from its file's name. Several plans may have the same.
    pub id: String,
    pub path: String,
    /// This is empty when it has none, as is the goal.
    pub title: String,
    pub goal: String,
    pub status: Status,
    /// The highest priority among its open signals, or 0.
    pub urgency: u8,
    pub checklist: Checklist,
    pub sections: Vec<Section>,
    pub files: Vec<FileLine>,
    pub progress: Vec<ProgressEntry>,
    pub signals: Vec<Signal>,
    pub warnings: Vec<String>,
}

/// A plan has the first of these that holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = PrpStatus)]
pub enum Status {
    /// This appears only in the event for a file that is gone.
    Removed,
    Unreadable,
    /// A `bb`, `ic`, `FF` or `ff` is open.
    Blocked,
    /// A `tr` or `cf` is open.
    Failing,
    /// A signal for a person is open.
    Waiting,
    /// It has a checklist, and all of it is ticked.
    Done,
    /// It has a ticked item or a signal.
    Active,
    #[default]
    Planned,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Checklist {
    pub done: u32,
    pub total: u32,
}

impl Checklist {
    /// Counts one more item.
    pub(crate) fn count(&mut self, ticked: bool) {
        self.total += 1;
        if ticked {
            self.done += 1;
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = PrpSection)]
pub struct Section {
    pub title: String,
    /// How many `#` its heading has.
    pub level: u8,
    pub line: usize,
    /// This counts its own items, up to the next heading.
    pub checklist: Checklist,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FileLine {
    pub path: String,
    pub comment: String,
    pub line: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ProgressEntry {
    #[schema(value_type = String)]
    pub code: Code,
    pub comment: String,
    pub role: Option<String>,
    /// The time is given as it is written.
    pub time: Option<String>,
    pub line: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Signal {
    #[schema(value_type = String)]
    pub code: Code,
    /// Whether the catalogue has it. One that it lacks has the meaning `unknown` and the priority 0.
    pub known: bool,
    pub meaning: Cow<'static, str>,
    pub priority: u8,
    pub line: usize,
    /// Its line, without the bullet and the box.
    pub text: String,
    pub resolved: bool,
    /// What a person wrote under it.
    pub answer: Option<String>,
}

impl Signal {
    pub fn is_open(&self) -> bool {
        self.known && !self.resolved
    }

    /// Hashes the code and the words of the line, without any signal on it.
    fn hash(&self) -> String {
        let mut hasher = Sha256::new_with_prefix(self.code.as_str());
        for word in blank_out_signals(&self.text).split_whitespace() {
            hasher.update(" ");
            hasher.update(word);
        }
        hex::encode(&hasher.finalize()[..8])
    }
}

impl Plan {
    /// Puts the most urgent first, and of those the least finished.
    pub fn rank(&self) -> (Reverse<u8>, Status) {
        (Reverse(self.urgency), self.status)
    }

    /// Returns each signal with its mark. A mark stays the same while its line is moved, ticked, indented or given other
    /// signals, and differs for each repeat of a line. Marks are stored, so how they are made never changes.
    pub fn marked(&self) -> impl Iterator<Item = (String, &Signal)> {
        let mut counts: HashMap<String, u32> = HashMap::new();
        self.signals.iter().map(move |signal| {
            let hash = signal.hash();
            let count = counts.entry(hash.clone()).or_default();
            *count += 1;
            let mark = if *count == 1 { hash } else { format!("{hash}.{count}") };
            (mark, signal)
        })
    }
}
