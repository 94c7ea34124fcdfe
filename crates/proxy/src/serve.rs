//! Accepts the sandbox's connections on a thread of its own, and hands each to its service.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use http::Method;
use hyper::rt::{Read, Write};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::credential::Upstream;
use crate::destination::Host;
use crate::dial::Dialer;
use crate::relay::{Failure, Request, Response, body_of};
use crate::{Destination, Network, Service, daemon_door, forward, pump};

/// So many connections are served at once on each port, so that a flood at the proxy leaves the model in reach. More wait.
const MAX_CONNECTIONS: usize = 512;
const ACCEPT_PAUSE: Duration = Duration::from_millis(20);
/// What a program sent just before it ended gets this long to go out.
const LINGER: Duration = Duration::from_millis(500);

/// A running proxy. Dropping it ends all its connections.
pub struct Proxy {
    stopping: CancellationToken,
    thread: Option<JoinHandle<()>>,
}

impl Proxy {
    /// Serves `listeners`, each of which is bound to one address of [`Network::services`] inside the sandbox.
    pub fn start(network: Network, listeners: Vec<std::net::TcpListener>) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let server = Arc::new(Server {
            services: network.services(),
            upstreams: network.credentials.iter().map(|_| Upstream::default()).collect(),
            dialer: Dialer::new(network),
        });
        let mut trackers = Vec::new();
        for listener in listeners {
            let _entered = runtime.enter();
            let address = listener.local_addr()?;
            let service =
                server.service_at(&address.into()).ok_or_else(|| io::Error::other("a socket has no service"))?;
            listener.set_nonblocking(true)?;
            let port = Port { server: server.clone(), tasks: TaskTracker::new() };
            trackers.push(port.tasks.clone());
            runtime.spawn(Arc::new(port).accept(TcpListener::from_std(listener)?, service));
        }

        let stopping = CancellationToken::new();
        let stopped = stopping.clone().cancelled_owned();
        let thread = std::thread::Builder::new().spawn(move || {
            runtime.block_on(async {
                stopped.await;
                // A connection that was made at the last moment has not been accepted yet.
                tokio::task::yield_now().await;
                let all_ended = async {
                    for tasks in trackers {
                        tasks.close();
                        tasks.wait().await;
                    }
                };
                tokio::time::timeout(LINGER, all_ended).await.ok();
            });
            // A lookup of a name can't be interrupted.
            runtime.shutdown_background();
        })?;
        Ok(Self { stopping, thread: Some(thread) })
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.stopping.cancel();
        if let Some(thread) = self.thread.take() {
            // It fails only after a panic, which has closed the sockets too.
            thread.join().ok();
        }
    }
}

struct Server {
    dialer: Dialer,
    services: Vec<(SocketAddr, Service)>,
    /// There is one for each credential.
    upstreams: Vec<Upstream>,
}

impl Server {
    /// Finds what answers at a destination inside the sandbox.
    fn service_at(&self, destination: &Destination) -> Option<Service> {
        let is_there = |address: &SocketAddr| match destination.host {
            Host::Address(wanted) => wanted == address.ip(),
            Host::Name(_) => destination.host.is_localhost() && address.ip() == std::net::Ipv4Addr::LOCALHOST,
        };
        let found = self.services.iter().find(|(address, _)| address.port() == destination.port && is_there(address));
        found.map(|(_, service)| service.clone())
    }
}

/// One listening socket.
struct Port {
    server: Arc<Server>,
    /// There is one task for each open connection.
    tasks: TaskTracker,
}

impl Port {
    async fn accept(self: Arc<Self>, listener: TcpListener, service: Service) {
        loop {
            if self.tasks.len() < MAX_CONNECTIONS
                && let Ok((stream, _)) = listener.accept().await
            {
                self.tasks.spawn(self.clone().serve(stream, service.clone()));
            } else {
                // There is no room or no descriptor, until some connection ends.
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }

    async fn serve(self: Arc<Self>, stream: TcpStream, service: Service) {
        if stream.set_nodelay(true).is_err() {
            return;
        }
        let Service::Forward(destination) = &service else {
            return self.serve_http(TokioIo::new(stream), service).await;
        };
        match forward::open_tunnel(&self.server.dialer, destination).await {
            Ok(far) => pump::join(stream.into(), far).await,
            // This may be any protocol, so a reset is all that it can be told.
            Err(_) => drop(stream.set_zero_linger()),
        }
    }

    /// The future is boxed, since a tunnel to one of the sandbox's own services leads back here.
    fn serve_http(
        self: Arc<Self>,
        connection: impl Read + Write + Unpin + Send + 'static,
        service: Service,
    ) -> futures_util::future::BoxFuture<'static, ()> {
        let answering = service_fn(move |request| {
            let port = self.clone();
            let service = service.clone();
            async move { Ok::<_, Infallible>(port.answer(service, request).await.unwrap_or_else(Failure::into_response)) }
        });
        let serving =
            hyper::server::conn::http1::Builder::new().auto_date_header(false).serve_connection(connection, answering);
        // An error ends this connection alone, and hyper has answered a malformed request by then.
        Box::pin(async move { drop(serving.with_upgrades().await) })
    }

    async fn answer(self: Arc<Self>, service: Service, request: Request) -> Result<Response, Failure> {
        if service != Service::Proxy {
            return self.answer_locally(&service, request).await;
        }
        let destination = forward::destination_of(&request)?;
        let is_tunnel = request.method() == Method::CONNECT;
        // Some programs use the proxy even for the addresses inside their sandbox.
        match self.server.service_at(&destination) {
            Some(own @ (Service::Credential(_) | Service::Daemon)) if is_tunnel => {
                let port = self.clone();
                self.tasks.spawn(async move {
                    if let Ok(connection) = hyper::upgrade::on(request).await {
                        port.serve_http(connection, own).await;
                    }
                });
                Ok(Response::new(body_of("")))
            }
            Some(own @ (Service::Credential(_) | Service::Daemon)) => self.answer_locally(&own, request).await,
            _ if is_tunnel => forward::tunnel(&self.server.dialer, &destination, request, &self.tasks).await,
            _ => forward::plain(&self.server.dialer, &destination, request, &self.tasks).await,
        }
    }

    async fn answer_locally(&self, service: &Service, request: Request) -> Result<Response, Failure> {
        let network = &self.server.dialer.network;
        match *service {
            Service::Credential(index) => {
                self.server.upstreams[index]
                    .pass(&self.server.dialer, &network.credentials[index], request, &self.tasks)
                    .await
            }
            _ => daemon_door::pass(network, request, &self.tasks).await,
        }
    }
}
