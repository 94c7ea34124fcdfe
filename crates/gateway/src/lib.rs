//! Carries MCP between clients and servers of any revision. Of a caller it knows only an opaque [`Owner`].
//!
//! ```text
//! client ── Exchange ── Outbox <── Call ── Flight ── Connection ── Link
//!           (a task)    (to the    (the    (one upstream    (ids, routing)    (a process or HTTP,
//!                        client)    eras)   request)                           in a Pool's slot)
//! ```
//!
//! Each client request runs as its own task, so it ends only when it is answered or cancelled. A connection's reader
//! never waits for a client: it puts each message in the bounded mailbox of the flight that it belongs to.

mod client;
mod merge;
mod server;
mod settings;
mod signer;
mod upstream;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use towline_wire::{Profile, RpcError};

pub use client::{Answer, Cancel, Client, Event, Exchange, Outbox, Owner, Reader, Session};
pub use merge::{Merge, Route};
pub use server::{Server, ServerState, ServerStatus};
pub use settings::{
    Exposure, Isolation, Limits, Protocol, Remote, RemoteKind, ServerSettings, Servers, Settings, Transport,
};
pub use signer::{Signer, maker_of};
pub use upstream::{Item, List};

use client::ClientId;
use upstream::{Listener, Subscribers};

/// What every part of the gateway shares.
pub(crate) struct Shared {
    limits: Limits,
    signer: Signer,
    /// Begins the id of each server's process tree.
    tree_prefix: String,
    /// Cancelled when shutdown begins: streams that would never end by themselves end.
    draining: CancellationToken,
    /// Cancelled once calls have had their time: processes stop.
    stopping: CancellationToken,
    supervisors: TaskTracker,
    /// Told whenever a server's state may have changed.
    changed: tokio::sync::Notify,
    /// Who follows the merged lists.
    merged: Arc<Subscribers>,
    cache: server::Cache,
}

pub struct Gateway {
    shared: Arc<Shared>,
    servers: ArcSwap<Merge>,
    sessions: Mutex<HashMap<String, Arc<Session>>>,
    exchanges: TaskTracker,
}

impl Gateway {
    /// Starts no server: each starts when it is first needed.
    pub fn start(settings: Settings, signer: Signer, tree_prefix: String) -> Arc<Self> {
        let shared = Arc::new(Shared {
            limits: settings.limits,
            signer,
            tree_prefix,
            draining: CancellationToken::new(),
            stopping: CancellationToken::new(),
            supervisors: TaskTracker::new(),
            changed: tokio::sync::Notify::new(),
            merged: Arc::default(),
            cache: server::Cache::default(),
        });
        let servers = ArcSwap::from_pointee(Merge::new(&shared, [].into()));
        let gateway = Arc::new(Self { shared, servers, sessions: Mutex::default(), exchanges: TaskTracker::new() });
        gateway.configure(settings.servers);
        tokio::spawn(gateway.shared.stopping.clone().run_until_cancelled_owned(gateway.clone().sweep()));
        gateway
    }

    /// Makes these the servers. One whose settings stay the same is not touched. Sessions at the endpoint of one that
    /// is removed end, and all others are told to list again.
    pub fn configure(&self, servers: Servers) {
        let old = self.merge();
        let server = |(name, (settings, exposure)): (String, _)| {
            let kept = old.server(&name).filter(|server| *server.settings() == settings).cloned();
            let server = kept.unwrap_or_else(|| Server::new(name.clone(), settings, &self.shared));
            server.expose(exposure);
            (name, server)
        };
        let new = Arc::new(Merge::new(&self.shared, servers.into_iter().map(server).collect()));
        self.servers.store(new.clone());
        for server in old.servers() {
            let heir = new.server(server.name());
            if heir.is_some_and(|heir| Arc::ptr_eq(heir, server)) {
                continue;
            }
            let succeeded = heir.is_some_and(|heir| heir.succeed(server));
            let orphans = self.open_sessions().into_iter().filter(|it| !succeeded && it.endpoint() == server.name());
            let (orphans, server): (Vec<_>, _) = (orphans.collect(), server.clone());
            orphans.iter().for_each(|session| drop(self.sessions.lock().remove(session.id())));
            let retiring = server.retire(succeeded, self.shared.limits.drain);
            tokio::spawn(async move {
                retiring.await;
                orphans.iter().for_each(|session| session.close_main_stream());
            });
        }
        self.shared.merged.announce_all();
        self.shared.changed.notify_one();
    }

