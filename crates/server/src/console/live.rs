//! `/live`: the names of the events as they happen, and a beat by which a page can tell that the line is up.

use axum::Router;
use axum::extract::Request;
use axum::routing::get;
use futures_util::StreamExt;
use serde::Deserialize;

use super::device::Device;
use super::{Reply, Routes};
use crate::body::Query;
use crate::socket::{self};
use crate::{State, streaming};

pub(super) fn routes() -> Routes {
    Router::new().route("/live", get(follow))
}

#[derive(Deserialize)]
struct Since {
    after: Option<String>,
}

async fn follow(context: State, device: Device, Query(since): Query<Since>, request: Request) -> Reply {
    let events = context.app.events(&device, since.after.as_deref()).await?;
    let names = streaming::kept_alive(events.into_stream().map(|event| event.name), || "beat".to_owned());
    socket::push(&context, &device.access, request, names)
}
