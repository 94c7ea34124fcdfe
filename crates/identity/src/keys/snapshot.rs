//! Who holds a token. Requests are checked against an immutable snapshot, so they never touch the database.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;
use towline_store::KeyRow;

use super::{Access, Allowance, Key, KeyError, Keys, Refusal, Share, hash};
use crate::Caller;
use crate::jwt::{self, Verifier};

#[derive(Default)]
pub(super) struct Snapshot {
    by_hash: HashMap<[u8; 32], Token>,
    pub(super) by_name: BTreeMap<String, LiveKey>,
    /// It holds at least this many of a shared database's changes to keys.
    version: i64,
    /// No token is taken, since any may have been revoked.
    is_suspended: bool,
}

#[derive(Clone)]
pub(super) struct LiveKey {
    pub(super) key: Key,
    share: Arc<Share>,
}

struct Token {
    access: Arc<Access>,
    door: Door,
}

/// Where a token is taken. A paired device's opens only the console, and any other opens all but the console.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Door {
    Api,
    Console,
}

impl Snapshot {
    fn find(&self, hash: &[u8; 32], door: Door) -> Option<Arc<Access>> {
        let token = self.by_hash.get(hash)?;
        if token.door == door { Some(token.access.clone()) } else { None }
    }

    /// A revoked key's name may be given to a new one, so the id must match too.
    fn share_of(&self, key: &Key) -> Option<Arc<Share>> {
        let live = self.by_name.get(&key.name)?;
        if live.key.id == key.id { Some(live.share.clone()) } else { None }
    }
}

fn unless_ended(access: Arc<Access>) -> Result<Arc<Access>, Refusal> {
    if access.has_ended() { Err(Refusal::Expired) } else { Ok(access) }
}

fn suspension() -> Refusal {
    Refusal::Unchecked("the database has been away for longer than cluster.outage".into())
}

impl Keys {
    /// Takes JWTs by these settings from now on. If they differ, what was opened under the old ones ends.
    pub fn accept_tokens(&self, settings: Option<&jwt::Settings>, base_url: &str) {
        let old = self.verifier.load_full();
        let old_config = old.as_ref().map(|old| (&old.settings, old.base_url.as_str()));
        let new_config = settings.map(|settings| (settings, base_url));
        if old_config == new_config {
            return;
        }
        let new = settings.map(|settings| Arc::new(Verifier::new(settings.clone(), base_url.into(), self.allowance)));
        if let Some(new) = &new {
            tokio::spawn(Verifier::follow_issuer(Arc::downgrade(new)));
        }
        self.verifier.store(new);
        if let Some(old) = old {
            old.retire();
        }
    }

    /// Finds who holds `token`, if that is known. A wrong token is refused even where none is needed.
    pub fn identify(&self, token: Option<&str>) -> Result<Arc<Access>, Refusal> {
        let Some(token) = token else { return self.anonymous.clone().ok_or(Refusal::NoKey) };
        let hash = hash(token);
        if let Some(access) = self.snapshot.load().find(&hash, Door::Api) {
            return unless_ended(access);
        }
        if let Some(verifier) = &*self.verifier.load()
            && let Some(access) = verifier.recall(&hash)
        {
            return unless_ended(access);
        }
        // A JWT can be checked without the database.
        if self.is_suspended() && !jwt::resembles(token) {
            return Err(suspension());
        }
        Err(Refusal::UnknownKey)
    }

    /// Finds the paired device that holds `token`.
    pub fn identify_device(&self, token: &str) -> Result<Arc<Access>, Refusal> {
        match self.snapshot.load().find(&hash(token), Door::Console) {
            Some(access) => unless_ended(access),
            None if self.is_suspended() => Err(suspension()),
            None => Err(Refusal::UnknownKey),
        }
    }

    /// Checks a JWT that `identify` does not know.
    pub async fn verify(&self, token: &str) -> Result<Arc<Access>, Refusal> {
        let Some(verifier) = self.verifier.load_full() else {
            return Err(Refusal::BadToken("this daemon takes no JWTs; see [jwt]".into()));
        };
        let access = verifier.verify(token).await?;
        let is_current = self.verifier.load().as_ref().is_some_and(|current| Arc::ptr_eq(current, &verifier));
        if !is_current {
            return Err(Refusal::Unchecked("the config has just changed".into()));
        }
        unless_ended(access)
    }

    /// Whether a caller that was stored may still call. One with a JWT may have a newer one by now.
    pub fn is_live(&self, caller: &Caller) -> bool {
        match &*caller.id {
            Caller::ANONYMOUS => self.anonymous.is_some(),
            Caller::DAEMON => true,
            id if id.starts_with(Caller::SANDBOX) => true,
            id if id.starts_with(jwt::PREFIX) => self.verifier.load().is_some(),
            _ => self.snapshot.load().by_name.values().any(|live| live.key.id == caller.id && !live.key.has_expired()),
        }
    }

