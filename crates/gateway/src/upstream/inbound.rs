//! Decides who each message from a server is for.
//!
//! A reply or progress names its request, and a change goes to those who listen. A server's own requests and its log
//! messages name nothing, unless they come on a request's own HTTP stream. They are delivered only when one caller has
//! had the process to itself, and only one of its clients can be meant: a wrong guess would show one person's data to
//! another.

use std::sync::Arc;
use std::time::Duration;

use towline_wire::{Kind, LogLevel, Message, Reply, RpcError, code, meta, outline};

use super::connection::{Clients, Table};
use super::request::{Mailbox, Purpose, Update};
use super::{Connection, ServerRequest, tasks};
use crate::Client;

/// How long a cancelled call still counts as in flight.
const LINGER: Duration = Duration::from_secs(2);

/// A client's call in flight, on which a server's message can travel.
struct ActiveCall<'a> {
    id: u64,
    client: &'a Client,
    purpose: Purpose,
    mailbox: &'a Arc<Mailbox>,
}

impl Connection {
    /// Routes a message from the server. `origin` is the request on whose stream it came.
    pub(super) fn receive(self: &Arc<Self>, message: Message, origin: Option<u64>) {
        match message.kind() {
            Kind::Response if message.is_unaddressed_error() => self.receive_unaddressed_error(&message),
            Kind::Response => self.settle(own_id(message.id()), Update::Replied(message)),
            Kind::Request => self.receive_request(message, origin),
            Kind::Notification => self.receive_notification(message, origin),
        }
    }

    /// Gives an error that has no id to the only request that it can be about.
    fn receive_unaddressed_error(&self, message: &Message) {
        let Err(error) = message.outcome() else { return };
        // A server that could read a method could read its id, so that error is about a notification.
        if error.code != code::METHOD_NOT_FOUND
            && let Some(id) = self.only_request()
            && let Ok(reply) = Message::parse(message.rewrite(Some(&id.to_string()), None))
        {
            self.settle(Some(id), Update::Replied(reply));
            return;
        }
        tracing::warn!(server = &*self.server, code = error.code, "the server sent an error that names no request");
    }

    /// Returns the id of the one request that the server may be working on, if there is exactly one.
    fn only_request(&self) -> Option<u64> {
        let table = self.table.lock();
        if table.recently_cancelled.iter().any(|cancellation| cancellation.at.elapsed() < LINGER) {
            return None;
        }
        let mut waiting = table.pending.iter().filter(|(_, pending)| pending.purpose != Purpose::Subscription);
        let (id, _) = waiting.next()?;
        if waiting.next().is_none() { Some(*id) } else { None }
    }

    fn receive_request(self: &Arc<Self>, request: Message, origin: Option<u64>) {
        if request.method() == "ping" {
            self.post_or_drop(Reply::result(request.id(), "{}").text);
            return;
        }
        let id = request.id().to_owned();
        if let Err(error) = self.route_request(request, origin) {
            tracing::info!(server = &*self.server, %error, "refused a server's request");
            self.post_or_drop(Reply::error(&id, &error).text);
        }
    }

    fn receive_notification(&self, message: Message, origin: Option<u64>) {
        match message.method() {
            "notifications/progress" => {
                let id = message.params().get(meta::PROGRESS_TOKEN).and_then(own_id);
                self.notify_request(id, message);
            }
            "notifications/subscriptions/acknowledged" => {
                let id = message.meta().get(meta::SUBSCRIPTION_ID).and_then(own_id);
                self.notify_request(id, message);
            }
            "notifications/cancelled" => {
                let id = message.params().get("requestId").unwrap_or_default();
                let withdrawn = self.table.lock().server_requests.remove(id);
                // A stateless server has no requests of its own; this is how it ends a subscription.
                if withdrawn.is_none() && self.is_stateless() {
                    self.reject(id, self.error("cancelled the request"));
                }
            }
            _ => {
                let was_a_change = self.subscribers.publish(&message);
                if !was_a_change {
                    self.route_notification(message, origin);
                }
            }
        }
    }

