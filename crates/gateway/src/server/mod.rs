//! One configured server: its pools of processes, and the requests that clients make of it.

mod breaker;
mod cache;
mod call;
mod catalogue;
mod continuation;
mod launcher;
mod pinning;
mod pool;
mod queue;
mod replacement;
mod status;
mod subscriptions;
mod supervisor;

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use towline_wire::{Era, Message, Reply, RpcError};

pub(crate) use cache::ResultCache;
pub(crate) use catalogue::Fetch;
pub use status::{ServerState, ServerStatus};
pub(crate) use subscriptions::ListenRequest;

use self::call::Call;
use self::continuation::ParkedCall;
use self::launcher::Launcher;
use self::pool::Pool;
use crate::client::ClientId;
use crate::upstream::{ALL_LISTS, Listener, Subscribers};
use crate::{Client, Exposure, Isolation, List, Outbox, Owner, Pin, ServerSettings, Shared};

pub struct Server {
    launcher: Arc<Launcher>,
    /// This holds the one shared pool under `None`, or else a pool for each client.
    pools: Mutex<HashMap<Option<ClientId>, Arc<Pool>>>,
    parked: Mutex<HashMap<String, ParkedCall>>,
}

impl Server {
    pub(crate) fn new(name: String, settings: ServerSettings, shared: &Arc<Shared>) -> Arc<Self> {
        Arc::new(Self {
            launcher: Launcher::new(name, settings, shared),
            pools: Mutex::default(),
            parked: Mutex::default(),
        })
    }

    pub fn name(&self) -> &str {
        &self.launcher.name
    }

    /// Returns its name in a form that is cheap to keep.
    pub fn label(&self) -> &Arc<str> {
        &self.launcher.name
    }

    pub(crate) fn settings(&self) -> &ServerSettings {
        &self.launcher.settings
    }

    pub fn exposure(&self) -> Arc<Exposure> {
        self.launcher.exposure.lock().clone()
    }

    /// Sets what clients see of it, and tells them to list the tools again.
    pub(crate) fn expose(&self, exposure: Exposure) {
        // Which tools a person must be asked about depends on the mode, and on which of them are offered.
        let needs_look = exposure.pin == Pin::Hold || (exposure.pin == Pin::Warn && self.pin() != Pin::Warn);
        *self.launcher.exposure.lock() = Arc::new(exposure);
        if needs_look {
            self.launcher.shared.pins.mark(self.name());
        }
        for pool in self.pools.lock().values() {
            if needs_look {
                pool.fetch_anew(List::Tools);
            }
            pool.subscribers.announce(List::Tools);
        }
    }

    /// Whether it had the capability when it last started.
    pub(crate) fn offers(&self, capability: &str) -> bool {
        self.launcher.health.lock().hello.as_ref().is_some_and(|hello| hello.offers(capability))
    }

    /// What it last told a model about itself, unless that may have been for one client alone.
    pub(crate) fn instructions(&self) -> Option<String> {
        if !self.is_shared() {
            return None;
        }
        self.launcher.health.lock().hello.as_ref()?.instructions()
    }

    pub(crate) fn holds_task(&self, client: &Client, id: &str) -> bool {
        let Ok(pool) = self.pool(client) else { return false };
        pool.connections().iter().any(|connection| connection.has_task(client.owner(), Some(id)))
    }

    /// Whether all clients share its processes.
    pub fn is_shared(&self) -> bool {
        self.launcher.settings.isolation == Isolation::Shared
    }

    /// Answers a client's request. What comes before the reply goes to `outbox`. Dropping the future cancels it.
    pub async fn call(&self, client: &Client, request: &Message, outbox: &Arc<Outbox>) -> Result<Reply, RpcError> {
        let method = request.method();
        if client.era().lacks(method) {
            return Err(RpcError::method_not_found(method));
        }
        let pool = self.pool(client)?;
        if let Some(session) = client.session()
            && let Some(reply) = session.answer_own(request)
        {
            if client.asked_log_level().is_some() {
                for connection in pool.connections() {
                    connection.want_logs();
                }
            }
            return reply;
        }
        // Every rare branch on the way is boxed. That keeps the future of a plain call small, and so cheap to allocate.
        if is_served_by_towline(method) {
            let result = Box::pin(self.serve(&pool, client, request, outbox)).await?;
            return Ok(Reply::result(request.id(), &result));
        }
        let call = Call { server: self, client, request, outbox };
        if self.settings().cache.is_empty() {
            call.forward(&pool).await
        } else {
            Box::pin(call.through_cache(&pool)).await
        }
    }

