//! The one routine that holds an action: it waits for the decision, begins the use, acts, ends the use, and closes.

mod kind;
mod recovery;
mod using;

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use towline_base::retry::persist;
use towline_base::{ApprovalId, Error};

pub use self::kind::{Act, Acted, AfterCrash, Kind};
pub use self::recovery::Interrupted;
use crate::approvals::Record;
use crate::{Approval, Gate, Permit};

/// Why a wait ends early. An action that has begun is never interrupted.
pub enum Interruption {
    /// Nobody waits any more. The approval stays, for a repeat of the request or for the next daemon.
    Leave,
    /// The caller no longer wants the action.
    Withdraw,
}

/// The approvals that are being held with no caller waiting.
pub(crate) type BackgroundHolds = Mutex<HashSet<ApprovalId>>;

impl Gate {
    /// Waits for the decision on an approval, and has `request` act on it if it is approved.
    ///
    /// Returns the approval as it then is, or `None` after [`Interruption::Leave`]. Dropping this future while it acts
    /// would leave the use open, so it must run in a task of its own.
    pub async fn hold<A: Act>(
        &self,
        id: &ApprovalId,
        request: &mut A,
        interruption: impl Future<Output = Interruption>,
    ) -> Result<Option<Approval>, Error> {
        let mut interruption = pin!(interruption);
        let mut pause = Duration::ZERO;
        let mut tries = 0;
        let record = loop {
            let is_ready = tokio::select! {
                biased;
                why = &mut interruption => match why {
                    Interruption::Leave => return Ok(None),
                    Interruption::Withdraw => {
                        self.withdraw(id).await?;
                        break self.until(id, Record::is_not_in_use).await?;
                    }
                },
                is_ready = self.wait_until_ready(id, request, pause) => is_ready?,
            };
            let begun = if is_ready { self.begin_use(id).await? } else { None };
            let Some(begun) = begun else {
                // It was refused, or another request is using it.
                let record = self.record(id).await?;
                if record.is_not_in_use() {
                    break record;
                }
                tokio::select! {
                    biased;
                    record = self.until(id, Record::is_not_in_use) => break record?,
                    why = &mut interruption => match why {
                        Interruption::Leave => return Ok(None),
                        Interruption::Withdraw => break self.until(id, Record::is_not_in_use).await?,
                    },
                }
            };

            let acted = request.act(Permit(begun.attempt(), Default::default()), &begun.approval).await;
            let ended = self.end_use(id, &acted).await;
            if !matches!(acted, Acted::TryAgain { .. }) {
                break ended;
            }
            pause = A::BACKOFF.pause(tries);
            tries += 1;
        };

        if record.is_over() {
            request.conclude(&record.approval).await?;
            if record.private.open && !record.approval.action.delivers_outcome() {
                self.close(id).await?;
            }
        }
        Ok(Some(record.approval))
    }

    /// Returns false if the approval can't be used, or ends before `request` is ready.
    async fn wait_until_ready(&self, id: &ApprovalId, request: &mut impl Act, pause: Duration) -> Result<bool, Error> {
        let decided = self.until(id, Record::is_decided).await?;
        if !decided.is_unused() {
            return Ok(false);
        }
        let preparing = async {
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
            request.prepare(&decided.approval).await
        };
        tokio::select! {
            biased;
            prepared = preparing => prepared.map(|()| true),
            over = self.until(id, Record::is_over) => over.map(|_| false),
        }
    }

    /// Holds an approval with no caller waiting, until it is over, `cancelled` withdraws it, or the daemon shuts down.
    /// If this daemon is doing that already, nothing changes.
    pub fn hold_in_background(
        self: &Arc<Self>,
        id: ApprovalId,
        request: impl Act + 'static,
        cancelled: CancellationToken,
    ) {
        if !self.background_holds.lock().insert(id.clone()) {
            return;
        }
        let gate = self.clone();
        self.shutdown.spawn_awaited(async move {
            let request = tokio::sync::Mutex::new(request);
            let attempt = || async {
                let interruption = async {
                    tokio::select! {
                        biased;
                        () = cancelled.cancelled() => Interruption::Withdraw,
                        () = gate.shutdown.begun() => Interruption::Leave,
                    }
                };
                gate.hold(&id, &mut *request.lock().await, interruption).await
            };
            persist("act on an approval", &id, attempt).await;
            gate.background_holds.lock().remove(&id);
        });
    }
}
