//! Signals on their way to an agent or a person, until the agent's turn is done or the answer is in the file.
//!
//! A routing is committed first. Its id is its message's idempotency key and its approval's distinction, and an answer
//! is not written where it stands already, so a daemon that comes back takes the same steps and none happens twice.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use towline_gate::{Action, Approval, Ask, Caller, Outcome, Scope, State, Use};
use towline_prp::edit::{self, Author};
use towline_prp::{Code, Plan, Signal};
use towline_runs::agents::{Message, MessageRequest, MessageState};
use towline_store::PrpChanges;

use super::HUMAN;
use super::notice::Memory;
use crate::{App, Door, Error};

const RETRY: Duration = Duration::from_secs(2);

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
    prp: String,
    title: String,
    goal: String,
    created_at: Timestamp,
}

/// Dropped once a routing has its place in a queue or the inbox, so that the next can take its own.
type Turn = Option<oneshot::Sender<()>>;

impl Routing {
    pub(super) fn new(plan: &Plan, to: &str, calls: Vec<Call>) -> Self {
        let (id, Plan { id: prp, path, title, goal, .. }) = (towline_store::new_id(), plan.clone());
        Self { id, path, to: to.into(), calls, escalation: None, prp, title, goal, created_at: Timestamp::now() }
    }

    pub(super) fn priority(&self) -> u8 {
        self.calls.first().map_or(0, |call| call.priority)
    }

