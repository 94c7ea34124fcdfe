//! What a driver watches for besides prompts and their answers: an agent that goes on after its turn, and one that falls silent.

use jiff::Timestamp;
use tokio::time::Instant;
use towline_base::Error;
use towline_notify::Notice;

use super::{Driver, SideEffects};
use crate::Message;
use crate::own_work::Occupation;

impl Driver {
    /// Returns what the agent goes on with after the end of its latest turn, and until when that counts.
    pub(super) fn occupation(&self) -> Option<(Occupation, Instant)> {
        self.process.as_ref()?.occupation(self.settings.borrow().as_ref()?)
    }

    /// Returns until when that work keeps the last message open, and the next one back.
    pub(super) fn own_work_holds_until(&self) -> Option<Instant> {
        let (occupation, ends) = self.occupation()?;
        let gives_way = match occupation {
            // An agent that says that it is busy can take a prompt into that work.
            Occupation::Busy => self.next.as_ref().is_some_and(|next| next.steer),
            Occupation::Presumed => false,
            Occupation::Background => self.next.is_some(),
        };
        if gives_way { None } else { Some(ends) }
    }

    /// Returns until when a turn that the agent has ended may still get more of its reply, or of its answers.
    pub(crate) fn turn_lingers_until(&self) -> Option<Instant> {
        let process = self.process.as_ref()?;
        let answer_due = self.joining.last().and_then(|newest| process.injection_answer_due(newest));
        process.tail_ends().or(answer_due).or_else(|| self.own_work_holds_until())
    }

    /// Adds what the agent has written since its last message was settled to that message's reply.
    pub(super) async fn complete_last_reply(&mut self) -> Result<(), Error> {
        let is_writing = self.occupation().is_some_and(|(occupation, _)| occupation != Occupation::Background);
        if self.current.is_some() || (is_writing && self.own_work_holds_until().is_some()) {
            return Ok(());
        }
        let Some(process) = &self.process else { return Ok(()) };
        let Some(turn) = process.conversation.turn.as_ref().filter(|turn| turn.pieces != self.saved_pieces) else {
            return Ok(());
        };
        let pieces = turn.pieces;
        let id = crate::message::of_turn(&turn.id).unwrap_or_default();
        if let Some(row) = self.host.store.find_messages(id, None).await?.pop() {
            let message = Message::read(&row)?;
            let reply = Some(turn.reply());
            if message.state.is_settled() && message.turn_id() == turn.id && message.reply != reply {
                let state = message.state;
                // If someone has retried it meanwhile, the reply is no longer wanted.
                self.host.store.update_message(&Message { reply, ..message }.change(state), None).await?;
            }
        }
        self.saved_pieces = pieces;
        Ok(())
    }

    /// Notes the end of a wait for a person, since a wait is no silence.
    pub(super) fn watch_waiting(&mut self) {
        let is_waiting = self.is_waiting();
        if let Some(process) = &mut self.process
            && self.was_waiting
            && !is_waiting
        {
            process.note_end_of_wait();
        }
        self.was_waiting = is_waiting;
    }

    /// Returns when the agent counts as silent, if it should be saying something.
    pub(super) fn silence_due(&self) -> Option<Instant> {
        let process = self.process.as_ref().filter(|process| self.is_working() && !process.conversation.paused)?;
        Some(process.silent_since() + self.settings.borrow().as_ref()?.silence_warning)
    }

    /// Shows whether the agent is silent, and tells people of that once in a turn.
    pub(super) async fn watch_silence(&mut self) -> Result<(), Error> {
        let due = self.silence_due();
        let heard = self.process.as_ref().map(|process| process.conversation.messages_heard);
        if due.is_none() || self.record.supervision.silent_after != heard {
            self.record.agent.silent_since = None;
            self.record.supervision.silent_after = None;
        }
        let Some(process) = &self.process else { return Ok(()) };
        if self.record.agent.silent_since.is_some() || due.is_none_or(|due| due > Instant::now()) {
            return Ok(());
        }
        self.record.agent.silent_since = Some(Timestamp::now() - process.silent_since().elapsed());
        self.record.supervision.silent_after = heard;
        if !self.record.supervision.has_told_of_silence {
            self.record.supervision.has_told_of_silence = true;
            let notice = Notice::AgentSilent(self.subject());
            self.save(SideEffects { notice: Some(notice), ..SideEffects::default() }).await?;
        }
        Ok(())
    }
}
