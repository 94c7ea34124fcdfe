//! JSON Web Tokens, signed with a shared secret or by an issuer. A token is verified once, and then found by its hash.
//!
//! The algorithm is never the token's choice: the secret takes only HS256, and an issuer's key only its own kind.

mod claims;
mod jwks;

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use jiff::Timestamp;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Header, Validation};
use parking_lot::Mutex;
use serde_json::Value;

pub use self::claims::Mapping;
pub(crate) use self::claims::PREFIX;
use towline_base::CallerId;

use self::jwks::{Fingerprint, Jwks, Refresh};
use crate::keys::{Share, hash};
use crate::{Access, Allowance, Caller, Refusal, Scopes};

/// How many verified tokens are kept, besides those with something open.
const KEPT: usize = 10_000;
/// Beyond that number, the tokens are pruned once for this many new ones, since those that are in use may be many.
const PRUNE_EVERY: usize = 1000;
/// An issuer's clock may be ahead by this many seconds.
const SKEW: u64 = 30;

#[derive(Clone, Default, PartialEq)]
pub struct Settings {
    pub secret: Option<String>,
    pub issuer: Option<String>,
    /// By default it is found through the issuer.
    pub jwks_url: Option<String>,
    /// If this is empty, the audience is the daemon's own URLs.
    pub audience: Vec<String>,
    /// The claim that names the caller.
    pub name_claim: String,
    /// The claims whose values are taken as the names of scopes.
    pub scope_claims: Vec<String>,
    /// What the issuer wants before the name of a scope.
    pub scope_prefix: String,
    /// What any valid token has.
    pub scopes: Option<Scopes>,
    pub map: Vec<Mapping>,
}

impl Settings {
    /// Returns where clients get tokens, if the issuer is such a place.
    pub fn authorization_server(&self) -> Option<&str> {
        self.issuer.as_deref().filter(|issuer| issuer.starts_with("https://") || issuer.starts_with("http://"))
    }
}

/// Whose key has signed a token.
#[derive(Clone, Copy)]
enum Signer {
    Secret,
    Issuer(Fingerprint),
}

/// A key with which a token may have been signed.
struct Candidate {
    signer: Signer,
    key: DecodingKey,
}

struct Verified {
    access: Arc<Access>,
    signer: Signer,
}

#[derive(Default)]
struct Cache {
    tokens: HashMap<[u8; 32], Verified>,
    /// These are kept by caller, so that a fresh token brings no fresh allowance.
    shares: HashMap<CallerId, Weak<Share>>,
}

pub(crate) struct Verifier {
    pub(crate) settings: Settings,
    pub(crate) base_url: String,
    allowance: Allowance,
    jwks: Option<Jwks>,
    cache: Mutex<Cache>,
}

/// Whether a token that is no key's could be one of these.
pub fn resembles(token: &str) -> bool {
    token.starts_with("ey") && token.bytes().filter(|byte| *byte == b'.').count() == 2
}

/// Why a token did not pass.
enum Failure {
    /// The key that was tried did not sign it, though a newer key of the issuer's may have.
    WrongSignature,
    Refused(Refusal),
}

impl Failure {
    fn bad_token(why: impl Into<String>) -> Self {
        Self::Refused(Refusal::BadToken(why.into()))
    }
}

impl From<jsonwebtoken::errors::Error> for Failure {
    fn from(error: jsonwebtoken::errors::Error) -> Self {
        match error.kind() {
            ErrorKind::InvalidSignature => Self::WrongSignature,
            ErrorKind::ExpiredSignature => Self::Refused(Refusal::Expired),
            ErrorKind::InvalidIssuer => Self::bad_token("its issuer is not jwt.issuer"),
            ErrorKind::ImmatureSignature => Self::bad_token("its time has not come (nbf)"),
            ErrorKind::MissingRequiredClaim(claim) => Self::bad_token(format!("it lacks the claim {claim}")),
            ErrorKind::InvalidClaimFormat(claim) => Self::bad_token(format!("its claim {claim} is malformed")),
            _ => Self::bad_token("it is malformed or unsigned, or its algorithm does not suit the key"),
        }
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::WrongSignature => Self::BadToken("its signature is wrong".into()),
            Failure::Refused(refusal) => refusal,
        }
    }
}

impl Verifier {
    pub(crate) fn new(settings: Settings, base_url: String, allowance: Allowance) -> Self {
        Self { jwks: Jwks::of(&settings), settings, base_url, allowance, cache: Mutex::default() }
    }

    /// Finds a token that has been verified already.
    pub(crate) fn recall(&self, token_hash: &[u8; 32]) -> Option<Arc<Access>> {
        self.cache.lock().tokens.get(token_hash).map(|verified| verified.access.clone())
    }

