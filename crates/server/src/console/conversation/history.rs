//! Which turns one page of a conversation shows.
//!
//! Messages are listed by when they last joined their queue. So the earlier attempts of one that was retried may belong
//! on an earlier page than its own, and the link to that page names it.

use jiff::Timestamp;
use towline_agents::Message;
use towline_agents::view::{HistoryItem, history};
use towline_base::{Error, MessageId, Paging};

use crate::console::device::Device;

/// A new page shows about this many turns.
const FIRST_TURNS: usize = 10;
/// A page that has been open for long shows about this many.
const MAX_TURNS: usize = 50;
/// A page looks through at most this many messages, of which most may still be queued.
const MAX_MESSAGES: usize = 2000;

/// Where an earlier page starts.
#[derive(Default)]
struct Start {
    /// This is the cursor in the list of messages.
    cursor: Option<String>,
    /// A later page has the turns from this time on.
    before: Option<Timestamp>,
    /// These messages of later pages have an attempt before that time.
    retried: Vec<String>,
}

impl Start {
    fn parse(text: &str) -> Result<Self, Error> {
        let mut parts = text.split('_');
        let cursor = parts.next().map(String::from);
        let before = parts.next().map(str::parse).transpose();
        let before = before.map_err(|_| Error::Invalid("this is not a cursor of this conversation".into()))?;
        Ok(Self { cursor, before, retried: parts.take(MAX_TURNS).map(String::from).collect() })
    }
}

fn is_shown(message: &Message) -> bool {
    history([message]).iter().any(|item| !item.is_only_a_step())
}

pub(super) struct History {
    /// Each has had a turn, or has ended without one. The newest comes first.
    messages: Vec<Message>,
    /// These are the messages of later pages that were retried.
    retried: Vec<Message>,
    before: Option<Timestamp>,
    next: Option<String>,
}

impl History {
    /// Loads messages until they include the `present` turn and all that the browser shows. So no turn goes while someone
    /// reads it.
    pub(super) async fn load(
        device: &Device,
        queue: &str,
        present: Option<&MessageId>,
        cursor: Option<&str>,
    ) -> Result<Self, Error> {
        let start = cursor.map(Start::parse).transpose()?.unwrap_or_default();
        let present = if cursor.is_some() { None } else { present };
        let mut loaded = Self { messages: Vec::new(), retried: Vec::new(), before: start.before, next: start.cursor };
        for id in &start.retried {
            match device.app.messages.get(device, id).await {
                Ok(message) if message.queue() == queue => loaded.retried.push(message),
                Ok(_) | Err(Error::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        for _ in 0..MAX_MESSAGES / FIRST_TURNS {
            let paging = Paging { cursor: loaded.next.take(), limit: Some(FIRST_TURNS) };
            let page = device.app.messages.list(device, Some(queue), None, &paging).await?;
            loaded.messages.extend(page.items.into_iter().filter(is_shown));
            loaded.next = page.next;

            let count = loaded.items().len();
            let has_shown = device.shown.iter().all(|shown| loaded.has(shown.split('.').next().unwrap_or_default()));
            let has_enough = count >= FIRST_TURNS && has_shown && present.is_none_or(|id| loaded.has(id));
            if has_enough || count >= MAX_TURNS || loaded.next.is_none() {
                break;
            }
        }
        Ok(loaded)
    }

    fn has(&self, id: &str) -> bool {
        self.messages.iter().chain(&self.retried).any(|message| message.id.as_str() == id)
    }

    /// Returns the time before which the turns are on an earlier page, if there is one.
    fn oldest(&self) -> Option<Timestamp> {
        self.next.as_ref()?;
        let delivered = self.messages.iter().filter_map(|message| message.delivered_at).min();
        delivered.or(self.before).or(Some(Timestamp::MAX))
    }

    /// Returns this page's turns, oldest first.
    pub(super) fn items(&self) -> Vec<HistoryItem<'_>> {
        let oldest = self.oldest();
        let mut items = history(self.messages.iter().chain(&self.retried));
        items.retain(|item| !item.is_only_a_step());
        items.retain(|item| {
            if !item.is_earlier {
                return self.retried.iter().all(|message| message.id != item.message.id);
            }
            oldest.is_none_or(|oldest| item.at() >= oldest) && self.before.is_none_or(|before| item.at() < before)
        });
        items
    }

    /// Returns the cursor of the page before this one.
    pub(super) fn earlier_page(&self) -> Option<String> {
        let oldest = self.oldest()?;
        let mut cursor = format!("{}_{oldest}", self.next.as_ref()?);
        for message in self.messages.iter().chain(&self.retried) {
            if message.earlier_deliveries.iter().any(|delivery| delivery.delivered_at < oldest) {
                cursor += &format!("_{}", message.id);
            }
        }
        Some(cursor)
    }
}
