//! `/live`: the names of the events as they happen, and a beat by which a page can tell that the line is up.

use axum::Router;
use axum::extract::Request;
use axum::routing::get;
use futures_util::StreamExt;
use serde::Deserialize;

use super::device::Device;
use super::{Reply, Routes};
use crate::body::Query;
use crate::{State, socket, streaming};

pub(super) fn routes() -> Routes {
    Router::new().route("/live", get(follow))
}

#[derive(Deserialize)]
struct LiveQuery {
    after: Option<String>,
}

async fn follow(context: State, device: Device, Query(query): Query<LiveQuery>, request: Request) -> Reply {
    let events = context.app.events.follow(&device, query.after.as_deref()).await?;
    let names = events.into_stream().map(|event| event.name).boxed();
    socket::push(&context, &device.access, request, streaming::kept_alive(names, || "beat".to_owned()))
}
