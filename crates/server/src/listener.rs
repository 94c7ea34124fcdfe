//! Accepts connections, up to the limits, and closes them in order at shutdown.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use hyper::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use towline_app::App;

use crate::addresses::Addresses;
use crate::edge::Edge;
use crate::shedding::{SpareFile, is_out_of_files, lack_of_files};
use crate::slot::ConnectionSlot;
use crate::wake::poll_when_woken;
use crate::{Context, Problem};

/// How long a connection may sit idle until its next request's headers are whole. It outlasts the 90 s for which common
/// clients keep a connection, so that they are the ones to close it.
const IDLE: Duration = Duration::from_secs(120);
/// How many connections over a limit are being told so at once; more are just closed.
const MAX_REFUSALS: usize = 64;
/// How long a client over a limit gets to take its refusal.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(1);
/// How long it gets while no descriptor is left. Nothing else is accepted meanwhile.
const SHEDDING_TIMEOUT: Duration = Duration::from_millis(50);
/// How long accepting rests after it has failed, so that a lasting failure does not keep the thread busy.
pub(crate) const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How many connections may wait in the kernel to be accepted.
const BACKLOG: u32 = 4096;
/// A TLS handshake starts with this byte.
const TLS_HANDSHAKE: u8 = 0x16;

type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// The steps of a shutdown, in their order.
#[derive(Clone, Default)]
pub struct ShutdownSteps {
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
    pub fn serve(self, app: Arc<App>, shutdown: ShutdownSteps) -> io::Result<impl Future<Output = ()>> {
        let socket = self.socket.listen(BACKLOG)?;
        // The box has the server compiled in this crate alone, and not again in the one that awaits it.
        Ok(accept_until_closed(socket, app, shutdown).boxed())
    }
}

async fn accept_until_closed(socket: TcpListener, app: Arc<App>, shutdown: ShutdownSteps) {
    let ShutdownSteps { unready, draining, closed } = shutdown;
    let limits = app.config.get().edge.limits;
    let context = Arc::new(Context { app, limits, addresses: Addresses::default(), unready, draining });
    let edge = Arc::new(Edge::new(context.clone()));
    let connections = TaskTracker::new();
    let refusals = Arc::new(Semaphore::new(MAX_REFUSALS));
    let mut spare = SpareFile::new();

    while let Some(accepted) = closed.run_until_cancelled(accept(&socket)).await {
        let Accepted { stream, peer, local } = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!(%error, "could not accept a connection");
                let refuse = |stream| refuse_for_lack_of_files(&context, stream);
                let has_shed = is_out_of_files(&error) && spare.shed(&socket, refuse).await;
                if !has_shed {
                    sleep(ACCEPT_PAUSE).await;
                }
                continue;
            }
        };
        match ConnectionSlot::acquire(&context, &connections, peer, local) {
            Ok(slot) => {
                tokio::spawn(serve_connection(edge.clone(), stream, Arc::new(slot)));
            }
            Err(problem) => refuse_in_background(context.clone(), refusals.clone(), stream, peer, problem),
        }
    }

    drop(socket);
    connections.close();
    connections.wait().await;
}

struct Accepted {
    stream: TcpStream,
    peer: IpAddr,
    local: SocketAddr,
}

async fn accept(socket: &TcpListener) -> io::Result<Accepted> {
    let (stream, peer) = socket.accept().await?;
    let local = stream.local_addr()?;
    Ok(Accepted { stream, peer: peer.ip().to_canonical(), local })
}

/// Does the handshake, where there is TLS. This machine may still speak plain HTTP, since its commands and agents reach
/// the daemon by an address that no certificate names.
async fn secure(context: &Context, stream: TcpStream, peer: IpAddr) -> io::Result<Stream> {
    stream.set_nodelay(true)?;
    let Some(tls) = context.app.config.get().edge.tls.clone() else {
        return Ok(Either::Left(stream));
    };
    let mut first = [0];
    stream.peek(&mut first).await?;
    if first == [TLS_HANDSHAKE] {
        // The state of TLS is large, and the boxes keep it out of the tasks of plain connections.
        let stream = Box::pin(TlsAcceptor::from(tls).accept(stream)).await?;
        return Ok(Either::Right(Box::new(stream)));
    }
    if peer.is_loopback() || peer == stream.local_addr()?.ip().to_canonical() {
        return Ok(Either::Left(stream));
    }
    let problem = Problem::new(StatusCode::BAD_REQUEST, "this port speaks TLS; use https or wss");
    write_refusal(Either::Left(stream), problem).await?;
    Err(io::Error::other("plain HTTP from another machine"))
}

