//! Times and traces the routes. MCP requests are observed in the app, whichever transport they came by.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use axum::http::HeaderMap;
use axum::middleware::Next;
use axum::response::Response;
use towline_app::Parent;
use towline_gate::Access;

use crate::State;

pub(crate) fn parent(headers: &HeaderMap) -> Parent {
    Parent::read(|name| headers.get(name)?.to_str().ok())
}

/// Only a request with a key gets a span, which leaves out monitors' probes and strangers.
pub(crate) async fn route(context: State, route: MatchedPath, request: Request, next: Next) -> Response {
    let (app, route, began) = (&context.app, route.as_str(), Instant::now());
    let traced = app.traces.as_ref().zip(request.extensions().get::<Arc<Access>>()).filter(|_| route != "/metrics");
    let span = traced.map(|(traces, access)| {
        let span = traces.span(format!("{:.10} {route}", request.method().as_str()), Some(&parent(request.headers())));
        span.set("http.route", route.to_owned());
        span.set("towline.caller", access.caller.name.clone());
        span
    });
    let response = next.run(request).await;
    app.metrics.time_request(route, began.elapsed());
    if let Some(span) = span {
        span.set("http.response.status_code", i64::from(response.status().as_u16()));
        response.status().is_server_error().then(|| span.fail(response.status().as_str().into()));
    }
    response
}
