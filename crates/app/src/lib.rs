//! Config, wiring, and the calls that every door makes. Each call takes the `Caller` as a value and asks the gate,
//! so a door is only a translation between its wire format and these calls.

mod builtin;
pub mod config;
mod data;
mod error;
mod events;
mod keys;
mod mcp;
mod metrics;
mod runs;
mod status;
mod tools;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use tokio::task::AbortHandle;
use towline_gate::{Access, Gate, Keys, Refusal, Role, Scopes};
use towline_gateway::{Gateway, Signer};
use towline_runs::Runs;
use towline_store::{Location, Store};

pub use config::Config;
pub use data::{DataDir, DataError, LockedDataDir, OwnKey};
pub use error::Error;
pub use events::{Event, Events};
pub use keys::{CreatedKey, KeyRequest};
pub use mcp::{Endpoint, Peer};
pub use metrics::Metrics;
pub use status::{Health, Status};
pub use tools::{ListedTool, ServerFault, ToolList};

/// The server that `serve -- COMMAND` adds, and that `/mcp` serves.
pub const DEFAULT_SERVER: &str = "default";

/// What `serve` takes from its command line and environment.
pub struct Options {
    /// What callers without a key may do; `None` when they are refused.
    pub anonymous: Option<Scopes>,
    pub admin_token: Option<String>,
}

pub struct App {
    pub metrics: Metrics,
    gate: Gate,
    gateway: Arc<Gateway>,
    endpoints: BTreeMap<String, Endpoint>,
    runs: Arc<Runs>,
    store: Store,
    announcer: OnceLock<AbortHandle>,
    node: String,
    started_at: jiff::Timestamp,
}

impl App {
    pub async fn start(config: &Config, data: &LockedDataDir, options: Options) -> Result<Arc<Self>, Error> {
        let location = match &config.database {
            Some(url) => Location::Postgres(url.clone()),
            None => Location::Sqlite(data.database()?),
        };
        let store = Store::open(&location).await?;
        let node = store.start_node(data.node()).await?;

        let admin = data.keep_token(OwnKey::Admin, options.admin_token)?;
        let agent = data.keep_token(OwnKey::Agent, None)?;
        let own =
            [(OwnKey::Admin.name(), Role::Admin, admin.as_str()), (OwnKey::Agent.name(), Role::Agent, agent.as_str())];
        let settings = towline_gate::Settings { rate: config.rate, anonymous: options.anonymous };
        let gate = Gate::new(Keys::load(store.clone(), &settings, &node.id, &own).await?);

        let gateway = Gateway::start(config.gateway.clone(), Signer::new(&node.id, node.epoch, &node.signing_key));
        let endpoints = gateway.servers().map(|server| (server.name().to_owned(), Endpoint::new(server))).collect();
        let runs = Runs::open(config.runs.clone(), data.runs()?, store.clone(), node.clone()).await?;
        let (metrics, announcer, started_at) = (Metrics::new(), OnceLock::new(), jiff::Timestamp::now());
        let app =
            Arc::new(Self { metrics, gate, gateway, endpoints, runs, store, announcer, node: node.id, started_at });
        app.announcer.get_or_init(|| tokio::spawn(app.clone().announce_servers()).abort_handle());
        Ok(app)
    }

    /// Finds who holds `token`, and counts one request against their rate.
    pub fn identify(&self, token: Option<&str>) -> Result<Arc<Access>, Refusal> {
        let access = self.gate.keys.identify(token)?;
        access.spend().map(|()| access)
    }

    /// Ends the streams that only wait for notifications, and waits for the calls in flight.
    pub async fn drain(&self) {
        self.gateway.drain().await;
    }

    /// Stops every server, which fails the calls that are still in flight, and closes the database. Runs go on.
    pub async fn stop(&self) {
        tokio::join!(self.gateway.stop(), self.runs.stop());
        self.announcer.get().inspect(|announcer| announcer.abort());
        self.store.close().await;
    }
}

/// Takes a change to its end even if its caller leaves, which would drop it between two steps.
async fn finish<T: Send + 'static>(
    change: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<T, Error> {
    tokio::spawn(change).await.map_err(|_| Error::Unavailable("Towline failed on this request; see its log".into()))?
}
