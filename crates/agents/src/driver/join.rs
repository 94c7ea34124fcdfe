//! The messages that join a turn while it is under way.
//!
//! As with a prompt, it is committed that such a message is delivered before it is sent. It stays so until its turn ends,
//! and the log then says whether the agent has had it. If it certainly has not, it goes back to its place in the queue.

use jiff::Timestamp;
use towline_base::Error;
use towline_runs::Reason;

use super::{Driver, MessageUpdate, SideEffects};
use crate::conversation::Turn;
use crate::injection::Outcome;
use crate::process::AgentProcess;
use crate::{KnownAgent, Message, MessageState};

/// What an agent has made of a message that was to join its turn.
#[derive(Clone, Copy)]
pub(crate) enum Reception {
    /// Its model has certainly not seen it, and never will.
    Missed,
    Joined {
        /// Its model has gone on since it was sent.
        is_read: bool,
    },
    /// It has had a turn of its own for it.
    OwnTurn,
    Unknown,
}

fn reception(process: &AgentProcess, message: &Message) -> Reception {
    // The log of a run that was lost may lack its last records.
    if process.ended.as_ref().is_some_and(|run| run.reason == Some(Reason::Lost)) {
        return Reception::Unknown;
    }
    let Some(injection) = process.injection(message) else { return Reception::Missed };
    let stop_reason = process.conversation.turn.as_ref().and_then(|turn| turn.stop_reason());
    let is_dropped = !injection.may_be_read
        && stop_reason.as_deref() == Some("cancelled")
        && process.setup.known.is_some_and(KnownAgent::drops_steering_on_cancel);
    match injection.outcome {
        Some(Outcome::Declined) => Reception::Missed,
        Some(Outcome::Injected) if is_dropped => Reception::Missed,
        Some(Outcome::Injected) => {
            let has_begun = process.conversation.turn.as_ref().is_some_and(Turn::has_begun);
            Reception::Joined { is_read: injection.may_be_read && has_begun }
        }
        Some(Outcome::StartedNewTurn) if process.ended.is_none() => Reception::OwnTurn,
        Some(Outcome::StartedNewTurn) | None => Reception::Unknown,
    }
}

/// Returns what becomes of `message` when the message whose turn it was has become `first`.
fn settled(message: Message, reception: Reception, first: &Message) -> Message {
    let (state, reason) = match (reception, first.state) {
        (Reception::Missed, _) => return Message { joined: None, ..message.renewed(MessageState::Queued) },
        (Reception::Joined { is_read }, MessageState::Queued) => {
            let continues_in = if is_read { &first.continues_in } else { &message.continues_in }.clone();
            return Message { joined: None, continues_in, ..message.renewed(MessageState::Queued) };
        }
        (Reception::Joined { .. }, state) => (state, first.reason.clone()),
        (Reception::OwnTurn, _) => (MessageState::Done, None),
        (Reception::Unknown, _) => {
            let reason = "the turn ended before the agent had said what became of it; it may have acted";
            (MessageState::Dead, Some(reason.into()))
        }
    };
    Message { reply: first.reply.clone(), stop_reason: first.stop_reason.clone(), ..message }.ended(state, reason)
}

impl Driver {
    /// Reads the messages that are to join its turn, after a restart or a commit that failed.
    pub(super) async fn read_joining(&mut self) -> Result<(), Error> {
        let ids = &mut self.record.supervision.joining;
        if self.joining.len() == ids.len() {
            return Ok(());
        }
        let mut joining = Vec::new();
        for id in ids.iter() {
            let rows = self.host.store.find_messages(id, None).await?;
            let message = rows.first().map(Message::read).transpose()?;
            joining.extend(message.filter(|message| message.state == MessageState::Delivered));
        }
        *ids = joining.iter().map(|message| message.id.clone()).collect();
        self.joining = joining;
        Ok(())
    }

    /// Commits that the first message that steers is delivered, if it can join the turn. They go one at a time, so that none
    /// overtakes one that the agent declines.
    pub(super) async fn begin_joining(&mut self) -> Result<(), Error> {
        let (Some(process), Some(first)) = (&self.process, &self.current) else { return Ok(()) };
        let supervision = &mut self.record.supervision;
        let can_join = |message: &mut Message| {
            // An agent obeys a command only as a prompt.
            let is_command = message.may_command && message.reads_as_command();
            !is_command
                && supervision.interruption.is_none()
                && supervision.ending.is_none()
                && process.turn(first).is_some()
                && self.joining.iter().all(|earlier| process.has_injected(earlier))
                && process.can_be_steered()
                && process.obstacle_to(message).is_none()
        };
        let Some(mut message) = self.next_steering.take_if(can_join) else { return Ok(()) };
        message.enter(supervision.conversation.as_ref());
        let message = Message {
            state: MessageState::Delivered,
            attempts: message.attempts + 1,
            joined: Some(first.id.clone()),
            reason: None,
            run_id: first.run_id.clone(),
            cursor: Some(process.cursor()),
            delivered_at: Some(Timestamp::now()),
            ..message
        };
        supervision.joining.push(message.id.clone());
        self.record.agent.queued = self.record.agent.queued.saturating_sub(1);
        self.queue_is_stale = true;
        if self.save(SideEffects::updating(message.clone(), MessageState::Queued)).await? {
            self.joining.push(message);
        }
        Ok(())
    }

    pub(super) async fn send_joining(&mut self) -> Result<(), Error> {
        let supervision = &self.record.supervision;
        if let Some(process) = &mut self.process
            && let Some(newest) = self.joining.last()
            && supervision.interruption.is_none()
            && supervision.ending.is_none()
        {
            process.inject(newest).await?;
        }
        Ok(())
    }

    /// Takes the messages that were to join the turn, each with what the agent has made of it.
    pub(crate) fn take_joining(&mut self) -> Vec<(Message, Reception)> {
        self.record.supervision.joining.clear();
        let mut taken = Vec::new();
        for message in std::mem::take(&mut self.joining) {
            let reception = self.process.as_ref().map_or(Reception::Unknown, |process| reception(process, &message));
            taken.push((message, reception));
            self.queue_is_stale = true;
        }
        taken
    }
}

impl SideEffects {
    /// Adds what becomes of the messages that were to join the turn which these effects end.
    pub(crate) fn settling(mut self, joining: Vec<(Message, Reception)>) -> Self {
        let Some(first) = self.messages.first().map(|update| update.message.clone()) else { return self };
        for (message, reception) in joining {
            let message = settled(message, reception, &first);
            self.messages.push(MessageUpdate { message, from: MessageState::Delivered });
        }
        self
    }
}