    /// Acts on a message that is too long or too broken to pass on, if its id can be told.
    pub(super) fn skip(&self, text: &[u8], error: RpcError) {
        let Some(envelope) = outline(text) else { return };
        match envelope.kind() {
            Kind::Response => self.reject(envelope.id(), error),
            Kind::Request => self.post_or_drop(Reply::error(envelope.id(), &error).text),
            Kind::Notification => {}
        }
    }

    /// Fails the request with the raw id `id`.
    pub(super) fn reject(&self, id: &str, error: RpcError) {
        self.settle(own_id(id), Update::Failed(error));
    }

    pub(super) fn waits_for(&self, id: &str) -> bool {
        own_id(id).is_some_and(|id| self.table.lock().pending.contains_key(&id))
    }

    /// Whether a client's call is in flight, besides the request with the raw id `except`.
    pub(super) fn has_calls(&self, except: Option<&str>) -> bool {
        let except = except.and_then(own_id);
        self.table.lock().pending.iter().any(|(id, pending)| pending.purpose.is_call() && Some(*id) != except)
    }

    /// Ends the request `id` with its last update.
    fn settle(&self, id: Option<u64>, update: Update) {
        let mut table = self.table.lock();
        let Some(pending) = id.and_then(|id| table.pending.remove(&id)) else {
            drop(table);
            tracing::debug!(server = &*self.server, "a reply came that nobody waits for");
            return;
        };
        if pending.purpose.is_call() {
            table.served = true;
        }
        // A task is bound here and not in the call, because the next line may already be about it.
        if let Some(client) = &pending.client
            && let Update::Replied(response) = &update
        {
            table.tasks.bind(client, response, self.max_calls);
        }
        drop(table);
        pending.mailbox.push(update);
    }

    fn notify_request(&self, id: Option<u64>, message: Message) {
        let Some(id) = id else { return };
        if let Some(pending) = self.table.lock().pending.get(&id) {
            pending.mailbox.push(Update::Notified(message));
        }
    }

    /// Returns the only client that a message can be meant for.
    fn addressee<'a>(&'a self, table: &'a Table, message: &Message, origin: Option<u64>) -> Option<&'a Client> {
        if let Some(id) = origin {
            let sender = table.pending.get(&id).and_then(|pending| pending.client.as_ref());
            return sender.or(self.owner.as_ref());
        }
        if let Some(owner) = &self.owner {
            return Some(owner);
        }
        let only_client = match &table.clients {
            Clients::One(client) => Some(client),
            Clients::Nobody | Clients::Many => None,
        };
        if let Some(task) = tasks::named_in(message) {
            // A task works in the background, so the calls in flight say nothing about it.
            return only_client.or_else(|| table.tasks.client(&task));
        }
        let in_flight = table.pending.values().filter_map(|pending| pending.client.as_ref());
        let just_cancelled = table
            .recently_cancelled
            .iter()
            .filter(|cancellation| cancellation.at.elapsed() < LINGER)
            .map(|cancellation| &cancellation.client);
        let mut active = in_flight.chain(just_cancelled).filter(|client| table.callers.are_only(client));
        let Some(first) = active.next() else {
            return only_client.filter(|client| table.callers.are_only(client));
        };
        if active.all(|other| other.is(first)) { Some(first) } else { None }
    }

