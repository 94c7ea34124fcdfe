//! The metrics that are read when they are asked for.

use std::fmt;
use std::sync::atomic::AtomicU64;

use prometheus_client::encoding::{prometheus_text, text};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use towline_gate::{Caller, Scope};
use towline_runs::agents::AgentState;

use crate::{App, Error};

type Labels = [(&'static str, String); 1];
type Seconds = Family<Labels, Counter<f64, AtomicU64>>;

/// Gauges of one label: the name and the help of each, and each item's label with its values.
fn gauges<const N: usize>(
    registry: &mut Registry,
    names: [(&str, &str); N],
    items: impl Iterator<Item = (Labels, [i64; N])>,
) {
    let families: [Family<Labels, Gauge>; N] = std::array::from_fn(|_| Family::default());
    for (labels, values) in items {
        families.iter().zip(values).for_each(|(family, value)| _ = family.get_or_create(&labels).set(value));
    }
    names.into_iter().zip(families).for_each(|((name, help), family)| registry.register(name, help, family));
}

impl App {
    /// All metrics, in the OpenMetrics text format or else in Prometheus's own.
    pub async fn metrics_text(&self, caller: &Caller, open_metrics: bool) -> Result<impl fmt::Display + use<>, Error> {
        caller.require(Scope::Metrics)?;
        let mut all = Registry::default();
        self.measure_daemon(&mut all).await?;
        let registry = all.sub_registry_with_prefix("towline");
        self.metrics.register(registry);
        let version = Family::<Labels, Gauge>::default();
        version.get_or_create(&[("version", env!("CARGO_PKG_VERSION").into())]).set(1);
        registry.register("build_info", "The version", version);
        registry.register(
            "hops",
            "Requests that this node has passed to another",
            ConstCounter::new(self.cluster.hops()),
        );
        let unreachable = ConstGauge::new(self.cluster.unreachable().len() as i64);
        registry.register("nodes_unreachable", "Nodes that are not retired and don't hold their lease", unreachable);
        self.measure_store(registry).await;
        self.measure_servers(registry).await?;
        self.measure_runs(registry);
        self.measure_agents(registry);
        let (plans, signals) = self.prps.counts();
        let plans =
            plans.into_iter().map(|(status, count)| ([("status", format!("{status:?}").to_lowercase())], [count]));
        gauges(registry, [("prps", "Plans, by status")], plans);
        let signals = signals.into_iter().map(|(code, count)| ([("code", code.to_string())], [count]));
        gauges(registry, [("prp_open_signals", "Signals that are not resolved")], signals);
        Ok(fmt::from_fn(
            move |out| if open_metrics { text::encode(out, &all) } else { prometheus_text::encode(out, &all) },
        ))
    }

    async fn measure_daemon(&self, registry: &mut Registry) -> Result<(), Error> {
        let measure = || {
            (
                towline_keeper::measure(std::process::id(), false),
                std::fs::read_dir("/proc/self/fd").map_or(0, Iterator::count),
            )
        };
        let ((cpu, memory), files) = crate::blocking(measure).await?;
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

    async fn measure_store(&self, registry: &mut Registry) {
        let backlog =
            self.store.backlog().await.inspect_err(|error| tracing::warn!(%error, "the database does not answer"));
        registry.register(
            "database_up",
            "0 while the database does not answer",
            ConstGauge::new(i64::from(backlog.is_ok())),
        );
        let Ok(backlog) = backlog else { return };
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
        let (servers, failures, cpu) =
            (self.server_statuses(), Family::<Labels, Counter>::default(), Seconds::default());
        let pids = Vec::from_iter(servers.iter().map(|server| server.pids.clone()));
        let measure = |pids: Vec<u32>| Vec::from_iter(pids.into_iter().map(|pid| towline_keeper::measure(pid, true)));
        let usages = crate::blocking(move || Vec::from_iter(pids.into_iter().map(measure))).await?;
        let items = servers.into_iter().zip(usages).map(|(server, usage)| {
            let (labels, memory) = ([("server", server.name)], usage.iter().map(|it| it.1).sum::<u64>());
            failures.get_or_create(&labels).inc_by(server.failures);
            cpu.get_or_create(&labels).inc_by(usage.iter().map(|it| it.0.as_secs_f64()).sum());
            (
                labels,
                [
                    server.healthy.into(),
                    server.pids.len() as i64,
                    server.calls as i64,
                    server.queued as i64,
                    memory.cast_signed(),
                ],
            )
        });
        let names = [
            ("server_healthy", "0 from a server's failure until it has started again"),
            ("server_processes", "Running processes of a server"),
            ("server_calls", "Calls in flight or waiting for a process"),
            ("server_queued", "Calls that wait for their turn"),
            ("server_memory_bytes", "Resident memory of a server's process trees"),
        ];
        gauges(registry, names, items);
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
        let (turns, cpu) = (Family::<_, Counter>::default(), Seconds::default());
        let items = self.agents.list().into_iter().map(|agent| {
            for (outcome, count) in [("done", agent.turns.done), ("failed", agent.turns.failed)] {
                turns.get_or_create(&[("agent", agent.id.clone()), ("outcome", outcome.into())]).inc_by(count);
            }
            let (labels, memory) = ([("agent", agent.id)], agent.memory_bytes.unwrap_or(0));
            cpu.get_or_create(&labels).inc_by(agent.cpu_seconds.unwrap_or(0.0));
            (labels, [(agent.state != AgentState::Error).into(), agent.queued.cast_signed(), memory.cast_signed()])
        });
        let names = [
            ("agent_healthy", "0 while an agent is in the state error"),
            ("agent_queued", "Messages that wait for their turn"),
            ("agent_memory_bytes", "Private memory of an agent's processes"),
        ];
        gauges(registry, names, items);
        registry.register("agent_turns", "Turns that have ended, by outcome", turns);
        registry.register("agent_cpu_seconds", "CPU time of an agent's present run", cpu);
    }
}
