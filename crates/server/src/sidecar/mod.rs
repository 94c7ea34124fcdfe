//! The sidecar: the supervise tools inside a sandbox, where a folder is the only way to the host. It has no key, no
//! sessions and no authority, since all that it does is write files that the agent could write itself.

mod messages;
mod tools;

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{ALLOW, CONTENT_TYPE, ORIGIN};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use towline_proposals::{MAX_FILE, Outbox};
use towline_wire::{Reply, RpcError};

use self::messages::{Asked, read};
use self::tools::Tools;
use crate::body;

/// How long a body may stall.
const STALL: std::time::Duration = std::time::Duration::from_secs(30);
/// JSON can spend six bytes on one byte of a file.
const MAX_BODY: usize = 7 * MAX_FILE;
/// Further clients wait to be accepted.
const MAX_CONNECTIONS: usize = 128;
/// How long a connection may take over a request's headers, or sit idle.
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);
/// How long the last answers may take at shutdown.
const GRACE: Duration = Duration::from_secs(2);

pub struct Sidecar {
    socket: TcpListener,
}

impl Sidecar {
    pub async fn bind(address: SocketAddr) -> io::Result<Self> {
        Ok(Self { socket: TcpListener::bind(address).await? })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Serves until `stop`. A call waits for its decision until then, or for `patience`.
    pub async fn serve(self, outbox: Outbox, patience: Option<Duration>, stop: impl Future<Output = ()>) {
        let tools = Arc::new(Tools::new(outbox, patience));
        let (mut connections, mut stop) = (JoinSet::new(), std::pin::pin!(stop));
        loop {
            tokio::select! {
                () = &mut stop => break,
                Some(_) = connections.join_next() => {}
                accepted = self.socket.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, _)) => drop(connections.spawn(converse(tools.clone(), stream))),
                    Err(error) => {
                        tracing::warn!(%error, "could not accept a connection");
                        sleep(Duration::from_millis(100)).await;
                    }
                },
            }
        }
        drop(self.socket);
        tools.draining.cancel();
        timeout(GRACE, async { while connections.join_next().await.is_some() {} }).await.ok();
    }
}

/// A client that leaves drops its call, so the decision stays in the folder for a repeat.
async fn converse(tools: Arc<Tools>, stream: TcpStream) -> hyper::Result<()> {
    let service = service_fn(|request: Request<_>| route(&tools, request.map(Body::new)).map(Ok::<_, Infallible>));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), service));
    if let Some(ended) = tools.draining.run_until_cancelled(&mut connection).await {
        return ended;
    }
    connection.as_mut().graceful_shutdown();
    connection.await
}

async fn route(tools: &Tools, request: Request) -> Response {
    let response = match (request.method(), request.uri().path()) {
        _ if request.headers().contains_key(ORIGIN) => {
            refusal(StatusCode::FORBIDDEN, "the sidecar does not serve web pages; send no Origin header")
        }
        (&Method::POST, "/") => return post(tools, request).await,
        (&Method::GET | &Method::HEAD, "/health") => "ok\n".into_response(),
        (_, "/") => ([(ALLOW, "POST")], refusal(StatusCode::METHOD_NOT_ALLOWED, "use POST")).into_response(),
        _ => refusal(StatusCode::NOT_FOUND, "the sidecar serves only POST / and GET /health"),
    };
    body::discard(request);
    response
}

async fn post(tools: &Tools, request: Request) -> Response {
    let (parts, content) = request.into_parts();
    // Any declared type will do: browsers are kept out by their Origin.
    let (id, asked) = match body::read(&parts.headers, content, MAX_BODY, STALL).await {
        Ok(bytes) => read(&bytes),
        Err(problem) => {
            let status = StatusCode::from_u16(problem.status).unwrap_or(StatusCode::BAD_REQUEST);
            let too_large = format!("the body is over {MAX_BODY} bytes; a file may have up to {MAX_FILE}");
            return refusal(status, if status == StatusCode::PAYLOAD_TOO_LARGE { &too_large } else { &problem.detail });
        }
    };
    let outcome = match asked {
        Ok(Asked::Nothing) => return StatusCode::ACCEPTED.into_response(),
        Ok(Asked::Known(result)) => Ok(result),
        Ok(Asked::Decision(request)) => tools.call(request).await.map_err(|error| {
            tracing::warn!(%error, "a proposal failed");
            RpcError::internal(format!("the queue folder: {error}"))
        }),
        Err(error) => Err(error),
    };
    let reply =
        outcome.map_or_else(|error| Reply::error(&id, &error), |result| Reply::result(&id, &result.to_string()));
    answer(StatusCode::OK, reply)
}

fn answer(status: StatusCode, reply: Reply) -> Response {
    (status, [(CONTENT_TYPE, "application/json")], reply.text).into_response()
}

fn refusal(status: StatusCode, why: &str) -> Response {
    answer(status, Reply::error("null", &RpcError::invalid_request(why)))
}
