//! What the gateway is configured with.

use std::collections::BTreeMap;
use std::time::Duration;

use globset::GlobSet;
use reqwest::Url;
use reqwest::header::HeaderMap;
use serde::Deserialize;
use towline_keeper::Program;

#[derive(Clone)]
pub struct Settings {
    pub servers: Servers,
    pub limits: Limits,
}

/// A change to a server's settings replaces it, and one to its exposure does not.
pub type Servers = BTreeMap<String, (ServerSettings, Exposure)>;

/// What clients see of a server.
#[derive(Clone, Default)]
pub struct Exposure {
    /// This goes before the server's names at the merged endpoint.
    pub prefix: String,
    /// Only the tools that match are offered, at every endpoint. `None` matches all.
    pub include: Option<GlobSet>,
    /// The tools that match are not offered, even if `include` matches too.
    pub exclude: GlobSet,
    pub pin: Pin,
}

/// What happens when a server's tools change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pin {
    #[default]
    Warn,
    /// A new or changed tool is withheld until a person approves it.
    Hold,
    Off,
}

impl Exposure {
    pub fn offers_all(&self) -> bool {
        self.include.is_none() && self.exclude.is_empty()
    }

    pub fn offers(&self, tool: &str) -> bool {
        let is_included = self.include.as_ref().is_none_or(|include| include.is_match(tool));
        is_included && (self.exclude.is_empty() || !self.exclude.is_match(tool))
    }
}

#[derive(Clone, PartialEq, Eq)]
pub enum Transport {
    Stdio(Program),
    Remote(Remote),
}

#[derive(Clone, PartialEq, Eq)]
pub struct Remote {
    pub url: Url,
    pub headers: HeaderMap,
    pub kind: RemoteKind,
    pub oauth: Box<OAuth>,
}

/// How to sign in to a remote server. Each is the key of its name in `[servers.NAME.oauth]`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct OAuth {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub secret_in_body: bool,
    /// This is the key itself, in PEM.
    pub private_key: Option<String>,
    pub key_id: Option<String>,
    pub client_metadata_url: Option<Url>,
    /// The client signs in as itself, with no person.
    pub client_credentials: bool,
    pub scopes: Option<Vec<String>>,
    pub issuer: Option<String>,
    pub authorization_url: Option<Url>,
    pub token_url: Option<Url>,
    pub redirect_url: Option<Url>,
    /// The parameter `resource` is left out.
    pub omits_resource: bool,
    pub params: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RemoteKind {
    /// Tries Streamable HTTP, and falls back to HTTP+SSE if that is refused.
    #[default]
    Auto,
    Http,
    Sse,
}

#[derive(Clone, PartialEq, Eq)]
pub struct ServerSettings {
    pub transport: Transport,
    pub isolation: Isolation,
    pub protocol: Protocol,
    /// The most processes that share the calls of one pool.
    pub pool: usize,
    /// How long a call may go without a reply or progress.
    pub timeout: Duration,
    pub start_timeout: Duration,
    /// How long an unused process lives; `None` for ever.
    pub idle_timeout: Option<Duration>,
    /// The most calls that the server gets at once.
    pub concurrency: Option<usize>,
    /// How many calls beyond `concurrency` may wait.
    pub queue: usize,
    /// The tools whose results are kept, and for how long.
    pub cache: BTreeMap<String, Duration>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Isolation {
    #[default]
    Shared,
    /// Each session gets a pool of its own, and so does each key that has no session.
    Client,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    #[default]
    Auto,
    Legacy,
    Modern,
}

#[derive(Debug, Clone)]
pub struct Limits {
    /// The most bytes in one message.
    pub message: usize,
    /// The most sessions that are open at once.
    pub sessions: usize,
    /// How long an unused session lives, and how long a call waits for a client to answer a question.
    pub session_idle: Duration,
    /// The most processes of one server.
    pub processes: usize,
    /// The most calls in flight on one process.
    pub calls: usize,
    /// How long a process has between SIGTERM and SIGKILL.
    pub grace: Duration,
    /// How long calls in flight get when their server is changed or removed.
    pub drain: Duration,
    /// How long a merged list waits for one more server.
    pub list_wait: Duration,
    /// The most bytes of cached results.
    pub cache: u64,
}
