//! Starts the daemon: opens the database, builds the services from the bottom up, and picks up what was left.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use towline_agents::{Agents, Messages};
use towline_base::{Error, Shutdown, Warnings};
use towline_cluster::Cluster;
use towline_config::Config;
use towline_gate::{Gate, Interrupted};
use towline_gateway::{Gateway, Signer};
use towline_identity::{Caller, Keys, Role, Scopes};
use towline_oauth::SignIns;
use towline_prp::Plans;
use towline_runs::{Runs, Waiting};
use towline_store::{Location, Store};
use towline_tasks::Tasks;

use crate::builtin::Builtin;
use crate::calls::HeldCalls;
use crate::connections::Connections;
use crate::kinds::Kinds;
use crate::logins::SignInKeeper;
use crate::proposals::Proposals;
use crate::recovery::Recovery;
use crate::servers::owner;
use crate::{
    ActivityLog, AgentService, App, Approvals, Core, Devices, EventFeed, Exporter, Hooks, KeyService, LiveConfig,
    LockedDataDir, Logins, Mcp, Metrics, Monitor, Nodes, OwnKey, Policy, Reloader, RunService, Servers, ToolPins,
    Traces, TypedCalls, joining,
};

/// What `serve` takes from its command line and environment.
pub struct Options {
    /// What callers without a key may do, or `None` when they are refused.
    pub anonymous: Option<Scopes>,
    pub admin_token: Option<String>,
    /// Where this machine reaches the daemon, by plain HTTP.
    pub url: String,
}

/// What an earlier daemon left, and what can be taken up only once all services exist.
struct Leftovers {
    uses: Interrupted,
    runs: Vec<Waiting>,
}

async fn open_store(config: &Config, data: &LockedDataDir) -> Result<Store, Error> {
    let location = match &config.database {
        Some(url) => Location::Postgres(url.clone()),
        None => Location::Sqlite(data.database()?),
    };
    Ok(Store::open(&location).await?)
}

impl Core {
    async fn open(
        live: &LiveConfig,
        data: &LockedDataDir,
        options: Options,
        store: Store,
        cluster: Arc<Cluster>,
    ) -> Result<(Self, Leftovers), Error> {
        let config = live.get();
        let node = &cluster.node;
        let shutdown = Shutdown::default();

        let admin = data.keep_token(OwnKey::Admin, options.admin_token)?;
        let agent = data.keep_token(OwnKey::Agent, None)?;
        let own =
            [(OwnKey::Admin.name(), Role::Admin, admin.as_str()), (OwnKey::Agent.name(), Role::Agent, agent.as_str())];
        let keys = Keys::load(store.clone(), config.gate.allowance, options.anonymous, &node.id, &own).await?;
        let gate =
            Gate::open(keys, &config.gate, store.clone(), node.clone(), shutdown.clone(), live.base_url()).await?;
        let uses = gate.find_interrupted(None).await?;

        let tree_prefix = crate::recovery::end_orphaned_servers(data).await?;
        let signer = Signer::new(&node.id, node.epoch, &node.signing_key);
        let sign_ins = SignIns::new(store.clone(), node.clone(), gate.notifier.clone());
        let keeper = SignInKeeper { sign_ins: sign_ins.clone(), folder_key: data.secret_key(!store.is_shared())? };
        keeper.configure(&config);
        let gateway = Gateway::start(config.gateway.clone(), signer, tree_prefix, sign_ins.accounts());
        sign_ins.open(&gateway).await?;
        let (runs, waiting) = Runs::open(config.runs.clone(), data.runs()?, store.clone(), cluster.clone()).await?;

        let sessions = gateway.clone();
        let host = towline_agents::Host {
            runs: runs.clone(),
            gate: gate.clone(),
            store: store.clone(),
            node: node.clone(),
            cluster: cluster.clone(),
            max_message: config.edge.limits.message,
            stopping: CancellationToken::new(),
            url: options.url,
            key_ended: Box::new(move |caller: &Caller| sessions.end_owner(&owner(caller))),
        };
        let agents = Agents::open(host, &config.agents).await?;
        let core = Self { store, cluster, gate, gateway, sign_ins: Arc::new(keeper), runs, agents, shutdown };
        Ok((core, Leftovers { uses, runs: waiting }))
    }
}

