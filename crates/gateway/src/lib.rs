//! Carries MCP between clients and servers of any revision. Of a caller it knows only an opaque [`Owner`].
//!
//! ```text
//! client ── Exchange ── Call ── UpstreamRequest ── Connection ── Link ── server
//! ```
//!
//! | Type | Job |
//! |---|---|
//! | [`Exchange`] | Runs one client request, and writes what comes back to its [`Outbox`]. |
//! | `Call` | Picks a process from a `Pool`, and translates between the client's revision and the server's. |
//! | `UpstreamRequest` | Stands for one request that a server has not answered yet. |
//! | `Connection` | Gives out request ids, and routes each of a server's messages. |
//! | `Link` | Owns the process or the HTTP session under a connection. |
//!
//! A client request ends only when it is answered or cancelled. A connection's reader never waits for a client: it
//! puts each message in the bounded mailbox of the request that it belongs to.

mod account;
mod client;
mod merge;
pub mod pins;
mod server;
mod settings;
mod signer;
mod upstream;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use towline_wire::{Profile, RpcError};

pub use account::{Account, AccountStatus, Accounts, Challenge};
pub use client::{Answer, Cancel, Client, Event, Exchange, Outbox, Owner, Reader, Session};
pub use merge::{Merge, Route, ToolsMode};
pub use server::{Server, ServerState, ServerStatus};
pub use settings::{
    Exposure, Isolation, Limits, OAuth, Pin, Protocol, Remote, RemoteKind, ServerSettings, Servers, Settings, Transport,
};
pub use signer::{Signer, maker_of};
pub use upstream::{Item, List};

use client::ClientId;
use pins::{Pins, Record, Sighting};
use upstream::{Listener, Subscribers};

/// What every part of the gateway shares.
pub(crate) struct Shared {
    limits: Limits,
    signer: Signer,
    accounts: Accounts,
    /// The id of each server's process tree starts with this.
    tree_prefix: String,
    /// This is cancelled when shutdown begins, and ends the streams that would never end by themselves.
    draining: CancellationToken,
    /// This is cancelled once calls have had their time, and stops the processes.
    stopping: CancellationToken,
    supervisors: TaskTracker,
    /// This is notified whenever a server's state may have changed.
    changed: tokio::sync::Notify,
    /// These clients follow the merged lists.
    merged: Arc<Subscribers>,
    cache: server::ResultCache,
    pins: Pins,
}

pub struct Gateway {
    shared: Arc<Shared>,
    servers: ArcSwap<Merge>,
    sessions: Mutex<HashMap<String, Arc<Session>>>,
    exchanges: TaskTracker,
}

impl Gateway {
    /// Starts no server: each starts when it is first needed.
    pub fn start(settings: Settings, signer: Signer, tree_prefix: String, accounts: Accounts) -> Arc<Self> {
        let shared = Arc::new(Shared {
            cache: server::ResultCache::new(settings.limits.cache),
            pins: Pins::new(signer.node()),
            limits: settings.limits,
            signer,
            accounts,
            tree_prefix,
            draining: CancellationToken::new(),
            stopping: CancellationToken::new(),
            supervisors: TaskTracker::new(),
            changed: tokio::sync::Notify::new(),
            merged: Arc::default(),
        });
        let servers = ArcSwap::from_pointee(Merge::new(&shared, BTreeMap::new()));
        let gateway = Arc::new(Self { shared, servers, sessions: Mutex::default(), exchanges: TaskTracker::new() });
        gateway.configure(settings.servers);
        let stopping = gateway.shared.stopping.clone();
        tokio::spawn(stopping.run_until_cancelled_owned(gateway.clone().sweep()));
        gateway
    }

    /// Makes these the servers. One whose settings stay the same is not touched. Sessions at the endpoint of one that
    /// is removed end, and all others are told to list again.
    pub fn configure(&self, servers: Servers) {
        let old = self.merge();
        let mut by_name = BTreeMap::new();
        for (name, (settings, exposure)) in servers {
            let server = match old.server(&name) {
                Some(unchanged) if *unchanged.settings() == settings => unchanged.clone(),
                _ => Server::new(name.clone(), settings, &self.shared),
            };
            server.expose(exposure);
            by_name.insert(name, server);
        }
        self.replace_servers(&old, by_name);
    }

