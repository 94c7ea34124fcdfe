//! A routing as a question to a person, and the answer's way into the plan.

use std::sync::Arc;

use tokio::time::{sleep, timeout};
use towline_gate::{Action, Approval, Ask, Outcome, State, Use};

use super::HUMAN;
use super::answers::Answer;
use super::routing::{Ending, RETRY, Routing, Standing, Turn, orchestrator};
use crate::{App, Error};

/// From this priority on, a question may take the room that is kept in a full inbox.
const URGENT: u8 = 8;

impl App {
    /// Asks until there is an answer, again whenever the question expires, for as long as its signals are open.
    pub(super) async fn await_person(self: &Arc<Self>, routing: &Routing, turn: &mut Turn) -> Result<Ending, Error> {
        let (caller, arguments) = (&orchestrator(), &routing.question());
        let code = routing.calls.first().map(|call| call.code.as_str()).unwrap_or_default();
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
                Some((Approval { state: State::Withdrawn, .. }, _)) => return Ok(Ending::Dropped),
                Some((Approval { state: State::Pending, id, .. }, _)) => id,
                Some((expired, true)) => {
                    self.gate.close(&expired.id).await?;
                    continue;
                }
                _ => {
                    let _place = self.await_room(routing.priority() >= URGENT, turn).await?;
                    if self.standing(routing).await? != Standing::Open {
                        return Ok(Ending::Dropped);
                    }
                    let Outcome::Held(approval) = self.gate.ask(ask()).await? else {
                        return Err(Error::Unavailable("a question can't be granted".into()));
                    };
                    self.metrics.count_routed(HUMAN, routing.calls.len());
                    approval.id
                }
            };
            turn.take();
            tokio::select! {
                biased;
                decided = self.gate.decided(&id) => drop(decided?),
                moot = self.until_moot(routing) => drop(self.gate.withdraw(&moot.map(|()| id.clone())?).await?),
            }
        }
    }

    /// Waits in line until the inbox takes another question. The next in line waits until the result is dropped.
    async fn await_room(&self, urgent: bool, turn: &mut Turn) -> Result<impl Drop, Error> {
        let (line, caller) = (&self.prps.queuing[usize::from(urgent)], orchestrator());
        let place = match line.try_lock() {
            Ok(place) => place,
            Err(_) => {
                turn.take();
                line.lock().await
            }
        };
        let source = format!("questions {urgent}");
        while !self.gate.has_room(&caller, urgent).await? {
            turn.take();
            self.warn(
                &source,
                ["more of the plans' questions wait for room in the inbox (limits.approvals)".into()].into(),
            );
            sleep(RETRY).await;
        }
        self.warn(&source, [].into());
        Ok(place)
    }

    /// Writes a person's answer into the plan. It keeps trying for half as long as an approval lasts, since the line may
    /// be away with its branch.
    async fn record_answer(self: &Arc<Self>, routing: &Routing, approval: Approval) -> Result<Ending, Error> {
        let Approval { id, state, notes, decided_by, decided_at, .. } = approval;
        let text = match (state == State::Rejected, notes) {
            (true, notes) => format!("Rejected. {}", notes.unwrap_or_default()),
            (false, notes) => notes.unwrap_or("Approved.".into()),
        };
        let (at, mut changes) = (decided_at.unwrap_or_default(), self.prps.noticed.subscribe());
        let answer = Answer { text, role: decided_by.unwrap_or_default(), time: format!("{at:.3}") };
        let deadline = super::deadline(at, self.config().gate.expire / 2);
        let failure = loop {
            let writing = self.write_answer(routing, &answer);
            let failure = writing.await.err().map(|error| format!("the answer {id} is not in its plan: {error}"));
            if failure.is_none() || deadline < tokio::time::Instant::now() {
                break failure;
            }
            self.warn(&id, failure.into_iter().collect());
            // Either way it is time to try again.
            timeout(10 * RETRY, changes.changed()).await.ok();
        };
        self.warn(&id, [].into());
        if failure.is_none() {
            self.remember_answer(routing, &answer).await?;
        }
        let ending = if failure.is_none() { Ending::Handled } else { Ending::Dropped };
        match self.gate.begin_use(&id).await? {
            Some(ticket) => self.gate.end_use(ticket, Use::Finished, None, failure).await,
            None => failure.iter().for_each(|failure| tracing::error!("{failure}")),
        }
        self.gate.close(&id).await?;
        Ok(ending)
    }
}
