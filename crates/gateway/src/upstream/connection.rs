//! One JSON-RPC conversation with a server, shared by any number of clients. Every request gets a fresh id, which is
//! also its progress token, so no two clients' can collide.
//!
//! Nothing that runs code when dropped (a request in either direction, or a mailbox) may be dropped while the table is
//! locked.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc::{self, error::TrySendError};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use towline_wire::{Era, Hello, Message, Object, Profile, Revision, RpcError, translate};

use super::callers::Callers;
use super::request::{Mailbox, Purpose, Update, UpstreamRequest};
use super::server_request::{OpenServerRequest, ServerRequest};
use super::subscribers::Subscribers;
use super::tasks::Tasks;
use crate::Client;

/// How many messages may wait for the server to read them.
const QUEUE: usize = 256;

pub(crate) struct Connection {
    /// This is unique among all nodes and starts.
    pub(crate) id: String,
    pub(crate) server: Arc<str>,
    /// The client that has this process to itself.
    pub(crate) owner: Option<Client>,
    pub(super) subscribers: Arc<Subscribers>,
    pub(super) max_calls: usize,
    pub(super) table: Mutex<Table>,
    hello: OnceLock<Hello>,
    lines: mpsc::Sender<String>,
    closed: CancellationToken,
}

#[derive(Default)]
pub(super) struct Table {
    last_id: u64,
    pub(super) pending: BTreeMap<u64, PendingRequest>,
    /// These are the server's requests that have no answer yet, by raw id.
    pub(super) server_requests: HashMap<String, OpenServerRequest>,
    /// These requests are for the stateless owner, and wait until one of its calls can carry them.
    pub(super) undelivered: Vec<ServerRequest>,
    /// The server may still be working for these clients. The newest comes first.
    pub(super) recently_cancelled: VecDeque<Cancellation>,
    pub(super) clients: Clients,
    pub(super) callers: Callers,
    pub(super) tasks: Tasks,
    /// These tasks listen to a stateless server: one for each resource, and one under `None` for the lists.
    pub(super) watches: HashMap<Option<String>, AbortOnDropHandle<()>>,
    /// It has answered a client, so it is not failing from the start.
    pub(super) served: bool,
    /// Its era was not known, so `initialize` follows if `server/discover` fails.
    pub(super) probed: bool,
    logs_requested: bool,
    ended: Option<Failure>,
}

impl Table {
    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

/// Why a conversation has ended, or could not begin.
#[derive(Clone, Default)]
pub(crate) struct Failure {
    /// This says what the server did, such as "exited with status 1".
    pub(crate) what: String,
    /// A remote server answered 401.
    pub(crate) wants_sign_in: bool,
    /// How long a remote server is to be left alone, at its own request.
    pub(crate) retry_after: Duration,
}

impl Failure {
    pub(crate) fn new(what: impl Into<String>) -> Self {
        Self { what: what.into(), ..Self::default() }
    }
}

/// When a client last cancelled a call.
pub(super) struct Cancellation {
    pub(super) client: Client,
    pub(super) at: Instant,
}

/// The clients that have sent a process any request so far. One caller may have several.
#[derive(Default)]
pub(super) enum Clients {
    #[default]
    Nobody,
    One(Client),
    Many,
}

impl Clients {
    fn add(&mut self, client: &Client) {
        match self {
            Self::Nobody => *self = Self::One(client.clone()),
            Self::One(known) if known.is(client) => {}
            _ => *self = Self::Many,
        }
    }
}

/// The connection's record of a request that the server has not answered.
pub(super) struct PendingRequest {
    pub(super) client: Option<Client>,
    pub(super) purpose: Purpose,
    pub(super) mailbox: Arc<Mailbox>,
}

impl Connection {
    /// The transport sends the messages that the receiver yields.
    pub(crate) fn new(
        id: String,
        server: Arc<str>,
        owner: Option<Client>,
        subscribers: Arc<Subscribers>,
        max_calls: usize,
    ) -> (Arc<Self>, mpsc::Receiver<String>) {
        let (lines, outgoing) = mpsc::channel(QUEUE);
        let connection = Self {
            id,
            server,
            owner,
            subscribers,
            max_calls,
            table: Mutex::default(),
            hello: OnceLock::new(),
            lines,
            closed: CancellationToken::new(),
        };
        (Arc::new(connection), outgoing)
    }

    pub(super) fn set_hello(&self, hello: Hello) -> &Hello {
        self.hello.get_or_init(|| hello)
    }

    pub(crate) fn hello(&self) -> &Hello {
        self.hello.get().expect("a connection is handed out only after its handshake")
    }

    pub(super) fn is_stateless(&self) -> bool {
        self.hello.get().is_some_and(|hello| hello.era() == Era::Modern)
    }

    /// Makes an error that says what the server did.
    pub(crate) fn error(&self, what: &str) -> RpcError {
        RpcError::internal(format!("the server \"{}\" {what}", self.server))
    }