    /// Returns the client's calls in flight, newest first. With an `origin`, only that call counts.
    fn calls_of<'a>(
        &'a self,
        table: &'a Table,
        client: &'a Client,
        origin: Option<u64>,
    ) -> impl Iterator<Item = ActiveCall<'a>> {
        table.pending.iter().rev().filter_map(move |(&id, pending)| {
            let caller = pending.client.as_ref()?;
            let belongs_to_client = self.owner.is_some() || caller.is(client);
            if !pending.purpose.is_call() || !belongs_to_client || origin.is_some_and(|origin| origin != id) {
                return None;
            }
            Some(ActiveCall { id, client: caller, purpose: pending.purpose, mailbox: &pending.mailbox })
        })
    }

    /// Delivers a notification that names no request, on a call of its client or else on that client's GET stream.
    fn route_notification(&self, message: Message, origin: Option<u64>) {
        let level = log_level(&message);
        let table = self.table.lock();
        let Some(client) = self.addressee(&table, &message, origin) else {
            tracing::debug!(server = &*self.server, "dropped a notification that could be for several clients");
            return;
        };
        if let Some(call) = self.calls_of(&table, client, origin).find(|call| wants(call.client, level)) {
            call.mailbox.push(Update::Notified(message));
        } else if let Some(session) = client.session()
            && wants(client, level)
        {
            session.main().notify(message.into_text());
        }
    }

    /// Sends a server's request on its way to a client. The error is the server's answer.
    fn route_request(self: &Arc<Self>, request: Message, origin: Option<u64>) -> Result<(), RpcError> {
        if request.method() == "roots/list" && self.owner.is_none() {
            return Err(self.needs_isolation(code::METHOD_NOT_FOUND, "a shared process has no roots"));
        }
        let mut table = self.table.lock();
        if table.server_requests.len() >= self.max_calls || table.server_requests.contains_key(request.id()) {
            return Err(RpcError::invalid_request("too many requests are open (limits.calls), or one has this id"));
        }
        let Some(client) = self.addressee(&table, &request, origin).cloned() else {
            return Err(self.needs_isolation(code::INTERNAL, "Towline can't tell which client this request is for"));
        };

        if let Some(call) = self.call_to_carry(&table, &client, origin) {
            let mailbox = call.mailbox.clone();
            let (asked, record) = ServerRequest::new(self, request, call.client.clone(), Some(call.id));
            table.server_requests.insert(asked.request().id().to_owned(), record);
            drop(table);
            mailbox.push(Update::Asked(asked));
            return Ok(());
        }

        if client.session().is_none() && self.owner.is_none() {
            return Err(self.needs_isolation(code::INTERNAL, "the client can be asked only during one of its calls"));
        }
        let (asked, record) = ServerRequest::new(self, request, client.clone(), None);
        table.server_requests.insert(asked.request().id().to_owned(), record);
        if let Some(session) = client.session() {
            drop(table);
            asked.relay(session, session.main());
        } else {
            let withdrawn: Vec<_> = table.undelivered.extract_if(.., ServerRequest::is_withdrawn).collect();
            table.undelivered.push(asked);
            drop(table);
            drop(withdrawn);
        }
        Ok(())
    }

    /// Picks the call on which a server's request goes to `client`. It prefers one that carries no other, since a
    /// stateless call pauses to carry one.
    fn call_to_carry<'a>(
        &'a self,
        table: &'a Table,
        client: &'a Client,
        origin: Option<u64>,
    ) -> Option<ActiveCall<'a>> {
        let is_taken = |call: &ActiveCall| table.server_requests.values().any(|open| open.carried_by == Some(call.id));
        self.calls_of(table, client, origin)
            .filter(|call| client.session().is_some() || call.purpose == Purpose::CallWithInput)
            .min_by_key(is_taken)
    }

    fn needs_isolation(&self, code: i64, why: &str) -> RpcError {
        let advice = format!(
            "set isolation = \"client\" for the server \"{}\" in Towline's config, and give each client a key",
            self.server
        );
        RpcError::new(code, format!("{why}; {advice}"))
    }
}

/// Returns the level of a log message, or `None` for any other notification.
fn log_level(message: &Message) -> Option<LogLevel> {
    if message.method() != "notifications/message" {
        return None;
    }
    let level = message.params().get("level").and_then(|level| LogLevel::read(level).ok());
    Some(level.unwrap_or(LogLevel::DEBUG))
}

/// Whether `client` gets a notification of this log level. One that has no level goes to every client.
fn wants(client: &Client, level: Option<LogLevel>) -> bool {
    let Some(level) = level else { return true };
    client.log_level().is_some_and(|least| least <= level)
}

/// Reads an id that Towline gave out. Some servers send a number back as a string.
fn own_id(raw: &str) -> Option<u64> {
    raw.trim_matches('"').parse().ok()
}
