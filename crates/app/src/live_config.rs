//! The config as it is now, and the daemon's addresses that follow from it.

use std::sync::Arc;

use arc_swap::ArcSwap;
use towline_config::Config;

pub struct LiveConfig {
    current: ArcSwap<Config>,
    /// Where this machine reaches the daemon, by plain HTTP.
    pub(crate) local_url: String,
}

impl LiveConfig {
    pub(crate) fn new(config: Arc<Config>, local_url: String) -> Self {
        Self { current: ArcSwap::new(config), local_url }
    }

    pub fn get(&self) -> Arc<Config> {
        self.current.load_full()
    }

    pub(crate) fn replace(&self, config: Arc<Config>) {
        self.current.store(config);
    }

    /// Where others reach the daemon.
    pub fn base_url(&self) -> String {
        match &self.get().edge.public_url {
            Some(url) => url.to_string(),
            None => self.own_url(),
        }
    }

    /// The daemon's own address, with `https` if it has TLS.
    pub fn own_url(&self) -> String {
        self.with_own_scheme(&self.local_url)
    }

    pub(crate) fn with_own_scheme(&self, url: &str) -> String {
        if self.get().edge.tls.is_some() { url.replacen("http:", "https:", 1) } else { url.into() }
    }

    /// The name by which a client asks the issuer for `scope`.
    pub fn scope_at_issuer(&self, scope: towline_identity::Scope) -> String {
        match &self.get().gate.jwt {
            Some(jwt) => format!("{}{scope}", jwt.scope_prefix),
            None => scope.to_string(),
        }
    }

    /// Where clients get tokens, if an issuer is configured.
    pub fn authorization_server(&self) -> Option<String> {
        self.get().gate.jwt.as_ref()?.authorization_server().map(Into::into)
    }
}
