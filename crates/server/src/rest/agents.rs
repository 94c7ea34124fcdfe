//! `/api/v1/agents`, and the transcripts of their runs.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::StatusCode;
use serde::Deserialize;
use towline_agents::{Agent, Steer, Transcript, TranscriptRequest};
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::runs::RunPath;
use super::{Answer, Page, Wait};
use crate::authenticated::Authenticated;
use crate::body::Query;
use crate::{Context, Problem, State};

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new()
        .routes(routes!(list_agents))
        .routes(routes!(get_agent))
        .routes(routes!(agent_transcript))
        .routes(routes!(run_transcript))
        .routes(routes!(start_agent))
        .routes(routes!(stop_agent))
        .routes(routes!(reset_agent))
        .routes(routes!(interrupt_agent))
        .routes(routes!(pause_agent))
        .routes(routes!(resume_agent))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct AgentPath {
    name: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct TranscriptQuery {
    /// Of the page before, or of a message.
    cursor: Option<String>,
    /// Ends the page with the first prompt that is not its first entry. Use it to read one turn.
    by_turn: Option<bool>,
}

/// The configured agents.
#[utoipa::path(
    get,
    path = "/api/v1/agents",
    tag = "Agents",
    security(("key" = ["read"])),
    responses((status = OK, description = "The agents.", body = Page<Agent>))
)]
async fn list_agents(context: State, caller: Authenticated) -> Answer<Page<Agent>> {
    Ok(super::single_page(context.app.agents.list(&caller)?))
}

/// One agent.
#[utoipa::path(
    get,
    path = "/api/v1/agents/{name}",
    tag = "Agents",
    security(("key" = ["read"])),
    params(AgentPath),
    responses((status = OK, description = "The agent.", body = Agent))
)]
async fn get_agent(context: State, caller: Authenticated, Path(agent): Path<AgentPath>) -> Answer<Agent> {
    Ok(axum::Json(context.app.agents.get(&caller, &agent.name)?))
}

/// The transcript of an agent's latest run.
#[utoipa::path(
    get,
    path = "/api/v1/agents/{name}/transcript",
    tag = "Agents",
    security(("key" = ["read"])),
    params(AgentPath, TranscriptQuery, Wait),
    responses((status = OK, description = "One page, oldest first.", body = Transcript))
)]
async fn agent_transcript(
    context: State,
    caller: Authenticated,
    Path(AgentPath { name }): Path<AgentPath>,
    query: Query<TranscriptQuery>,
    wait: Query<Wait>,
) -> Answer<Transcript> {
    let Some(id) = context.app.agents.get(&caller, &name)?.run_id else {
        let detail = format!("the agent \"{name}\" has not run yet; send it a message");
        return Err(Problem::new(StatusCode::NOT_FOUND, detail));
    };
    run_transcript(context, caller, Path(RunPath { id: id.to_string() }), query, wait).await
}

/// The prompts, replies, tool calls and decisions in an agent's run. `wait` is for a page that would be empty.
#[utoipa::path(
    get,
    path = "/api/v1/runs/{id}/transcript",
    tag = "Agents",
    security(("key" = ["read"])),
    params(RunPath, TranscriptQuery, Wait),
    responses((status = OK, description = "One page, oldest first.", body = Transcript))
)]
async fn run_transcript(
    context: State,
    caller: Authenticated,
    Path(run): Path<RunPath>,
    Query(query): Query<TranscriptQuery>,
    Query(wait): Query<Wait>,
) -> Answer<Transcript> {
    let by_turn = query.by_turn.unwrap_or(false);
    let request = TranscriptRequest { cursor: query.cursor.as_deref(), patience: wait.duration(), by_turn };
    let waiting = context.app.agents.transcript(&caller, &run.id, request);
    Ok(axum::Json(caller.while_valid(waiting).await?))
}

/// Start an agent, or try one that has failed again.
#[utoipa::path(
    post,
    path = "/api/v1/agents/{name}/start",
    tag = "Agents",
    security(("key" = ["agents"])),
    params(AgentPath),
    responses((status = OK, description = "The agent, once it has a session or has failed.", body = Agent))
)]
async fn start_agent(context: State, caller: Authenticated, Path(agent): Path<AgentPath>) -> Answer<Agent> {
    Ok(axum::Json(context.app.agents.steer(&caller, &agent.name, Steer::Start).await?))
}

/// Have an agent forget its conversation, and begin a new one. This cuts off its turn, and its queued messages stay.
#[utoipa::path(
    post,
    path = "/api/v1/agents/{name}/reset",
    tag = "Agents",
    security(("key" = ["agents"])),
    params(AgentPath),
    responses((status = OK, description = "The agent, with its new session if it was running.", body = Agent))
)]
async fn reset_agent(context: State, caller: Authenticated, Path(agent): Path<AgentPath>) -> Answer<Agent> {
    Ok(axum::Json(context.app.agents.steer(&caller, &agent.name, Steer::Reset).await?))
}

/// End every process of an agent. Its queued messages stay.
#[utoipa::path(
    post,
    path = "/api/v1/agents/{name}/stop",
    tag = "Agents",
    security(("key" = ["agents"])),
    params(AgentPath),
    responses((status = OK, description = "The agent, once no process of it is left.", body = Agent))
)]
async fn stop_agent(context: State, caller: Authenticated, Path(agent): Path<AgentPath>) -> Answer<Agent> {
    Ok(axum::Json(context.app.agents.steer(&caller, &agent.name, Steer::Stop).await?))
}

/// Cancel an agent's turn. Its message becomes a dead letter.
#[utoipa::path(
    post,
    path = "/api/v1/agents/{name}/interrupt",
    tag = "Agents",
    security(("key" = ["agents"])),
    params(AgentPath),
    responses((status = OK, description = "The agent, once the turn is over.", body = Agent))
)]
async fn interrupt_agent(context: State, caller: Authenticated, Path(agent): Path<AgentPath>) -> Answer<Agent> {
    Ok(axum::Json(context.app.agents.steer(&caller, &agent.name, Steer::Interrupt).await?))
}

/// Stop every process of an agent, until it is resumed.
#[utoipa::path(
    post,
    path = "/api/v1/agents/{name}/pause",
    tag = "Agents",
    security(("key" = ["agents"])),
    params(AgentPath),
    responses((status = OK, description = "The agent, once it is paused.", body = Agent))
)]
async fn pause_agent(context: State, caller: Authenticated, Path(agent): Path<AgentPath>) -> Answer<Agent> {
    Ok(axum::Json(context.app.agents.steer(&caller, &agent.name, Steer::Pause).await?))
}

/// Let a paused agent go on.
#[utoipa::path(
    post,
    path = "/api/v1/agents/{name}/resume",
    tag = "Agents",
    security(("key" = ["agents"])),
    params(AgentPath),
    responses((status = OK, description = "The agent, once it is running.", body = Agent))
)]
async fn resume_agent(context: State, caller: Authenticated, Path(agent): Path<AgentPath>) -> Answer<Agent> {
    Ok(axum::Json(context.app.agents.steer(&caller, &agent.name, Steer::Resume).await?))
}
