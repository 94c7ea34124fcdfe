//! Opens a connection for the sandbox: gets it allowed, looks the name up once, and dials an address that was checked.

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::net::TcpStream;

use crate::destination::Host;
use crate::permission::Permissions;
use crate::relay::Failure;
use crate::{Destination, HostPattern, HostsFile, Network, addresses, daemon_door};

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// The next address of a name is tried after this, while the earlier ones go on trying.
const NEXT_ADDRESS_AFTER: Duration = Duration::from_millis(250);

/// All that the services of one sandbox share.
pub(crate) struct Dialer {
    pub(crate) network: Network,
    pub(crate) permissions: Permissions,
    outer_proxies: Matcher,
}

/// An open connection.
pub(crate) struct Dialed {
    pub(crate) stream: TcpStream,
    /// It leads to this proxy of the machine's own, which has yet to be told the destination.
    pub(crate) outer_proxy: Option<Intercept>,
}

impl Dialer {
    pub(crate) fn new(network: Network) -> Self {
        let outer = &network.outer_proxy;
        let outer_proxies =
            Matcher::builder().http(&outer.http).https(&outer.https).all(&outer.all).no(&outer.except).build();
        Self { permissions: Permissions::new(&network), outer_proxies, network }
    }

    /// Returns the machine's own proxy for a destination, if it has one. `scheme` is `http` or `https`.
    pub(crate) fn outer_proxy(&self, scheme: &str, destination: &Destination) -> Option<Intercept> {
        if destination.host.is_loopback() {
            return None;
        }
        let uri: Uri = format!("{scheme}://{destination}/").parse().ok()?;
        self.outer_proxies.intercept(&uri)
    }

    pub(crate) async fn open(&self, scheme: &str, destination: &Destination) -> Result<Dialed, Failure> {
        let listed = self.get_allowed(destination).await.map_err(|why| Failure::refused(destination, &why))?;
        // A lookup sends the name out, so it too waits until that is allowed.
        let found = look_up(destination).await;
        let outer_proxy = self.outer_proxy(scheme, destination);
        let found = match found {
            Ok(found) => found,
            // Behind a proxy, a machine often can't look up outside names.
            Err(_) if outer_proxy.is_some() => Vec::new(),
            Err(error) => return Err(Failure::unreachable(destination, error)),
        };
        let checked = self.check_addresses(destination, found, &listed)?;
        let stream = match &outer_proxy {
            Some(proxy) => connect_to_proxy(proxy).await,
            None => connect(&checked).await,
        };
        Ok(Dialed { stream: stream.map_err(|error| Failure::unreachable(destination, error))?, outer_proxy })
    }

    /// Returns all the hosts that are listed now. The error is a sentence for the program.
    async fn get_allowed(&self, destination: &Destination) -> Result<Vec<HostPattern>, String> {
        let HostsFile { hosts: listed, problem } = self.network.listed();
        let is_listed = listed.iter().any(|pattern| pattern.matches(destination));
        if !is_listed && self.network.unwanted.iter().any(|pattern| pattern.matches(destination)) {
            return Err("the agent works without it, so nobody was asked. The user can add it to sandbox.hosts.".into());
        }
        // Nobody should be asked about what would be refused afterwards.
        if let Host::Address(address) = destination.host {
            self.check_address(destination, address, &listed)?;
        }
        match (self.permissions.require(destination, is_listed).await, problem) {
            (Ok(()), _) => Ok(listed),
            (Err(why), None) => Err(why),
            (Err(why), Some(problem)) => Err(format!("{why} The sandbox's hosts_file has a fault: {problem}.")),
        }
    }

    /// Returns those of a destination's addresses that may be dialed. It fails if it has some, and none of them may.
    fn check_addresses(
        &self,
        destination: &Destination,
        found: Vec<SocketAddr>,
        listed: &[HostPattern],
    ) -> Result<Vec<SocketAddr>, Failure> {
        let mut checked = Vec::new();
        let mut refusal = None;
        for address in found {
            match self.check_address(destination, address.ip(), listed) {
                Ok(()) => checked.push(address),
                Err(why) => refusal = Some(why),
            }
        }
        match refusal {
            Some(why) if checked.is_empty() => Err(Failure::refused(destination, &why)),
            _ => Ok(checked),
        }
    }

    fn check_address(&self, destination: &Destination, address: IpAddr, listed: &[HostPattern]) -> Result<(), String> {
        if daemon_door::has_port(&self.network, destination.port) && is_own(address) {
            return Err("that is Towline's daemon, of which a sandbox gets only the MCP endpoints.".into());
        }
        addresses::check(destination, address, listed)
    }
}

/// Whether this machine has the address. Only then can a socket be bound to it.
fn is_own(address: IpAddr) -> bool {
    UdpSocket::bind((address.to_canonical(), 0)).is_ok()
}

async fn look_up(destination: &Destination) -> std::io::Result<Vec<SocketAddr>> {
    match &destination.host {
        Host::Address(address) => Ok(vec![SocketAddr::new(*address, destination.port)]),
        Host::Name(name) => Ok(tokio::net::lookup_host((name.as_str(), destination.port)).await?.collect()),
    }
}

async fn connect_to_proxy(proxy: &Intercept) -> std::io::Result<TcpStream> {
    let uri = proxy.uri();
    if uri.scheme_str() != Some("http") {
        return Err(std::io::Error::other(format!(
            "this machine's proxy is {uri}, and only an http:// one can be used"
        )));
    }
    let address = format!("{}:{}", uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(80));
    let connecting = async { connect(&Vec::from_iter(tokio::net::lookup_host(&address).await?)).await };
    connecting.await.map_err(|error| std::io::Error::other(format!("this machine's proxy, {address}, failed: {error}")))
}

/// Connects to whichever address answers first.
pub(crate) async fn connect(addresses: &[SocketAddr]) -> std::io::Result<TcpStream> {
    let mut untried = addresses.iter();
    let mut attempts = FuturesUnordered::new();
    let mut failure = std::io::Error::other("it has no address");
    loop {
        if let Some(address) = untried.next() {
            attempts.push(tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(address)));
        }
        tokio::select! {
            ended = attempts.next() => match ended {
                Some(Ok(Ok(stream))) => return stream.set_nodelay(true).map(|()| stream),
                Some(Ok(Err(error))) => failure = error,
                Some(Err(timed_out)) => failure = timed_out.into(),
                None => return Err(failure),
            },
            () = tokio::time::sleep(NEXT_ADDRESS_AFTER), if untried.len() > 0 => {}
        }
    }
}
