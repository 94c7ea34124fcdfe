//! A run as the API shows it and the store keeps it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use towline_gate::Caller;
use towline_keeper::Exit;
use towline_keeper::run::{Digest, Ending, Outcome, Status, Stream};
use towline_store::{AuditEntry, RunRecord, RunRow};
use utoipa::ToSchema;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = RunState)]
pub enum State {
    /// For a person's approval.
    Waiting,
    Running,
    Paused,
    /// The command exited by itself, with any code.
    Completed,
    Failed,
    Cancelled,
}

impl State {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Waiting | Self::Running | Self::Paused)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}

/// Why a run failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Spawn,
    Signal,
    Timeout,
    Stalled,
    OutputLimit,
    Denied,
    Upstream,
    Lost,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StreamSummary {
    pub bytes: u64,
    /// In hexadecimal, once the run has ended.
    pub sha256: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Run {
    pub id: String,
    pub state: State,
    /// The node that owns it.
    #[serde(default)]
    #[schema(required)]
    pub node: String,
    /// Its node is away, so it may have gone on or ended since.
    #[serde(default)]
    #[schema(required)]
    pub unreachable: bool,
    /// The command's own.
    pub pid: Option<u32>,
    /// Set when it is `completed`.
    pub exit_code: Option<i32>,
    /// Set when it has `failed`.
    pub reason: Option<Reason>,
    /// The failure, in words.
    pub error: Option<String>,
    /// The number of the signal that killed the command, if one did.
    pub signal: Option<i32>,
    pub command: String,
    pub runner: String,
    /// Null on a remote runner.
    pub cwd: Option<String>,
    /// The name of the key that started it.
    pub caller: String,
    /// The approval that it needed, if it did.
    pub approval_id: Option<String>,
    /// Whether it was started to take input.
    pub stdin: bool,
    /// Whether it is cancelled when the connection that started it closes.
    pub tied: bool,
    /// Seconds that it may run.
    pub timeout: Option<f64>,
    /// Seconds that it may be silent.
    pub silence_timeout: Option<f64>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub finished_at: Option<Timestamp>,
    /// Of all its processes. Null when it was lost or is remote.
    pub cpu_seconds: Option<f64>,
    pub peak_memory_bytes: Option<u64>,
    pub stdout: StreamSummary,
    pub stderr: StreamSummary,
}

impl Run {
    pub(crate) fn is_remote(&self) -> bool {
        self.cwd.is_none()
    }

    pub fn stream(&self, stream: Stream) -> &StreamSummary {
        if stream == Stream::Stdout { &self.stdout } else { &self.stderr }
    }

    pub(crate) fn from_row(row: &RunRow) -> Result<Self, towline_store::Error> {
        Ok(Self { node: row.node.clone(), ..towline_store::read("a run", &row.body)? })
    }

    pub(crate) fn audit<'a>(&'a self, caller: &'a Caller, action: &'a str) -> AuditEntry<'a> {
        let detail = serde_json::json!({"runner": self.runner, "command": self.command, "cwd": self.cwd, "approval": self.approval_id});
        AuditEntry { actor: &caller.name, action, subject: &self.id, detail }
    }

    pub(crate) fn record<'a>(&'a self, caller_id: &'a str, log_bytes: u64) -> RunRecord<'a> {
        let finished = self.finished_at.map(|at| (at.as_millisecond(), log_bytes.cast_signed()));
        RunRecord {
            id: &self.id,
            caller_id,
            state: self.state.as_str(),
            finished,
            body: serde_json::json!(self).to_string(),
        }
    }

    /// Takes on what changes all the time, and so is never worth a write.
    pub(crate) fn measure(&mut self, status: &Status) {
        [self.stdout.bytes, self.stderr.bytes] = status.end.streams;
        let usage =
            status.outcome.as_ref().map_or(Some(status.usage), |outcome| outcome.usage).filter(|_| !self.is_remote());
        self.cpu_seconds = usage.map(|usage| usage.cpu_micros as f64 / 1e6);
        self.peak_memory_bytes = usage.map(|usage| usage.peak_memory);
    }

    /// Takes on all that the keeper says.
    pub(crate) fn apply(&mut self, status: &Status) {
        self.measure(status);
        self.pid = status.pid.or(self.pid);
        self.state = if status.paused { State::Paused } else { State::Running };
        if let Some(outcome) = &status.outcome {
            self.end(outcome);
        }
    }

    fn end(&mut self, outcome: &Outcome) {
        let seconds = |limit: Option<f64>| limit.unwrap_or_default();
        let failure = match (&outcome.ending, outcome.exit) {
            (Ending::Cancelled, _) => None,
            (Ending::Exited, Some(Exit::Code(code))) => {
                self.exit_code = Some(code);
                None
            }
            (Ending::Exited, Some(killed)) => Some((Reason::Signal, format!("the command {killed}"))),
            (Ending::Terminated, _) => Some((Reason::Signal, "its keeper was sent a signal to end".into())),
            (Ending::Spawn(cause), _) => Some((Reason::Spawn, cause.clone())),
            (Ending::Timeout, _) => {
                Some((Reason::Timeout, format!("it reached its time limit of {} s", seconds(self.timeout))))
            }
            (Ending::Stalled, _) => {
                Some((Reason::Stalled, format!("it wrote nothing for {} s", seconds(self.silence_timeout))))
            }
            (Ending::OutputLimit(cause), _) => Some((Reason::OutputLimit, cause.clone())),
            (Ending::Relay(cause), _) if cause.is_empty() => {
                Some((Reason::Upstream, "its relay ended unexpectedly".into()))
            }
            (Ending::Relay(cause), _) => Some((Reason::Upstream, cause.clone())),
            (Ending::Lost | Ending::Exited, _) => Some((
                Reason::Lost,
                "its keeper was killed, the machine restarted, its node was retired, or this data folder is a copy"
                    .into(),
            )),
        };
        self.state = match (&failure, self.exit_code) {
            (Some(_), _) => State::Failed,
            (None, Some(_)) => State::Completed,
            (None, None) => State::Cancelled,
        };
        (self.reason, self.error) = failure.unzip();
        self.signal = if let Some(Exit::Signal(number)) = outcome.exit { Some(number) } else { None };
        self.finished_at =
            Some(Timestamp::from_millisecond(outcome.at).unwrap_or(self.created_at).max(self.created_at));
        let summary = |digest: &Digest| StreamSummary { bytes: digest.bytes, sha256: Some(digest.sha256.clone()) };
        (self.stdout, self.stderr) = (summary(&outcome.stdout), summary(&outcome.stderr));
    }
}
