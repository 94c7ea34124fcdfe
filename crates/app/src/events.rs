//! The feed of changes, for clients that keep a picture of the daemon's state.

use futures_util::{Stream, stream};
use towline_base::Error;
use towline_identity::{Caller, Scope};
use towline_store::{Feed, Follower, Store};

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
            match events.next().await {
                Ok(event) => Some((event, events)),
                Err(error) => {
                    tracing::warn!(%error, "an event stream ended");
                    None
                }
            }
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

pub struct EventFeed {
    pub(crate) store: Store,
}

impl EventFeed {
    /// Follows the events after the cursor `after`, or from now on. A cursor that can't be served gets `reset` first.
    pub async fn follow(&self, caller: &Caller, after: Option<&str>) -> Result<Events, Error> {
        caller.require(Scope::Read)?;
        // No event has a negative position, so a cursor that is no number leads to a reset.
        let position = after.map(|cursor| cursor.parse().unwrap_or(-1));
        Ok(Events(self.store.follow(position).await?))
    }
}
