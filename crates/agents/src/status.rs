//! An agent as the API shows it, and what is stored of it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use towline_base::{MessageId, NodeId, RunId};
use towline_identity::Caller;
use towline_runs::Handle;
use towline_store::AgentRow;
use towline_wire::Object;
use utoipa::ToSchema;

use crate::KnownAgent;
use crate::conversation::{Conversation, Turn};
use crate::setup::Setup;
use crate::usage::CostLedger;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AgentState {
    #[default]
    Offline,
    /// It runs, and has no session yet.
    Starting,
    Idle,
    Working,
    /// For a person's approval.
    Waiting,
    Paused,
    Error,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Agent {
    /// Its name.
    #[schema(required)]
    pub id: String,
    #[schema(required)]
    pub state: AgentState,
    pub role: Option<String>,
    /// The node that runs it.
    #[schema(required)]
    #[schema(value_type = String)]
    pub node: NodeId,
    /// Its node is away, so this is the last that is known of it.
    #[schema(required)]
    pub unreachable: bool,
    /// Its run, or its last one.
    #[schema(value_type = Option<String>)]
    pub run_id: Option<RunId>,
    pub pid: Option<u32>,
    /// The name and version that it gives itself.
    pub implementation: Option<String>,
    /// Which of the agents that Towline knows it is, by its command or by that name.
    pub known: Option<KnownAgent>,
    /// The mode of its session, if it has modes.
    pub mode: Option<String>,
    /// The model of its session, if it says which that is.
    pub model: Option<String>,
    /// Why it may act without asking, and that it has forgotten its conversation. Each follows its name.
    #[schema(required)]
    pub warnings: Vec<String>,
    /// The message that it is working on, and the start of its text.
    #[schema(value_type = Option<String>)]
    pub message_id: Option<MessageId>,
    pub task: Option<String>,
    /// The title of its tool call that is under way.
    pub activity: Option<String>,
    /// When it last sent anything.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_activity: Option<Timestamp>,
    /// Since when it has sent nothing in the middle of a turn, once that is longer than `silence_warning`.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub silent_since: Option<Timestamp>,
    /// Messages that wait for their turn.
    #[schema(required)]
    pub queued: u64,
    #[schema(required)]
    pub turns: Turns,
    pub last_turn: Option<LastTurn>,
    /// Null until it reports any.
    pub tokens: Option<Tokens>,
    /// What all its turns have cost, in US dollars. Null until it reports that.
    pub cost_usd: Option<f64>,
    /// Of all processes of its run, measured each second. Null while it has none.
    pub cpu_seconds: Option<f64>,
    pub memory_bytes: Option<u64>,
    pub peak_memory_bytes: Option<u64>,
    /// Why its state is `error`, with the last 4 KiB of its stderr.
    pub error: Option<String>,
    pub stderr: Option<String>,
    /// When it is tried again. Null in the state `error` when it has been given up.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub retry_at: Option<Timestamp>,
}

/// Over all its runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Turns {
    pub done: u64,
    /// Also those that were cut off.
    pub failed: u64,
    /// From each prompt to its turn's end, with any wait for a person.
    pub total_seconds: f64,
    pub longest_seconds: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LastTurn {
    #[schema(value_type = String)]
    pub message_id: MessageId,
    pub seconds: f64,
    /// Why it failed or was cut off.
    pub error: Option<String>,
    /// The agent's process ended in mid-turn, and its conversation is kept.
    #[serde(default)]
    #[schema(required)]
    pub crashed: bool,
}

/// Summed over all its turns, as it reported them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Tokens {
    /// With those that were read from a cache, or written to one.
    pub input: Option<u64>,
    pub output: Option<u64>,
    /// How many its session holds now.
    pub context: Option<u64>,
}

impl Tokens {
    /// Returns its input and its output together.
    pub fn total(&self) -> u64 {
        sum(self.input, self.output).unwrap_or(0)
    }

    pub(crate) fn add(&mut self, more: Self) {
        self.input = sum(self.input, more.input);
        self.output = sum(self.output, more.output);
    }

    /// Reads the `usage` of one turn.
    pub(crate) fn of_usage(usage: &Object) -> Self {
        let count = |name: &str| usage.get(name).and_then(|count| count.parse::<u64>().ok());
        let input = count("inputTokens");
        let output = count("outputTokens");
        let cached = sum(count("cachedReadTokens"), count("cachedWriteTokens"));
        let input_and_cached = sum(input, cached);
        // Most agents report cached tokens apart. One that has them among its input shows that by its total.
        let all = sum(input_and_cached, output).unwrap_or(0);
        let input_includes_cached = count("totalTokens").is_some_and(|total| total < all);
        Self { input: if input_includes_cached { input } else { input_and_cached }, output, context: None }
    }
}

/// Adds two counts, of which either may not have been reported.
fn sum(first: Option<u64>, second: Option<u64>) -> Option<u64> {
    match (first, second) {
        (Some(first), Some(second)) => Some(first.saturating_add(second)),
        _ => first.or(second),
    }
}

