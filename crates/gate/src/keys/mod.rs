//! Making, rotating and revoking keys. Only a token's SHA-256 is kept, which is enough for 256 random bits.

mod access;
mod pairing;
mod snapshot;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use towline_store::{NewKey, Rotation, Store};
use utoipa::ToSchema;

pub(crate) use self::access::Share;
pub use self::access::{Access, Allowance, Connection, Rate, Refusal};
pub use self::pairing::Device;
use self::snapshot::Snapshot;
use crate::jwt::Verifier;
use crate::{Caller, Reach, Role, Scope, Scopes};

/// A key, less its token.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Key {
    pub id: String,
    pub name: String,
    #[schema(value_type = Vec<Scope>)]
    pub scopes: Scopes,
    /// Requests a second, where the key has a lower limit than the daemon's.
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub rate: Option<NonZeroU32>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// What the browser that holds it said it is, if it is a paired device.
    pub device: Option<String>,
    #[serde(flatten)]
    pub terms: Terms,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = KeyTerms)]
pub struct Terms {
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    /// How many it may have open, where the key has a lower limit than the daemon's.
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub connections: Option<NonZeroU32>,
    #[serde(flatten)]
    pub reach: Reach,
}

impl Key {
    fn caller(&self) -> Caller {
        Caller {
            id: self.id.as_str().into(),
            name: self.name.clone(),
            scopes: self.scopes.clone(),
            reach: self.terms.reach.clone(),
        }
    }

    pub fn has_expired(&self) -> bool {
        self.terms.expires_at.is_some_and(|at| at <= Timestamp::now())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error(
        "a key's name is 1 to 64 letters, digits, \".\", \"_\", \"@\" or \"-\", starts with a letter or digit, and is neither \"anonymous\" nor \"towline\""
    )]
    BadName,
    #[error("a key needs at least one scope")]
    NoScopes,
    #[error("a key with the scope admin can't be narrowed, since it could make one that is not")]
    NarrowAdmin,
    #[error("a key named \"{0}\" exists; revoke it or choose another name")]
    Taken(String),
    #[error("there is no key named \"{0}\"; \"towline key list\" shows them")]
    Unknown(String),
    #[error("\"{0}\" is the only key with the scope admin that never expires; create another one first")]
    LastAdmin(String),
    #[error("this link has been used or has expired; \"towline pair\" prints a new one")]
    Spent,
    #[error(transparent)]
    Store(#[from] towline_store::Error),
}

pub struct Keys {
    store: Store,
    allowance: Allowance,
    anonymous: Option<Arc<Access>>,
    snapshot: ArcSwap<Snapshot>,
    verifier: ArcSwapOption<Verifier>,
    /// Held from a change until its snapshot is in place, so that an older snapshot never replaces a newer one.
    changing: tokio::sync::Mutex<()>,
}

pub fn new_token() -> String {
    token("tl_")
}

pub(crate) fn token(prefix: &str) -> String {
    format!("{prefix}{}", BASE64_URL_SAFE_NO_PAD.encode(towline_store::random_bytes::<32>()))
}

pub(crate) fn hash(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

fn check_name(name: &str) -> Result<(), KeyError> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._@-".contains(&byte));
    let fits = name.starts_with(char::is_alphanumeric) && name.len() <= 64;
    (plain && fits && ![Caller::ANONYMOUS, Caller::DAEMON].contains(&name)).then_some(()).ok_or(KeyError::BadName)
}

fn join(scopes: &Scopes) -> String {
    scopes.iter().map(Scope::to_string).collect::<Vec<_>>().join(" ")
}

impl Keys {
    /// Loads the keys, after making sure of those whose tokens live in `node`'s data folder: a name, a role and a
    /// token each.
    pub async fn load(
        store: Store,
        allowance: Allowance,
        anonymous: Option<Scopes>,
        node: &str,
        own: &[(&str, Role, &str)],
    ) -> Result<Self, KeyError> {
        let own: Vec<_> =
            own.iter().map(|(name, role, token)| (name, join(&role.scopes()), hex::encode(hash(token)))).collect();
        let own: Vec<_> = own
            .iter()
            .map(|(name, scopes, token_hash)| NewKey { name, scopes, rate: None, terms: "{}", token_hash })
            .collect();
        store.adopt_tokens(&own, node, Caller::DAEMON).await?;
        let anonymous =
            anonymous.map(|scopes| Access::new(Caller::named(Caller::ANONYMOUS, scopes), Share::new(allowance), None));
        let (snapshot, verifier, changing) = Default::default();
        let keys = Self { store, allowance, anonymous, snapshot, verifier, changing };
        keys.refresh().await?;
        Ok(keys)
    }

