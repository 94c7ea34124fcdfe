//! Signing in to remote servers. That decides whose account every client acts in, so it is for a person.

use std::sync::Arc;

use towline_base::{Error, finish, http};
use towline_config::Config;
use towline_identity::{Caller, Scope};
use towline_oauth::{Login, SignIns};

use crate::{LiveConfig, Servers};

/// The sign-ins, with the key from the data folder.
pub(crate) struct SignInKeeper {
    pub(crate) sign_ins: Arc<SignIns>,
    pub(crate) folder_key: Option<String>,
}

impl SignInKeeper {
    /// The folder's key still opens what it has encrypted, so setting `secret_key` later loses no sign-in.
    pub(crate) fn configure(&self, config: &Config) {
        let secrets: Vec<_> = config.secret_key.iter().chain(&self.folder_key).map(String::as_str).collect();
        self.sign_ins.configure(&config.gateway.servers, &secrets);
    }
}

pub struct Logins {
    pub(crate) sign_ins: Arc<SignIns>,
    pub(crate) servers: Arc<Servers>,
    pub(crate) config: Arc<LiveConfig>,
}

impl Logins {
    pub async fn begin(&self, caller: &Caller, server: &str) -> Result<Login, Error> {
        caller.require(Scope::Approve)?;
        self.servers.find(server)?;
        self.sign_ins.begin_login(&caller.name, server, &self.callback_base()).await
    }

    pub async fn get(&self, caller: &Caller, id: &str) -> Result<Login, Error> {
        caller.require(Scope::Approve)?;
        self.sign_ins.login(id).await
    }

    /// Finishes a login with the address that the browser ended at.
    pub async fn finish(&self, caller: &Caller, id: &str, address: &str) -> Result<Login, Error> {
        caller.require(Scope::Approve)?;
        self.sign_ins.finish_pasted(id, address).await
    }

    /// Finishes a login for a browser that an issuer has sent back. The secret `state` in `query` stands in for a key.
    pub async fn callback(&self, query: &str) -> Result<Login, Error> {
        self.sign_ins.finish_login(query).await
    }

    pub async fn logout(&self, caller: &Caller, server: &str) -> Result<(), Error> {
        caller.require(Scope::Approve)?;
        let server = server.to_owned();
        let sign_ins = self.sign_ins.clone();
        let actor = caller.name.clone();
        finish(async move { sign_ins.logout(&actor, &server).await }).await
    }

    pub fn client_document(&self) -> serde_json::Value {
        towline_oauth::client_document(&self.callback_base())
    }

    /// Issuers send a browser back only by HTTPS, or to its own machine.
    fn callback_base(&self) -> String {
        let public = self.config.get().edge.public_url.as_ref().map(ToString::to_string);
        let own = &self.config.local_url;
        match public {
            Some(url) if url.starts_with("https:") || http::is_loopback(&url) => url,
            _ if http::is_loopback(own) => own.clone(),
            // The daemon does not listen there, so the person pastes the address.
            _ => format!("http://127.0.0.1:{}", own.rsplit(':').next().unwrap_or_default()),
        }
    }
}
