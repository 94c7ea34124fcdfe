//! Who wants to hear of which changes. Towline subscribes upstream once for all of them, and again after a restart.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use towline_wire::{Era, Hello, Message, Object, RpcError, json, meta};

use super::flight::Update;
use super::{Connection, Flight};
use crate::client::ClientId;
use crate::{Client, List, Outbox};

/// Each list that can change: its capability, its member in a filter, and its notification.
pub(crate) const CHANGES: [(&str, &str, &str); 3] = [
    ("tools", "toolsListChanged", "notifications/tools/list_changed"),
    ("prompts", "promptsListChanged", "notifications/prompts/list_changed"),
    ("resources", "resourcesListChanged", "notifications/resources/list_changed"),
];

/// The most resources that one listener can subscribe to.
const MAX_RESOURCES: usize = 1000;
/// The pause before a subscription that the server ended is opened again. It doubles while that fails.
const RELISTEN: Duration = Duration::from_millis(250);
const LONGEST_RELISTEN: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Default)]
pub(crate) struct Filter {
    /// In the order of `CHANGES`.
    pub(crate) lists: [bool; 3],
    pub(crate) resources: BTreeSet<String>,
}

impl Filter {
    /// Every list that a server says can change.
    pub(crate) fn offered_by(hello: &Hello) -> Self {
        Self {
            lists: CHANGES.map(|(capability, _, _)| hello.offers_flag(capability, "listChanged")),
            resources: [].into(),
        }
    }

    /// The raw params of a `subscriptions/listen` request or of its acknowledgement.
    pub(crate) fn to_params(&self) -> String {
        let lists = CHANGES
            .iter()
            .zip(self.lists)
            .filter(|(_, on)| *on)
            .map(|((_, member, _), _)| (*member, "true".to_owned()));
        let resources = json::array(self.resources.iter().map(|uri| json::quote(uri)));
        let resources = (!self.resources.is_empty()).then_some(("resourceSubscriptions", resources));
        json::object([("notifications", json::object(lists.chain(resources)))])
    }

