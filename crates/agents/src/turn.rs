//! How a turn begins and ends, and what a failure does to the agent and to its messages.
//!
//! A prompt that may have been acted on is never sent again unasked. Only two cases are certain to be harmless: the
//! prompt is not in the log, or the agent refused it for want of sign-in or quota before it had done anything. An agent
//! that runs out of quota later in a turn is told to go on with it.

use std::time::Duration;

use jiff::Timestamp;
use towline_base::Error;
use towline_base::retry::Backoff;
use towline_identity::TaskSite;
use towline_notify::Notice;
use towline_runs::{Reason, Run, State};
use towline_wire::RpcError;

use crate::conversation::{Turn, describe};
use crate::driver::{Driver, MessageUpdate, SideEffects};
use crate::process::AgentProcess;
use crate::status::{Ending, Record, Supervision};
use crate::{LastTurn, Message, MessageState};

/// The pauses before an agent that has failed is tried again.
pub(crate) const RESTART_BACKOFF: Backoff = Backoff::up_to(Duration::from_secs(60));
/// The pauses before an agent that is out of quota is tried again. It is never given up for that.
pub(crate) const QUOTA_BACKOFF: Backoff =
    Backoff { first: Duration::from_secs(2), longest: Duration::from_secs(30 * 60) };
/// A run that has lasted this long was working, even if it had no turn.
const STEADY: Duration = Duration::from_secs(60);
/// After this many turns in a row have ended in an error, the next message would only be lost too.
const MAX_FAILED_TURNS: u32 = 3;

/// Whether an error has one of these phrases. ACP has no code that means only that an agent can take no prompt for now.
fn mentions(error: &RpcError, signs: &[&str]) -> bool {
    let text = format!(" {} ", describe(error).to_lowercase()).replace(". ", " ").replace([',', ':', '"'], " ");
    signs.iter().any(|sign| text.contains(sign))
}

fn is_out_of_quota(error: &RpcError) -> bool {
    const SIGNS: &[&str] = &[
        " quota ",
        "insufficient_quota",
        "resource_exhausted",
        "rate limit",
        "rate_limit",
        "usage limit",
        "spend limit",
        "credit balance",
    ];
    error.code == 429 || (mentions(error, SIGNS) && !mentions(error, &["disk quota"]))
}

fn is_signed_out(error: &RpcError) -> bool {
    const SIGNS: &[&str] = &[
        "not signed in",
        "not logged in",
        "not authenticated",
        "authentication required",
        "authentication failed",
        "authentication_error",
        "invalid api key",
        "incorrect api key",
        "api key not valid",
        "run /login",
    ];
    mentions(error, SIGNS)
}

/// What the end of a turn means for its message and its agent.
enum TurnOutcome {
    Done,
    /// The message becomes a dead letter for this reason, and the agent goes on.
    Dead(String),
    /// The message becomes a dead letter for `reason`. The next would be lost too, so the agent is given up for `cause`.
    GiveUp {
        reason: String,
        cause: String,
    },
    /// The agent refused the prompt for this cause before it had done anything, so the message can be sent again.
    Undelivered(String),
    /// The message waits in the queue until the agent has quota again.
    OutOfQuota {
        cause: String,
        has_acted: bool,
    },
}

/// Returns what follows the cause of a failure to resume a conversation.
fn ways_on(task: Option<&TaskSite>) -> String {
    let (again, reset) = match task {
        Some(TaskSite { id, .. }) => ("A new message", format!("towline task reset {id}")),
        None => ("\"towline agent start\"", "towline agent reset".to_owned()),
    };
    format!(
        ". Its messages stay queued. {again} tries to resume its conversation again, and \"{reset}\" begins a new one"
    )
}

fn cut_off(why: &str) -> String {
    format!("its turn was cut off, because {why}")
}