    pub(crate) async fn verify(&self, token: &str) -> Result<Arc<Access>, Refusal> {
        let header = jsonwebtoken::decode_header(token).map_err(Failure::from)?;
        let mut decoded = self.decode(token, &header, Refresh::IfNoKeyFits).await;
        // With no `kid`, only a wrong signature shows that the issuer has a new key.
        if header.kid.is_none() && matches!(decoded, Err(Failure::WrongSignature)) {
            decoded = self.decode(token, &header, Refresh::Always).await;
        }
        let (claims, signer) = decoded?;
        let is_issued = matches!(signer, Signer::Issuer(_));
        let caller = claims::caller(&self.settings, &self.base_url, &claims, is_issued)?;
        let expires_at = claims["exp"].as_f64().and_then(|seconds| Timestamp::from_second(seconds as i64).ok());
        Ok(self.remember(token, caller, signer, expires_at))
    }

    /// Returns the token's claims and its signer, or why the last key that was tried did not accept it.
    async fn decode(&self, token: &str, header: &Header, refresh: Refresh) -> Result<(Value, Signer), Failure> {
        let candidates = self.candidates(header, refresh).await?;
        let validation = self.validation(header.alg);
        let mut failure = Failure::bad_token("the issuer has no key with its kid and algorithm");
        for Candidate { signer, key } in candidates {
            match jsonwebtoken::decode::<Value>(token, &key, &validation) {
                Ok(decoded) => return Ok((decoded.claims, signer)),
                Err(error) => failure = error.into(),
            }
        }
        Err(failure)
    }

    async fn candidates(&self, header: &Header, refresh: Refresh) -> Result<Vec<Candidate>, Failure> {
        let algorithm = header.alg;
        if algorithm == Algorithm::HS256
            && let Some(secret) = &self.settings.secret
        {
            let key = DecodingKey::from_secret(secret.as_bytes())?;
            return Ok(vec![Candidate { signer: Signer::Secret, key }]);
        }
        if algorithm.family() != AlgorithmFamily::Hmac
            && let Some(jwks) = &self.jwks
        {
            let keys = jwks.keys_for(header, refresh).await.map_err(Failure::Refused)?;
            let candidates =
                keys.into_iter().map(|key| Candidate { signer: Signer::Issuer(key.fingerprint), key: key.key });
            return Ok(candidates.collect());
        }
        Err(Failure::bad_token(format!("its algorithm, {algorithm:?}, is not accepted here")))
    }

    fn validation(&self, algorithm: Algorithm) -> Validation {
        let mut validation = Validation::new(algorithm);
        validation.leeway = SKEW;
        validation.validate_nbf = true;
        // The audience is checked with the other claims, since it can narrow a token as well as refuse it.
        validation.validate_aud = false;
        if let Some(issuer) = &self.settings.issuer {
            validation.set_issuer(&[issuer]);
            validation.set_required_spec_claims(&["exp", "iss"]);
        }
        validation
    }

    fn remember(&self, token: &str, caller: Caller, signer: Signer, expires_at: Option<Timestamp>) -> Arc<Access> {
        let Cache { tokens, shares } = &mut *self.cache.lock();
        let share = shares.get(&caller.id).and_then(Weak::upgrade).unwrap_or_else(|| Share::new(self.allowance));
        if tokens.len() >= KEPT && tokens.len() % PRUNE_EVERY == 0 {
            tokens.retain(|_, verified| verified.access.is_watched());
            shares.retain(|_, share| share.strong_count() > 0);
        }
        shares.insert(caller.id.clone(), Arc::downgrade(&share));
        let verified = Verified { access: Access::new(caller, share, expires_at), signer };
        // Another request may have verified the same token meanwhile.
        tokens.entry(hash(token)).or_insert(verified).access.clone()
    }

    /// Keeps the issuer's keys fresh, and ends the tokens of those that it withdraws. Returns when `this` is gone.
    pub(crate) async fn follow_issuer(this: Weak<Self>) {
        while let Some(verifier) = this.upgrade() {
            let Some(jwks) = &verifier.jwks else { return };
            let mut changes = jwks.refresh_if_old().await;
            verifier.end_withdrawn_tokens(jwks);
            // The wait must not keep the verifier alive.
            drop(verifier);
            // With a change or without, it is then time to look again.
            let _ = tokio::time::timeout(jwks::MAX_AGE / 5, changes.changed()).await;
        }
    }

    fn end_withdrawn_tokens(&self, jwks: &Jwks) {
        let is_withdrawn = |verified: &Verified| match &verified.signer {
            Signer::Secret => false,
            Signer::Issuer(fingerprint) => !jwks.has(fingerprint),
        };
        let mut cache = self.cache.lock();
        for (_, verified) in cache.tokens.extract_if(|_, verified| is_withdrawn(verified)) {
            verified.access.end();
        }
    }

    /// Ends every token, when other settings take the place of its own.
    pub(crate) fn retire(&self) {
        for (_, verified) in self.cache.lock().tokens.drain() {
            verified.access.end();
        }
    }
}