    /// Starts a server afresh, since its sessions, lists and failures belong to a sign-in that has been replaced.
    pub fn restart(&self, name: &str) {
        let old = self.merge();
        let Some(stale) = old.server(name) else { return };
        let fresh = Server::new(name.into(), stale.settings().clone(), &self.shared);
        fresh.expose(Exposure::clone(&stale.exposure()));
        let mut by_name: BTreeMap<_, _> = old.servers().map(|server| (server.name().into(), server.clone())).collect();
        by_name.insert(name.into(), fresh);
        self.replace_servers(&old, by_name);
    }

    /// Wakes [`Self::changed`], for a change in an account's status.
    pub fn note_change(&self) {
        self.shared.changed.notify_one();
    }

    fn replace_servers(&self, old: &Merge, by_name: BTreeMap<String, Arc<Server>>) {
        let new = Arc::new(Merge::new(&self.shared, by_name));
        self.servers.store(new.clone());
        for server in old.servers() {
            match new.server(server.name()) {
                Some(same) if Arc::ptr_eq(same, server) => {}
                replacement => self.retire(server, replacement),
            }
        }
        // Whether a person is asked about changed tools depends on the config.
        for server in old.servers().chain(new.servers()) {
            self.shared.pins.mark(server.name());
        }
        self.shared.merged.announce_all();
        self.shared.changed.notify_one();
    }

    /// Stops a server in the background. Its sessions pass to `replacement` if that can take them, and otherwise end.
    fn retire(&self, server: &Arc<Server>, replacement: Option<&Arc<Server>>) {
        let taken_over = replacement.is_some_and(|replacement| replacement.take_over(server));
        let mut ended_sessions = Vec::new();
        if !taken_over {
            let mut sessions = self.sessions.lock();
            let at_server = sessions.extract_if(|_, session| session.endpoint() == server.name());
            ended_sessions.extend(at_server.map(|(_, session)| session));
        }
        let retiring = server.clone().retire(taken_over, self.shared.limits.drain);
        tokio::spawn(async move {
            retiring.await;
            for session in ended_sessions {
                session.close_main_stream();
            }
        });
    }

    /// Returns the servers as they are now.
    pub fn merge(&self) -> Arc<Merge> {
        self.servers.load_full()
    }

    pub fn server(&self, name: &str) -> Option<Arc<Server>> {
        self.servers.load().server(name).cloned()
    }

    pub fn pins(&self) -> &Pins {
        &self.shared.pins
    }

    /// Goes by a server's stored record, which has the sightings `saved`.
    pub fn adopt_pins(&self, name: &str, record: Record, saved: &[Arc<Sighting>]) {
        if self.shared.pins.adopt(name, record, saved)
            && let Some(server) = self.server(name)
            && server.pin() == Pin::Hold
        {
            server.announce_tools();
        }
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
        if !self.shared.signer.gave_session(id, &owner) || self.sessions.lock().contains_key(id) {
            return None;
        }
        self.add_session(id.into(), owner, endpoint, profile).ok()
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

    /// Finds an open session. Someone else's session is as unknown as one that has ended.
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
        self.release(&session.client_id());
    }

    /// Ends all that `owner` holds.
    pub fn end_owner(&self, owner: &Owner) {
        for session in self.open_sessions() {
            if session.owner() == owner {
                self.end_session(&session);
            }
        }
        self.release(&ClientId::Owner(owner.clone()));
    }

    fn release(&self, client: &ClientId) {
        for server in self.merge().servers() {
            server.release(client);
        }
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
            for server in self.merge().servers() {
                server.sweep();
            }
            self.shared.cache.sweep().await;
        }
    }

    /// Ends the streams that only wait for notifications, and waits for the calls in flight.
    pub async fn drain(&self) {
        self.shared.draining.cancel();
        for session in self.open_sessions() {
            session.close_main_stream();
        }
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
