//! Durable approvals. An approval is a row, not a connection. It is committed before anyone is told, and each change is
//! conditional on the version that was read, so of two changes at once one wins and the other starts again.
//!
//! ```text
//! pending ──> approved, modified ──> use: started ──> finished
//!    │               │                      └───────> unknown, after a crash
//!    └──> rejected, withdrawn, expired <────┘ (while it is unused)
//! ```
//!
//! An approval is *open* until its caller has had the outcome. A repeat of the request joins an open one, and is otherwise
//! a new request.

mod approval;
mod ask;
mod change;
mod cover;
mod decide;
mod delivery;
mod expiry;
mod grants;
mod question;
mod record;
mod secrets;

use towline_base::{ApprovalId, Error, Paged, TaskId, only_one};
use towline_identity::Caller;
use towline_store::ApprovalRow;

pub use self::approval::{Approval, Choice, State, Use};
pub use self::ask::{Admission, Ask};
pub(crate) use self::change::{Effects, Watchers};
pub(crate) use self::cover::{Cover, HeldPart, covers};
pub use self::decide::{Decision, Verdict};
pub use self::delivery::{Delivery, Outcome};
pub use self::grants::Grant;
pub use self::question::{Answers, Input as QuestionInput, Question, question_offering};
pub(crate) use self::record::Record;
use crate::Gate;

fn read_all(rows: Vec<ApprovalRow>) -> Result<Vec<Approval>, Error> {
    rows.into_iter().map(|row| Ok(Record::read(row)?.approval)).collect()
}

impl Gate {
    /// Finds the approval whose id starts with `prefix`.
    pub async fn approval(&self, prefix: &str) -> Result<Approval, Error> {
        Ok(self.record(prefix).await?.approval)
    }

    /// Lists approvals, newest first.
    pub async fn approvals(
        &self,
        state: Option<State>,
        task: Option<&TaskId>,
        before: Option<i64>,
        limit: usize,
    ) -> Result<Paged<Approval>, Error> {
        let task = task.map(TaskId::as_str);
        let (rows, next) = self.store.list_approvals(state.map(State::as_str), task, before, limit).await?;
        Ok((read_all(rows)?, next))
    }

    pub async fn pending_of(&self, caller: &Caller) -> Result<Vec<Approval>, Error> {
        read_all(self.store.pending_approvals_of(&caller.id).await?)
    }

    pub async fn pending_count(&self) -> Result<i64, Error> {
        Ok(self.store.count_pending_approvals().await?)
    }

    /// Waits until the approval is no longer pending.
    pub async fn decided(&self, id: &ApprovalId) -> Result<Approval, Error> {
        Ok(self.until(id, Record::is_decided).await?.approval)
    }

    /// Waits until the approval has been refused, or its use has ended.
    pub async fn over(&self, id: &ApprovalId) -> Result<Approval, Error> {
        Ok(self.until(id, Record::is_over).await?.approval)
    }

    pub(crate) async fn record(&self, prefix: &str) -> Result<Record, Error> {
        let found = self.store.find_approvals(prefix).await?;
        Ok(Record::read(only_one(found, "approval", prefix, "approvals --all")?)?)
    }
}