/// Judges the `end` of a turn, and counts the agent's failures in a row.
fn judge_turn(
    turn: &Turn,
    end: &Result<String, RpcError>,
    stop_reason: Option<&str>,
    supervision: &mut Supervision,
) -> TurnOutcome {
    if end.is_ok() {
        supervision.quota_waits = 0;
    }
    if turn.cancelled {
        return TurnOutcome::Dead(cut_off(supervision.interruption.as_deref().unwrap_or("it was interrupted")));
    }
    match (end, stop_reason) {
        (Ok(_), Some(stop_reason @ ("end_turn" | "refusal"))) => {
            supervision.failures = 0;
            supervision.failed_turns = 0;
            if stop_reason == "refusal" {
                TurnOutcome::Dead("the agent's model refused to go on (stop reason \"refusal\")".into())
            } else if turn.is_silent_after_refusal {
                TurnOutcome::Dead(cut_off("the agent ended it without a word after one of its requests was rejected"))
            } else {
                TurnOutcome::Done
            }
        }
        (Ok(_), Some("cancelled")) => {
            TurnOutcome::Dead(cut_off("the agent cancelled it, as some do after a rejection"))
        }
        (Ok(_), Some(stop_reason)) => TurnOutcome::Dead(cut_off(&format!("the agent stopped with \"{stop_reason}\""))),
        (Ok(_), None) => {
            supervision.failed_turns += 1;
            keeps_failing("it answered with no stopReason, which is not ACP")
        }
        (Err(error), _) if is_out_of_quota(error) => {
            let cause = format!("it is out of quota: {}", describe(error));
            TurnOutcome::OutOfQuota { cause, has_acted: turn.may_have_acted(error) }
        }
        (Err(error), _) if is_signed_out(error) => {
            let cause = format!("it is not signed in: {}", describe(error));
            if turn.may_have_acted(error) {
                TurnOutcome::GiveUp { reason: cut_off(&cause), cause }
            } else {
                TurnOutcome::Undelivered(cause)
            }
        }
        (Err(error), _) => {
            supervision.failed_turns += 1;
            let cause = describe(error);
            if supervision.failed_turns >= MAX_FAILED_TURNS {
                keeps_failing(&cause)
            } else {
                TurnOutcome::Dead(format!("its turn failed: {cause}"))
            }
        }
    }
}

fn keeps_failing(cause: &str) -> TurnOutcome {
    TurnOutcome::GiveUp {
        reason: format!("its turn failed: {cause}"),
        cause: format!("its turns keep failing: {cause}"),
    }
}

/// Says why an agent's `run` has ended by itself. `hint` is for a program that has exited before it had a session.
fn describe_exit(process: &AgentProcess, run: &Run, hint: &str) -> String {
    let error = run.error.as_deref().unwrap_or_default();
    let exit = match run.exit_code {
        Some(code) if process.is_ready() => format!("it exited with status {code}"),
        Some(code) => format!("it exited with status {code}{hint}"),
        None if run.reason == Some(Reason::Spawn) => format!("it could not start: {error}"),
        None => format!("its run failed: {error}"),
    };
    match process.fault().or_else(|| process.conversation.nonsense()) {
        Some(fault) => format!("{fault}, and {exit}"),
        None => exit,
    }
}

/// How an agent's process has ended.
struct ProcessEnd {
    ending: Ending,
    /// This is set when the agent may have got the current message, and holds what it had replied.
    reply: Option<String>,
    /// A start that has failed counts as an attempt to deliver the first message.
    counts_as_attempt: bool,
}

