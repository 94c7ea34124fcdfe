//! Takes up the approvals that another daemon left: an earlier one on this node, or one on a node that was retired.

use std::sync::Arc;

use towline_base::{ApprovalId, Error};

use super::{Acted, AfterCrash, Kind};
use crate::approvals::Record;
use crate::{Action, Gate, Use};

/// The approvals that a daemon was acting on when it stopped.
#[must_use]
pub struct Interrupted(Vec<ApprovalId>);

impl Gate {
    /// Finds the uses that are under way, of all this node's approvals or only `among` these. A starting daemon calls this
    /// before it can have begun one itself.
    pub async fn find_interrupted(&self, among: Option<&[ApprovalId]>) -> Result<Interrupted, Error> {
        let mut interrupted = Vec::new();
        for id in self.unsettled().await? {
            if among.is_none_or(|ids| ids.contains(&id))
                && self.unless_gone(&id).await?.is_some_and(|record| record.approval.r#use == Use::Started)
            {
                interrupted.push(id);
            }
        }
        Ok(Interrupted(interrupted))
    }

    /// Ends each interrupted use in the way that its kind says.
    pub async fn recover(
        self: &Arc<Self>,
        Interrupted(ids): Interrupted,
        kind_of: impl Fn(&Action) -> Arc<dyn Kind>,
    ) -> Result<(), Error> {
        for id in ids {
            let Some(Record { approval, .. }) = self.unless_gone(&id).await? else { continue };
            let acted = match kind_of(&approval.action).after_crash(&approval) {
                AfterCrash::Done => Acted::DONE,
                AfterCrash::Unknown => Acted::Unknown { error: "the daemon stopped while it was running".into() },
                AfterCrash::Follow(outcome) => {
                    let gate = self.clone();
                    self.shutdown.spawn_awaited(async move {
                        gate.end_use(&id, &outcome.await).await;
                    });
                    continue;
                }
            };
            self.change(&id, |record| Ok(self.end(record, &acted))).await?;
        }
        Ok(())
    }

    /// Has each kind go on holding its unused approvals that have a job. A repeat changes nothing.
    pub async fn resume_jobs(&self, kind_of: impl Fn(&Action) -> Arc<dyn Kind>) -> Result<(), Error> {
        for id in self.unsettled().await? {
            let Some(record) = self.unless_gone(&id).await? else { continue };
            if record.is_unused()
                && let Some(job) = &record.private.job
                && let Err(error) = kind_of(&record.approval.action).resume(&record.approval, job)
            {
                tracing::error!(approval = id.as_str(), %error, "could not resume an approval, which will expire");
            }
        }
        Ok(())
    }

    /// The approvals that this node is not done with. They are read one at a time, since their arguments may be large.
    async fn unsettled(&self) -> Result<Vec<ApprovalId>, Error> {
        Ok(self.store.unsettled_approvals(&self.node).await?.into_iter().map(ApprovalId::new).collect())
    }

    async fn unless_gone(&self, id: &ApprovalId) -> Result<Option<Record>, Error> {
        Ok(self.store.find_approvals(id).await?.pop().map(Record::read).transpose()?)
    }
}
