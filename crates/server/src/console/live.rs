//! `/live`: the names of the events as they happen, and a beat by which a page can tell that the line is up.

use axum::Router;
use axum::extract::Request;
use axum::routing::get;
use futures_util::{StreamExt, stream};
use serde::Deserialize;

use super::device::Device;
use super::{Reply, Routes};
use crate::body::Query;
use crate::socket::{self, Socket, Traffic};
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
    let names = stream::unfold(events, |mut events| async move {
        let event = events.next().await.inspect_err(|error| tracing::warn!(%error, "an event stream ended")).ok()?;
        Some((event.name, events))
    });
    socket::accept(&context, &device.access, request, Traffic::Stream, |Socket { outgoing, incoming }| async move {
        drop(incoming);
        let mut names = std::pin::pin!(streaming::kept_alive(names, || "beat".to_owned()));
        while let (Ok(room), Some(name)) = (outgoing.reserve().await, names.next().await) {
            room.send(name.into());
        }
    })
}
