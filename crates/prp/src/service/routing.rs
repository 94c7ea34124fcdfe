//! Signals on their way to an agent or a person, until the agent's turn is done or the answer is in the file.
//!
//! A routing is committed first. Its id is its message's idempotency key and its approval's dedup key, and an answer
//! is not written where it stands already, so a daemon that comes back takes the same steps and none happens twice.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::{sleep, sleep_until};
use towline_agents::{Message, MessageRequest, MessageState};
use towline_base::Error;
use towline_gate::Door;
use towline_identity::{Caller, Scope};
use towline_store::PrpChanges;

use super::answers::Answer;
use super::{HUMAN, Plans};
use crate::{Code, Plan, Signal};

pub(super) const RETRY: Duration = Duration::from_secs(2);

/// A signal that calls for someone.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct OpenSignal {
    pub(super) mark: String,
    pub(super) code: Code,
    pub(super) priority: u8,
    meaning: String,
    line: usize,
    text: String,
}

impl OpenSignal {
    pub(super) fn new(mark: String, signal: &Signal) -> Self {
        let Signal { code, priority, line, .. } = *signal;
        Self { mark, code, priority, line, meaning: signal.meaning.to_string(), text: signal.text.clone() }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Routing {
    pub(super) id: String,
    pub(super) path: String,
    pub(super) to: String,
    /// These are its signals, the most urgent first.
    pub(super) calls: Vec<OpenSignal>,
    /// Why it goes to a person instead.
    pub(super) escalation: Option<String>,
    /// Set when its signals were answered already, and the plan has lost that answer.
    pub(super) lost_answer: Option<Answer>,
    prp: String,
    title: String,
    goal: String,
    created_at: Timestamp,
}

/// Keeps the next routing waiting until this one has its place in a queue or the inbox. Dropping it releases it too.
pub(super) struct OrderGuard(Option<oneshot::Sender<()>>);

impl OrderGuard {
    pub(super) fn release(&mut self) {
        self.0.take();
    }
}

/// What its plan says of a routing's signals: the first that holds for any of them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SignalState {
    Open,
    /// Its line is gone, and may come back with its branch.
    Away,
    /// It is resolved, or its line has other words now and so is a new signal.
    Moot,
}

pub(super) enum Ending {
    /// An agent or a person has dealt with it.
    Handled,
    /// Nobody has, and for now nobody needs to.
    Dropped,
    /// A person is needed, for this reason.
    Escalated(String),
}

impl Routing {
    pub(super) fn new(plan: &Plan, to: &str, calls: Vec<OpenSignal>) -> Self {
        Self {
            id: towline_base::new_id(),
            path: plan.path.clone(),
            to: to.into(),
            calls,
            escalation: None,
            lost_answer: None,
            prp: plan.id.clone(),
            title: plan.title.clone(),
            goal: plan.goal.clone(),
            created_at: Timestamp::now(),
        }
    }

    pub(super) fn priority(&self) -> u8 {
        self.calls.first().map_or(0, |call| call.priority)
    }

    pub(super) fn row(&self) -> [String; 3] {
        [self.id.clone(), self.path.clone(), json!(self).to_string()]
    }

    /// The raw arguments of its question.
    pub(super) fn question(&self) -> String {
        let Self { prp, title, path, goal, escalation, .. } = self;
        json!({"prp": prp, "title": title, "file": path, "goal": goal, "signals": self.signals(), "why": escalation})
            .to_string()
    }

    fn signals(&self) -> String {
        let mut lines = Vec::new();
        for OpenSignal { code, meaning, priority, line, text, .. } in &self.calls {
            lines.push(format!("[{code}] {meaning}, priority {priority}, on line {line}: {text}"));
        }
        lines.join("\n")
    }

    fn prompt(&self) -> String {
        let Self { prp, title, path, goal, .. } = self;
        let goal = if goal.is_empty() { String::new() } else { format!("Goal: {goal}\n") };
        let advice =
            "Read the plan and act on this. Then record the outcome there as a progress line, with the tool prp_note.";
        let heading = format!("Plan: {prp} {title}");
        format!("{}\nFile: {path}\n{goal}\nNew signals:\n{}\n\n{advice}", heading.trim_end(), self.signals())
    }
}

/// The caller in whose name the messages are sent and the questions asked.
pub(super) fn orchestrator() -> Caller {
    Caller { scopes: [Scope::Messages].into(), ..Caller::daemon() }
}

impl Plans {
    /// Takes up this node's unfinished routings again, or only those `among` these ids.
    pub async fn resume_routings(self: &Arc<Self>, among: Option<&[String]>) -> Result<(), Error> {
        let mut routings = Vec::new();
        for row in self.host.store.prp_routings(&self.host.node).await? {
            let routing: Routing = towline_store::read("a routing", &row)?;
            if among.is_none_or(|ids| ids.contains(&routing.id)) {
                routings.push(routing);
            }
        }
        routings.sort_by_key(|routing| (Reverse(routing.priority()), routing.created_at));
        let plans = self.clone();
        self.host.shutdown.background(async move { plans.dispatch(routings).await });
        Ok(())
    }

    /// Sends routings on their way, in this order.
    pub(super) async fn dispatch(self: &Arc<Self>, routings: Vec<Routing>) {
        for mut routing in routings {
            let plans = self.clone();
            let (sender, released) = oneshot::channel();
            self.host.shutdown.background(async move {
                let mut order = OrderGuard(Some(sender));
                while let Err(error) = plans.deliver(&mut routing, &mut order).await {
                    order.release();
                    tracing::error!(plan = routing.path, %error, "could not route a signal; trying again");
                    sleep(RETRY).await;
                }
            });
            // Nothing is ever sent: the wait ends when the sender is dropped.
            released.await.ok();
        }
    }

