//! The sidecar: the supervise tools inside a sandbox, where a folder is the only way to the host. It has no key, no
//! sessions and no authority, since all that it does is write files that the agent could write itself.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{ALLOW, CONTENT_TYPE, ORIGIN};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use towline_proposals::{self as proposals, MAX_FILE, Outbox, Tool, pending_result};
use towline_wire::{Era, Object, Reply, Revision, RpcError, code};

use crate::body;

/// How long a body may stall.
const STALL: std::time::Duration = std::time::Duration::from_secs(30);
/// JSON can spend six bytes on one byte of a file.
const MAX_BODY: usize = 7 * MAX_FILE;
/// Further clients wait to be accepted.
const MAX_CONNECTIONS: usize = 128;
/// Further calls are told "pending" at once, so that waiting never takes every connection.
const MAX_WAITERS: usize = 64;
/// How long a connection may take over a request's headers, or sit idle.
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);
/// The folder is polled, because file events don't cross every kind of mount.
const POLL: Duration = Duration::from_millis(50);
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
        let tools = Arc::new(Tools {
            outbox: Arc::new(Mutex::new(outbox)),
            patience,
            waiters: Semaphore::new(MAX_WAITERS),
            draining: CancellationToken::new(),
        });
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
    let (mut parts, content) = request.into_parts();
    // Any declared type will do: browsers are kept out by their Origin.
    parts.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let (id, asked) = match body::read_json(&parts.headers, content, MAX_BODY, STALL).await {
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

/// What a message asks for.
enum Asked {
    Nothing,
    Known(Value),
    Decision(proposals::Request),
}

/// The raw id, and what is asked. `Message` won't do here, since it refuses the null id that these clients may send.
fn read(bytes: &[u8]) -> (String, Result<Asked, RpcError>) {
    if let Some(envelope) = str::from_utf8(bytes).ok().and_then(|text| Object::parse(text).ok()) {
        return (envelope.get("id").unwrap_or("null").to_owned(), interpret(&envelope));
    }
    let error = match serde_json::from_slice::<&serde_json::value::RawValue>(bytes) {
        Ok(_) => RpcError::invalid_request("Invalid request: send one JSON object"),
        Err(error) => RpcError::new(code::PARSE, format!("Parse error: {error}")),
    };
    ("null".into(), Err(error))
}

fn interpret(envelope: &Object) -> Result<Asked, RpcError> {
    let invalid = |cause| RpcError::invalid_request(format!("Invalid request: {cause}"));
    if envelope.string("jsonrpc").as_deref() != Some("2.0") {
        return Err(invalid("\"jsonrpc\" must be \"2.0\""));
    }
    let method = envelope.string("method").ok_or_else(|| invalid("\"method\" must be a string"))?;
    if envelope.get("id").is_none() {
        return Ok(Asked::Nothing);
    }
    let params = envelope.child("params");
    Ok(match &*method {
        "initialize" => {
            let version = params.string("protocolVersion").map_or(Revision::V2024_11_05, |asked| {
                Revision::parse(&asked).filter(|known| known.era() == Era::Legacy).unwrap_or(Revision::LAST_LEGACY)
            });
            Asked::Known(json!({
                "protocolVersion": version.as_str(),
                "capabilities": {"tools": {"listChanged": false}},
                "serverInfo": {"name": "claude-bottle-supervise", "version": env!("CARGO_PKG_VERSION")},
            }))
        }
        "ping" => Asked::Known(json!({})),
        "tools/list" => Asked::Known(json!({"tools": Tool::ALL.map(Tool::definition)})),
        "tools/call" => {
            let (tool, arguments) = (params.string("name").unwrap_or_default(), params.get("arguments"));
            let request = proposals::Request::from_call(&tool, arguments.unwrap_or("{}"));
            Asked::Decision(request.map_err(RpcError::invalid_params)?)
        }
        other => return Err(RpcError::method_not_found(other)),
    })
}

struct Tools {
    outbox: Arc<Mutex<Outbox>>,
    patience: Option<Duration>,
    waiters: Semaphore,
    draining: CancellationToken,
}

impl Tools {
    async fn call(&self, request: proposals::Request) -> io::Result<Value> {
        let (began, seat) = (Instant::now(), self.waiters.try_acquire());
        let id = self.with_outbox(|outbox| outbox.propose(request)).await?;
        let mut warned = false;
        loop {
            // A time-out never cuts this short: it could put a decision away that nobody was told.
            let wanted = id.clone();
            match self.with_outbox(move |outbox| outbox.collect(&wanted)).await {
                Ok(Some(decision)) => return Ok(decision.result()),
                Ok(None) => {}
                // The host will replace it.
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    if !std::mem::replace(&mut warned, true) {
                        tracing::warn!(proposal = id, why = ?error.to_string(), "ignoring a response file");
                    }
                }
                Err(error) => return Err(error),
            }
            let waited_out = self.patience.is_some_and(|patience| began.elapsed() >= patience);
            if waited_out || seat.is_err() || self.draining.is_cancelled() {
                return Ok(pending_result(&id));
            }
            sleep(POLL).await;
        }
    }

    async fn with_outbox<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Outbox) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        // Waiting for the lock here, not on the thread, keeps a call whose client has left from leaving work behind.
        let mut outbox = self.outbox.clone().lock_owned().await;
        tokio::task::spawn_blocking(move || work(&mut outbox)).await?
    }
}
