//! Tells whether a server is this Towline, which would call itself without end.

use std::net::SocketAddr;
use std::path::Path;

use towline_gateway::Transport;
use url::{Host, Url};

use super::Origin;

/// Where this Towline is reached.
pub(super) struct Own<'a> {
    pub(super) address: SocketAddr,
    pub(super) public_url: Option<&'a Origin>,
}

/// Whether a command line is `towline stdio`, also through a wrapper such as `env` or `sh -c`.
pub(super) fn is_relay<'a>(command: &'a str, args: impl Iterator<Item = &'a str>) -> bool {
    let mut words = [command].into_iter().chain(args.flat_map(str::split_whitespace));
    words.any(|word| Path::new(word).ends_with("towline")) && words.any(|word| word == "stdio")
}

impl Own<'_> {
    /// A program counts when it is given Towline's URL, as a client's HTTP adapter is.
    pub(super) fn is(&self, transport: &Transport) -> bool {
        match transport {
            Transport::Remote(remote) => self.serves(&remote.url),
            Transport::Stdio(program) => {
                program.args.iter().flat_map(|arg| Url::parse(arg)).any(|url| self.serves(&url))
            }
        }
    }

    fn serves(&self, url: &Url) -> bool {
        let listens = |own: SocketAddr| {
            let host = match url.host() {
                Some(Host::Ipv4(host)) => host.into(),
                Some(Host::Ipv6(host)) => host.into(),
                Some(Host::Domain("localhost")) if own.ip().is_loopback() => own.ip(),
                Some(Host::Domain("localhost")) => std::net::Ipv4Addr::LOCALHOST.into(),
                _ => return false,
            };
            url.port_or_known_default() == Some(own.port())
                && (host == own.ip() || (own.ip().is_unspecified() && host.is_loopback()))
        };
        let is_public = self.public_url.is_some_and(|own| own.origin == url.origin().ascii_serialization());
        url.path_segments().and_then(|mut path| path.next()) == Some("mcp") && (is_public || listens(self.address))
    }
}
