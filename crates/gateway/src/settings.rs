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
    /// Goes before its names at the merged endpoint.
    pub prefix: String,
    /// Which of its tools there are, at every endpoint.
    pub include: Option<GlobSet>,
    pub exclude: GlobSet,
}

impl Exposure {
    pub fn offers_all(&self) -> bool {
        self.include.is_none() && self.exclude.is_empty()
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.offers_all() || (self.include.as_ref().is_none_or(|it| it.is_match(tool)) && !self.exclude.is_match(tool))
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
}

impl Remote {
    pub(crate) fn is_loopback(&self) -> bool {
        self.url.host_str().is_some_and(towline_wire::headers::is_loopback)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RemoteKind {
    /// Streamable HTTP, or HTTP+SSE where that is refused.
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
    /// The most calls that it gets at once, and how many more may wait.
    pub concurrency: Option<usize>,
    pub queue: usize,
    /// The tools whose results are kept, and for how long.
    pub cache: BTreeMap<String, Duration>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Isolation {
    #[default]
    Shared,
    /// A pool for each session, or for each key where there is no session.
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
    /// Bytes.
    pub message: usize,
    pub sessions: usize,
    /// Also how long a call waits for a client to answer a question.
    pub session_idle: Duration,
    /// For each server.
    pub processes: usize,
    /// In flight on one process.
    pub calls: usize,
    /// Between SIGTERM and SIGKILL.
    pub grace: Duration,
    /// How long calls in flight get when their server is changed or removed.
    pub drain: Duration,
    /// How long a merged list waits for one more server.
    pub list_wait: Duration,
    /// Bytes of cached results.
    pub cache: u64,
}