impl Agent {
    /// Takes on the figures that its run has at this moment.
    pub(crate) fn measure(&mut self, run: Option<&Handle>) {
        self.pid = None;
        self.cpu_seconds = None;
        self.memory_bytes = None;
        self.peak_memory_bytes = None;
        let Some(handle) = run else { return };
        let run = handle.run();
        self.pid = run.pid;
        // A figure of zero means that nothing has been measured yet, as in the run's first second.
        let memory = handle.memory();
        if memory > 0 {
            self.memory_bytes = Some(memory);
        }
        if run.peak_memory_bytes.is_some_and(|peak| peak > 0) {
            self.peak_memory_bytes = run.peak_memory_bytes;
            self.cpu_seconds = run.cpu_seconds;
        }
    }

    pub(crate) fn clear_error(&mut self) {
        self.error = None;
        self.stderr = None;
    }
}

/// What the daemon means to do with an agent, and how that has gone. The next daemon needs to know this, and can't read
/// it in the run's log.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Supervision {
    /// It is to run, and so is started again when it ends.
    pub(crate) wanted: bool,
    /// This is the place of the newest message that it has known of. A newer one starts it.
    pub(crate) newest: i64,
    /// This is its key, while it has a run.
    pub(crate) caller: Option<Caller>,
    /// This is how that run was made to ask. One that Towline 0.1.0 started has none.
    pub(crate) setup: Option<Setup>,
    /// This is the session that holds its conversation, once it has done something in that. Every start resumes it.
    pub(crate) session: Option<String>,
    /// This is the run that began the conversation of its latest turn. An agent may use a session's id again.
    pub(crate) conversation: Option<RunId>,
    /// Its run is being ended so that it forgets that session.
    pub(crate) is_resetting: bool,
    /// This says why Towline is ending that run.
    pub(crate) ending: Option<Ending>,
    /// This says why its turn is to be cancelled.
    pub(crate) interruption: Option<String>,
    /// This counts its failures in a row.
    pub(crate) failures: u32,
    /// This counts its turns in a row that ended in an error.
    pub(crate) failed_turns: u32,
    pub(crate) failed_at: Option<Timestamp>,
    /// This counts its turns in a row that ran into its quota. They are no failures.
    pub(crate) quota_waits: u32,
    /// These messages are to join its turn, in this order.
    pub(crate) joining: Vec<MessageId>,
    /// While it is silent, this is how many messages it had sent before.
    pub(crate) silent_after: Option<u64>,
    /// People have been told of a silence in this turn.
    pub(crate) has_told_of_silence: bool,
    /// Its cost is worked out in two ways: from the totals that it reports, and from what it reports of each call.
    pub(crate) cost: CostLedger,
    pub(crate) call_cost: CostLedger,
    /// While its tokens include some of the current turn, this is what they were without those.
    pub(crate) tokens_before_turn: Option<Tokens>,
    /// It has gone from planning to working, so no later start puts it back into a chosen mode for planning.
    pub(crate) has_left_plan: bool,
}

impl Supervision {
    /// Keeps the session of a conversation. An agent stores one only once it has begun to work in it.
    pub(crate) fn note_session(&mut self, conversation: &Conversation) {
        if !self.is_resetting && conversation.turn.as_ref().is_some_and(Turn::has_begun) {
            self.session.clone_from(&conversation.handshake.session);
        }
    }

    pub(crate) fn has_run(&self) -> bool {
        self.caller.is_some()
    }
}

/// Each text says what became of the agent: "it was stopped by admin".
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ending {
    Stopped(String),
    Failed(String),
}

#[derive(Clone, Default)]
pub(crate) struct Record {
    pub(crate) agent: Agent,
    pub(crate) supervision: Supervision,
}

impl Record {
    pub(crate) fn new(name: &str) -> Self {
        Self { agent: Agent { id: name.into(), ..Agent::default() }, supervision: Supervision::default() }
    }

    pub(crate) fn read(row: &AgentRow) -> Result<Self, towline_store::Error> {
        let agent = towline_store::read("an agent", &row.body)?;
        Ok(Self { agent, supervision: towline_store::read("an agent", &row.private)? })
    }

    pub(crate) fn row(&self) -> AgentRow {
        AgentRow {
            name: self.agent.id.clone(),
            body: serde_json::json!(self.agent).to_string(),
            private: serde_json::json!(self.supervision).to_string(),
        }
    }

    /// Whether it differs in what must be committed before anyone is told or anything is sent.
    pub(crate) fn is_news_to(&self, other: &Self) -> bool {
        let new = &self.agent;
        let old = &other.agent;
        self.supervision != other.supervision
            || new.node != old.node
            || new.mode != old.mode
            || new.model != old.model
            || new.warnings != old.warnings
            || new.state != old.state
            || new.run_id != old.run_id
            || new.error != old.error
    }
}