impl Driver {
    /// Commits that the next message is delivered. Its prompt is sent afterwards.
    pub(crate) async fn begin_turn(&mut self) -> Result<(), Error> {
        let Some(process) = &self.process else { return Ok(()) };
        if self.current.is_some() {
            return Ok(());
        }
        let agent = &mut self.record.agent;
        agent.retry_at = None;
        let Some(mut message) = self.next.take() else { return Ok(()) };
        self.next_steering = None;
        if let Some(obstacle) = process.obstacle_to(&message) {
            self.queue_is_stale = true;
            let dead =
                message.ended(MessageState::Dead, Some(format!("it could not be delivered, because {obstacle}")));
            self.save(SideEffects::updating(dead, MessageState::Queued)).await?;
            return Ok(());
        }

        let conversation = &mut self.record.supervision.conversation;
        if !process.has_resumed() || conversation.is_none() {
            conversation.clone_from(&agent.run_id);
        }
        message.enter(conversation.as_ref());
        message.state = MessageState::Delivered;
        message.attempts += 1;
        message.reason = None;
        message.run_id = agent.run_id.clone();
        message.cursor = Some(process.cursor());
        message.delivered_at = Some(Timestamp::now());

        agent.message_id = Some(message.id.clone());
        agent.task = Some(format!("{:.200}", message.text.trim()));
        agent.queued = agent.queued.saturating_sub(1);
        self.queue_is_stale = agent.queued > 0;

        if self.save(SideEffects::updating(message.clone(), MessageState::Queued)).await? {
            self.current = Some(message);
        }
        Ok(())
    }

    /// Commits the end of the turn, if the agent has answered its prompt.
    pub(crate) async fn finish_turn(&mut self) -> Result<(), Error> {
        let Some(process) = &self.process else { return Ok(()) };
        let Some(message) = &self.current else { return Ok(()) };
        let Some(turn) = process.turn(message) else { return Ok(()) };
        let Some(end) = &turn.end else { return Ok(()) };
        if self.turn_lingers_until().is_some() {
            return Ok(());
        }

        self.saved_pieces = turn.pieces;
        let stop_reason = turn.stop_reason();
        let outcome = judge_turn(turn, end, stop_reason.as_deref(), &mut self.record.supervision);
        let message = Message { reply: Some(turn.reply()), stop_reason, ..message.clone() };
        let ended_at = process.last_output_at.unwrap_or_else(Timestamp::now);

        let effects = match outcome {
            TurnOutcome::Done => self.end_turn(message, None, ended_at),
            TurnOutcome::Dead(reason) => self.end_turn(message, Some(reason), ended_at),
            TurnOutcome::GiveUp { reason, cause } => {
                let effects = self.end_turn(message, Some(reason), ended_at);
                self.record.supervision.wanted = false;
                SideEffects { alarm: self.note_failure(&cause), ..effects }
            }
            TurnOutcome::OutOfQuota { cause, has_acted } => self.wait_for_quota(message, &cause, has_acted),
            TurnOutcome::Undelivered(cause) => {
                return self.fail(&cause, Some(MessageUpdate { message, from: MessageState::Delivered })).await;
            }
        };
        let joining = self.take_joining();
        self.save(effects.settling(joining)).await?;
        Ok(())
    }

    /// Queues the current message again, and puts the agent in the state `error` for a time that grows.
    fn wait_for_quota(&mut self, message: Message, cause: &str, has_acted: bool) -> SideEffects {
        self.clear_turn();
        self.queue_is_stale = true;
        let cause = String::from(towline_base::redact(cause));
        let continues_in =
            if has_acted { &self.record.supervision.conversation } else { &message.continues_in }.clone();
        let attempt = if has_acted { message.ended(MessageState::Dead, Some(cut_off(&cause))) } else { message };
        let queued = Message { reason: Some(cause.clone()), continues_in, ..attempt.renewed(MessageState::Queued) };
        let mut effects = SideEffects::updating(queued, MessageState::Delivered);
        if !self.record.supervision.wanted {
            return effects;
        }
        let waits = self.record.supervision.quota_waits;
        if waits == 0 {
            effects.notice = Some(Notice::AgentOutOfQuota(self.subject()));
        }
        self.record.supervision.quota_waits = waits.saturating_add(1);
        self.record.agent.retry_at = Some(Timestamp::now() + QUOTA_BACKOFF.pause(waits));
        self.record.agent.error = Some(cause);
        effects
    }

