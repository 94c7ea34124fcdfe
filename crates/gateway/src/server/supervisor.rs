//! The life of one slot: start a process, greet it, restart it when it dies, stop it when it idles. A
//! conversation with a remote server counts as a process.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use towline_wire::{Era, Hello, RpcError};

use super::breaker::Breaker;
use super::pool::{Pool, Slot, SlotState};
use super::queue::Queue;
use crate::upstream::{Connection, Handshake, Link, Stderr, remote, shake_hands, stdio};
use crate::{Protocol, RemoteKind, ServerSettings, Shared, Transport};

/// A process that has lived this long was working, even if nobody called it.
const STEADY: Duration = Duration::from_secs(10);

/// What all of a server's slots share: how to start it, and how that has gone.
pub(crate) struct Launcher {
    pub(super) name: Arc<str>,
    pub(super) settings: ServerSettings,
    pub(super) shared: Arc<Shared>,
    pub(super) stderr: Arc<Stderr>,
    pub(super) health: Mutex<Health>,
    pub(super) queue: Queue,
    /// Cancelled when the server is gone from the config, or Towline stops.
    pub(super) retired: CancellationToken,
    processes: Arc<Semaphore>,
    http: OnceCell<reqwest::Client>,
}

#[derive(Default)]
pub(super) struct Health {
    pub(super) breaker: Breaker,
    /// What the server last did wrong, and whether no process has started since.
    pub(super) last_failure: Option<String>,
    pub(super) failing: bool,
    pub(super) failures: u64,
    pub(super) hello: Option<Hello>,
    /// The era to greet it in, which saves the probe.
    era: Option<Era>,
}

/// Why there is no process, as what the server did.
enum NoStart {
    Failed(String),
    /// It is one client's fault, so it must not count against the server.
    Refused(String),
}

impl Launcher {
    pub(super) fn new(name: String, settings: ServerSettings, shared: &Arc<Shared>) -> Arc<Self> {
        let stderr = Arc::new(Stderr::new(&settings.transport));
        let processes = Arc::new(Semaphore::new(shared.limits.processes.min(Semaphore::MAX_PERMITS)));
        Arc::new(Self {
            name: name.into(),
            queue: Queue::new(&settings),
            retired: shared.stopping.child_token(),
            http: OnceCell::new(),
            settings,
            shared: shared.clone(),
            stderr,
            health: Mutex::default(),
            processes,
        })
    }

    pub(super) fn error(&self, what: &str) -> RpcError {
        RpcError::internal(format!("the server \"{}\" {what}", self.name))
    }

    pub(super) fn silence(&self) -> RpcError {
        let seconds = self.settings.timeout.as_secs_f64();
        self.error(&format!(
            "was silent for {seconds} s, so the request was cancelled; raise servers.{}.timeout to wait longer",
            self.name
        ))
    }

    /// Gives `work` the server's time limit.
    pub(super) async fn in_time<T>(&self, work: impl Future<Output = Result<T, RpcError>>) -> Result<T, RpcError> {
        // Most work is done at once, and needs no timer.
        let mut work = std::pin::pin!(work);
        match work.as_mut().now_or_never() {
            Some(done) => done,
            None => Box::pin(timeout(self.settings.timeout, work)).await.unwrap_or_else(|_| Err(self.silence())),
        }
    }

    /// Leave to start one more process.
    pub(super) fn admit(&self) -> Result<OwnedSemaphorePermit, RpcError> {
        let health = self.health.lock();
        if let Some(pause) = health.breaker.pause() {
            let (what, seconds) = (health.last_failure.as_deref().unwrap_or_default(), pause.as_secs() + 1);
            return Err(
                self.error(&format!("keeps failing, and is not started for {seconds} s; the last time, it {what}"))
            );
        }
        self.processes.clone().try_acquire_owned().map_err(|_| {
            let limit = self.shared.limits.processes;
            self.error(&format!(
                "has reached the limit of {limit} processes; close a session or raise limits.processes"
            ))
        })
    }

    /// The error says why it could not start.
    async fn open(&self, pool: &Pool) -> Result<Link, String> {
        let (Shared { limits, signer, .. }, stderr) = (&*self.shared, self.stderr.clone());
        let (owner, subscribers) = (pool.owner.clone(), pool.subscribers.clone());
        let connection = Connection::new(signer.unique(), self.name.clone(), owner, subscribers, limits.calls);
        match &self.settings.transport {
            Transport::Stdio(program) => {
                stdio::spawn(connection, &self.shared.tree_prefix, program, limits, stderr).await
            }
            Transport::Remote(settings) => {
                let own = settings.clone();
                let building = async || tokio::task::spawn_blocking(move || remote::client(&own)).await;
                let http = self.http.get_or_try_init(async || building().await.map_err(|it| it.to_string())?).await?;
                Ok(remote::open(connection, settings, http.clone(), limits.message, stderr))
            }
        }
    }

