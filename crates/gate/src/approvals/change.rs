//! Committing a change to an approval, and waiting for one.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, watch};
use towline_base::{ApprovalId, Error, retry};
use towline_notify::Notice;
use towline_store::{APPROVAL_EVENT, Alongside, AuditEntry, Feed, Follower, GrantRecord};
use towline_wire::Object;

use super::{Record, Use};
use crate::Gate;

/// Who on this node is to be woken when an approval changes.
#[derive(Default)]
pub(crate) struct Watchers {
    by_approval: Mutex<HashMap<ApprovalId, watch::Sender<()>>>,
    /// Wakes the task that expires approvals, since the next deadline may have moved.
    pub(super) any: Notify,
}

struct Watcher<'a> {
    watchers: &'a Watchers,
    id: &'a ApprovalId,
    changes: watch::Receiver<()>,
}

impl Watchers {
    fn watch<'a>(&'a self, id: &'a ApprovalId) -> Watcher<'a> {
        let changes = self.by_approval.lock().entry(id.clone()).or_default().subscribe();
        Watcher { watchers: self, id, changes }
    }

    pub(super) fn wake(&self, id: &str) {
        if let Some(sender) = self.by_approval.lock().get(id) {
            sender.send_replace(());
        }
        self.any.notify_one();
    }

    fn wake_all(&self) {
        for sender in self.by_approval.lock().values() {
            sender.send_replace(());
        }
    }
}

impl Drop for Watcher<'_> {
    fn drop(&mut self) {
        let mut senders = self.watchers.by_approval.lock();
        if senders.get(self.id).is_some_and(|sender| sender.receiver_count() == 1) {
            senders.remove(self.id);
        }
    }
}

/// What is committed in the same transaction as a change.
#[derive(Default)]
pub(crate) struct Effects {
    audit: Option<Audit>,
    pub(crate) grants: Vec<GrantRecord>,
    pub(crate) notice: Option<Notice>,
}

struct Audit {
    actor: String,
    action: &'static str,
    detail: Value,
}

impl Effects {
    pub(crate) fn audited(actor: &str, action: &'static str, detail: Value) -> Self {
        Self { audit: Some(Audit { actor: actor.to_owned(), action, detail }), ..Self::default() }
    }
}

pub(crate) struct Change {
    /// The approval as it is afterwards.
    pub(crate) record: Record,
    pub(crate) was_made: bool,
}

impl Gate {
    /// Applies `step` to the approval and commits the result. `step` returns `None` to leave it as it is, and runs again
    /// if someone else has changed it meanwhile.
    pub(crate) async fn change(
        &self,
        id: &ApprovalId,
        mut step: impl FnMut(&mut Record) -> Result<Option<Effects>, Error>,
    ) -> Result<Change, Error> {
        loop {
            let mut record = self.record(id).await?;
            let was_unused = record.is_unused();
            let was_over = record.is_over();
            let had_job = record.private.job.is_some();
            let Some(mut effects) = step(&mut record)? else { return Ok(Change { record, was_made: false }) };

            // It belongs to the node that uses it or waits to, which must pick that up after a crash.
            let takes_it_on = record.approval.r#use == Use::Started || record.private.job.is_some() != had_job;
            let owner = (was_unused && takes_it_on).then_some(&self.node);
            if self
                .store
                .update_approval(&record.stored(), &record.row, owner, self.alongside(id, &mut effects))
                .await?
            {
                if record.is_over() && !was_over {
                    self.record_approval(&record).await;
                }
                self.announce(id, &effects);
                return Ok(Change { record, was_made: true });
            }
        }
    }

    pub(super) fn alongside<'a>(&self, id: &'a ApprovalId, effects: &'a mut Effects) -> Alongside<'a> {
        let entry = |audit: &'a Audit| AuditEntry {
            actor: &audit.actor,
            action: audit.action,
            subject: id,
            detail: audit.detail.clone(),
        };
        Alongside {
            audit: effects.audit.as_ref().map(entry),
            grants: std::mem::take(&mut effects.grants),
            notify: effects.notice.as_ref().map(|notice| self.notifier.prepare(notice)),
        }
    }

    /// Wakes whatever on this node waits for a change that has been committed.
    pub(super) fn announce(&self, id: &ApprovalId, effects: &Effects) {
        self.watchers.wake(id);
        if effects.notice.is_some() {
            self.notifier.wake();
        }
    }

    /// Waits until the approval is as `reached` wants it.
    pub(crate) async fn until(&self, id: &ApprovalId, reached: impl Fn(&Record) -> bool) -> Result<Record, Error> {
        let mut watcher = self.watchers.watch(id);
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

    /// Wakes whatever waits here for an approval that another node has changed.
    pub(crate) async fn follow_approvals(self: Arc<Self>, mut events: Follower) {
        loop {
            match events.next().await {
                Ok(Feed::Event(event)) if event.kind == APPROVAL_EVENT => {
                    self.watchers.wake(&Object::or_empty(&event.data).string("id").unwrap_or_default());
                    self.notifier.wake();
                }
                Ok(Feed::Event(_)) => {}
                Ok(Feed::Reset(_)) => self.watchers.wake_all(),
                Err(error) => {
                    tracing::warn!(%error, "could not follow the approvals; trying again");
                    tokio::time::sleep(retry::PAUSE).await;
                }
            }
        }
    }
}
