//! Making, rotating and revoking keys. Only a token's SHA-256 is kept, which is enough for 256 random bits.

mod access;
mod pairing;
mod snapshot;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use crate::{Caller, Origin, Reach, Role, Scope, Scopes, TaskSite, agent_key_name};
use arc_swap::{ArcSwap, ArcSwapOption};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use towline_base::{CallerId, NodeId};
use towline_store::{NewKey, Rotation, Store};
use utoipa::ToSchema;

pub(crate) use self::access::Share;
pub use self::access::{Access, Allowance, Connection, Rate, Refusal};
pub use self::pairing::Device;
use self::snapshot::Snapshot;
use crate::jwt::Verifier;

/// A key, less its token.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Key {
    #[schema(value_type = String)]
    pub id: CallerId,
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
    /// The task whose agent holds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskSite>,
}

impl Key {
    fn caller(&self) -> Caller {
        // Only the name of a task's key has a slash, which follows its agent's name.
        let name = self.name.split('/').next().unwrap_or_default();
        Caller {
            id: self.id.clone(),
            name: name.into(),
            scopes: self.scopes.clone(),
            reach: self.terms.reach.clone(),
            origin: Origin::default(),
            task: self.terms.task.clone().map(Arc::new),
        }
    }

    fn is_lasting_admin(&self) -> bool {
        self.scopes.contains(&Scope::Admin) && self.terms.expires_at.is_none()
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
    LinkExpired,
    #[error(transparent)]
    Store(#[from] towline_store::Error),
}

impl From<KeyError> for towline_base::Error {
    fn from(error: KeyError) -> Self {
        match error {
            KeyError::BadName | KeyError::NoScopes | KeyError::NarrowAdmin => Self::Invalid(error.to_string()),
            KeyError::Taken(_) | KeyError::LastAdmin(_) => Self::Conflict(error.to_string()),
            KeyError::Unknown(_) | KeyError::LinkExpired => Self::NotFound(error.to_string()),
            KeyError::Store(error) => error.into(),
        }
    }
}

pub struct Keys {
    store: Store,
    allowance: Allowance,
    anonymous: Option<Arc<Access>>,
    snapshot: ArcSwap<Snapshot>,
    verifier: ArcSwapOption<Verifier>,
    /// This is held from a change until its snapshot is in place, so that an older snapshot never replaces a newer one.
    changing: tokio::sync::Mutex<()>,
}

pub fn new_token() -> String {
    random_token("tl_")
}

fn random_token(prefix: &str) -> String {
    format!("{prefix}{}", BASE64_URL_SAFE_NO_PAD.encode(towline_base::random_bytes::<32>()))
}

pub(crate) fn hash(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

/// Returns a token's hash as the database has it.
fn hex_hash(token: &str) -> String {
    hex::encode(hash(token))
}

fn check_name(name: &str) -> Result<(), KeyError> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._@-".contains(&byte));
    let is_reserved = name == Caller::ANONYMOUS || name == Caller::DAEMON;
    if !is_plain || is_reserved || !name.starts_with(char::is_alphanumeric) || name.len() > 64 {
        return Err(KeyError::BadName);
    }
    Ok(())
}

/// Makes sure that the database has the keys whose tokens live in `node`'s data folder.
async fn adopt_own_keys(store: &Store, node: &NodeId, own: &[(&str, Role, &str)]) -> Result<(), KeyError> {
    let scopes: Vec<_> = own.iter().map(|(_, role, _)| join_scopes(&role.scopes())).collect();
    let hashes: Vec<_> = own.iter().map(|(_, _, token)| hex_hash(token)).collect();
    let mut keys = Vec::new();
    for (index, (name, ..)) in own.iter().enumerate() {
        keys.push(NewKey { name, scopes: &scopes[index], rate: None, terms: "{}", token_hash: &hashes[index] });
    }
    Ok(store.adopt_tokens(&keys, node, Caller::DAEMON).await?)
}

fn join_scopes(scopes: &Scopes) -> String {
    scopes.iter().map(Scope::to_string).collect::<Vec<_>>().join(" ")
}

impl Keys {
    /// Loads the keys, after making sure of those whose tokens live in `node`'s data folder: a name, a role and a
    /// token each.
    pub async fn load(
        store: Store,
        allowance: Allowance,
        anonymous: Option<Scopes>,
        node: &NodeId,
        own: &[(&str, Role, &str)],
    ) -> Result<Self, KeyError> {
        adopt_own_keys(&store, node, own).await?;
        let anonymous =
            anonymous.map(|scopes| Access::new(Caller::named(Caller::ANONYMOUS, scopes), Share::new(allowance), None));
        let keys = Self {
            store,
            allowance,
            anonymous,
            snapshot: ArcSwap::default(),
            verifier: ArcSwapOption::empty(),
            changing: tokio::sync::Mutex::new(()),
        };
        keys.refresh().await?;
        Ok(keys)
    }

    /// Returns the live keys, by name.
    pub fn list(&self) -> Vec<Key> {
        self.snapshot.load().by_name.values().map(|live| live.key.clone()).collect()
    }

    pub fn get(&self, name: &str) -> Result<Key, KeyError> {
        match self.snapshot.load().by_name.get(name) {
            Some(live) => Ok(live.key.clone()),
            None => Err(KeyError::Unknown(name.into())),
        }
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
        let token = new_token();
        let key = self.add(&actor.name, name, scopes, rate, terms, &token).await?;
        Ok((key, token))
    }

    /// Gives a key `token`, and ends its others after `overlap`. `node` is the one that keeps it in its data folder.
    pub async fn rotate(
        &self,
        actor: &Caller,
        key: &Key,
        token: &str,
        node: Option<&NodeId>,
        overlap: Duration,
    ) -> Result<Key, KeyError> {
        let _changing = self.changing.lock().await;
        // A later expiry is for the new token alone.
        let old_expiry = self.get(&key.name)?.terms.expires_at.unwrap_or(Timestamp::MAX);
        let others_until = old_expiry.min(Timestamp::now() + overlap);
        let rotation = Rotation {
            token_hash: &hex_hash(token),
            node: node.map(NodeId::as_str),
            others_until: others_until.as_millisecond(),
            terms: &serde_json::json!(key.terms).to_string(),
        };
        if !self.store.rotate_key(&key.name, &rotation, &actor.name).await? {
            return Err(KeyError::Unknown(key.name.clone()));
        }
        self.refresh().await?;
        self.get(&key.name)
    }

    /// Makes the key for an agent's run, in place of any that an earlier run left.
    pub async fn issue(
        &self,
        agent: &str,
        task: Option<&TaskSite>,
        scopes: &Scopes,
    ) -> Result<(Caller, String), KeyError> {
        let name = agent_key_name(agent, task.map(|task| &task.id));
        let terms = Terms { task: task.cloned(), ..Terms::default() };
        let _changing = self.changing.lock().await;
        self.store.revoke_key(&name, Caller::DAEMON).await?;
        let token = random_token(towline_base::AGENT_TOKEN_PREFIX);
        let key = self.add(Caller::DAEMON, &name, scopes, None, &terms, &token).await?;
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
        token: &str,
    ) -> Result<Key, KeyError> {
        let key = NewKey {
            name,
            scopes: &join_scopes(scopes),
            rate: rate.map(|rate| rate.get().into()),
            terms: &serde_json::json!(terms).to_string(),
            token_hash: &hex_hash(token),
        };
        if !self.store.create_key(&key, actor).await? {
            return Err(KeyError::Taken(name.into()));
        }
        self.refresh().await?;
        self.get(name)
    }

    /// Revokes the key of this name, and the unused links that would make one.
    pub async fn revoke(&self, actor: &Caller, name: &str) -> Result<Key, KeyError> {
        match self.void_invitations(actor, name).await? {
            Some(voided) if self.get(name).is_err() => Ok(voided),
            _ => self.end(actor, name).await,
        }
    }

    async fn end(&self, actor: &Caller, name: &str) -> Result<Key, KeyError> {
        let _changing = self.changing.lock().await;
        let key = self.get(name)?;
        if key.is_lasting_admin() && self.list().iter().filter(|key| key.is_lasting_admin()).count() == 1 {
            return Err(KeyError::LastAdmin(key.name));
        }
        self.store.revoke_key(name, &actor.name).await?;
        self.refresh().await?;
        Ok(key)
    }
}
