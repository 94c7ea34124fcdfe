//! The only way out of a sandbox's private network.
//!
//! The proxy runs in the keeper, outside the sandbox, and so outlives the daemon. It listens on sockets that were made
//! inside the sandbox, and each of them leads to one [`Service`].
//!
//! It asks the daemon about every connection, over a Unix socket in the data folder. While there is no daemon, it lets
//! through only what that would surely allow. Every error on the way refuses.

mod addresses;
mod credential;
mod daemon_door;
mod destination;
mod dial;
mod forward;
mod hosts;
mod permission;
pub mod protocol;
mod pump;
mod relay;
mod serve;
mod settings;

pub use destination::Destination;
pub use hosts::{HostPattern, HostsFile};
pub use serve::Proxy;
pub use settings::{Credential, DaemonSite, MAX_CREDENTIALS, MAX_FORWARDED_PORTS, Network, OuterProxy, Owner, Service};
