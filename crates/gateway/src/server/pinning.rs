//! Shows a server's lists of tools to the pins, and keeps from clients what those withhold.
//!
//! A definition is judged by its own text at the moment when it would leave, so no order of events lets one slip by.

use std::collections::HashMap;

use parking_lot::Mutex;
use towline_wire::{Era, Object, RpcError, json};

use super::Server;
use super::call::Call;
use super::launcher::Launcher;
use super::pool::Pool;
use crate::pins::{ChangeState, Definition, Extent};
use crate::upstream::Connection;
use crate::{Client, Item, List, Pin};

impl Launcher {
    /// Returns the view of a process that was started for `owner`. Only a session's own is told of its capabilities.
    fn own_view(&self, owner: Option<&Client>) -> String {
        let session = owner.and_then(Client::session);
        self.shared.pins.view(session.map(|session| session.profile().capabilities.as_ref()))
    }
}

/// The accepted definitions that a client's own process has listed last.
///
/// After an upgrade of the server, an old session's process still lists the old ones. The pins would take that for a change
/// back, and the next list of a new session for yet another. So they are not shown these again.
pub(super) type SettledTools = Mutex<HashMap<String, Definition>>;

impl Pool {
    /// Takes note of a whole list that Towline has read for itself.
    pub(super) fn observe_tools(&self, tools: &[Item]) {
        self.observe(&self.launcher.own_view(self.owner.as_ref()), Extent::Whole, tools);
    }

    /// Returns whether the list has told anything new.
    fn observe(&self, view: &str, extent: Extent, items: &[Item]) -> bool {
        let Launcher { name: server, shared, .. } = &*self.launcher;
        let exposure = self.launcher.exposure.lock().clone();
        if exposure.pin == Pin::Off {
            return false;
        }
        let offered = items.iter().filter(|item| exposure.offers(&item.name));
        let mut tools: Vec<_> = offered.map(|item| (item.name.clone(), Definition::of(&item.definition))).collect();
        if self.owner.is_none() {
            return shared.pins.observe(server, exposure.pin, view.into(), extent, tools);
        }

        let mut settled = self.settled_tools.lock();
        let count = tools.len();
        tools.retain(|(name, definition)| settled.get(name) != Some(definition));
        let extent = if tools.len() < count && extent == Extent::Whole { Extent::LastPage } else { extent };
        let is_news = shared.pins.observe(server, exposure.pin, view.into(), extent, tools.clone());
        for (name, definition) in tools {
            if shared.pins.accepts(server, view, &name, &definition) {
                settled.insert(name, definition);
            } else {
                settled.remove(&name);
            }
        }
        is_news
    }

    fn has_settled(&self, name: &str, definition: &Definition) -> bool {
        self.settled_tools.lock().get(name) == Some(definition)
    }

    fn accepts(&self, view: &str, tool: &Item) -> bool {
        let definition = Definition::of(&tool.definition);
        self.has_settled(&tool.name, &definition)
            || self.launcher.shared.pins.accepts(&self.launcher.name, view, &tool.name, &definition)
    }
}

impl Server {
    pub fn pin(&self) -> Pin {
        self.launcher.exposure.lock().pin
    }

    fn own_view(&self, client: &Client) -> String {
        self.launcher.own_view(if self.is_shared() { None } else { Some(client) })
    }

    /// A stateless server learns the client's capabilities with each request.
    fn stateless_view(&self, client: &Client) -> String {
        self.launcher.shared.pins.view(Some(&client.profile().capabilities))
    }

    /// Whether a client must not see this item of [`Server::tools`].
    pub fn withholds(&self, client: &Client, tool: &Item) -> bool {
        self.pin() == Pin::Hold && !self.pool(client).is_ok_and(|pool| pool.accepts(&self.own_view(client), tool))
    }

    /// Says why a tool must not be called, if it is withheld. The error is that the server can't list its tools.
    pub async fn why_withheld(&self, client: &Client, name: &str) -> Result<Option<String>, RpcError> {
        if self.pin() != Pin::Hold {
            return Ok(None);
        }
        let tools = self.tools(client).await??;
        let pool = self.pool(client)?;
        let mut named = tools.iter().filter(|tool| tool.name == name).peekable();
        if named.peek().is_some() && named.all(|tool| pool.has_settled(name, &Definition::of(&tool.definition))) {
            return Ok(None);
        }
        let server = self.name();
        let pins = &self.launcher.shared.pins;
        let mut state = pins.withholds(server, &[self.own_view(client), self.stateless_view(client)], name);
        if state.is_none() && tools.iter().any(|tool| tool.name == name && self.withholds(client, tool)) {
            state = Some(ChangeState::Pending);
        }
        let why = match state {
            Some(ChangeState::Rejected) => format!(
                "it is new or has changed, and a person has rejected that. To be asked again, they can run \"towline tools {server} --reconsider\""
            ),
            Some(_) => "it is new or has changed, and a person must approve that first. \"towline approvals\" shows them the change".into(),
            None if pins.has_accepted(server, name) => return Ok(None),
            None => "the server has not listed it. List the tools again for their names".into(),
        };
        Ok(Some(format!(
            "The tool \"{name:.100}\" did not run. The server \"{server}\" has pin = \"hold\", so the tool is withheld: {why}."
        )))
    }

    /// Tells every client to list the tools again.
    pub(crate) fn announce_tools(&self) {
        for pool in self.pools.lock().values() {
            pool.subscribers.announce(List::Tools);
            pool.subscribers.announce_merged(List::Tools);
        }
    }
}

impl Call<'_> {
    /// Takes note of the raw result of a client's own `tools/list`. Returns it without the tools that are withheld, or
    /// `None` if it stays as it is.
    pub(super) fn screen_tools(&self, connection: &Connection, result: &Object) -> Result<Option<String>, RpcError> {
        let server = self.server;
        let pin = server.pin();
        if pin == Pin::Off {
            return Ok(None);
        }
        let view = match connection.hello().era() {
            Era::Legacy => server.own_view(self.client),
            Era::Modern => server.stateless_view(self.client),
        };
        let extent = if result.string("nextCursor").is_some_and(|cursor| !cursor.is_empty()) {
            Extent::EarlierPage
        } else if self.request.params().has("cursor") {
            Extent::LastPage
        } else {
            Extent::Whole
        };
        let tools: Vec<_> =
            result.elements("tools").into_iter().filter_map(|raw| Item::read(List::Tools, raw)).collect();
        let pool = server.pool(self.client)?;
        let is_news = pool.observe(&view, extent, &tools);
        if pin != Pin::Hold || !result.has("tools") {
            return Ok(None);
        }
        if is_news {
            // Calls are checked against Towline's own copy, which is older than this.
            pool.outdate(List::Tools);
        }
        let shown = tools.iter().filter(|tool| pool.accepts(&view, tool));
        Ok(Some(result.edit().set("tools", json::array(shown.map(|tool| &tool.definition))).finish()))
    }
}
