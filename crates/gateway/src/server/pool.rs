//! The processes that serve the same clients. A pool grows when all of its processes are busy, and each slot leaves
//! it again when it idles or fails for good.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use towline_wire::RpcError;

use super::catalogue::Shelf;
use super::supervisor::{self, Launcher};
use crate::Client;
use crate::upstream::{Connection, Subscribers};

pub(crate) struct Pool {
    pub(super) id: String,
    pub(super) launcher: Arc<Launcher>,
    pub(super) owner: Option<Client>,
    pub(super) subscribers: Arc<Subscribers>,
    /// One for each `List`.
    pub(super) shelves: [Mutex<Shelf>; 4],
    pub(super) closed: CancellationToken,
    slots: Mutex<Vec<Arc<Slot>>>,
}

/// A place for one process, across its restarts.
pub(super) struct Slot {
    pub(super) state: watch::Sender<SlotState>,
    /// The calls that use it or wait for it, and when the last one left.
    usage: Mutex<(usize, Instant)>,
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
    pub(super) fn connection(&self) -> Option<Arc<Connection>> {
        match &*self.state.borrow() {
            SlotState::Ready { connection, .. } if connection.ended().is_none() => Some(connection.clone()),
            _ => None,
        }
    }

    pub(super) fn load(&self) -> usize {
        self.usage.lock().0
    }

    /// Since when nobody has used it.
    pub(super) fn idle_since(&self) -> Option<Instant> {
        Some(*self.usage.lock()).filter(|(load, _)| *load == 0).map(|(_, since)| since)
    }
}

/// Keeps a slot from idling.
struct Claim(Arc<Slot>);

impl Claim {
    fn new(slot: &Arc<Slot>) -> Self {
        slot.usage.lock().0 += 1;
        Self(slot.clone())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut usage = self.0.usage.lock();
        *usage = (usage.0 - 1, Instant::now());
    }
}

/// A running process, which is not stopped as idle while this lives.
pub(crate) struct Lease {
    pub(crate) connection: Arc<Connection>,
    /// Its call's turn, where the server has a `concurrency`.
    pub(super) turn: Option<OwnedSemaphorePermit>,
    _claim: Claim,
}

impl Pool {
    pub(super) fn new(launcher: &Arc<Launcher>, owner: Option<Client>, subscribers: Arc<Subscribers>) -> Arc<Self> {
        let (id, closed) = (launcher.shared.signer.unique(), launcher.retired.child_token());
        let (shelves, slots) = Default::default();
        Arc::new(Self { id, launcher: launcher.clone(), owner, subscribers, shelves, closed, slots })
    }

    /// The least busy process, or a new one when all are busy and there is room.
    pub(super) async fn least_busy(self: &Arc<Self>) -> Result<Lease, RpcError> {
        self.lease(self.launcher.settings.pool).await
    }

    /// Any process; one is started only when there is none.
    pub(super) async fn any(self: &Arc<Self>) -> Result<Lease, RpcError> {
        self.lease(1).await
    }

    /// The running process that `wanted` picks out.
    pub(super) fn find(&self, wanted: impl Fn(&Connection) -> bool) -> Option<Lease> {
        self.slots.lock().iter().find_map(|slot| {
            slot.connection().filter(|connection| wanted(connection)).map(|connection| Lease {
                connection,
                turn: None,
                _claim: Claim::new(slot),
            })
        })
    }

    async fn lease(self: &Arc<Self>, size: usize) -> Result<Lease, RpcError> {
        let claim = self.claim(size)?;
        if let Some(connection) = claim.0.connection() {
            return Ok(Lease { connection, turn: None, _claim: claim });
        }
        // A failure from before this call is not its answer: it waits for the next attempt.
        let mut state = claim.0.state.subscribe();
        loop {
            if let Some(connection) = claim.0.connection() {
                return Ok(Lease { connection, turn: None, _claim: claim });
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

    fn claim(self: &Arc<Self>, size: usize) -> Result<Claim, RpcError> {
        let mut slots = self.slots.lock();
        let rank = |slot: &&Arc<Slot>| {
            let state = slot.state.borrow();
            (
                matches!(*state, SlotState::Backoff(_)),
                size > 1 && slot.load() > 0,
                !matches!(*state, SlotState::Ready { .. }),
                slot.load(),
            )
        };
        let best = if slots.len() == 1 { slots.first() } else { slots.iter().min_by_key(rank) };
        if let Some(best) = best.filter(|best| slots.len() >= size || best.load() == 0) {
            return Ok(Claim::new(best));
        }
        match (self.launcher.admit(), best) {
            (Ok(permit), _) => {
                let slot = Arc::new(Slot {
                    state: watch::Sender::new(SlotState::Starting),
                    usage: Mutex::new((0, Instant::now())),
                });
                slots.push(slot.clone());
                let claim = Claim::new(&slot);
                self.launcher.shared.supervisors.spawn(supervisor::supervise(self.clone(), slot, permit));
                Ok(claim)
            }
            (Err(_), Some(best)) => Ok(Claim::new(best)),
            (Err(error), None) => Err(error),
        }
    }

    /// Takes a slot out of the pool if `may` agrees. No call can claim it between the two.
    pub(super) fn retire(&self, slot: &Arc<Slot>, may: impl FnOnce(&[Arc<Slot>]) -> bool) -> bool {
        let mut slots = self.slots.lock();
        may(&slots).then(|| slots.retain(|other| !Arc::ptr_eq(other, slot))).is_some()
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
