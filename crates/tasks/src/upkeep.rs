//! What is done for tasks that have no worker: waking one for a message, failing those of a retired node, and removing old
//! ones.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::sleep;
use towline_base::{Error, TaskId, retry};
use towline_identity::{Caller, agent_key_name};
use towline_notify::Notice;
use towline_store::{Alongside, AuditEntry, Feed, Follower, MESSAGE_EVENT};
use towline_wire::Object;

use crate::record::{Halt, Phase, Record};
use crate::{Task, TaskReason, TaskState, Tasks, from_git};

const LONGEST_INTERVAL: Duration = Duration::from_secs(3600);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

impl Tasks {
    /// A message also reaches a task's queue when a person approves or retries it, on any node.
    pub(crate) async fn follow_messages(self: Arc<Self>, mut events: Follower) {
        loop {
            if let Err(error) = self.take_next_event(&mut events).await {
                tracing::error!(%error, "could not follow the events for the tasks; trying again");
                sleep(retry::PAUSE).await;
            }
        }
    }

    async fn take_next_event(self: &Arc<Self>, events: &mut Follower) -> Result<(), Error> {
        match events.next().await? {
            Feed::Event(event) if event.kind == MESSAGE_EVENT => {
                let message = Object::or_empty(&event.data);
                let Some(id) = message.string("task").map(TaskId::new) else { return Ok(()) };
                if message.string("state").as_deref() == Some("queued") || self.workers.lock().contains_key(&id) {
                    self.wake(&id);
                }
            }
            Feed::Event(_) => {}
            // Some events were missed, so any task may have a new message.
            Feed::Reset(_) => {
                for id in self.own_tasks_with_work().await? {
                    self.wake(&id);
                }
            }
        }
        Ok(())
    }

    /// Fails the tasks of retired nodes, since no other node has their checkouts. A repeat changes nothing.
    pub async fn fail_lost(&self) -> Result<(), Error> {
        for row in self.host.store.orphaned_tasks().await? {
            let mut record = Record::read(&row)?;
            let Task { id, agent, node, reason, .. } = &record.task;
            if *reason == Some(TaskReason::Lost) {
                continue;
            }
            self.host.gate.keys.retire(&agent_key_name(agent, Some(id))).await?;
            let cause =
                format!("the node {node}, which has its checkout, was retired; start that node, or discard the task");
            halt_from_afar(&mut record, Halt::new(TaskState::Failed, TaskReason::Lost, cause));
            let notify = Some(self.host.gate.notifier.prepare(&Notice::TaskFailed(record.task.subject())));
            self.host.store.save_task(&record.stored(), None, Alongside { notify, ..Alongside::default() }).await?;
            self.host.gate.notifier.wake();
        }
        Ok(())
    }

    /// Discards a task whose node is retired. If that node comes back, it keeps the work and removes the checkout.
    pub(crate) async fn discard_lost(&self, caller: &Caller, id: &TaskId) -> Result<Task, Error> {
        let mut record = self.record(id, None).await?;
        halt_from_afar(&mut record, Halt::DISCARDED);
        let detail = serde_json::json!({"node": record.task.node});
        let audit = Some(AuditEntry { actor: &caller.name, action: "task.discard", subject: id, detail });
        self.host.store.save_task(&record.stored(), None, Alongside { audit, ..Alongside::default() }).await?;
        Ok(record.task)
    }

    pub(crate) async fn remove_expired(self: Arc<Self>) {
        let mut pause = SHORTEST_INTERVAL;
        loop {
            sleep(pause).await;
            pause = self.host.keep_for.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
            if let Err(error) = self.remove_expired_now().await {
                tracing::error!(%error, "could not remove old tasks");
            }
        }
    }

    async fn remove_expired_now(&self) -> Result<(), Error> {
        let cutoff = Timestamp::now().as_millisecond() - self.host.keep_for.as_millis() as i64;
        for row in self.host.store.expired_tasks(cutoff, &self.host.cluster.node.id).await? {
            let record = Record::read(&row)?;
            let Task { id, node, folder, .. } = &record.task;
            if self.is_own(node) {
                // A checkout that is still there holds work that could not be kept in any other way.
                if folder.is_some() {
                    continue;
                }
                if let Err(error) = self.checkout(&record).remove().await.map_err(from_git) {
                    tracing::error!(task = id.as_str(), %error, "could not remove an old task");
                    continue;
                }
            }
            self.host.store.delete_task(id, &towline_agents::task_queue(id)).await?;
        }
        Ok(())
    }
}

/// Gives a task of another node its state at once. If that node comes back, its worker ends what was under way.
fn halt_from_afar(record: &mut Record, halt: Halt) {
    halt.apply_to(&mut record.task);
    record.task.merging = false;
    // Only that node can tell whether a merge went through.
    if !matches!(record.progress.phase, Phase::Landing(_)) {
        record.progress.phase = Phase::Halting(halt);
    }
}
