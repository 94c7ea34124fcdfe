//! What a worker does when it is given an order. An order that fails has changed nothing.

use towline_base::Error;
use towline_git::ObjectId;

use super::{Effects, Worker};
use crate::budget::Budget;
use crate::record::{Halt, Phase};
use crate::{Task, TaskReason, TaskState, from_git};

pub(crate) enum Order {
    /// Something may have changed.
    Look,
    /// If the task is ready, its files are compared with the tree that was checked.
    Refresh,
    Budget(Budget),
    /// A message has been queued.
    Messaged,
    Steer {
        steer: Steer,
        actor: String,
    },
    /// The gate has allowed these two, for this tree.
    Merge {
        tree: ObjectId,
        actor: String,
    },
    Push {
        tree: ObjectId,
        actor: String,
    },
}

#[derive(Clone, Copy)]
pub(crate) enum Steer {
    Interrupt,
    Stop,
    Reset,
    Check,
    Update,
    Discard,
}

impl Worker {
    pub(super) async fn obey(&mut self, order: Order) -> Result<(), Error> {
        let effects = match order {
            Order::Look => return Ok(()),
            Order::Refresh => return self.refresh().await,
            Order::Budget(budget) => {
                self.change_budget(budget);
                Effects::default()
            }
            Order::Messaged => {
                self.note_message();
                Effects::default()
            }
            Order::Steer { steer, actor } => Effects::audited(&actor, self.steer(steer, &actor).await?),
            Order::Merge { tree, actor } => {
                self.require_deliverable(&tree).await?;
                self.begin_merge(tree, actor).await?;
                Effects::default()
            }
            Order::Push { tree, actor } => {
                self.require_deliverable(&tree).await?;
                self.push(tree).await?;
                Effects::audited(&actor, "task.push")
            }
        };
        self.save(effects).await
    }

    /// A change to the files of a task that is ready, or to its check, voids its evidence and has them checked again.
    async fn refresh(&mut self) -> Result<(), Error> {
        if self.record.task.state != TaskState::Ready || self.record.progress.phase != Phase::Idle {
            return Ok(());
        }
        self.read_configured_commands().await?;
        let has_new_check = self.record.task.check != self.saved.task.check;
        if has_new_check || self.checkout.snapshot().await.ok() != self.record.task.tree {
            self.begin_check(false).await?;
            self.save(Effects::default()).await?;
        }
        Ok(())
    }

    async fn require_deliverable(&mut self, tree: &ObjectId) -> Result<(), Error> {
        self.refresh().await?;
        self.record.task.deliverable(Some(tree.as_str()))?;
        if self.record.progress.phase != Phase::Idle {
            return Err(Error::Conflict(format!("the files of the task {} can't be read", self.id())));
        }
        Ok(())
    }

    fn change_budget(&mut self, budget: Budget) {
        self.record.task.set_budget(budget);
        if let Some(agent) = &self.agent {
            agent.configure(self.agent_settings());
            self.record.progress.has_new_budget = true;
        }
    }

    /// The task may have failed just as the message came, and have counted it among those that it left.
    fn note_message(&mut self) {
        if !matches!(self.record.task.reason, Some(TaskReason::Stopped | TaskReason::Interrupted)) {
            self.record.progress.left_until = 0;
        }
    }

    /// Returns the action for the audit log.
    async fn steer(&mut self, steer: Steer, actor: &str) -> Result<&'static str, Error> {
        let Task { id, state, folder, .. } = &self.record.task;
        if state.is_final() {
            // This is a repeat, or another try at removing the checkout.
            let may_discard = *state == TaskState::Discarded || folder.is_some();
            if !matches!(steer, Steer::Discard) || !may_discard {
                return Err(Error::Conflict(format!("the task {id} is {}", state.as_str())));
            }
            if folder.is_some() {
                self.record.progress.phase = Phase::Closing;
            }
            return Ok("task.discard");
        }
        if matches!(steer, Steer::Check | Steer::Update) {
            self.record.task.merge_error = None;
        }
        match steer {
            Steer::Interrupt => self.interrupt(actor).await.map(|()| "task.interrupt"),
            Steer::Stop => self.stop(TaskReason::Stopped, format!("it was stopped by {actor}")).map(|()| "task.stop"),
            Steer::Reset => self.reset(actor).await.map(|()| "task.reset"),
            Steer::Check => self.check_on_request().await.map(|()| "task.check"),
            Steer::Update => {
                self.require_idle_checkout()?;
                self.begin_update().await.map(|()| "task.update")
            }
            Steer::Discard => {
                self.begin_halt(Halt::DISCARDED);
                Ok("task.discard")
            }
        }
    }

    async fn interrupt(&mut self, actor: &str) -> Result<(), Error> {
        let Task { id, state, .. } = &self.record.task;
        if !state.is_active() {
            return Err(Error::Conflict(format!(
                "the task {id} is {}, so there is nothing to interrupt",
                state.as_str()
            )));
        }
        match &self.agent {
            Some(agent) if agent.status().message_id.is_some() => {
                agent.steer(towline_agents::Steer::Interrupt, actor).await?;
                self.record.progress.interrupted_by = Some(actor.into());
                Ok(())
            }
            _ => self.stop(TaskReason::Interrupted, format!("it was interrupted by {actor}")),
        }
    }

    /// A task that is at rest stays as it is.
    fn stop(&mut self, reason: TaskReason, cause: String) -> Result<(), Error> {
        match &self.record.progress.phase {
            Phase::Idle => {}
            // A message takes up a task that is stopped, and that must not get round the approval.
            Phase::Approval(approval) => {
                let id = self.id();
                return Err(Error::Conflict(format!(
                    "the task {id} has not started; reject the approval {approval}, or discard the task"
                )));
            }
            _ => {
                self.begin_halt(Halt::new(TaskState::Stopped, reason, cause));
            }
        }
        Ok(())
    }

    /// Has the agent forget its conversation. Messages that were left in its queue go to the new one.
    async fn reset(&mut self, actor: &str) -> Result<(), Error> {
        self.require_idle_checkout()?;
        self.open_agent().await?;
        if let Some(agent) = &self.agent {
            agent.steer(towline_agents::Steer::Reset, actor).await?;
        }
        self.close_agent(format!("it was reset by {actor}")).await?;
        self.record.progress.left_until = 0;
        Ok(())
    }

    async fn check_on_request(&mut self) -> Result<(), Error> {
        self.require_idle_checkout()?;
        let progress = &self.record.progress;
        if !progress.is_set_up || progress.update.is_some() {
            let id = self.id();
            return Err(Error::Conflict(format!(
                "the set-up or the update of the task {id} is not finished; send it a message, which tries that again"
            )));
        }
        self.take_tree().await.map_err(from_git)?;
        self.begin_check(false).await?;
        Ok(())
    }

    fn require_idle_checkout(&self) -> Result<(), Error> {
        let Task { id, state, .. } = &self.record.task;
        if self.record.progress.phase != Phase::Idle {
            return Err(Error::Conflict(format!("the task {id} is {}; wait for it, or stop it first", state.as_str())));
        }
        if !self.record.progress.has_checkout {
            return Err(Error::Conflict(format!(
                "the task {id} has no checkout; send it a message, which tries again"
            )));
        }
        Ok(())
    }
}
