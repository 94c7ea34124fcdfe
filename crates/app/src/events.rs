//! The feed of changes, for clients that keep a picture of the daemon's state.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::{Stream, stream};
use towline_gate::retry::persist;
use towline_gate::{Caller, Scope};
use towline_gateway::{ServerState, ServerStatus};
use towline_store::{Feed, Follower};

use crate::{App, Error};

/// One event on its way to a client.
pub struct Event {
    pub name: String,
    pub cursor: String,
    /// `{event, cursor, data}`, on one line.
    pub json: String,
}

pub struct Events(Follower);

impl Events {
    /// What a client that has had nothing yet resumes from.
    pub fn cursor(&self) -> String {
        self.0.position().to_string()
    }

    /// It ends if the database fails. The client then reconnects with its cursor, and misses nothing.
    pub fn into_stream(self) -> impl Stream<Item = Event> {
        stream::unfold(self, |mut events| async move {
            let event =
                events.next().await.inspect_err(|error| tracing::warn!(%error, "an event stream ended")).ok()?;
            Some((event, events))
        })
    }

    async fn next(&mut self) -> Result<Event, Error> {
        let feed = self.0.next().await?;
        let (name, data) = match &feed {
            Feed::Event(event) => (event.kind.as_str(), event.data.as_str()),
            Feed::Reset(_) => ("reset", "{}"),
        };
        let cursor = self.cursor();
        Ok(Event {
            json: format!(r#"{{"event":"{name}","cursor":"{cursor}","data":{data}}}"#),
            name: name.into(),
            cursor,
        })
    }
}

impl App {
    /// The events after the cursor `after`, or from now on. A cursor that can't be served gets `reset` first.
    pub async fn events(&self, caller: &Caller, after: Option<&str>) -> Result<Events, Error> {
        caller.require(Scope::Read)?;
        Ok(Events(self.store.follow(after.map(|cursor| cursor.parse().unwrap_or(-1))).await?))
    }

    /// Turns the servers' changes of state into events. States that pass while one is being written are skipped.
    pub(crate) async fn announce_servers(self: Arc<Self>) {
        let essence = |server: &ServerStatus| (server.state, server.pids.clone(), server.failures);
        let mut known: HashMap<_, _> =
            self.server_statuses().iter().map(|server| (server.name.clone(), essence(server))).collect();
        loop {
            self.gateway.changed().await;
            for server in self.server_statuses() {
                if known.insert(server.name.clone(), essence(&server)) == Some(essence(&server)) {
                    continue;
                }
                if let Some(ready) = self.gateway.server(&server.name).filter(|_| server.state == ServerState::Ready) {
                    let app = self.clone();
                    self.background(async move { app.learn_tools(&ready).await });
                }
                let event = [serde_json::json!(server).to_string()];
                persist("announce a server's state", &server.name, || self.store.publish("server-status", &event))
                    .await;
            }
        }
    }
}
