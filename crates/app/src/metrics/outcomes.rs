//! Counts how runs, approvals and messages end, and how often agents start, from the events that tell of that.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use towline_store::{Feed, Follower};
use towline_wire::Object;

use crate::App;

const SECONDS: [f64; 9] = [0.1, 1.0, 5.0, 15.0, 60.0, 300.0, 1800.0, 3600.0, 21_600.0];

type Durations = Family<[(&'static str, String); 1], Histogram>;

pub(super) struct Outcomes {
    runs: Durations,
    approvals: Durations,
    messages: Durations,
    agent_starts: Family<[(&'static str, String); 1], Counter>,
}

impl Outcomes {
    /// Every series is there from the start, or its first count would show in no rate.
    pub(super) fn new() -> Self {
        let family = |states: &[&str]| {
            let family = Durations::new_with_constructor(|| Histogram::new(SECONDS));
            states.iter().for_each(|state| drop(family.get_or_create(&[("state", (*state).into())])));
            family
        };
        Self {
            runs: family(&["completed", "failed", "cancelled"]),
            approvals: family(&["approved", "modified", "rejected", "expired", "withdrawn"]),
            messages: family(&["done", "dead", "discarded"]),
            agent_starts: Family::default(),
        }
    }

    pub(super) fn register(&self, registry: &mut Registry) {
        registry.register("run_duration_seconds", "Runs that have ended", self.runs.clone());
        registry.register("approval_wait_seconds", "Approvals that are no longer pending", self.approvals.clone());
        registry.register("message_duration_seconds", "Messages, from sending to their end", self.messages.clone());
        registry.register("agent_starts", "Times that an agent was started or restarted", self.agent_starts.clone());
    }
}

impl App {
    pub(crate) async fn count_outcomes(self: Arc<Self>, mut events: Follower) {
        let outcomes = &self.metrics.outcomes;
        let mut runs: HashMap<_, _> = self.agents.list().into_iter().map(|agent| (agent.id, agent.run_id)).collect();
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
            let text = |name| data.string(name).map(String::from);
            let is_decided =
                || text("state").is_some_and(|it| it != "pending") && text("use").is_some_and(|it| it == "unused");
            let family = match event.kind.as_str() {
                towline_store::RUN_EVENT if text("finished_at").is_some() => &outcomes.runs,
                "message-update" if text("finished_at").is_some() => &outcomes.messages,
                "approval-update" if is_decided() => &outcomes.approvals,
                towline_store::AGENT_EVENT => {
                    let (name, run) = (text("id").unwrap_or_default(), text("run_id"));
                    let is_new = runs.insert(name.clone(), run.clone()).flatten() != run;
                    outcomes.agent_starts.get_or_create(&[("agent", name)]).inc_by(is_new.into());
                    continue;
                }
                _ => continue,
            };
            let began = text("created_at").and_then(|at| at.parse().ok()).unwrap_or_else(Timestamp::now);
            let seconds = Timestamp::now().duration_since(began).as_secs_f64().max(0.0);
            family.get_or_create(&[("state", text("state").unwrap_or_default())]).observe(seconds);
        }
    }
}