    /// Ends and counts the current turn. Its message is done, or with a `reason` a dead letter.
    fn end_turn(&mut self, message: Message, reason: Option<String>, at: Timestamp) -> SideEffects {
        let seconds = at.duration_since(message.delivered_at.unwrap_or(at)).as_secs_f64().max(0.0);
        let agent = &mut self.record.agent;
        let state = if reason.is_some() {
            agent.turns.failed += 1;
            MessageState::Dead
        } else {
            agent.turns.done += 1;
            MessageState::Done
        };
        agent.turns.total_seconds += seconds;
        agent.turns.longest_seconds = agent.turns.longest_seconds.max(seconds);
        agent.last_turn =
            Some(LastTurn { message_id: message.id.clone(), seconds, error: reason.clone(), crashed: false });
        self.clear_turn();
        SideEffects::updating(message.ended(state, reason), MessageState::Delivered)
    }

    fn clear_turn(&mut self) {
        self.current = None;
        self.record.agent.message_id = None;
        self.record.agent.task = None;
        self.record.agent.silent_since = None;
        self.record.supervision.tokens_before_turn = None;
        self.record.supervision.interruption = None;
        self.record.supervision.silent_after = None;
        self.record.supervision.has_told_of_silence = false;
    }

    /// Puts the agent in the state `error`, until a time that grows with each failure, or for good. Returns whether
    /// people are to be told, as they are of the first failure in a row and of the last.
    fn note_failure(&mut self, cause: &str) -> bool {
        let Record { agent, supervision } = &mut self.record;
        let now = Timestamp::now();
        let was_steady = supervision.failed_at.is_some_and(|at| at + RESTART_BACKOFF.longest + STEADY < now);
        if was_steady && self.process.is_some() {
            supervision.failures = 0;
        }
        let pause = RESTART_BACKOFF.pause(supervision.failures);
        supervision.failures = supervision.failures.saturating_add(1);
        supervision.failed_at = Some(now);

        let attempts = self.settings.borrow().as_ref().map_or(0, |settings| settings.attempts);
        if supervision.failures >= attempts {
            supervision.wanted = false;
        }
        agent.retry_at = if supervision.wanted { Some(now + pause) } else { None };
        if let Some(process) = &self.process {
            agent.stderr = Some(process.conversation.stderr());
        }
        agent.error = Some(towline_base::redact(cause).into());
        supervision.failures == 1 || !supervision.wanted
    }

    /// Commits a failure that kept `undelivered` from the agent. That message is queued again, or becomes a dead letter
    /// when the agent is given up. The messages behind it stay queued.
    async fn fail(&mut self, cause: &str, undelivered: Option<MessageUpdate>) -> Result<(), Error> {
        let joining = self.take_joining();
        self.clear_turn();
        let alarm = self.note_failure(cause);
        let mut effects = SideEffects { alarm, ..SideEffects::default() };
        if let Some(MessageUpdate { message, from }) = undelivered {
            let queued = message.renewed(MessageState::Queued);
            let message = if self.record.supervision.wanted {
                Message { reason: Some(cause.into()), ..queued }
            } else {
                queued.ended(MessageState::Dead, Some(format!("it could not be delivered, because {cause}")))
            };
            effects.messages.push(MessageUpdate { message, from });
        }
        self.queue_is_stale = true;

        let record = self.record.clone();
        if !self.save(effects.settling(joining)).await? {
            // The message was discarded meanwhile, so the failure is committed without it.
            self.record = record;
            self.save(SideEffects { alarm, ..SideEffects::default() }).await?;
        }
        Ok(())
    }

