//! A server's own request (sampling, elicitation, roots) on its way to a client. It is answered exactly once.

use std::sync::{Arc, Weak};

use tokio::sync::oneshot;
use towline_wire::{Message, Reply, RpcError, code};

use super::Connection;
use super::flight::Update;
use crate::{Client, Outbox, Session};

/// The connection's record of an ask. Dropping it tells the ask's holder that the server no longer waits.
pub(super) struct OpenAsk {
    pub(super) client: Client,
    /// The flight that it was given to.
    pub(super) carrier: Option<u64>,
    _waiting: oneshot::Sender<()>,
}

/// Dropping an ask answers the server with an error.
pub(crate) struct Ask {
    connection: Weak<Connection>,
    request: Message,
    withdrawn: oneshot::Receiver<()>,
}

impl Ask {
    pub(super) fn new(
        connection: &Arc<Connection>,
        request: Message,
        client: Client,
        carrier: Option<u64>,
    ) -> (Self, OpenAsk) {
        let (_waiting, withdrawn) = oneshot::channel();
        (Self { connection: Arc::downgrade(connection), request, withdrawn }, OpenAsk { client, carrier, _waiting })
    }

    pub(crate) fn request(&self) -> &Message {
        &self.request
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

    /// Puts the ask to a session's client, on `outbox` if that is still open, and passes the answer back.
    pub(crate) fn relay(mut self, session: &Arc<Session>, outbox: &Arc<Outbox>) {
        if let Some(needed) = session.profile().lacks(self.request.method(), &self.request.params()) {
            return self.refuse(needed);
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
        // After a withdrawal, the same id may belong to a newer ask.
        let Some(connection) = (!self.is_withdrawn()).then(|| self.connection.upgrade()).flatten() else { return };
        let mut table = connection.table.lock();
        let Some(open) = table.asks.remove(self.request.id()) else { return };
        for pending in table
            .pending
            .values()
            .filter(|pending| pending.client.as_ref().is_some_and(|client| client.is(&open.client)))
        {
            pending.mailbox.push(Update::Answered);
        }
        drop(table);
        connection.post(reply(self.request.id()).text);
    }
}

impl Drop for Ask {
    fn drop(&mut self) {
        self.respond(|id| Reply::error(id, &RpcError::internal("the client left before it answered")));
    }
}

impl Connection {
    /// Whether the server is waiting for `client`, and so can't be blamed for its silence.
    pub(crate) fn awaits(&self, client: &Client) -> bool {
        self.table.lock().asks.values().any(|ask| ask.client.is(client))
    }
}
