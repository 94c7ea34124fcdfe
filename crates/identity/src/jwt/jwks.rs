//! An issuer's public keys. They are fetched again every few minutes, and at once for a key that is not among them.

use std::time::Duration;

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{DecodingKey, Header};
use serde_json::{Value, json};
use tokio::sync::{Mutex, watch};
use tokio::time::Instant;
use towline_base::http;

use super::Settings;
use crate::Refusal;

/// Keys that were fetched this long ago are fetched again.
pub(super) const MAX_AGE: Duration = Duration::from_secs(300);
/// This much time passes between two fetches, however many unknown keys are named.
const MIN_INTERVAL: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BODY: usize = 1 << 20;
/// A token is tried with at most this many keys.
const MAX_CANDIDATES: usize = 8;

/// A hash of all that the issuer says of one key.
pub(super) type Fingerprint = [u8; 32];

#[derive(Clone)]
pub(super) struct IssuerKey {
    pub(super) key: DecodingKey,
    pub(super) fingerprint: Fingerprint,
    id: Option<String>,
    /// The key may be used only with this algorithm. It is null if the issuer names none.
    algorithm: Value,
}

impl IssuerKey {
    /// Returns `None` for a key that can't be read, or is not for signatures.
    fn read(json: &Value) -> Option<Self> {
        if json["use"] == "enc" {
            return None;
        }
        let jwk: Jwk = serde_json::from_value(json.clone()).ok()?;
        Some(Self {
            key: DecodingKey::from_jwk(&jwk).ok()?,
            fingerprint: crate::keys::hash(&json.to_string()),
            id: json["kid"].as_str().map(String::from),
            algorithm: json["alg"].clone(),
        })
    }

    fn may_have_signed(&self, header: &Header) -> bool {
        (header.kid.is_none() || self.id == header.kid)
            && self.key.family() == header.alg.family()
            && (self.algorithm.is_null() || self.algorithm == json!(header.alg))
    }
}

/// When a search for a token's keys asks the issuer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Refresh {
    IfNoKeyFits,
    Always,
}

enum Source {
    Url(String),
    Issuer(String),
}

struct Fetch {
    began: Instant,
    outcome: Result<(), String>,
}

pub(super) struct Jwks {
    source: Source,
    keys: watch::Sender<Vec<IssuerKey>>,
    last_fetch: Mutex<Option<Fetch>>,
}

impl Jwks {
    /// Returns `None` if the settings name no place to get keys from.
    pub(super) fn of(settings: &Settings) -> Option<Self> {
        let source = match &settings.jwks_url {
            Some(url) => Source::Url(url.clone()),
            None => Source::Issuer(settings.authorization_server()?.into()),
        };
        Some(Self { source, keys: watch::Sender::default(), last_fetch: Mutex::default() })
    }

    pub(super) fn has(&self, fingerprint: &Fingerprint) -> bool {
        self.keys.borrow().iter().any(|key| key.fingerprint == *fingerprint)
    }

    /// Returns the keys that may have signed a token with this header.
    pub(super) async fn keys_for(&self, header: &Header, refresh: Refresh) -> Result<Vec<IssuerKey>, Refusal> {
        if refresh == Refresh::Always || self.known_keys_for(header).is_empty() {
            self.refresh(Duration::ZERO)
                .await
                .map_err(|cause| Refusal::Unchecked(format!("the issuer's keys can't be had: {cause}")))?;
        }
        Ok(self.known_keys_for(header))
    }

    fn known_keys_for(&self, header: &Header) -> Vec<IssuerKey> {
        self.keys.borrow().iter().filter(|key| key.may_have_signed(header)).take(MAX_CANDIDATES).cloned().collect()
    }

    /// Returns a receiver that tells of the next change.
    pub(super) async fn refresh_if_old(&self) -> watch::Receiver<Vec<IssuerKey>> {
        // The old keys stay if the issuer can't be reached.
        let _ = self.refresh(MAX_AGE).await;
        self.keys.subscribe()
    }

    /// Fetches the keys, unless a fetch has begun since this call, or one that worked began within `max_age` before it.
    /// A failure is logged too.
    async fn refresh(&self, max_age: Duration) -> Result<(), String> {
        let asked = Instant::now();
        let mut last_fetch = self.last_fetch.lock().await;
        if let Some(last) = &*last_fetch {
            let counts_until = if last.outcome.is_ok() { last.began + max_age } else { last.began };
            if counts_until > asked {
                return last.outcome.clone();
            }
            tokio::time::sleep_until(last.began + MIN_INTERVAL).await;
        }
        let began = Instant::now();
        let outcome = match self.fetch().await {
            Ok(keys) => {
                self.keys.send_replace(keys);
                Ok(())
            }
            Err(error) => {
                tracing::warn!(error, "could not fetch the issuer's keys");
                Err(error)
            }
        };
        *last_fetch = Some(Fetch { began, outcome: outcome.clone() });
        outcome
    }

    async fn fetch(&self) -> Result<Vec<IssuerKey>, String> {
        let url = match &self.source {
            Source::Url(url) => url.clone(),
            Source::Issuer(issuer) => discover(issuer).await?,
        };
        let set = get(&url).await?;
        let keys = set["keys"].as_array().ok_or_else(|| format!("{url} has no list of keys"))?;
        Ok(keys.iter().filter_map(IssuerKey::read).collect())
    }
}

/// Returns the URL of an issuer's keys, as OpenID Connect or else RFC 8414 publishes it.
async fn discover(issuer: &str) -> Result<String, String> {
    let url = reqwest::Url::parse(issuer).map_err(|error| error.to_string())?;
    let origin = url.origin().ascii_serialization();
    let path = url.path().trim_end_matches('/');
    let openid_url = format!("{origin}{path}/.well-known/openid-configuration");
    let oauth_url = format!("{origin}/.well-known/oauth-authorization-server{path}");
    let metadata = match get(&openid_url).await {
        Ok(metadata) => metadata,
        Err(first_error) => get(&oauth_url).await.map_err(|_| first_error)?,
    };

    let keys_url = match metadata["jwks_uri"].as_str() {
        Some(keys_url) if keys_url.starts_with("https:") || url.scheme() == "http" => keys_url,
        _ => return Err("the issuer's metadata has no https jwks_uri; set jwt.jwks_url".into()),
    };
    let own_name = metadata["issuer"].as_str().unwrap_or_default();
    if own_name != issuer {
        return Err(format!("the issuer calls itself \"{own_name:.200}\"; make jwt.issuer the same"));
    }
    Ok(keys_url.into())
}

async fn get(url: &str) -> Result<Value, String> {
    let failed = |error| format!("{url}: {}", http::cause(error));
    let client = http::build(http::builder(url).timeout(TIMEOUT)).await?;
    let response = client.get(url).send().await.map_err(failed)?;
    let mut response = response.error_for_status().map_err(failed)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        if body.len() > MAX_BODY {
            break;
        }
        body.extend(chunk);
    }
    serde_json::from_slice(&body).map_err(|error| format!("{url} is not JSON of up to 1 MiB: {error}"))
}
