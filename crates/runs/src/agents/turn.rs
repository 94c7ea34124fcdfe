//! How a turn begins and ends, and what a failure does to the agent and to its messages.
//!
//! A prompt that may have been acted on is never sent again unasked. Only two cases are certain to be harmless: the
//! prompt is not in the log, or the agent refused it for want of sign-in or quota before it had done anything.

use std::time::Duration;

use jiff::Timestamp;
use towline_wire::{Object, RpcError};

use super::conversation::{Turn, describe};
use super::driver::{Driver, With};
use super::status::{Ending, Record};
use super::{LastTurn, Message, MessageState};
use crate::{Error, Reason, Run, State};

pub(super) const LONGEST_DELAY: Duration = Duration::from_secs(60);
/// A run that has lasted this long was working, even if it had no turn.
const STEADY: Duration = Duration::from_secs(60);
/// After this many turns in a row have ended in an error, the next message would only be lost too.
const MAX_FAILED_TURNS: u32 = 3;

/// Whether an error says that the agent can take no prompt for now. ACP has no code that only means this.
fn is_unavailable(error: &RpcError) -> bool {
    const SIGNS: &[&str] = &[
        " quota ",
        "not signed in",
        "not logged in",
        "not authenticated",
        "insufficient_quota",
        "resource_exhausted",
        "rate limit",
        "rate_limit",
        "usage limit",
        "credit balance",
        "authentication required",
        "authentication failed",
        "authentication_error",
        "invalid api key",
        "incorrect api key",
        "api key not valid",
        "run /login",
    ];
    let text = format!(" {} ", describe(error).to_lowercase()).replace(". ", " ").replace([',', ':', '"'], " ");
    error.code == 429 || SIGNS.iter().any(|sign| text.contains(sign))
}

impl Driver {
    /// Commits that the next message is delivered. Its prompt is sent afterwards.
    pub(super) async fn begin_turn(&mut self) -> Result<(), Error> {
        let (None, Some(life)) = (&self.current, &self.life) else { return Ok(()) };
        self.record.agent.retry_at = None;
        let Some(mut message) = self.next.take() else { return Ok(()) };
        let agent = &mut self.record.agent;
        (message.state, message.attempts, message.reason) = (MessageState::Delivered, message.attempts + 1, None);
        (message.run_id, message.cursor) = (agent.run_id.clone(), Some(life.cursor()));
        message.delivered_at = Some(Timestamp::now());
        (agent.message_id, agent.task) = (Some(message.id.clone()), Some(format!("{:.200}", message.text.trim())));
        agent.queued = agent.queued.saturating_sub(1);
        self.queue_is_stale = agent.queued > 0;
        if self.save(With { message: Some((message.clone(), MessageState::Queued)), ..With::default() }).await? {
            self.current = Some(message);
        }
        Ok(())
    }

    /// Commits the end of the turn, if the agent has answered its prompt.
    pub(super) async fn finish_turn(&mut self) -> Result<(), Error> {
        let Some((life, message)) = self.life.as_ref().zip(self.current.as_ref()) else { return Ok(()) };
        let Some(turn @ Turn { end: Some(end), .. }) = life.turn(message) else { return Ok(()) };
        if life.tail_ends().is_some() {
            return Ok(());
        }
        let (result, intent) = (Object::or_empty(end.as_deref().unwrap_or_default()), &mut self.record.intent);
        let stop_reason = result.string("stopReason").map(|reason| format!("{reason:.100}"));
        let (message, usage) =
            (Message { reply: Some(turn.reply()), stop_reason, ..message.clone() }, result.child("usage"));
        if !usage.is_empty() {
            self.record.agent.tokens.get_or_insert_default().add(&usage);
        }
        let cut_off = |why: &str| Some(format!("its turn was cut off, because {why}"));
        let (mut failure, mut gives_up) = (None, false);
        let reason = match (end, message.stop_reason.as_deref()) {
            _ if turn.cancelled => cut_off(intent.interruption.as_deref().unwrap_or("it was interrupted")),
            (Err(error), _) if is_unavailable(error) => {
                let cause = format!("it is not signed in, or is out of quota: {}", describe(error));
                if !turn.may_have_acted(error) {
                    return self.fail(cause, Some((message, MessageState::Delivered)), false).await;
                }
                // The next message would only be cut off too.
                gives_up = true;
                cut_off(failure.insert(cause))
            }
            (Ok(_), Some(stop_reason @ ("end_turn" | "refusal"))) => {
                intent.failures = 0;
                intent.failed_turns = 0;
                if stop_reason == "refusal" {
                    Some("the agent's model refused to go on (stop reason \"refusal\")".into())
                } else if turn.is_silent_after_refusal {
                    cut_off("the agent ended it without a word after one of its requests was rejected")
                } else {
                    None
                }
            }
            (Ok(_), Some("cancelled")) => cut_off("the agent cancelled it, as some do after a rejection"),
            (Ok(_), Some(reason)) => cut_off(&format!("the agent stopped with \"{reason}\"")),
            (Err(_), _) | (_, None) => {
                let cause =
                    end.as_ref().map_or_else(describe, |_| "it answered with no stopReason, which is not ACP".into());
                intent.failed_turns += 1;
                gives_up = intent.failed_turns >= MAX_FAILED_TURNS || end.is_ok();
                failure = gives_up.then(|| format!("its turns keep failing: {cause}"));
                Some(format!("its turn failed: {cause}"))
            }
        };
        let at = life.heard.unwrap_or_else(Timestamp::now);
        let with = self.count_turn(message, reason, at);
        let alarm = failure.is_some_and(|cause| self.note_failure(cause, gives_up));
        self.save(With { alarm, ..with }).await.map(drop)
    }

