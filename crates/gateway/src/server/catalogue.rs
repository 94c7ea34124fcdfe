//! A server's whole lists, as Towline needs them for itself and for the merged endpoint. At a server's own endpoint,
//! clients' list requests pass through.
//!
//! Reading a list is a task of its own, which any number may wait for and give up on. A list outlives its process, so
//! merging never wakes an idle server, and a server that is down keeps its names.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio::time::Instant;
use towline_wire::RpcError;

use super::Server;
use super::pool::Pool;
use crate::{Client, Item, List};

/// Not every server announces its changes.
const MAX_AGE: Duration = Duration::from_secs(60);
/// How long a failure to list stands. It doubles with each one in a row, and at `MAX_AGE` only a request tries again.
const FIRST_RETRY: Duration = Duration::from_millis(250);
/// How often a list is read in a row while it keeps changing.
const MAX_ROUNDS: usize = 3;

type Listing = Result<Arc<[Item]>, RpcError>;

#[derive(Default)]
pub(super) struct Shelf {
    /// The last that could be read.
    items: Option<Arc<[Item]>>,
    read: Option<Read>,
    reading: Option<Reading>,
    /// How many readings in a row have failed. After one, nobody is kept waiting for the next.
    failures: u32,
    /// Clients of the merged endpoint have had `items`, and must be told of a difference.
    shown: bool,
    /// The merged endpoint has asked for it.
    merged: bool,
}

impl Shelf {
    /// How long the last reading holds.
    fn life(&self) -> Duration {
        self.failures.checked_sub(1).map_or(MAX_AGE, |more| MAX_AGE.min(FIRST_RETRY * (1 << more.min(16))))
    }
}

/// The last time that a process was asked.
struct Read {
    at: Instant,
    process: String,
    /// The count of announced changes at that time.
    version: u64,
    listing: Listing,
}

#[derive(Clone)]
pub(crate) struct Reading {
    pub(crate) since: Instant,
    pub(crate) done: Shared<BoxFuture<'static, Result<Listing, RpcError>>>,
    /// A merged list has gone without it.
    overdue: Arc<AtomicBool>,
}

impl Reading {
    pub(crate) fn give_up(&self) {
        self.overdue.store(true, Ordering::Relaxed);
    }
}

impl Server {
    /// Every tool that the server offers to `client`, from all pages. The outer error is that it doesn't run, the inner
    /// that it could not list them.
    pub async fn tools(&self, client: &Client) -> Result<Listing, RpcError> {
        let pool = self.pool(client)?;
        let reading = {
            let mut shelf = pool.shelves[List::Tools as usize].lock();
            match shelf.read.as_ref().filter(|read| pool.is_current(List::Tools, read, shelf.life())) {
                Some(read) => return Ok(read.listing.clone()),
                None => pool.read(List::Tools, &mut shelf),
            }
        };
        reading.done.await
    }

    /// Has a list read if it is out of date. Returns the reading only if it is worth waiting for.
    pub(crate) fn refresh(&self, client: &Client, list: List) -> Option<Reading> {
        let pool = self.pool(client).ok()?;
        let mut shelf = pool.shelves[list as usize].lock();
        shelf.merged = true;
        match &shelf.read {
            Some(read) if read.version == pool.subscribers.version(list) => {
                if !pool.is_current(list, read, shelf.life())
                    && (shelf.items.is_none() || !pool.connections().is_empty())
                {
                    pool.read(list, &mut shelf);
                }
                None
            }
            earlier => {
                // Whoever has had the list was told of this change by the server.
                shelf.shown &= earlier.is_none() || shelf.reading.is_some() || shelf.failures > 0;
                Some(pool.read(list, &mut shelf)).filter(|_| shelf.failures == 0)
            }
        }
    }

    /// Whether it still owes a list that has been waited for in vain.
    pub(crate) fn is_overdue(&self, client: &Client) -> bool {
        let is_overdue = |shelf: &Shelf| shelf.reading.as_ref().is_some_and(|it| it.overdue.load(Ordering::Relaxed));
        self.pool(client).is_ok_and(|pool| pool.shelves.iter().any(|shelf| is_overdue(&shelf.lock())))
    }