    /// Returns the raw result of a request that Towline answers for the server.
    async fn serve(
        &self,
        pool: &Arc<Pool>,
        client: &Client,
        request: &Message,
        outbox: &Arc<Outbox>,
    ) -> Result<String, RpcError> {
        match (request.method(), client.session()) {
            ("initialize", Some(session)) => {
                let lease = pool.any().await?;
                pool.subscribers.attach(Listener::Session(client.id()), ALL_LISTS, session.main(), None);
                if session.has_ended() {
                    self.release(&client.id());
                }
                Ok(lease.connection.hello().initialize_result(session.profile().revision))
            }
            ("server/discover", _) => Ok(pool.any().await?.connection.hello().discover_result()),
            ("subscriptions/listen", _) => self.listen(client, request, outbox).await,
            _ => pool.change_subscription(client, request).await,
        }
    }

    /// Passes a client's notification on, to a process that is running anyway.
    pub async fn notify(&self, client: &Client, notification: &Message) -> Result<(), RpcError> {
        let pool = self.pool(client)?;
        let connections = if notification.method() == "notifications/roots/list_changed" {
            let mut connections = pool.connections();
            connections.retain(|connection| connection.owner.is_some() && connection.hello().era() == Era::Legacy);
            connections
        } else {
            vec![pool.any().await?.connection.clone()]
        };
        for connection in connections {
            self.launcher.in_time(connection.write(notification.text().to_owned())).await?;
        }
        Ok(())
    }

    /// Returns the pool that serves `client`, and makes it if there is none yet.
    fn pool(&self, client: &Client) -> Result<Arc<Pool>, RpcError> {
        let mut pools = self.pools.lock();
        let mut key = None;
        if !self.is_shared() {
            // This is checked under the lock, so that an ended session's pool is not made again after its release.
            if client.session().is_some_and(|session| session.has_ended()) {
                return Err(RpcError::invalid_request("the session has ended"));
            }
            key = Some(client.id());
        }
        let pool = pools.entry(key).or_insert_with_key(|key| {
            let owner = match key {
                // Callers with neither a key nor a session get one pool between them, so it is nobody's own.
                None | Some(ClientId::Owner(Owner::Anonymous)) => None,
                Some(_) => Some(client.clone()),
            };
            let subscribers = Subscribers::new(&self.launcher.shared.merged, key.clone());
            Pool::new(&self.launcher, owner, subscribers)
        });
        Ok(pool.clone())
    }

    /// Lets go of a client that is gone.
    pub(crate) fn release(&self, client: &ClientId) {
        let mut pools = self.pools.lock();
        let own_pool = pools.remove(&Some(client.clone()));
        let shared_pool = pools.get(&None).cloned();
        drop(pools);
        self.cancel_parked(|parked| parked.client == *client);
        if let Some(pool) = own_pool {
            pool.close();
        }
        if let Some(pool) = shared_pool {
            pool.unsubscribe(&Listener::Session(client.clone()), None);
        }
    }

    /// Cancels the parked calls whose clients never came back.
    pub(crate) fn sweep(&self) {
        self.cancel_parked(ParkedCall::has_expired);
    }

    fn cancel_parked(&self, unwanted: impl Fn(&ParkedCall) -> bool) {
        let calls: Vec<_> = self.parked.lock().extract_if(|_, parked| unwanted(parked)).collect();
        // Dropping a call cancels it upstream, which must happen outside the lock.
        drop(calls);
    }
}

/// Whether Towline answers this method for the server, in place of passing it on.
fn is_served_by_towline(method: &str) -> bool {
    matches!(
        method,
        "initialize" | "server/discover" | "resources/subscribe" | "resources/unsubscribe" | "subscriptions/listen"
    )
}
