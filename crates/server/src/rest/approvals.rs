//! `/api/v1/approvals`, `/api/v1/grants`, and the routes that consult the rules.

use std::sync::Arc;

use axum::extract::Path;
use axum::response::Response;
use serde::Deserialize;
use towline_app::{HookAgent, HookAnswer, HookRequest, PolicyAnswer, PolicyRequest, PolicyText};
use towline_base::Paging;
use towline_gate::{Action, Approval, Decision, Grant};
use towline_identity::Scope;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Answer, Page};
use crate::authenticated::Authenticated;
use crate::body::{Json, Query};
use crate::{Context, Problem, State};

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new()
        .routes(routes!(list_approvals))
        .routes(routes!(get_approval))
        .routes(routes!(get_attachment))
        .routes(routes!(decide))
        .routes(routes!(list_grants))
        .routes(routes!(get_grant, revoke_grant))
        .routes(routes!(show_policy))
        .routes(routes!(test_policy))
        .routes(routes!(claude_hook))
        .routes(routes!(codex_hook))
        .routes(routes!(gemini_hook))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ApprovalsQuery {
    #[param(inline)]
    state: Option<towline_gate::State>,
}

/// The approvals, newest first.
#[utoipa::path(
    get,
    path = "/api/v1/approvals",
    tag = "Approvals",
    security(("key" = ["read"])),
    params(ApprovalsQuery, Paging),
    responses((status = OK, description = "One page.", body = Page<Approval>))
)]
async fn list_approvals(
    context: State,
    caller: Authenticated,
    Query(query): Query<ApprovalsQuery>,
    Query(paging): Query<Paging>,
) -> Answer<Page<Approval>> {
    Ok(axum::Json(context.app.approvals.list(&caller, query.state, &paging).await?))
}

/// One approval.
#[utoipa::path(
    get,
    path = "/api/v1/approvals/{id}",
    tag = "Approvals",
    security(("key" = ["read"])),
    params(("id" = String, Path)),
    responses((status = OK, description = "The approval.", body = Approval))
)]
async fn get_approval(context: State, caller: Authenticated, Path(id): Path<String>) -> Answer<Approval> {
    Ok(axum::Json(context.app.approvals.get(&caller, &id).await?))
}

/// An attachment of the message or the task that waits for this approval.
#[utoipa::path(
    get,
    path = "/api/v1/approvals/{id}/attachments/{number}",
    tag = "Approvals",
    security(("key" = ["approve"])),
    params(
        ("id" = String, Path),
        ("number" = usize, Path, description = "Its place in the approval's `arguments.attachments`, from 0.")
    ),
    responses((
        status = OK,
        description = "Its contents: plain text, or an image with its own media type.",
        content_type = "*/*",
        body = String
    ))
)]
async fn get_attachment(
    context: State,
    caller: Authenticated,
    Path((id, number)): Path<(String, usize)>,
) -> Result<Response, Problem> {
    let (info, content) = context.app.messages.held_attachment(&caller, &id, number).await?;
    Ok(crate::attachment::response(&info, content))
}

/// Decide. The same decision again is harmless; another is answered 409.
#[utoipa::path(
    post,
    path = "/api/v1/approvals/{id}/decision",
    tag = "Approvals",
    security(("key" = ["approve"])),
    params(("id" = String, Path)),
    request_body = Decision,
    responses((status = OK, description = "The approval, once the decision is committed.", body = Approval))
)]
async fn decide(
    context: State,
    caller: Authenticated,
    Path(id): Path<String>,
    body: Json<Decision>,
) -> Answer<Approval> {
    let decision = body.read(&caller, Scope::Approve).await?;
    Ok(axum::Json(context.app.approvals.decide(&caller, &id, decision).await?))
}

/// The grants that hold now.
#[utoipa::path(
    get,
    path = "/api/v1/grants",
    tag = "Approvals",
    security(("key" = ["read"])),
    responses((status = OK, description = "The grants.", body = Page<Grant>))
)]
async fn list_grants(context: State, caller: Authenticated) -> Answer<Page<Grant>> {
    Ok(super::single_page(context.app.approvals.grants(&caller).await?))
}

