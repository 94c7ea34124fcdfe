//! Accepts connections, up to the limits, and closes them in order at shutdown.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use hyper::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;
use towline_app::{App, open_files};
use towline_gate::{Access, Connection, Rate, Refusal};

use crate::edge::Edge;
use crate::shedding::{Spare, is_out_of_files};
use crate::{Context, Problem};

/// How long a connection may sit idle until its next request's headers are whole. It outlasts the 90 s for which common
/// clients keep a connection, so that they are the ones to close it.
const IDLE: Duration = Duration::from_secs(120);
/// How many connections over a limit are being told so at once; more are just closed.
const MAX_REFUSALS: usize = 64;
/// How long a client gets to take its refusal while no descriptor is left. Nothing else is accepted meanwhile.
const SHEDDING: Duration = Duration::from_millis(50);
/// The first byte of a TLS handshake.
const HANDSHAKE: u8 = 0x16;

type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// The steps of a shutdown, in their order.
#[derive(Clone, Default)]
pub struct Shutdown {
    /// Readiness fails, and all else goes on.
    pub unready: CancellationToken,
    /// What is in flight may finish, and only monitors get new answers.
    pub draining: CancellationToken,
    /// No connection is accepted.
    pub closed: CancellationToken,
}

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

    /// Serves until it is `closed`, then until each connection has finished the response that it is on.
    pub fn serve(self, app: Arc<App>, shutdown: Shutdown) -> io::Result<impl Future<Output = ()>> {
        Ok(Self::accept(self.socket.listen(4096)?, app, shutdown))
    }

    async fn accept(socket: tokio::net::TcpListener, app: Arc<App>, Shutdown { unready, draining, closed }: Shutdown) {
        let limits = app.config().edge.limits;
        let context = Arc::new(Context { app, limits, addresses: Default::default(), unready, draining });
        let edge = Arc::new(Edge::new(context.clone()));
        let (connections, refusals) = (TaskTracker::new(), Arc::new(Semaphore::new(MAX_REFUSALS)));
        let mut spare = Spare::new();
        while let Some(accepted) = closed.run_until_cancelled(socket.accept()).await {
            let (stream, peer, local) =
                match accepted.and_then(|(stream, peer)| Ok((stream.local_addr()?, stream, peer))) {
                    Ok((local, stream, peer)) => (stream, peer.ip().to_canonical(), local),
                    Err(error) => {
                        tracing::warn!(%error, "could not accept a connection");
                        let refuse = |stream| refuse_for_lack_of_files(&context, stream);
                        if !is_out_of_files(&error) || !spare.shed(&socket, refuse).await {
                            tokio::time::sleep(Duration::from_millis(100)).await;
                        }
                        continue;
                    }
                };
            match Seat::take(&context, &connections, peer, local) {
                Ok(seat) => drop(tokio::spawn(connection(edge.clone(), stream, Arc::new(seat)))),
                Err(problem) => {
                    context.app.metrics.count_response(problem.status);
                    let (context, Ok(permit)) = (context.clone(), refusals.clone().try_acquire_owned()) else {
                        continue;
                    };
                    let refusal = async move { refuse(secure(&context, stream, peer).await?, problem).await };
                    tokio::spawn(async move { (timeout(Duration::from_secs(1), refusal).await, permit) });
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
    /// The address that the connection came in on, and the one that it came from.
    pub(crate) local: SocketAddr,
    pub(crate) peer: IpAddr,
    /// It counts against the limit of that address.
    is_counted: bool,
    /// It counts against the key that has used it last.
    holder: Mutex<Option<Connection>>,
    rate: Option<Arc<Rate>>,
    context: Arc<Context>,
    _open: TaskTrackerToken,
}

impl Seat {
    fn take(context: &Arc<Context>, open: &TaskTracker, peer: IpAddr, local: SocketAddr) -> Result<Self, Problem> {
        let (limits, is_proxy) = (&context.limits, context.app.config().edge.trusts(peer));
        if open.len() >= limits.connections {
            let detail = format!(
                "the limit of {} connections is reached; try again, or raise limits.connections",
                limits.connections
            );
            return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail));
        }
        if open.len() >= open_files::room_for_connections() {
            return Err(lack_of_files());
        }
        // A proxy's connections carry many clients' requests.
        let [most, rate] =
            [limits.address_connections, limits.connection_rate].map(|limit| limit.filter(|_| !is_proxy));
        if let Some(most) = most.filter(|most| !context.addresses.enter(peer, *most)) {
            let detail = format!("this address has {most} connections open (limits.address_connections); close some");
            return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, detail));
        }
        context.app.metrics.connections.inc();
        let (rate, holder) = (rate.map(|rate| Arc::new(Rate::new(rate, "limits.connection_rate"))), Mutex::default());
        Ok(Self {
            local,
            peer,
            is_counted: most.is_some(),
            holder,
            rate,
            context: context.clone(),
            _open: open.token(),
        })
    }

    /// Counts a request, and this connection, against the limits of both.
    pub(crate) fn admit(&self, access: Arc<Access>) -> Result<Arc<Access>, Refusal> {
        access.occupy(&mut self.holder.lock())?;
        let access = match &self.rate {
            Some(rate) => access.limited(rate.clone()),
            None => access,
        };
        access.spend().map(|()| access)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.context.app.metrics.connections.dec();
        if self.is_counted {
            self.context.addresses.leave(self.peer);
        }
    }
}

