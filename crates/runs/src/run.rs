//! A run as the API shows it and the store keeps it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use towline_base::{ApprovalId, CallerId, NodeId, RunId, TaskId};
use towline_identity::Caller;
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
    #[schema(value_type = String)]
    pub id: RunId,
    pub state: State,
    /// The node that owns it.
    #[schema(value_type = String)]
    pub node: NodeId,
    /// Its node is away, so it may have gone on or ended since.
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
    /// The task whose agent, set-up command or check it is.
    #[schema(value_type = Option<String>)]
    pub task: Option<TaskId>,
    /// The approval that it needed, if it did.
    #[schema(value_type = Option<String>)]
    pub approval_id: Option<ApprovalId>,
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

impl StreamSummary {
    fn of(digest: &Digest) -> Self {
        Self { bytes: digest.bytes, sha256: Some(digest.sha256.clone()) }
    }
}

/// What a keeper's outcome means for its run.
enum Conclusion {
    Completed(i32),
    Cancelled,
    Failed(Reason, String),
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
        let detail = serde_json::json!({
            "runner": self.runner,
            "command": self.command,
            "cwd": self.cwd,
            "approval": self.approval_id,
        });
        AuditEntry { actor: &caller.name, action, subject: &self.id, detail }
    }

    pub(crate) fn record<'a>(&'a self, caller_id: &'a CallerId, log_bytes: u64) -> RunRecord<'a> {
        let finished = self.finished_at.map(|at| (at.as_millisecond(), log_bytes.cast_signed()));
        RunRecord {
            id: &self.id,
            caller_id,
            state: self.state.as_str(),
            finished,
            body: serde_json::json!(self).to_string(),
            activity: None,
        }
    }

    /// Takes on what changes all the time, and so is never worth a write.
    pub(crate) fn measure(&mut self, status: &Status) {
        self.stdout.bytes = status.end.offset(Stream::Stdout);
        self.stderr.bytes = status.end.offset(Stream::Stderr);
        let usage = match &status.outcome {
            // The figures of a remote run would be those of its relay.
            _ if self.is_remote() => None,
            Some(outcome) => outcome.usage,
            None => Some(status.usage),
        };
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
        self.reason = None;
        self.error = None;
        match self.conclusion(outcome) {
            Conclusion::Completed(code) => {
                self.state = State::Completed;
                self.exit_code = Some(code);
            }
            Conclusion::Cancelled => self.state = State::Cancelled,
            Conclusion::Failed(reason, error) => {
                self.state = State::Failed;
                self.reason = Some(reason);
                self.error = Some(error);
            }
        }
        self.signal = match outcome.exit {
            Some(Exit::Signal(number)) => Some(number),
            _ => None,
        };
        let finished_at = Timestamp::from_millisecond(outcome.at).unwrap_or(self.created_at);
        // The clock may have been set back meanwhile.
        self.finished_at = Some(finished_at.max(self.created_at));
        self.stdout = StreamSummary::of(&outcome.stdout);
        self.stderr = StreamSummary::of(&outcome.stderr);
    }

    fn conclusion(&self, outcome: &Outcome) -> Conclusion {
        use Conclusion::{Cancelled, Completed, Failed};
        match (&outcome.ending, outcome.exit) {
            (Ending::Cancelled, _) => Cancelled,
            (Ending::Exited, Some(Exit::Code(code))) => Completed(code),
            (Ending::Exited, Some(killed)) => Failed(Reason::Signal, format!("the command {killed}")),
            (Ending::Terminated, _) => Failed(Reason::Signal, "its keeper was sent a signal to end".into()),
            (Ending::Spawn(cause), _) => Failed(Reason::Spawn, cause.clone()),
            (Ending::Timeout, _) => {
                let seconds = self.timeout.unwrap_or_default();
                Failed(Reason::Timeout, format!("it reached its time limit of {seconds} s"))
            }
            (Ending::Stalled, _) => {
                let seconds = self.silence_timeout.unwrap_or_default();
                Failed(Reason::Stalled, format!("it wrote nothing for {seconds} s"))
            }
            (Ending::OutputLimit(cause), _) => Failed(Reason::OutputLimit, cause.clone()),
            (Ending::Relay(cause), _) if cause.is_empty() => {
                Failed(Reason::Upstream, "its relay ended unexpectedly".into())
            }
            (Ending::Relay(cause), _) => Failed(Reason::Upstream, cause.clone()),
            (Ending::Lost, _) | (Ending::Exited, None) => {
                let causes =
                    "its keeper was killed, the machine restarted, its node was retired, or this data folder is a copy";
                Failed(Reason::Lost, causes.into())
            }
        }
    }
}