    /// Starts a process and greets it.
    async fn start(&self, pool: &Pool) -> Result<Link, NoStart> {
        let remote = if let Transport::Remote(remote) = &self.settings.transport { Some(remote.kind) } else { None };
        let mut era = match (self.settings.protocol, remote) {
            (Protocol::Legacy, _) | (_, Some(RemoteKind::Sse)) => Some(Era::Legacy),
            (Protocol::Modern, _) => Some(Era::Modern),
            (Protocol::Auto, _) => self.health.lock().era.take(),
        };
        loop {
            let process =
                self.open(pool).await.map_err(|cause| NoStart::Failed(format!("could not start: {cause}")))?;
            let greeting = timeout(self.settings.start_timeout, shake_hands(&process.connection, era));
            let what = match pool.closed.run_until_cancelled(greeting).await {
                Some(Ok(Handshake::Done)) => return Ok(process),
                // A probe can't have spoiled a remote server.
                Some(Ok(Handshake::Again(Era::Legacy))) if remote.is_some() => process.connection.closed().await,
                Some(Ok(Handshake::Again(found))) => {
                    process.stop("was restarted").await;
                    era = Some(found);
                    continue;
                }
                Some(Ok(Handshake::Refused(what))) => {
                    process.stop(&what).await;
                    return Err(NoStart::Refused(what));
                }
                Some(Ok(Handshake::Failed(what))) => what,
                Some(Err(_)) => {
                    // Some old servers hang on a request that comes before `initialize`.
                    self.health.lock().era = era.is_none().then_some(Era::Legacy);
                    let seconds = self.settings.start_timeout.as_secs_f64();
                    let how = if remote.is_some() { "at that url" } else { "on stdio" };
                    format!(
                        "did not answer within {seconds} s of its start; check that it speaks MCP {how}, or raise start_timeout"
                    )
                }
                None => "was stopped".into(),
            };
            process.stop(&what).await;
            return Err(NoStart::Failed(what));
        }
    }

    fn started(&self, process: &Link) {
        let hello = process.connection.hello();
        tracing::info!(server = &*self.name, pid = process.pid, revision = hello.revision.as_str(), "server is ready");
        let mut health = self.health.lock();
        (health.era, health.hello, health.failing) = (Some(hello.era()), Some(hello.clone()), false);
    }

    /// Records a failure, and returns the delay before the restart if there is to be one.
    fn failed(&self, what: &str, working: bool) -> Option<Duration> {
        let mut health = self.health.lock();
        let delay = health.breaker.fail(working);
        (health.last_failure, health.failing) = (Some(what.to_owned()), true);
        health.failures += 1;
        let next =
            if delay.is_some() { "it will be restarted" } else { "it keeps failing, so it is left alone for a while" };
        tracing::warn!(server = &*self.name, "the server {what}; {next} (\"towline status\" shows its stderr)");
        delay
    }
}

pub(super) async fn supervise(pool: Arc<Pool>, slot: Arc<Slot>, _permit: OwnedSemaphorePermit) {
    let launcher = &pool.launcher;
    let enter = |state: SlotState| {
        slot.state.send_replace(state);
        launcher.shared.changed.notify_one();
    };
    let leave = |error: RpcError| {
        pool.retire(&slot, |_| true);
        enter(SlotState::Gone(error));
    };
    while !pool.closed.is_cancelled() {
        enter(SlotState::Starting);
        let (what, working, process) = match launcher.start(&pool).await {
            Err(_) if pool.closed.is_cancelled() => break,
            Err(NoStart::Refused(what)) => return leave(launcher.error(&what)),
            Err(NoStart::Failed(what)) => (what, false, None),
            Ok(process) => {
                let since = Instant::now();
                launcher.started(&process);
                enter(SlotState::Ready { connection: process.connection.clone(), pid: process.pid });
                pool.reread();
                let Some(what) = serve(&pool, &slot, &process.connection).await else {
                    launcher.health.lock().breaker.reset();
                    leave(launcher.error("was stopped"));
                    tracing::info!(server = &*launcher.name, pid = process.pid, "stopping server");
                    return process.stop("was stopped").await;
                };
                (what, process.connection.has_served() || since.elapsed() >= STEADY, Some(process))
            }
        };
        let delay = launcher.failed(&what, working);
        match delay {
            Some(_) => enter(SlotState::Backoff(process.is_none().then(|| launcher.error(&what)))),
            None => leave(launcher.error(&what)),
        }
        // What the old process left must be gone before a new one wants the same ports and locks.
        if let Some(process) = process {
            process.stop(&what).await;
        }
        let Some(delay) = delay else { return };
        tokio::select! {
            () = sleep(delay) => {}
            () = pool.closed.cancelled() => {}
            () = retire_when_idle(&pool, &slot) => break,
        }
    }
    leave(launcher.error("was stopped"));
}

/// Waits while a process serves. Returns what it did, or `None` when it is no longer wanted.
async fn serve(pool: &Pool, slot: &Arc<Slot>, connection: &Connection) -> Option<String> {
    tokio::select! {
        what = connection.closed() => Some(what),
        () = pool.closed.cancelled() => None,
        () = retire_when_idle(pool, slot) => None,
    }
}

/// Returns once the slot has idled and has left the pool. A task or a subscription counts as use.
async fn retire_when_idle(pool: &Pool, slot: &Arc<Slot>) {
    let Some(limit) = pool.launcher.settings.idle_timeout else { return std::future::pending().await };
    let is_idle = |slots: &[Arc<Slot>]| {
        slot.idle_since().is_some_and(|since| since.elapsed() >= limit)
            && !slot.connection().is_some_and(|connection| connection.has_live_tasks())
            && (slots.len() > 1 || pool.subscribers.resources().is_empty())
    };
    while !pool.retire(slot, is_idle) {
        let now = Instant::now();
        sleep_until(slot.idle_since().map(|since| since + limit).filter(|due| *due > now).unwrap_or(now + limit)).await;
    }
}
