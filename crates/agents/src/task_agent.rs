//! The agent of one task. It has a driver like any agent's, but only for as long as the task is at work, and it starts only
//! when the task says so.

use std::sync::Arc;

use towline_base::Error;
use towline_identity::{Caller, TaskSite};
use towline_runs::shutting_down;

use crate::driver::{Driver, Order};
use crate::status::Record;
use crate::{Agent, Agents, DriverHandle, Settings, Steer, task_queue};

pub struct TaskAgent {
    agents: Arc<Agents>,
    queue: String,
    driver: DriverHandle,
}

impl Agents {
    /// Picks up the conversation of a task with the agent `name`. With no `settings`, it can only be stopped.
    pub async fn open_task(
        self: &Arc<Self>,
        name: &str,
        task: TaskSite,
        settings: Option<Settings>,
    ) -> Result<TaskAgent, Error> {
        let record = match self.host.store.task_agent(&task.id).await? {
            Some(row) => Record::read(&row)?,
            None => Record::new(name),
        };
        let queue = task_queue(&task.id);
        let driver = Driver::spawn(&self.host, record, Some(task), settings);
        self.of_tasks.lock().insert(queue.clone(), driver.clone());
        Ok(TaskAgent { agents: self.clone(), queue, driver })
    }
}

impl TaskAgent {
    pub fn status(&self) -> Agent {
        self.driver.status()
    }

    /// Whether it is to run, so that it has been neither stopped nor given up.
    pub fn is_wanted(&self) -> bool {
        self.driver.status.borrow().is_wanted
    }

    /// Whether its process does no more, because it has spent what was left of its budget when it started.
    pub fn has_spent_allowance(&self) -> bool {
        self.driver.status.borrow().has_spent_allowance
    }

    /// Returns once its status shows all that has been committed so far.
    pub async fn catch_up(&self) -> Result<(), Error> {
        self.driver.order(Order::CatchUp).await
    }

    /// Waits until its status may have changed. This is safe to cancel.
    pub async fn changed(&mut self) -> Result<(), Error> {
        self.driver.status.changed().await.map_err(|_| shutting_down())
    }

    /// It gets these settings at its next start. With none, it stops.
    pub fn configure(&self, settings: Option<Settings>) {
        self.driver.configure(settings);
    }

    /// Has it look at its queue, to which the task has added a message.
    pub fn queue_changed(&self) {
        self.driver.wakeups.queue.notify_one();
    }

    /// Has it start, and work on its queue.
    pub async fn start(&self) -> Result<(), Error> {
        self.steer(Steer::Start, Caller::DAEMON).await
    }

    /// Returns once the step has begun.
    pub async fn steer(&self, steer: Steer, actor: &str) -> Result<(), Error> {
        self.driver.order(Order::Steer { steer, actor: actor.into() }).await
    }

    /// Ends its processes and its driver. `why` completes "its turn was cut off, because".
    pub async fn close(&mut self, why: String) -> Result<(), Error> {
        self.driver.order(Order::Close { why, only_if_idle: false }).await?;
        self.closed().await
    }

    /// Does the same, unless it is at work. Returns whether it is closed.
    pub async fn close_if_idle(&mut self) -> Result<bool, Error> {
        match self.driver.order(Order::Close { why: "its task was idle".into(), only_if_idle: true }).await {
            Ok(()) => self.closed().await.map(|()| true),
            Err(Error::Conflict(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn closed(&mut self) -> Result<(), Error> {
        self.driver.commands.closed().await;
        if self.agents.host.stopping.is_cancelled() { Err(shutting_down()) } else { Ok(()) }
    }
}

impl Drop for TaskAgent {
    fn drop(&mut self) {
        self.agents.of_tasks.lock().remove(&self.queue);
    }
}