    /// The live keys, by name.
    pub fn list(&self) -> Vec<Key> {
        self.snapshot.load().by_name.values().map(|(key, _)| key.clone()).collect()
    }

    pub fn get(&self, name: &str) -> Result<Key, KeyError> {
        self.snapshot.load().by_name.get(name).map(|(key, _)| key.clone()).ok_or_else(|| KeyError::Unknown(name.into()))
    }

    /// Returns the key with its token, which can't be had again.
    pub async fn create(
        &self,
        actor: &Caller,
        name: &str,
        scopes: &Scopes,
        rate: Option<NonZeroU32>,
        terms: &Terms,
    ) -> Result<(Key, String), KeyError> {
        check_name(name)?;
        if scopes.is_empty() {
            return Err(KeyError::NoScopes);
        }
        if scopes.contains(&Scope::Admin) && terms.reach != Reach::default() {
            return Err(KeyError::NarrowAdmin);
        }
        let _changing = self.changing.lock().await;
        self.add(&actor.name, name, scopes, rate, terms, new_token()).await
    }

    /// Gives a key `token`, and ends its others after `overlap`. `node` is the one that keeps it in its data folder.
    pub async fn rotate(
        &self,
        actor: &Caller,
        key: &Key,
        token: &str,
        node: Option<&str>,
        overlap: Duration,
    ) -> Result<Key, KeyError> {
        let _changing = self.changing.lock().await;
        // A later expiry is for the new token alone.
        let until = (Timestamp::now() + overlap).min(self.get(&key.name)?.terms.expires_at.unwrap_or(Timestamp::MAX));
        let (token_hash, terms) = (&hex::encode(hash(token)), &serde_json::json!(key.terms).to_string());
        let rotation = Rotation { token_hash, node, others_until: until.as_millisecond(), terms };
        if !self.store.rotate_key(&key.name, &rotation, &actor.name).await? {
            return Err(KeyError::Unknown(key.name.clone()));
        }
        self.refresh().await?;
        self.get(&key.name)
    }

    /// Makes the key for an agent's run, in place of any that an earlier run left.
    pub async fn issue(&self, name: &str, scopes: &Scopes) -> Result<(Caller, String), KeyError> {
        let _changing = self.changing.lock().await;
        self.store.revoke_key(name, Caller::DAEMON).await?;
        let (key, token) =
            self.add(Caller::DAEMON, name, scopes, None, &Terms::default(), token(crate::redact::AGENT_PREFIX)).await?;
        Ok((key.caller(), token))
    }

    /// Ends the key of an agent's run, if it has one.
    pub async fn retire(&self, name: &str) -> Result<(), KeyError> {
        let _changing = self.changing.lock().await;
        self.store.revoke_key(name, Caller::DAEMON).await?;
        self.refresh().await
    }

    async fn add(
        &self,
        actor: &str,
        name: &str,
        scopes: &Scopes,
        rate: Option<NonZeroU32>,
        terms: &Terms,
        token: String,
    ) -> Result<(Key, String), KeyError> {
        let (scopes, token_hash) = (&join(scopes), &hex::encode(hash(&token)));
        let terms = &serde_json::json!(terms).to_string();
        let key = NewKey { name, scopes, rate: rate.map(|rate| rate.get().into()), terms, token_hash };
        if !self.store.create_key(&key, actor).await? {
            return Err(KeyError::Taken(name.into()));
        }
        self.refresh().await?;
        Ok((self.get(name)?, token))
    }

    pub async fn revoke(&self, actor: &Caller, name: &str) -> Result<Key, KeyError> {
        match self.void_invitations(actor, name).await? {
            Some(voided) if self.get(name).is_err() => Ok(voided),
            _ => self.end(actor, name).await,
        }
    }

    async fn end(&self, actor: &Caller, name: &str) -> Result<Key, KeyError> {
        let _changing = self.changing.lock().await;
        let key = self.get(name)?;
        let is_admin = |key: &Key| key.scopes.contains(&Scope::Admin) && key.terms.expires_at.is_none();
        if is_admin(&key) && self.list().iter().filter(|key| is_admin(key)).count() == 1 {
            return Err(KeyError::LastAdmin(key.name));
        }
        self.store.revoke_key(name, &actor.name).await?;
        self.refresh().await?;
        Ok(key)
    }
}
