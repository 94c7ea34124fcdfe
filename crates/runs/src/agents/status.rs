//! An agent as the API shows it, and what is stored of it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use towline_gate::Caller;
use towline_store::AgentRow;
use towline_wire::Object;
use utoipa::ToSchema;

use super::KnownAgent;
use super::setup::Setup;
use crate::Handle;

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
    pub node: String,
    /// Its node is away, so this is the last that is known of it.
    #[schema(required)]
    pub unreachable: bool,
    /// Its run, or its last one.
    pub run_id: Option<String>,
    pub pid: Option<u32>,
    /// The name and version that it gives itself.
    pub implementation: Option<String>,
    /// Which of the agents that Towline knows it is, by its command or by that name.
    pub known: Option<KnownAgent>,
    /// The mode of its session, if it has modes.
    pub mode: Option<String>,
    /// Why it may act without asking. Each follows its name.
    #[schema(required)]
    pub warnings: Vec<String>,
    /// The message that it is working on, and the start of its text.
    pub message_id: Option<String>,
    pub task: Option<String>,
    /// The title of its tool call that is under way.
    pub activity: Option<String>,
    /// When it last sent anything.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_activity: Option<Timestamp>,
    /// Messages that wait for their turn.
    #[schema(required)]
    pub queued: u64,
    #[schema(required)]
    pub turns: Turns,
    pub last_turn: Option<LastTurn>,
    /// Null until it reports any.
    pub tokens: Option<Tokens>,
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
    pub message_id: String,
    pub seconds: f64,
    /// Why it failed or was cut off.
    pub error: Option<String>,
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
    /// Adds the `usage` of one turn.
    pub(super) fn add(&mut self, usage: &Object) {
        let count = |name: &str| usage.get(name).and_then(|count| count.parse::<u64>().ok());
        let sum = |names: &[&str]| names.iter().filter_map(|name| count(name)).reduce(u64::saturating_add);
        let with_cache = sum(&["inputTokens", "cachedReadTokens", "cachedWriteTokens"]);
        let output = count("outputTokens");
        // Most agents report cached tokens apart. One that has them among its input shows that by its total.
        let all = with_cache.unwrap_or(0).saturating_add(output.unwrap_or(0));
        let input =
            if count("totalTokens").is_some_and(|total| total < all) { count("inputTokens") } else { with_cache };
        for (total, more) in [(&mut self.input, input), (&mut self.output, output)] {
            if let Some(more) = more {
                *total = Some(more.saturating_add(total.unwrap_or(0)));
            }
        }
    }
}

impl Agent {
    /// With the figures that its run has at this moment.
    pub(super) fn measured(self, run: Option<&Handle>) -> Self {
        let Some(view) = run.map(|run| run.view.borrow()) else {
            return Self { pid: None, cpu_seconds: None, memory_bytes: None, peak_memory_bytes: None, ..self };
        };
        let crate::Run { pid, cpu_seconds, peak_memory_bytes, .. } = view.run;
        // Nothing has been measured in its first second.
        let (memory_bytes, peak_memory_bytes) =
            (Some(view.memory).filter(|it| *it > 0), peak_memory_bytes.filter(|it| *it > 0));
        Self {
            pid,
            cpu_seconds: cpu_seconds.filter(|_| peak_memory_bytes.is_some()),
            memory_bytes,
            peak_memory_bytes,
            ..self
        }
    }
}

/// What the next daemon needs to know, and can't read in the run's log.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Intent {
    /// It is to run, and so is started again when it ends.
    pub(super) wanted: bool,
    /// The place of the newest message that it has known of. A newer one starts it.
    pub(super) newest: i64,
    /// Its key, while it has a run.
    pub(super) caller: Option<Caller>,
    /// How that run was made to ask. One from before Towline did so has none.
    pub(super) setup: Option<Setup>,
    /// Why Towline is ending that run.
    pub(super) ending: Option<Ending>,
    /// Why its turn is to be cancelled.
    pub(super) interruption: Option<String>,
    /// Its failures in a row, and its turns in a row that ended in an error.
    pub(super) failures: u32,
    pub(super) failed_turns: u32,
    pub(super) failed_at: Option<Timestamp>,
}

/// Each text says what became of the agent: "it was stopped by admin".
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Ending {
    Stopped(String),
    Failed(String),
}

#[derive(Clone, Default)]
pub(super) struct Record {
    pub(super) agent: Agent,
    pub(super) intent: Intent,
}

impl Record {
    pub(super) fn new(name: &str) -> Self {
        Self { agent: Agent { id: name.into(), ..Agent::default() }, intent: Intent::default() }
    }

    pub(super) fn read(row: &AgentRow) -> Result<Self, towline_store::Error> {
        let agent = towline_store::read("an agent", &row.body)?;
        Ok(Self { agent, intent: towline_store::read("an agent", &row.private)? })
    }

    pub(super) fn row(&self) -> AgentRow {
        let (body, private) = (serde_json::json!(self.agent).to_string(), serde_json::json!(self.intent).to_string());
        AgentRow { name: self.agent.id.clone(), body, private }
    }

    /// Whether it differs in what must be committed before anyone is told or anything is sent.
    pub(super) fn is_news_to(&self, other: &Self) -> bool {
        let (new, old) = (&self.agent, &other.agent);
        self.intent != other.intent
            || new.node != old.node
            || (&new.mode, &new.warnings) != (&old.mode, &old.warnings)
            || (new.state, &new.run_id, &new.error) != (old.state, &old.run_id, &old.error)
    }
}