    /// Commits that the agent's run has ended.
    pub(crate) async fn finish_process(&mut self) -> Result<(), Error> {
        let Some(process) = &mut self.process else { return Ok(()) };
        process.close().await;
        // That may have queued a note.
        self.queue_is_stale = true;
        let Some(run) = process.ended.as_deref() else { return Ok(()) };
        let Record { agent, supervision } = &mut self.record;
        supervision.note_session(&process.conversation);
        if process.attached_at.elapsed() >= STEADY && agent.error.is_none() {
            supervision.failures = 0;
        }

        let mut ending = if let Some(ending) = &supervision.ending {
            ending.clone()
        } else if run.state == State::Cancelled {
            supervision.wanted = false;
            Ending::Stopped("its run was cancelled".into())
        } else {
            let hint = self.settings.borrow().as_ref().map(|settings| settings.program.failure_hint());
            Ending::Failed(describe_exit(process, run, hint.unwrap_or_default()))
        };
        if matches!(ending, Ending::Failed(_)) {
            agent.stderr = Some(process.conversation.stderr());
        }
        let reply = match self.current.as_ref().and_then(|message| process.turn(message)) {
            Some(turn) => Some(turn.reply()),
            // The log of a run that was lost may lack its last records, and so the prompt.
            None if run.reason == Some(Reason::Lost) => Some(String::new()),
            None => None,
        };
        // Its messages were written for the old conversation, so they wait until a person has decided what becomes of that.
        let handshake = &process.conversation.handshake;
        let mut counts_as_attempt = !process.is_ready();
        if let Ending::Failed(cause) = &mut ending
            && handshake.is_resuming()
        {
            cause.push_str(&ways_on(self.task.as_ref()));
            counts_as_attempt = false;
            if handshake.has_lost_conversation {
                supervision.wanted = false;
            }
        }
        // Its messages wait until its settings are mended.
        if matches!(ending, Ending::Failed(_)) && process.refuses_settings() {
            counts_as_attempt = false;
            supervision.wanted = false;
        }
        self.commit_process_end(ProcessEnd { ending, reply, counts_as_attempt }).await
    }

    /// Commits the end of a run that has no log to read.
    pub(crate) async fn forget_process(&mut self, cause: String) -> Result<(), Error> {
        let ending = self.record.supervision.ending.clone().unwrap_or(Ending::Failed(cause));
        self.commit_process_end(ProcessEnd { ending, reply: Some(String::new()), counts_as_attempt: true }).await
    }

    async fn commit_process_end(&mut self, end: ProcessEnd) -> Result<(), Error> {
        if let Some(caller) = &self.record.supervision.caller {
            self.host.gate.keys.retire(&caller.owner()).await?;
            (self.host.key_ended)(caller);
        }
        let joining = self.take_joining();
        self.process = None;
        self.record.supervision.caller = None;
        self.record.supervision.setup = None;
        self.record.supervision.is_resetting = false;
        self.record.supervision.ending = None;

        let has_failed = matches!(end.ending, Ending::Failed(_));
        let (Ending::Stopped(why) | Ending::Failed(why)) = end.ending;
        let mut effects = match (self.current.clone(), end.reply) {
            (Some(message), Some(reply)) => {
                let reason = format!("{}; it may have acted", cut_off(&why));
                let effects = self.end_turn(Message { reply: Some(reply), ..message }, Some(reason), Timestamp::now());
                if let Some(turn) = &mut self.record.agent.last_turn {
                    turn.crashed = has_failed && self.record.supervision.session.is_some();
                }
                effects.settling(joining)
            }
            (Some(message), None) if has_failed => {
                return self.fail(&why, Some(MessageUpdate { message, from: MessageState::Delivered })).await;
            }
            (Some(message), None) => {
                self.clear_turn();
                self.queue_is_stale = true;
                SideEffects::updating(message.renewed(MessageState::Queued), MessageState::Delivered)
            }
            (None, _) if has_failed => {
                let undelivered = match self.next.take() {
                    Some(mut message) if end.counts_as_attempt => {
                        message.attempts += 1;
                        Some(MessageUpdate { message, from: MessageState::Queued })
                    }
                    _ => None,
                };
                return self.fail(&why, undelivered).await;
            }
            (None, _) => SideEffects::default(),
        };
        if has_failed {
            effects.alarm = self.note_failure(&why);
        }
        self.save(effects).await?;
        Ok(())
    }
}