    /// Sends the request that `text` makes for a fresh id. Waits while the server is not reading.
    pub(crate) async fn send(
        self: &Arc<Self>,
        client: Option<&Client>,
        purpose: Purpose,
        text: impl FnOnce(u64) -> String,
    ) -> Result<UpstreamRequest, RpcError> {
        let Ok(room) = self.lines.reserve().await else {
            // The transport has stopped, and is about to say why.
            return Err(self.error(&self.closed().await.what));
        };
        let mailbox = Arc::new(Mailbox::default());
        let mut table = self.table.lock();
        if let Some(failure) = &table.ended {
            return Err(self.error(&failure.what));
        }
        let limit = self.max_calls;
        if table.pending.len() >= limit {
            return Err(self.error(&format!("has reached the limit of {limit} calls in flight (limits.calls)")));
        }
        if let Some(client) = client {
            table.clients.add(client);
        }
        let id = table.next_id();
        table.pending.insert(id, PendingRequest { client: client.cloned(), purpose, mailbox: mailbox.clone() });
        let to_carry =
            if purpose == Purpose::CallWithInput { std::mem::take(&mut table.undelivered) } else { Vec::new() };
        drop(table);
        for asked in to_carry {
            match client.and_then(|client| asked.capability_missing_in(client.profile())) {
                Some(needed) => asked.refuse(needed),
                None => mailbox.push(Update::Asked(asked)),
            }
        }
        room.send(text(id));
        Ok(UpstreamRequest::new(self, id, mailbox))
    }

    /// Sends a request of Towline's own, in the server's era. `client` is who it is for.
    pub(crate) async fn begin(
        self: &Arc<Self>,
        client: Option<&Client>,
        method: &str,
        params: &str,
    ) -> Result<UpstreamRequest, RpcError> {
        let params = match self.hello().era() {
            Era::Legacy => params.to_owned(),
            Era::Modern => translate::stateless_params(params, &self.profile(Revision::MODERN)),
        };
        let purpose = if method == "subscriptions/listen" { Purpose::Subscription } else { Purpose::Own };
        self.send(client, purpose, |id| Message::compose(Some(&id.to_string()), method, &params)).await
    }

    /// What Towline says of itself as this server's client. Servers hide the tools that need a capability unless it is
    /// declared, so one that serves several clients is told of all. A request that a client can't answer is refused
    /// when it comes.
    pub(super) fn profile(&self, revision: Revision) -> Profile {
        if let Some(Client::Session(session)) = &self.owner {
            return session.profile().clone();
        }
        let all = Object::or_empty(r#"{"sampling":{"tools":{}},"elicitation":{"form":{},"url":{}}}"#);
        let mut capabilities = all.edit();
        if self.owner.is_some() || revision.era() == Era::Modern {
            capabilities = capabilities.set("roots", "{}");
        }
        Profile { capabilities: capabilities.finish(), ..Profile::towline(revision) }
    }

    /// Catches up with a remote server that has forgotten the conversation, and has been greeted again.
    pub(super) fn begin_again(self: &Arc<Self>) {
        let mut table = self.table.lock();
        let forgotten_requests = std::mem::take(&mut table.server_requests);
        let logs_were_requested = std::mem::take(&mut table.logs_requested);
        drop(table);
        drop(forgotten_requests);
        if logs_were_requested {
            self.want_logs();
        }
        self.subscribers.announce_all();
        let connection = self.clone();
        tokio::spawn(async move { connection.subscribe_all().await });
    }

    /// Sends a message that has no reply. Waits while the server is not reading.
    pub(crate) async fn write(&self, text: String) -> Result<(), RpcError> {
        self.lines.send(text).await.map_err(|_| self.error("is not running"))
    }

    /// Sends, without waiting, what the server is owed: an answer or a cancellation. Each follows from something that
    /// is itself bounded.
    pub(super) fn post(&self, text: String) {
        let Err(TrySendError::Full(text)) = self.lines.try_send(text) else { return };
        // This runs in destructors, which may outlive the runtime.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let lines = self.lines.clone();
            runtime.spawn(async move { lines.send(text).await });
        }
    }

    /// Posts what a server can ask for without end, such as a refusal. One that is far behind in reading goes without.
    pub(super) fn post_or_drop(&self, text: String) {
        // Each post that waits holds a sender. A burst comes before the writer has a turn, so a low limit is no
        // measure.
        if self.lines.strong_count() > self.max_calls.max(1000) {
            tracing::debug!(server = &*self.server, "dropped an answer to a server that is not reading");
            return;
        }
        self.post(text);
    }

    /// Sends, without waiting, a request whose reply is of no interest.
    pub(super) fn post_request(&self, method: &str, params: &str) {
        let id = self.table.lock().next_id();
        self.post(Message::compose(Some(&id.to_string()), method, params));
    }

    /// Has a server with sessions send all of its log messages, once. Each client's level is applied on the way out.
    pub(crate) fn want_logs(&self) {
        let hello = self.hello();
        if hello.era() != Era::Legacy {
            return;
        }
        let were_requested = std::mem::replace(&mut self.table.lock().logs_requested, true);
        if !were_requested && hello.offers("logging") {
            self.post_request("logging/setLevel", r#"{"level":"debug"}"#);
        }
    }

    pub(super) fn is_probed(&self) -> bool {
        self.table.lock().probed
    }

    pub(super) fn has_started(&self) -> bool {
        self.hello.get().is_some()
    }

    pub(crate) fn has_served(&self) -> bool {
        self.table.lock().served
    }

    /// Ends the conversation, and fails the calls in flight. Only the first `failure` counts.
    pub(crate) fn close(&self, failure: Failure) {
        let mut table = self.table.lock();
        if table.ended.is_some() {
            return;
        }
        let error = self.error(&failure.what);
        let emptied = Table { ended: Some(failure), served: table.served, ..Table::default() };
        let old = std::mem::replace(&mut *table, emptied);
        drop(table);
        for pending in old.pending.values() {
            pending.mailbox.push(Update::Failed(error.clone()));
        }
        self.closed.cancel();
    }

    /// Says why the conversation has ended, if it has.
    pub(crate) fn ended(&self) -> Option<Failure> {
        self.table.lock().ended.clone()
    }

    pub(crate) async fn closed(&self) -> Failure {
        self.closed.cancelled().await;
        self.ended().unwrap_or_default()
    }
}
