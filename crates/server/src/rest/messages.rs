//! `/api/v1/messages`.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use serde::Deserialize;
use towline_agents::{Message, MessageRequest, MessageState, task_queue};
use towline_base::{Paging, TaskId};
use towline_gate::{Action, Door};
use towline_identity::Scope;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Answer, Created, Page, Wait};
use crate::authenticated::Authenticated;
use crate::body::{Json, Query};
use crate::{Context, State};

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new()
        .routes(routes!(list_messages, send_message))
        .routes(routes!(get_message, discard_message))
        .routes(routes!(retry_message))
        .routes(routes!(forward_message))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct MessagePath {
    /// The message's id, or a prefix that no other has.
    id: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct MessagesQuery {
    /// Only those of this agent's standing conversation.
    agent: Option<String>,
    /// Only those of the task with this id.
    task: Option<String>,
    /// `dead` gives the dead-letter list.
    #[param(inline)]
    state: Option<MessageState>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct MessageQuery {
    /// Has it wait only while the message is in this state.
    #[param(inline)]
    r#while: Option<MessageState>,
}

/// The messages, newest first. A key with the scope `messages` alone sees its own.
#[utoipa::path(
    get,
    path = "/api/v1/messages",
    tag = "Agents",
    security(("key" = ["read"])),
    params(MessagesQuery, Paging),
    responses((status = OK, description = "One page.", body = Page<Message>))
)]
async fn list_messages(
    context: State,
    caller: Authenticated,
    Query(query): Query<MessagesQuery>,
    Query(paging): Query<Paging>,
) -> Answer<Page<Message>> {
    let queue = query.task.map(|task| task_queue(&TaskId::new(task))).or(query.agent);
    Ok(axum::Json(context.app.messages.list(&caller, queue.as_deref(), query.state, &paging).await?))
}

/// Send a message. It starts an agent that is not running.
#[utoipa::path(
    post,
    path = "/api/v1/messages",
    tag = "Agents",
    security(("key" = ["messages"])),
    request_body = MessageRequest,
    params(("Idempotency-Key" = Option<String>, Header, description = "A repeat with the same one sends nothing new.")),
    responses((
        status = CREATED,
        description = "A message for each agent, once they are committed.",
        body = Page<Message>
    ))
)]
async fn send_message(
    context: State,
    caller: Authenticated,
    headers: HeaderMap,
    body: Json<MessageRequest>,
) -> Created<Page<Message>> {
    let key = idempotency_key(&headers);
    context.app.activity.require(&caller, Scope::Messages, || Action::Message { agent: "*".into() })?;
    let request = body.read(&caller, Scope::Messages).await?;
    let messages = context.app.messages.send(&caller, request, key, Door::Direct).await?;
    Ok((StatusCode::CREATED, super::single_page(messages)))
}

pub(super) fn idempotency_key(headers: &HeaderMap) -> Option<String> {
    let key = headers.get("idempotency-key")?;
    if key.is_empty() {
        return None;
    }
    Some(key.as_bytes().escape_ascii().to_string())
}

/// One message. `wait` is for it to be done, dead or discarded.
#[utoipa::path(
    get,
    path = "/api/v1/messages/{id}",
    tag = "Agents",
    security(("key" = ["read"])),
    params(MessagePath, Wait, MessageQuery),
    responses((status = OK, description = "The message.", body = Message))
)]
async fn get_message(
    context: State,
    caller: Authenticated,
    Path(message): Path<MessagePath>,
    Query(wait): Query<Wait>,
    Query(query): Query<MessageQuery>,
) -> Answer<Message> {
    let waiting = context.app.messages.wait(&caller, &message.id, query.r#while, wait.duration());
    Ok(axum::Json(caller.while_valid(waiting).await?))
}

/// Put a dead message at the end of its agent's queue.
#[utoipa::path(
    post,
    path = "/api/v1/messages/{id}/retry",
    tag = "Agents",
    security(("key" = ["messages"])),
    params(MessagePath),
    responses((status = OK, description = "The message.", body = Message))
)]
async fn retry_message(context: State, caller: Authenticated, Path(message): Path<MessagePath>) -> Answer<Message> {
    Ok(axum::Json(context.app.messages.retry(&caller, &message.id).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ForwardRequest {
    /// An agent's name.
    to: String,
}

/// Send a message on to another agent, and discard it. It must be dead, or queued for an agent that is gone.
#[utoipa::path(
    post,
    path = "/api/v1/messages/{id}/forward",
    tag = "Agents",
    security(("key" = ["messages"])),
    params(MessagePath),
    request_body = ForwardRequest,
    responses((status = CREATED, description = "The new message.", body = Message))
)]
async fn forward_message(
    context: State,
    caller: Authenticated,
    Path(message): Path<MessagePath>,
    body: Json<ForwardRequest>,
) -> Created<Message> {
    let request = body.read(&caller, Scope::Messages).await?;
    let sent = context.app.messages.forward(&caller, &message.id, &request.to).await?;
    Ok((StatusCode::CREATED, axum::Json(sent)))
}

/// Discard a message that is held, queued or dead.
#[utoipa::path(
    delete,
    path = "/api/v1/messages/{id}",
    tag = "Agents",
    security(("key" = ["messages"])),
    params(MessagePath),
    responses((status = OK, description = "The message.", body = Message))
)]
async fn discard_message(context: State, caller: Authenticated, Path(message): Path<MessagePath>) -> Answer<Message> {
    Ok(axum::Json(context.app.messages.discard(&caller, &message.id).await?))
}