    /// Ends the current turn: as done, or with a `reason` as a dead letter.
    fn count_turn(&mut self, message: Message, reason: Option<String>, at: Timestamp) -> With {
        let seconds = at.duration_since(message.delivered_at.unwrap_or(at)).as_secs_f64().max(0.0);
        let (agent, state) =
            (&mut self.record.agent, if reason.is_some() { MessageState::Dead } else { MessageState::Done });
        *(if reason.is_some() { &mut agent.turns.failed } else { &mut agent.turns.done }) += 1;
        agent.turns.total_seconds += seconds;
        agent.turns.longest_seconds = agent.turns.longest_seconds.max(seconds);
        agent.last_turn = Some(LastTurn { message_id: message.id.clone(), seconds, error: reason.clone() });
        self.clear_turn();
        With { message: Some((message.ended(state, reason), MessageState::Delivered)), ..With::default() }
    }

    fn clear_turn(&mut self) {
        let Record { agent, intent } = &mut self.record;
        (self.current, agent.message_id, agent.task, intent.interruption) = (None, None, None, None);
    }

    /// Puts the agent in the state `error`, until a time that grows with each failure or for good. People are told of
    /// the first in a row and of the last, for which this is true.
    fn note_failure(&mut self, cause: String, gives_up: bool) -> bool {
        let Record { agent, intent } = &mut self.record;
        let was_steady = |at: Timestamp| at + LONGEST_DELAY + STEADY < Timestamp::now();
        if intent.failed_at.replace(Timestamp::now()).is_some_and(was_steady) && self.life.is_some() {
            intent.failures = 0;
        }
        let delay = towline_gate::retry::backoff(intent.failures, LONGEST_DELAY);
        intent.failures = intent.failures.saturating_add(1);
        intent.wanted &= !gives_up && self.settings.borrow().as_ref().is_some_and(|it| intent.failures < it.attempts);
        agent.retry_at = intent.wanted.then(|| Timestamp::now() + delay);
        agent.stderr = self.life.as_ref().map(|life| life.conversation.stderr()).or(agent.stderr.take());
        agent.error = Some(towline_gate::redact(&cause).into());
        intent.failures == 1 || !intent.wanted
    }

    /// Commits a failure that kept `undelivered` from the agent. It is given with the state that it is stored in, and
    /// becomes a dead letter when the agent is given up. The messages behind it stay queued.
    async fn fail(
        &mut self,
        cause: String,
        undelivered: Option<(Message, MessageState)>,
        counts: bool,
    ) -> Result<(), Error> {
        self.clear_turn();
        let alarm = self.note_failure(cause.clone(), false);
        let message = undelivered.map(|(message, from)| {
            let attempts = message.attempts + u32::from(counts);
            let message = Message { attempts, ..message.renewed(MessageState::Queued) };
            match self.record.intent.wanted {
                true => (Message { reason: Some(cause), ..message }, from),
                false => (
                    message.ended(MessageState::Dead, Some(format!("it could not be delivered, because {cause}"))),
                    from,
                ),
            }
        });
        self.queue_is_stale = true;
        let record = self.record.clone();
        if !self.save(With { message, alarm, ..With::default() }).await? {
            // The message was discarded meanwhile.
            self.record = record;
            self.save(With { alarm, ..With::default() }).await?;
        }
        Ok(())
    }

