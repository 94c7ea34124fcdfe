//! What a sandbox's network is to be, and the addresses and variables that follow from that.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use towline_base::TaskId;

use crate::destination::Host;
use crate::hosts::read_hosts_file;
use crate::{Destination, HostPattern, HostsFile};

/// The proxy's port inside every sandbox. The credentials have the next ones. Linux gives out none this high by itself.
const PROXY_PORT: u16 = 61000;

pub const MAX_CREDENTIALS: usize = 32;
pub const MAX_FORWARDED_PORTS: usize = 64;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Network {
    pub owner: Owner,
    pub hosts: Vec<HostPattern>,
    /// This is read again for each connection.
    pub hosts_file: Option<PathBuf>,
    /// Unless they are listed, these are refused and nobody is asked. An agent calls them by itself, as to send statistics.
    pub unwanted: Vec<HostPattern>,
    pub credentials: Vec<Credential>,
    pub outer_proxy: OuterProxy,
    /// With none, every connection is refused.
    pub daemon: Option<DaemonSite>,
}

/// Whose sandbox it is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    /// This is `agent:NAME`, `server:NAME` or `runner:NAME`.
    pub name: String,
    /// The task that it works for, and that task's checkout.
    pub task: Option<(TaskId, PathBuf)>,
}

/// A key that the proxy adds to the requests for one upstream.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credential {
    pub name: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
}

impl std::fmt::Debug for Credential {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Credential").field("name", &self.name).finish_non_exhaustive()
    }
}

/// The proxy through which this machine itself reaches other hosts. Each field is its usual variable's value.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OuterProxy {
    pub http: String,
    pub https: String,
    pub all: String,
    pub except: String,
}

impl OuterProxy {
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let either_case = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase())).unwrap_or_default();
        Self {
            http: either_case("HTTP_PROXY"),
            https: either_case("HTTPS_PROXY"),
            all: either_case("ALL_PROXY"),
            except: either_case("NO_PROXY"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DaemonSite {
    pub data_folder: PathBuf,
    /// The port that the daemon has now. Inside the sandbox, that stays its port, even if it comes back on another.
    pub port: u16,
}

/// What answers at one address inside the sandbox.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Service {
    Proxy,
    /// The credential with this index.
    Credential(usize),
    /// The daemon's MCP endpoints.
    Daemon,
    /// A listed port of the machine's own loopback, since programs use no proxy for those.
    Forward(Destination),
}

fn on_loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

fn credential_address(index: usize) -> SocketAddr {
    on_loopback(PROXY_PORT + 1 + index as u16)
}

impl Network {
    /// Adds a credential, and returns the URL that stands for its upstream inside the sandbox.
    pub fn add_credential(&mut self, credential: Credential) -> String {
        self.credentials.push(credential);
        format!("http://{}", credential_address(self.credentials.len() - 1))
    }

    /// Returns the daemon's URL inside the sandbox.
    pub fn daemon_url(&self) -> Option<String> {
        self.daemon.as_ref().map(|daemon| format!("http://{}", on_loopback(daemon.port)))
    }

    /// Lists the addresses to listen on inside the sandbox. Towline's own come first, and none comes twice.
    pub fn services(&self) -> Vec<(SocketAddr, Service)> {
        let mut services = vec![(on_loopback(PROXY_PORT), Service::Proxy)];
        for index in 0..self.credentials.len() {
            services.push((credential_address(index), Service::Credential(index)));
        }
        if let Some(daemon) = &self.daemon {
            services.push((on_loopback(daemon.port), Service::Daemon));
        }
        for destination in self.forwarded() {
            let addresses = match destination.host {
                Host::Address(address) => vec![address],
                Host::Name(_) => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            };
            for address in addresses {
                let address = SocketAddr::new(address, destination.port);
                if services.iter().all(|(taken, _)| *taken != address) {
                    services.push((address, Service::Forward(destination.clone())));
                }
            }
        }
        services
    }

    /// Returns `hosts` together with what the `hosts_file` holds now.
    pub fn listed(&self) -> HostsFile {
        let mut listed = self.hosts_file.as_deref().map(read_hosts_file).unwrap_or_default();
        listed.hosts.extend_from_slice(&self.hosts);
        listed
    }

    /// Lists the entries of `hosts` that name a port on loopback.
    pub fn forwarded(&self) -> impl Iterator<Item = Destination> {
        let on_loopback = self.hosts.iter().filter(|pattern| pattern.host.is_loopback());
        on_loopback.filter_map(|pattern| Some(Destination { host: pattern.host.clone(), port: pattern.port? }))
    }

    /// Returns the variables that send a program to the proxy.
    pub fn variables(&self) -> BTreeMap<String, String> {
        let proxy = format!("http://{}", on_loopback(PROXY_PORT));
        // All of the machine's ports can't be forwarded, so then the way to them leads through the proxy too.
        let lists_all_ports = self.hosts.iter().any(|pattern| pattern.host.is_loopback() && pattern.port.is_none());
        let direct = if lists_all_ports { "" } else { "localhost,127.0.0.1,::1,0.0.0.0" };

        let mut variables = BTreeMap::new();
        for (name, value) in
            [("HTTP_PROXY", &*proxy), ("HTTPS_PROXY", &proxy), ("ALL_PROXY", &proxy), ("NO_PROXY", direct)]
        {
            variables.insert(name.to_owned(), value.to_owned());
            variables.insert(name.to_lowercase(), value.to_owned());
        }
        // Node's `fetch` ignores the others without this.
        variables.insert("NODE_USE_ENV_PROXY".into(), "1".into());
        variables
    }
}
