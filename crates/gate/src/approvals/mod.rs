//! Durable approvals. An approval is a row, not a connection: it is committed before anyone is told, and each change is
//! conditional on the version that was read, so of two at once one wins and the other starts again.
//!
//! ```text
//! pending ──> approved, modified ──> use: started ──> finished
//!    │               │                      └───────> unknown, after a crash
//!    └──> rejected, withdrawn, expired <────┘ (while it is unused)
//! ```
//!
//! An approval is *open* until its caller has had the outcome. A repeat of the call joins an open one, and otherwise is
//! a new request.

mod ask;
mod decide;
mod delivery;
mod grants;
mod record;
mod secrets;
mod using;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, watch};
use towline_store::{APPROVAL_EVENT, Alongside, AuditEntry, Feed, Follower, GrantRecord, Paged};

pub use self::ask::{Ask, Outcome};
pub use self::decide::{Decision, Verdict};
pub use self::delivery::Delivery;
pub use self::grants::Grant;
use self::record::Record;
pub use self::record::{Approval, Choice, State, Use};
pub use self::using::{Settled, UseTicket};
use crate::{Error, Gate};

/// What this daemon knows beyond the rows.
#[derive(Default)]
pub(crate) struct Waiting {
    watchers: Mutex<HashMap<String, watch::Sender<()>>>,
    rescheduled: Notify,
}

/// Wakes when an approval changes.
struct Watcher<'a> {
    waiting: &'a Waiting,
    id: &'a str,
    changes: watch::Receiver<()>,
}

impl Drop for Watcher<'_> {
    fn drop(&mut self) {
        let mut watchers = self.waiting.watchers.lock();
        if watchers.get(self.id).is_some_and(|sender| sender.receiver_count() == 1) {
            watchers.remove(self.id);
        }
    }
}

/// What a change adds to its transaction.
#[derive(Default)]
struct Effects {
    /// The actor, the action and the detail.
    audit: Option<(String, &'static str, Value)>,
    grant: Option<GrantRecord>,
    /// The event to tell people of.
    notify: Option<&'static str>,
}

impl Effects {
    fn audited(actor: &str, action: &'static str, detail: Value) -> Option<Self> {
        Some(Self { audit: Some((actor.to_owned(), action, detail)), ..Self::default() })
    }
}

impl Gate {
    /// The approval whose id starts with `prefix`.
    pub async fn approval(&self, prefix: &str) -> Result<Approval, Error> {
        Ok(self.record(prefix).await?.approval)
    }

    /// Newest first, with the position of the next page if there is one.
    pub async fn approvals(
        &self,
        state: Option<State>,
        before: Option<i64>,
        limit: usize,
    ) -> Result<Paged<Approval>, Error> {
        let (rows, next) = self.store.list_approvals(state.map(State::as_str), before, limit).await?;
        Ok((rows.into_iter().map(|row| Record::read(row).map(|it| it.approval)).collect::<Result<_, _>>()?, next))
    }

    pub async fn pending_of(&self, caller: &crate::Caller) -> Result<Vec<Approval>, Error> {
        let rows = self.store.pending_approvals_of(&caller.id).await?;
        Ok(rows.into_iter().map(|row| Record::read(row).map(|record| record.approval)).collect::<Result<_, _>>()?)
    }

    pub async fn pending_count(&self) -> Result<i64, Error> {
        Ok(self.store.count_pending_approvals().await?)
    }

    async fn record(&self, prefix: &str) -> Result<Record, Error> {
        let found = self.store.find_approvals(prefix).await?;
        Ok(Record::read(crate::only_one(found, "approval", prefix, "approvals --all")?)?)
    }

    /// Waits until the approval is as `reached` wants it. `id` is whole.
    async fn until(&self, id: &str, reached: impl Fn(&Record) -> bool) -> Result<Record, Error> {
        let changes = self.approvals.watchers.lock().entry(id.to_owned()).or_default().subscribe();
        let mut watcher = Watcher { waiting: &self.approvals, id, changes };
        loop {
            let record = self.record(id).await?;
            if reached(&record) {
                return Ok(record);
            }
            // Its arguments may be large, and the wait long.
            drop(record);
            // The sender lives as long as any watcher.
            watcher.changes.changed().await.ok();
        }
    }

