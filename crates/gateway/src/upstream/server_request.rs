//! A server's own request (sampling, elicitation, roots) on its way to a client. It is answered exactly once.

use std::sync::{Arc, Weak};

use tokio::sync::oneshot;
use towline_wire::{Message, Profile, Reply, RpcError, code};

use super::Connection;
use super::request::Update;
use crate::{Client, Outbox, Session};

/// The connection's record of a server's request. Dropping it tells the request's holder that the server no longer
/// waits.
pub(super) struct OpenServerRequest {
    pub(super) client: Client,
    /// The id of the call that carries it to the client, if one does.
    pub(super) carried_by: Option<u64>,
    _waiting: oneshot::Sender<()>,
}

/// Dropping this unanswered answers the server with an error.
pub(crate) struct ServerRequest {
    connection: Weak<Connection>,
    request: Message,
    withdrawn: oneshot::Receiver<()>,
}

impl ServerRequest {
    pub(super) fn new(
        connection: &Arc<Connection>,
        request: Message,
        client: Client,
        carried_by: Option<u64>,
    ) -> (Self, OpenServerRequest) {
        let (waiting, withdrawn) = oneshot::channel();
        let request = Self { connection: Arc::downgrade(connection), request, withdrawn };
        let record = OpenServerRequest { client, carried_by, _waiting: waiting };
        (request, record)
    }

    pub(crate) fn request(&self) -> &Message {
        &self.request
    }

    /// Returns the raw capability that a client would need to answer this, if it lacks that.
    pub(crate) fn capability_missing_in(&self, profile: &Profile) -> Option<&'static str> {
        profile.lacks(self.request.method(), &self.request.params())
    }

    pub(crate) fn is_withdrawn(&mut self) -> bool {
        self.withdrawn.try_recv() == Err(oneshot::error::TryRecvError::Closed)
    }

    /// Answers with a raw result.
    pub(crate) fn answer(mut self, result: &str) {
        self.respond(|id| Reply::result(id, result));
    }

    /// Refuses for want of the raw capability `needed`.
    pub(crate) fn refuse(mut self, needed: &str) {
        let error = RpcError::new(code::METHOD_NOT_FOUND, format!("the client lacks the capability {needed}"));
        self.respond(|id| Reply::error(id, &error));
    }

    /// Puts the request to a session's client, on `outbox` if that is still open, and passes the answer back.
    pub(crate) fn relay(mut self, session: &Arc<Session>, outbox: &Arc<Outbox>) {
        if let Some(needed) = self.capability_missing_in(session.profile()) {
            self.refuse(needed);
            return;
        }
        let question = session.ask(outbox, |id| self.request.rewrite(Some(id), None));
        tokio::spawn(async move {
            tokio::select! {
                answer = question.answer() => self.respond(|id| match &answer {
                    Ok(response) => response.reply_to(id, None),
                    Err(error) => Reply::error(id, error),
                }),
                _ = &mut self.withdrawn => {}
            }
        });
    }

    fn respond(&mut self, reply: impl FnOnce(&str) -> Reply) {
        // After a withdrawal, the same id may belong to a newer request.
        if self.is_withdrawn() {
            return;
        }
        let Some(connection) = self.connection.upgrade() else { return };
        let mut table = connection.table.lock();
        let Some(open) = table.server_requests.remove(self.request.id()) else { return };
        for pending in table.pending.values() {
            if pending.client.as_ref().is_some_and(|client| client.is(&open.client)) {
                pending.mailbox.push(Update::Answered);
            }
        }
        drop(table);
        connection.post(reply(self.request.id()).text);
    }
}

impl Drop for ServerRequest {
    fn drop(&mut self) {
        self.respond(|id| Reply::error(id, &RpcError::internal("the client left before it answered")));
    }
}

impl Connection {
    /// Whether the server is waiting for `client`, and so can't be blamed for its silence.
    pub(crate) fn awaits(&self, client: &Client) -> bool {
        self.table.lock().server_requests.values().any(|open| open.client.is(client))
    }
}
