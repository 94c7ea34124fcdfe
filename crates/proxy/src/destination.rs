//! Where a program wants to connect to, in the one spelling that lists, rules and people all see.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use towline_base::Zone;

/// DNS allows no longer name.
const MAX_NAME: usize = 253;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Host {
    /// It is in lower case and in ASCII, and has no dot at its end.
    Name(String),
    Address(IpAddr),
}

impl Host {
    pub(crate) fn is_localhost(&self) -> bool {
        matches!(self, Self::Name(name) if name == "localhost")
    }

    /// Whether its text alone shows that it is this machine.
    pub(crate) fn is_loopback(&self) -> bool {
        self.is_localhost() || matches!(self, Self::Address(address) if address.is_loopback())
    }
}

impl FromStr for Host {
    type Err = &'static str;

    /// An IPv6 address is in brackets. Odd spellings of an address, such as `0x7f.1`, are read as a browser reads them.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const NO_HOST: &str = "is neither a host name nor an IP address";
        match url::Host::parse(text).map_err(|_| NO_HOST)? {
            url::Host::Ipv4(address) => Ok(Self::Address(address.into())),
            url::Host::Ipv6(address) => Ok(Self::Address(address.to_canonical())),
            url::Host::Domain(name) => {
                let name = name.strip_suffix('.').unwrap_or(&name);
                if name.len() > MAX_NAME || !name.split('.').all(is_label) {
                    return Err(NO_HOST);
                }
                Ok(Self::Name(name.to_owned()))
            }
        }
    }
}

fn is_label(label: &str) -> bool {
    !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
}

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => formatter.write_str(name),
            Self::Address(IpAddr::V4(address)) => write!(formatter, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(formatter, "[{address}]"),
        }
    }
}

/// Splits `HOST:PORT` or `HOST`.
pub(crate) fn split_port(text: &str) -> Result<(&str, Option<u16>), &'static str> {
    let Some((host, port)) = text.rsplit_once(':') else { return Ok((text, None)) };
    if text.ends_with(']') {
        return Ok((text, None));
    }
    if host.contains(':') && !host.ends_with(']') {
        return Err("has too many colons; put an IPv6 address in brackets, as in [::1]:8080");
    }
    match port.parse() {
        Ok(0) | Err(_) => Err("has a port that is no number from 1 to 65535"),
        Ok(port) => Ok((host, Some(port))),
    }
}

/// A host and a port, written as `HOST:PORT`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Destination {
    pub(crate) host: Host,
    pub(crate) port: u16,
}

impl Destination {
    pub fn host(&self) -> String {
        self.host.to_string()
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Whether its text alone shows that it lies on this machine or in a private network.
    pub fn is_inner(&self) -> bool {
        match &self.host {
            Host::Name(_) => self.host.is_localhost(),
            Host::Address(address) => Zone::of(*address) != Zone::Public,
        }
    }

    pub fn of_url(url: &url::Url) -> Option<Self> {
        Some(Self { host: url.host_str()?.parse().ok()?, port: url.port_or_known_default()? })
    }
}

impl From<SocketAddr> for Destination {
    fn from(address: SocketAddr) -> Self {
        Self { host: Host::Address(address.ip().to_canonical()), port: address.port() }
    }
}

impl FromStr for Destination {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, port) = split_port(text)?;
        Ok(Self { host: host.parse()?, port: port.ok_or("has no port")? })
    }
}

impl TryFrom<String> for Destination {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Destination> for String {
    fn from(destination: Destination) -> Self {
        destination.to_string()
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn every_spelling_of_a_destination_comes_out_the_same() {
        for (text, expected) in [
            ("Example.NET.:443", "example.net:443"),
            ("bücher.example:80", "xn--bcher-kva.example:80"),
            ("0x7f.1:80", "127.0.0.1:80"),
            ("2130706433:80", "127.0.0.1:80"),
            ("[::ffff:10.0.0.1]:80", "10.0.0.1:80"),
            ("[0:0::1]:0080", "[::1]:80"),
        ] {
            assert_eq!(text.parse::<Destination>().unwrap().to_string(), expected);
        }
        for text in
            ["", "a", "a:0", "a:65536", ":1", "::1:80", "a..b:1", "a*b:1", "u@a:1", "a/b:1", "a b:1", "1.2.3.4.5:1"]
        {
            assert!(text.parse::<Destination>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 4000, ..ProptestConfig::default()
        })]

        #[test]
        fn a_destination_is_read_back_from_its_own_text(text in "([0-9aAxfé.%_。-]{1,9}|\\[[0f:.]{2,9}\\]):[0-9]{1,5}") {
            if let Ok(destination) = text.parse::<Destination>() {
                let written = destination.to_string();
                prop_assert!(written.bytes().all(|byte| byte.is_ascii_graphic()));
                prop_assert_eq!(written.parse::<Destination>(), Ok(destination));
            }
        }
    }
}
