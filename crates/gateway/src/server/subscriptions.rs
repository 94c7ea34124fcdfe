//! Serves both eras' subscription requests from one table, whatever the server's era.

use std::sync::Arc;

use towline_wire::{Message, Object, RpcError, code, json, meta, translate};

use super::Server;
use super::pool::Pool;
use crate::upstream::{CHANGES, Filter, Listener, Subscribers};
use crate::{Client, Outbox, Shared};

/// One `subscriptions/listen` request, at one server or at several. Dropping it ends its subscriptions.
pub(crate) struct Listen<'a> {
    shared: &'a Shared,
    client: &'a Client,
    request: &'a Message,
    outbox: &'a Arc<Outbox>,
    asked: Object<'a>,
    listener: Listener,
    granted: Filter,
    /// Where it follows resources, and where it follows lists.
    pools: Vec<Arc<Pool>>,
    lists: Option<&'a Subscribers>,
}

impl Drop for Listen<'_> {
    fn drop(&mut self) {
        self.pools.iter().for_each(|pool| pool.unsubscribe(&self.listener, None));
        self.lists.inspect(|lists| drop(lists.remove(&self.listener, None)));
    }
}

impl<'a> Listen<'a> {
    pub(crate) fn new(
        shared: &'a Shared,
        client: &'a Client,
        request: &'a Message,
        outbox: &'a Arc<Outbox>,
    ) -> Result<Self, RpcError> {
        let asked = request.params().object("notifications");
        let asked = asked.ok_or_else(|| RpcError::invalid_params("params needs the object \"notifications\""))?;
        let (listener, granted) = (Listener::Request(client.id(), shared.signer.unique()), Filter::default());
        Ok(Self { shared, client, request, outbox, asked, listener, granted, pools: Vec::new(), lists: None })
    }

    pub(crate) fn asked_resources(&self) -> Vec<String> {
        self.asked.elements("resourceSubscriptions").into_iter().filter_map(json::string).map(Into::into).collect()
    }

    /// Follows a resource that the client knows as `shown`, unless its server refuses that.
    pub(crate) async fn add_resource(&mut self, server: &Server, uri: &str, shown: &str) -> Result<(), RpcError> {
        let pool = server.pool(self.client)?;
        if !pool.any().await?.connection.hello().offers_flag("resources", "subscribe") {
            return Ok(());
        }
        if !self.pools.iter().any(|known| Arc::ptr_eq(known, &pool)) {
            self.pools.push(pool.clone());
        }
        match pool.subscribe(self.client, &self.listener, uri).await {
            Ok(()) => {
                pool.subscribers.show_as(&self.listener, uri, shown);
                self.granted.resources.insert(shown.to_owned());
            }
            Err(error) if error.code == code::INTERNAL => return Err(error),
            // The acknowledgement leaves out what the server refused.
            Err(error) => tracing::debug!(server = server.name(), %error, "a subscription was refused"),
        }
        Ok(())
    }

    /// Acknowledges, and delivers until `lists` ends or Towline shuts down. Returns the raw result that ends it.
    pub(crate) async fn serve(mut self, lists: &'a Subscribers, offered: [bool; 3], info: &str) -> String {
        self.granted.lists = std::array::from_fn(|list| offered[list] && self.asked.is_true(CHANGES[list].1));
        let (id, tag) = (Some(self.request.id()), json::object([(meta::SUBSCRIPTION_ID, self.request.id())]));
        let params = Object::or_empty(&self.granted.to_params()).edit().set("_meta", &tag).finish();
        self.outbox.notify(Message::compose(None, "notifications/subscriptions/acknowledged", &params));
        self.pools.iter().for_each(|pool| pool.subscribers.attach(self.listener.clone(), [false; 3], self.outbox, id));
        self.lists.insert(lists).attach(self.listener.clone(), self.granted.lists, self.outbox, id);
        tokio::select! {
            () = self.shared.draining.cancelled() => {}
            () = lists.ended.cancelled() => {}
        }
        translate::modern_result(self.request.method(), &Object::or_empty(&json::object([("_meta", tag)])), info)
    }
}

impl Server {
    /// Serves `subscriptions/listen`, and returns the raw result that ends it.
    pub(super) async fn listen(
        &self,
        client: &Client,
        request: &Message,
        outbox: &Arc<Outbox>,
    ) -> Result<String, RpcError> {
        let pool = self.pool(client)?;
        let mut listen = Listen::new(&self.launcher.shared, client, request, outbox)?;
        let hello = pool.any().await?.connection.hello().clone();
        for uri in listen.asked_resources() {
            listen.add_resource(self, &uri, &uri).await?;
        }
        Ok(listen.serve(&pool.subscribers, Filter::offered_by(&hello).lists, hello.info()).await)
    }

    /// Has a session hear of changes to the resource `uri` under the URI `shown`.
    pub(crate) fn show_as(&self, client: &Client, uri: &str, shown: &str) {
        self.pool(client).iter().for_each(|pool| pool.subscribers.show_as(&Listener::Session(client.id()), uri, shown));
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
        match (request.method(), client.session()) {
            ("resources/subscribe", Some(session)) => {
                // A session of the merged endpoint has not greeted this server.
                self.subscribers.attach(listener.clone(), [false; 3], session.main(), None);
                self.subscribe(client, &listener, &uri).await?;
            }
            _ => self.unsubscribe(&listener, Some(&uri)),
        }
        Ok("{}".into())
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
