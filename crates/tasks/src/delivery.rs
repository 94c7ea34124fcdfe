//! Merging and pushing, through the gate. What is allowed is one tree, so nothing that changes afterwards leaves with it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use towline_base::{Error, TaskId};
use towline_gate::{
    Act, Acted, Action, Admission, Approval, Ask, Attempt, Door, Effect, Judgement, Kind, Permit, TaskAction,
};
use towline_git::ObjectId;
use towline_identity::{Caller, TaskSite};

use crate::worker::Order;
use crate::{Task, TaskState, Tasks, from_git};

/// The most bytes of a diff that an approval's card shows. The task's own page has all of it.
const MAX_CARD_DIFF: usize = 256 << 10;
/// This makes the next daemon go on waiting for the approval.
const JOB: &str = "task";

/// The arguments of `task:merge` and `task:push`.
#[derive(Serialize, Deserialize)]
struct Arguments {
    task: TaskId,
    title: String,
    repo: String,
    base: String,
    branch: String,
    tree: ObjectId,
    /// This is the check that has passed on that tree, if the task has one.
    check: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    remote: Option<String>,
}

pub(crate) fn not_merged(id: &TaskId, cause: &str) -> Error {
    Error::Conflict(format!("the task {id} was not merged, because {cause}"))
}

impl Task {
    /// Returns its tree if that can be merged or pushed, and is the one that was `reviewed`.
    pub(crate) fn deliverable(&self, reviewed: Option<&str>) -> Result<ObjectId, Error> {
        let Self { id, state, .. } = self;
        let tree = match (state, &self.tree) {
            _ if self.merging => return Err(Error::Conflict(format!("the task {id} is being merged"))),
            (TaskState::Ready, Some(tree)) => tree,
            (TaskState::Failed | TaskState::Stopped, _) => {
                return Err(Error::Conflict(format!(
                    "the task {id} is {}, and only one that is ready can be merged or pushed; send it a message, or have its \
                     files checked as they are: towline task check {id}",
                    state.as_str()
                )));
            }
            _ if state.is_final() => return Err(Error::Conflict(format!("the task {id} is {}", state.as_str()))),
            _ => {
                return Err(Error::Conflict(format!(
                    "the task {id} is {}, so its files may have changed; wait until it is ready, and review it \
                     again",
                    state.as_str()
                )));
            }
        };
        if let Some(reviewed) = reviewed
            && reviewed != tree.as_str()
        {
            return Err(Error::Conflict(format!(
                "the task {id} has the tree {tree}, and not {reviewed:.64}, which was reviewed; review it again"
            )));
        }
        if self.changes.is_none_or(|changes| changes.files == 0) {
            return Err(Error::Conflict(format!("the task {id} has changed no file; discard it when you are done")));
        }
        Ok(tree.clone())
    }
}

impl Tasks {
    /// Merges or pushes a task of this node's, or returns it with the approval that this waits for.
    pub(crate) async fn deliver(
        self: Arc<Self>,
        caller: Caller,
        id: TaskId,
        what: TaskAction,
        reviewed: Option<String>,
        door: Door,
    ) -> Result<Task, Error> {
        let task = self.order(&id, Order::Refresh).await?;
        // The answer to an earlier request may have been lost.
        let is_same_tree = reviewed.is_none() || reviewed.as_deref() == task.tree.as_ref().map(ObjectId::as_str);
        if what == TaskAction::Merge && is_same_tree && (task.merging || task.state == TaskState::Merged) {
            return Ok(task);
        }
        let tree = task.deliverable(reviewed.as_deref())?;
        let checkout = self.checkout(&self.record(&id, None).await?);
        let remote =
            if what == TaskAction::Push { Some(checkout.push_remote().await.map_err(from_git)?) } else { None };
        let arguments = Arguments {
            task: id.clone(),
            title: task.title.clone(),
            repo: task.repo.clone(),
            base: task.base.clone(),
            branch: task.branch.clone(),
            tree: tree.clone(),
            check: task.evidence.as_ref().map(|evidence| evidence.command.clone()),
            remote,
        };

        let caller = Caller { task: Some(Arc::new(TaskSite { id: id.clone(), folder: checkout.path() })), ..caller };
        let action = Action::Task(what);
        let arguments = serde_json::json!(arguments).to_string();
        let attempt = Attempt::new(&caller, &action, &arguments);
        // Whoever calls through MCP is an agent, whatever its key is called.
        let default = if door == Door::Agent { Some(Effect::Ask) } else { attempt.default_effect() };
        let gate = &self.host.gate;
        let admission = match gate.judge_with_default(attempt, default).await? {
            Judgement::Allow(permit) => Admission::Allowed(permit),
            asking => {
                let diff = self.diff_here(&id, &[], MAX_CARD_DIFF).await?;
                let diff = if diff.is_cut || diff.tree != tree { None } else { Some(diff.text()) };
                gate.ask(Ask { ruling: asking.ruling(), diff, job: Some(JOB.into()), ..Ask::new(attempt, door) })
                    .await?
            }
        };
        match admission {
            Admission::Allowed(mut permit) => {
                let recording = permit.recording();
                let delivered = self.carry_out(&permit).await;
                recording.finish_with(&delivered);
                delivered
            }
            Admission::Held(approval) => {
                self.hold(&approval);
                Ok(Task { approval_id: Some(approval.id), ..task })
            }
        }
    }

    /// A merge may still be under way when this returns.
    async fn carry_out(self: &Arc<Self>, permit: &Permit<'_>) -> Result<Task, Error> {
        let Arguments { task, tree, .. } = towline_store::read("a task's approval", permit.arguments())?;
        let actor = permit.caller().name.clone();
        match permit.action() {
            Action::Task(TaskAction::Merge) => self.order(&task, Order::Merge { tree, actor }).await,
            Action::Task(TaskAction::Push) => self.order(&task, Order::Push { tree, actor }).await,
            other => Err(Error::Invalid(format!("{other:.200} is neither a merge nor a push"))),
        }
    }

    /// Waits up to `patience` for a merge that has begun. It is an error if the merge is given up.
    pub(crate) async fn await_merge(&self, id: &TaskId, patience: Duration) -> Result<Task, Error> {
        let task = self.until(id, patience, |task| !task.merging).await?;
        match &task.merge_error {
            Some(cause) => Err(not_merged(id, cause)),
            None => Ok(task),
        }
    }

    fn hold(self: &Arc<Self>, approval: &Approval) {
        self.host.gate.hold_in_background(approval.id.clone(), HeldDelivery(self.clone()), CancellationToken::new());
    }
}

struct HeldDelivery(Arc<Tasks>);

impl Act for HeldDelivery {
    async fn act(&mut self, permit: Permit<'_>, _: &Approval) -> Acted {
        let delivered = match self.0.carry_out(&permit).await {
            Ok(task) if task.merging => self.0.await_merge(&task.id, Duration::MAX).await,
            delivered => delivered,
        };
        match delivered {
            Err(error) if error.may_pass() => Acted::Unknown { error: format!("{error}; the task shows how it ended") },
            delivered => Acted::of(delivered),
        }
    }
}

impl Kind for Tasks {
    /// The approval of a start has no job, since the task's worker waits for that.
    fn resume(self: Arc<Self>, approval: &Approval, _job: &str) -> Result<(), Error> {
        self.hold(approval);
        Ok(())
    }
}
