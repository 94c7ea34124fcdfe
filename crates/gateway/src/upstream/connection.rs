//! One JSON-RPC conversation with a server, shared by any number of clients. Every request gets a fresh id, which is
//! also its progress token, so no two clients' can collide.
//!
//! Nothing that runs code when dropped (a flight, an ask, a mailbox) may be dropped while the table is locked.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::mpsc::{self, error::TrySendError};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use towline_wire::{Era, Hello, Message, Object, Profile, Revision, RpcError, translate};

use super::ask::{Ask, OpenAsk};
use super::callers::Callers;
use super::flight::{Flight, Mailbox, Purpose, Update};
use super::subscribers::Subscribers;
use super::tasks::Tasks;
use crate::Client;

/// Messages that wait for the server to read.
const QUEUE: usize = 256;

pub(crate) struct Connection {
    /// Unique among all nodes and starts.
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
    pub(super) pending: BTreeMap<u64, Pending>,
    /// The server's requests that have no answer yet, by raw id.
    pub(super) asks: HashMap<String, OpenAsk>,
    /// Asks for the stateless owner, until one of its calls can carry them.
    pub(super) unplaced: Vec<Ask>,
    /// Clients whose calls were cancelled a moment ago: the server may still be working for them.
    pub(super) lingering: VecDeque<(Client, Instant)>,
    pub(super) users: Users,
    pub(super) callers: Callers,
    pub(super) tasks: Tasks,
    /// The tasks that listen to a stateless server: one for each resource, and one under `None` for the lists.
    pub(super) watches: HashMap<Option<String>, AbortOnDropHandle<()>>,
    /// It has answered a client, so it is not failing from the start.
    pub(super) served: bool,
    verbose: bool,
    /// Why it ended, as what the server did: "exited with status 1".
    ended: Option<String>,
}

/// The clients that have sent a process any request so far. One caller may have several.
#[derive(Default)]
pub(super) enum Users {
    #[default]
    Nobody,
    One(Client),
    Many,
}

pub(super) struct Pending {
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
        let (table, hello, closed) = Default::default();
        (Arc::new(Self { id, server, owner, subscribers, max_calls, table, hello, lines, closed }), outgoing)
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

    /// An error that says what the server did.
    pub(crate) fn error(&self, what: &str) -> RpcError {
        RpcError::internal(format!("the server \"{}\" {what}", self.server))
    }

    /// Sends the request that `text` makes for a fresh id. Waits while the server is not reading.
    pub(crate) async fn send(
        self: &Arc<Self>,
        client: Option<&Client>,
        purpose: Purpose,
        text: impl FnOnce(u64) -> String,
    ) -> Result<Flight, RpcError> {
        let room = self.lines.reserve().await;
        if room.is_err() {
            self.closed.cancelled().await;
        }
        let mailbox = Arc::new(Mailbox::default());
        let mut table = self.table.lock();
        let (Ok(room), None) = (room, &table.ended) else {
            return Err(self.error(table.ended.as_deref().unwrap_or_default()));
        };
        if table.pending.len() >= self.max_calls {
            return Err(
                self.error(&format!("has reached the limit of {} calls in flight (limits.calls)", self.max_calls))
            );
        }
        match (&table.users, client) {
            (Users::Nobody, Some(client)) => table.users = Users::One(client.clone()),
            (Users::One(user), Some(client)) if !user.is(client) => table.users = Users::Many,
            _ => {}
        }
        table.last_id += 1;
        let id = table.last_id;
        table.pending.insert(id, Pending { client: client.cloned(), purpose, mailbox: mailbox.clone() });
        let unplaced = if purpose == Purpose::CallWithInput { std::mem::take(&mut table.unplaced) } else { Vec::new() };
        drop(table);
        for ask in unplaced {
            match client.and_then(|client| client.profile().lacks(ask.request().method(), &ask.request().params())) {
                Some(needed) => ask.refuse(needed),
                None => mailbox.push(Update::Asked(ask)),
            }
        }
        room.send(text(id));
        Ok(Flight::new(self, id, mailbox))
    }

