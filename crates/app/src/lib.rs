//! Config, wiring, and the calls that every door makes. Each call takes the `Caller` as a value and asks the gate,
//! so a door is only a translation between its wire format and these calls.

mod agents;
mod approvals;
mod builtin;
mod calls;
pub mod config;
mod copies;
mod data;
mod devices;
pub mod draft;
mod events;
mod held;
mod held_runs;
mod hooks;
mod jobs;
mod keys;
mod mcp;
mod merged;
mod messages;
mod metrics;
mod nodes;
pub mod open_files;
mod paging;
mod policy;
mod proposals;
mod prps;
mod recovery;
mod reload;
mod runs;
mod status;
mod tools;
mod traces;
mod typed;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use towline_gate::{Access, Caller, Gate, Keys, Refusal, Role, Scope, Scopes};
use towline_gateway::{Gateway, Signer};
use towline_runs::Runs;
use towline_runs::agents::{Agents, Host};
use towline_store::{Location, Node, Store};

pub use calls::{Activity, Call, Period};
pub use config::Config;
pub use data::{DataDir, DataError, LockedDataDir, OwnKey};
pub use devices::{Pairing, PairingRequest};
pub use events::{Event, Events};
pub use hooks::{HookAnswer, HookDecision, HookRequest};
pub use keys::{CreatedKey, KeyRequest, RotationRequest};
pub use mcp::{Endpoint, Peer};
pub use metrics::Metrics;
pub use nodes::copy_database;
pub use paging::{Page, Paging};
pub use policy::{PolicyAnswer, PolicyRequest};
pub use prps::{NewPrp, Note, Routed, Written};
pub use reload::Reloaded;
pub use runs::Door;
pub use status::{Health, Status};
pub use tools::{ListedTool, ServerFault, ToolList};
pub use towline_gate::Error;
pub use traces::{Parent, Span, Traces};
pub use typed::TypedCall;

/// The server that `serve -- COMMAND` adds. Its names get no prefix.
pub(crate) const DEFAULT_SERVER: &str = "default";

/// What `serve` takes from its command line and environment.
pub struct Options {
    /// What callers without a key may do; `None` when they are refused.
    pub anonymous: Option<Scopes>,
    pub admin_token: Option<String>,
    /// Where this machine reaches the daemon, by plain HTTP.
    pub url: String,
}

pub struct App {
    pub metrics: Metrics,
    pub traces: Option<Traces>,
    data: DataDir,
    /// The admin key's token is the environment's.
    has_given_token: bool,
    gate: Arc<Gate>,
    gateway: Arc<Gateway>,
    runs: Arc<Runs>,
    agents: Arc<Agents>,
    prps: prps::Prps,
    /// What there is to say of the folders of plans that this start has watched first.
    baseline: std::sync::OnceLock<String>,
    store: Store,
    config: ArcSwap<Config>,
    reloading: tokio::sync::Mutex<()>,
    url: String,
    /// The queue folders that are being served.
    queues: Mutex<HashSet<PathBuf>>,
    continuations: held::Continuations,
    /// The approvals whose decisions are being waited for with no caller there.
    jobs: Mutex<HashSet<String>>,
    /// Approved actions that are being carried out, which shutdown waits for.
    uses: TaskTracker,
    /// Held while a run and its approval are recorded, so that a repeat finds both.
    holding: tokio::sync::Mutex<()>,
    /// The names of each server's tools, once they are known.
    known_tools: Mutex<HashMap<String, Vec<String>>>,
    /// What an operator should look at, by where it comes from.
    warnings: Mutex<BTreeMap<String, BTreeSet<String>>>,
    draining: CancellationToken,
    node: Node,
    cluster: Arc<towline_cluster::Cluster>,
    in_step: AbortOnDropHandle<()>,
    started_at: jiff::Timestamp,
}

