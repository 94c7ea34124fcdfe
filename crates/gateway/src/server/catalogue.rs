//! A server's whole lists, as Towline needs them for itself and for the merged endpoint. At a server's own endpoint,
//! clients' list requests pass through.
//!
//! Reading a list is a task of its own, which any number may wait for and give up on. A list outlives its process, so
//! merging never wakes an idle server, and a server that is down keeps its names.

use std::sync::Arc;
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
/// How often a list is read in a row while it keeps changing.
const MAX_ROUNDS: usize = 3;

type Listing = Result<Arc<[Item]>, RpcError>;

#[derive(Default)]
pub(super) struct Shelf {
    /// The last that could be read.
    items: Option<Arc<[Item]>>,
    read: Option<Read>,
    reading: Option<Reading>,
    /// The last reading failed, so nobody is kept waiting for the next.
    failed: bool,
    /// Clients of the merged endpoint have had `items`, and must be told of a difference.
    shown: bool,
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
}

impl Server {
    /// Every tool that the server offers to `client`, from all pages. The outer error is that it doesn't run, the inner
    /// that it could not list them.
    pub async fn tools(&self, client: &Client) -> Result<Listing, RpcError> {
        let pool = self.pool(client)?;
        let reading = {
            let mut shelf = pool.shelves[List::Tools as usize].lock();
            match shelf.read.as_ref().filter(|read| pool.is_current(List::Tools, read)) {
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
        match &shelf.read {
            Some(read) if read.version == pool.subscribers.version(list) => {
                if !pool.is_current(list, read) && (shelf.items.is_none() || !pool.connections().is_empty()) {
                    pool.read(list, &mut shelf);
                }
                None
            }
            earlier => {
                // Whoever has had the list was told of this change by the server.
                shelf.shown &= earlier.is_none() || shelf.reading.is_some() || shelf.failed;
                Some(pool.read(list, &mut shelf)).filter(|_| !shelf.failed)
            }
        }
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
    fn is_current(&self, list: List, read: &Read) -> bool {
        read.at.elapsed() < MAX_AGE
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
            Reading { since: Instant::now(), done: done.boxed().shared() }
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

    fn shelve(&self, list: List, read: Result<Read, RpcError>) -> Result<Listing, RpcError> {
        let mut shelf = self.shelves[list as usize].lock();
        (shelf.reading, shelf.failed) = (None, true);
        let listing = shelf.read.insert(read?).listing.clone();
        match &listing {
            Ok(items) => {
                shelf.failed = false;
                if shelf.items.as_deref().unwrap_or_default() != &**items && shelf.shown {
                    self.subscribers.announce_merged(list);
                }
                // The same list stays the same allocation, by which the merge knows that its work on it still holds.
                if shelf.items.as_ref() != Some(items) {
                    shelf.items = Some(items.clone());
                }
            }
            Err(error) => tracing::warn!(server = &*self.launcher.name, %error, "could not read its {}", list.member()),
        }
        Ok(listing)
    }
}
