//! Who wants to hear of which changes, and the delivery of those changes to them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use towline_wire::{Hello, Message, Object, RpcError, json, meta};

use crate::client::ClientId;
use crate::{List, Outbox};

/// The names that go with a list that can change.
pub(crate) struct ListChange {
    pub(crate) capability: &'static str,
    /// This member of a `subscriptions/listen` filter asks for the notification.
    pub(crate) filter_member: &'static str,
    notification: &'static str,
}

pub(crate) const CHANGES: [ListChange; 3] = [
    ListChange {
        capability: "tools",
        filter_member: "toolsListChanged",
        notification: "notifications/tools/list_changed",
    },
    ListChange {
        capability: "prompts",
        filter_member: "promptsListChanged",
        notification: "notifications/prompts/list_changed",
    },
    ListChange {
        capability: "resources",
        filter_member: "resourcesListChanged",
        notification: "notifications/resources/list_changed",
    },
];

/// Says for each of [`CHANGES`], in that order, whether it is in the set.
pub(crate) type ListSet = [bool; CHANGES.len()];
pub(crate) const ALL_LISTS: ListSet = [true; CHANGES.len()];
pub(crate) const NO_LISTS: ListSet = [false; CHANGES.len()];

/// The most resources that one listener can subscribe to.
const MAX_RESOURCES: usize = 1000;

impl ListChange {
    fn message(&self) -> Message {
        Message::parse(Message::compose(None, self.notification, "{}")).expect("a composed notification is valid")
    }
}

/// Returns the place in [`CHANGES`] of the change that a notification announces.
fn change_in(message: &Message) -> Option<usize> {
    CHANGES.iter().position(|change| change.notification == message.method())
}

/// The lists and resources whose changes someone follows.
#[derive(Debug, Clone, Default)]
pub(crate) struct Filter {
    pub(crate) lists: ListSet,
    pub(crate) resources: BTreeSet<String>,
}

impl Filter {
    /// Follows every list that a server says can change.
    pub(crate) fn offered_by(hello: &Hello) -> Self {
        let lists = CHANGES.map(|change| hello.offers_flag(change.capability, "listChanged"));
        Self { lists, resources: BTreeSet::new() }
    }

    pub(crate) fn for_resource(uri: &str) -> Self {
        Self { lists: NO_LISTS, resources: BTreeSet::from([uri.to_owned()]) }
    }

    /// Makes the raw params of a `subscriptions/listen` request or of its acknowledgement.
    pub(crate) fn to_params(&self) -> String {
        let mut members = Vec::new();
        for (change, is_followed) in CHANGES.iter().zip(self.lists) {
            if is_followed {
                members.push((change.filter_member, "true".to_owned()));
            }
        }
        if !self.resources.is_empty() {
            let uris = json::array(self.resources.iter().map(|uri| json::quote(uri)));
            members.push(("resourceSubscriptions", uris));
        }
        json::object([("notifications", json::object(members))])
    }

    /// A server may report a change to something inside a subscribed resource.
    fn covers(&self, uri: &str) -> bool {
        self.resources.contains(uri) || self.resources.iter().any(|parent| is_inside(uri, parent))
    }
}