impl App {
    pub async fn start(config: Arc<Config>, data: &LockedDataDir, options: Options) -> Result<Arc<Self>, Error> {
        towline_keeper::reserve_variables(&config.reserved_variables);
        data.dir().note_rule_source(&config.rule_source)?;
        let location = match &config.database {
            Some(url) => Location::Postgres(url.clone()),
            None => Location::Sqlite(data.database()?),
        };
        let store = Store::open(&location).await?;
        let (node, cluster) = nodes::join(&store, &config, data, &options.url).await?;

        // Calls in flight need it until the very end.
        let in_step = AbortOnDropHandle::new(tokio::spawn(store.clone().stay_in_step()));

        let (has_given_token, events) = (options.admin_token.is_some(), store.follow(None).await?);
        let admin = data.keep_token(OwnKey::Admin, options.admin_token)?;
        let agent = data.keep_token(OwnKey::Agent, None)?;
        let own =
            [(OwnKey::Admin.name(), Role::Admin, admin.as_str()), (OwnKey::Agent.name(), Role::Agent, agent.as_str())];
        let keys = Keys::load(store.clone(), config.gate.allowance, options.anonymous, &node.id, &own).await?;
        let links = base_url(&config, &options.url);
        let gate = Gate::open(keys, config.gate.clone(), store.clone(), node.clone(), links).await?;

        let tree_prefix = recovery::end_orphaned_servers(data).await?;
        let signer = Signer::new(&node.id, node.epoch, &node.signing_key);
        let gateway = Gateway::start(config.gateway.clone(), signer, tree_prefix);
        let (runs, waiting) = Runs::open(config.runs.clone(), data.runs()?, store.clone(), cluster.clone()).await?;
        let sessions = gateway.clone();
        let key_ended = Box::new(move |caller: &Caller| sessions.end_owner(&mcp::owner(caller)));
        let host = Host { runs: runs.clone(), gate: gate.clone(), url: options.url.clone(), key_ended };
        let agents = Agents::open(host, &config.agents, config.max_messages).await?;
        let (continuations, jobs, uses, holding, known_tools, warnings, draining) = Default::default();
        let (reloading, queues, prps, baseline) = Default::default();
        let app = Arc::new(Self {
            metrics: Metrics::new(),
            traces: config.traces().map(Traces::start).transpose()?,
            data: data.dir().clone(),
            has_given_token,
            gate,
            gateway,
            runs,
            agents,
            prps,
            baseline,
            store,
            config: ArcSwap::new(config.clone()),
            reloading,
            url: options.url,
            queues,
            continuations,
            jobs,
            uses,
            holding,
            known_tools,
            warnings,
            draining,
            node,
            cluster,
            in_step,
            started_at: jiff::Timestamp::now(),
        });

        app.warn("config", config.warnings().into_iter().collect());
        waiting.into_iter().for_each(|run| app.await_approval(run));
        app.resume_proposals(None).await?;
        if let Some(baseline) = app.open_prps().await? {
            tracing::info!("{}", app.baseline.get_or_init(|| baseline));
        }
        app.resume_waits().await?;
        app.background(app.clone().count_outcomes(events));
        app.background(app.clone().announce_servers());
        app.background(app.clone().abandon_continuations(config.gateway.limits.session_idle));
        app.serve_queues();
        Ok(app)
    }

    pub fn baseline(&self) -> Option<&str> {
        self.baseline.get().map(String::as_str)
    }

    /// The same on all nodes of one database, and no secret.
    pub fn installation(&self) -> String {
        hex::encode(&<sha2::Sha256 as sha2::Digest>::digest(&self.node.signing_key)[..4])
    }

    /// The config as it is now.
    pub fn config(&self) -> Arc<Config> {
        self.config.load_full()
    }

    fn background(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.draining.clone().run_until_cancelled_owned(work));
    }

    /// Ends a long wait when shutdown begins, with an error that says to ask the next daemon.
    async fn unless_draining<T>(&self, wait: impl Future<Output = T>) -> Result<T, Error> {
        let outcome = self.draining.run_until_cancelled(wait).await;
        outcome.ok_or_else(|| Error::Busy("the daemon is shutting down; ask the next one".into()))
    }

    /// Finds who holds `token`, if that takes no wait.
    pub fn identify(&self, token: Option<&str>) -> Result<Arc<Access>, Refusal> {
        self.gate.keys.identify(token)
    }

    /// Checks a JWT that `identify` does not know.
    pub async fn verify(&self, token: &str) -> Result<Arc<Access>, Refusal> {
        self.gate.keys.verify(token).await
    }

    /// Where others reach the daemon.
    pub fn base_url(&self) -> String {
        base_url(&self.config(), &self.url)
    }

    /// The daemon's own address, with `https` if it has TLS.
    pub fn own_url(&self) -> String {
        own_url(&self.config(), &self.url)
    }

    pub fn authorization_server(&self) -> Option<String> {
        self.config().gate.jwt.as_ref()?.authorization_server().map(Into::into)
    }

    /// Ends the streams that only wait for notifications, and waits for the calls in flight.
    pub async fn drain(&self) {
        self.draining.cancel();
        self.gateway.drain().await;
        self.uses.close();
        self.uses.wait().await;
    }

    /// Stops every server, which fails the calls that are still in flight, and closes the database. Runs go on.
    pub async fn stop(&self) {
        tokio::join!(self.gateway.stop(), self.runs.stop());
        self.gate.stop().await;
        self.in_step.abort();
        self.cluster.leave().await;
        self.store.close().await;
        if let Some(traces) = &self.traces {
            traces.stop().await;
        }
    }
}

/// Whose things a caller sees: everyone's (`None`) with `read`, and with the scope that makes them its own.
fn visible(caller: &Caller, making: Scope) -> Result<Option<&str>, Error> {
    match caller.require(Scope::Read) {
        Ok(()) => Ok(None),
        Err(_) if caller.scopes.contains(&making) => Ok(Some(&caller.id)),
        Err(denial) => Err(denial.into()),
    }
}

/// Where links lead. `url` is where this machine reaches the daemon.
fn base_url(config: &Config, url: &str) -> String {
    config.edge.public_url.as_ref().map_or_else(|| own_url(config, url), ToString::to_string)
}

fn own_url(config: &Config, url: &str) -> String {
    if config.edge.tls.is_some() { url.replacen("http:", "https:", 1) } else { url.into() }
}

/// Takes a change to its end even if its caller leaves, which would drop it between two steps.
async fn finish<T: Send + 'static>(
    change: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<T, Error> {
    tokio::spawn(tracing::Instrument::in_current_span(change))
        .await
        .map_err(|_| Error::Unavailable("Towline failed on this request; see its log".into()))?
}

/// Runs what blocks on a thread of its own.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Unavailable(error.to_string()))
}
