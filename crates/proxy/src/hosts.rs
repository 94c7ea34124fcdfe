//! The hosts that a sandbox lists, in `hosts` and in its `hosts_file`.

use std::fmt;
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv6Addr};
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use towline_base::text::{self, TextError};

use crate::Destination;
use crate::destination::{Host, split_port};

/// A proposal can hold no larger file.
const MAX_FILE: u64 = 1 << 20;

/// A name, `*.` and a name, or an address. With no port, it stands for every port.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct HostPattern {
    pub(crate) host: Host,
    /// It stands for the names beneath `host`, at any depth, and not for `host` itself.
    is_wildcard: bool,
    pub(crate) port: Option<u16>,
}

impl HostPattern {
    pub fn matches(&self, destination: &Destination) -> bool {
        if self.port.is_some_and(|port| port != destination.port) {
            return false;
        }
        match (&self.host, &destination.host) {
            (Host::Name(parent), Host::Name(name)) if self.is_wildcard => {
                name.strip_suffix(parent.as_str()).is_some_and(|start| start.ends_with('.'))
            }
            (listed, wanted) => listed == wanted,
        }
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        if text.contains('/') {
            return Err("has a slash; give only the host, as in \"example.net\" or \"example.net:443\"");
        }
        if let Ok(address) = text.parse::<Ipv6Addr>() {
            return Ok(Self {
                host: Host::Address(IpAddr::from(address).to_canonical()),
                is_wildcard: false,
                port: None,
            });
        }
        let (host, port) = split_port(text)?;
        let (host, is_wildcard) = match host.strip_prefix("*.") {
            Some(parent) => (parent, true),
            None => (host, false),
        };
        if host.contains('*') {
            return Err(
                "can have a * only at its start, as in \"*.example.net\"; to allow every host, add a rule on \"net:*\"",
            );
        }
        let host = host.parse()?;
        if is_wildcard && matches!(host, Host::Address(_)) {
            return Err("has a * before an address; list each address by itself");
        }
        Ok(Self { host, is_wildcard, port })
    }
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text).map_err(|problem| format!("\"{:.100}\" {problem}", text.escape_debug().to_string()))
    }
}

impl From<Destination> for HostPattern {
    fn from(Destination { host, port }: Destination) -> Self {
        Self { host, is_wildcard: false, port: Some(port) }
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        pattern.to_string()
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.is_wildcard {
            formatter.write_str("*.")?;
        }
        write!(formatter, "{}", self.host)?;
        match self.port {
            Some(port) => write!(formatter, ":{port}"),
            None => Ok(()),
        }
    }
}

/// What a `hosts_file` holds.
#[derive(Default)]
pub struct HostsFile {
    pub hosts: Vec<HostPattern>,
    /// The first line that could not be read, or why none could, in a sentence that names the file.
    pub problem: Option<String>,
}

/// Reads one host from each line. A line that can't be read opens nothing, and a file that does not exist is empty.
pub(crate) fn read_hosts_file(path: &Path) -> HostsFile {
    let mut file = HostsFile::default();
    let text = match text::read(path, MAX_FILE) {
        Ok(text) => text,
        Err(TextError::Io(error)) if error.kind() == ErrorKind::NotFound => return file,
        Err(error) => {
            file.problem = Some(format!("{} can't be read: {error}", path.display()));
            return file;
        }
    };
    for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
        let entry = line.split('#').next().unwrap_or_default().trim();
        if entry.is_empty() {
            continue;
        }
        match entry.parse() {
            Ok(pattern) => file.hosts.push(pattern),
            Err(problem) => {
                file.problem.get_or_insert(format!("on line {number} of {}, {problem}", path.display()));
            }
        }
    }
    file
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn an_entry_matches_its_own_host_and_port_and_nothing_that_only_looks_like_them() {
        for (entry, matched, unmatched) in [
            ("Example.net", "example.net:443 EXAMPLE.net.:22", "a.example.net:443 example.net.evil:443 example.ne:443"),
            ("*.crates.io", "index.crates.io:443 a.b.crates.io:80", "crates.io:443 mycrates.io:443"),
            ("example.net:443", "example.net:443", "example.net:80"),
            ("10.0.0.1", "10.0.0.1:1 [::ffff:a00:1]:1", "10.0.0.10:1"),
            ("::1", "[::1]:80", "127.0.0.1:80 localhost:80"),
        ] {
            let pattern: HostPattern = entry.parse().unwrap();
            for text in matched.split(' ') {
                assert!(pattern.matches(&text.parse().unwrap()), "{entry} and {text}");
            }
            for text in unmatched.split(' ') {
                assert!(!pattern.matches(&text.parse().unwrap()), "{entry} and {text}");
            }
        }
    }

    #[test]
    fn a_bad_entry_is_refused_with_advice() {
        for (entry, advice) in
            [("https://example.net", "only the host"), ("*", "net:*"), ("a:b", "port"), ("*.10.0.0.1", "each")]
        {
            assert!(entry.parse::<HostPattern>().unwrap_err().contains(advice), "{entry}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 4000, ..ProptestConfig::default()
        })]

        #[test]
        fn an_entry_is_read_back_from_its_own_text(text in "(\\*\\.)?[0-9aA.:*\\[\\]-]{1,9}") {
            if let Ok(pattern) = text.parse::<HostPattern>() {
                prop_assert_eq!(pattern.to_string().parse::<HostPattern>(), Ok(pattern));
            }
        }
    }
}
