//! One configured server: its pools of processes, and the requests that clients make of it.

mod breaker;
mod cache;
mod call;
mod catalogue;
mod continuation;
mod pool;
mod queue;
mod status;
mod subscriptions;
mod succession;
mod supervisor;

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use towline_wire::{Era, Message, Reply, RpcError};

pub(crate) use cache::Cache;
pub use status::{ServerState, ServerStatus};
pub(crate) use subscriptions::Listen;

use self::call::Call;
use self::continuation::Parked;
use self::pool::Pool;
use self::supervisor::Launcher;
use crate::client::ClientId;
use crate::upstream::{Listener, Subscribers};
use crate::{Client, Exposure, Isolation, List, Outbox, Owner, ServerSettings, Shared};

pub struct Server {
    launcher: Arc<Launcher>,
    exposure: Mutex<Arc<Exposure>>,
    /// The one shared pool under `None`, or a pool for each client.
    pools: Mutex<HashMap<Option<ClientId>, Arc<Pool>>>,
    parked: Mutex<HashMap<String, Parked>>,
}

impl Server {
    pub(crate) fn new(name: String, settings: ServerSettings, shared: &Arc<Shared>) -> Arc<Self> {
        Arc::new(Self {
            launcher: Launcher::new(name, settings, shared),
            exposure: Mutex::default(),
            pools: Mutex::default(),
            parked: Mutex::default(),
        })
    }

    pub fn name(&self) -> &str {
        &self.launcher.name
    }

    /// Its name, to keep.
    pub fn label(&self) -> &Arc<str> {
        &self.launcher.name
    }

    pub(crate) fn settings(&self) -> &ServerSettings {
        &self.launcher.settings
    }

    pub fn exposure(&self) -> Arc<Exposure> {
        self.exposure.lock().clone()
    }

    /// Also tells its clients to list the tools again.
    pub(crate) fn expose(&self, exposure: Exposure) {
        *self.exposure.lock() = Arc::new(exposure);
        self.pools.lock().values().for_each(|pool| pool.subscribers.announce(List::Tools));
    }

    /// Whether it had the capability when it last started.
    pub(crate) fn offers(&self, capability: &str) -> bool {
        self.launcher.health.lock().hello.as_ref().is_some_and(|hello| hello.offers(capability))
    }

    /// What it last told a model about itself, unless that may have been for one client alone.
    pub(crate) fn instructions(&self) -> Option<String> {
        self.launcher.health.lock().hello.as_ref().filter(|_| self.is_shared())?.instructions()
    }

    pub(crate) fn holds_task(&self, client: &Client, id: &str) -> bool {
        self.pool(client).is_ok_and(|pool| pool.connections().iter().any(|it| it.has_task(client.owner(), Some(id))))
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
        if let Some(reply) = client.session().and_then(|session| session.answer_own(request)) {
            if client.asked_log_level().is_some() {
                pool.connections().iter().for_each(|connection| connection.want_logs());
            }
            return reply;
        }
        match method {
            "initialize"
            | "server/discover"
            | "resources/subscribe"
            | "resources/unsubscribe"
            | "subscriptions/listen" => {
                // Boxed, like every rare branch on the way, so that the future of a plain call stays small.
                Ok(Reply::result(request.id(), &Box::pin(self.serve(&pool, client, request, outbox)).await?))
            }
            _ if self.settings().cache.is_empty() => {
                Call { server: self, client, request, outbox }.forward(&pool).await
            }
            _ => Box::pin(Call { server: self, client, request, outbox }.through_cache(&pool)).await,
        }
    }

    /// The raw result of a request that Towline answers for the server.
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
                pool.subscribers.attach(Listener::Session(client.id()), [true; 3], session.main(), None);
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

    fn pool(&self, client: &Client) -> Result<Arc<Pool>, RpcError> {
        let owner = (self.launcher.settings.isolation == Isolation::Client).then_some(client);
        let mut pools = self.pools.lock();
        // Checked under the lock, so that an ended session's pool is not made again after its release.
        if owner.and_then(Client::session).is_some_and(|session| session.has_ended()) {
            return Err(RpcError::invalid_request("the session has ended"));
        }
        // Callers with neither a key nor a session get one pool between them, so it is nobody's own.
        let sole = owner.filter(|owner| owner.id() != ClientId::Owner(Owner::Anonymous));
        let pool = pools.entry(owner.map(Client::id)).or_insert_with_key(|id| {
            Pool::new(&self.launcher, sole.cloned(), Subscribers::new(&self.launcher.shared.merged, id.clone()))
        });
        Ok(pool.clone())
    }

    /// Lets go of a client that is gone.
    pub(crate) fn release(&self, client: &ClientId) {
        let mut pools = self.pools.lock();
        let (own, shared) = (pools.remove(&Some(client.clone())), pools.get(&None).cloned());
        drop(pools);
        self.cancel_parked(|parked| parked.client == *client);
        own.inspect(|pool| pool.close());
        shared.inspect(|pool| pool.unsubscribe(&Listener::Session(client.clone()), None));
    }

    /// Cancels the parked calls whose clients never came back.
    pub(crate) fn sweep(&self) {
        self.cancel_parked(Parked::has_expired);
    }

    fn cancel_parked(&self, unwanted: impl Fn(&Parked) -> bool) {
        let calls: Vec<_> = self.parked.lock().extract_if(|_, parked| unwanted(parked)).collect();
        drop(calls);
    }
}