impl App {
    pub async fn start(initial: Arc<Config>, data: &LockedDataDir, options: Options) -> Result<Arc<Self>, Error> {
        towline_keeper::reserve_variables(&initial.reserved_variables);
        data.dir().note_config(&initial)?;
        let config = Arc::new(LiveConfig::new(initial.clone(), options.url.clone()));
        let store = open_store(&initial, data).await?;
        let cluster = joining::join(&store, &config, data).await?;
        let following_store = AbortOnDropHandle::new(tokio::spawn(store.clone().stay_in_step()));
        let events_for_metrics = store.follow(None).await?;
        let has_given_token = options.admin_token.is_some();
        let (core, leftovers) = Core::open(&config, data, options, store, cluster).await?;
        let Core { store, cluster, gate, gateway, shutdown, .. } = &core;
        let pins = ToolPins::open(gateway.clone(), gate.clone(), store.clone(), shutdown.clone()).await?;

        let warnings = Warnings::default();
        warnings.set("config", initial.warnings());
        let metrics = Arc::new(Metrics::new());
        let traces = initial.traces().map(Traces::start).transpose()?.map(Arc::new);
        let keys = Arc::new(KeyService::new(
            gate.clone(),
            gateway.clone(),
            cluster.clone(),
            data.dir().clone(),
            has_given_token,
        ));
        let runs = Arc::new(RunService::new(core.runs.clone(), gate.clone(), cluster.clone()));
        let agents = Arc::new(AgentService {
            agents: core.agents.clone(),
            runs: runs.clone(),
            cluster: cluster.clone(),
            config: config.clone(),
            shutdown: shutdown.clone(),
        });
        let messages = Arc::new(Messages::new(core.agents.clone(), initial.max_messages, shutdown.clone()));
        let tasks_host = towline_tasks::Host {
            agents: core.agents.clone(),
            messages: messages.clone(),
            runs: core.runs.clone(),
            gate: gate.clone(),
            store: store.clone(),
            cluster: cluster.clone(),
            folder: data.tasks()?,
            keep_for: initial.runs.keep_for,
            shutdown: shutdown.clone(),
        };
        let tasks = Tasks::open(tasks_host, &initial.tasks, &initial.agents).await?;
        let plans = Arc::new(Plans::new(towline_prp::Host {
            gate: gate.clone(),
            agents: core.agents.clone(),
            messages: messages.clone(),
            store: store.clone(),
            node: cluster.node.clone(),
            warnings: warnings.clone(),
            shutdown: shutdown.clone(),
        }));
        let hooks = Arc::new(Hooks { gate: gate.clone(), config: config.clone(), shutdown: shutdown.clone() });
        let proposals = Arc::new(Proposals::new(
            gate.clone(),
            core.runs.clone(),
            config.clone(),
            warnings.clone(),
            shutdown.clone(),
        ));

        let builtin = Builtin {
            runs: runs.clone(),
            agents: core.agents.clone(),
            messages: messages.clone(),
            tasks: tasks.clone(),
            plans: plans.clone(),
            hooks: hooks.clone(),
            proposals: proposals.clone(),
        };
        let servers =
            Arc::new(Servers::new(gateway.clone(), gate.clone(), config.clone(), warnings.clone(), shutdown.clone()));
        let held_calls = Arc::new(HeldCalls::new(gateway.clone(), gate.clone(), config.clone(), shutdown.clone()));
        let mcp = Arc::new(Mcp {
            gateway: gateway.clone(),
            gate: gate.clone(),
            servers: servers.clone(),
            held_calls: held_calls.clone(),
            builtin,
            schemas: Default::default(),
            metrics: metrics.clone(),
            traces: traces.clone(),
        });

        let kinds = Arc::new(Kinds {
            calls: held_calls,
            runs: core.runs.clone(),
            messages: messages.clone(),
            tasks: tasks.clone(),
            plans: plans.clone(),
            proposals: proposals.clone(),
            pins: pins.clone(),
        });
        let recovery =
            Recovery { gate: gate.clone(), kinds: kinds.clone(), agents: core.agents.clone(), config: config.clone() };
        recovery.settle(leftovers.uses).await?;
        recovery.hold_runs(leftovers.runs);
        let baseline = plans.open(initial.prps.clone()).await?;
        if let Some(baseline) = &baseline {
            tracing::info!("{baseline}");
        }
        recovery.resume_holds().await?;
        shutdown.background(metrics.clone().count_outcomes(core.agents.list(), events_for_metrics));
        shutdown.background(servers.clone().announce_changes(store.clone()));
        shutdown.background(core.sign_ins.sign_ins.clone().keep_alive());
        shutdown.background(pins.clone().keep_up());
        proposals.serve_queues();
        if cfg!(target_os = "linux") {
            let connections = Connections {
                gate: gate.clone(),
                cluster: cluster.clone(),
                config: config.clone(),
                shutdown: shutdown.clone(),
            };
            shutdown.background(Arc::new(connections).serve(data.listen_for_proxies()?));
        }

        let started_at = jiff::Timestamp::now();
        Ok(Arc::new(Self {
            activity: ActivityLog { gate: gate.clone() },
            approvals: Approvals { gate: gate.clone(), kind_of: Box::new(move |action| kinds.of(action)) },
            devices: Devices { gate: gate.clone(), keys: keys.clone(), config: config.clone() },
            events: EventFeed { store: store.clone() },
            exporter: Exporter {
                activity: gate.activity.clone(),
                metrics: metrics.clone(),
                store: store.clone(),
                cluster: cluster.clone(),
                gateway: gateway.clone(),
                runs: core.runs.clone(),
                agents: core.agents.clone(),
                plans: plans.clone(),
                started_at,
            },
            logins: Logins {
                sign_ins: core.sign_ins.sign_ins.clone(),
                servers: servers.clone(),
                config: config.clone(),
            },
            monitor: Monitor {
                config: config.clone(),
                store: store.clone(),
                cluster: cluster.clone(),
                gate: gate.clone(),
                gateway: gateway.clone(),
                runs: core.runs.clone(),
                agents: core.agents.clone(),
                metrics: metrics.clone(),
                pins: pins.clone(),
                warnings: warnings.clone(),
                started_at,
            },
            nodes: Arc::new(Nodes {
                cluster: cluster.clone(),
                store: store.clone(),
                gate: gate.clone(),
                runs: runs.clone(),
                agents: agents.clone(),
                tasks: tasks.clone(),
                recovery,
                config: config.clone(),
                data: data.dir().clone(),
                warnings: warnings.clone(),
                shutdown: shutdown.clone(),
            }),
            policy: Policy { gate: gate.clone(), servers: servers.clone(), config: config.clone() },
            reloader: Arc::new(Reloader {
                config: config.clone(),
                data: data.dir().clone(),
                store: store.clone(),
                gate: gate.clone(),
                runs: core.runs.clone(),
                agents: core.agents.clone(),
                tasks: tasks.clone(),
                servers: servers.clone(),
                sign_ins: core.sign_ins.clone(),
                plans: plans.clone(),
                proposals,
                warnings,
                reloading: Default::default(),
            }),
            typed: TypedCalls { mcp: mcp.clone(), config: config.clone() },
            agents,
            config,
            hooks,
            keys,
            mcp,
            messages,
            metrics,
            pins,
            plans,
            runs,
            servers,
            tasks,
            traces,
            baseline,
            core,
            following_store,
        }))
    }
}
