//! Tells whether a server is this Towline, which would call itself without end.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;

use towline_gateway::Transport;
use url::{Host, Url};

use crate::Origin;

/// Where this Towline is reached.
pub(crate) struct OwnAddress {
    pub(crate) listen: SocketAddr,
    pub(crate) public_url: Option<Origin>,
}

/// Whether a command line is `towline stdio`, also through a wrapper such as `env` or `sh -c`.
pub(crate) fn is_relay(command: &str, args: &[&str]) -> bool {
    let mut words = vec![command];
    words.extend(args.iter().flat_map(|arg| arg.split_whitespace()));
    match words.iter().position(|word| Path::new(word).ends_with("towline")) {
        Some(index) => words[index + 1..].contains(&"stdio"),
        None => false,
    }
}

impl OwnAddress {
    /// A program counts when it is given Towline's URL, as a client's HTTP adapter is.
    pub(crate) fn is_target_of(&self, transport: &Transport) -> bool {
        match transport {
            Transport::Remote(remote) => self.serves(&remote.url),
            Transport::Stdio(program) => {
                program.args.iter().any(|arg| Url::parse(arg).is_ok_and(|url| self.serves(&url)))
            }
        }
    }

    fn serves(&self, url: &Url) -> bool {
        let first_segment = url.path_segments().and_then(|mut segments| segments.next());
        let is_public = self.public_url.as_ref().is_some_and(|own| own.origin == url.origin().ascii_serialization());
        first_segment == Some("mcp") && (is_public || self.listens_at(url))
    }

    fn listens_at(&self, url: &Url) -> bool {
        if url.port_or_known_default() != Some(self.listen.port()) {
            return false;
        }
        let own_ip = self.listen.ip();
        let ip: IpAddr = match url.host() {
            Some(Host::Ipv4(ip)) => ip.into(),
            Some(Host::Ipv6(ip)) => ip.into(),
            Some(Host::Domain("localhost")) if own_ip.is_loopback() => own_ip,
            Some(Host::Domain("localhost")) => Ipv4Addr::LOCALHOST.into(),
            _ => return false,
        };
        ip == own_ip || (own_ip.is_unspecified() && ip.is_loopback())
    }
}
