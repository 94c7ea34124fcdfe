//! Counts how runs, approvals and messages end, and how often agents start, from the events that tell of that.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use towline_agents::Agent;
use towline_store::{Feed, Follower};
use towline_wire::Object;

use super::Metrics;

const SECONDS: [f64; 9] = [0.1, 1.0, 5.0, 15.0, 60.0, 300.0, 1800.0, 3600.0, 21_600.0];

type Durations = Family<[(&'static str, String); 1], Histogram>;

pub(super) struct Outcomes {
    runs: Durations,
    approvals: Durations,
    messages: Durations,
    agent_starts: Family<[(&'static str, String); 1], Counter>,
}

/// Makes the series of every state at the start, or its first count would show in no rate.
fn durations(states: &[&str]) -> Durations {
    let family = Durations::new_with_constructor(|| Histogram::new(SECONDS));
    for state in states {
        family.get_or_create_owned(&[("state", (*state).into())]);
    }
    family
}

/// Whether an approval's event tells of its decision, rather than of its use.
fn is_decision(approval: &Object) -> bool {
    approval.string("state").is_some_and(|state| state != "pending")
        && approval.string("use").is_some_and(|used| used == "unused")
}

/// Records the time since the subject of an event was created, under its state.
fn observe_end(family: &Durations, subject: &Object) {
    let created_at = subject.string("created_at").and_then(|at| at.parse().ok()).unwrap_or_else(Timestamp::now);
    let seconds = Timestamp::now().duration_since(created_at).as_secs_f64().max(0.0);
    let state = subject.string("state").unwrap_or_default().into_owned();
    family.get_or_create(&[("state", state)]).observe(seconds);
}

impl Outcomes {
    pub(super) fn new() -> Self {
        Self {
            runs: durations(&["completed", "failed", "cancelled"]),
            approvals: durations(&["approved", "modified", "rejected", "expired", "withdrawn"]),
            messages: durations(&["done", "dead", "discarded"]),
            agent_starts: Family::default(),
        }
    }

    /// Counts a start if the agent has another run than the one in `runs`, which holds each agent's latest.
    fn count_start(&self, runs: &mut HashMap<String, Option<String>>, agent: &Object) {
        let name = agent.string("id").unwrap_or_default().into_owned();
        let run = agent.string("run_id").map(String::from);
        let previous_run = runs.insert(name.clone(), run.clone()).flatten();
        // The series is made even when there is nothing to count yet.
        let starts = self.agent_starts.get_or_create(&[("agent", name)]);
        if previous_run != run {
            starts.inc();
        }
    }

    pub(super) fn register(&self, registry: &mut Registry) {
        registry.register("run_duration_seconds", "Runs that have ended", self.runs.clone());
        registry.register("approval_wait_seconds", "Approvals that are no longer pending", self.approvals.clone());
        registry.register("message_duration_seconds", "Messages, from sending to their end", self.messages.clone());
        registry.register("agent_starts", "Times that an agent was started or restarted", self.agent_starts.clone());
    }
}

impl Metrics {
    pub(crate) async fn count_outcomes(self: Arc<Self>, agents: Vec<Agent>, mut events: Follower) {
        let outcomes = &self.outcomes;
        let mut runs: HashMap<_, _> =
            agents.into_iter().map(|agent| (agent.id, agent.run_id.map(|id| id.to_string()))).collect();
        loop {
            let event = match events.next().await {
                Ok(Feed::Event(event)) => event,
                Ok(Feed::Reset(_)) => continue,
                Err(error) => {
                    tracing::warn!(%error, "could not read the events for the metrics; trying again");
                    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
                    continue;
                }
            };
            let data = Object::or_empty(&event.data);
            let has_finished = || data.string("finished_at").is_some();
            match event.kind.as_str() {
                towline_store::RUN_EVENT if has_finished() => observe_end(&outcomes.runs, &data),
                "message-update" if has_finished() => observe_end(&outcomes.messages, &data),
                "approval-update" if is_decision(&data) => observe_end(&outcomes.approvals, &data),
                towline_store::AGENT_EVENT => outcomes.count_start(&mut runs, &data),
                _ => {}
            }
        }
    }
}
