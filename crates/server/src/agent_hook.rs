//! The route of `towline hook agent`. Only that command calls it, with the key of an agent that Towline started, so it
//! is no part of the REST API.

use std::sync::Arc;

use axum::Router;
use axum::routing::post;
use towline_agents::{HookAnswer, HookRequest};

use crate::authenticated::Authenticated;
use crate::body::Json;
use crate::{Context, Problem, State};

pub(crate) fn router() -> Router<Arc<Context>> {
    Router::new().route("/hooks/agent", post(ask))
}

async fn ask(
    context: State,
    caller: Authenticated,
    body: Json<HookRequest>,
) -> Result<axum::Json<HookAnswer>, Problem> {
    let request = body.read_for_anyone().await?;
    Ok(axum::Json(context.app.agents.hook(&caller, &request).await?))
}
