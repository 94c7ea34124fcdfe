//! An issuer's public keys. They are fetched again every few minutes, and at once for a key that is not among them.

use std::time::Duration;

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{DecodingKey, Header};
use serde_json::{Value, json};
use tokio::sync::{Mutex, watch};
use tokio::time::Instant;

use super::Settings;
use crate::Refusal;

pub(super) const FRESH: Duration = Duration::from_secs(300);
/// Between two fetches, however many unknown keys are named.
const GAP: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(5);
const LARGEST: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Key {
    pub(super) key: DecodingKey,
    /// A hash of all that the issuer says of it.
    pub(super) print: [u8; 32],
    id: Option<String>,
    /// The only one that it may be used with, if the issuer says so.
    algorithm: Value,
}

enum Source {
    Url(String),
    Issuer(String),
}

pub(super) struct Jwks {
    source: Source,
    keys: watch::Sender<Vec<Key>>,
    /// When the last fetch began, and how it went.
    last: Mutex<Option<(Instant, Result<(), String>)>>,
}

impl Jwks {
    pub(super) fn of(settings: &Settings) -> Option<Self> {
        let source = settings
            .jwks_url
            .clone()
            .map(Source::Url)
            .or_else(|| Some(Source::Issuer(settings.authorization_server()?.into())))?;
        Some(Self { source, keys: watch::Sender::default(), last: Mutex::default() })
    }

    pub(super) fn has(&self, print: &[u8; 32]) -> bool {
        self.keys.borrow().iter().any(|key| key.print == *print)
    }

    /// The keys that may have signed a token with this header; fetched `anew` if the known ones did not.
    pub(super) async fn keys_for(&self, header: &Header, anew: bool) -> Result<Vec<Key>, Refusal> {
        let fits = |key: &&Key| {
            (header.kid.is_none() || key.id == header.kid)
                && key.key.family() == header.alg.family()
                && (key.algorithm.is_null() || key.algorithm == json!(header.alg))
        };
        let fitting = || Vec::from_iter(self.keys.borrow().iter().filter(fits).take(8).cloned());
        if anew || fitting().is_empty() {
            self.refresh(Duration::ZERO)
                .await
                .map_err(|cause| Refusal::Unchecked(format!("the issuer's keys can't be had: {cause}")))?;
        }
        Ok(fitting())
    }

    /// Returns what tells of the next change. The old keys stay if the issuer can't be reached.
    pub(super) async fn refresh_if_old(&self) -> watch::Receiver<Vec<Key>> {
        self.refresh(FRESH).await.ok();
        self.keys.subscribe()
    }

    /// Fetches them, unless a fetch has begun since this call, or one that worked within `age` before it. A failure is logged too.
    async fn refresh(&self, age: Duration) -> Result<(), String> {
        let (asked, mut last) = (Instant::now(), self.last.lock().await);
        match &*last {
            Some((began, outcome)) if *began + age * u32::from(outcome.is_ok()) > asked => {
                return outcome.clone();
            }
            Some((began, _)) => tokio::time::sleep_until(*began + GAP).await,
            None => {}
        }
        let began = Instant::now();
        let outcome = self.fetch().await.map(|keys| drop(self.keys.send_replace(keys)));
        let outcome = outcome.inspect_err(|error| tracing::warn!(error, "could not fetch the issuer's keys"));
        last.insert((began, outcome)).1.clone()
    }

    async fn fetch(&self) -> Result<Vec<Key>, String> {
        let url = match &self.source {
            Source::Url(url) => url.clone(),
            Source::Issuer(issuer) => discover(issuer).await?,
        };
        let read = |entry: &Value| {
            let key = DecodingKey::from_jwk(&serde_json::from_value::<Jwk>(entry.clone()).ok()?).ok()?;
            let (print, id) = (crate::keys::hash(&entry.to_string()), entry["kid"].as_str().map(Into::into));
            (entry["use"] != "enc").then(|| Key { key, print, id, algorithm: entry["alg"].clone() })
        };
        let set = get(&url).await?;
        Ok(set["keys"].as_array().ok_or(format!("{url} has no list of keys"))?.iter().filter_map(read).collect())
    }
}

/// The URL of an issuer's keys, as OpenID Connect or else RFC 8414 publishes it.
async fn discover(issuer: &str) -> Result<String, String> {
    let url = reqwest::Url::parse(issuer).map_err(|error| error.to_string())?;
    let (origin, path) = (url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
    let metadata = match get(&format!("{origin}{path}/.well-known/openid-configuration")).await {
        Err(first) => {
            get(&format!("{origin}/.well-known/oauth-authorization-server{path}")).await.map_err(|_| first)?
        }
        Ok(metadata) => metadata,
    };
    let keys = metadata["jwks_uri"].as_str().filter(|keys| keys.starts_with("https:") || url.scheme() == "http");
    match (metadata["issuer"].as_str().unwrap_or_default(), keys) {
        (named, Some(keys)) if named == issuer => Ok(keys.into()),
        (named, Some(_)) => Err(format!("the issuer calls itself \"{named:.200}\"; make jwt.issuer the same")),
        (_, None) => Err("the issuer's metadata has no https jwks_uri; set jwt.jwks_url".into()),
    }
}

async fn get(url: &str) -> Result<Value, String> {
    let failed = |error| format!("{url}: {}", crate::http::cause(error));
    let request = crate::http::build(crate::http::builder(url).timeout(TIMEOUT)).await?.get(url).send();
    let (mut response, mut body) =
        (request.await.and_then(reqwest::Response::error_for_status).map_err(failed)?, Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(failed)?.filter(|_| body.len() <= LARGEST) {
        body.extend(chunk);
    }
    serde_json::from_slice(&body).map_err(|error| format!("{url} is not JSON of up to 1 MiB: {error}"))
}
