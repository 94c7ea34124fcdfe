//! `/api/v1/tasks`.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use towline_agents::Message;
use towline_base::Paging;
use towline_gate::{Action, Door, TaskAction};
use towline_identity::Scope;
use towline_tasks::{Review, Task, TaskMessageRequest, TaskRequest, TaskState};
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::messages::idempotency_key;
use super::{Answer, Created, Page, Wait};
use crate::authenticated::Authenticated;
use crate::body::{Json, Query};
use crate::{Context, Problem, State};

/// The most bytes of a diff in one answer.
const MAX_DIFF: usize = 64 << 20;

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new()
        .routes(routes!(list_tasks, start_task))
        .routes(routes!(get_task))
        .routes(routes!(review_task))
        .routes(routes!(task_diff))
        .routes(routes!(message_task))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct TaskPath {
    /// The task's id, or a prefix that no other has.
    pub(super) id: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct TasksQuery {
    #[param(inline)]
    state: Option<TaskState>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct TaskQuery {
    /// Has it wait only while the task is in this state.
    #[param(inline)]
    r#while: Option<TaskState>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct DiffQuery {
    /// Only this file or folder.
    path: Option<String>,
    /// For a file that was renamed, its old path too.
    old_path: Option<String>,
}

/// The tasks, newest first. A key with the scope `agents` alone sees its own.
#[utoipa::path(
    get,
    path = "/api/v1/tasks",
    tag = "Tasks",
    security(("key" = ["read"])),
    params(TasksQuery, Paging),
    responses((status = OK, description = "One page.", body = Page<Task>))
)]
async fn list_tasks(
    context: State,
    caller: Authenticated,
    Query(query): Query<TasksQuery>,
    Query(paging): Query<Paging>,
) -> Answer<Page<Task>> {
    Ok(axum::Json(context.app.tasks.list(&caller, query.state, &paging).await?))
}

/// Start a task, in a new checkout on the node that is asked.
#[utoipa::path(
    post,
    path = "/api/v1/tasks",
    tag = "Tasks",
    security(("key" = ["agents"])),
    request_body = TaskRequest,
    params(("Idempotency-Key" = Option<String>, Header, description = "A repeat with the same one starts nothing new.")),
    responses((status = CREATED, description = "The task, once it has its checkout or waits for approval.", body = Task))
)]
async fn start_task(
    context: State,
    caller: Authenticated,
    headers: HeaderMap,
    body: Json<TaskRequest>,
) -> Created<Task> {
    context.app.activity.require(&caller, Scope::Agents, || Action::Task(TaskAction::Start))?;
    let request = body.read(&caller, Scope::Agents).await?;
    let task = context.app.tasks.start(&caller, request, idempotency_key(&headers), Door::Direct).await?;
    Ok((StatusCode::CREATED, axum::Json(task)))
}

/// One task. `wait` is for it to be ready, failed, stopped, merged or discarded.
#[utoipa::path(
    get,
    path = "/api/v1/tasks/{id}",
    tag = "Tasks",
    security(("key" = ["read"])),
    params(TaskPath, Wait, TaskQuery),
    responses((status = OK, description = "The task.", body = Task))
)]
async fn get_task(
    context: State,
    caller: Authenticated,
    Path(task): Path<TaskPath>,
    Query(wait): Query<Wait>,
    Query(query): Query<TaskQuery>,
) -> Answer<Task> {
    let waiting = context.app.tasks.wait(&caller, &task.id, query.r#while, wait.duration());
    Ok(axum::Json(caller.while_valid(waiting).await?))
}

/// The files that a task has changed so far, and the approvals that were asked for it.
#[utoipa::path(
    get,
    path = "/api/v1/tasks/{id}/review",
    tag = "Tasks",
    security(("key" = ["read"])),
    params(TaskPath),
    responses((status = OK, description = "The review.", body = Review))
)]
async fn review_task(context: State, caller: Authenticated, Path(task): Path<TaskPath>) -> Answer<Review> {
    Ok(axum::Json(context.app.tasks.review(&caller, &task.id).await?))
}

/// A unified diff of a task's files against its base, new files included.
#[utoipa::path(
    get,
    path = "/api/v1/tasks/{id}/diff",
    tag = "Tasks",
    security(("key" = ["read"])),
    params(TaskPath, DiffQuery),
    responses((
        status = OK,
        description = "The diff, of at most 64 MiB.",
        content_type = "text/plain",
        body = String,
        headers(("Towline-Tree" = String, description = "The git tree that it leads to."))
    ))
)]
async fn task_diff(
    context: State,
    caller: Authenticated,
    Path(task): Path<TaskPath>,
    Query(query): Query<DiffQuery>,
) -> Result<Response, Problem> {
    let paths = query.path.into_iter().chain(query.old_path).collect();
    let diff = context.app.tasks.diff(&caller, &task.id, paths, MAX_DIFF).await?;
    if diff.is_cut {
        let detail = "this diff is over 64 MiB; ask for one path at a time, or read it in the task's checkout";
        return Err(Problem::new(StatusCode::CONFLICT, detail));
    }
    let headers = [
        ("content-type", "text/plain; charset=utf-8"),
        ("x-content-type-options", "nosniff"),
        ("towline-tree", diff.tree.as_str()),
    ];
    Ok((headers, diff.bytes).into_response())
}

/// Send a message to a task's agent, in mid-turn if the agent can take that. It takes up a task that is at rest.
#[utoipa::path(
    post,
    path = "/api/v1/tasks/{id}/messages",
    tag = "Tasks",
    security(("key" = ["agents"])),
    request_body = TaskMessageRequest,
    params(
        TaskPath,
        ("Idempotency-Key" = Option<String>, Header, description = "A repeat with the same one sends nothing new.")
    ),
    responses((status = CREATED, description = "The message, once it is committed.", body = Message))
)]
async fn message_task(
    context: State,
    caller: Authenticated,
    Path(task): Path<TaskPath>,
    headers: HeaderMap,
    body: Json<TaskMessageRequest>,
) -> Created<Message> {
    let request = body.read(&caller, Scope::Agents).await?;
    let message = context.app.tasks.send(&caller, &task.id, request, idempotency_key(&headers), Door::Direct).await?;
    Ok((StatusCode::CREATED, axum::Json(message)))
}
