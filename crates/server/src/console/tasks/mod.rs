//! Tasks, which are on the Agents tab: their list, a new one, each one's page, and its review.

mod list;
mod new;
mod page;
mod review;

use axum::Router;
use axum::extract::Path;
use axum::routing::{get, post};
use towline_gate::Door;
use towline_tasks::{TaskMessageRequest, TaskStep};

pub(super) use self::list::{new_task_button, open_tasks};
use super::device::{Device, Fields};
use super::layout::redirect;
use super::{Reply, Routes};

pub(super) fn routes() -> Routes {
    Router::new()
        .route("/tasks", get(list::all).post(new::start))
        .route("/tasks/new", get(new::form))
        .route("/tasks/{id}", get(page::one).post(send))
        .route("/tasks/{id}/review", get(review::overview))
        .route("/tasks/{id}/file", get(review::file))
        .route("/tasks/{id}/{step}", post(step))
}

async fn send(device: Device, Path(id): Path<String>, fields: Fields) -> Reply {
    let request = TaskMessageRequest {
        text: fields.text("text"),
        attachments: Vec::new(),
        budget: new::dollars(&fields)?,
        token_budget: new::tokens(&fields)?,
    };
    let task = device.app.tasks.find(&device, &id).await?;
    device.app.tasks.send(&device, &task.id, request, fields.non_empty("once"), Door::Direct).await?;
    redirect(&format!("/tasks/{}", task.id))
}

async fn step(device: Device, Path((id, step)): Path<(String, TaskStep)>, fields: Fields) -> Reply {
    let task = device.app.tasks.step(&device, &id, step, fields.non_empty("tree"), Door::Direct).await?;
    match (step, task.approval_id) {
        (TaskStep::Merge | TaskStep::Push, Some(approval)) => redirect(&format!("/approvals/{approval}")),
        _ => redirect(&format!("/tasks/{}", task.id)),
    }
}
