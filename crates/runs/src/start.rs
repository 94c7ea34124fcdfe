//! Starts a run: its keeper first, then its row, and only then its command.

use std::sync::Arc;

use rustix::io::Errno;
use tokio::sync::OwnedSemaphorePermit;
use towline_base::Error;
use towline_gate::Permit;
use towline_identity::Caller;
use towline_keeper::run::{Launch, Order, Watch};
use towline_store::RunRecord;

use crate::{Handle, RunOptions, RunSpec, Runs, shutting_down};

/// One of the `max_live` slots for live runs.
pub struct Slot(pub(crate) OwnedSemaphorePermit);

impl Runs {
    /// Records the run that the gate has permitted, and starts it. The handle's run may have no pid yet, and may go on to
    /// fail with reason `spawn`. Dropping the future could leave it half done, so a door spawns it.
    pub async fn start(self: &Arc<Self>, permit: Permit<'_>, options: RunOptions) -> Result<Handle, Error> {
        let spec = self.permitted(&permit, options);
        self.start_permitted(permit, spec, None).await
    }

    /// `spec` is what has been made of the permit's arguments. If that failed, the activity record says so.
    pub(crate) async fn start_permitted(
        self: &Arc<Self>,
        mut permit: Permit<'_>,
        spec: Result<RunSpec, Error>,
        slot: Option<Slot>,
    ) -> Result<Handle, Error> {
        let recording = permit.recording();
        let starting = async {
            let spec = spec?;
            let activity = recording.for_run(&spec.id);
            self.start_spec(permit.caller(), spec, slot, activity).await
        };
        let started = starting.await;
        if started.is_ok() {
            // Its record is stored with the run, whose end finishes it.
            recording.discard();
        } else {
            recording.finish_with(&started);
        }
        started
    }

    /// Starts one of the config's own programs, such as an agent. Those need no permit.
    pub async fn start_own(
        self: &Arc<Self>,
        caller: &Caller,
        spec: RunSpec,
        slot: Option<Slot>,
    ) -> Result<Handle, Error> {
        self.start_spec(caller, spec, slot, None).await
    }

    /// `activity` is the run's unfinished activity record.
    async fn start_spec(
        self: &Arc<Self>,
        caller: &Caller,
        spec: RunSpec,
        slot: Option<Slot>,
        activity: Option<Vec<u8>>,
    ) -> Result<Handle, Error> {
        let run = spec.to_run(caller, self);
        let order = spec.into_order(self);
        let slot = slot.map_or_else(|| self.take_slot(), Ok)?;
        let launch = self.launch(&order)?;
        let record = RunRecord { activity, ..run.record(&caller.id, 0) };
        self.store.create_run(&record, &self.node, run.audit(caller, "run.start")).await?;
        let watch = instruct(launch, &order).await;
        let started = self.register(run, &caller.id);
        let handle = started.handle.clone();
        self.track(started, watch, Some(slot.0));
        Ok(handle)
    }

    /// Waits in line for a slot.
    pub async fn reserve(&self) -> Result<Slot, Error> {
        self.room.clone().acquire_owned().await.map(Slot).map_err(|_| shutting_down())
    }

    fn take_slot(&self) -> Result<Slot, Error> {
        self.room.clone().try_acquire_owned().map(Slot).map_err(|_| {
            let limit = self.settings.max_live;
            Error::Busy(format!("the limit of {limit} live runs is reached; wait for one to end, or raise limits.runs"))
        })
    }

    /// Starts a keeper that waits for its order. A shortage that may pass is [`Error::Busy`].
    pub(crate) fn launch(&self, order: &Order) -> Result<Launch, Error> {
        self.folder_of(&order.id).launch(&order.program).map_err(|error| {
            let cause = format!("the run's folder or keeper could not be made: {error}");
            if is_shortage(&error) { Error::Busy(cause) } else { Error::Unavailable(cause) }
        })
    }
}

/// Whether the machine is out of something for now: disk, memory, processes or descriptors. A folder that exists is one
/// that the keeper of an earlier try is still removing.
fn is_shortage(error: &std::io::Error) -> bool {
    let shortages = [Errno::NOSPC, Errno::DQUOT, Errno::NOMEM, Errno::AGAIN, Errno::MFILE, Errno::NFILE, Errno::EXIST];
    Errno::from_io_error(error).is_some_and(|errno| shortages.contains(&errno))
}

/// Sends a keeper its order. If this fails the keeper leaves, and the run is found lost.
pub(crate) async fn instruct(launch: Launch, order: &Order) -> Option<Watch> {
    match launch.start(order).await {
        Ok(watch) => Some(watch),
        Err(error) => {
            tracing::error!(run = order.id, %error, "could not instruct a keeper");
            None
        }
    }
}
