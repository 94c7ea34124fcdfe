//! How a run ended. This is the last record of its log, as JSON.

use serde::{Deserialize, Serialize};

use crate::Exit;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub ending: Ending,
    /// How the command itself ended, if it started and that was seen.
    pub exit: Option<Exit>,
    /// The run ended this many milliseconds after the start of 1970.
    pub at: i64,
    pub usage: Option<Usage>,
    pub stdout: Digest,
    pub stderr: Digest,
}

/// What ended a run. The texts are sentences for a person.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The command ended by itself.
    Exited,
    Cancelled,
    Spawn(String),
    Timeout,
    Stalled,
    /// The log could not take more.
    OutputLimit(String),
    /// The keeper was sent a signal.
    Terminated,
    /// A relay reported that the work behind it failed.
    Relay(String),
    /// The keeper went without a last record. Only the daemon concludes this.
    Lost,
}

/// What all processes of the tree used together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub cpu_micros: u64,
    pub peak_memory: u64,
    /// The tree had this much at the last measurement.
    pub memory: u64,
}

/// The length and the hash of one whole stream.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    pub bytes: u64,
    pub sha256: String,
}
