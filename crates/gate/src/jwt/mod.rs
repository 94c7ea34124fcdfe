//! JSON Web Tokens, signed with a shared secret or by an issuer. A token is verified once, and then found by its hash.
//!
//! The algorithm is never the token's choice: the secret takes only HS256, and an issuer's key only its own kind.

mod claims;
mod jwks;

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use jiff::Timestamp;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Validation};
use parking_lot::Mutex;
use serde_json::Value;

pub use self::claims::Mapping;
pub(crate) use self::claims::PREFIX;
use self::jwks::Jwks;
use crate::keys::{Share, hash};
use crate::{Access, Allowance, Refusal, Scopes};

/// How many verified tokens are kept, besides those with something open.
const KEPT: usize = 10_000;
/// Seconds by which an issuer's clock may be ahead.
const SKEW: u64 = 30;
const WRONG_SIGNATURE: &str = "its signature is wrong";

#[derive(Clone, Default, PartialEq)]
pub struct Settings {
    pub secret: Option<String>,
    pub issuer: Option<String>,
    /// By default it is found through the issuer.
    pub jwks_url: Option<String>,
    /// With none, the daemon's own URLs.
    pub audience: Vec<String>,
    /// The claim that names the caller.
    pub name_claim: String,
    /// The claims whose values are taken as the names of scopes.
    pub scope_claims: Vec<String>,
    /// What any valid token has.
    pub scopes: Option<Scopes>,
    pub map: Vec<Mapping>,
}

impl Settings {
    /// Where clients get tokens, if the issuer is such a place.
    pub fn authorization_server(&self) -> Option<&str> {
        self.issuer.as_deref().filter(|issuer| issuer.starts_with("https://") || issuer.starts_with("http://"))
    }
}

struct Verified {
    access: Arc<Access>,
    /// Of the issuer's key that signed it.
    signer: Option<[u8; 32]>,
}

#[derive(Default)]
struct Known {
    tokens: HashMap<[u8; 32], Verified>,
    /// By caller, so that a fresh token brings no fresh allowance.
    shares: HashMap<Arc<str>, Weak<Share>>,
}

pub(crate) struct Verifier {
    pub(crate) settings: Settings,
    pub(crate) base_url: String,
    allowance: Allowance,
    jwks: Option<Jwks>,
    known: Mutex<Known>,
}

/// Whether a token that is no key's could be one of these.
pub fn resembles(token: &str) -> bool {
    token.starts_with("ey") && token.bytes().filter(|byte| *byte == b'.').count() == 2
}

fn explain(error: jsonwebtoken::errors::Error) -> Refusal {
    Refusal::BadToken(match error.kind() {
        ErrorKind::ExpiredSignature => return Refusal::Expired,
        ErrorKind::InvalidSignature => WRONG_SIGNATURE.into(),
        ErrorKind::InvalidIssuer => "its issuer is not jwt.issuer".into(),
        ErrorKind::ImmatureSignature => "its time has not come (nbf)".into(),
        ErrorKind::MissingRequiredClaim(claim) => format!("it lacks the claim {claim}"),
        ErrorKind::InvalidClaimFormat(claim) => format!("its claim {claim} is malformed"),
        _ => "it is malformed or unsigned, or its algorithm does not suit the key".into(),
    })
}

impl Verifier {
    pub(crate) fn new(settings: Settings, base_url: String, allowance: Allowance) -> Self {
        Self { jwks: Jwks::of(&settings), settings, base_url, allowance, known: Mutex::default() }
    }

    pub(crate) fn recall(&self, token: &[u8; 32]) -> Option<Arc<Access>> {
        self.known.lock().tokens.get(token).map(|verified| verified.access.clone())
    }

    pub(crate) async fn verify(&self, token: &str) -> Result<Arc<Access>, Refusal> {
        // With no `kid`, only a wrong signature shows that the issuer has a new key.
        let names_no_key = || jsonwebtoken::decode_header(token).is_ok_and(|header| header.kid.is_none());
        match self.check(token, false).await {
            Err(Refusal::BadToken(why)) if why == WRONG_SIGNATURE && names_no_key() => self.check(token, true).await,
            outcome => outcome,
        }
    }

    async fn check(&self, token: &str, anew: bool) -> Result<Arc<Access>, Refusal> {
        let header = jsonwebtoken::decode_header(token).map_err(explain)?;
        let keys = match (header.alg, &self.settings.secret, &self.jwks) {
            (Algorithm::HS256, Some(secret), _) => {
                vec![(None, DecodingKey::from_secret(secret.as_bytes()).map_err(explain)?)]
            }
            (algorithm, _, Some(jwks)) if algorithm.family() != AlgorithmFamily::Hmac => {
                let keys = jwks.keys_for(&header, anew).await?;
                keys.into_iter().map(|key| (Some(key.print), key.key)).collect()
            }
            (algorithm, ..) => {
                return Err(Refusal::BadToken(format!("its algorithm, {algorithm:?}, is not accepted here")));
            }
        };
        let mut validation = Validation::new(header.alg);
        (validation.leeway, validation.validate_nbf, validation.validate_aud) = (SKEW, true, false);
        if let Some(issuer) = &self.settings.issuer {
            validation.set_issuer(&[issuer]);
            validation.set_required_spec_claims(&["exp", "iss"]);
        }
        let mut outcome = Err(Refusal::BadToken("the issuer has no key with its kid and algorithm".into()));
        for (signer, key) in keys {
            outcome = outcome
                .or_else(|_| Ok((signer, jsonwebtoken::decode::<Value>(token, &key, &validation).map_err(explain)?)));
        }
        let (signer, verified) = outcome?;
        let caller = claims::caller(&self.settings, &self.base_url, &verified.claims, signer.is_some())?;
        let until = verified.claims["exp"].as_f64().and_then(|seconds| Timestamp::from_second(seconds as i64).ok());

        let Known { tokens, shares } = &mut *self.known.lock();
        let share = shares.get(&caller.id).and_then(Weak::upgrade).unwrap_or_else(|| Share::new(self.allowance));
        if tokens.len() >= KEPT && tokens.len() % 1000 == 0 {
            tokens.retain(|_, verified| verified.access.is_watched());
            shares.retain(|_, share| share.strong_count() > 0);
        }
        shares.insert(caller.id.clone(), Arc::downgrade(&share));
        let verified = Verified { access: Access::new(caller, share, until), signer };
        Ok(tokens.entry(hash(token)).or_insert(verified).access.clone())
    }

    /// Keeps the issuer's keys fresh, and ends the tokens of those that it withdraws. Returns when `this` is gone.
    pub(crate) async fn follow_issuer(this: Weak<Self>) {
        while let Some(verifier) = this.upgrade() {
            let Some(jwks) = &verifier.jwks else { return };
            let mut changes = jwks.refresh_if_old().await;
            let is_withdrawn = |verified: &Verified| verified.signer.is_some_and(|signer| !jwks.has(&signer));
            verifier.known.lock().tokens.extract_if(|_, it| is_withdrawn(it)).for_each(|(_, it)| it.access.end());
            drop(verifier);
            // Either way it is time to look again.
            tokio::time::timeout(jwks::FRESH / 5, changes.changed()).await.ok();
        }
    }

    /// Ends every token, when other settings take the place of its own.
    pub(crate) fn retire(&self) {
        self.known.lock().tokens.drain().for_each(|(_, verified)| verified.access.end());
    }
}
