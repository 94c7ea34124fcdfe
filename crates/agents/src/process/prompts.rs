//! Sending messages to an agent's process: as prompts, or into the turn that is under way.

use tokio::time::Instant;
use towline_base::Error;
use towline_wire::acp;

use super::requests::answer_id;
use super::{AgentProcess, GRACE_PERIOD};
use crate::conversation::Conversation;
use crate::injection::{Injection, Outcome};
use crate::prompt::LABEL_META;
use crate::{KnownAgent, Message};

impl AgentProcess {
    /// Returns why it can't take `message`, if it can't.
    pub(crate) fn obstacle_to(&self, message: &Message) -> Option<String> {
        let images = message.attachments.iter().filter(|attachment| attachment.is_image());
        let names: Vec<_> = images.map(|image| format!("{:?}", image.name)).collect();
        if names.is_empty() || self.conversation.handshake.takes_images() {
            return None;
        }
        Some(format!("the agent takes no images, and so not {}", names.join(", ")))
    }

    /// Whether its session, once it has one, is that of an earlier run.
    pub(crate) fn has_resumed(&self) -> bool {
        self.setup.earlier_session.is_some() && self.conversation.handshake.resuming_method().is_some()
    }

    /// Sends the prompt for `message`, or with `interrupted` its cancellation, whichever is owed.
    pub(crate) async fn deliver(&mut self, message: &Message, interrupted: bool) -> Result<(), Error> {
        let Some(turn) = self.turn(message) else { return self.send_prompt(message).await };
        if !interrupted || turn.end.is_some() {
            return Ok(());
        }
        let is_cancel_logged = turn.cancelled;
        self.cancelled_at.get_or_insert_with(Instant::now);
        // They are withdrawn at once, so that no decision made from now on allows anything.
        self.withdraw_requests();
        if !is_cancel_logged {
            let cancel = acp::cancel(self.session());
            self.send_once(format!("cancel.{}", message.turn_id()), cancel).await?;
        }
        Ok(())
    }

    async fn send_prompt(&mut self, message: &Message) -> Result<(), Error> {
        let id = message.turn_id();
        // The inputs of earlier turns have all come round through the log.
        self.sent.retain(|sent| *sent == id);
        self.cancelled_at = None;
        // A prompt may be long, so it is not built again while it is on its way.
        if self.sent.contains(&id) {
            return Ok(());
        }
        let blocks = self.blocks(message).await?;
        let prompt = acp::prompt(&id, self.session(), &blocks).with_meta(LABEL_META, &message.label());
        self.call_once(id, &prompt).await
    }

    async fn blocks(&self, message: &Message) -> Result<Vec<String>, Error> {
        let contents =
            if message.sends_attachments() { self.host.store.attachments(&message.id).await? } else { Vec::new() };
        Ok(message.blocks(self.setup.known, &contents))
    }

    /// Returns what has become of a message that is to join the latest turn, once it is in the log.
    pub(crate) fn injection(&self, message: &Message) -> Option<&Injection> {
        self.conversation.turn.as_ref()?.injections.find(&message.turn_id())
    }

    pub(crate) fn has_injected(&self, message: &Message) -> bool {
        self.injection(message).is_some_and(|injection| injection.outcome == Some(Outcome::Injected))
    }

    /// Whether a message can join its latest turn.
    pub(crate) fn can_be_steered(&self) -> bool {
        let Conversation { turn, handshake, paused, .. } = &self.conversation;
        let is_under_way = turn.as_ref().is_some_and(|turn| turn.end.is_none() && !turn.cancelled);
        is_under_way && !paused && !self.handle.is_over() && handshake.can_steer()
    }

    /// Sends `message` into the turn, unless that has been done or is better done a little later.
    pub(crate) async fn inject(&mut self, message: &Message) -> Result<(), Error> {
        let id = message.turn_id();
        if self.injection(message).is_some() || self.sent.contains(&id) || !self.can_be_steered() {
            return Ok(());
        }
        let is_asking = self.conversation.requests.keys().any(|number| !self.sent.contains(&answer_id(*number)));
        if is_asking && self.setup.known.is_some_and(KnownAgent::defers_steering_while_asking) {
            return Ok(());
        }
        let blocks = self.blocks(message).await?;
        let request = acp::steer(&id, self.session(), &blocks).with_meta(LABEL_META, &message.label());
        self.call_once(id, &request).await
    }

    /// Returns until when it may still say whether it has taken `message`, after the end of the turn.
    pub(crate) fn injection_answer_due(&self, message: &Message) -> Option<Instant> {
        let is_unanswered = match self.injection(message) {
            Some(injection) => injection.outcome.is_none(),
            None => self.sent.contains(&message.turn_id()),
        };
        let due = self.turn_ended_at.unwrap_or(self.attached_at) + GRACE_PERIOD;
        if is_unanswered && self.ended.is_none() && due > Instant::now() { Some(due) } else { None }
    }
}
