//! Starts a server's processes and greets them, and records how that has gone. A conversation with a remote server
//! counts as a process.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use towline_wire::{Era, Hello, RpcError};

use super::breaker::Breaker;
use super::pool::Pool;
use super::queue::Queue;
use crate::upstream::{Connection, Failure, Handshake, Link, Stderr, handshake, remote, stdio};
use crate::{Account, Exposure, Protocol, RemoteKind, ServerSettings, Shared, Transport};

/// What all of a server's slots share: how to start it, and how that has gone.
pub(crate) struct Launcher {
    pub(super) name: Arc<str>,
    pub(super) settings: ServerSettings,
    pub(super) exposure: Mutex<Arc<Exposure>>,
    pub(super) shared: Arc<Shared>,
    pub(super) stderr: Arc<Stderr>,
    pub(super) account: Option<Arc<dyn Account>>,
    pub(super) health: Mutex<Health>,
    pub(super) queue: Queue,
    /// This is cancelled when the server is gone from the config, or Towline stops.
    pub(super) retired: CancellationToken,
    processes: Arc<Semaphore>,
    http: OnceCell<reqwest::Client>,
}

#[derive(Default)]
pub(super) struct Health {
    pub(super) breaker: Breaker,
    pub(super) last_failure: Option<Failure>,
    /// No process has started since the last failure.
    pub(super) failing: bool,
    pub(super) failures: u64,
    pub(super) hello: Option<Hello>,
    /// The next process is greeted in this era, which saves the probe.
    era: Option<Era>,
}

/// Why there is no process.
pub(super) enum StartError {
    Failed(Failure),
    /// It is one client's fault, so it must not count against the server. The text is what the server did.
    Refused(String),
}

impl Launcher {
    pub(super) fn new(name: String, settings: ServerSettings, shared: &Arc<Shared>) -> Arc<Self> {
        let stderr = Arc::new(Stderr::new(&settings.transport));
        let processes = Arc::new(Semaphore::new(shared.limits.processes.min(Semaphore::MAX_PERMITS)));
        Arc::new(Self {
            account: (shared.accounts)(&name),
            name: name.into(),
            queue: Queue::new(&settings),
            retired: shared.stopping.child_token(),
            http: OnceCell::new(),
            settings,
            exposure: Mutex::default(),
            shared: shared.clone(),
            stderr,
            health: Mutex::default(),
            processes,
        })
    }

    /// Makes an error that says what the server did.
    pub(super) fn error(&self, what: &str) -> RpcError {
        RpcError::internal(format!("the server \"{}\" {what}", self.name))
    }

    pub(super) fn timeout_error(&self) -> RpcError {
        let seconds = self.settings.timeout.as_secs_f64();
        self.error(&format!(
            "was silent for {seconds} s, so the request was cancelled; raise servers.{}.timeout to wait longer",
            self.name
        ))
    }

    /// Gives `work` the server's time limit.
    pub(super) async fn in_time<T>(&self, work: impl Future<Output = Result<T, RpcError>>) -> Result<T, RpcError> {
        // Most work is done at once. Trying it first spares each call a timer and a reading of the clock.
        let mut work = std::pin::pin!(work);
        if let Some(outcome) = work.as_mut().now_or_never() {
            return outcome;
        }
        match Box::pin(timeout(self.settings.timeout, work)).await {
            Ok(outcome) => outcome,
            Err(_) => Err(self.timeout_error()),
        }
    }

