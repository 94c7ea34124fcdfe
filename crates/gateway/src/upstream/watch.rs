//! Towline's own subscriptions at a server. It subscribes once for all of its clients, and again after a restart.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;
use towline_base::retry::Backoff;
use towline_wire::{Era, RpcError, json};

use super::{Connection, Filter, NO_LISTS, Update, UpstreamRequest};
use crate::Client;

/// The pauses before a subscription that the server ended is opened again.
const RELISTEN: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(300) };

impl Connection {
    /// Subscribes a new process to the lists and resources that its pool's clients follow.
    pub(super) async fn subscribe_all(self: &Arc<Self>) {
        let offered = Filter::offered_by(self.hello());
        if self.hello().era() == Era::Modern
            && offered.lists != NO_LISTS
            && let Err(error) = self.keep_listening(offered).await
        {
            self.warn_not_subscribed(&error);
        }
        for uri in self.subscribers.resources() {
            if let Err(error) = self.watch(None, &uri).await {
                self.warn_not_subscribed(&error);
            }
        }
    }

    fn warn_not_subscribed(&self, error: &RpcError) {
        tracing::warn!(server = &*self.server, %error, "a subscription failed, so clients won't hear of some changes");
    }

    /// Has the server report changes to a resource.
    pub(crate) async fn watch(self: &Arc<Self>, client: Option<&Client>, uri: &str) -> Result<(), RpcError> {
        if let Some(client) = client {
            self.add_caller(client);
        }
        if self.hello().era() == Era::Legacy {
            let request = self.begin(client, "resources/subscribe", &uri_params(uri)).await?;
            request.result().await?;
            return Ok(());
        }
        if self.table.lock().watches.contains_key(&Some(uri.to_owned())) {
            return Ok(());
        }
        self.keep_listening(Filter::for_resource(uri)).await
    }

    pub(crate) fn unwatch(&self, uri: &str) {
        self.table.lock().watches.remove(&Some(uri.to_owned()));
        if self.hello().era() == Era::Legacy {
            self.post_request("resources/unsubscribe", &uri_params(uri));
        }
    }

    /// Listens to the lists or to one resource, and does so again whenever the server ends the subscription.
    async fn keep_listening(self: &Arc<Self>, filter: Filter) -> Result<(), RpcError> {
        let subscription = self.listen(&filter).await?;
        let resource = filter.resources.first().cloned();
        let task = tokio::spawn(self.clone().renew_when_ended(filter, subscription));
        self.table.lock().watches.insert(resource, AbortOnDropHandle::new(task));
        Ok(())
    }

    async fn renew_when_ended(self: Arc<Self>, filter: Filter, first: UpstreamRequest) {
        let mut attempt: Result<_, RpcError> = Ok(first);
        let mut failures: u32 = 0;
        while self.ended().is_none() {
            match attempt {
                Ok(mut subscription) => {
                    // It is opened again however it ends.
                    let _ = subscription.reply().await;
                    failures = 0;
                }
                Err(error) => {
                    tracing::warn!(server = &*self.server, %error, "could not subscribe again");
                    failures = failures.saturating_add(1);
                }
            }
            tokio::time::sleep(RELISTEN.pause(failures)).await;
            attempt = self.listen(&filter).await;
        }
    }

    /// Opens a `subscriptions/listen` request, which belongs to no client.
    async fn listen(self: &Arc<Self>, filter: &Filter) -> Result<UpstreamRequest, RpcError> {
        let mut request = self.begin(None, "subscriptions/listen", &filter.to_params()).await?;
        match request.next().await {
            Update::Notified(acknowledgement) => {
                let granted = acknowledgement.params().child("notifications").elements("resourceSubscriptions");
                if granted.len() < filter.resources.len() {
                    return Err(RpcError::invalid_params("the server does not report changes to this resource"));
                }
                Ok(request)
            }
            Update::Failed(error) => Err(error),
            Update::Replied(response) => {
                response.outcome()?;
                Err(self.error("ended a subscription at once"))
            }
            Update::Asked(_) | Update::Answered => Err(self.error("did not acknowledge a subscription")),
        }
    }
}

fn uri_params(uri: &str) -> String {
    json::object([("uri", json::quote(uri))])
}