    /// Learns of every change that other nodes have committed until now.
    pub async fn catch_up(&self) -> Result<(), KeyError> {
        self.store.catch_up().await?;
        self.refresh_if_stale().await
    }

    /// Follows the other nodes' changes, if there can be any.
    pub async fn follow(&self) {
        let Some(mut changes) = self.store.key_changes() else { return };
        loop {
            // This looks again even with no change, since that is how a suspension ends.
            let _ = tokio::time::timeout(Duration::from_millis(500), changes.changed()).await;
            if let Err(error) = self.refresh_if_stale().await {
                tracing::warn!(%error, "could not read the keys; trying again");
            }
        }
    }

    /// Ends and refuses every token until the keys can be read again.
    pub fn suspend(&self) {
        let old = self.snapshot.load_full();
        self.snapshot.store(Arc::new(Snapshot {
            by_name: old.by_name.clone(),
            is_suspended: true,
            ..Snapshot::default()
        }));
        for token in old.by_hash.values() {
            token.access.end();
        }
    }

    pub fn is_suspended(&self) -> bool {
        self.snapshot.load().is_suspended
    }

    fn version(&self) -> i64 {
        self.store.key_changes().map_or(0, |changes| *changes.borrow())
    }

    fn is_stale(&self) -> bool {
        self.is_suspended() || self.snapshot.load().version < self.version()
    }

    async fn refresh_if_stale(&self) -> Result<(), KeyError> {
        if !self.is_stale() {
            return Ok(());
        }
        let _changing = self.changing.lock().await;
        // Whoever held the lock may have refreshed it.
        if self.is_stale() {
            self.refresh().await?;
        }
        Ok(())
    }

    pub(super) async fn refresh(&self) -> Result<(), KeyError> {
        // The version is read first, so the rows are at least as new.
        let version = self.version();
        let rows = self.store.live_keys().await?;
        let old = self.snapshot.load();
        let mut new = Snapshot { version, ..Snapshot::default() };
        for row in rows {
            let StoredToken { key, hash, replaced_at } = StoredToken::read(row)?;
            // A key that stays keeps its share, and a token that stays keeps its access.
            let share = new.share_of(&key).or_else(|| old.share_of(&key));
            let share = share.unwrap_or_else(|| Share::new(self.allowance_of(&key)));
            let door = if key.device.is_some() { Door::Console } else { Door::Api };
            let access = old.find(&hash, door).unwrap_or_else(|| Access::new(key.caller(), share.clone(), None));
            access.end_at(lower_limit(replaced_at, key.terms.expires_at));
            new.by_hash.insert(hash, Token { access, door });
            new.by_name.insert(key.name.clone(), LiveKey { key, share });
        }
        for (hash, token) in &old.by_hash {
            if !new.by_hash.contains_key(hash) {
                token.access.end();
            }
        }
        self.snapshot.store(Arc::new(new));
        Ok(())
    }

    /// A key's own limits can only lower the daemon's.
    fn allowance_of(&self, key: &Key) -> Allowance {
        Allowance {
            rate: key.rate.unwrap_or(NonZeroU32::MAX).min(self.allowance.rate),
            connections: lower_limit(key.terms.connections, self.allowance.connections),
        }
    }
}

/// Returns the lower of two limits, where `None` is no limit.
fn lower_limit<T: Ord>(first: Option<T>, second: Option<T>) -> Option<T> {
    match (first, second) {
        (Some(first), Some(second)) => Some(first.min(second)),
        (first, second) => first.or(second),
    }
}

struct StoredToken {
    key: Key,
    hash: [u8; 32],
    /// When it ends because a newer token has replaced it.
    replaced_at: Option<Timestamp>,
}

impl StoredToken {
    fn read(row: KeyRow) -> towline_store::Result<Self> {
        let damaged = || towline_store::Error::Damaged(format!("a key \"{}\" that can't be read", row.name));
        let mut hash = [0; 32];
        hex::decode_to_slice(&row.token_hash, &mut hash).map_err(|_| damaged())?;
        let scopes = row.scopes.split_whitespace().map(str::parse).collect::<Result<_, _>>().map_err(|_| damaged())?;
        let rate = match row.rate {
            Some(rate) => Some(u32::try_from(rate).ok().and_then(NonZeroU32::new).ok_or_else(damaged)?),
            None => None,
        };
        let terms = serde_json::from_str(&row.terms).map_err(|_| damaged())?;
        let key = Key {
            id: row.id.into(),
            name: row.name,
            scopes,
            rate,
            created_at: row.created_at,
            device: row.device,
            terms,
        };
        Ok(Self { key, hash, replaced_at: row.token_expires_at })
    }
}
