//! Reading, messaging and steering tasks, for every door.
//!
//! The scope `agents` starts tasks, and reads and steers those that its key started. `read` sees everyone's, so with both a
//! key can steer everyone's.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use towline_agents::{Attachment, Message, MessageRequest, MessageState, TaskAddress, TaskMessage, task_queue};
use towline_base::{Error, Page, Paging, TaskId, only_one};
use towline_gate::{Action, Attempt, Door, TaskAction};
use towline_identity::{Caller, Scope};
use towline_store::{Feed, TASK_EVENT, TaskFilter};
use utoipa::ToSchema;

use crate::budget::Budget;
use crate::hops::Call;
use crate::record::Record;
use crate::{Task, TaskReason, TaskState, Tasks};

/// How long a task's files are waited for, before the task is shown as it was last seen.
const LOOK_PATIENCE: Duration = Duration::from_secs(3);
/// How long a step is waited for, before the task is returned with the step still under way.
const STEP_PATIENCE: Duration = Duration::from_secs(50);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskStep {
    Interrupt,
    Stop,
    Reset,
    Check,
    Update,
    Merge,
    Push,
    Discard,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskMessageRequest {
    pub text: String,
    #[serde(default)]
    pub attachments: Vec<Attachment>,
    /// A new budget for the whole task. One that is left out stays as it is.
    pub budget: Option<f64>,
    pub token_budget: Option<u64>,
}

/// The owner whose tasks the caller sees, or `None` if it sees everyone's.
fn visible_owner(caller: &Caller) -> Result<Option<String>, Error> {
    Ok(caller.visible_owner(Scope::Agents)?.map(|_| caller.owner()))
}

fn check_can_take_message(task: &Task, budget: Option<Budget>) -> Result<(), Error> {
    let Task { id, state, node, .. } = task;
    if state.is_final() {
        return Err(Error::Conflict(format!("the task {id} is {}; start a new one", state.as_str())));
    }
    if task.unreachable && (budget.is_some() || task.reason == Some(TaskReason::Lost)) {
        return Err(Error::Conflict(format!("the task {id} is on the node {node}, which is away; start that node")));
    }
    let mut budgeted = task.clone();
    if let Some(budget) = budget {
        budgeted.set_budget(budget);
    }
    match budgeted.budget_problem() {
        Some(problem) => Err(Error::Conflict(format!("the task {id} takes no message, because {problem}"))),
        None => Ok(()),
    }
}

impl Tasks {
    pub(crate) async fn record(&self, prefix: &str, owner: Option<&str>) -> Result<Record, Error> {
        let found = self.host.store.find_tasks(prefix, owner).await?;
        Ok(Record::read(&only_one(found, "task", prefix, "task list")?)?)
    }

    /// Returns the task whose id starts with `prefix`, as it is stored.
    pub async fn find(&self, caller: &Caller, prefix: &str) -> Result<Task, Error> {
        Ok(self.shown(self.record(prefix, visible_owner(caller)?.as_deref()).await?.task))
    }

    fn shown(&self, task: Task) -> Task {
        let is_away = !self.is_own(&task.node) && !self.host.cluster.is_up(&task.node);
        Task { unreachable: is_away && !task.state.is_final(), ..task }
    }

    /// Returns a task. One that is ready is first compared with its files, since someone may have edited those.
    pub async fn get(self: &Arc<Self>, caller: &Caller, prefix: &str) -> Result<Task, Error> {
        let task = self.find(caller, prefix).await?;
        if task.state != TaskState::Ready || task.unreachable {
            return Ok(task);
        }
        match timeout(LOOK_PATIENCE, self.ask_owner(caller, &task, Call::Refresh)).await {
            Err(_) | Ok(Err(Error::Busy(_) | Error::Unavailable(_))) => Ok(task),
            Ok(refreshed) => refreshed,
        }
    }

    /// Waits up to `patience` for a task to leave `state`, or with none to come to rest. Returns it as it then is.
    pub async fn wait(
        self: &Arc<Self>,
        caller: &Caller,
        prefix: &str,
        state: Option<TaskState>,
        patience: Duration,
    ) -> Result<Task, Error> {
        let task = self.get(caller, prefix).await?;
        let reached = |task: &Task| match state {
            Some(state) => task.state != state,
            None => !task.state.is_active() && !task.merging,
        };
        if patience.is_zero() || reached(&task) {
            return Ok(task);
        }
        self.until(&task.id, patience, reached).await
    }

    /// Waits up to `patience` until the task is as `reached` wants it, and returns it as it then is.
    pub(crate) async fn until(
        &self,
        id: &TaskId,
        patience: Duration,
        reached: impl Fn(&Task) -> bool,
    ) -> Result<Task, Error> {
        let waiting = async {
            let mut events = self.host.store.follow(None).await?;
            loop {
                let task = self.record(id, None).await?.task;
                if reached(&task) {
                    return Ok::<_, Error>(task);
                }
                while let Feed::Event(event) = events.next().await? {
                    if event.kind == TASK_EVENT && event.data.contains(id.as_str()) {
                        break;
                    }
                }
            }
        };
        let task = match self.host.shutdown.interrupt(timeout(patience, waiting)).await? {
            Ok(task) => task?,
            Err(_) => self.record(id, None).await?.task,
        };
        Ok(self.shown(task))
    }

    /// Lists tasks, newest first.
    pub async fn list(&self, caller: &Caller, state: Option<TaskState>, paging: &Paging) -> Result<Page<Task>, Error> {
        let owner = visible_owner(caller)?;
        let filter =
            TaskFilter { caller_id: owner.as_deref(), state: state.map(TaskState::as_str), before: paging.before()? };
        let (rows, next) = self.host.store.list_tasks(&filter, paging.size()).await?;
        let mut tasks = Vec::new();
        for row in rows {
            tasks.push(self.shown(towline_store::read("a task", &row.body)?));
        }
        Ok((tasks, next).into())
    }

    /// Returns what a new task may have as its `repo`: those of the latest tasks, and then those that the config has.
    pub async fn known_repos(&self, caller: &Caller) -> Result<Vec<String>, Error> {
        let config = self.configured();
        let latest = self.list(caller, None, &Paging::default()).await?.items;
        let used = latest.into_iter().filter(|task| self.is_own(&task.node)).map(|task| task.repo);
        let named = config.settings.repos.values().map(|repo| &repo.path);
        let of_agents = config.agents.values().filter_map(|agent| agent.program.cwd.as_ref());
        let mut repos = Vec::new();
        for repo in used.chain(named.chain(of_agents).map(|path| path.to_string_lossy().into())) {
            if !repos.contains(&repo) {
                repos.push(repo);
            }
        }
        Ok(repos)
    }

    /// Sends a message to a task's agent: into its turn if the agent can take that, and otherwise as its next prompt. It takes
    /// up a task that is ready, failed or stopped.
    pub async fn send(
        self: &Arc<Self>,
        caller: &Caller,
        prefix: &str,
        request: TaskMessageRequest,
        idempotency_key: Option<String>,
        door: Door,
    ) -> Result<Message, Error> {
        caller.require(Scope::Agents)?;
        let task = self.find(caller, prefix).await?;
        let budget = Budget { usd: request.budget, tokens: request.token_budget };
        let budget = if budget == Budget::default() { None } else { Some(budget) };
        // The first request may have changed the task so that it would take no other.
        let is_repeat = match &idempotency_key {
            Some(key) => !self.host.messages.sent_with(caller, key).await?.is_empty(),
            None => false,
        };
        if let Some(budget) = budget {
            let known = self.configured().agents.get(&task.agent).and_then(towline_agents::Settings::known);
            budget.check(&task.agent, known)?;
            self.admit_budget(caller, &task, budget).await?;
        }
        if !is_repeat {
            check_can_take_message(&task, budget)?;
        }

        let address = TaskAddress { task: task.id.clone(), agent: task.agent.clone() };
        let request = MessageRequest {
            to: task_queue(&task.id),
            text: request.text,
            attachments: request.attachments,
            steer: true,
            ..MessageRequest::default()
        };
        // The budget goes first, so that the agent never has the message without it.
        if let Some(budget) = budget.filter(|_| !is_repeat) {
            // This fails as the message would, if it has no text or a bad attachment.
            TaskMessage::new(caller, &address, &request, None)?;
            self.ask_owner(caller, &task, Call::Budget(budget)).await?;
        }
        let message = self.host.messages.send_to_task(caller, address, request, idempotency_key, door).await?;
        // A node that is away finds the message when it is back.
        if !task.unreachable && message.state == MessageState::Queued {
            self.ask_owner(caller, &task, Call::Messaged).await?;
        }
        Ok(message)
    }

    /// Takes a step, on whichever node has the task. `tree` is the one that was reviewed, for a merge or a push.
    ///
    /// Where a person must approve the step, the task's `approval_id` says so. A merge that waits for a long check returns
    /// with `merging` still set.
    pub async fn step(
        self: &Arc<Self>,
        caller: &Caller,
        prefix: &str,
        step: TaskStep,
        tree: Option<String>,
        door: Door,
    ) -> Result<Task, Error> {
        self.require_agents(caller, prefix, step)?;
        let before = self.find(caller, prefix).await?;
        if step == TaskStep::Discard && before.reason == Some(TaskReason::Lost) && before.unreachable {
            return self.discard_lost(caller, &before.id).await;
        }
        let task = self.ask_owner(caller, &before, Call::Step { step, tree, door }).await?;
        match step {
            TaskStep::Interrupt => {
                let is_over = |now: &Task| !now.state.is_active() || now.turns() != before.turns();
                let task = self.until(&task.id, STEP_PATIENCE, is_over).await?;
                // The worker answers this once it has done what follows from the turn's end.
                self.ask_owner(caller, &task, Call::Refresh).await
            }
            TaskStep::Merge if task.merging => self.await_merge(&task.id, STEP_PATIENCE).await,
            _ => Ok(task),
        }
    }

    /// A refusal of a step that passes the gate is recorded.
    fn require_agents(&self, caller: &Caller, prefix: &str, step: TaskStep) -> Result<(), Error> {
        let Err(denial) = caller.require(Scope::Agents) else { return Ok(()) };
        let action = match step {
            TaskStep::Merge => Action::Task(TaskAction::Merge),
            TaskStep::Push => Action::Task(TaskAction::Push),
            _ => return Err(denial.into()),
        };
        let arguments = serde_json::json!({"task": format!("{prefix:.40}")}).to_string();
        Err(self.host.gate.refuse(Attempt::new(caller, &action, &arguments), denial).into())
    }
}
