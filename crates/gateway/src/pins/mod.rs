//! Notices when a server's tools change, and knows which definitions clients may have.
//!
//! Every list is observed here before any client gets it, and every answer comes from memory. Someone else stores the
//! records: it applies the [unsaved](Pins::unsaved) sightings to the stored record, and hands the result back.

mod definition;
mod record;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::Notify;

pub use self::definition::Definition;
pub(crate) use self::record::Extent;
pub use self::record::{Change, ChangeState, Observed, Record, Sighting};
use crate::Pin;

/// The most sightings of one server that wait to be stored. One that is dropped comes again with the next list.
const MAX_UNSAVED: usize = 8;

pub struct Pins {
    node: String,
    servers: Mutex<HashMap<String, ServerPins>>,
    /// The names of the servers whose records need attention.
    marked: Mutex<BTreeSet<String>>,
    wake: Notify,
}

#[derive(Default)]
struct ServerPins {
    /// This is the stored record, with `unsaved` applied to it.
    record: Record,
    unsaved: Vec<Arc<Sighting>>,
}

impl Pins {
    pub(crate) fn new(node: &str) -> Self {
        Self { node: node.to_owned(), servers: Mutex::default(), marked: Mutex::default(), wake: Notify::new() }
    }

    /// Names the view that this node has of a server, when it declares these raw capabilities to it.
    pub(crate) fn view(&self, capabilities: Option<&str>) -> String {
        let Some(capabilities) = capabilities else { return self.node.clone() };
        let canonical = towline_wire::canonical(capabilities);
        let digest = Sha256::digest(canonical.as_deref().unwrap_or(capabilities));
        format!("{}/{}", self.node, hex::encode(&digest[..4]))
    }

    /// Takes note of a list. Returns whether it has told anything new.
    pub(crate) fn observe(
        &self,
        server: &str,
        pin: Pin,
        view: String,
        extent: Extent,
        tools: Vec<(String, Definition)>,
    ) -> bool {
        let sighting = Sighting { at: Timestamp::now(), view, extent, pin, tools };
        let mut servers = self.servers.lock();
        let pins = servers.entry(server.to_owned()).or_default();
        if !pins.record.observe(&sighting).has_changed {
            return false;
        }
        pins.unsaved.truncate(MAX_UNSAVED - 1);
        pins.unsaved.push(Arc::new(sighting));
        self.mark(server);
        true
    }

    pub(crate) fn accepts(&self, server: &str, view: &str, tool: &str, definition: &Definition) -> bool {
        self.servers.lock().get(server).is_some_and(|pins| pins.record.accepts(view, tool, definition))
    }

    pub(crate) fn has_accepted(&self, server: &str, tool: &str) -> bool {
        self.servers.lock().get(server).is_some_and(|pins| pins.record.has_accepted(tool))
    }

    pub(crate) fn withholds(&self, server: &str, views: &[String], tool: &str) -> Option<ChangeState> {
        self.servers.lock().get(server)?.record.withholds(views, tool)
    }

    /// Has [`Self::marked`] name this server.
    pub fn mark(&self, server: &str) {
        self.marked.lock().insert(server.to_owned());
        self.wake.notify_one();
    }

    /// Waits until some servers are marked, and takes their names. It serves one waiter.
    pub async fn marked(&self) -> BTreeSet<String> {
        self.wake.notified().await;
        std::mem::take(&mut self.marked.lock())
    }

    /// Returns the sightings that the stored record lacks, oldest first.
    pub fn unsaved(&self, server: &str) -> Vec<Arc<Sighting>> {
        self.servers.lock().get(server).map(|pins| pins.unsaved.clone()).unwrap_or_default()
    }

    /// Goes by a stored record, which has the sightings `saved`. Returns whether clients may now have other definitions.
    pub(crate) fn adopt(&self, server: &str, mut record: Record, saved: &[Arc<Sighting>]) -> bool {
        let mut servers = self.servers.lock();
        let pins = servers.entry(server.to_owned()).or_default();
        pins.unsaved.retain(|sighting| !saved.iter().any(|other| Arc::ptr_eq(sighting, other)));
        for sighting in &pins.unsaved {
            record.observe(sighting);
        }
        let differs = !record.accepts_as(&pins.record);
        pins.record = record;
        differs
    }
}

#[cfg(test)]
mod tests;