    /// Sends a request of Towline's own, in the server's era. `client` is who it is for.
    pub(crate) async fn begin(
        self: &Arc<Self>,
        client: Option<&Client>,
        method: &str,
        params: &str,
    ) -> Result<Flight, RpcError> {
        let params = match self.hello().era() {
            Era::Legacy => params.to_owned(),
            Era::Modern => translate::stateless_params(params, &self.profile(Revision::MODERN)),
        };
        self.send(client, Purpose::Own, |id| Message::compose(Some(&id.to_string()), method, &params)).await
    }

    /// What Towline says of itself as this server's client. Servers hide the tools that need a capability unless it is
    /// declared, so one that serves several clients is told of all. A request that a client can't answer is refused
    /// when it comes.
    pub(super) fn profile(&self, revision: Revision) -> Profile {
        if let Some(Client::Session(session)) = &self.owner {
            return session.profile().clone();
        }
        let roots = (self.owner.is_some() || revision.era() == Era::Modern).then_some("{}");
        let any = Object::or_empty(r#"{"sampling":{"tools":{}},"elicitation":{"form":{},"url":{}}}"#);
        Profile { capabilities: any.edit().put("roots", roots).finish(), ..Profile::towline(revision) }
    }

    /// Catches up with a remote server that has forgotten the conversation, and has been greeted again.
    pub(super) fn begin_again(self: &Arc<Self>) {
        let mut table = self.table.lock();
        let (asks, verbose) = (std::mem::take(&mut table.asks), std::mem::take(&mut table.verbose));
        drop((table, asks));
        if verbose {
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
        if let (Err(TrySendError::Full(text)), Ok(runtime)) =
            (self.lines.try_send(text), tokio::runtime::Handle::try_current())
        {
            let lines = self.lines.clone();
            runtime.spawn(async move { lines.send(text).await });
        }
    }

    /// Posts what a server can ask for without end, such as a refusal. One that is far behind in reading goes without.
    pub(super) fn offer(&self, text: String) {
        // Each post that waits holds a sender. A burst comes before the writer has a turn, so a low limit is no measure.
        if self.lines.strong_count() > self.max_calls.max(1000) {
            return tracing::debug!(server = &*self.server, "dropped an answer to a server that is not reading");
        }
        self.post(text);
    }

    /// Sends, without waiting, a request whose reply is of no interest.
    pub(super) fn post_request(&self, method: &str, params: &str) {
        let mut table = self.table.lock();
        table.last_id += 1;
        self.post(Message::compose(Some(&table.last_id.to_string()), method, params));
    }

    /// Has a server with sessions send all of its log messages, once. Each client's level is applied on the way out.
    pub(crate) fn want_logs(&self) {
        let hello = self.hello();
        if hello.era() == Era::Legacy
            && !std::mem::replace(&mut self.table.lock().verbose, true)
            && hello.offers("logging")
        {
            self.post_request("logging/setLevel", r#"{"level":"debug"}"#);
        }
    }

    pub(super) fn has_started(&self) -> bool {
        self.hello.get().is_some()
    }

    pub(crate) fn has_served(&self) -> bool {
        self.table.lock().served
    }

    /// Ends the conversation, and fails the calls in flight. `what` is what the server did; the first word counts.
    pub(crate) fn close(&self, what: &str) {
        let mut table = self.table.lock();
        if table.ended.is_some() {
            return;
        }
        let fresh = Table { ended: Some(what.to_owned()), served: table.served, ..Table::default() };
        let old = std::mem::replace(&mut *table, fresh);
        drop(table);
        for pending in old.pending.values() {
            pending.mailbox.push(Update::Failed(self.error(what)));
        }
        self.closed.cancel();
    }

    /// What the server did, if the conversation has ended.
    pub(crate) fn ended(&self) -> Option<String> {
        self.table.lock().ended.clone()
    }

    pub(crate) async fn closed(&self) -> String {
        self.closed.cancelled().await;
        self.ended().unwrap_or_default()
    }
}
