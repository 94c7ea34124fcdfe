//! Runs that wait for a person. Such a run has a row and viewers, but no folder or process until it is approved. It then
//! starts exactly as it was approved, as soon as there is a slot for it.

use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;
use tokio::sync::watch;
use towline_base::retry::{Backoff, persist};
use towline_base::{ApprovalId, Error};
use towline_gate::{Act, Acted, Action, Approval, Gate, Kind, Permit, Use};
use towline_identity::Caller;

use crate::live::View;
use crate::start::instruct;
use crate::{CancelOnDrop, Handle, Reason, Run, RunOptions, RunRequest, RunSpec, Runs, Slot, State};

/// A run that is known as live and has no keeper that anyone follows. Whoever has this must start it or end it.
#[must_use]
pub struct Waiting {
    pub handle: Handle,
    pub(crate) view: watch::Sender<View>,
}

struct HeldRun {
    runs: Arc<Runs>,
    /// This is taken when the run starts or ends.
    waiting: Option<Waiting>,
    slot: Option<Slot>,
}

impl Runs {
    /// Records a run that waits for an approval.
    pub async fn record_waiting(
        self: &Arc<Self>,
        caller: &Caller,
        spec: &RunSpec,
        approval: ApprovalId,
    ) -> Result<Waiting, Error> {
        let run = Run { state: State::Waiting, approval_id: Some(approval), ..spec.to_run(caller, self) };
        self.store.create_run(&run.record(&caller.id, 0), &self.node, run.audit(caller, "run.hold")).await?;
        Ok(self.register(run, &caller.id))
    }

    /// Starts or ends a waiting run once its approval is decided.
    pub fn await_approval(self: &Arc<Self>, gate: &Arc<Gate>, waiting: Waiting) {
        let approval = waiting.handle.run().approval_id.unwrap_or_default();
        let cancelled = waiting.handle.unwanted.clone();
        gate.hold_in_background(
            approval,
            HeldRun { runs: self.clone(), waiting: Some(waiting), slot: None },
            cancelled,
        );
    }
}

impl HeldRun {
    async fn start(&mut self, permit: &Permit<'_>) -> Result<(), Error> {
        let (Some(waiting), Some(slot)) = (&self.waiting, self.slot.take()) else {
            return Err(Error::Conflict("it has ended".into()));
        };
        let held = waiting.handle.run();
        let options = RunOptions {
            timeout: held.timeout.map(Duration::from_secs_f64),
            silence: held.silence_timeout.map(Duration::from_secs_f64),
            tied: held.tied,
        };
        let runs = &self.runs;
        let caller = permit.caller();
        let spec = RunSpec { id: held.id, ..runs.permitted(permit, options)? };
        let run = Run { created_at: held.created_at, approval_id: held.approval_id, ..spec.to_run(caller, runs) };
        let order = spec.into_order(runs);
        let launch = runs.launch(&order)?;
        let audit = run.audit(caller, "run.start");
        if !runs.store.update_run(&run.record(&caller.id, 0), &runs.node, Some(audit)).await? {
            return Err(Error::Conflict("it has ended, or belongs to another daemon".into()));
        }

        let Some(waiting) = self.waiting.take() else { return Ok(()) };
        let handle = waiting.handle.clone();
        waiting.view.send_replace(View::new(run));
        runs.track(waiting, instruct(launch, &order).await, Some(slot.0));
        if handle.unwanted.is_cancelled() {
            // It was cancelled while it was being started.
            drop(CancelOnDrop::new(handle));
        }
        Ok(())
    }

    /// Ends the run if it has not started: as failed, or with no reason as cancelled.
    async fn end(&mut self, failure: Option<(Reason, String)>) {
        let Some(waiting) = self.waiting.take() else { return };
        let state = if failure.is_some() { State::Failed } else { State::Cancelled };
        let (reason, error) = failure.unzip();
        let run = Run { state, reason, error, finished_at: Some(jiff::Timestamp::now()), ..waiting.handle.run() };
        persist("record a run's state", &run.id, || self.runs.commit(&run, waiting.handle.caller_id(), 0)).await;
        self.runs.live.lock().remove(&run.id);
        waiting.view.send_modify(|view| view.run = run);
    }
}

impl Act for HeldRun {
    const BACKOFF: Backoff = Backoff::up_to(Duration::from_secs(60));

    async fn prepare(&mut self, _: &Approval) -> Result<(), Error> {
        if self.slot.is_none() {
            self.slot = Some(self.runs.reserve().await?);
        }
        Ok(())
    }

    async fn act(&mut self, permit: Permit<'_>, _: &Approval) -> Acted {
        match self.start(&permit).await {
            Ok(()) => Acted::DONE,
            Err(error) if error.may_pass() => Acted::TryAgain { error: error.to_string() },
            Err(error) => {
                self.end(Some((Reason::Spawn, error.to_string()))).await;
                Acted::failed(error)
            }
        }
    }

    async fn conclude(&mut self, approval: &Approval) -> Result<(), Error> {
        self.slot = None;
        let is_cancelled = self.waiting.as_ref().is_some_and(|waiting| waiting.handle.unwanted.is_cancelled());
        let failure = match approval.r#use {
            _ if is_cancelled => None,
            Use::Unused => Some((Reason::Denied, approval.refusal())),
            _ => Some((Reason::Lost, "the daemon stopped just as it was to start".into())),
        };
        self.end(failure).await;
        Ok(())
    }
}

impl Kind for Runs {
    /// The stored arguments get the real path of the folder, so that the deny rules see what will run.
    fn check_edit(&self, approval: &Approval, edited: Box<RawValue>) -> Result<Box<RawValue>, Error> {
        let Action::Run { runner } = &approval.action else { return Ok(edited) };
        let spec = self.check(RunRequest::from_arguments(runner, edited.get())?)?;
        let checked = RawValue::from_string(spec.arguments()).map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(approval.unmask(&checked))
    }
}
