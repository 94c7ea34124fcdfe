//! Accepts connections, up to the limit, and closes them in order at shutdown.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;
use towline_app::App;

use crate::edge::Edge;
use crate::{Context, Problem};

/// How long a connection may take over a request's headers, or sit idle. It outlasts the 90 s for which common
/// clients keep a connection, so that they are the ones to close it.
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);
/// How many connections over the limit are being told so at once; more are just closed.
const MAX_REFUSALS: usize = 64;

pub struct Listener {
    socket: TcpSocket,
    address: SocketAddr,
}

impl Listener {
    /// Takes the address, and accepts nothing yet.
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        Ok(Self { address: socket.local_addr()?, socket })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `draining` is cancelled, then until each connection has finished the response that it is on.
    pub fn serve(self, app: Arc<App>, draining: CancellationToken) -> io::Result<impl Future<Output = ()>> {
        Ok(Self::accept(self.socket.listen(4096)?, app, draining))
    }

    async fn accept(socket: tokio::net::TcpListener, app: Arc<App>, draining: CancellationToken) {
        let settings = app.config().edge.clone();
        let (max_message, ping) = (settings.max_message, settings.ping);
        let context = Arc::new(Context { app, max_message, ping, draining: draining.clone() });
        let edge = Arc::new(Edge::new(context));
        let (connections, refusals) = (TaskTracker::new(), Arc::new(Semaphore::new(MAX_REFUSALS)));
        while let Some(accepted) = draining.run_until_cancelled(socket.accept()).await {
            match accepted {
                Ok((stream, _)) if connections.len() >= settings.max_connections => {
                    edge.context.app.metrics.count_response(503);
                    if let Ok(permit) = refusals.clone().try_acquire_owned() {
                        let refusal = timeout(Duration::from_secs(1), refuse(stream, settings.max_connections));
                        tokio::spawn(async move { (refusal.await, permit) });
                    }
                }
                Ok((stream, _)) => drop(tokio::spawn(connection(edge.clone(), stream, connections.token()))),
                Err(error) => {
                    // Most likely the process is out of descriptors, which only time can mend.
                    tracing::warn!(%error, "could not accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(socket);
        connections.close();
        connections.wait().await;
    }
}

/// A connection's place among those that are open. A WebSocket takes it over from the connection that it began as.
pub(crate) struct Seat {
    /// The address that the connection came in on.
    pub(crate) local: SocketAddr,
    app: Arc<App>,
    _counted: TaskTrackerToken,
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.app.metrics.connections.dec();
    }
}

async fn connection(edge: Arc<Edge>, stream: TcpStream, counted: TaskTrackerToken) {
    if let Err(error) = converse(&edge, stream, counted).await {
        tracing::debug!(%error, "a connection ended badly");
    }
}

async fn converse(edge: &Edge, stream: TcpStream, counted: TaskTrackerToken) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let seat = Arc::new(Seat { local: stream.local_addr()?, app: edge.context.app.clone(), _counted: counted });
    seat.app.metrics.connections.inc();
    let service = service_fn(|request| edge.handle(request, &seat).map(Ok::<_, Infallible>));
    let mut http = http1::Builder::new();
    let connection = http
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = std::pin::pin!(connection.with_upgrades());
    // Polling the token with every request would take its lock; this way it is polled when it wakes.
    let mut draining = FuturesUnordered::from_iter([edge.context.draining.cancelled()]);
    let ended = tokio::select! {
        biased;
        ended = &mut connection => ended,
        _ = draining.next() => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    ended.map_err(io::Error::other)
}

async fn refuse(mut stream: TcpStream, limit: usize) -> io::Result<()> {
    let detail = format!("the limit of {limit} connections is reached; try again, or raise limits.connections");
    let body = serde_json::to_string(&Problem::new(hyper::StatusCode::SERVICE_UNAVAILABLE, detail))?;
    let head = "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1\r\ncontent-type: application/problem+json";
    // A client takes an answer that comes before its request for a fault.
    stream.read_u8().await?;
    stream.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes()).await?;
    stream.shutdown().await?;
    // Closing with the request unread would reset the connection, and could take the answer with it.
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
}