    /// A server may report a change to something inside a subscribed resource.
    fn covers(&self, uri: &str) -> bool {
        let inside = |parent: &String| {
            uri.strip_prefix(parent.trim_end_matches('/')).is_some_and(|rest| rest.starts_with(['/', '#', '?']))
        };
        self.resources.contains(uri) || self.resources.iter().any(inside)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Listener {
    Session(ClientId),
    /// A `subscriptions/listen` request, by a unique name.
    Request(ClientId, String),
}

#[derive(Default)]
struct Entry {
    filter: Filter,
    /// The URIs under which it knows some of its resources.
    aliases: HashMap<String, String>,
    /// Where its notifications go, and the raw id of its request. None until it has been acknowledged.
    sink: Option<(Arc<Outbox>, Option<String>)>,
}

#[derive(Default)]
pub(crate) struct Subscribers {
    /// Cancelled when nothing more will be published.
    pub(crate) ended: CancellationToken,
    entries: Mutex<HashMap<Listener, Entry>>,
    /// In the order of `CHANGES`.
    versions: [AtomicU64; 3],
    /// Those who follow the merged lists, and the only one of them that these lists concern, if they are one client's.
    merged: Option<(Arc<Subscribers>, Option<ClientId>)>,
}

fn notice(change: usize) -> Option<Message> {
    Message::parse(Message::compose(None, CHANGES[change].2, "{}")).ok()
}

impl Subscribers {
    pub(crate) fn new(merged: &Arc<Self>, owner: Option<ClientId>) -> Arc<Self> {
        Arc::new(Self { merged: Some((merged.clone(), owner)), ..Self::default() })
    }

    /// Starts delivery, of `lists` too. `request_id` is the raw id of a `subscriptions/listen` request.
    pub(crate) fn attach(&self, listener: Listener, lists: [bool; 3], outbox: &Arc<Outbox>, request_id: Option<&str>) {
        let mut entries = self.entries.lock();
        let entry = entries.entry(listener).or_default();
        entry.filter.lists = std::array::from_fn(|list| entry.filter.lists[list] || lists[list]);
        entry.sink = Some((outbox.clone(), request_id.map(str::to_owned)));
    }

    /// Has a listener hear of its resource `uri` under the URI `shown`.
    pub(crate) fn show_as(&self, listener: &Listener, uri: &str, shown: &str) {
        if let Some(entry) = self.entries.lock().get_mut(listener) {
            entry.aliases.insert(uri.to_owned(), shown.to_owned());
            entry.aliases.retain(|uri, shown| uri != shown && entry.filter.resources.contains(uri));
        }
    }

    pub(crate) fn add_resource(&self, listener: &Listener, uri: &str) -> Result<(), RpcError> {
        let mut entries = self.entries.lock();
        let entry = entries.entry(listener.clone()).or_default();
        if entry.filter.resources.len() >= MAX_RESOURCES {
            return Err(RpcError::invalid_params(format!(
                "a client can subscribe to at most {MAX_RESOURCES} resources"
            )));
        }
        entry.filter.resources.insert(uri.to_owned());
        Ok(())
    }

    /// Removes one of a listener's resources, or the whole listener. Returns the resources that nobody wants now.
    pub(crate) fn remove(&self, listener: &Listener, uri: Option<&str>) -> BTreeSet<String> {
        let mut entries = self.entries.lock();
        let mut removed = match uri {
            Some(uri) => {
                entries.get_mut(listener).and_then(|entry| entry.filter.resources.take(uri)).into_iter().collect()
            }
            None => entries.remove(listener).map(|entry| entry.filter.resources).unwrap_or_default(),
        };
        removed.retain(|uri| !entries.values().any(|entry| entry.filter.resources.contains(uri)));
        removed
    }

    pub(crate) fn resources(&self) -> BTreeSet<String> {
        self.entries.lock().values().flat_map(|entry| entry.filter.resources.iter().cloned()).collect()
    }

    /// Changes whenever the list may have.
    pub(crate) fn version(&self, list: List) -> u64 {
        self.versions[list.change()].load(Ordering::Relaxed)
    }

    /// Tells everyone that any list may have changed.
    pub(crate) fn announce_all(&self) {
        for notice in (0..CHANGES.len()).filter_map(notice) {
            self.publish(&notice);
        }
    }

    /// Tells those who get the list from the server itself that they may see other items of it.
    pub(crate) fn announce(&self, list: List) {
        notice(list.change()).inspect(|notice| self.deliver(notice, None));
    }

    /// Tells those who follow the merged lists that this part of one has changed.
    pub(crate) fn announce_merged(&self, list: List) {
        if let Some(((merged, owner), notice)) = self.merged.as_ref().zip(notice(list.change())) {
            merged.deliver(&notice, owner.as_ref());
        }
    }

    /// Delivers a notification of change. False when the message is something else.
    pub(crate) fn publish(&self, message: &Message) -> bool {
        match CHANGES.iter().position(|(_, _, method)| *method == message.method()) {
            Some(change) => {
                self.versions[change].fetch_add(1, Ordering::Relaxed);
                self.merged.iter().for_each(|(merged, owner)| merged.deliver(message, owner.as_ref()));
            }
            None if message.method() == "notifications/resources/updated" && message.params().has("uri") => {}
            None => return false,
        }
        self.deliver(message, None);
        true
    }

    fn deliver(&self, message: &Message, only: Option<&ClientId>) {
        let (params, meta) = (message.params(), message.meta());
        let change = CHANGES.iter().position(|(_, _, method)| *method == message.method());
        let uri = params.string("uri").unwrap_or_default();
        for (Listener::Session(client) | Listener::Request(client, _), entry) in self.entries.lock().iter() {
            let wanted = change.map_or_else(|| entry.filter.covers(&uri), |change| entry.filter.lists[change]);
            let sink = entry.sink.as_ref().filter(|_| wanted && only.is_none_or(|only| only == client));
            let (Some((outbox, request_id)), alias) = (sink, entry.aliases.get(&*uri)) else { continue };
            outbox.notify_once(if request_id.is_none() && alias.is_none() && !meta.has(meta::SUBSCRIPTION_ID) {
                message.text().to_owned()
            } else {
                let meta = meta.edit().put(meta::SUBSCRIPTION_ID, request_id.as_deref()).finish();
                let edit = alias.into_iter().fold(params.edit(), |edit, alias| edit.set("uri", json::quote(alias)));
                message.rewrite(None, Some(&edit.set("_meta", meta).finish()))
            });
        }
    }
}

impl Connection {
    /// Subscribes a new process to the lists and resources that its pool's clients follow.
    pub(super) async fn subscribe_all(self: &Arc<Self>) {
        let lists = Filter::offered_by(self.hello());
        let mut outcomes = Vec::new();
        if self.hello().era() == Era::Modern && lists.lists.contains(&true) {
            outcomes.push(self.keep_listening(lists).await);
        }
        for uri in self.subscribers.resources() {
            outcomes.push(self.watch(None, &uri).await);
        }
        for error in outcomes.into_iter().filter_map(Result::err) {
            tracing::warn!(server = &*self.server, %error, "a subscription failed, so clients won't hear of some changes");
        }
    }

    /// Has the server report changes to a resource.
    pub(crate) async fn watch(self: &Arc<Self>, client: Option<&Client>, uri: &str) -> Result<(), RpcError> {
        if let Some(client) = client {
            self.add_caller(client);
        }
        if self.hello().era() == Era::Legacy {
            return self.begin(client, "resources/subscribe", &uri_params(uri)).await?.result().await.map(drop);
        }
        if self.table.lock().watches.contains_key(&Some(uri.to_owned())) {
            return Ok(());
        }
        self.keep_listening(Filter { resources: [uri.to_owned()].into(), ..Filter::default() }).await
    }

    pub(crate) fn unwatch(&self, uri: &str) {
        self.table.lock().watches.remove(&Some(uri.to_owned()));
        if self.hello().era() == Era::Legacy {
            self.post_request("resources/unsubscribe", &uri_params(uri));
        }
    }

    /// Listens to the lists or to one resource, and does so again whenever the server ends the subscription.
    async fn keep_listening(self: &Arc<Self>, filter: Filter) -> Result<(), RpcError> {
        let (mut listening, connection, key) =
            (Ok(self.listen(&filter).await?), self.clone(), filter.resources.first().cloned());
        let task = tokio::spawn(async move {
            let mut pause = RELISTEN;
            while connection.ended().is_none() {
                match listening {
                    Ok(mut flight) => (_, pause) = (flight.reply().await, RELISTEN),
                    Err(error) => {
                        tracing::warn!(server = &*connection.server, %error, "could not subscribe again");
                        pause = (2 * pause).min(LONGEST_RELISTEN);
                    }
                }
                tokio::time::sleep(pause).await;
                listening = connection.listen(&filter).await;
            }
        });
        self.table.lock().watches.insert(key, AbortOnDropHandle::new(task));
        Ok(())
    }

    /// Opens a `subscriptions/listen` request, which belongs to no client.
    async fn listen(self: &Arc<Self>, filter: &Filter) -> Result<Flight, RpcError> {
        let mut flight = self.begin(None, "subscriptions/listen", &filter.to_params()).await?;
        match flight.next().await {
            Update::Notified(granted)
                if granted.params().child("notifications").elements("resourceSubscriptions").len()
                    < filter.resources.len() =>
            {
                Err(RpcError::invalid_params("the server does not report changes to this resource"))
            }
            Update::Notified(_) => Ok(flight),
            Update::Failed(error) => Err(error),
            Update::Replied(response) => {
                Err(response.outcome().err().unwrap_or_else(|| self.error("ended a subscription at once")))
            }
            Update::Asked(_) | Update::Answered => Err(self.error("did not acknowledge a subscription")),
        }
    }
}

fn uri_params(uri: &str) -> String {
    Object::EMPTY.edit().set("uri", json::quote(uri)).finish()
}
