//! Steering a live run: pause, resume, cancel, and input.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};
use towline_base::RunId;
use towline_base::retry::Backoff;
use towline_keeper::run::{Command, MAX_INPUT, Response, Status};

use crate::{Handle, Run, State};
use towline_base::Error;

/// How long a keeper may take to answer. It is silent only while it syncs its log, or if it was stopped.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long an input waits for the command to read what came before.
const INPUT_PATIENCE: Duration = Duration::from_secs(30);
/// A keeper takes a message of up to 64 MiB, and logs all of it or none.
const MAX_OWN_INPUT: usize = 60 << 20;
const WHILE_BUSY: Backoff = Backoff { first: Duration::from_millis(2), longest: Duration::from_millis(200) };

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
        // A cancel has taken effect only when the run has ended.
        let run = match status {
            Some(status) if control != Control::Cancel => self.until(|view| view.revision >= status.revision).await?,
            _ => self.ended().await?,
        };
        let is_as_wanted = control == Control::Cancel && run.state == State::Cancelled;
        if run.state.is_final() && !is_as_wanted { Err(ended(&run)) } else { Ok(run) }
    }

    /// Returns once the input is in the log, from where the command gets it.
    pub async fn input(&self, input: Input) -> Result<(), Error> {
        if input.data.len() > MAX_INPUT || input.id.as_ref().is_some_and(|id| !(1..=255).contains(&id.len())) {
            return Err(Error::Invalid(
                "one input holds at most 1 MiB, and its id 1 to 255 bytes; send it in parts".into(),
            ));
        }
        self.own_input(input).await
    }

    /// Does the same with an input of the daemon's own, which may be far longer than a caller's. It goes in one piece, so
    /// neither a crash nor another input can come into the middle of it.
    pub async fn own_input(&self, input: Input) -> Result<(), Error> {
        if input.data.len() > MAX_OWN_INPUT {
            return Err(Error::Invalid("one input of the daemon's holds at most 60 MiB".into()));
        }
        let command = Command::Input { id: input.id.unwrap_or_else(towline_base::new_id), eof: input.eof };
        match self.ask(&command, &input.data).await? {
            Some(_) => Ok(()),
            None => Err(ended(&self.ended().await?)),
        }
    }

    /// Returns the status after the command, or `None` when the run ended first.
    async fn ask(&self, command: &Command, data: &[u8]) -> Result<Option<Box<Status>>, Error> {
        if self.run().state == State::Waiting {
            let waits = format!("the run {} is waiting for approval", self.run().id);
            match command {
                Command::Cancel => {
                    self.unwanted.cancel();
                    return Ok(None);
                }
                Command::Input { .. } => {
                    let released = timeout(INPUT_PATIENCE, self.until(|view| view.run.state != State::Waiting)).await;
                    released.map_err(|_| Error::Busy(waits))??;
                }
                _ => return Err(Error::Conflict(waits)),
            }
        }
        let run = self.run();
        if run.state.is_final() {
            return Err(ended(&run));
        }
        self.ask_keeper(&run.id, command, data).await
    }

    async fn ask_keeper(&self, id: &RunId, command: &Command, data: &[u8]) -> Result<Option<Box<Status>>, Error> {
        let deadline = Instant::now() + INPUT_PATIENCE;
        let mut tries = 0;
        loop {
            let response = match timeout(PATIENCE, self.folder.ask(command, data)).await {
                Ok(Ok(response)) => response,
                Ok(Err(error)) => return Err(Error::Unavailable(format!("the run {id} can't be reached: {error}"))),
                Err(_) => return Err(Error::Unavailable(format!("the run {id} has a keeper that does not answer"))),
            };
            match response {
                Some(Response::Status(status)) if status.outcome.is_none() => return Ok(Some(status)),
                Some(Response::Status(_)) | None => return Ok(None),
                Some(Response::Refused(cause)) => {
                    return Err(Error::Conflict(format!("the run {id} refuses, because {cause}")));
                }
                Some(Response::Busy) if Instant::now() >= deadline => {
                    return Err(Error::Busy(format!("the run {id} is not reading its input; send it again later")));
                }
                Some(Response::Busy) => tokio::time::sleep(WHILE_BUSY.pause(tries)).await,
            }
            tries += 1;
        }
    }

    /// Tells the run to end, without waiting for that.
    pub async fn abandon(&self) {
        if let Err(error @ Error::Unavailable(_)) = self.ask(&Command::Cancel, &[]).await {
            tracing::error!(%error, "could not cancel a run that is no longer wanted");
        }
    }
}

fn ended(run: &Run) -> Error {
    Error::Conflict(format!("the run {} has ended; it is {}", run.id, run.state.as_str()))
}

/// Cancels a run when it is dropped, as it is with the connection that holds it.
pub struct CancelOnDrop(Handle);

impl CancelOnDrop {
    pub fn new(handle: Handle) -> Self {
        Self(handle)
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        // With no runtime the daemon is ending, and the next one cancels the run.
        if !self.0.run().state.is_final()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let handle = self.0.clone();
            runtime.spawn(async move { handle.abandon().await });
        }
    }
}
