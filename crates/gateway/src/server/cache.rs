//! Keeps the results of the tools that a server's `cache` lists, for the caller that asked. Identical calls in flight
//! are sent once. Only a plain success is stored, and nothing that a client's own answers went into.

use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use moka::Expiry;
use moka::policy::EvictionPolicy;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;
use towline_wire::{Message, Object, Reply, RpcError, canonical};

use super::call::Call;
use super::pool::Pool;
use crate::List;

/// What an entry costs besides its text.
const OVERHEAD: usize = 512;

type Key = [u8; 32];

#[derive(Clone)]
struct Stored {
    response: Arc<Message>,
    life: Duration,
}

/// What the calls that joined one get, when there is nothing to store.
enum Unstored {
    Failed(Result<Message, RpcError>),
    /// It is the first caller's alone, so each sends its own.
    Private,
}

struct OwnLife;

impl Expiry<Key, Stored> for OwnLife {
    fn expire_after_create(&self, _: &Key, stored: &Stored, _: Instant) -> Option<Duration> {
        Some(stored.life)
    }
}

/// Identical calls in flight. One of them sends, and if it is cancelled the next does.
type Joint = OnceCell<Result<Stored, Unstored>>;

/// One for all servers.
#[derive(Default)]
pub(crate) struct Cache {
    /// Made when it is first needed.
    entries: OnceLock<moka::future::Cache<Key, Stored>>,
    in_flight: Mutex<HashMap<Key, Weak<Joint>>>,
}

impl Cache {
    fn entries(&self, bytes: u64) -> &moka::future::Cache<Key, Stored> {
        self.entries.get_or_init(|| {
            moka::future::Cache::builder()
                .max_capacity(bytes)
                .weigher(|_, stored: &Stored| (stored.response.text().len() + OVERHEAD).try_into().unwrap_or(u32::MAX))
                .eviction_policy(EvictionPolicy::lru())
                .expire_after(OwnLife)
                .build()
        })
    }

    fn join(&self, key: Key) -> Arc<Joint> {
        let mut in_flight = self.in_flight.lock();
        let place = in_flight.entry(key).or_default();
        let joint = place.upgrade().filter(|joint| !joint.initialized()).unwrap_or_default();
        *place = Arc::downgrade(&joint);
        joint
    }

    /// Frees what has expired or does not fit.
    pub(crate) async fn sweep(&self) {
        self.in_flight.lock().retain(|_, joint| joint.strong_count() > 0);
        if let Some(entries) = self.entries.get() {
            entries.run_pending_tasks().await;
        }
    }
}

impl Call<'_> {
    pub(super) async fn through_cache(&self, pool: &Arc<Pool>) -> Result<Reply, RpcError> {
        let Some((key, life)) = self.cache_key(pool) else { return self.forward(pool).await };
        let (shared, mut own) = (&self.server.launcher.shared, None);
        let entries = shared.cache.entries(shared.limits.cache);
        let sending = async || {
            if let Some(stored) = entries.get(&key).await {
                return Ok(stored);
            }
            let outcome = own.insert(self.forward(pool).await).clone();
            let response = outcome.and_then(|reply| Message::parse(reply.text).map_err(|invalid| invalid.error));
            let result = response.as_ref().ok().and_then(|response| response.outcome().ok()).map(Object::or_empty);
            let is_interim = |result: &Object| result.string("resultType").is_some_and(|kind| kind != "complete");
            if self.outbox.has_asked() || result.as_ref().is_some_and(is_interim) {
                return Err(Unstored::Private);
            }
            let succeeded = result.is_some_and(|result| !result.is_true("isError"));
            match response {
                Ok(response) if succeeded => {
                    let stored = Stored { response: Arc::new(response), life };
                    entries.insert(key, stored.clone()).await;
                    entries.run_pending_tasks().await;
                    Ok(stored)
                }
                failure => Err(Unstored::Failed(failure)),
            }
        };
        let joint = shared.cache.join(key);
        let joined = joint.get_or_init(sending).await;
        if let Some(own) = own {
            return own;
        }
        match joined {
            Ok(Stored { response, .. }) => Ok(response.reply_to(self.request.id(), None)),
            Err(Unstored::Failed(Ok(response))) => Ok(response.reply_to(self.request.id(), None)),
            Err(Unstored::Failed(Err(error))) => Err(error.clone()),
            Err(Unstored::Private) => self.forward(pool).await,
        }
    }

    /// `None` for a request that is not to be cached.
    fn cache_key(&self, pool: &Pool) -> Option<(Key, Duration)> {
        let (params, launcher, profile) = (self.request.params(), &self.server.launcher, self.client.profile());
        let tool = self.request.subject().filter(|_| self.request.method() == "tools/call")?;
        let life = *launcher.settings.cache.get(&*tool)?;
        // Any other member continues a call, or changes what kind of answer it gets.
        params.iter().all(|(name, _)| matches!(&*name, "name" | "arguments" | "_meta")).then_some(())?;
        let arguments = canonical(params.get("arguments").filter(|raw| *raw != "null").unwrap_or("{}")).ok()?;
        // The pool stands for the server as it is configured now, and for a client that has its own process.
        let parts = [
            &pool.id,
            &pool.subscribers.version(List::Tools).to_string(),
            self.client.owner().as_str(),
            profile.revision.as_str(),
            &profile.capabilities,
            &tool,
            &arguments,
        ];
        let hash = parts
            .iter()
            .fold(Sha256::new(), |hash, part| hash.chain_update(part.len().to_le_bytes()).chain_update(part));
        Some((hash.finalize().into(), life))
    }
}