    pub(crate) fn has_listed(&self, client: &Client, list: List) -> bool {
        self.pool(client).is_ok_and(|pool| pool.shelves[list as usize].lock().items.is_some())
    }

    /// A list as it was last read, for the merged endpoint.
    pub(crate) fn remembered(&self, client: &Client, list: List) -> Option<Arc<[Item]>> {
        let pool = self.pool(client).ok()?;
        let mut shelf = pool.shelves[list as usize].lock();
        shelf.shown = true;
        shelf.items.clone()
    }
}

impl Pool {
    /// Keeps the names that `old` had, until its own process has listed.
    pub(super) fn inherit_lists(&self, old: &Self) {
        self.shelves.iter().zip(&old.shelves).for_each(|(own, old)| own.lock().items = old.lock().items.clone());
    }

    fn is_current(&self, list: List, read: &Read, life: Duration) -> bool {
        read.at.elapsed() < life
            && read.version == self.subscribers.version(list)
            && self.connections().iter().any(|process| process.id == read.process)
    }

    /// Reads again the lists that clients have had, since a new process may have others.
    pub(super) fn reread(self: &Arc<Self>) {
        for list in List::ALL {
            let mut shelf = self.shelves[list as usize].lock();
            if shelf.shown {
                self.read(list, &mut shelf);
            }
        }
    }

    /// Starts a reading, or joins the one that is under way.
    fn read(self: &Arc<Self>, list: List, shelf: &mut Shelf) -> Reading {
        let start = || {
            let pool = self.clone();
            let task = tokio::spawn(async move {
                let read = pool.ask(list).await;
                pool.shelve(list, read)
            });
            let done = task.map(|done| done.unwrap_or_else(|error| Err(RpcError::internal(error.to_string()))));
            Reading { since: Instant::now(), done: done.boxed().shared(), overdue: Arc::default() }
        };
        shelf.reading.get_or_insert_with(start).clone()
    }

    async fn ask(self: &Arc<Self>, list: List) -> Result<Read, RpcError> {
        let (lease, launcher) = (self.any().await?, &self.launcher);
        let mut rounds = 0;
        loop {
            let version = self.subscribers.version(list);
            let listing = launcher.in_time(lease.connection.read_list(list, launcher.shared.limits.message)).await;
            rounds += 1;
            if version == self.subscribers.version(list) || rounds == MAX_ROUNDS {
                return Ok(Read { at: Instant::now(), process: lease.connection.id.clone(), version, listing });
            }
        }
    }

    /// Tries again after `pause`, for the clients that list once and then wait to be told.
    async fn retry(self: Arc<Self>, list: List, pause: Duration) {
        tokio::time::sleep(pause).await;
        let mut shelf = self.shelves[list as usize].lock();
        if shelf.failures > 0 && shelf.merged && !self.connections().is_empty() {
            self.read(list, &mut shelf);
        }
    }

    fn shelve(self: &Arc<Self>, list: List, read: Result<Read, RpcError>) -> Result<Listing, RpcError> {
        let warn = |error: &RpcError| {
            tracing::warn!(server = &*self.launcher.name, %error, "could not read its {}", list.member());
        };
        let mut shelf = self.shelves[list as usize].lock();
        (shelf.reading, shelf.failures) = (None, shelf.failures.saturating_add(1));
        let listing = shelf.read.insert(read.inspect_err(warn)?).listing.clone();
        match &listing {
            Ok(items) => {
                shelf.failures = 0;
                if shelf.items.as_deref().unwrap_or_default() != &**items && shelf.shown {
                    self.subscribers.announce_merged(list);
                }
                // The same list stays the same allocation, by which the merge knows that its work on it still holds.
                if shelf.items.as_ref() != Some(items) {
                    shelf.items = Some(items.clone());
                }
            }
            Err(error) => {
                warn(error);
                if shelf.life() < MAX_AGE {
                    tokio::spawn(self.clone().retry(list, shelf.life()));
                }
            }
        }
        Ok(listing)
    }
}
