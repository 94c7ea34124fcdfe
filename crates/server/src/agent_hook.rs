//! The route of `towline hook agent`. Only that command calls it, with the key of an agent that Towline started, so it is
//! no part of the REST API.

use std::sync::Arc;

use axum::Router;
use axum::routing::post;
use towline_runs::agents::{HookAnswer, HookRequest};

use crate::body::Json;
use crate::edge::Authenticated;
use crate::{Context, Problem, State};

pub(crate) fn router() -> Router<Arc<Context>> {
    Router::new().route("/hooks/agent", post(ask))
}

async fn ask(
    context: State,
    caller: Authenticated,
    body: Json<HookRequest>,
) -> Result<axum::Json<HookAnswer>, Problem> {
    Ok(axum::Json(context.app.agent_hook(&caller, &body.read_for_anyone().await?).await?))
}
