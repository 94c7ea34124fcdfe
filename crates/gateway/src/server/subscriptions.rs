//! Serves both eras' subscription requests from one table, whatever the server's era.

use std::sync::Arc;

use towline_wire::{Message, Object, RpcError, code, json, meta, translate};

use super::pool::Pool;
use crate::upstream::{Filter, LISTS, Listener};
use crate::{Client, Outbox};

/// Ends a listener's subscriptions when its request ends.
struct Listening<'a>(&'a Pool, Listener);

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        self.0.unsubscribe(&self.1, None);
    }
}

impl Pool {
    /// Serves `resources/subscribe` and `resources/unsubscribe`, and returns the raw result.
    pub(super) async fn change_subscription(
        self: &Arc<Self>,
        client: &Client,
        request: &Message,
    ) -> Result<String, RpcError> {
        let uri = request
            .params()
            .string("uri")
            .ok_or_else(|| RpcError::invalid_params("params needs the string \"uri\""))?;
        let listener = Listener::Session(client.id());
        match request.method() {
            "resources/subscribe" => self.subscribe(client, &listener, &uri).await?,
            _ => self.unsubscribe(&listener, Some(&uri)),
        }
        Ok("{}".into())
    }

    /// Serves `subscriptions/listen` until Towline shuts down, and returns the raw result that ends it.
    pub(super) async fn listen(
        self: &Arc<Self>,
        client: &Client,
        request: &Message,
        outbox: &Arc<Outbox>,
    ) -> Result<String, RpcError> {
        let asked = request.params().object("notifications");
        let asked = asked.ok_or_else(|| RpcError::invalid_params("params needs the object \"notifications\""))?;
        let hello = self.any().await?.connection.hello().clone();
        let mut granted = Filter::offered_by(&hello);
        granted.lists = std::array::from_fn(|list| granted.lists[list] && asked.is_true(LISTS[list].1));

        let listening = Listening(self, Listener::Request(self.launcher.shared.signer.unique()));
        for uri in asked.elements("resourceSubscriptions").into_iter().filter_map(json::string) {
            if !hello.offers_flag("resources", "subscribe") {
                break;
            }
            match self.subscribe(client, &listening.1, &uri).await {
                Ok(()) => drop(granted.resources.insert(uri.into_owned())),
                Err(error) if error.code == code::INTERNAL => return Err(error),
                // The acknowledgement leaves out what the server refused.
                Err(error) => tracing::debug!(server = &*self.launcher.name, %error, "a subscription was refused"),
            }
        }
        let tag = json::object([(meta::SUBSCRIPTION_ID, request.id())]);
        let params = Object::or_empty(&granted.to_params()).edit().set("_meta", &tag).finish();
        outbox.notify(Message::compose(None, "notifications/subscriptions/acknowledged", &params));
        self.subscribers.attach(listening.1.clone(), granted.lists, outbox, Some(request.id()));

        tokio::select! {
            () = self.launcher.shared.draining.cancelled() => {}
            () = self.closed.cancelled() => {}
        }
        Ok(translate::modern_result(request.method(), &Object::or_empty(&json::object([("_meta", tag)])), hello.info()))
    }

    async fn subscribe(self: &Arc<Self>, client: &Client, listener: &Listener, uri: &str) -> Result<(), RpcError> {
        let _running = self.any().await?;
        self.subscribers.add_resource(listener, uri)?;
        for connection in self.connections() {
            if let Err(error) = self.launcher.in_time(connection.watch(Some(client), uri)).await {
                self.unsubscribe(listener, Some(uri));
                return Err(error);
            }
        }
        Ok(())
    }

    /// Ends one of a listener's subscriptions, or all of them.
    pub(super) fn unsubscribe(&self, listener: &Listener, uri: Option<&str>) {
        for uri in self.subscribers.remove(listener, uri) {
            self.connections().iter().for_each(|connection| connection.unwatch(&uri));
        }
    }
}