async fn serve_connection(edge: Arc<Edge>, stream: TcpStream, slot: Arc<ConnectionSlot>) {
    if let Err(error) = serve_requests(&edge, stream, &slot).await {
        tracing::debug!(%error, client = %slot.peer, "a connection ended badly");
    }
}

/// Why the daemon ends a connection that its client would keep.
enum Interruption {
    Draining,
    Stalled,
}

async fn serve_requests(edge: &Edge, stream: TcpStream, slot: &Arc<ConnectionSlot>) -> io::Result<()> {
    let context = &edge.context;
    let first_request_deadline = Instant::now() + context.limits.stall;
    let stream = timeout_at(first_request_deadline, secure(context, stream, slot.peer)).await??;
    let skips_tls = matches!(stream, Either::Left(_)) && context.app.config.get().edge.tls.is_some();

    let has_had_request = AtomicBool::new(false);
    let service = service_fn(|request| {
        has_had_request.store(true, Ordering::Relaxed);
        edge.handle(request, slot, skips_tls).map(Ok::<_, Infallible>)
    });
    // A connection that opens during the shutdown gets one answer.
    let opened_while_draining = context.draining.is_cancelled();
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE).keep_alive(!opened_while_draining);
    let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), service).with_upgrades());

    let stalled = async {
        sleep_until(first_request_deadline).await;
        if has_had_request.load(Ordering::Relaxed) {
            std::future::pending().await
        }
    };
    let interrupted = async {
        tokio::select! {
            () = context.draining.cancelled(), if !opened_while_draining => Interruption::Draining,
            () = stalled => Interruption::Stalled,
        }
    };
    let interruption = tokio::select! {
        biased;
        ended = &mut connection => return ended.map_err(io::Error::other),
        interruption = poll_when_woken(interrupted) => interruption,
    };
    match interruption {
        Interruption::Stalled => Err(io::Error::other("its first request took longer than limits.stall")),
        Interruption::Draining => {
            connection.as_mut().graceful_shutdown();
            connection.await.map_err(io::Error::other)
        }
    }
}

/// Tells a connection that it is over a limit. If `refusals` has no permit left, the connection is just closed.
fn refuse_in_background(
    context: Arc<Context>,
    refusals: Arc<Semaphore>,
    stream: TcpStream,
    peer: IpAddr,
    problem: Problem,
) {
    context.app.metrics.count_response(problem.status);
    let Ok(permit) = refusals.try_acquire_owned() else { return };
    tokio::spawn(async move {
        let _permit = permit;
        // A client that is too slow for this finds its connection closed.
        let _ = timeout(REFUSAL_TIMEOUT, refuse(&context, stream, peer, problem)).await;
    });
}

async fn refuse_for_lack_of_files(context: &Context, stream: TcpStream) {
    let problem = lack_of_files();
    context.app.metrics.count_response(problem.status);
    let Ok(peer) = stream.peer_addr() else { return };
    // A client that is too slow for this finds its connection closed.
    let _ = timeout(SHEDDING_TIMEOUT, refuse(context, stream, peer.ip().to_canonical(), problem)).await;
}

async fn refuse(context: &Context, stream: TcpStream, peer: IpAddr, problem: Problem) -> io::Result<()> {
    let stream = secure(context, stream, peer).await?;
    write_refusal(stream, problem).await
}

/// Answers whatever the client sends with `problem`, and closes the connection.
async fn write_refusal(mut stream: Stream, problem: Problem) -> io::Result<()> {
    let body = serde_json::to_string(&problem)?;
    let Problem { status, title, .. } = problem;
    let length = body.len();
    let response = format!(
        "HTTP/1.1 {status} {title}\r\n\
         connection: close\r\n\
         retry-after: 1\r\n\
         content-type: application/problem+json\r\n\
         content-length: {length}\r\n\
         \r\n\
         {body}"
    );
    // A client takes an answer that comes before its request for a fault.
    stream.read_u8().await?;
    stream.write_all(response.as_bytes()).await?;
    stream.shutdown().await?;
    // Closing with the request unread would reset the connection, and could take the answer with it.
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
    Ok(())
}
