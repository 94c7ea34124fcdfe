//! Prometheus metrics. No label holds text that a caller chose, so their number is bounded by the config.

mod outcomes;
mod rates;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use towline_identity::Caller;
use towline_wire::{Message, Reply, RpcError};

use self::outcomes::Outcomes;
use self::rates::Recent;
pub use self::rates::{CallRates, Period};
use crate::Span;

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
    requests: Family<[(&'static str, Arc<str>); 1], Histogram>,
    outcomes: Outcomes,
    /// This is the series of status 200, kept at hand to spare nearly every response a lookup under a lock.
    successes: Counter,
    recent: Mutex<Recent>,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let responses = Family::<_, Counter>::default();
        let successes = responses.get_or_create_owned(&[("status", 200)]);
        Self {
            connections: Gauge::default(),
            responses,
            calls: Family::new_with_constructor(|| Histogram::new(SECONDS)),
            requests: Family::new_with_constructor(|| Histogram::new(SECONDS)),
            outcomes: Outcomes::new(),
            successes,
            recent: Mutex::new(Recent::new()),
        }
    }

    pub(crate) fn register(&self, registry: &mut Registry) {
        registry.register("http_responses", "HTTP responses, by status", self.responses.clone());
        registry.register("http_connections", "Open HTTP connections", self.connections.clone());
        registry.register(
            "http_request_duration_seconds",
            "Other requests than MCP's, until their headers",
            self.requests.clone(),
        );
        registry.register("mcp_request_duration_seconds", "MCP requests, from arrival to reply", self.calls.clone());
        self.outcomes.register(registry);
    }

    /// `route` is a pattern of the router's.
    pub fn time_request(&self, route: &str, took: Duration) {
        self.requests.get_or_create(&[("route", route.into())]).observe(took.as_secs_f64());
    }

    pub fn count_response(&self, status: u16) {
        match status {
            200 => self.successes.inc(),
            _ => self.responses.get_or_create(&[("status", status)]).inc(),
        };
    }

    pub(crate) fn call<'a>(
        &'a self,
        server: &Arc<str>,
        caller: &'a Arc<Caller>,
        request: &Message,
        span: Option<Box<Span>>,
    ) -> Timing<'a> {
        let method = METHODS.into_iter().find(|known| *known == request.method()).unwrap_or("other");
        let labels = CallLabels { server: server.clone(), method, outcome: "cancelled" };
        Timing { metrics: self, labels, started: Instant::now(), caller, is_tool_error: false, span }
    }
}

/// Times one MCP request. One that is dropped unfinished was cancelled.
pub(crate) struct Timing<'a> {
    metrics: &'a Metrics,
    labels: CallLabels,
    started: Instant,
    caller: &'a Arc<Caller>,
    /// A tool's own error is a success to the protocol, and so to the metrics.
    is_tool_error: bool,
    span: Option<Box<Span>>,
}

impl Timing<'_> {
    /// Counts it for the server that it turned out to be for.
    pub(crate) fn at(&mut self, server: &towline_gateway::Server) {
        self.labels.server = server.label().clone();
    }

    pub(crate) fn finish(&mut self, reply: &Result<Reply, RpcError>) {
        let is_ok = reply.as_ref().is_ok_and(|reply| reply.error_code.is_none());
        self.labels.outcome = if is_ok { "ok" } else { "error" };
        self.is_tool_error = reply.as_ref().is_ok_and(Reply::is_tool_error);
    }
}

impl Drop for Timing<'_> {
    fn drop(&mut self) {
        let ended = Instant::now();
        let CallLabels { server, method, outcome } = &self.labels;
        let took = ended - self.started;
        self.metrics.calls.get_or_create(&self.labels).observe(took.as_secs_f64());
        if let Some(span) = &self.span {
            span.set("towline.server", server.clone());
            span.set("towline.caller", self.caller.name.clone());
            if self.is_tool_error {
                span.fail("tool_error".into());
            } else if *outcome != "ok" {
                span.fail((*outcome).into());
            }
        }
        if *method == "tools/call" {
            self.metrics.recent.lock().add(ended, took, self.is_tool_error || *outcome == "error");
        }
    }
}
