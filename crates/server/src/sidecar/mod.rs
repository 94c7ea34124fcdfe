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

use self::messages::{Action, Incoming};
use self::tools::Tools;
use crate::listener::ACCEPT_PAUSE;
use crate::{Problem, body};

/// How long a body may stall.
const STALL: Duration = Duration::from_secs(30);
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
        let mut connections = JoinSet::new();
        let mut stop = std::pin::pin!(stop);
        loop {
            tokio::select! {
                () = &mut stop => break,
                Some(_) = connections.join_next() => {}
                accepted = self.socket.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, _)) => {
                        connections.spawn(serve_connection(tools.clone(), stream));
                    }
                    Err(error) => {
                        tracing::warn!(%error, "could not accept a connection");
                        sleep(ACCEPT_PAUSE).await;
                    }
                },
            }
        }
        drop(self.socket);
        tools.draining.cancel();
        let all_closed = async { while connections.join_next().await.is_some() {} };
        let _ = timeout(GRACE, all_closed).await;
    }
}

/// A client that leaves drops its call, so the decision stays in the folder for a repeat.
async fn serve_connection(tools: Arc<Tools>, stream: TcpStream) -> hyper::Result<()> {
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
    let bytes = match body::read(&parts.headers, content, MAX_BODY, STALL).await {
        Ok(bytes) => bytes,
        Err(problem) => return refuse_body(&problem),
    };
    let Incoming { raw_id, action } = messages::parse(&bytes);
    // The call may wait for long, and its body can be megabytes.
    drop(bytes);
    let outcome = match action {
        Ok(Action::Ignore) => return StatusCode::ACCEPTED.into_response(),
        Ok(Action::Answer(result)) => Ok(result),
        Ok(Action::Propose(request)) => tools.call(request).await.map_err(|error| {
            tracing::warn!(%error, "a proposal failed");
            RpcError::internal(format!("the queue folder: {error}"))
        }),
        Err(error) => Err(error),
    };
    let reply = match outcome {
        Ok(result) => Reply::result(&raw_id, &result.to_string()),
        Err(error) => Reply::error(&raw_id, &error),
    };
    answer(StatusCode::OK, reply)
}

fn refuse_body(problem: &Problem) -> Response {
    let status = StatusCode::from_u16(problem.status).unwrap_or(StatusCode::BAD_REQUEST);
    if status == StatusCode::PAYLOAD_TOO_LARGE {
        return refusal(status, &format!("the body is over {MAX_BODY} bytes; a file may have up to {MAX_FILE}"));
    }
    refusal(status, &problem.detail)
}

fn answer(status: StatusCode, reply: Reply) -> Response {
    (status, [(CONTENT_TYPE, "application/json")], reply.text).into_response()
}

fn refusal(status: StatusCode, why: &str) -> Response {
    answer(status, Reply::error("null", &RpcError::invalid_request(why)))
}
