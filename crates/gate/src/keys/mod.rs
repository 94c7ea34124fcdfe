//! Keys. Only a token's SHA-256 is kept, which is enough for 256 random bits. Requests are checked against an
//! immutable snapshot, so they never touch the database.

mod pairing;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use foldhash::HashMap;
use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;
use towline_store::{KeyRow, NewKey, Store};
use utoipa::ToSchema;

pub use self::pairing::Device;
use crate::{Caller, Role, Scope, Scopes};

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
}

/// Why a request gets no further than the edge.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("this needs a key; send it as \"Authorization: Bearer TOKEN\" (/docs describes the API)")]
    NoKey,
    #[error(
        "the key is unknown or revoked; make one with \"towline key create NAME\", or if its token is a file in the data folder, delete that and restart the daemon"
    )]
    UnknownKey,
    #[error("over the limit of {rate} requests a second (limits.rate, or the key's own); slow down")]
    TooFast { rate: NonZeroU32, retry_after: Duration },
}

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error(
        "a key's name is 1 to 64 letters, digits, \".\", \"_\", \"@\" or \"-\", starts with a letter or digit, and is neither \"anonymous\" nor \"towline\""
    )]
    BadName,
    #[error("a key needs at least one scope")]
    NoScopes,
    #[error("a key named \"{0}\" exists; revoke it or choose another name")]
    Taken(String),
    #[error("there is no key named \"{0}\"; \"towline key list\" shows them")]
    Unknown(String),
    #[error("\"{0}\" is the only key with the scope admin; create another one first")]
    LastAdmin(String),
    #[error("this link has been used or has expired; \"towline pair\" prints a new one")]
    Spent,
    #[error(transparent)]
    Store(#[from] towline_store::Error),
}

/// A caller with its share of requests.
pub struct Access {
    pub caller: Arc<Caller>,
    /// Cancelled when the key is revoked. Whatever stays open for the caller ends on it.
    pub revoked: CancellationToken,
    rate: NonZeroU32,
    limiter: DefaultDirectRateLimiter,
}

impl Access {
    fn new(caller: Caller, rate: NonZeroU32) -> Arc<Self> {
        Arc::new(Self {
            caller: Arc::new(caller),
            revoked: CancellationToken::new(),
            rate,
            limiter: RateLimiter::direct(Quota::per_second(rate)),
        })
    }

    /// Counts one request against the caller's rate.
    pub fn spend(&self) -> Result<(), Refusal> {
        self.limiter.check().map_err(|until| Refusal::TooFast {
            rate: self.rate,
            retry_after: until.wait_time_from(self.limiter.clock().now()),
        })
    }
}

#[derive(Default)]
struct Snapshot {
    by_hash: HashMap<[u8; 32], Arc<Access>>,
    by_name: BTreeMap<String, (Key, Arc<Access>)>,
}

pub struct Keys {
    store: Store,
    rate: NonZeroU32,
    anonymous: Option<Arc<Access>>,
    snapshot: ArcSwap<Snapshot>,
    /// Held from a change until its snapshot is in place, so that an older snapshot never replaces a newer one.
    changing: tokio::sync::Mutex<()>,
}

pub fn new_token() -> String {
    token("tl_")
}

pub(crate) fn token(prefix: &str) -> String {
    format!("{prefix}{}", BASE64_URL_SAFE_NO_PAD.encode(towline_store::random_bytes::<32>()))
}

