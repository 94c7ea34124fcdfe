//! The client of the daemon's API. It finds the daemon anew for every request, since a restart may move it.

mod agents;
pub(crate) mod mcp;
mod response;
mod runs;
mod tasks;

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use backon::Retryable;
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use tokio::time::Instant;
use towline_app::{DataDir, OwnKey};
use towline_base::http;
use towline_base::retry::Backoff;
use towline_config::Listen;

use self::response::Refused;
pub(crate) use self::response::{Unreachable, checked, refusal_status};
use crate::cli::Common;
use crate::output;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// How long the daemon may be silent. Its streams send something every ten seconds, but a server that is starting can
/// hold an answer back for minutes.
const READ_TIMEOUT: Duration = Duration::from_secs(600);

/// How long the daemon may be away before a command gives up.
const MAX_DOWNTIME: Duration = Duration::from_secs(600);

/// The pauses between attempts to reach the daemon. They don't grow, so that a restart is noticed at once.
pub(crate) const RECONNECT: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_millis(100) };

#[derive(Clone)]
pub(crate) struct Client {
    http: reqwest::Client,
    data: DataDir,
    key: OwnKey,
    json: bool,
}

impl Client {
    /// `key` is the token to read from the data folder when `TOWLINE_TOKEN` gives none.
    pub(crate) fn new(common: &Common, key: OwnKey) -> anyhow::Result<Self> {
        let builder = match variable("TOWLINE_URL") {
            Some(url) if url.starts_with("https:") => http::builder(&url),
            // A proxy would see the token of a plain request.
            _ => http::builder("http:").no_proxy(),
        };
        let http = builder.connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT).build()?;
        let data = DataDir::locate(common.data_dir.as_deref())?;
        // A child of the daemon must not come by the admin key just by running the CLI.
        let is_child_of_daemon = variable(towline_keeper::RUN_ID_VARIABLE).is_some();
        let key = if is_child_of_daemon { OwnKey::Agent } else { key };
        Ok(Self { http, data, key, json: common.json })
    }

    pub(crate) fn base_url(&self) -> anyhow::Result<String> {
        if let Some(url) = variable("TOWLINE_URL") {
            return Ok(url);
        }
        if let Some(url) = self.data.url()? {
            return Ok(url);
        }
        if variable("TOWLINE_TOKEN").is_some() {
            return Ok(format!("http://{}", Listen::default().0));
        }
        bail!(Unreachable::no_daemon(format!("no daemon is running on {}", self.data.path().display())))
    }

    fn token(&self) -> anyhow::Result<Option<String>> {
        match variable("TOWLINE_TOKEN") {
            Some(token) => Ok(Some(token)),
            None => Ok(self.data.token(self.key)?),
        }
    }

    /// Starts a request to the daemon, with this client's token.
    pub(crate) fn request(&self, method: Method, path: &[&str]) -> anyhow::Result<RequestBuilder> {
        let base = self.base_url()?;
        let Some(url) = join_url(&base, path) else {
            bail!("\"{base}\" is not a daemon's address; TOWLINE_URL looks like http://127.0.0.1:8003");
        };
        let mut request = self.http.request(method, url);
        if let Some(token) = self.token()? {
            request = request.bearer_auth(token);
        }
        Ok(request)
    }

    /// Starts a request to a path under `/api/v1`.
    pub(crate) fn api(&self, method: Method, path: &[&str]) -> anyhow::Result<RequestBuilder> {
        self.request(method, &[&["api", "v1"], path].concat())
    }

    /// Says whether the daemon knows this token, whatever it may do.
    pub(crate) async fn accepts(&self, token: &str) -> anyhow::Result<bool> {
        let url = join_url(&self.base_url()?, &["api", "v1", "status"]).context("TOWLINE_URL is not an HTTP URL")?;
        let Err(error) = checked(self.http.get(url).bearer_auth(token)).await else { return Ok(true) };
        match refusal_status(&error) {
            Some(StatusCode::FORBIDDEN) => Ok(true),
            Some(StatusCode::UNAUTHORIZED) => Ok(false),
            _ => Err(error),
        }
    }

    /// Sends a request and reads its answer. With `--json` the answer is printed as it came, even if it is a refusal.
    pub(crate) async fn fetch<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        let body = self.answer(request).await?.text().await.context("the daemon's answer was cut off")?;
        if self.json {
            output::line(&body)?;
        }
        serde_json::from_str(&body).context("the daemon sent an answer that this version can't read")
    }

    /// Fetches one of several answers that a command prints together. With `--json`, only a refusal is printed.
    pub(crate) async fn fetch_part<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        Ok(self.answer(request).await?.json().await?)
    }

    async fn answer(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        let response = checked(request).await;
        if self.json
            && let Err(error) = &response
            && let Some(refused) = error.downcast_ref::<Refused>()
        {
            output::line(&refused.body)?;
        }
        response
    }

    /// Sends a request and reads its answer, which is not printed even with `--json`.
    pub(crate) async fn fetch_quietly<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        Ok(checked(request).await?.json().await?)
    }

    /// Sends a request that is safe to repeat until a daemon gives an answer that is final.
    pub(crate) async fn persist(
        &self,
        request: impl Fn() -> anyhow::Result<RequestBuilder>,
    ) -> anyhow::Result<Response> {
        let mut last_contact = Instant::now();
        let should_retry = |error: &anyhow::Error| match error.downcast_ref::<Refused>() {
            Some(refused) if refused.is_temporary => {
                last_contact = Instant::now();
                true
            }
            // A proxy answers with this status for a daemon that is away.
            Some(Refused { status: StatusCode::BAD_GATEWAY, .. }) | None => last_contact.elapsed() < MAX_DOWNTIME,
            Some(_) => false,
        };
        let attempt = || async { checked(request()?).await };
        attempt.retry(RECONNECT.builder()).when(should_retry).await
    }

    /// Works like [`Self::persist`], but fails at once where there is no daemon. Only one that went away in the middle
    /// of the request is waited for.
    pub(crate) async fn deliver(
        &self,
        request: impl Fn() -> anyhow::Result<RequestBuilder>,
    ) -> anyhow::Result<Response> {
        match checked(request()?).await {
            Err(error) if !error.is::<Refused>() && !error.is::<Unreachable>() => self.persist(request).await,
            response => response,
        }
    }

    /// Says whether `TOWLINE_URL` names the daemon.
    pub(crate) fn is_named(&self) -> bool {
        variable("TOWLINE_URL").is_some()
    }

    /// Returns the current folder if the daemon is on this machine, as far as its address tells.
    pub(crate) fn shared_current_dir(&self) -> anyhow::Result<Option<PathBuf>> {
        let is_local = variable("TOWLINE_URL").is_none_or(|url| http::is_loopback(&url));
        if !is_local {
            return Ok(None);
        }
        let folder = std::env::current_dir().context("the current folder can't be used")?;
        Ok(Some(folder))
    }

    /// Prints a line, unless the answer was printed as JSON. It may hold what an agent wrote.
    pub(crate) fn say(&self, text: impl Display) -> anyhow::Result<()> {
        if self.json {
            return Ok(());
        }
        output::line(output::visible(&text.to_string()))
    }

    /// Prints a table, unless the answer was printed as JSON.
    pub(crate) fn show_table<const N: usize>(
        &self,
        heading: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> anyhow::Result<()> {
        if self.json {
            return Ok(());
        }
        output::table(heading, rows)
    }

    /// Says whether `--json` was given, so that the command should not print its answer in words.
    pub(crate) fn prints_json(&self) -> bool {
        self.json
    }
}

/// Reads an environment variable. One that is blank counts as not set.
fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    let value = value.trim();
    if value.is_empty() { None } else { Some(value.to_owned()) }
}

/// Returns `None` if `base` is not an HTTP URL.
fn join_url(base: &str, path: &[&str]) -> Option<Url> {
    let mut url = Url::parse(base).ok()?;
    if !matches!(url.scheme(), "http" | "https") {
        return None;
    }
    url.path_segments_mut().ok()?.pop_if_empty().extend(path);
    Some(url)
}
