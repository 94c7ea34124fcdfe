//! Decides who each message from a server is for.
//!
//! A reply or progress names its request, and a change goes to those who listen. A server's own requests and its log
//! messages name nothing, unless they come on a request's own HTTP stream. They are delivered only when one caller has
//! had the process to itself, and only one of its clients can be meant: a wrong guess would show one person's data to
//! another.

use std::sync::Arc;
use std::time::Duration;

use towline_wire::{Kind, LogLevel, Message, Reply, RpcError, code, meta, outline};

use super::connection::{Pending, Table, Users};
use super::flight::{Purpose, Update};
use super::{Ask, Connection, tasks};
use crate::Client;

/// How long a cancelled call still counts as in flight.
const LINGER: Duration = Duration::from_secs(2);

impl Connection {
    /// `origin` is the request on whose stream it came.
    pub(super) fn receive(self: &Arc<Self>, message: Message, origin: Option<u64>) {
        match (message.kind(), message.method()) {
            (Kind::Response, _) => self.settle(own_id(message.id()), Update::Replied(message)),
            (Kind::Request, "ping") => self.offer(Reply::result(message.id(), "{}").text),
            (Kind::Request, _) => {
                let id = message.id().to_owned();
                if let Err(error) = self.place_ask(message, origin) {
                    tracing::info!(server = &*self.server, %error, "refused a server's request");
                    self.offer(Reply::error(&id, &error).text);
                }
            }
            (_, "notifications/progress") => {
                let token = message.params().get(meta::PROGRESS_TOKEN).map(str::to_owned);
                self.notify_flight(token, message);
            }
            (_, "notifications/subscriptions/acknowledged") => {
                let id = message.meta().get(meta::SUBSCRIPTION_ID).map(str::to_owned);
                self.notify_flight(id, message);
            }
            (_, "notifications/cancelled") => {
                let id = message.params().get("requestId").unwrap_or_default();
                let withdrawn = self.table.lock().asks.remove(id);
                // A stateless server has no requests of its own; this is how it ends a subscription.
                if withdrawn.is_none() && self.is_stateless() {
                    self.settle(own_id(id), Update::Failed(self.error("cancelled the request")));
                }
            }
            _ if self.subscribers.publish(&message) => {}
            _ => self.place_notification(message, origin),
        }
    }

    /// Acts on a message that is too long or too broken to pass on, if its id can be told.
    pub(super) fn skip(&self, text: &[u8], error: RpcError) {
        match outline(text) {
            Some(reply) if reply.kind() == Kind::Response => self.reject(reply.id(), error),
            Some(request) if request.kind() == Kind::Request => self.offer(Reply::error(request.id(), &error).text),
            _ => {}
        }
    }

    /// Fails the request with the raw id `id`.
    pub(super) fn reject(&self, id: &str, error: RpcError) {
        self.settle(own_id(id), Update::Failed(error));
    }

    pub(super) fn waits_for(&self, id: &str) -> bool {
        own_id(id).is_some_and(|id| self.table.lock().pending.contains_key(&id))
    }

    /// Whether a client's call is in flight, besides the request with the raw id `id`.
    pub(super) fn serves_others(&self, id: &str) -> bool {
        self.table.lock().pending.iter().any(|(other, pending)| pending.purpose.is_call() && Some(*other) != own_id(id))
    }

    fn settle(&self, id: Option<u64>, update: Update) {
        let mut table = self.table.lock();
        let pending = id.and_then(|id| table.pending.remove(&id));
        table.served |= pending.as_ref().is_some_and(|pending| pending.purpose.is_call());
        // Here and not in the call, because the next line may already be about the task.
        if let (Some(client), Update::Replied(response)) =
            (pending.as_ref().and_then(|pending| pending.client.as_ref()), &update)
        {
            table.tasks.bind(client, response, self.max_calls);
        }
        drop(table);
        match pending {
            Some(pending) => pending.mailbox.push(update),
            None => tracing::debug!(server = &*self.server, "a reply came that nobody waits for"),
        }
    }

    fn notify_flight(&self, id: Option<String>, message: Message) {
        let table = self.table.lock();
        if let Some(pending) = id.as_deref().and_then(own_id).and_then(|id| table.pending.get(&id)) {
            pending.mailbox.push(Update::Notified(message));
        }
    }

