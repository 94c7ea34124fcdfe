//! The metrics that are read when they are asked for.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use prometheus_client::encoding::{prometheus_text, text};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use towline_activity::Recorder;
use towline_agents::{AgentState, Agents};
use towline_base::Error;
use towline_cluster::Cluster;
use towline_gateway::Gateway;
use towline_identity::{Caller, Scope};
use towline_prp::Plans;
use towline_runs::Runs;
use towline_store::Store;

use crate::Metrics;

pub struct Exporter {
    pub(crate) activity: Arc<Recorder>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) store: Store,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) runs: Arc<Runs>,
    pub(crate) agents: Arc<Agents>,
    pub(crate) plans: Arc<Plans>,
    pub(crate) started_at: jiff::Timestamp,
}

type Labels = [(&'static str, String); 1];
type Seconds = Family<Labels, Counter<f64, AtomicU64>>;

type Gauges = Family<Labels, Gauge>;

/// Registers a family of gauges with one label, and returns it to be filled.
fn gauges(registry: &mut Registry, name: &str, help: &str) -> Gauges {
    let family = Gauges::default();
    registry.register(name, help, family.clone());
    family
}

/// What some processes have used together.
#[derive(Default)]
struct Usage {
    cpu_seconds: f64,
    memory_bytes: u64,
}

impl Usage {
    /// Measures these processes with their descendants. This blocks.
    fn of_trees(pids: &[u32]) -> Self {
        let mut usage = Self::default();
        for pid in pids {
            let (cpu, memory) = towline_keeper::measure(*pid, true);
            usage.cpu_seconds += cpu.as_secs_f64();
            usage.memory_bytes += memory;
        }
        usage
    }
}

/// This blocks.
fn count_open_files() -> usize {
    std::fs::read_dir("/proc/self/fd").map_or(0, Iterator::count)
}

impl Exporter {
    /// All metrics, in the OpenMetrics text format or else in Prometheus's own.
    pub async fn text(&self, caller: &Caller, open_metrics: bool) -> Result<impl fmt::Display + use<>, Error> {
        caller.require(Scope::Metrics)?;
        let mut all = Registry::default();
        self.measure_daemon(&mut all).await?;
        let registry = all.sub_registry_with_prefix("towline");
        self.metrics.register(registry);
        let version = gauges(registry, "build_info", "The version");
        version.get_or_create(&[("version", env!("CARGO_PKG_VERSION").into())]).set(1);
        registry.register(
            "hops",
            "Requests that this node has passed to another",
            ConstCounter::new(self.cluster.hops()),
        );
        let unreachable = ConstGauge::new(self.cluster.unreachable().len() as i64);
        registry.register("nodes_unreachable", "Nodes that are not retired and don't hold their lease", unreachable);
        self.measure_activity(registry);
        self.measure_store(registry).await;
        self.measure_servers(registry).await?;
        self.measure_runs(registry);
        self.measure_agents(registry);
        self.measure_plans(registry);
        Ok(fmt::from_fn(
            move |out| if open_metrics { text::encode(out, &all) } else { prometheus_text::encode(out, &all) },
        ))
    }

    async fn measure_daemon(&self, registry: &mut Registry) -> Result<(), Error> {
        let (cpu, memory) = towline_base::blocking(|| towline_keeper::measure(std::process::id(), false)).await?;
        let files = towline_base::blocking(count_open_files).await?;
        registry.register("process_cpu_seconds", "The daemon's own CPU time", ConstCounter::new(cpu.as_secs_f64()));
        for (name, help, value) in [
            ("process_resident_memory_bytes", "The daemon's own memory", memory.cast_signed()),
            ("process_open_fds", "The daemon's open files and sockets", files as i64),
            ("process_start_time_seconds", "When the daemon started", self.started_at.as_second()),
        ] {
            registry.register(name, help, ConstGauge::new(value));
        }
        Ok(())
    }

    fn measure_activity(&self, registry: &mut Registry) {
        let health = self.activity.health();
        let waiting = ConstGauge::new(health.waiting.cast_signed());
        registry.register("activity_waiting", "Activity records that wait to be written", waiting);
        let missing = ConstCounter::new(health.missing);
        registry.register("activity_missing", "Activity records that could not be written in time", missing);
    }

    async fn measure_store(&self, registry: &mut Registry) {
        let backlog = self.store.backlog().await;
        let up = if backlog.is_ok() { 1_i64 } else { 0 };
        registry.register("database_up", "0 while the database does not answer", ConstGauge::new(up));
        let backlog = match backlog {
            Ok(backlog) => backlog,
            Err(error) => {
                tracing::warn!(%error, "the database does not answer");
                return;
            }
        };
        for (name, help, count) in [
            ("approvals_pending", "Approvals that wait for a decision", backlog.pending_approvals),
            ("messages_dead", "Dead letters", backlog.dead_messages),
            ("notifications_pending", "Notifications that are being tried", backlog.pending_notifications),
            ("notifications_dead", "Notifications that were given up", backlog.dead_notifications),
        ] {
            registry.register(name, help, ConstGauge::new(count));
        }
    }

    async fn measure_servers(&self, registry: &mut Registry) -> Result<(), Error> {
        let servers = crate::servers::statuses(&self.gateway);
        let pids: Vec<_> = servers.iter().map(|server| server.pids.clone()).collect();
        let usages: Vec<_> =
            towline_base::blocking(move || pids.iter().map(|pids| Usage::of_trees(pids)).collect()).await?;

        let healthy = gauges(registry, "server_healthy", "0 from a server's failure until it has started again");
        let processes = gauges(registry, "server_processes", "Running processes of a server");
        let calls = gauges(registry, "server_calls", "Calls in flight or waiting for a process");
        let queued = gauges(registry, "server_queued", "Calls that wait for their turn");
        let memory = gauges(registry, "server_memory_bytes", "Resident memory of a server's process trees");
        let failures = Family::<Labels, Counter>::default();
        let cpu = Seconds::default();
        for (server, usage) in servers.into_iter().zip(usages) {
            let labels = [("server", server.name)];
            healthy.get_or_create(&labels).set(server.healthy.into());
            processes.get_or_create(&labels).set(server.pids.len() as i64);
            calls.get_or_create(&labels).set(server.calls as i64);
            queued.get_or_create(&labels).set(server.queued as i64);
            memory.get_or_create(&labels).set(usage.memory_bytes.cast_signed());
            failures.get_or_create(&labels).inc_by(server.failures);
            cpu.get_or_create(&labels).inc_by(usage.cpu_seconds);
        }
        registry.register("server_failures", "Times that a server died or failed to start", failures);
        registry.register("server_cpu_seconds", "CPU time of a server's live process trees", cpu);
        registry.register("mcp_sessions", "Open MCP sessions", ConstGauge::new(self.gateway.session_count() as i64));
        Ok(())
    }

    fn measure_runs(&self, registry: &mut Registry) {
        registry.register("runs_live", "Runs that have not ended", ConstGauge::new(self.runs.live_count() as i64));
        registry.register(
            "runs_memory_bytes",
            "Private memory of all live runs",
            ConstGauge::new(self.runs.live_memory().cast_signed()),
        );
    }

    fn measure_agents(&self, registry: &mut Registry) {
        let healthy = gauges(registry, "agent_healthy", "0 while an agent is in the state error");
        let queued = gauges(registry, "agent_queued", "Messages that wait for their turn");
        let memory = gauges(registry, "agent_memory_bytes", "Private memory of an agent's processes");
        let turns = Family::<_, Counter>::default();
        let cpu = Seconds::default();
        for agent in self.agents.list() {
            for (outcome, count) in [("done", agent.turns.done), ("failed", agent.turns.failed)] {
                turns.get_or_create(&[("agent", agent.id.clone()), ("outcome", outcome.into())]).inc_by(count);
            }
            let is_healthy = agent.state != AgentState::Error;
            let labels = [("agent", agent.id)];
            healthy.get_or_create(&labels).set(is_healthy.into());
            queued.get_or_create(&labels).set(agent.queued.cast_signed());
            memory.get_or_create(&labels).set(agent.memory_bytes.unwrap_or(0).cast_signed());
            cpu.get_or_create(&labels).inc_by(agent.cpu_seconds.unwrap_or(0.0));
        }
        registry.register("agent_turns", "Turns that have ended, by outcome", turns);
        registry.register("agent_cpu_seconds", "CPU time of an agent's present run", cpu);
    }

    fn measure_plans(&self, registry: &mut Registry) {
        let counts = self.plans.counts();
        let routed = Family::<Labels, Counter>::default();
        routed.get_or_create(&[("to", "agent".into())]).inc_by(counts.routed_to_agents);
        routed.get_or_create(&[("to", "human".into())]).inc_by(counts.routed_to_people);
        registry.register("prp_signals_routed", "Signals that were sent to an agent or a person", routed);

        let plans = gauges(registry, "prps", "Plans, by status");
        for (status, count) in counts.plans {
            plans.get_or_create(&[("status", format!("{status:?}").to_lowercase())]).set(count);
        }
        let signals = gauges(registry, "prp_open_signals", "Signals that are not resolved");
        for (code, count) in counts.open_signals {
            signals.get_or_create(&[("code", code.to_string())]).set(count);
        }
    }
}
