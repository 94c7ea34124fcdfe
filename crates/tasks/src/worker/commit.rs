//! Commits a task, with what goes with that.

use std::time::Duration;

use tokio::time::Instant;
use towline_agents::{MessageRequest, TaskAddress, TaskMessage, task_queue};
use towline_base::Error;
use towline_identity::Caller;
use towline_notify::Notice;
use towline_store::{Alongside, AuditEntry};

use super::Worker;
use crate::TaskState;
use crate::record::Phase;

/// How often figures that change all the time are announced.
const THROTTLE: Duration = Duration::from_secs(1);

/// What is committed together with the task.
#[derive(Default)]
pub(super) struct Effects {
    /// This text goes to its agent, from Towline.
    pub(super) prompt: Option<String>,
    pub(super) audit: Option<Audit>,
    pub(super) notice: Option<Notice>,
}

pub(super) struct Audit {
    actor: String,
    action: &'static str,
}

impl Effects {
    pub(super) fn audited(actor: &str, action: &'static str) -> Self {
        Self { audit: Some(Audit { actor: actor.into(), action }), ..Self::default() }
    }

    pub(super) fn prompting(text: String) -> Self {
        Self { prompt: Some(text), ..Self::default() }
    }
}

impl Worker {
    /// Commits what is news at once, and the agent's figures now and then. Returns when those that are left are due.
    pub(super) async fn save_if_due(&mut self) -> Result<Option<Instant>, Error> {
        let (now, before) = (&self.record, &self.saved);
        let is_news = now.progress != before.progress
            || now.task.state != before.task.state
            || now.task.approval_id != before.task.approval_id;
        let due = self.saved_at + THROTTLE;
        if now != before && !is_news && due > Instant::now() {
            return Ok(Some(due));
        }
        self.save(Effects::default()).await?;
        Ok(None)
    }

    pub(super) async fn save(&mut self, effects: Effects) -> Result<(), Error> {
        let Effects { prompt, audit, mut notice } = effects;
        self.record.task.merging = self.record.progress.merge.is_some();
        // Whoever asked for a merge that took long may have left. In any other state, more news is to come.
        let has_given_up = self.saved.task.merging && !self.record.task.merging;
        if has_given_up
            && self.record.task.state == TaskState::Ready
            && self.record.progress.phase == Phase::Idle
            && self.answer.is_none()
        {
            notice = Some(Notice::TaskNotMerged(self.record.task.subject()));
        }
        self.record.task.node.clone_from(&self.tasks.host.cluster.node.id);
        if self.record == self.saved && prompt.is_none() && audit.is_none() && notice.is_none() {
            return Ok(());
        }

        let host = &self.tasks.host;
        let task = &self.record.task;
        let mut message = None;
        if let Some(text) = prompt {
            let address = TaskAddress { task: task.id.clone(), agent: task.agent.clone() };
            let request = MessageRequest { to: task_queue(&task.id), text, ..MessageRequest::default() };
            message = Some(TaskMessage::new(&Caller::daemon(), &address, &request, None)?);
        }
        let mut alongside = Alongside::default();
        if let Some(Audit { actor, action }) = &audit {
            let detail = serde_json::json!({"repo": task.repo, "tree": task.tree, "commit": task.commit});
            alongside.audit = Some(AuditEntry { actor, action, subject: &task.id, detail });
        }
        alongside.notify = notice.as_ref().map(|notice| host.gate.notifier.prepare(notice));
        host.store.save_task(&self.record.stored(), message.as_ref().map(TaskMessage::stored), alongside).await?;

        if notice.is_some() {
            host.gate.notifier.wake();
        }
        if message.is_some()
            && let Some(agent) = &self.agent
        {
            agent.queue_changed();
        }
        self.saved = self.record.clone();
        self.saved_at = Instant::now();
        Ok(())
    }
}
