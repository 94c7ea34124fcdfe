//! Steering a live run: pause, resume, cancel, and input.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use towline_keeper::run::{Command, MAX_INPUT, Response, Status};

use crate::{Error, Handle, Run, State};

/// How long a keeper may take to answer. It is silent only while it syncs its log, or if it was stopped.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long an input waits for the command to read what came before.
const INPUT_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Control {
    #[serde(alias = "PAUSE")]
    Pause,
    #[serde(alias = "RESUME")]
    Resume,
    #[serde(alias = "CANCEL")]
    Cancel,
}

#[derive(Clone)]
pub struct Input {
    /// An input with an id that the run has had before is acknowledged and ignored, so it is safe to send again.
    pub id: Option<String>,
    pub data: Vec<u8>,
    /// Closes stdin after the data.
    pub eof: bool,
}

impl Handle {
    /// Returns the run once the change has reached every process and is committed.
    pub async fn control(&self, control: Control) -> Result<Run, Error> {
        if self.run().is_remote() && control != Control::Cancel {
            return Err(Error::Conflict("pause and resume are not supported on a remote runner".into()));
        }
        let command = match control {
            Control::Pause => Command::Pause,
            Control::Resume => Command::Resume,
            Control::Cancel => Command::Cancel,
        };
        let status = self.ask(&command, &[]).await?;
        let run = self
            .until(|view| {
                control != Control::Cancel && status.as_ref().is_some_and(|status| view.revision >= status.revision)
            })
            .await?;
        if run.state.is_final() && (control, run.state) != (Control::Cancel, State::Cancelled) {
            Err(ended(&run))
        } else {
            Ok(run)
        }
    }

    /// Returns once the input is in the log, from where the command gets it.
    pub async fn input(&self, input: Input) -> Result<(), Error> {
        if input.data.len() > MAX_INPUT || input.id.as_ref().is_some_and(|id| !(1..=255).contains(&id.len())) {
            return Err(Error::Invalid(
                "one input holds at most 1 MiB, and its id 1 to 255 bytes; send it in parts".into(),
            ));
        }
        let command = Command::Input { id: input.id.unwrap_or_else(towline_store::new_id), eof: input.eof };
        match self.ask(&command, &input.data).await? {
            Some(_) => Ok(()),
            None => Err(ended(&self.ended().await?)),
        }
    }

    /// The status after the command; `None` when the run ended first.
    async fn ask(&self, command: &Command, data: &[u8]) -> Result<Option<Box<Status>>, Error> {
        let (run, started, mut pause) = (self.run(), tokio::time::Instant::now(), Duration::from_millis(2));
        if run.state.is_final() {
            return Err(ended(&run));
        }
        if run.state == State::Waiting {
            let waits = format!("the run {} is waiting for approval", run.id);
            match command {
                Command::Cancel => self.unwanted.cancel(),
                Command::Input { .. } => {
                    timeout(INPUT_PATIENCE, self.until(|view| view.run.state != State::Waiting))
                        .await
                        .map_err(|_| Error::Busy(waits))??;
                    return Box::pin(self.ask(command, data)).await;
                }
                _ => return Err(Error::Conflict(waits)),
            }
            return Ok(None);
        }
        let unavailable = |why: &str| Error::Unavailable(format!("the run {} {why}", run.id));
        loop {
            let response = timeout(PATIENCE, self.folder.ask(command, data))
                .await
                .map_err(|_| unavailable("has a keeper that does not answer"))?;
            match response.map_err(|error| unavailable(&format!("can't be reached: {error}")))? {
                Some(Response::Status(status)) => return Ok(Some(status).filter(|status| status.outcome.is_none())),
                Some(Response::Refused(cause)) => {
                    return Err(Error::Conflict(format!("the run {} refuses, because {cause}", run.id)));
                }
                Some(Response::Busy) if started.elapsed() >= INPUT_PATIENCE => {
                    return Err(Error::Busy(format!(
                        "the run {} is not reading its input; send it again later",
                        run.id
                    )));
                }
                Some(Response::Busy) => tokio::time::sleep(pause).await,
                None => return Ok(None),
            }
            pause = (2 * pause).min(Duration::from_millis(200));
        }
    }

    /// Tells the run to end, without waiting for that.
    pub(crate) async fn abandon(&self) {
        if let Err(error @ Error::Unavailable(_)) = self.ask(&Command::Cancel, &[]).await {
            tracing::error!(%error, "could not cancel a run that is no longer wanted");
        }
    }
}

fn ended(run: &Run) -> Error {
    Error::Conflict(format!("the run {} has ended; it is {}", run.id, run.state.as_str()))
}

/// Cancels a run when it is dropped, as it is with the connection that holds it.
pub struct Tie(Handle);

impl Tie {
    pub fn new(handle: Handle) -> Self {
        Self(handle)
    }
}

impl Drop for Tie {
    fn drop(&mut self) {
        // With no runtime the daemon is ending, and the next one cancels the run.
        if let (false, Ok(runtime)) = (self.0.run().state.is_final(), tokio::runtime::Handle::try_current()) {
            let handle = self.0.clone();
            runtime.spawn(async move { handle.abandon().await });
        }
    }
}
