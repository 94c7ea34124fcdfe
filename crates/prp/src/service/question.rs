//! A routing as a question to a person, and the answer's way into the plan.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::time::{Instant, sleep, timeout};
use towline_base::{ApprovalId, Error};
use towline_gate::{
    Act, Acted, Action, Admission, AfterCrash, Approval, Ask, Attempt, Door, Interruption, Kind, Permit, State,
};

use super::Plans;
use super::answers::Answer;
use super::routing::{Ending, OrderGuard, RETRY, Routing, SignalState, orchestrator};

/// From this priority on, a question may take the room that is kept in a full inbox.
const URGENT: u8 = 8;

/// The kind of action `signal:CODE`.
pub struct Questions;

impl Kind for Questions {
    /// The use of a question begins only when its answer has been written.
    fn after_crash(self: Arc<Self>, _: &Approval) -> AfterCrash {
        AfterCrash::Done
    }
}

struct HeldQuestion<'a> {
    plans: &'a Arc<Plans>,
    routing: &'a Routing,
    /// How writing the answer went, once that has been tried.
    written: Option<Result<(), String>>,
}

impl Act for HeldQuestion<'_> {
    /// Writing an answer twice changes nothing, and may have to wait for the plan. So it comes before the use.
    async fn prepare(&mut self, approval: &Approval) -> Result<(), Error> {
        self.written = Some(self.plans.record_answer(self.routing, approval).await?);
        Ok(())
    }

    async fn act(&mut self, _: Permit<'_>, _: &Approval) -> Acted {
        Acted::of(self.written.clone().unwrap_or(Ok(())))
    }

    /// A rejection is an answer too.
    async fn conclude(&mut self, approval: &Approval) -> Result<(), Error> {
        if self.written.is_none() && approval.decided_by.is_some() {
            self.prepare(approval).await?;
            if let Some(Err(failure)) = &self.written {
                tracing::error!("{failure}");
            }
        }
        Ok(())
    }
}

impl Plans {
    /// Asks until there is an answer, again whenever the question expires, for as long as its signals are open.
    pub(super) async fn await_person(
        self: &Arc<Self>,
        routing: &Routing,
        order: &mut OrderGuard,
    ) -> Result<Ending, Error> {
        loop {
            let Some(id) = self.find_or_ask(routing, order).await? else { return Ok(Ending::Dropped) };
            order.release();
            let mut question = HeldQuestion { plans: self, routing, written: None };
            let held = self.host.gate.hold(&id, &mut question, self.moot_before_decision(routing, &id)).await?;
            match question.written {
                Some(Ok(())) => return Ok(Ending::Handled),
                Some(Err(_)) => return Ok(Ending::Dropped),
                None if held.is_none() => sleep(RETRY).await,
                None => {}
            }
        }
    }

    /// Finds the routing's question, or asks it. Returns `None` if it need not be asked any more.
    async fn find_or_ask(&self, routing: &Routing, order: &mut OrderGuard) -> Result<Option<ApprovalId>, Error> {
        let caller = orchestrator();
        let code = routing.calls.first().map(|call| call.code.to_string()).unwrap_or_default();
        let action = Action::Signal { code };
        let arguments = routing.question();
        let ask =
            Ask { dedup_key: routing.id.clone(), ..Ask::new(Attempt::new(&caller, &action, &arguments), Door::Direct) };
        match self.host.gate.find(&ask).await? {
            Some((approval, is_open)) if is_open || approval.decided_by.is_some() => return Ok(Some(approval.id)),
            Some((approval, _)) if approval.state == State::Withdrawn => return Ok(None),
            _ => {}
        }
        let _place = self.await_room(routing.priority() >= URGENT, order).await?;
        if self.signal_state(routing).await? != SignalState::Open {
            return Ok(None);
        }
        let Admission::Held(approval) = self.host.gate.ask(ask).await? else {
            return Err(Error::Unavailable("a question can't be granted".into()));
        };
        self.routed_to_people.fetch_add(routing.calls.len() as u64, Ordering::Relaxed);
        Ok(Some(approval.id))
    }

    /// Resolves if the question's signals no longer need an answer. After the decision it never does, since it is then
    /// the answer itself that resolves them.
    async fn moot_before_decision(&self, routing: &Routing, id: &ApprovalId) -> Interruption {
        let watching = async {
            tokio::select! {
                biased;
                decided = self.host.gate.decided(id) => {
                    decided?;
                }
                moot = self.until_moot(routing) => {
                    moot?;
                    if self.host.gate.approval(id).await?.state == State::Pending {
                        return Ok(());
                    }
                }
            }
            std::future::pending::<Result<(), Error>>().await
        };
        match watching.await {
            Ok(()) => Interruption::Withdraw,
            Err(error) => {
                tracing::error!(plan = routing.path, %error, "could not follow a question; trying again");
                Interruption::Leave
            }
        }
    }

    /// Waits in line until the inbox takes another question. The next in line waits until the result is dropped.
    async fn await_room(&self, is_urgent: bool, order: &mut OrderGuard) -> Result<impl Drop, Error> {
        let line = if is_urgent { &self.urgent_questions } else { &self.ordinary_questions };
        let place = match line.try_lock() {
            Ok(place) => place,
            Err(_) => {
                order.release();
                line.lock().await
            }
        };
        let source = format!("questions {is_urgent}");
        while !self.host.gate.has_room(&orchestrator(), is_urgent).await? {
            order.release();
            let warning = "more of the plans' questions wait for room in the inbox (limits.approvals)";
            self.host.warnings.set(&source, [warning.into()]);
            sleep(RETRY).await;
        }
        self.host.warnings.clear(&source);
        Ok(place)
    }

    /// Writes a person's answer into the plan. It keeps trying for half as long as an approval lasts, since the line may
    /// be away with its branch. The inner error says why it has given up.
    async fn record_answer(
        self: &Arc<Self>,
        routing: &Routing,
        approval: &Approval,
    ) -> Result<Result<(), String>, Error> {
        let Approval { id, notes, .. } = approval;
        let text = if approval.state == State::Rejected {
            format!("Rejected. {}", notes.as_deref().unwrap_or_default())
        } else {
            notes.clone().unwrap_or("Approved.".into())
        };
        let decided_at = approval.decided_at.unwrap_or_default();
        let answer =
            Answer { text, role: approval.decided_by.clone().unwrap_or_default(), time: format!("{decided_at:.3}") };
        let deadline = super::deadline(decided_at, self.host.gate.expiry() / 2);
        let mut changes = self.noticed.subscribe();
        while let Err(error) = self.write_answer(routing, &answer).await {
            let failure = format!("the answer {id} is not in its plan: {error}");
            if deadline < Instant::now() {
                self.host.warnings.clear(id);
                return Ok(Err(failure));
            }
            self.host.warnings.set(id, [failure]);
            // Either way it is time to try again.
            timeout(10 * RETRY, changes.changed()).await.ok();
        }
        self.host.warnings.clear(id);
        self.remember_answer(routing, &answer).await?;
        Ok(Ok(()))
    }
}
