//! The console: pages rendered here, and forms that post back to the same calls that every door makes.
//!
//! A page is kept up to date by fetching it again when `/live` says that something has changed, and `assets/morph.js`
//! works the difference in. So there is one rendering of everything, and catching up after a sleep is one more fetch.

mod activity;
mod agents;
mod assets;
mod conversation;
mod credentials;
mod device;
mod inbox;
mod layout;
mod live;
mod pairing;
mod plans;
mod reply;
mod runs;
mod settings;
mod show;
mod tasks;
mod tools;

use std::sync::Arc;

use axum::Router;
use axum::response::Response;

pub(crate) use self::credentials::{Identity, identify};
pub(crate) use self::reply::refuse;
use crate::{Context, Problem};

type Routes = Router<Arc<Context>>;
type Reply = Result<Response, Problem>;

pub(crate) fn serves(path: &str) -> bool {
    let first = path.split('/').nth(1).unwrap_or_default();
    let pages =
        ["", "activity", "approvals", "runs", "agents", "tasks", "messages", "tools", "plans", "settings", "pair"];
    pages.contains(&first) || matches!(first, "live" | "assets" | "oauth")
}

/// Whether a browser that is not signed in gets any further.
pub(crate) fn is_public(path: &str) -> bool {
    path == "/pair" || path.starts_with("/assets/") || path.starts_with("/oauth/")
}

pub(crate) fn router() -> Routes {
    Router::new()
        .merge(inbox::routes())
        .merge(activity::routes())
        .merge(runs::routes())
        .merge(agents::routes())
        .merge(tasks::routes())
        .merge(conversation::routes())
        .merge(tools::routes())
        .merge(plans::routes())
        .merge(settings::routes())
        .merge(pairing::routes())
        .merge(live::routes())
        .merge(assets::routes())
        .route_layer(axum::middleware::from_fn(reply::middleware))
}
