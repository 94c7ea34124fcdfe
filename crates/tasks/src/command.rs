//! Runs a task's set-up command or its check, beside the task's worker. Doing that again after a restart finds the same
//! approval and the same run.

use std::sync::Arc;

use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;
use towline_base::{ApprovalId, Denial, Error};
use towline_gate::{Act, Acted, Action, Admission, Approval, Ask, Attempt, Door, Interruption, Permit, Use};
use towline_identity::{Caller, agent_of};
use towline_runs::{DEFAULT_RUNNER, Handle, Runs, Slot, TaskShell, shutting_down};

use crate::Tasks;
use crate::record::PlannedRun;

/// The worker's handle on a command.
pub(crate) struct RunningCommand {
    /// This holds the approval that it waits for, while it does.
    approval: watch::Receiver<Option<ApprovalId>>,
    cancelled: CancellationToken,
    ending: oneshot::Receiver<Result<Handle, Error>>,
    ended: Option<Result<Handle, Error>>,
}

/// All that is needed to run a command.
pub(crate) struct Launch {
    pub(crate) tasks: Arc<Tasks>,
    pub(crate) planned: PlannedRun,
    pub(crate) shell: TaskShell,
    /// This is who started the task, and how.
    pub(crate) caller: Caller,
    pub(crate) door: Door,
}

impl RunningCommand {
    /// One that `is_cancelled` from the start only ends what an earlier daemon had begun.
    pub(crate) fn start(launch: Launch, is_cancelled: bool) -> Self {
        let (asking, approval) = watch::channel(None);
        let (end, ending) = oneshot::channel();
        let cancelled = CancellationToken::new();
        if is_cancelled {
            cancelled.cancel();
        }
        let token = cancelled.clone();
        launch.tasks.clone().spawn(async move {
            // The worker is gone only when the daemon stops.
            end.send(launch.run(&asking, &token).await).ok();
        });
        Self { approval, cancelled, ending, ended: None }
    }

    pub(crate) fn approval(&self) -> Option<ApprovalId> {
        self.approval.borrow().clone()
    }

    /// Returns its run once that has ended, or else why there is none.
    pub(crate) fn take_end(&mut self) -> Option<Result<Handle, Error>> {
        self.ended.take()
    }

    /// Waits until it has ended, or has begun or ceased to wait for a person. This is safe to cancel.
    pub(crate) async fn changed(&mut self) {
        if self.ended.is_some() {
            return;
        }
        tokio::select! {
            biased;
            ended = &mut self.ending => self.ended = Some(ended.unwrap_or_else(|_| Err(shutting_down()))),
            Ok(()) = self.approval.changed() => {}
        }
    }

    /// Withdraws its approval, or ends its run.
    pub(crate) async fn cancel(mut self) -> Result<(), Error> {
        self.cancelled.cancel();
        loop {
            match self.take_end() {
                Some(Err(error)) if error.may_pass() => return Err(error),
                Some(_) => return Ok(()),
                None => self.changed().await,
            }
        }
    }
}

impl Launch {
    async fn run(
        &self,
        asking: &watch::Sender<Option<ApprovalId>>,
        cancelled: &CancellationToken,
    ) -> Result<Handle, Error> {
        let handle = match self.tasks.host.runs.find(&self.planned.id, None).await {
            Err(Error::NotFound(_)) if self.planned.is_named => self.start_through_gate(asking, cancelled).await?,
            Err(Error::NotFound(_)) => {
                let slot = self.reserve(cancelled).await?;
                let spec = self.shell.spec(&self.planned.command);
                self.tasks.host.runs.start_own(&Caller::daemon(), spec, Some(slot)).await?
            }
            found => found?,
        };
        if cancelled.run_until_cancelled(handle.ended()).await.is_none() {
            handle.abandon().await;
        }
        handle.ended().await?;
        Ok(handle)
    }

    async fn reserve(&self, cancelled: &CancellationToken) -> Result<Slot, Error> {
        let slot = cancelled.run_until_cancelled(self.tasks.host.runs.reserve()).await;
        slot.unwrap_or_else(|| Err(Error::Conflict("it was cancelled".into())))
    }

    async fn start_through_gate(
        &self,
        asking: &watch::Sender<Option<ApprovalId>>,
        cancelled: &CancellationToken,
    ) -> Result<Handle, Error> {
        let host = &self.tasks.host;
        let action = Action::Run { runner: DEFAULT_RUNNER.into() };
        let arguments = self.shell.spec(&self.planned.command).arguments();
        let attempt = Attempt::new(&self.caller, &action, &arguments);
        let ask = Ask { dedup_key: self.planned.id.to_string(), ..Ask::new(attempt, self.door) };
        let id = if let Some((approval, _)) = host.gate.find(&ask).await? {
            approval.id
        } else {
            let slot = self.reserve(cancelled).await?;
            // An agent's key ends with each of its processes.
            if agent_of(&self.caller.name).is_none() && !host.gate.keys.is_live(&self.caller) {
                return Err(Denial::Refused(format!(
                    "the key {}, which named it, is no longer valid",
                    self.caller.name
                ))
                .into());
            }
            match host.gate.admit(ask).await? {
                Admission::Allowed(permit) => return host.runs.start_in_task(permit, &self.shell, slot).await,
                Admission::Held(approval) => approval.id,
            }
        };

        asking.send_replace(Some(id.clone()));
        let mut held = HeldCommand { runs: &host.runs, shell: &self.shell, slot: None };
        let interruption = async {
            cancelled.cancelled().await;
            Interruption::Withdraw
        };
        let approval = host.gate.hold(&id, &mut held, interruption).await?.ok_or_else(shutting_down)?;
        asking.send_replace(None);
        if approval.r#use == Use::Unused {
            return Err(Denial::Refused(approval.refusal()).into());
        }
        match (host.runs.find(&self.planned.id, None).await, approval.error) {
            (Err(Error::NotFound(_)), Some(error)) => Err(Error::Conflict(error)),
            (found, _) => found,
        }
    }
}

struct HeldCommand<'a> {
    runs: &'a Arc<Runs>,
    shell: &'a TaskShell,
    slot: Option<Slot>,
}

impl Act for HeldCommand<'_> {
    async fn prepare(&mut self, _: &Approval) -> Result<(), Error> {
        self.slot = Some(self.runs.reserve().await?);
        Ok(())
    }

    async fn act(&mut self, permit: Permit<'_>, _: &Approval) -> Acted {
        let Some(slot) = self.slot.take() else { return Acted::TryAgain { error: "it has no slot".into() } };
        match self.runs.start_in_task(permit, self.shell, slot).await {
            Err(error) if error.may_pass() => Acted::TryAgain { error: error.to_string() },
            started => Acted::of(started),
        }
    }
}
