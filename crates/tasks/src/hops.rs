//! Takes a call to the node that has a task's checkout, which may be this one.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use towline_base::{Error, TaskId, finish};
use towline_gate::{Door, TaskAction};
use towline_identity::Caller;

use crate::budget::Budget;
use crate::worker::{Order, Steer};
use crate::{Task, TaskStep, Tasks};

/// What a node asks of the one that has a task. It has checked that the caller may do so.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeCall {
    Task { id: TaskId, call: Call },
    TaskReview { id: TaskId },
    TaskDiff { id: TaskId, paths: Vec<String>, limit: usize },
}

/// A call that is answered with the task.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    Refresh,
    Budget(Budget),
    /// A message has been queued.
    Messaged,
    Step {
        step: TaskStep,
        tree: Option<String>,
        door: Door,
    },
}

impl Tasks {
    pub(crate) async fn ask_owner(self: &Arc<Self>, caller: &Caller, task: &Task, call: Call) -> Result<Task, Error> {
        if self.is_own(&task.node) {
            return self.call_here(caller, &task.id, call).await;
        }
        let call = NodeCall::Task { id: task.id.clone(), call };
        self.host.shutdown.interrupt(self.host.cluster.ask(&task.node, caller, &call)).await?
    }

    async fn call_here(self: &Arc<Self>, caller: &Caller, id: &TaskId, call: Call) -> Result<Task, Error> {
        let (step, tree, door) = match call {
            Call::Refresh => return self.order(id, Order::Refresh).await,
            Call::Budget(budget) => return self.order(id, Order::Budget(budget)).await,
            Call::Messaged => return self.order(id, Order::Messaged).await,
            Call::Step { step, tree, door } => (step, tree, door),
        };
        let deliver = |action| finish(self.clone().deliver(caller.clone(), id.clone(), action, tree, door));
        let steer = match step {
            TaskStep::Merge => return deliver(TaskAction::Merge).await,
            TaskStep::Push => return deliver(TaskAction::Push).await,
            TaskStep::Interrupt => Steer::Interrupt,
            TaskStep::Stop => Steer::Stop,
            TaskStep::Reset => Steer::Reset,
            TaskStep::Check => Steer::Check,
            TaskStep::Update => Steer::Update,
            TaskStep::Discard => Steer::Discard,
        };
        self.order(id, Order::Steer { steer, actor: caller.name.clone() }).await
    }

    /// Returns the body of the answer to another node. Nothing here makes a second hop.
    pub async fn serve_node(self: &Arc<Self>, caller: &Caller, call: NodeCall) -> Result<Vec<u8>, Error> {
        let body = match call {
            NodeCall::Task { id, call } => serde_json::to_vec(&self.call_here(caller, &id, call).await?),
            NodeCall::TaskReview { id } => serde_json::to_vec(&self.review_here(&id).await?),
            NodeCall::TaskDiff { id, paths, limit } => serde_json::to_vec(&self.diff_here(&id, &paths, limit).await?),
        };
        body.map_err(|error| Error::Unavailable(error.to_string()))
    }
}
