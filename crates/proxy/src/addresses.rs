//! Which addresses a connection may go to, once its destination is allowed. Nothing here connects.
//!
//! Whoever owns a name can point it anywhere. So allowing a name must not open this machine or its private network.

use std::net::{IpAddr, SocketAddr};

use towline_base::Zone;

use crate::destination::Host;
use crate::{Destination, HostPattern};

/// Fails unless a connection to `destination` may go to `address`. The error is a sentence for the program.
pub(crate) fn check(destination: &Destination, address: IpAddr, listed: &[HostPattern]) -> Result<(), String> {
    let zone = Zone::of(address);
    let exact = Destination::from(SocketAddr::new(address, destination.port));
    let is_listed = |wanted: &Destination| listed.iter().any(|pattern| pattern.matches(wanted));
    if zone == Zone::Public || is_listed(&exact) {
        return Ok(());
    }
    let localhost = Destination { host: Host::Name("localhost".into()), port: destination.port };
    if zone == Zone::Loopback && (*destination == localhost || is_listed(&localhost)) {
        return Ok(());
    }
    // Whoever allowed this saw the address itself.
    if zone != Zone::Reserved && *destination == exact {
        return Ok(());
    }
    let kind = zone.adjective();
    let fact = match destination.host {
        Host::Name(_) => format!("it leads to the {kind} address {address}"),
        Host::Address(_) => format!("it is a {kind} address"),
    };
    Err(format!("{fact}. To allow that, the user can add \"{exact}\" to sandbox.hosts."))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_allowed(destination: &str, address: &str, listed: &str) -> bool {
        let listed: Vec<_> = listed.split_whitespace().map(|entry| entry.parse().unwrap()).collect();
        check(&destination.parse().unwrap(), address.parse().unwrap(), &listed).is_ok()
    }

    #[test]
    fn a_name_leads_to_an_inner_address_only_if_that_address_is_listed_itself() {
        for address in
            ["127.0.0.1", "::1", "10.1.2.3", "192.168.0.1", "fd00::1", "169.254.169.254", "fe80::1", "0.0.0.0"]
        {
            assert!(!is_allowed("a.example:80", address, "a.example *.example localhost:81"), "{address}");
            assert!(is_allowed("a.example:80", address, address), "{address}");
        }
        assert!(!is_allowed("a.example:80", "::ffff:10.1.2.3", "a.example 10.1.2.3:81"));
        assert!(is_allowed("a.example:80", "1.1.1.1", ""));
    }

    #[test]
    fn localhost_opens_only_loopback() {
        assert!(is_allowed("a.example:80", "127.0.0.1", "localhost"));
        assert!(is_allowed("localhost:80", "::1", ""));
        assert!(!is_allowed("localhost:80", "10.1.2.3", "localhost"));
        assert!(!is_allowed("a.example:80", "169.254.169.254", "localhost"));
    }

    #[test]
    fn a_person_can_allow_a_private_address_but_only_the_config_a_link_local_one() {
        assert!(is_allowed("10.1.2.3:80", "10.1.2.3", ""));
        assert!(!is_allowed("169.254.169.254:80", "169.254.169.254", ""));
        assert!(is_allowed("169.254.169.254:80", "169.254.169.254", "169.254.169.254:80"));
    }
}