    async fn deliver(self: &Arc<Self>, routing: &mut Routing, order: &mut OrderGuard) -> Result<(), Error> {
        let mut ending = Ending::Handled;
        if routing.to != HUMAN && routing.escalation.is_none() {
            ending = self.await_agent(routing, order).await?;
        }
        if let Ending::Escalated(why) = &ending {
            routing.escalation = Some(why.clone());
        }
        if routing.escalation.is_some() {
            self.save(&PrpChanges { routings: vec![routing.row()], ..PrpChanges::default() }).await?;
        }
        if let Some(message) = self.message_of(&routing.id).await?
            && matches!(message.state, MessageState::Held | MessageState::Queued)
        {
            self.host.messages.discard(&orchestrator(), &message.id).await?;
        }
        if let Some(answer) = &routing.lost_answer {
            order.release();
            ending = self.put_back(routing, answer).await?;
        } else if routing.to == HUMAN || routing.escalation.is_some() {
            ending = self.await_person(routing, order).await?;
        }
        if matches!(ending, Ending::Dropped) {
            return self.forget(routing).await;
        }
        self.save(&PrpChanges { ended: Some(routing.id.clone()), ..PrpChanges::default() }).await?;
        Ok(())
    }

    pub(super) async fn message_of(&self, routing: &str) -> Result<Option<Message>, Error> {
        Ok(self.host.messages.sent_with(&orchestrator(), routing).await?.pop())
    }

    async fn await_agent(self: &Arc<Self>, routing: &Routing, order: &mut OrderGuard) -> Result<Ending, Error> {
        let to = &routing.to;
        let mut sent = self.message_of(&routing.id).await?;
        if sent.is_none() {
            let mut request = MessageRequest { to: to.clone(), text: routing.prompt(), ..MessageRequest::default() };
            if to != "orchestrator" && self.host.agents.get(to).is_err() {
                // No agent has that name, so the orchestrator is asked to play the role.
                request.to = "orchestrator".into();
                request.role = Some(to.clone());
            }
            let idempotency_key = Some(routing.id.clone());
            sent = match self.host.messages.send(&orchestrator(), request, idempotency_key, Door::Direct).await {
                Err(error @ (Error::Store(_) | Error::Unavailable(_))) => return Err(error),
                Err(refusal) => return Ok(Ending::Escalated(format!("it could not be sent to {to}: {refusal}"))),
                Ok(mut messages) => messages.pop(),
            };
            self.routed_to_agents.fetch_add(routing.calls.len() as u64, Ordering::Relaxed);
        }
        order.release();
        let limit = self.settings.load().escalate_after;
        let Some(first) = &sent else { return Ok(Ending::Handled) };
        let deadline = super::deadline(first.created_at, limit);
        while let Some(Message { id, state, agent, reason, .. }) = sent {
            let waits = state != MessageState::Delivered;
            match state {
                MessageState::Dead => {
                    let reason = reason.unwrap_or_default();
                    return Ok(Ending::Escalated(format!("the message to {agent} is dead: {reason}")));
                }
                MessageState::Done | MessageState::Discarded => break,
                _ => {}
            }
            tokio::select! {
                biased;
                message = self.host.messages.until_it_leaves(&id, state) => sent = Some(message?),
                moot = self.until_moot(routing), if waits => return moot.map(|()| Ending::Dropped),
                () = sleep_until(deadline), if waits => {
                    let limit = humantime::format_duration(limit);
                    let why = format!("{agent} did not take it within {limit} (prps.escalate_after)");
                    return Ok(Ending::Escalated(why));
                }
            }
        }
        Ok(Ending::Handled)
    }

    /// Where the plan's file is now, as far as that is known.
    pub(super) async fn current_path(&self, routing: &Routing) -> Result<PathBuf, Error> {
        let stored = self.host.store.prp_routing_path(&routing.id).await?;
        Ok(PathBuf::from(stored.unwrap_or_else(|| routing.path.clone())))
    }

    pub(super) async fn signal_state(&self, routing: &Routing) -> Result<SignalState, Error> {
        let plan = match self.read_plan(self.current_path(routing).await?).await {
            Err(Error::NotFound(_)) => return Ok(SignalState::Away),
            plan => plan?,
        };
        let signals: HashMap<_, _> = plan.marked().collect();
        let mut state = SignalState::Moot;
        for call in &routing.calls {
            match signals.get(&call.mark) {
                Some(signal) if signal.resolved => {}
                Some(_) => return Ok(SignalState::Open),
                None => {
                    let is_reworded =
                        plan.signals.iter().any(|signal| signal.code == call.code && signal.line == call.line);
                    if !is_reworded {
                        state = SignalState::Away;
                    }
                }
            }
        }
        Ok(state)
    }

    pub(super) async fn until_moot(&self, routing: &Routing) -> Result<(), Error> {
        let mut changes = self.noticed.subscribe();
        let mut last_digest = None;
        loop {
            let path = self.current_path(routing).await?;
            let digest = self.index.lock().get(&path).map(|summary| summary.digest.clone());
            if digest != last_digest && self.signal_state(routing).await? == SignalState::Moot {
                return Ok(());
            }
            last_digest = digest;
            // The sender lives as long as the plans.
            changes.changed().await.ok();
        }
    }
}