    pub(super) fn row(&self) -> (String, String) {
        (self.id.clone(), json!(self).to_string())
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
fn orchestrator() -> Caller {
    Caller { scopes: [Scope::Messages].into(), ..Caller::daemon() }
}

impl App {
    pub(super) async fn resume_routings(self: &Arc<Self>) -> Result<(), Error> {
        let rows = self.store.prp_routings(&self.node).await?;
        let routings: Result<Vec<Routing>, _> = rows.iter().map(|row| serde_json::from_str(row)).collect();
        let mut routings = routings
            .map_err(|error| towline_store::Error::Damaged(format!("a routing that can't be read: {error}")))?;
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
        if routing.to != HUMAN && routing.escalation.is_none() {
            routing.escalation = self.await_agent(routing, turn).await?;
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
        if routing.to == HUMAN || routing.escalation.is_some() {
            self.await_person(routing, turn).await?;
        }
        Ok(self.store.delete_prp_routing(&routing.id).await?)
    }

    pub(super) async fn message_of(&self, routing: &str) -> Result<Option<Message>, Error> {
        Ok(self.agents.sent_with(&orchestrator(), routing).await?.pop())
    }

    /// Returns why a person is needed, if one is.
    async fn await_agent(self: &Arc<Self>, routing: &Routing, turn: &mut Turn) -> Result<Option<String>, Error> {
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
                Err(refusal) => return Ok(Some(format!("it could not be sent to {to}: {refusal}"))),
                Ok(mut messages) => messages.pop(),
            };
            self.metrics.count_routed("agent", routing.calls.len());
        }
        turn.take();
        let limit = config.prps.escalate_after;
        while let Some(Message { id, state, agent, reason, created_at, .. }) = sent {
            let (waits, left) =
                (state != MessageState::Delivered, (created_at + limit).duration_since(Timestamp::now()));
            match state {
                MessageState::Dead => {
                    return Ok(Some(format!("the message to {agent} is dead: {}", reason.unwrap_or_default())));
                }
                MessageState::Done | MessageState::Discarded => break,
                _ => {}
            }
            tokio::select! {
                biased;
                message = self.agents.until(&id, |message| message.state != state) => sent = Some(message?),
                resolved = self.until_resolved(routing), if waits => return resolved.map(|()| None),
                () = sleep(left.try_into().unwrap_or_default()), if waits => {
                    return Ok(Some(format!("{agent} did not take it within {} (prps.escalate_after)", humantime::format_duration(limit))));
                }
            }
        }
        Ok(None)
    }

    /// Asks until there is an answer, again whenever the question expires, unless the plan resolves it first.
    async fn await_person(self: &Arc<Self>, routing: &Routing, turn: &mut Turn) -> Result<(), Error> {
        let (Routing { prp, title, path, goal, escalation, .. }, caller) = (routing, &orchestrator());
        let arguments = json!({"prp": prp, "title": title, "file": path, "goal": goal, "signals": routing.signals(), "why": escalation});
        let (arguments, code) =
            (&arguments.to_string(), routing.calls.first().map(|call| call.code.as_str()).unwrap_or_default());
        let ask = || Ask {
            distinction: &routing.id,
            by_agent: false,
            ..Ask::new(caller, Action::Signal { code, arguments }, None)
        };
        loop {
            let id = match self.gate.find(&ask()).await? {
                Some((approval, _)) if approval.decided_by.is_some() => {
                    return self.record_answer(routing, approval).await;
                }
                Some((Approval { state: State::Withdrawn, .. }, _)) => return Ok(()),
                Some((Approval { state: State::Pending, id, .. }, _)) => id,
                Some((expired, true)) => {
                    self.gate.close(&expired.id).await?;
                    continue;
                }
                _ if self.is_resolved(routing, self.whereabouts(routing).await?).await? => return Ok(()),
                _ if !self.gate.has_room(caller).await? => {
                    turn.take();
                    sleep(RETRY).await;
                    continue;
                }
                _ => match self.gate.ask(ask()).await? {
                    Outcome::Held { approval, .. } => {
                        self.metrics.count_routed(HUMAN, routing.calls.len());
                        approval.id
                    }
                    Outcome::Granted(_) => return Err(Error::Unavailable("a question can't be granted".into())),
                },
            };
            turn.take();
            tokio::select! {
                biased;
                decided = self.gate.decided(&id) => drop(decided?),
                resolved = self.until_resolved(routing) => drop(self.gate.withdraw(&resolved.map(|()| id.clone())?).await?),
            }
        }
    }

    /// Writes a person's answer into the plan. It keeps trying for as long as an approval lasts, since the file may be
    /// away with its branch.
    async fn record_answer(self: &Arc<Self>, routing: &Routing, approval: Approval) -> Result<(), Error> {
        let Approval { id, state, notes, decided_by, decided_at, .. } = approval;
        let text = match (state == State::Rejected, notes) {
            (true, notes) => format!("Rejected. {}", notes.unwrap_or_default()),
            (false, notes) => notes.unwrap_or("Approved.".into()),
        };
        let (at, mut changes) = (decided_at.unwrap_or_default(), self.prps.noticed.subscribe());
        let failure = loop {
            let (marks, text, role) =
                (Vec::from_iter(routing.calls.iter().map(|call| call.mark.clone())), text.clone(), decided_by.clone());
            let writing = self.edit_plan(self.whereabouts(routing).await?, move |bytes, catalogue| {
                let author = Author { role: role.as_deref().unwrap_or_default(), time: &format!("{at:.3}") };
                edit::add_answer(bytes, catalogue, &Vec::from_iter(marks.iter().map(String::as_str)), &text, &author)
            });
            let failure = writing.await.err().map(|error| format!("the answer {id} is not in its plan: {error}"));
            if failure.is_none() || at + self.config().gate.expire / 2 < Timestamp::now() {
                break failure;
            }
            self.warn(&id, failure.into_iter().collect());
            // Either way it is time to try again.
            timeout(10 * RETRY, changes.changed()).await.ok();
        };
        self.warnings.lock().remove(&id);
        match self.gate.begin_use(&id).await? {
            Some(ticket) => self.gate.end_use(ticket, Use::Finished, None, failure).await,
            None => failure.iter().for_each(|failure| tracing::error!("{failure}")),
        }
        Ok(self.gate.close(&id).await?)
    }

    /// Where the plan's file is now, as far as that is known.
    async fn whereabouts(&self, routing: &Routing) -> Result<PathBuf, Error> {
        let mut path = routing.path.clone();
        for _ in 0..32 {
            let is_here = self.prps.index.lock().contains_key(std::path::Path::new(&path));
            let row = if is_here { None } else { self.store.prp_file(&path).await? };
            let Some(heir) = row.as_ref().map(Memory::read).transpose()?.and_then(|memory| memory.heir) else { break };
            path = heir;
        }
        Ok(path.into())
    }

    /// A signal whose line is merely gone is not resolved, since it may come back with its branch.
    async fn is_resolved(&self, routing: &Routing, path: PathBuf) -> Result<bool, Error> {
        let plan = match self.read_plan(path).await {
            Err(Error::NotFound(_)) => return Ok(false),
            plan => plan?,
        };
        let resolved: std::collections::HashSet<_> =
            plan.marked().filter(|(_, it)| it.resolved).map(|(mark, _)| mark).collect();
        Ok(routing.calls.iter().all(|call| resolved.contains(&call.mark)))
    }

    async fn until_resolved(&self, routing: &Routing) -> Result<(), Error> {
        let (mut changes, mut read) = (self.prps.noticed.subscribe(), None);
        loop {
            let path = self.whereabouts(routing).await?;
            let digest = self.prps.index.lock().get(&path).map(|summary| summary.digest.clone());
            if std::mem::replace(&mut read, digest) != read && self.is_resolved(routing, path).await? {
                return Ok(());
            }
            // The sender lives as long as the app.
            changes.changed().await.ok();
        }
    }
}