    /// Commits that the agent's run has ended.
    pub(super) async fn finish_life(&mut self) -> Result<(), Error> {
        let Some(life) = &mut self.life else { return Ok(()) };
        life.close().await;
        let Some(Run { state, exit_code, error, reason, .. }) = life.ended.as_deref() else { return Ok(()) };
        let Record { agent, intent } = &mut self.record;
        if life.born.elapsed() >= STEADY && agent.error.is_none() {
            intent.failures = 0;
        }
        let hint = self.settings.borrow().as_ref().map(|settings| settings.program.failure_hint());
        let hint = if life.is_ready() { None } else { hint };
        let by_itself = match (exit_code, error.as_deref().unwrap_or_default(), reason) {
            (Some(code), ..) => format!("it exited with status {code}{}", hint.unwrap_or_default()),
            (_, error, Some(Reason::Spawn)) => format!("it could not start: {error}"),
            (_, error, _) => format!("its run failed: {error}"),
        };
        let said = life.fault().or_else(|| life.conversation.nonsense());
        let by_itself = said.map_or(by_itself.clone(), |said| format!("{said}, and {by_itself}"));
        let ending = intent.ending.clone().unwrap_or_else(|| match state {
            State::Cancelled => {
                intent.wanted = false;
                Ending::Stopped("its run was cancelled".into())
            }
            _ => Ending::Failed(by_itself),
        });
        // The log of a run that was lost may lack its last records.
        let turn = self.current.as_ref().and_then(|message| life.turn(message));
        let reply = turn.map(Turn::reply).or((*reason == Some(Reason::Lost)).then(String::new));
        let (was_greeted, stderr) = (life.is_ready(), life.conversation.stderr());
        if matches!(ending, Ending::Failed(_)) {
            agent.stderr = Some(stderr);
        }
        self.end_life(ending, reply, was_greeted).await
    }

    /// The same for a run that has no log to read.
    pub(super) async fn forget_life(&mut self, cause: String) -> Result<(), Error> {
        let ending = self.record.intent.ending.clone().unwrap_or(Ending::Failed(cause));
        self.end_life(ending, Some(String::new()), false).await
    }

    /// `reply` is there when the agent may have got the current message.
    async fn end_life(&mut self, ending: Ending, reply: Option<String>, was_greeted: bool) -> Result<(), Error> {
        if let Some(caller) = &self.record.intent.caller {
            self.host.gate.keys.retire(&caller.name).await?;
            (self.host.key_ended)(caller);
        }
        self.life = None;
        self.record.intent.caller = None;
        self.record.intent.setup = None;
        self.record.intent.ending = None;
        let (Ending::Stopped(why) | Ending::Failed(why)) = ending.clone();
        let with = match (self.current.clone(), reply, &ending) {
            (Some(message), Some(reply), _) => {
                let reason = format!("its turn was cut off, because {why}; it may have acted");
                self.count_turn(Message { reply: Some(reply), ..message }, Some(reason), Timestamp::now())
            }
            (Some(message), None, Ending::Failed(_)) => {
                return self.fail(why, Some((message, MessageState::Delivered)), false).await;
            }
            (Some(message), None, _) => {
                self.clear_turn();
                self.queue_is_stale = true;
                let queued = message.renewed(MessageState::Queued);
                With { message: Some((queued, MessageState::Delivered)), ..With::default() }
            }
            (None, _, Ending::Failed(_)) => {
                let undelivered =
                    self.next.take().filter(|_| !was_greeted).map(|message| (message, MessageState::Queued));
                return self.fail(why, undelivered, true).await;
            }
            (None, ..) => With::default(),
        };
        let alarm = matches!(ending, Ending::Failed(_)) && self.note_failure(why, false);
        self.save(With { alarm, ..with }).await.map(drop)
    }
}
