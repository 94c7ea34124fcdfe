//! Signals on their way to an agent or a person, until the agent's turn is done or the answer is in the file.
//!
//! A routing is committed first. Its id is its message's idempotency key and its approval's distinction, and an answer
//! is not written where it stands already, so a daemon that comes back takes the same steps and none happens twice.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::{sleep, sleep_until};
use towline_gate::{Caller, Scope};
use towline_prp::{Code, Plan, Signal};
use towline_runs::agents::{Message, MessageRequest, MessageState};
use towline_store::PrpChanges;

use super::HUMAN;
use super::answers::Answer;
use crate::{App, Door, Error};

pub(super) const RETRY: Duration = Duration::from_secs(2);

/// A signal that calls for someone.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Call {
    pub(super) mark: String,
    pub(super) code: Code,
    pub(super) priority: u8,
    meaning: String,
    line: usize,
    text: String,
}

impl Call {
    pub(super) fn new((mark, signal): (String, &Signal)) -> Self {
        let Signal { code, priority, line, .. } = *signal;
        Self { mark, code, priority, line, meaning: signal.meaning.to_string(), text: signal.text.clone() }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Routing {
    pub(super) id: String,
    pub(super) path: String,
    pub(super) to: String,
    /// The most urgent first.
    pub(super) calls: Vec<Call>,
    /// Why it goes to a person instead.
    pub(super) escalation: Option<String>,
    /// Set when its signals were answered already, and the plan has lost that answer.
    pub(super) lost_answer: Option<Answer>,
    prp: String,
    title: String,
    goal: String,
    created_at: Timestamp,
}

/// Dropped once a routing has its place in a queue or the inbox, so that the next can take its own.
pub(super) type Turn = Option<oneshot::Sender<()>>;

/// What its plan says of a routing's signals: the first that holds for any of them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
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
    pub(super) fn new(plan: &Plan, to: &str, calls: Vec<Call>) -> Self {
        let (id, Plan { id: prp, path, title, goal, .. }) = (towline_store::new_id(), plan.clone());
        Self {
            id,
            path,
            to: to.into(),
            calls,
            escalation: None,
            lost_answer: None,
            prp,
            title,
            goal,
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
        let line = |Call { code, meaning, priority, line, text, .. }: &Call| {
            format!("[{code}] {meaning}, priority {priority}, on line {line}: {text}")
        };
        Vec::from_iter(self.calls.iter().map(line)).join("\n")
    }

    fn prompt(&self) -> String {
        let Self { prp, title, path, goal, .. } = self;
        let goal = if goal.is_empty() { String::new() } else { format!("Goal: {goal}\n") };
        let advice =
            "Read the plan and act on this. Then record the outcome there as a progress line, with the tool prp_note.";
        format!(
            "{}\nFile: {path}\n{goal}\nNew signals:\n{}\n\n{advice}",
            format!("Plan: {prp} {title}").trim_end(),
            self.signals()
        )
    }
}

/// Sends the messages, and asks the questions.
pub(super) fn orchestrator() -> Caller {
    Caller { scopes: [Scope::Messages].into(), ..Caller::daemon() }
}

impl App {
    /// Those of this node, or of them only the ones `among` these ids.
    pub(crate) async fn resume_routings(self: &Arc<Self>, among: Option<&[String]>) -> Result<(), Error> {
        let rows = self.store.prp_routings(&self.node).await?;
        let routings: Result<Vec<Routing>, _> = rows.iter().map(|row| towline_store::read("a routing", row)).collect();
        let mut routings = routings?;
        routings.retain(|routing| among.is_none_or(|ids| ids.contains(&routing.id)));
        routings.sort_by_key(|routing| (Reverse(routing.priority()), routing.created_at));
        let app = self.clone();
        self.background(async move { app.dispatch(routings).await });
        Ok(())
    }

    /// Sends routings on their way, in this order.
    pub(super) async fn dispatch(self: &Arc<Self>, routings: Vec<Routing>) {
        for mut routing in routings {
            let (app, (turn, taken)) = (self.clone(), oneshot::channel());
            self.background(async move {
                let mut turn = Some(turn);
                while let Err(error) = app.pursue(&mut routing, &mut turn).await {
                    turn.take();
                    tracing::error!(plan = routing.path, %error, "could not route a signal; trying again");
                    sleep(RETRY).await;
                }
            });
            taken.await.ok();
        }
    }

    async fn pursue(self: &Arc<Self>, routing: &mut Routing, turn: &mut Turn) -> Result<(), Error> {
        let mut ending = Ending::Handled;
        if routing.to != HUMAN && routing.escalation.is_none() {
            ending = self.await_agent(routing, turn).await?;
        }
        if let Ending::Escalated(why) = &ending {
            routing.escalation = Some(why.clone());
        }
        if routing.escalation.is_some() {
            self.store
                .save_prps(&PrpChanges { routings: vec![routing.row()], ..PrpChanges::default() }, &self.node)
                .await?;
        }
        let waiting = |message: &Message| matches!(message.state, MessageState::Held | MessageState::Queued);
        if let Some(message) = self.message_of(&routing.id).await?.filter(waiting) {
            self.discard_message(&orchestrator(), &message.id).await?;
        }
        if let Some(answer) = &routing.lost_answer {
            turn.take();
            ending = self.put_back(routing, answer).await?;
        } else if routing.to == HUMAN || routing.escalation.is_some() {
            ending = self.await_person(routing, turn).await?;
        }
        if matches!(ending, Ending::Dropped) {
            return self.forget(routing).await;
        }
        self.store
            .save_prps(&PrpChanges { ended: Some(routing.id.clone()), ..PrpChanges::default() }, &self.node)
            .await?;
        Ok(())
    }

    pub(super) async fn message_of(&self, routing: &str) -> Result<Option<Message>, Error> {
        Ok(self.agents.sent_with(&orchestrator(), routing).await?.pop())
    }

    async fn await_agent(self: &Arc<Self>, routing: &Routing, turn: &mut Turn) -> Result<Ending, Error> {
        let (to, config) = (&routing.to, self.config());
        let mut sent = self.message_of(&routing.id).await?;
        if sent.is_none() {
            let role = (to != "orchestrator" && !config.agents.contains_key(to)).then(|| to.clone());
            let request = MessageRequest {
                to: if role.is_some() { "orchestrator" } else { to }.into(),
                text: routing.prompt(),
                role,
            };
            sent = match self.send_message(&orchestrator(), request, Some(routing.id.clone()), Door::Direct).await {
                Err(error @ (Error::Store(_) | Error::Unavailable(_))) => return Err(error),
                Err(refusal) => return Ok(Ending::Escalated(format!("it could not be sent to {to}: {refusal}"))),
                Ok(mut messages) => messages.pop(),
            };
            self.metrics.count_routed("agent", routing.calls.len());
        }
        turn.take();
        let limit = config.prps.escalate_after;
        let Some(first) = &sent else { return Ok(Ending::Handled) };
        let deadline = super::deadline(first.created_at, limit);
        while let Some(Message { id, state, agent, reason, .. }) = sent {
            let waits = state != MessageState::Delivered;
            match state {
                MessageState::Dead => {
                    return Ok(Ending::Escalated(format!(
                        "the message to {agent} is dead: {}",
                        reason.unwrap_or_default()
                    )));
                }
                MessageState::Done | MessageState::Discarded => break,
                _ => {}
            }
            tokio::select! {
                biased;
                message = self.agents.until(&id, |message| message.state != state) => sent = Some(message?),
                moot = self.until_moot(routing), if waits => return moot.map(|()| Ending::Dropped),
                () = sleep_until(deadline), if waits => {
                    return Ok(Ending::Escalated(format!("{agent} did not take it within {} (prps.escalate_after)", humantime::format_duration(limit))));
                }
            }
        }
        Ok(Ending::Handled)
    }

    /// Where the plan's file is now, as far as that is known.
    pub(super) async fn whereabouts(&self, routing: &Routing) -> Result<PathBuf, Error> {
        Ok(self.store.prp_routing_path(&routing.id).await?.unwrap_or_else(|| routing.path.clone()).into())
    }

    pub(super) async fn standing(&self, routing: &Routing) -> Result<Standing, Error> {
        let plan = match self.read_plan(self.whereabouts(routing).await?).await {
            Err(Error::NotFound(_)) => return Ok(Standing::Away),
            plan => plan?,
        };
        let signals: HashMap<_, _> = plan.marked().collect();
        let is_reworded = |call: &Call| plan.signals.iter().any(|it| (it.code, it.line) == (call.code, call.line));
        let standing = |call: &Call| match signals.get(&call.mark) {
            Some(signal) if !signal.resolved => Standing::Open,
            None if !is_reworded(call) => Standing::Away,
            _ => Standing::Moot,
        };
        Ok(routing.calls.iter().map(standing).min().unwrap_or(Standing::Moot))
    }

    pub(super) async fn until_moot(&self, routing: &Routing) -> Result<(), Error> {
        let (mut changes, mut read) = (self.prps.noticed.subscribe(), None);
        loop {
            let path = self.whereabouts(routing).await?;
            let digest = self.prps.index.lock().get(&path).map(|summary| summary.digest.clone());
            if std::mem::replace(&mut read, digest) != read && self.standing(routing).await? == Standing::Moot {
                return Ok(());
            }
            // The sender lives as long as the app.
            changes.changed().await.ok();
        }
    }
}
