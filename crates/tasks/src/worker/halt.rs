//! How a task fails, stops, and is cleaned up after.

use towline_agents::task_queue;
use towline_base::{Error, Paging};
use towline_gate::State;
use towline_identity::Caller;
use towline_notify::Notice;

use super::{Effects, Next, Worker};
use crate::record::{Halt, Phase};
use crate::{TaskReason, TaskState};

impl Worker {
    pub(super) fn fail(&mut self, reason: TaskReason, cause: String) -> Next {
        self.begin_halt(Halt::new(TaskState::Failed, reason, cause))
    }

    pub(super) fn begin_halt(&mut self, halt: Halt) -> Next {
        self.give_up_merge(halt.error.as_deref().unwrap_or("it was discarded"));
        self.record.progress.phase = Phase::Halting(halt);
        Next::Again
    }

    /// The task gets its new state only once it has no process left.
    pub(super) async fn halt(&mut self, halt: Halt) -> Result<Next, Error> {
        self.admission = None;
        self.cancel_command().await?;
        let why = match halt.reason {
            Some(TaskReason::Budget) => "its task's budget was used up".into(),
            _ => halt.error.clone().unwrap_or("its task was discarded".into()),
        };
        self.close_agent(why).await?;
        self.note_last_tree().await;

        let queue = self.tasks.host.store.queue(&task_queue(self.id())).await?;
        let progress = &mut self.record.progress;
        progress.left_until = queue.newest;
        progress.interrupted_by = None;
        progress.resumes_check = false;
        progress.merge = None;
        progress.phase = if halt.state.is_final() { Phase::Closing } else { Phase::Idle };

        let task = &mut self.record.task;
        halt.apply_to(task);
        let notice = match halt.reason {
            // The node that retired this one has told people.
            Some(TaskReason::Lost) => None,
            Some(TaskReason::Budget) => Some(Notice::TaskOverBudget(task.subject())),
            _ if halt.state == TaskState::Failed => Some(Notice::TaskFailed(task.subject())),
            _ => None,
        };
        self.save(Effects { notice, ..Effects::default() }).await?;
        Ok(Next::Again)
    }

    /// The task's figures show what its agent has left. A review says so if the files can't be read.
    async fn note_last_tree(&mut self) {
        let progress = &self.record.progress;
        if progress.has_checkout
            && progress.update.is_none()
            && let Err(error) = self.take_tree().await
        {
            tracing::warn!(task = self.id().as_str(), %error, "could not read a task's files");
        }
    }

    /// Gives up all that a merged or discarded task still waits for, keeps its work in a ref, and removes its checkout.
    pub(super) async fn close(&mut self) -> Result<Next, Error> {
        let host = &self.tasks.host;
        host.messages.discard_all_of(self.id(), Caller::DAEMON).await?;
        let (pending, _) = host.gate.approvals(Some(State::Pending), Some(self.id()), None, Paging::MOST).await?;
        for approval in pending {
            host.gate.withdraw(&approval.id).await?;
        }

        let closing = self.checkout.close(&self.record.task.base_commit).await;
        let task = &mut self.record.task;
        match closing {
            Ok(kept) => {
                task.folder = None;
                task.kept_ref = kept.map(|_| self.checkout.ref_name());
                if task.reason.is_none() {
                    task.error = None;
                }
            }
            Err(error) => {
                let id = &task.id;
                task.error = Some(format!("its checkout is kept: {error}. \"towline task discard {id}\" tries again"));
            }
        }
        self.record.progress.phase = Phase::Idle;
        Ok(Next::Again)
    }
}
