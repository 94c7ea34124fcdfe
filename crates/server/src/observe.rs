//! Times and traces the routes. MCP requests are observed in the app, whichever transport they came by.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use axum::http::HeaderMap;
use axum::middleware::Next;
use axum::response::Response;
use towline_app::{App, Parent, Span};
use towline_identity::Access;

use crate::{State, header_text};

/// The trace that the client has begun, if any.
pub(crate) fn parent(headers: &HeaderMap) -> Parent {
    Parent::read(|name| header_text::get(headers, name))
}

pub(crate) async fn route(context: State, route: MatchedPath, request: Request, next: Next) -> Response {
    let route = route.as_str();
    let began = Instant::now();
    let span = start_span(&context.app, route, &request);
    let response = next.run(request).await;
    context.app.metrics.time_request(route, began.elapsed());
    if let Some(span) = span {
        let status = response.status();
        span.set("http.response.status_code", i64::from(status.as_u16()));
        if status.is_server_error() {
            span.fail(status.as_str().into());
        }
    }
    response
}

/// Only a request with a key gets a span, which leaves out monitors' probes and strangers.
fn start_span(app: &App, route: &str, request: &Request) -> Option<Span> {
    if route == "/metrics" {
        return None;
    }
    let traces = app.traces.as_ref()?;
    let access = request.extensions().get::<Arc<Access>>()?;
    let name = format!("{:.10} {route}", request.method().as_str());
    let span = traces.span(name, Some(&parent(request.headers())));
    span.set("http.route", route.to_owned());
    span.set("towline.caller", access.caller.name.clone());
    Some(span)
}
