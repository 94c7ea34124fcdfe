//! Who holds a token. Requests are checked against an immutable snapshot, so they never touch the database.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use towline_store::KeyRow;

use super::{Access, Allowance, Key, KeyError, Keys, Refusal, Share, hash};
use crate::Caller;
use crate::jwt::{self, Verifier};

#[derive(Default)]
pub(super) struct Snapshot {
    by_hash: HashMap<[u8; 32], Token>,
    pub(super) by_name: BTreeMap<String, (Key, Arc<Share>)>,
    /// It holds at least this many of a shared database's changes to keys.
    version: i64,
    /// No token is taken, since any may have been revoked.
    is_suspended: bool,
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
        self.by_hash.get(hash).filter(|token| token.door == door).map(|token| token.access.clone())
    }
}

fn suspension() -> Refusal {
    Refusal::Unchecked("the database has been away for longer than cluster.outage".into())
}

impl Keys {
    /// Takes JWTs by these settings from now on. If they differ, what was opened under the old ones ends.
    pub(crate) fn accept_tokens(&self, settings: Option<&jwt::Settings>, base_url: &str) {
        let old = self.verifier.load_full();
        if old.as_ref().map(|old| (&old.settings, &*old.base_url)) != settings.map(|settings| (settings, base_url)) {
            let new =
                settings.map(|settings| Arc::new(Verifier::new(settings.clone(), base_url.into(), self.allowance)));
            new.iter().for_each(|new| drop(tokio::spawn(Verifier::follow_issuer(Arc::downgrade(new)))));
            self.verifier.store(new);
            old.iter().for_each(|old| old.retire());
        }
    }

    /// Finds who holds `token`, if that is known. A wrong token is refused even where none is needed.
    pub fn identify(&self, token: Option<&str>) -> Result<Arc<Access>, Refusal> {
        let Some(hash) = token.map(hash) else { return self.anonymous.clone().ok_or(Refusal::NoKey) };
        let known =
            self.snapshot.load().find(&hash, Door::Api).or_else(|| self.verifier.load().as_ref()?.recall(&hash));
        let unknown = || match self.is_suspended() && !token.is_some_and(jwt::resembles) {
            true => suspension(),
            false => Refusal::UnknownKey,
        };
        Some(known.ok_or_else(unknown)?).filter(|access| !access.has_ended()).ok_or(Refusal::Expired)
    }

    /// Finds the paired device that holds `token`.
    pub fn identify_device(&self, token: &str) -> Result<Arc<Access>, Refusal> {
        match self.snapshot.load().find(&hash(token), Door::Console) {
            Some(access) if access.has_ended() => Err(Refusal::Expired),
            Some(access) => Ok(access),
            None if self.is_suspended() => Err(suspension()),
            None => Err(Refusal::UnknownKey),
        }
    }

    /// Checks a JWT that `identify` does not know.
    pub async fn verify(&self, token: &str) -> Result<Arc<Access>, Refusal> {
        let verifier = self
            .verifier
            .load_full()
            .ok_or_else(|| Refusal::BadToken("this daemon takes no JWTs; see [jwt]".into()))?;
        let access = verifier.verify(token).await?;
        if !self.verifier.load().as_ref().is_some_and(|present| Arc::ptr_eq(present, &verifier)) {
            return Err(Refusal::Unchecked("the config has just changed".into()));
        }
        Some(access).filter(|access| !access.has_ended()).ok_or(Refusal::Expired)
    }

    /// Whether a caller that was stored may still call. One with a JWT may have a newer one by now.
    pub(crate) fn is_live(&self, caller: &Caller) -> bool {
        match &*caller.id {
            Caller::ANONYMOUS => self.anonymous.is_some(),
            Caller::DAEMON => true,
            id if id.starts_with(jwt::PREFIX) => self.verifier.load().is_some(),
            id => self.get(&caller.name).is_ok_and(|key| key.id == id && !key.has_expired()),
        }
    }

    /// Learns of every change that other nodes have committed until now.
    pub async fn catch_up(&self) -> Result<(), KeyError> {
        self.store.catch_up().await?;
        self.refresh_if_stale().await
    }

    /// Follows the other nodes' changes, if there can be any.
    pub(crate) async fn follow(&self) {
        let Some(mut changes) = self.store.key_changes() else { return };
        loop {
            // Also with no change, since that is how a suspension ends.
            tokio::time::timeout(Duration::from_millis(500), changes.changed()).await.ok();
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
        old.by_hash.values().for_each(|token| token.access.end());
    }

    pub fn is_suspended(&self) -> bool {
        self.snapshot.load().is_suspended
    }

    fn version(&self) -> i64 {
        self.store.key_changes().map_or(0, |changes| *changes.borrow())
    }

    async fn refresh_if_stale(&self) -> Result<(), KeyError> {
        let is_stale = || self.is_suspended() || self.snapshot.load().version < self.version();
        if !is_stale() {
            return Ok(());
        }
        let _changing = self.changing.lock().await;
        if is_stale() { self.refresh().await } else { Ok(()) }
    }

    pub(super) async fn refresh(&self) -> Result<(), KeyError> {
        let (version, rows) = (self.version(), self.store.live_keys().await?);
        let (old, mut new) = (self.snapshot.load(), Snapshot { version, ..Snapshot::default() });
        for row in rows {
            let replaced_at = row.token_expires_at;
            let (key, token_hash) = read(row)?;
            // A key that stays keeps its share, and a token that stays its access.
            let known =
                [&new, &old].into_iter().find_map(|keys| keys.by_name.get(&key.name).filter(|(k, _)| k.id == key.id));
            let Allowance { rate, connections } = self.allowance;
            let (rate, connections) = (
                key.rate.map_or(rate, |own| own.min(rate)),
                key.terms.connections.into_iter().chain(connections).min(),
            );
            let share = known.map_or_else(|| Share::new(Allowance { rate, connections }), |(_, share)| share.clone());
            let door = if key.device.is_some() { Door::Console } else { Door::Api };
            let access = old.find(&token_hash, door).unwrap_or_else(|| Access::new(key.caller(), share.clone(), None));
            access.end_at(replaced_at.into_iter().chain(key.terms.expires_at).min());
            new.by_hash.insert(token_hash, Token { access, door });
            new.by_name.insert(key.name.clone(), (key, share));
        }
        old.by_hash
            .iter()
            .filter(|(hash, _)| !new.by_hash.contains_key(*hash))
            .for_each(|(_, token)| token.access.end());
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
    let terms = serde_json::from_str(&row.terms).map_err(|_| damaged())?;
    Ok((
        Key { id: row.id, name: row.name, scopes, rate, created_at: row.created_at, device: row.device, terms },
        token_hash,
    ))
}