fn is_inside(uri: &str, parent: &str) -> bool {
    uri.strip_prefix(parent.trim_end_matches('/')).is_some_and(|rest| rest.starts_with(['/', '#', '?']))
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Listener {
    Session(ClientId),
    /// A `subscriptions/listen` request, by a unique name.
    Request(ClientId, String),
}

impl Listener {
    fn client(&self) -> &ClientId {
        match self {
            Self::Session(client) | Self::Request(client, _) => client,
        }
    }
}

/// All that one listener follows.
#[derive(Default)]
struct Subscription {
    filter: Filter,
    /// The listener knows some of its resources under other URIs. The keys are the server's own.
    aliases: HashMap<String, String>,
    /// This is `None` until the subscription has been acknowledged.
    sink: Option<Sink>,
}

/// Where a listener's notifications go.
struct Sink {
    outbox: Arc<Outbox>,
    /// This is the raw id of its `subscriptions/listen` request, if it is one.
    request_id: Option<String>,
}

#[derive(Default)]
pub(crate) struct Subscribers {
    /// This is cancelled when nothing more will be published.
    pub(crate) ended: CancellationToken,
    subscriptions: Mutex<HashMap<Listener, Subscription>>,
    /// These count the announcements of each of `CHANGES`.
    versions: [AtomicU64; CHANGES.len()],
    /// These follow the merged lists, and so hear of changes to these lists too.
    merged: Option<Arc<Subscribers>>,
    /// If these lists are one client's, no other follower of the merged lists hears of them.
    owner: Option<ClientId>,
}

impl Subscribers {
    pub(crate) fn new(merged: &Arc<Self>, owner: Option<ClientId>) -> Arc<Self> {
        Arc::new(Self { merged: Some(merged.clone()), owner, ..Self::default() })
    }

    /// Starts delivery, and adds `lists` to what the listener follows. `request_id` is the raw id of a
    /// `subscriptions/listen` request.
    pub(crate) fn attach(&self, listener: Listener, lists: ListSet, outbox: &Arc<Outbox>, request_id: Option<&str>) {
        let mut subscriptions = self.subscriptions.lock();
        let subscription = subscriptions.entry(listener).or_default();
        for (is_followed, is_added) in subscription.filter.lists.iter_mut().zip(lists) {
            if is_added {
                *is_followed = true;
            }
        }
        subscription.sink = Some(Sink { outbox: outbox.clone(), request_id: request_id.map(str::to_owned) });
    }

    /// Has a listener hear of its resource `uri` under the URI `shown`.
    pub(crate) fn show_as(&self, listener: &Listener, uri: &str, shown: &str) {
        if let Some(Subscription { filter, aliases, .. }) = self.subscriptions.lock().get_mut(listener) {
            aliases.insert(uri.to_owned(), shown.to_owned());
            aliases.retain(|uri, shown| uri != shown && filter.resources.contains(uri));
        }
    }

    pub(crate) fn add_resource(&self, listener: &Listener, uri: &str) -> Result<(), RpcError> {
        let mut subscriptions = self.subscriptions.lock();
        let resources = &mut subscriptions.entry(listener.clone()).or_default().filter.resources;
        if resources.len() >= MAX_RESOURCES {
            return Err(RpcError::invalid_params(format!(
                "a client can subscribe to at most {MAX_RESOURCES} resources"
            )));
        }
        resources.insert(uri.to_owned());
        Ok(())
    }

    /// Removes one of a listener's resources, or the whole listener. Returns the resources that nobody wants now.
    pub(crate) fn remove(&self, listener: &Listener, uri: Option<&str>) -> BTreeSet<String> {
        let mut subscriptions = self.subscriptions.lock();
        let mut removed = BTreeSet::new();
        if let Some(uri) = uri {
            if let Some(subscription) = subscriptions.get_mut(listener) {
                removed.extend(subscription.filter.resources.take(uri));
            }
        } else if let Some(subscription) = subscriptions.remove(listener) {
            removed = subscription.filter.resources;
        }
        removed.retain(|uri| !subscriptions.values().any(|other| other.filter.resources.contains(uri)));
        removed
    }

    /// Returns every resource that someone follows.
    pub(crate) fn resources(&self) -> BTreeSet<String> {
        let subscriptions = self.subscriptions.lock();
        subscriptions.values().flat_map(|subscription| &subscription.filter.resources).cloned().collect()
    }

    /// Returns a number that changes whenever the list may have.
    pub(crate) fn version(&self, list: List) -> u64 {
        self.versions[list.change()].load(Ordering::Relaxed)
    }

    /// Tells everyone that any list may have changed.
    pub(crate) fn announce_all(&self) {
        for change in &CHANGES {
            self.publish(&change.message());
        }
    }

    /// Tells those who get the list from the server itself that they may see other items of it.
    pub(crate) fn announce(&self, list: List) {
        self.deliver(&CHANGES[list.change()].message(), None);
    }

    /// Tells those who follow the merged lists that this part of one has changed.
    pub(crate) fn announce_merged(&self, list: List) {
        self.deliver_to_merged(&CHANGES[list.change()].message());
    }

    /// Delivers a notification of change. Returns false when the message is something else.
    pub(crate) fn publish(&self, message: &Message) -> bool {
        if let Some(change) = change_in(message) {
            self.versions[change].fetch_add(1, Ordering::Relaxed);
            self.deliver_to_merged(message);
        } else if message.method() != "notifications/resources/updated" || !message.params().has("uri") {
            return false;
        }
        self.deliver(message, None);
        true
    }

    fn deliver_to_merged(&self, message: &Message) {
        if let Some(merged) = &self.merged {
            merged.deliver(message, self.owner.as_ref());
        }
    }

    /// Sends a change to those who follow it, or to `only` that client among them.
    fn deliver(&self, message: &Message, only: Option<&ClientId>) {
        let change = change_in(message);
        let uri = message.params().string("uri").unwrap_or_default();
        let meta = message.meta();
        for (listener, subscription) in self.subscriptions.lock().iter() {
            let Some(sink) = &subscription.sink else { continue };
            let is_followed = match change {
                Some(change) => subscription.filter.lists[change],
                None => subscription.filter.covers(&uri),
            };
            if !is_followed || only.is_some_and(|only| only != listener.client()) {
                continue;
            }
            let alias = subscription.aliases.get(&*uri).map(String::as_str);
            sink.outbox.notify_once(addressed(message, &meta, sink.request_id.as_deref(), alias));
        }
    }
}

/// Returns a notification as one listener gets it: with its own subscription's id, and its own URI for the resource.
/// `meta` is the message's `_meta`.
fn addressed(message: &Message, meta: &Object, request_id: Option<&str>, alias: Option<&str>) -> String {
    if request_id.is_none() && alias.is_none() && !meta.has(meta::SUBSCRIPTION_ID) {
        return message.text().to_owned();
    }
    let params = message.params();
    let mut edit = params.edit();
    if let Some(alias) = alias {
        edit = edit.set("uri", json::quote(alias));
    }
    let meta = meta.edit().put(meta::SUBSCRIPTION_ID, request_id).finish();
    message.rewrite(None, Some(&edit.set("_meta", meta).finish()))
}
