//! The turns of a queue's messages, in the order of time.

use jiff::Timestamp;

use crate::{Delivery, Message, MessageState};

/// One turn of a message, or a message that ended without one.
pub struct HistoryItem<'a> {
    pub message: &'a Message,
    pub delivery: Option<Delivery>,
    /// The message has been retried since.
    pub is_earlier: bool,
}

/// Returns the oldest first. A message that waits for its turn, or was discarded before that, has no item for it.
pub fn history<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Vec<HistoryItem<'a>> {
    let mut items = Vec::new();
    for message in messages {
        for delivery in &message.earlier_deliveries {
            items.push(HistoryItem { message, delivery: Some(delivery.clone()), is_earlier: true });
        }
        let delivery = message.delivery();
        if delivery.is_some() || matches!(message.state, MessageState::Dead | MessageState::Done) {
            items.push(HistoryItem { message, delivery, is_earlier: false });
        }
    }
    items.sort_by_key(HistoryItem::at);
    items
}

impl HistoryItem<'_> {
    pub fn at(&self) -> Timestamp {
        match &self.delivery {
            Some(delivery) => delivery.delivered_at,
            None => self.message.finished_at.unwrap_or(self.message.created_at),
        }
    }

    /// Returns its delivery, unless that went into another message's turn.
    pub fn own_turn(&self) -> Option<&Delivery> {
        self.delivery.as_ref().filter(|delivery| !delivery.joined)
    }

    /// Whether the turn that it has joined shows all that there is to say of it.
    pub fn is_only_a_step(&self) -> bool {
        self.delivery.as_ref().is_some_and(|delivery| delivery.joined && delivery.reason.is_none())
    }

    pub fn is_over(&self) -> bool {
        self.is_earlier || self.message.state.is_settled()
    }

    /// Returns why it failed or was cut off.
    pub fn reason(&self) -> Option<&str> {
        match &self.delivery {
            Some(delivery) => delivery.reason.as_deref(),
            None => self.message.reason.as_deref(),
        }
    }

    /// Returns which attempt it was, if its message has had more than one turn.
    pub fn attempt(&self) -> Option<u32> {
        if self.message.earlier_deliveries.is_empty() {
            return None;
        }
        Some(self.delivery.as_ref()?.attempt)
    }

    /// Returns what the agent wrote, for when the run's log is gone. A message keeps only its last reply.
    pub fn stored_reply(&self) -> &str {
        if self.is_earlier { "" } else { self.message.reply.as_deref().unwrap_or_default() }
    }
}