    /// The only client that a message can be meant for.
    fn addressee(&self, table: &Table, message: &Message, origin: Option<u64>) -> Option<Client> {
        if let Some(id) = origin {
            return table.pending.get(&id).and_then(|pending| pending.client.clone()).or_else(|| self.owner.clone());
        }
        match (&self.owner, tasks::named_in(message), &table.users) {
            (Some(client), ..) | (_, Some(_), Users::One(client)) => return Some(client.clone()),
            // A task works in the background, so the calls in flight say nothing about it.
            (_, Some(task), _) => return table.tasks.client(&task).cloned(),
            _ => {}
        }
        let lingering = table.lingering.iter().filter(|(_, since)| since.elapsed() < LINGER).map(|(client, _)| client);
        let active = table.pending.values().filter_map(|pending| pending.client.as_ref()).chain(lingering);
        let mut clients = active.filter(|client| table.callers.are_only(client));
        match (clients.next(), &table.users) {
            (Some(first), _) => clients.all(|other| other.is(first)).then(|| first.clone()),
            (None, Users::One(user)) if table.callers.are_only(user) => Some(user.clone()),
            (None, _) => None,
        }
    }

    /// The client's calls in flight, newest first.
    fn calls_of<'a>(
        &'a self,
        table: &'a Table,
        client: &'a Client,
        origin: Option<u64>,
    ) -> impl Iterator<Item = (u64, &'a Pending, &'a Client)> {
        let calls = table.pending.iter().rev().filter(|(_, pending)| pending.purpose.is_call());
        let calls = calls.filter(move |(id, _)| origin.is_none_or(|origin| origin == **id));
        let calls = calls.filter_map(|(id, pending)| Some((*id, pending, pending.client.as_ref()?)));
        calls.filter(move |(_, _, caller)| self.owner.is_some() || caller.is(client))
    }

    fn place_notification(&self, message: Message, origin: Option<u64>) {
        let level = (message.method() == "notifications/message").then(|| {
            message.params().get("level").and_then(|level| LogLevel::read(level).ok()).unwrap_or(LogLevel::DEBUG)
        });
        let wants = |client: &Client| level.is_none_or(|level| client.log_level().is_some_and(|least| least <= level));
        let table = self.table.lock();
        let Some(client) = self.addressee(&table, &message, origin) else {
            return tracing::debug!(server = &*self.server, "dropped a notification that could be for several clients");
        };
        match (self.calls_of(&table, &client, origin).find(|(_, _, caller)| wants(caller)), client.session()) {
            (Some((_, pending, _)), _) => pending.mailbox.push(Update::Notified(message)),
            (None, Some(session)) if wants(&client) => session.main().notify(message.into_text()),
            (None, _) => {}
        }
    }

    fn place_ask(self: &Arc<Self>, request: Message, origin: Option<u64>) -> Result<(), RpcError> {
        let refusal = |code, why: &str| {
            let advice = format!(
                "set isolation = \"client\" for the server \"{}\" in Towline's config, and give each client a key",
                self.server
            );
            RpcError::new(code, format!("{why}; {advice}"))
        };
        if request.method() == "roots/list" && self.owner.is_none() {
            return Err(refusal(code::METHOD_NOT_FOUND, "a shared process has no roots"));
        }
        let mut table = self.table.lock();
        if table.asks.len() >= self.max_calls || table.asks.contains_key(request.id()) {
            return Err(RpcError::invalid_request("too many requests are open (limits.calls), or one has this id"));
        }
        let client = self.addressee(&table, &request, origin);
        let client =
            client.ok_or_else(|| refusal(code::INTERNAL, "Towline can't tell which client this request is for"))?;
        // Each ask goes to a call of its own where there is one, since a stateless call pauses to carry it.
        let carrier = self
            .calls_of(&table, &client, origin)
            .filter(|(_, pending, _)| client.session().is_some() || pending.purpose == Purpose::CallWithInput)
            .min_by_key(|(id, _, _)| table.asks.values().any(|ask| ask.carrier == Some(*id)))
            .map(|(id, pending, caller)| (id, pending.mailbox.clone(), caller.clone()));
        if carrier.is_none() && client.session().is_none() && self.owner.is_none() {
            return Err(refusal(code::INTERNAL, "the client can be asked only during one of its calls"));
        }
        let asked = carrier.as_ref().map_or(&client, |(_, _, caller)| caller).clone();
        let (ask, open) = Ask::new(self, request, asked, carrier.as_ref().map(|(id, _, _)| *id));
        table.asks.insert(ask.request().id().to_owned(), open);
        match (carrier, client.session()) {
            (Some((_, mailbox, _)), _) => {
                drop(table);
                mailbox.push(Update::Asked(ask));
            }
            (None, Some(session)) => {
                drop(table);
                ask.relay(session, session.main());
            }
            (None, None) => {
                let withdrawn: Vec<_> = table.unplaced.extract_if(.., Ask::is_withdrawn).collect();
                table.unplaced.push(ask);
                drop((table, withdrawn));
            }
        }
        Ok(())
    }
}

impl Purpose {
    fn is_call(self) -> bool {
        matches!(self, Self::Call | Self::CallWithInput)
    }
}

/// An id that Towline gave out. Some servers send a number back as a string.
fn own_id(raw: &str) -> Option<u64> {
    raw.trim_matches('"').parse().ok()
}
