//! The client of the daemon's API. It finds the daemon anew for every request, since a restart may move it.

mod agents;
pub(crate) mod mcp;
mod runs;

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};
use towline_app::config::Listen;
use towline_app::{DataDir, OwnKey};
use towline_gate::http;
use towline_server::Problem;

use crate::cli::Common;
use crate::output;

/// How long the daemon may be silent. Its streams send something every ten seconds, but a server that is starting can
/// hold an answer back for minutes.
const SILENCE: Duration = Duration::from_secs(600);

/// How long the daemon may be away before a command gives up.
const PATIENCE: Duration = Duration::from_secs(600);
pub(crate) const RETRY: Duration = Duration::from_millis(100);

/// The request never reached a daemon, so it is safe to send again.
#[derive(Debug, thiserror::Error)]
#[error("{0}; {1}")]
pub(crate) struct Unreachable(String, &'static str);

const START_ONE: &str = "start one with \"towline serve\", or name it with --data-dir or TOWLINE_URL";

/// The daemon answered, and said no.
#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub(crate) struct Refused {
    pub(crate) status: StatusCode,
    /// It said that the same request may be sent again.
    passing: bool,
    detail: String,
    body: String,
}

#[derive(Clone)]
pub(crate) struct Client {
    http: reqwest::Client,
    data: DataDir,
    key: OwnKey,
    json: bool,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Client {
    /// `key` is the token to read from the data folder when `TOWLINE_TOKEN` gives none.
    pub(crate) fn new(common: &Common, key: OwnKey) -> anyhow::Result<Self> {
        let url = variable("TOWLINE_URL").filter(|url| url.starts_with("https:"));
        // A proxy would see the token of a plain request.
        let http = url.map_or_else(|| http::builder("http:").no_proxy(), |url| http::builder(&url));
        let http = http.connect_timeout(Duration::from_secs(10)).read_timeout(SILENCE);
        // A child of the daemon must not come by the admin key just by running the CLI.
        let key = if variable(towline_keeper::RUN_ID_VARIABLE).is_some() { OwnKey::Agent } else { key };
        Ok(Self { http: http.build()?, data: DataDir::locate(common.data_dir.as_deref())?, key, json: common.json })
    }

    pub(crate) fn base_url(&self) -> anyhow::Result<String> {
        match variable("TOWLINE_URL").map_or_else(|| self.data.url(), |url| Ok(Some(url)))? {
            Some(url) => Ok(url),
            None if variable("TOWLINE_TOKEN").is_some() => Ok(format!("http://{}", Listen::default().0)),
            None => bail!(Unreachable(format!("no daemon is running on {}", self.data.path().display()), START_ONE)),
        }
    }

    pub(crate) fn request(&self, method: Method, path: &[&str]) -> anyhow::Result<RequestBuilder> {
        let (base, token) = (self.base_url()?, variable("TOWLINE_TOKEN"));
        let invalid = || anyhow!("\"{base}\" is not a daemon's address; TOWLINE_URL looks like http://127.0.0.1:8003");
        let mut url =
            Url::parse(&base).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(invalid)?;
        url.path_segments_mut().map_err(|()| invalid())?.pop_if_empty().extend(path);
        let request = self.http.request(method, url);
        Ok(match token.map_or_else(|| self.data.token(self.key), |token| Ok(Some(token)))? {
            Some(token) => request.bearer_auth(token),
            None => request,
        })
    }

    /// A request under `/api/v1`.
    pub(crate) fn api(&self, method: Method, path: &[&str]) -> anyhow::Result<RequestBuilder> {
        self.request(method, &[&["api", "v1"], path].concat())
    }

    /// Sends a request and reads its answer. With `--json` the answer is printed as it came.
    pub(crate) async fn fetch<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        let response = checked(request).await;
        if let Some(refused) =
            response.as_ref().err().and_then(|error| error.downcast_ref::<Refused>()).filter(|_| self.json)
        {
            output::line(&refused.body)?;
        }
        let body = response?.text().await.context("the daemon's answer was cut off")?;
        if self.json {
            output::line(&body)?;
        }
        serde_json::from_str(&body).context("the daemon sent an answer that this version can't read")
    }

