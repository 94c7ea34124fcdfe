//! Keeps the results of the tools that a server's `cache` lists, for the caller that asked. Identical calls in flight
//! are sent once. Only a plain success is stored, and nothing that a client's own answers went into.

use std::sync::{Arc, Weak};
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

/// The bytes that an entry costs besides its text.
const OVERHEAD: usize = 512;

type Key = [u8; 32];

#[derive(Clone)]
struct CachedResult {
    response: Arc<Message>,
    ttl: Duration,
}

impl CachedResult {
    fn weight(&self) -> u32 {
        u32::try_from(self.response.text().len() + OVERHEAD).unwrap_or(u32::MAX)
    }
}

struct PerEntryTtl;

impl Expiry<Key, CachedResult> for PerEntryTtl {
    fn expire_after_create(&self, _: &Key, cached: &CachedResult, _: Instant) -> Option<Duration> {
        Some(cached.ttl)
    }
}

/// What a call gets when it has waited for an identical one.
enum SharedOutcome {
    /// The server's response, whether it is a success or not.
    Response(Arc<Message>),
    Failed(RpcError),
    /// The outcome is the first caller's alone, so each call sends its own request.
    Private,
}

/// Identical calls in flight wait on one of these. One of them sends, and if it is cancelled the next does.
type SharedCall = OnceCell<SharedOutcome>;

/// All servers share one cache.
pub(crate) struct ResultCache {
    results: moka::future::Cache<Key, CachedResult>,
    in_flight: Mutex<HashMap<Key, Weak<SharedCall>>>,
}

impl ResultCache {
    pub(crate) fn new(max_bytes: u64) -> Self {
        let results = moka::future::Cache::builder()
            .max_capacity(max_bytes)
            .weigher(|_, cached: &CachedResult| cached.weight())
            .eviction_policy(EvictionPolicy::lru())
            .expire_after(PerEntryTtl)
            .build();
        Self { results, in_flight: Mutex::default() }
    }

    /// Returns the unfinished call with this key, or starts a new one.
    fn join(&self, key: Key) -> Arc<SharedCall> {
        let mut in_flight = self.in_flight.lock();
        if let Some(call) = in_flight.get(&key).and_then(Weak::upgrade)
            && !call.initialized()
        {
            return call;
        }
        let call = Arc::new(SharedCall::new());
        in_flight.insert(key, Arc::downgrade(&call));
        call
    }

    /// Stores `outcome` if it is a plain success, and returns what the calls that waited for it get.
    async fn record(&self, key: Key, ttl: Duration, outcome: Result<Reply, RpcError>) -> SharedOutcome {
        let parsed = outcome.and_then(|reply| Message::parse(reply.text).map_err(|invalid| invalid.error));
        let response = match parsed {
            Ok(response) => Arc::new(response),
            Err(error) => return SharedOutcome::Failed(error),
        };
        if let Ok(result) = response.outcome() {
            let result = Object::or_empty(result);
            if result.string("resultType").is_some_and(|kind| kind != "complete") {
                return SharedOutcome::Private;
            }
            if !result.is_true("isError") {
                self.results.insert(key, CachedResult { response: response.clone(), ttl }).await;
                self.results.run_pending_tasks().await;
            }
        }
        SharedOutcome::Response(response)
    }

    /// Frees what has expired or does not fit.
    pub(crate) async fn sweep(&self) {
        self.in_flight.lock().retain(|_, call| call.strong_count() > 0);
        self.results.run_pending_tasks().await;
    }
}

impl Call<'_> {
    pub(super) async fn through_cache(&self, pool: &Arc<Pool>) -> Result<Reply, RpcError> {
        let Some((key, ttl)) = self.cache_key(pool) else { return self.forward(pool).await };
        let cache = &self.server.launcher.shared.cache;
        // This is set only if this call is the one that sends.
        let mut own_outcome = None;
        let look_up_or_send = async || {
            if let Some(cached) = cache.results.get(&key).await {
                return SharedOutcome::Response(cached.response);
            }
            let outcome = self.forward(pool).await;
            own_outcome = Some(outcome.clone());
            if self.outbox.has_asked() {
                return SharedOutcome::Private;
            }
            cache.record(key, ttl, outcome).await
        };
        let shared_call = cache.join(key);
        let shared_outcome = shared_call.get_or_init(look_up_or_send).await;
        if let Some(outcome) = own_outcome {
            return outcome;
        }
        match shared_outcome {
            SharedOutcome::Response(response) => Ok(response.reply_to(self.request.id(), None)),
            SharedOutcome::Failed(error) => Err(error.clone()),
            SharedOutcome::Private => self.forward(pool).await,
        }
    }

    /// Returns the request's key and how long its result is kept, or `None` if it is not to be cached.
    fn cache_key(&self, pool: &Pool) -> Option<(Key, Duration)> {
        if self.request.method() != "tools/call" {
            return None;
        }
        let tool = self.request.subject()?;
        let ttl = *self.server.settings().cache.get(&*tool)?;
        let params = self.request.params();
        // Any other member continues a call, or changes what kind of answer it gets.
        if !params.iter().all(|(name, _)| matches!(&*name, "name" | "arguments" | "_meta")) {
            return None;
        }
        let arguments = params.get("arguments").filter(|raw| *raw != "null").unwrap_or("{}");
        let arguments = canonical(arguments).ok()?;
        let profile = self.client.profile();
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
        let mut hash = Sha256::new();
        for part in parts {
            hash.update(part.len().to_le_bytes());
            hash.update(part);
        }
        Some((hash.finalize().into(), ttl))
    }
}