/// Does the handshake, where there is TLS. This machine may still speak plain HTTP, since its commands and agents reach
/// the daemon by an address that no certificate names.
async fn secure(context: &Context, stream: TcpStream, peer: IpAddr) -> io::Result<Stream> {
    stream.set_nodelay(true)?;
    let Some(tls) = context.app.config().edge.tls.clone() else { return Ok(Either::Left(stream)) };
    let mut first = [0];
    stream.peek(&mut first).await?;
    if first == [HANDSHAKE] {
        return Ok(Either::Right(Box::new(Box::pin(TlsAcceptor::from(tls).accept(stream)).await?)));
    }
    if peer.is_loopback() || peer == stream.local_addr()?.ip().to_canonical() {
        return Ok(Either::Left(stream));
    }
    let problem = Problem::new(StatusCode::BAD_REQUEST, "this port speaks TLS; use https or wss");
    refuse(Either::Left(stream), problem).await.and(Err(io::Error::other("plain HTTP from another machine")))
}

async fn connection(edge: Arc<Edge>, stream: TcpStream, seat: Arc<Seat>) {
    if let Err(error) = converse(&edge, stream, &seat).await {
        tracing::debug!(%error, client = %seat.peer, "a connection ended badly");
    }
}

async fn converse(edge: &Edge, stream: TcpStream, seat: &Arc<Seat>) -> io::Result<()> {
    let (context, has_asked) = (&edge.context, AtomicBool::new(false));
    let deadline = Instant::now() + context.limits.stall;
    let stream = timeout_at(deadline, Box::pin(secure(context, stream, seat.peer))).await??;
    let skips_tls = matches!(stream, Either::Left(_)) && context.app.config().edge.tls.is_some();
    let service = service_fn(|request| {
        has_asked.store(true, Ordering::Relaxed);
        edge.handle(request, seat, skips_tls).map(Ok::<_, Infallible>)
    });
    let (mut http, is_late) = (http1::Builder::new(), context.draining.is_cancelled());
    http.timer(TokioTimer::new()).header_read_timeout(IDLE).keep_alive(!is_late);
    let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), service).with_upgrades());
    let stalling = async {
        tokio::time::sleep_until(deadline).await;
        if has_asked.load(Ordering::Relaxed) {
            std::future::pending().await
        }
    };
    let closing = async {
        tokio::select! {
            () = context.draining.cancelled(), if !is_late => true,
            () = stalling => false,
        }
    };
    // Polling the token with every request would take its lock; this way it is polled when it wakes.
    let mut closing = FuturesUnordered::from_iter([closing]);
    let ended = tokio::select! {
        biased;
        ended = &mut connection => ended,
        is_draining = closing.next() => {
            if is_draining == Some(false) {
                return Err(io::Error::other("its first request took longer than limits.stall"));
            }
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    ended.map_err(io::Error::other)
}

fn lack_of_files() -> Problem {
    let limit = open_files::limit();
    let detail = format!(
        "the daemon may open {limit} files, too few for more connections; try again, or {}",
        open_files::ADVICE
    );
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail)
}

async fn refuse_for_lack_of_files(context: &Context, stream: TcpStream) {
    let problem = lack_of_files();
    context.app.metrics.count_response(problem.status);
    let refusal = async {
        let peer = stream.peer_addr()?.ip().to_canonical();
        refuse(secure(context, stream, peer).await?, problem).await
    };
    // A client that is too slow for this finds its connection closed.
    timeout(SHEDDING, refusal).await.ok();
}

async fn refuse(mut stream: Stream, problem: Problem) -> io::Result<()> {
    let (body, Problem { status, title, .. }) = (serde_json::to_string(&problem)?, problem);
    let head = "connection: close\r\nretry-after: 1\r\ncontent-type: application/problem+json";
    // A client takes an answer that comes before its request for a fault.
    stream.read_u8().await?;
    stream
        .write_all(
            format!("HTTP/1.1 {status} {title}\r\n{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes(),
        )
        .await?;
    stream.shutdown().await?;
    // Closing with the request unread would reset the connection, and could take the answer with it.
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
}
