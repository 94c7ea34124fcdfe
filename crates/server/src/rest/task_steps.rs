//! The steps that a task can be told to take, under `/api/v1/tasks/{id}`.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::StatusCode;
use serde::Deserialize;
use towline_gate::{Action, Door, TaskAction};
use towline_identity::Scope;
use towline_tasks::{Task, TaskStep};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Answer;
use super::tasks::TaskPath;
use crate::authenticated::Authenticated;
use crate::body::Json;
use crate::{Context, Problem, State};

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new()
        .routes(routes!(interrupt_task))
        .routes(routes!(stop_task))
        .routes(routes!(reset_task))
        .routes(routes!(check_task))
        .routes(routes!(update_task))
        .routes(routes!(discard_task))
        .routes(routes!(merge_task))
        .routes(routes!(push_task))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Reviewed {
    /// The git tree that was reviewed. If the task has another by now, nothing happens.
    tree: Option<String>,
}

type Delivered = Result<(StatusCode, axum::Json<Task>), Problem>;

async fn take(context: &Context, caller: &Authenticated, task: TaskPath, step: TaskStep) -> Answer<Task> {
    Ok(axum::Json(context.app.tasks.step(caller, &task.id, step, None, Door::Direct).await?))
}

async fn deliver(
    context: &Context,
    caller: &Authenticated,
    task: TaskPath,
    step: TaskStep,
    body: Reviewed,
) -> Delivered {
    let task = context.app.tasks.step(caller, &task.id, step, body.tree, Door::Direct).await?;
    let is_pending = task.merging || task.approval_id.is_some();
    Ok((if is_pending { StatusCode::ACCEPTED } else { StatusCode::OK }, axum::Json(task)))
}

/// Cancel the turn of a task's agent. The task stops, unless it has more messages.
#[utoipa::path(
    post,
    path = "/api/v1/tasks/{id}/interrupt",
    tag = "Tasks",
    security(("key" = ["agents"])),
    params(TaskPath),
    responses((status = OK, description = "The task, once the turn is over.", body = Task))
)]
async fn interrupt_task(context: State, caller: Authenticated, Path(task): Path<TaskPath>) -> Answer<Task> {
    take(&context, &caller, task, TaskStep::Interrupt).await
}

/// End every process of a task. Its files, its conversation and its queued messages stay.
#[utoipa::path(
    post,
    path = "/api/v1/tasks/{id}/stop",
    tag = "Tasks",
    security(("key" = ["agents"])),
    params(TaskPath),
    responses((status = OK, description = "The task, once it has no process.", body = Task))
)]
async fn stop_task(context: State, caller: Authenticated, Path(task): Path<TaskPath>) -> Answer<Task> {
    take(&context, &caller, task, TaskStep::Stop).await
}

/// Have the agent of a task that is at rest forget its conversation. Its queued messages go to a new one.
#[utoipa::path(
    post,
    path = "/api/v1/tasks/{id}/reset",
    tag = "Tasks",
    security(("key" = ["agents"])),
    params(TaskPath),
    responses((status = OK, description = "The task.", body = Task))
)]
async fn reset_task(context: State, caller: Authenticated, Path(task): Path<TaskPath>) -> Answer<Task> {
    take(&context, &caller, task, TaskStep::Reset).await
}

/// Run the check of a task that is at rest, on its files as they are.
#[utoipa::path(
    post,
    path = "/api/v1/tasks/{id}/check",
    tag = "Tasks",
    security(("key" = ["agents"])),
    params(TaskPath),
    responses((status = OK, description = "The task, once its check has begun.", body = Task))
)]
async fn check_task(context: State, caller: Authenticated, Path(task): Path<TaskPath>) -> Answer<Task> {
    take(&context, &caller, task, TaskStep::Check).await
}

/// Bring the base's new commits into a task that is at rest. Conflicts go to its agent.
#[utoipa::path(
    post,
    path = "/api/v1/tasks/{id}/update",
    tag = "Tasks",
    security(("key" = ["agents"])),
    params(TaskPath),
    responses((status = OK, description = "The task, once its files are updated.", body = Task))
)]
async fn update_task(context: State, caller: Authenticated, Path(task): Path<TaskPath>) -> Answer<Task> {
    take(&context, &caller, task, TaskStep::Update).await
}

/// Give a task up, and remove its checkout. A ref in its repository keeps its work for as long as runs are kept.
#[utoipa::path(
    post,
    path = "/api/v1/tasks/{id}/discard",
    tag = "Tasks",
    security(("key" = ["agents"])),
    params(TaskPath),
    responses((status = OK, description = "The task.", body = Task))
)]
async fn discard_task(context: State, caller: Authenticated, Path(task): Path<TaskPath>) -> Answer<Task> {
    take(&context, &caller, task, TaskStep::Discard).await
}

/// Merge a task that is ready into its base branch, as one commit. If the base has moved, the check runs again first.
#[utoipa::path(
    post,
    path = "/api/v1/tasks/{id}/merge",
    tag = "Tasks",
    security(("key" = ["agents"])),
    request_body = Option<Reviewed>,
    params(TaskPath),
    responses(
        (status = OK, description = "The task, which is merged.", body = Task),
        (status = ACCEPTED, description = "It waits for the approval `approval_id`, or with `merging` for its check.", body = Task)
    )
)]
async fn merge_task(
    context: State,
    caller: Authenticated,
    Path(task): Path<TaskPath>,
    body: Json<Reviewed>,
) -> Delivered {
    context.app.activity.require(&caller, Scope::Agents, || Action::Task(TaskAction::Merge))?;
    let body = body.read_or_default(&caller, Scope::Agents).await?;
    deliver(&context, &caller, task, TaskStep::Merge, body).await
}

/// Push the branch of a task that is ready, for a pull request.
#[utoipa::path(
    post,
    path = "/api/v1/tasks/{id}/push",
    tag = "Tasks",
    security(("key" = ["agents"])),
    request_body = Option<Reviewed>,
    params(TaskPath),
    responses(
        (status = OK, description = "The task, with its `push`.", body = Task),
        (status = ACCEPTED, description = "It waits for the approval `approval_id`.", body = Task)
    )
)]
async fn push_task(
    context: State,
    caller: Authenticated,
    Path(task): Path<TaskPath>,
    body: Json<Reviewed>,
) -> Delivered {
    context.app.activity.require(&caller, Scope::Agents, || Action::Task(TaskAction::Push))?;
    let body = body.read_or_default(&caller, Scope::Agents).await?;
    deliver(&context, &caller, task, TaskStep::Push, body).await
}
