//! The processes that serve the same clients. A pool grows when all of its processes are busy, and each slot leaves
//! it again when it idles or fails for good.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use towline_wire::RpcError;

use super::catalogue::ListCache;
use super::launcher::Launcher;
use super::pinning::SettledTools;
use super::supervisor;
use crate::Client;
use crate::upstream::{Connection, Subscribers};

pub(crate) struct Pool {
    pub(super) id: String,
    pub(super) launcher: Arc<Launcher>,
    pub(super) owner: Option<Client>,
    pub(super) subscribers: Arc<Subscribers>,
    /// There is one for each `List`.
    pub(super) list_caches: [Mutex<ListCache>; 4],
    pub(super) settled_tools: SettledTools,
    pub(super) closed: CancellationToken,
    slots: Mutex<Vec<Arc<Slot>>>,
}

/// A place for one process, across its restarts.
pub(super) struct Slot {
    pub(super) state: watch::Sender<SlotState>,
    usage: Mutex<Usage>,
}

struct Usage {
    /// How many calls use the slot or wait for it.
    calls: usize,
    /// When a call last left it.
    last_used: Instant,
}

/// How little a slot is wanted for a new call. The fields are compared in order, and the lowest rank wins.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    in_backoff: bool,
    busy: bool,
    not_ready: bool,
    load: usize,
}

#[derive(Clone)]
pub(super) enum SlotState {
    Starting,
    Ready {
        connection: Arc<Connection>,
        pid: Option<u32>,
    },
    /// It waits to restart. The error is for those who waited for a start that failed.
    Backoff(Option<RpcError>),
    Gone(RpcError),
}

impl Slot {
    fn new() -> Self {
        let usage = Usage { calls: 0, last_used: Instant::now() };
        Self { state: watch::Sender::new(SlotState::Starting), usage: Mutex::new(usage) }
    }

    /// Where the call would be content with one process, a busy one beats one that is still starting.
    fn rank(&self, pool_size: usize) -> Rank {
        let state = self.state.borrow();
        let load = self.load();
        Rank {
            in_backoff: matches!(*state, SlotState::Backoff(_)),
            busy: pool_size > 1 && load > 0,
            not_ready: !matches!(*state, SlotState::Ready { .. }),
            load,
        }
    }

    pub(super) fn connection(&self) -> Option<Arc<Connection>> {
        match &*self.state.borrow() {
            SlotState::Ready { connection, .. } if connection.ended().is_none() => Some(connection.clone()),
            _ => None,
        }
    }

    pub(super) fn load(&self) -> usize {
        self.usage.lock().calls
    }

    /// Since when nobody has used it.
    pub(super) fn idle_since(&self) -> Option<Instant> {
        let usage = self.usage.lock();
        if usage.calls == 0 { Some(usage.last_used) } else { None }
    }
}

/// Keeps a slot from idling.
struct UsageGuard {
    slot: Arc<Slot>,
}

impl UsageGuard {
    fn new(slot: &Arc<Slot>) -> Self {
        slot.usage.lock().calls += 1;
        Self { slot: slot.clone() }
    }
}

impl Drop for UsageGuard {
    fn drop(&mut self) {
        let mut usage = self.slot.usage.lock();
        usage.calls -= 1;
        usage.last_used = Instant::now();
    }
}

/// A running process, which is not stopped as idle while this lives.
pub(crate) struct Lease {
    pub(crate) connection: Arc<Connection>,
    /// This is its call's turn, where the server has a `concurrency`.
    pub(super) turn: Option<OwnedSemaphorePermit>,
    _usage: UsageGuard,
}

impl Lease {
    fn new(connection: Arc<Connection>, usage: UsageGuard) -> Self {
        Self { connection, turn: None, _usage: usage }
    }
}

impl Pool {
    pub(super) fn new(launcher: &Arc<Launcher>, owner: Option<Client>, subscribers: Arc<Subscribers>) -> Arc<Self> {
        Arc::new(Self {
            id: launcher.shared.signer.unique(),
            launcher: launcher.clone(),
            owner,
            subscribers,
            list_caches: Default::default(),
            settled_tools: Default::default(),
            closed: launcher.retired.child_token(),
            slots: Mutex::default(),
        })
    }

    /// Leases the least busy process, or a new one when all are busy and there is room.
    pub(super) async fn least_busy(self: &Arc<Self>) -> Result<Lease, RpcError> {
        self.lease(self.launcher.settings.pool).await
    }

    /// Leases any process. One is started only when there is none.
    pub(super) async fn any(self: &Arc<Self>) -> Result<Lease, RpcError> {
        self.lease(1).await
    }

    /// Leases the running process that `wanted` picks out.
    pub(super) fn find(&self, wanted: impl Fn(&Connection) -> bool) -> Option<Lease> {
        for slot in self.slots.lock().iter() {
            if let Some(connection) = slot.connection()
                && wanted(&connection)
            {
                return Some(Lease::new(connection, UsageGuard::new(slot)));
            }
        }
        None
    }

    async fn lease(self: &Arc<Self>, size: usize) -> Result<Lease, RpcError> {
        let usage = self.claim_slot(size)?;
        if let Some(connection) = usage.slot.connection() {
            return Ok(Lease::new(connection, usage));
        }
        // A failure from before this call is not its answer: it waits for the next attempt.
        let mut state = usage.slot.state.subscribe();
        loop {
            if let Some(connection) = usage.slot.connection() {
                return Ok(Lease::new(connection, usage));
            }
            if let SlotState::Gone(error) = &*state.borrow() {
                return Err(error.clone());
            }
            state.changed().await.map_err(|_| self.launcher.error("was stopped"))?;
            if let SlotState::Backoff(Some(error)) = &*state.borrow_and_update() {
                return Err(error.clone());
            }
        }
    }

    /// Picks the best slot, or adds one if that is busy and the pool has fewer than `size`.
    fn claim_slot(self: &Arc<Self>, size: usize) -> Result<UsageGuard, RpcError> {
        let mut slots = self.slots.lock();
        let best = slots.iter().min_by_key(|slot| slot.rank(size));
        if let Some(best) = best
            && (slots.len() >= size || best.load() == 0)
        {
            return Ok(UsageGuard::new(best));
        }
        let permit = match self.launcher.admit() {
            Ok(permit) => permit,
            // A busy process is better than none.
            Err(error) => return best.map(UsageGuard::new).ok_or(error),
        };
        let slot = Arc::new(Slot::new());
        slots.push(slot.clone());
        let usage = UsageGuard::new(&slot);
        self.launcher.shared.supervisors.spawn(supervisor::supervise(self.clone(), slot, permit));
        Ok(usage)
    }

    /// Takes a slot out of the pool if `condition` holds for the pool's slots. No call can claim it between the two.
    pub(super) fn remove_if(&self, slot: &Arc<Slot>, condition: impl FnOnce(&[Arc<Slot>]) -> bool) -> bool {
        let mut slots = self.slots.lock();
        if !condition(&slots) {
            return false;
        }
        slots.retain(|other| !Arc::ptr_eq(other, slot));
        true
    }

    pub(super) fn slots(&self) -> Vec<Arc<Slot>> {
        self.slots.lock().clone()
    }

    pub(super) fn connections(&self) -> Vec<Arc<Connection>> {
        self.slots.lock().iter().filter_map(|slot| slot.connection()).collect()
    }

    /// Stops every process, and with them any restarts.
    pub(super) fn close(&self) {
        self.closed.cancel();
        self.subscribers.ended.cancel();
    }
}