    /// The servers as they are now.
    pub fn merge(&self) -> Arc<Merge> {
        self.servers.load_full()
    }

    pub fn server(&self, name: &str) -> Option<Arc<Server>> {
        self.servers.load().server(name).cloned()
    }

    /// Waits until some server's status may have changed since the last call. It serves one waiter.
    pub async fn changed(&self) {
        self.shared.changed.notified().await;
    }

    /// Opens a session that only `owner` can use, and only at `endpoint`.
    pub fn open_session(&self, owner: Owner, endpoint: &str, profile: Profile) -> Result<Arc<Session>, RpcError> {
        self.add_session(self.shared.signer.session_id(&owner), owner, endpoint, profile)
    }

    /// Opens a session under an id that this daemon or an earlier one gave to `owner`.
    pub fn revive_session(&self, id: &str, owner: Owner, endpoint: &str, profile: Profile) -> Option<Arc<Session>> {
        let is_free = self.shared.signer.gave_session(id, &owner) && !self.sessions.lock().contains_key(id);
        is_free.then(|| self.add_session(id.into(), owner, endpoint, profile).ok()).flatten()
    }

    fn add_session(
        &self,
        id: String,
        owner: Owner,
        endpoint: &str,
        profile: Profile,
    ) -> Result<Arc<Session>, RpcError> {
        let mut sessions = self.sessions.lock();
        let limit = self.shared.limits.sessions;
        if sessions.len() >= limit {
            return Err(RpcError::internal(format!(
                "the limit of {limit} sessions is reached; close one or raise limits.sessions"
            )));
        }
        let session = Session::new(id, owner, endpoint, profile, self.shared.limits.session_idle);
        sessions.insert(session.id().to_owned(), session.clone());
        Ok(session)
    }

    /// Someone else's session is as unknown as one that has ended.
    pub fn session(&self, id: &str, owner: &Owner, endpoint: &str) -> Option<Arc<Session>> {
        self.sessions.lock().get(id).filter(|session| session.belongs_to(owner, endpoint)).cloned()
    }

    pub fn session_count(&self) -> usize {
        self.sessions.lock().len()
    }

    /// Cancels the session's calls and stops the processes that were its alone.
    pub fn end_session(&self, session: &Session) {
        self.sessions.lock().remove(session.id());
        session.end();
        self.shared.merged.remove(&Listener::Session(session.client_id()), None);
        self.merge().servers().for_each(|server| server.release(&session.client_id()));
    }

    /// Ends all that `owner` holds.
    pub fn end_owner(&self, owner: &Owner) {
        self.open_sessions()
            .iter()
            .filter(|session| session.owner() == owner)
            .for_each(|session| self.end_session(session));
        self.merge().servers().for_each(|server| server.release(&ClientId::Owner(owner.clone())));
    }

    fn open_sessions(&self) -> Vec<Arc<Session>> {
        self.sessions.lock().values().cloned().collect()
    }

    /// Expires what clients have left behind.
    ///
    /// The short period has a second use: some timer is then always due before any that a call sets, and tokio makes
    /// a system call only for a timer that is due first.
    async fn sweep(self: Arc<Self>) {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            for session in self.open_sessions() {
                if session.sweep() >= self.shared.limits.session_idle {
                    self.end_session(&session);
                }
            }
            self.merge().servers().for_each(|server| server.sweep());
            self.shared.cache.sweep().await;
        }
    }

    /// Ends the streams that only wait for notifications, and waits for the calls in flight.
    pub async fn drain(&self) {
        self.shared.draining.cancel();
        self.open_sessions().iter().for_each(|session| session.close_main_stream());
        self.exchanges.close();
        self.exchanges.wait().await;
    }

    /// Stops every server, and returns when no process is left. Calls still in flight are answered with an error.
    pub async fn stop(&self) {
        self.shared.stopping.cancel();
        self.shared.supervisors.close();
        self.shared.supervisors.wait().await;
    }
}
