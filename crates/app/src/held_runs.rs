//! Runs that wait for a person. One that is approved starts exactly as it was approved, as soon as there is room for it.

use std::sync::Arc;
use std::time::Duration;

use towline_gate::retry::{backoff, persist};
use towline_gate::{Approval, Use, UseTicket};
use towline_runs::{NotReleased, Place, Plan, Reason, Run, RunRequest, Waiting};
use towline_wire::Object;

use crate::{App, Error};

/// The longest pause before a run that met a shortage is tried again.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// How the wait of a held run ends.
enum Verdict {
    Start(Box<UseTicket>, Place),
    Cancel,
    Fail(Reason, String),
    /// The daemon is shutting down, and the next one goes on waiting.
    Leave,
}

/// The request that a run's approval stands for. `arguments` is raw JSON.
pub(crate) fn approved_request(runner: &str, arguments: &str) -> Result<RunRequest, Error> {
    let request: RunRequest = towline_wire::json::read(arguments)
        .map_err(|error| Error::Invalid(format!("these are not a run's arguments: {error}")))?;
    Ok(RunRequest { runner: Some(runner.into()), ..request })
}

impl App {
    /// Starts or ends a waiting run once its approval is decided.
    pub(crate) fn await_approval(self: &Arc<Self>, waiting: Waiting) {
        let app = self.clone();
        self.uses.spawn(async move { app.see_through(waiting).await });
    }

    async fn see_through(&self, mut waiting: Waiting) {
        let id = waiting.handle.run().approval_id.unwrap_or_default();
        let mut pause = Duration::ZERO;
        for shortages in 0.. {
            let (ticket, place) =
                match persist("act on a run's approval", &id, || self.verdict(&id, &waiting, pause)).await {
                    Verdict::Start(ticket, place) => (*ticket, place),
                    Verdict::Cancel => return self.runs.turn_away(waiting, None).await,
                    Verdict::Fail(reason, why) => return self.runs.turn_away(waiting, Some((reason, why))).await,
                    Verdict::Leave => return,
                };
            let released = match self.approved_plan(&waiting.handle.run(), &ticket.approval, place) {
                Ok(plan) => self.runs.release(ticket.permit(), waiting, &ticket.caller, plan).await,
                Err(error) => Err(NotReleased { waiting, error }),
            };
            let Err(failure) = released else { return self.gate.end_use(ticket, Use::Finished, None, None).await };
            let why = failure.error.to_string();
            if !failure.error.may_pass() {
                self.runs.turn_away(failure.waiting, Some((Reason::Spawn, why.clone()))).await;
                return self.gate.end_use(ticket, Use::Finished, None, Some(why)).await;
            }
            self.gate.end_use(ticket, Use::Unused, None, Some(why)).await;
            waiting = failure.waiting;
            pause = backoff(shortages, LONGEST_PAUSE);
        }
    }

    /// Waits for the decision, for `pause`, and for a place. The approval is used only then, so a wait costs it nothing.
    async fn verdict(&self, id: &str, run: &Waiting, pause: Duration) -> Result<Verdict, Error> {
        let making_room = async {
            self.gate.decided(id).await?;
            tokio::time::sleep(pause).await;
            self.runs.reserve().await
        };
        let place = tokio::select! {
            biased;
            () = run.cancelled() => {
                self.gate.withdraw(id).await?;
                self.gate.close(id).await?;
                return Ok(Verdict::Cancel);
            }
            () = self.draining.cancelled() => return Ok(Verdict::Leave),
            settled = self.gate.settled(id) => settled.map(|_| None)?,
            place = making_room => Some(place?),
        };
        if let Some(place) = place
            && let Some(ticket) = self.gate.begin_use(id).await?
        {
            return Ok(Verdict::Start(Box::new(ticket), place));
        }
        let approval = self.gate.approval(id).await?;
        self.gate.close(id).await?;
        Ok(match approval.r#use {
            Use::Unused => Verdict::Fail(Reason::Denied, approval.refusal()),
            _ => Verdict::Fail(Reason::Lost, "the daemon stopped just as it was to start".into()),
        })
    }

    /// The plan for a waiting run, which must still be the one that was approved.
    fn approved_plan(&self, run: &Run, approval: &Approval, place: Place) -> Result<Plan, Error> {
        let request = approved_request(&run.runner, approval.effective_arguments())?;
        let approved_folder = request.cwd.clone();
        let mut plan =
            self.runs.plan(RunRequest { timeout: run.timeout, silence_timeout: run.silence_timeout, ..request })?;
        let folder = Object::or_empty(&plan.arguments).string("cwd").map(String::from);
        if folder != approved_folder {
            return Err(Error::Conflict(format!(
                "it was approved for the folder {:.300}, but would now run in {:.300}; nothing ran, so ask again",
                approved_folder.as_deref().unwrap_or("of a remote runner"),
                folder.as_deref().unwrap_or("that of a remote runner"),
            )));
        }
        plan.place = Some(place);
        Ok(plan)
    }
}
