//! The turns that a message has had. A message that is retried has several.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use towline_base::RunId;
use utoipa::ToSchema;

use crate::{Message, MessageState};

/// A message keeps this many of its earlier deliveries.
const MAX_EARLIER: usize = 50;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    /// The message's `attempts` at the time.
    pub attempt: u32,
    /// The run that got it, and where its turn starts in that run's transcript.
    #[schema(value_type = String)]
    pub run_id: RunId,
    pub cursor: String,
    #[schema(value_type = String, format = DateTime)]
    pub delivered_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub finished_at: Option<Timestamp>,
    /// It was sent into another message's turn.
    #[serde(default)]
    #[schema(required)]
    pub joined: bool,
    /// Why its turn failed or was cut off.
    pub reason: Option<String>,
}

impl Message {
    /// Returns the delivery that its `state` is about, if it has reached its agent.
    pub fn delivery(&self) -> Option<Delivery> {
        // A discarded message has the time at which someone gave up on it.
        let finished_at = if self.state == MessageState::Discarded { None } else { self.finished_at };
        Some(Delivery {
            attempt: self.attempts,
            run_id: self.run_id.clone()?,
            cursor: self.cursor.clone()?,
            delivered_at: self.delivered_at?,
            finished_at,
            joined: self.joined.is_some(),
            reason: self.reason.clone(),
        })
    }

    /// Returns the deliveries to keep when it is queued again. One that the agent did not take is left out, or a long
    /// wait for quota would push the others out.
    pub(crate) fn deliveries_to_keep(&self) -> Vec<Delivery> {
        let mut kept = self.earlier_deliveries.clone();
        if self.state == MessageState::Dead {
            kept.extend(self.delivery());
        }
        kept.drain(..kept.len().saturating_sub(MAX_EARLIER));
        kept
    }
}