    /// Applies `step` to the approval and commits the result. `step` returns `None` to leave it as it is, and runs again
    /// if someone else changed it meanwhile. Returns the approval, and whether it was changed.
    async fn change(
        &self,
        id: &str,
        mut step: impl FnMut(&mut Record) -> Result<Option<Effects>, Error>,
    ) -> Result<(Record, bool), Error> {
        loop {
            let mut record = self.record(id).await?;
            let (was_unused, had_job) = (record.is_unused(), record.private.job.is_some());
            let Some(Effects { audit, grant, notify }) = step(&mut record)? else { return Ok((record, false)) };
            // It belongs to the node that uses it or waits to, which must pick that up after a crash.
            let takes_on = record.approval.r#use == Use::Started || record.private.job.is_some() != had_job;
            let owner = (was_unused && takes_on).then_some(&self.node);
            let id = &record.approval.id;
            let audit = audit.as_ref().map(|(actor, action, detail)| AuditEntry {
                actor,
                action,
                subject: id,
                detail: detail.clone(),
            });
            let notifier = self.notifier.load_full();
            let alongside =
                Alongside { audit, grant, notify: notify.map(|event| notifier.about(event, &record.approval)) };
            if self.store.update_approval(&record.stored(), &record.row, owner, alongside).await? {
                self.changed(id, notify.is_some());
                return Ok((record, true));
            }
        }
    }

    fn changed(&self, id: &str, notified: bool) {
        self.approvals.watchers.lock().get(id).inspect(|watchers| watchers.send_replace(()));
        self.approvals.rescheduled.notify_one();
        if notified {
            self.notifier.load().wake();
        }
    }

    /// Wakes whatever waits here for an approval that another node has changed.
    pub(crate) async fn follow_approvals(&self, mut events: Follower) {
        loop {
            match events.next().await {
                Ok(Feed::Event(event)) if event.kind == APPROVAL_EVENT => {
                    self.changed(&towline_wire::Object::or_empty(&event.data).string("id").unwrap_or_default(), true);
                }
                Ok(Feed::Event(_)) => {}
                Ok(Feed::Reset(_)) => self.approvals.watchers.lock().values().for_each(|it| it.send_replace(())),
                Err(error) => {
                    tracing::warn!(%error, "could not follow the approvals; trying again");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    /// When something that begins now expires.
    fn deadline(&self) -> Timestamp {
        Timestamp::now().saturating_add(self.settings.load().expire).unwrap_or(Timestamp::MAX)
    }

    /// Expires what nobody decided or used in time, and forgets the results that nobody came back for.
    pub(crate) async fn expire(self: Arc<Self>) {
        const RETRY: Duration = Duration::from_secs(5);
        // The wall clock may jump, as it does when a laptop wakes.
        const LONGEST: Duration = Duration::from_secs(60);
        loop {
            let pause = self.expire_due().await.unwrap_or_else(|error| {
                tracing::error!(%error, "could not expire approvals");
                RETRY
            });
            if tokio::time::timeout(pause.min(LONGEST), self.approvals.rescheduled.notified()).await.is_ok() {
                // Many changes in a row need one look.
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }

    /// Returns the time until the next is due.
    async fn expire_due(&self) -> Result<Duration, Error> {
        let now = Timestamp::now().as_millisecond();
        let (due, next) = self.store.due_approvals(now).await?;
        let pause = if due.is_empty() {
            next.map_or(Duration::MAX, |next| Duration::from_millis((next - now).cast_unsigned()))
        } else {
            Duration::ZERO
        };
        for id in due {
            self.change(&id, |record| Ok(record.lapse(self.deadline()))).await?;
        }
        Ok(pause)
    }
}