fn hash(token: &str) -> [u8; 32] {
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
        rate: NonZeroU32,
        anonymous: Option<Scopes>,
        node: &str,
        own: &[(&str, Role, &str)],
    ) -> Result<Self, KeyError> {
        let own: Vec<_> =
            own.iter().map(|(name, role, token)| (name, join(&role.scopes()), hex::encode(hash(token)))).collect();
        let own: Vec<_> =
            own.iter().map(|(name, scopes, token_hash)| NewKey { name, scopes, rate: None, token_hash }).collect();
        store.adopt_tokens(&own, node, Caller::DAEMON).await?;
        let anonymous = anonymous.map(|scopes| {
            Access::new(Caller { id: Caller::ANONYMOUS.into(), name: Caller::ANONYMOUS.into(), scopes }, rate)
        });
        let keys = Self { store, rate, anonymous, snapshot: ArcSwap::default(), changing: Default::default() };
        keys.refresh().await?;
        Ok(keys)
    }

    /// Finds who holds `token`. A wrong token is refused even where none is needed.
    pub fn identify(&self, token: Option<&str>) -> Result<Arc<Access>, Refusal> {
        match token {
            Some(token) => self.snapshot.load().by_hash.get(&hash(token)).cloned().ok_or(Refusal::UnknownKey),
            None => self.anonymous.clone().ok_or(Refusal::NoKey),
        }
    }

    /// Whether a caller that was stored may still call.
    pub(crate) fn is_live(&self, caller: &Caller) -> bool {
        let known = || self.snapshot.load().by_name.get(&caller.name).is_some_and(|(key, _)| key.id == *caller.id);
        if caller.is_anonymous() { self.anonymous.is_some() } else { &*caller.id == Caller::DAEMON || known() }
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
    ) -> Result<(Key, String), KeyError> {
        check_name(name)?;
        if scopes.is_empty() {
            return Err(KeyError::NoScopes);
        }
        let _changing = self.changing.lock().await;
        self.add(&actor.name, name, scopes, rate, new_token()).await
    }

    /// Makes the key for an agent's run, in place of any that an earlier run left.
    pub async fn issue(&self, name: &str, scopes: &Scopes) -> Result<(Caller, String), KeyError> {
        let _changing = self.changing.lock().await;
        self.store.revoke_key(name, Caller::DAEMON).await?;
        let (key, token) = self.add(Caller::DAEMON, name, scopes, None, token(crate::redact::AGENT_PREFIX)).await?;
        Ok((Caller { id: key.id.into(), name: key.name, scopes: key.scopes }, token))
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
        token: String,
    ) -> Result<(Key, String), KeyError> {
        let (scopes, token_hash) = (&join(scopes), &hex::encode(hash(&token)));
        let key = NewKey { name, scopes, rate: rate.map(|rate| rate.get().into()), token_hash };
        if !self.store.create_key(&key, actor).await? {
            return Err(KeyError::Taken(name.into()));
        }
        self.refresh().await?;
        Ok((self.get(name)?, token))
    }

    pub async fn revoke(&self, actor: &Caller, name: &str) -> Result<Key, KeyError> {
        let _changing = self.changing.lock().await;
        let key = self.get(name)?;
        let is_admin = |key: &Key| key.scopes.contains(&Scope::Admin);
        if is_admin(&key) && self.list().iter().filter(|key| is_admin(key)).count() == 1 {
            return Err(KeyError::LastAdmin(key.name));
        }
        self.store.revoke_key(name, &actor.name).await?;
        self.refresh().await?;
        Ok(key)
    }

    async fn refresh(&self) -> Result<(), KeyError> {
        let rows = self.store.live_keys().await?;
        let (old, mut new) = (self.snapshot.load(), Snapshot::default());
        for row in rows {
            let (key, token_hash) = read(row)?;
            // A key that stays keeps its limiter, and all of its tokens share one.
            let known =
                [&new, &old].into_iter().find_map(|keys| keys.by_name.get(&key.name).filter(|(k, _)| k.id == key.id));
            let access = known.map(|(_, access)| access.clone()).unwrap_or_else(|| {
                let caller = Caller { id: key.id.as_str().into(), name: key.name.clone(), scopes: key.scopes.clone() };
                Access::new(caller, key.rate.map_or(self.rate, |rate| rate.min(self.rate)))
            });
            new.by_hash.insert(token_hash, access.clone());
            new.by_name.insert(key.name.clone(), (key, access));
        }
        let gone = old
            .by_name
            .values()
            .filter(|(key, _)| new.by_name.get(&key.name).is_none_or(|(kept, _)| kept.id != key.id));
        gone.for_each(|(_, access)| access.revoked.cancel());
        self.snapshot.store(Arc::new(new));
        Ok(())
    }
}

fn read(row: KeyRow) -> towline_store::Result<(Key, [u8; 32])> {
    let damaged = || towline_store::Error::Damaged(format!("a key \"{}\" that can't be read", row.name));
    let mut token_hash = [0; 32];
    hex::decode_to_slice(&row.token_hash, &mut token_hash).map_err(|_| damaged())?;
    let scopes = row.scopes.split_whitespace().map(str::parse).collect::<Result<_, _>>().map_err(|_| damaged())?;
    let rate =
        row.rate.map(|rate| u32::try_from(rate).ok().and_then(NonZeroU32::new).ok_or_else(damaged)).transpose()?;
    Ok((Key { id: row.id, name: row.name, scopes, rate, created_at: row.created_at, device: row.device }, token_hash))
}