/// One grant.
#[utoipa::path(
    get,
    path = "/api/v1/grants/{id}",
    tag = "Approvals",
    security(("key" = ["read"])),
    params(("id" = String, Path)),
    responses((status = OK, description = "The grant.", body = Grant))
)]
async fn get_grant(context: State, caller: Authenticated, Path(id): Path<String>) -> Answer<Grant> {
    Ok(axum::Json(context.app.approvals.grant(&caller, &id).await?))
}

/// Take a grant back.
#[utoipa::path(
    delete,
    path = "/api/v1/grants/{id}",
    tag = "Approvals",
    security(("key" = ["approve"])),
    params(("id" = String, Path)),
    responses((status = OK, description = "The grant as it was.", body = Grant))
)]
async fn revoke_grant(context: State, caller: Authenticated, Path(id): Path<String>) -> Answer<Grant> {
    Ok(axum::Json(context.app.approvals.revoke_grant(&caller, &id).await?))
}

/// Which rule decides an action, and why. Nothing runs.
#[utoipa::path(
    post,
    path = "/api/v1/policy/test",
    tag = "Approvals",
    security(("key" = ["read"])),
    request_body = PolicyRequest,
    responses((status = OK, description = "The decision.", body = PolicyAnswer))
)]
async fn test_policy(context: State, caller: Authenticated, body: Json<PolicyRequest>) -> Answer<PolicyAnswer> {
    let request = body.read(&caller, Scope::Read).await?;
    Ok(axum::Json(context.app.policy.test(&caller, &request).await?))
}

/// Show the rules that are in force.
#[utoipa::path(
    get,
    path = "/api/v1/policy",
    tag = "Approvals",
    security(("key" = ["read"])),
    responses((status = OK, description = "The rules.", body = PolicyText))
)]
async fn show_policy(context: State, caller: Authenticated) -> Answer<PolicyText> {
    Ok(axum::Json(context.app.policy.show(&caller)?))
}

/// Ask whether Claude Code may use a tool. It waits up to `approvals.hold` for a person.
#[utoipa::path(
    post,
    path = "/api/v1/hooks/claude",
    tag = "Approvals",
    security(("key" = ["tools"])),
    request_body = HookRequest,
    responses((status = OK, description = "The answer.", body = HookAnswer))
)]
async fn claude_hook(context: State, caller: Authenticated, body: Json<HookRequest>) -> Answer<HookAnswer> {
    context.app.activity.require(&caller, Scope::Tools, || Action::Hook { tool: "*".into() })?;
    let request = body.read(&caller, Scope::Tools).await?;
    Ok(axum::Json(context.app.hooks.consult(&caller, HookAgent::Claude, &request).await?))
}

/// Ask whether Codex may use a tool. It waits up to `approvals.hold` for a person.
#[utoipa::path(
    post,
    path = "/api/v1/hooks/codex",
    tag = "Approvals",
    security(("key" = ["tools"])),
    request_body = HookRequest,
    responses((status = OK, description = "The answer.", body = HookAnswer))
)]
async fn codex_hook(context: State, caller: Authenticated, body: Json<HookRequest>) -> Answer<HookAnswer> {
    let request = body.read(&caller, Scope::Tools).await?;
    Ok(axum::Json(context.app.hooks.consult(&caller, HookAgent::Codex, &request).await?))
}

/// Ask whether Gemini CLI may use a tool. It waits up to `approvals.hold` for a person.
#[utoipa::path(
    post,
    path = "/api/v1/hooks/gemini",
    tag = "Approvals",
    security(("key" = ["tools"])),
    request_body = HookRequest,
    responses((status = OK, description = "The answer.", body = HookAnswer))
)]
async fn gemini_hook(context: State, caller: Authenticated, body: Json<HookRequest>) -> Answer<HookAnswer> {
    let request = body.read(&caller, Scope::Tools).await?;
    Ok(axum::Json(context.app.hooks.consult(&caller, HookAgent::Gemini, &request).await?))
}