    /// Sends a request that is safe to repeat until a daemon gives an answer that is final.
    pub(crate) async fn persist(
        &self,
        request: impl Fn() -> anyhow::Result<RequestBuilder>,
    ) -> anyhow::Result<Response> {
        let mut since = Instant::now();
        loop {
            let error = match async { checked(request()?).await }.await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            match error.downcast_ref::<Refused>() {
                Some(refused) if refused.passing => since = Instant::now(),
                // A proxy answers for a daemon that is away.
                Some(Refused { status: StatusCode::BAD_GATEWAY, .. }) | None if since.elapsed() < PATIENCE => {}
                _ => return Err(error),
            }
            sleep(RETRY).await;
        }
    }

    /// The same, but it fails at once where there is no daemon: only one that went away is waited for.
    pub(crate) async fn deliver(
        &self,
        request: impl Fn() -> anyhow::Result<RequestBuilder>,
    ) -> anyhow::Result<Response> {
        match checked(request()?).await {
            Err(error) if !error.is::<Refused>() && !error.is::<Unreachable>() => self.persist(request).await,
            response => response,
        }
    }

    /// Whether the daemon is one that `TOWLINE_URL` names.
    pub(crate) fn is_named(&self) -> bool {
        variable("TOWLINE_URL").is_some()
    }

    /// The current folder, if the daemon is on this machine, as far as its address tells.
    pub(crate) fn here(&self) -> anyhow::Result<Option<std::path::PathBuf>> {
        let is_local = variable("TOWLINE_URL").is_none_or(|url| http::is_loopback(&url));
        is_local.then(std::env::current_dir).transpose().context("the current folder can't be used")
    }

    /// Prints a line, unless the answer was printed as JSON. It may hold what an agent wrote.
    pub(crate) fn say(&self, text: impl std::fmt::Display) -> anyhow::Result<()> {
        if self.json { Ok(()) } else { output::line(output::visible(&text.to_string())) }
    }

    /// Whether the command should print its answer in words.
    pub(crate) fn for_people(&self) -> bool {
        !self.json
    }
}

/// Sends a request, and makes a refusal an error.
pub(crate) async fn checked(request: RequestBuilder) -> anyhow::Result<Response> {
    let response = send(request).await?;
    let (status, passing) = (response.status(), response.headers().contains_key(reqwest::header::RETRY_AFTER));
    if status.is_success() {
        return Ok(response);
    }
    let strange = format!("{} answered {status}; is that Towline?", response.url().origin().ascii_serialization());
    let body = response.text().await.context("the daemon's answer was cut off")?;
    let detail = serde_json::from_str(&body).map_or(strange, |problem: Problem| problem.detail);
    bail!(Refused { status, passing, detail, body })
}

async fn send(request: RequestBuilder) -> anyhow::Result<Response> {
    let response = request.send().await.map_err(|error| {
        let (url, refused) =
            (error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default(), error.is_connect());
        let cause = http::cause(error);
        if refused && cause.contains("certificate") {
            let advice = match cause.contains("CaUsedAsEndEntity") {
                true => "a self-signed one must be made with \"-addext basicConstraints=critical,CA:FALSE\"",
                false => "it must be current and name that host, and SSL_CERT_FILE names a private authority",
            };
            Unreachable(format!("the certificate of {url} is not trusted ({cause})"), advice).into()
        } else if refused {
            Unreachable(format!("no daemon answers at {url} ({cause})"), START_ONE).into()
        } else {
            anyhow!("the request to the daemon failed: {cause}")
        }
    })?;
    if response.headers().contains_key(towline_server::DRAINING) {
        bail!(Unreachable("the daemon is shutting down".into(), START_ONE));
    }
    Ok(response)
}
