//! Prometheus metrics. No label holds text that a caller chose, so their number is bounded by the config.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use towline_gate::{Caller, Scope};
use towline_wire::{Message, Reply, RpcError};

use crate::calls::{Call, Recent};
use crate::{App, Error};

const SECONDS: [f64; 12] = [0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0, 15.0, 60.0, 300.0];

/// Any other method is counted as `other`.
const METHODS: [&str; 10] = [
    "tools/call",
    "tools/list",
    "resources/read",
    "resources/list",
    "prompts/get",
    "prompts/list",
    "completion/complete",
    "initialize",
    "server/discover",
    "subscriptions/listen",
];

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
struct CallLabels {
    server: Arc<str>,
    method: &'static str,
    outcome: &'static str,
}

pub struct Metrics {
    pub connections: Gauge,
    responses: Family<[(&'static str, u16); 1], Counter>,
    calls: Family<CallLabels, Histogram>,
    routed: Family<[(&'static str, &'static str); 1], Counter>,
    /// The series of nearly every response, to spare its lookup.
    successes: Counter,
    pub(crate) recent: Mutex<Recent>,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let responses = Family::<_, Counter>::default();
        let successes = responses.get_or_create_owned(&[("status", 200)]);
        Self {
            connections: Gauge::default(),
            responses,
            calls: Family::new_with_constructor(|| Histogram::new(SECONDS)),
            routed: Family::default(),
            successes,
            recent: Mutex::new(Recent::new()),
        }
    }

    pub fn count_response(&self, status: u16) {
        match status {
            200 => self.successes.inc(),
            _ => self.responses.get_or_create(&[("status", status)]).inc(),
        };
    }

    pub(crate) fn count_routed(&self, to: &'static str, signals: usize) {
        self.routed.get_or_create(&[("to", to)]).inc_by(signals as u64);
    }

    pub(crate) fn call<'a>(&'a self, server: &Arc<str>, caller: &'a Arc<Caller>, request: &'a Message) -> Timing<'a> {
        let method = METHODS.into_iter().find(|known| *known == request.method()).unwrap_or("other");
        let labels = CallLabels { server: server.clone(), method, outcome: "cancelled" };
        Timing { metrics: self, labels, started: Instant::now(), caller, request, is_tool_error: false }
    }
}

/// Times one MCP request. One that is dropped unfinished was cancelled.
pub(crate) struct Timing<'a> {
    metrics: &'a Metrics,
    labels: CallLabels,
    started: Instant,
    caller: &'a Arc<Caller>,
    request: &'a Message,
    /// To the protocol, and so to the metrics, that is a success.
    is_tool_error: bool,
}

impl Timing<'_> {
    /// Counts it for the server that it turned out to be for.
    pub(crate) fn at(&mut self, server: &towline_gateway::Server) {
        self.labels.server = server.label().clone();
    }

    pub(crate) fn finish(&mut self, reply: &Result<Reply, RpcError>) {
        self.labels.outcome = if reply.as_ref().is_ok_and(|reply| reply.error_code.is_none()) { "ok" } else { "error" };
        self.is_tool_error = reply.as_ref().is_ok_and(Reply::is_tool_error);
    }
}

impl Drop for Timing<'_> {
    fn drop(&mut self) {
        let (ended, CallLabels { server, method, outcome }) = (Instant::now(), &self.labels);
        let took = ended - self.started;
        self.metrics.calls.get_or_create(&self.labels).observe(took.as_secs_f64());
        if *method == "tools/call" {
            let outcome = if self.is_tool_error { "error" } else { outcome };
            let call =
                Call { server: server.clone(), tool: String::new(), caller: self.caller.clone(), outcome, ended, took };
            self.metrics.recent.lock().add(call, &self.request.subject().unwrap_or_default());
        }
    }
}

impl App {
    /// All metrics, in the OpenMetrics text format. What is state, and not a count of events, is read now.
    pub fn metrics_text(&self, caller: &Caller) -> Result<impl fmt::Display + use<>, Error> {
        caller.require(Scope::Metrics)?;
        let mut registry = Registry::with_prefix("towline");
        registry.register("http_responses", "HTTP responses, by status", self.metrics.responses.clone());
        registry.register("http_connections", "Open HTTP connections", self.metrics.connections.clone());
        registry.register(
            "mcp_request_duration_seconds",
            "MCP requests, from arrival to reply",
            self.metrics.calls.clone(),
        );
        for (name, help, count) in [
            ("mcp_sessions", "Open MCP sessions", self.gateway.session_count()),
            ("runs_live", "Runs that have not ended", self.runs.live_count()),
        ] {
            registry.register(name, help, ConstGauge::new(count as i64));
        }

        let [healthy, processes, calls, queued] = std::array::from_fn(|_| Family::<_, Gauge>::default());
        let failures = Family::<_, Counter>::default();
        for server in self.server_statuses() {
            let labels = [("server", server.name)];
            healthy.get_or_create(&labels).set(server.healthy.into());
            processes.get_or_create(&labels).set(server.pids.len() as i64);
            calls.get_or_create(&labels).set(server.calls as i64);
            queued.get_or_create(&labels).set(server.queued as i64);
            failures.get_or_create(&labels).inc_by(server.failures);
        }
        registry.register("server_healthy", "0 from a server's failure until it has started again", healthy);
        registry.register("server_processes", "Running processes of a server", processes);
        registry.register("server_calls", "Calls in flight or waiting for a process", calls);
        registry.register("server_queued", "Calls that wait for their turn", queued);
        registry.register("server_failures", "Times that a server died or failed to start", failures);
        self.measure_agents(&mut registry);
        self.measure_prps(&mut registry);
        Ok(fmt::from_fn(move |formatter| text::encode(formatter, &registry)))
    }

    fn measure_prps(&self, registry: &mut Registry) {
        let ([plans, signals], counts) = (std::array::from_fn(|_| Family::<_, Gauge>::default()), self.prps.counts());
        for (status, count) in counts.0 {
            plans.get_or_create(&[("status", format!("{status:?}").to_lowercase())]).set(count);
        }
        counts
            .1
            .into_iter()
            .for_each(|(code, count)| _ = signals.get_or_create(&[("code", code.to_string())]).set(count));
        registry.register("prps", "Plans, by status", plans);
        registry.register("prp_open_signals", "Signals that are not resolved", signals);
        registry.register(
            "prp_signals_routed",
            "Signals that were sent to an agent or a person",
            self.metrics.routed.clone(),
        );
    }

    fn measure_agents(&self, registry: &mut Registry) {
        let [healthy, queued] = std::array::from_fn(|_| Family::<_, Gauge>::default());
        let turns = Family::<_, Counter>::default();
        for agent in self.agents.list() {
            let labels = [("agent", agent.id.clone())];
            healthy.get_or_create(&labels).set((agent.state != towline_runs::agents::AgentState::Error).into());
            queued.get_or_create(&labels).set(agent.queued.cast_signed());
            for (outcome, count) in [("done", agent.turns.done), ("failed", agent.turns.failed)] {
                turns.get_or_create(&[("agent", agent.id.clone()), ("outcome", outcome.into())]).inc_by(count);
            }
        }
        registry.register("agent_healthy", "0 while an agent is in the state error", healthy);
        registry.register("agent_queued", "Messages that wait for their turn", queued);
        registry.register("agent_turns", "Turns that have ended, by outcome", turns);
    }
}