    /// Gives permission to start one more process, unless the breaker or `limits.processes` forbids it.
    pub(super) fn admit(&self) -> Result<OwnedSemaphorePermit, RpcError> {
        let health = self.health.lock();
        if let Some(pause) = health.breaker.pause() {
            let what = health.last_failure.as_ref().map_or("", |failure| &failure.what);
            let seconds = pause.as_secs() + 1;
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

    /// Starts a process and greets it.
    pub(super) async fn start(&self, pool: &Pool) -> Result<Link, StartError> {
        let mut era = self.take_known_era();
        loop {
            let process = match self.open(pool).await {
                Ok(process) => process,
                Err(cause) => return Err(StartError::Failed(Failure::new(format!("could not start: {cause}")))),
            };
            let greeting = timeout(self.settings.start_timeout, handshake(&process.connection, era));
            let failure = match pool.closed.run_until_cancelled(greeting).await {
                Some(Ok(Handshake::Done)) => return Ok(process),
                // A probe can't have spoiled a remote server.
                Some(Ok(Handshake::Again(Era::Legacy))) if self.is_remote() => process.connection.closed().await,
                Some(Ok(Handshake::Again(found))) => {
                    process.stop("was restarted").await;
                    era = Some(found);
                    continue;
                }
                Some(Ok(Handshake::Refused(what))) => {
                    process.stop(&what).await;
                    return Err(StartError::Refused(what));
                }
                Some(Ok(Handshake::Failed(failure))) => failure,
                Some(Err(_)) => {
                    // Some old servers hang on a request that comes before `initialize`, so the next start skips the
                    // probe.
                    let was_probed = era.is_none();
                    self.health.lock().era = if was_probed { Some(Era::Legacy) } else { None };
                    self.start_timeout_failure()
                }
                None => Failure::new("was stopped"),
            };
            process.stop(&failure.what).await;
            return Err(StartError::Failed(failure));
        }
    }

    /// Returns the era to greet a new process in, or `None` if it has to be probed.
    fn take_known_era(&self) -> Option<Era> {
        if let Transport::Remote(remote) = &self.settings.transport
            && remote.kind == RemoteKind::Sse
        {
            return Some(Era::Legacy);
        }
        match self.settings.protocol {
            Protocol::Legacy => Some(Era::Legacy),
            Protocol::Modern => Some(Era::Modern),
            Protocol::Auto => self.health.lock().era.take(),
        }
    }

    fn is_remote(&self) -> bool {
        matches!(self.settings.transport, Transport::Remote(_))
    }

    /// Starts a process without greeting it. The error says why it could not start.
    async fn open(&self, pool: &Pool) -> Result<Link, String> {
        let limits = &self.shared.limits;
        let id = self.shared.signer.unique();
        let (connection, outgoing) =
            Connection::new(id, self.name.clone(), pool.owner.clone(), pool.subscribers.clone(), limits.calls);
        let stderr = self.stderr.clone();
        match &self.settings.transport {
            Transport::Stdio(program) => {
                stdio::spawn(connection, outgoing, &self.shared.tree_prefix, program, limits, stderr).await
            }
            Transport::Remote(settings) => {
                let http = match &pool.owner {
                    // A cookie may stand for a session, so an isolated client shares none.
                    Some(_) => remote::client(&settings.url).await?,
                    None => self.http.get_or_try_init(|| remote::client(&settings.url)).await?.clone(),
                };
                Ok(remote::open(connection, outgoing, settings, self.account.clone(), http, limits.message, stderr))
            }
        }
    }

    fn start_timeout_failure(&self) -> Failure {
        let seconds = self.settings.start_timeout.as_secs_f64();
        let how = if self.is_remote() { "at that url" } else { "on stdio" };
        Failure::new(format!(
            "did not answer within {seconds} s of its start; check that it speaks MCP {how}, or raise start_timeout"
        ))
    }

    pub(super) fn record_start(&self, process: &Link) {
        let hello = process.connection.hello();
        tracing::info!(server = &*self.name, pid = process.pid, revision = hello.revision.as_str(), "server is ready");
        let mut health = self.health.lock();
        health.era = Some(hello.era());
        health.hello = Some(hello.clone());
        health.failing = false;
    }

    /// Records a failure, and returns the delay before the restart if there is to be one.
    pub(super) fn record_failure(&self, failure: &Failure, was_working: bool) -> Option<Duration> {
        let mut health = self.health.lock();
        let delay = health.breaker.fail(was_working);
        health.last_failure = Some(failure.clone());
        health.failing = true;
        health.failures += 1;
        let what = &failure.what;
        let next =
            if delay.is_some() { "it will be restarted" } else { "it keeps failing, so it is left alone for a while" };
        tracing::warn!(server = &*self.name, "the server {what}; {next} (\"towline status\" shows its stderr)");
        delay
    }
}
