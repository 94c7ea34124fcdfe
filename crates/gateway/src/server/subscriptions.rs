//! Serves both eras' subscription requests from one table, whatever the server's era.

use std::sync::Arc;

use towline_wire::{Message, Object, RpcError, code, json, meta, translate};

use super::Server;
use super::pool::Pool;
use crate::upstream::{CHANGES, Filter, ListSet, Listener, NO_LISTS, Subscribers};
use crate::{Client, Outbox, Shared};

/// One `subscriptions/listen` request, at one server or at several. Dropping it ends its subscriptions.
pub(crate) struct ListenRequest<'a> {
    shared: &'a Shared,
    client: &'a Client,
    request: &'a Message,
    outbox: &'a Arc<Outbox>,
    asked: Object<'a>,
    listener: Listener,
    granted: Filter,
    /// It follows resources in these pools.
    pools: Vec<Arc<Pool>>,
    /// It follows lists here, once it has been acknowledged.
    lists: Option<&'a Subscribers>,
}

impl Drop for ListenRequest<'_> {
    fn drop(&mut self) {
        for pool in &self.pools {
            pool.unsubscribe(&self.listener, None);
        }
        if let Some(lists) = self.lists {
            lists.remove(&self.listener, None);
        }
    }
}

impl<'a> ListenRequest<'a> {
    pub(crate) fn new(
        shared: &'a Shared,
        client: &'a Client,
        request: &'a Message,
        outbox: &'a Arc<Outbox>,
    ) -> Result<Self, RpcError> {
        let Some(asked) = request.params().object("notifications") else {
            return Err(RpcError::invalid_params("params needs the object \"notifications\""));
        };
        let listener = Listener::Request(client.id(), shared.signer.unique());
        let granted = Filter::default();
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
    pub(crate) async fn serve(mut self, lists: &'a Subscribers, offered: ListSet, info: &str) -> String {
        for (index, change) in CHANGES.iter().enumerate() {
            self.granted.lists[index] = offered[index] && self.asked.is_true(change.filter_member);
        }
        let id = self.request.id();
        let meta = json::object([(meta::SUBSCRIPTION_ID, id)]);
        let params = Object::or_empty(&self.granted.to_params()).edit().set("_meta", &meta).finish();
        self.outbox.notify(Message::compose(None, "notifications/subscriptions/acknowledged", &params));

        for pool in &self.pools {
            pool.subscribers.attach(self.listener.clone(), NO_LISTS, self.outbox, Some(id));
        }
        self.lists = Some(lists);
        lists.attach(self.listener.clone(), self.granted.lists, self.outbox, Some(id));
        tokio::select! {
            () = self.shared.draining.cancelled() => {}
            () = lists.ended.cancelled() => {}
        }

        let result = json::object([("_meta", meta)]);
        translate::modern_result(self.request.method(), &Object::or_empty(&result), info)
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
        let mut listen = ListenRequest::new(&self.launcher.shared, client, request, outbox)?;
        let hello = pool.any().await?.connection.hello().clone();
        for uri in listen.asked_resources() {
            listen.add_resource(self, &uri, &uri).await?;
        }
        Ok(listen.serve(&pool.subscribers, Filter::offered_by(&hello).lists, hello.info()).await)
    }

    /// Has a session hear of changes to the resource `uri` under the URI `shown`.
    pub(crate) fn show_as(&self, client: &Client, uri: &str, shown: &str) {
        if let Ok(pool) = self.pool(client) {
            pool.subscribers.show_as(&Listener::Session(client.id()), uri, shown);
        }
    }
}

impl Pool {
    /// Serves `resources/subscribe` and `resources/unsubscribe`, and returns the raw result.
    pub(super) async fn change_subscription(
        self: &Arc<Self>,
        client: &Client,
        request: &Message,
    ) -> Result<String, RpcError> {
        let Some(uri) = request.params().string("uri") else {
            return Err(RpcError::invalid_params("params needs the string \"uri\""));
        };
        let listener = Listener::Session(client.id());
        match (request.method(), client.session()) {
            ("resources/subscribe", Some(session)) => {
                // A session of the merged endpoint has not greeted this server.
                self.subscribers.attach(listener.clone(), NO_LISTS, session.main(), None);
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
            for connection in self.connections() {
                connection.unwatch(&uri);
            }
        }
    }
}
