//! A server's whole lists, as Towline needs them for itself and for the merged endpoint. At a server's own endpoint,
//! clients' list requests pass through.
//!
//! Fetching a list is a task of its own, which any number may wait for and give up on. A list outlives its process, so
//! merging never wakes an idle server, and a server that is down keeps its names.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::MutexGuard;
use tokio::time::Instant;
use towline_base::retry::Backoff;
use towline_wire::RpcError;

use super::Server;
use super::pool::Pool;
use crate::{Client, Item, List};

/// A list is fetched again at this age, since not every server announces its changes.
const MAX_AGE: Duration = Duration::from_secs(60);
/// How long a failure to list stands. Once that has reached `MAX_AGE`, only a request tries again.
const FAILURE_TTL: Backoff = Backoff { first: Duration::from_millis(250), longest: MAX_AGE };
/// How often a list is read in a row while it keeps changing.
const MAX_ROUNDS: usize = 3;

/// A running server's items, or why it could not list them.
type Listing = Result<Arc<[Item]>, RpcError>;

/// What a pool knows of one of its lists.
#[derive(Default)]
pub(super) struct ListCache {
    /// These are the items of the last fetch that worked.
    items: Option<Arc<[Item]>>,
    last_fetched: Option<Fetched>,
    running_fetch: Option<Fetch>,
    /// How many fetches in a row have failed. After one, nobody is kept waiting for the next.
    failures: u32,
    /// Clients of the merged endpoint have had `items`, and must be told of a difference.
    shown: bool,
    /// The merged endpoint has asked for this list.
    merged: bool,
}

impl ListCache {
    /// How long `last_fetched` holds.
    fn ttl(&self) -> Duration {
        match self.failures {
            0 => MAX_AGE,
            failures => FAILURE_TTL.longest_pause(failures - 1),
        }
    }
}

/// What a process said when it was asked for a list.
struct Fetched {
    at: Instant,
    process: String,
    /// How many changes had been announced at that time.
    version: u64,
    listing: Listing,
}

/// A handle on the task that fetches a list.
#[derive(Clone)]
pub(crate) struct Fetch {
    pub(crate) started: Instant,
    pub(crate) done: Shared<BoxFuture<'static, Result<Listing, RpcError>>>,
    /// A merged list has gone without it.
    overdue: Arc<AtomicBool>,
}

impl Fetch {
    pub(crate) fn give_up(&self) {
        self.overdue.store(true, Ordering::Relaxed);
    }

    fn is_overdue(&self) -> bool {
        self.overdue.load(Ordering::Relaxed)
    }
}

impl Server {
    /// Returns every tool that the server offers to `client`, from all pages. The outer error is that it doesn't run,
    /// and the inner that it could not list them.
    pub async fn tools(&self, client: &Client) -> Result<Listing, RpcError> {
        let pool = self.pool(client)?;
        let fetch = {
            let mut cache = pool.list_cache(List::Tools);
            if let Some(fetched) = &cache.last_fetched
                && pool.is_current(List::Tools, fetched, cache.ttl())
            {
                return Ok(fetched.listing.clone());
            }
            pool.fetch(List::Tools, &mut cache)
        };
        fetch.done.await
    }

    /// Has a list fetched if it is out of date. Returns the fetch only if it is worth waiting for.
    pub(crate) fn refresh(&self, client: &Client, list: List) -> Option<Fetch> {
        let pool = self.pool(client).ok()?;
        let mut cache = pool.list_cache(list);
        cache.merged = true;
        if let Some(fetched) = &cache.last_fetched {
            if fetched.version == pool.subscribers.version(list) {
                // No change was announced, so the old list serves for now, and an idle server is not woken for it.
                let is_stale = !pool.is_current(list, fetched, cache.ttl());
                if is_stale && (cache.items.is_none() || !pool.connections().is_empty()) {
                    pool.fetch(list, &mut cache);
                }
                return None;
            }
            if cache.running_fetch.is_none() && cache.failures == 0 {
                // Whoever has had the list was told of this change by the server.
                cache.shown = false;
            }
        }
        let fetch = pool.fetch(list, &mut cache);
        if cache.failures == 0 { Some(fetch) } else { None }
    }

    /// Whether it still owes a list that has been waited for in vain.
    pub(crate) fn is_overdue(&self, client: &Client) -> bool {
        let Ok(pool) = self.pool(client) else { return false };
        List::ALL.into_iter().any(|list| pool.list_cache(list).running_fetch.as_ref().is_some_and(Fetch::is_overdue))
    }

    pub(crate) fn has_listed(&self, client: &Client, list: List) -> bool {
        self.pool(client).is_ok_and(|pool| pool.list_cache(list).items.is_some())
    }

    /// Whether it has listed its tools, has announced no change since, and had none of this name.
    pub(crate) fn is_known_to_lack(&self, client: &Client, tool: &str) -> bool {
        let Ok(pool) = self.pool(client) else { return false };
        let cache = pool.list_cache(List::Tools);
        let Some(Fetched { version, listing: Ok(tools), .. }) = &cache.last_fetched else { return false };
        *version == pool.subscribers.version(List::Tools) && tools.iter().all(|listed| listed.name != tool)
    }

