//! Runs that wait for a person. Such a run has a row and viewers, but no folder or process until it is released.

use std::sync::Arc;

use tokio::sync::watch;
use towline_gate::retry::persist;
use towline_gate::{Caller, Permit};

use crate::live::View;
use crate::{Error, Handle, Plan, Reason, Run, Runs, State};

/// The duty to release or end a waiting run.
#[must_use]
pub struct Waiting {
    pub handle: Handle,
    pub(crate) view: watch::Sender<View>,
}

/// A run that still waits, with why it could not start.
pub struct NotReleased {
    pub waiting: Waiting,
    pub error: Error,
}

impl Waiting {
    /// Resolves when someone has cancelled the run.
    pub async fn cancelled(&self) {
        self.handle.unwanted.cancelled().await;
    }
}

impl Runs {
    /// Records a run that waits for the approval `approval_id`.
    pub async fn hold(self: &Arc<Self>, caller: &Caller, plan: Plan, approval_id: &str) -> Result<Waiting, Error> {
        let run =
            Run { state: State::Waiting, approval_id: Some(approval_id.into()), ..plan.into_parts(caller, self).0 };
        self.store.create_run(&run.record(&caller.id, 0), &self.node, run.audit(caller, "run.hold")).await?;
        Ok(self.register(run, &caller.id))
    }

    /// Starts a waiting run with the plan that was approved.
    pub async fn release(
        self: &Arc<Self>,
        _: Permit,
        waiting: Waiting,
        caller: &Caller,
        mut plan: Plan,
    ) -> Result<(), NotReleased> {
        let place = plan.place.take();
        let held = waiting.handle.run();
        (plan.id, plan.tied) = (held.id.clone(), held.tied);
        let (run, order) = plan.into_parts(caller, self);
        let run = Run { created_at: held.created_at, approval_id: held.approval_id, ..run };
        let launching = async {
            let (room, launch) = self.launch(&order, place)?;
            if !self
                .store
                .update_run(&run.record(&caller.id, 0), &self.node, Some(run.audit(caller, "run.start")))
                .await?
            {
                return Err(Error::Conflict("it has ended, or belongs to another daemon".into()));
            }
            Ok::<_, Error>((room, launch))
        };
        match launching.await {
            Ok((room, launch)) => {
                waiting.view.send_replace(View::new(run));
                let unwanted = waiting.handle.unwanted.is_cancelled().then(|| waiting.handle.clone());
                self.track(waiting, crate::instruct(launch, &order).await, Some(room));
                // It was cancelled while it was being released.
                drop(unwanted.map(crate::Tie::new));
                Ok(())
            }
            Err(error) => Err(NotReleased { waiting, error }),
        }
    }

    /// Ends a waiting run that will not start: as failed, or with no reason as cancelled.
    pub async fn turn_away(&self, waiting: Waiting, failure: Option<(Reason, String)>) {
        let state = if failure.is_some() { State::Failed } else { State::Cancelled };
        let (reason, error) = failure.unzip();
        let run = Run { state, reason, error, finished_at: Some(jiff::Timestamp::now()), ..waiting.handle.run() };
        persist("record a run's state", &run.id, || self.commit(&run, waiting.handle.caller_id(), 0)).await;
        self.live.lock().remove(&run.id);
        waiting.view.send_modify(|view| view.run = run);
    }
}