    /// Returns a tool's raw definition, if it was in the last list. This asks the server nothing.
    pub fn listed_tool(&self, client: &Client, name: &str) -> Option<String> {
        let tools = self.pool(client).ok()?.list_cache(List::Tools).items.clone()?;
        tools.iter().find(|tool| tool.name == name).map(|tool| tool.definition.clone())
    }

    /// Returns a list as it was last fetched, for the merged endpoint.
    pub(crate) fn cached_list(&self, client: &Client, list: List) -> Option<Arc<[Item]>> {
        let pool = self.pool(client).ok()?;
        let mut cache = pool.list_cache(list);
        cache.shown = true;
        cache.items.clone()
    }
}

impl Pool {
    fn list_cache(&self, list: List) -> MutexGuard<'_, ListCache> {
        self.list_caches[list as usize].lock()
    }

    /// Keeps the names that `old` had, until its own process has listed.
    pub(super) fn inherit_lists(&self, old: &Self) {
        for list in List::ALL {
            let items = old.list_cache(list).items.clone();
            self.list_cache(list).items = items;
        }
    }

    /// Has the next request that needs a list fetch it anew.
    pub(super) fn outdate(&self, list: List) {
        self.list_cache(list).last_fetched = None;
    }

    /// Does the same, and fetches it at once if a process is running.
    pub(super) fn fetch_anew(self: &Arc<Self>, list: List) {
        self.outdate(list);
        if !self.connections().is_empty() {
            self.fetch(list, &mut self.list_cache(list));
        }
    }

    fn is_current(&self, list: List, fetched: &Fetched, ttl: Duration) -> bool {
        fetched.at.elapsed() < ttl
            && fetched.version == self.subscribers.version(list)
            && self.connections().iter().any(|connection| connection.id == fetched.process)
    }

    /// Fetches again the lists that clients have had, since a new process may have others.
    pub(super) fn refetch_shown_lists(self: &Arc<Self>) {
        for list in List::ALL {
            let mut cache = self.list_cache(list);
            if cache.shown {
                self.fetch(list, &mut cache);
            }
        }
    }

    /// Starts a fetch, or joins the one that is under way.
    fn fetch(self: &Arc<Self>, list: List, cache: &mut ListCache) -> Fetch {
        if let Some(fetch) = &cache.running_fetch {
            return fetch.clone();
        }
        let pool = self.clone();
        let task = tokio::spawn(async move {
            let fetched = pool.read_from_process(list).await;
            pool.finish_fetch(list, fetched)
        });
        let done = task.map(|joined| joined.unwrap_or_else(|error| Err(RpcError::internal(error.to_string()))));
        let fetch = Fetch { started: Instant::now(), done: done.boxed().shared(), overdue: Arc::default() };
        cache.running_fetch = Some(fetch.clone());
        fetch
    }

    async fn read_from_process(self: &Arc<Self>, list: List) -> Result<Fetched, RpcError> {
        let lease = self.any().await?;
        let max_bytes = self.launcher.shared.limits.message;
        let mut rounds = 0;
        loop {
            let version = self.subscribers.version(list);
            let listing = self.launcher.in_time(lease.connection.read_list(list, max_bytes)).await;
            rounds += 1;
            if version == self.subscribers.version(list) || rounds == MAX_ROUNDS {
                return Ok(Fetched { at: Instant::now(), process: lease.connection.id.clone(), version, listing });
            }
        }
    }

    /// Records how a fetch ended, and returns what those who waited for it get.
    fn finish_fetch(self: &Arc<Self>, list: List, fetched: Result<Fetched, RpcError>) -> Result<Listing, RpcError> {
        let mut cache = self.list_cache(list);
        cache.running_fetch = None;
        let fetched = match fetched {
            Ok(fetched) => fetched,
            Err(error) => {
                self.count_failure(list, &mut cache, &error);
                return Err(error);
            }
        };
        let listing = fetched.listing.clone();
        cache.last_fetched = Some(fetched);
        match &listing {
            Ok(items) => self.store_items(list, &mut cache, items),
            Err(error) => {
                self.count_failure(list, &mut cache, error);
                if cache.ttl() < MAX_AGE {
                    tokio::spawn(self.clone().fetch_after(list, cache.ttl()));
                }
            }
        }
        Ok(listing)
    }

    fn store_items(&self, list: List, cache: &mut ListCache, items: &Arc<[Item]>) {
        if list == List::Tools {
            self.observe_tools(items);
        }
        cache.failures = 0;
        let known = cache.items.as_deref().unwrap_or_default();
        if cache.shown && known != &**items {
            self.subscribers.announce_merged(list);
        }
        // The same list stays the same allocation, by which the merge knows that its work on it still holds.
        if cache.items.as_ref() != Some(items) {
            cache.items = Some(items.clone());
        }
    }

    fn count_failure(&self, list: List, cache: &mut ListCache, error: &RpcError) {
        cache.failures = cache.failures.saturating_add(1);
        tracing::warn!(server = &*self.launcher.name, %error, "could not read its {}", list.member());
    }

    /// Tries again after `pause`, for the clients that list once and then wait to be told.
    async fn fetch_after(self: Arc<Self>, list: List, pause: Duration) {
        tokio::time::sleep(pause).await;
        let mut cache = self.list_cache(list);
        if cache.failures > 0 && cache.merged && !self.connections().is_empty() {
            self.fetch(list, &mut cache);
        }
    }
}
