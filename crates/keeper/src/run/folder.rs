//! The daemon's handle on a run. It only reads the log and sends commands, so any daemon can pick any run up.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::log::{self, Conclusion, LOG_FILE};
use super::{Command, Ending, Log, MODE, Order, Response, SOCKET_FILE, Status, protocol};
use crate::{Program, orphans};

/// The shortest pause before a keeper that is still starting, or just leaving, is tried again.
const CONNECT_PAUSE: Duration = Duration::from_millis(3);

/// Marks the folder of a run whose processes were another node's.
const COPIED_FILE: &str = "copied";

/// One run's folder.
#[derive(Debug, Clone)]
pub struct RunFolder(pub PathBuf);

impl RunFolder {
    /// Creates the folder and starts a keeper in it, which runs nothing until it has its order. So the keeper's own
    /// start can overlap the recording of the run; if this is dropped, it leaves and takes the folder along.
    pub fn launch(&self, program: &Program) -> io::Result<Launch> {
        fs::create_dir(&self.0)?;
        let launched = self.start_keeper(program);
        if launched.is_err() {
            fs::remove_dir(&self.0)?;
        }
        launched
    }

    fn start_keeper(&self, program: &Program) -> io::Result<Launch> {
        let lock = File::open(&self.0)?;
        lock.try_lock()?;
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let socket = UnixStream::from_std(ours)?;

        let mut command = tokio::process::Command::from(program.keeper_command(MODE)?);
        let mut keeper = command.stdin(OwnedFd::from(theirs)).stdout(lock).spawn()?;
        // This reaps the keeper, if it ends before the daemon does.
        tokio::spawn(async move { keeper.wait().await });
        Ok(Launch(Link::new(socket)))
    }

    /// Follows the run's status. Returns `None` when its keeper is gone.
    pub async fn watch(&self) -> io::Result<Option<Watch>> {
        let link = self.connect().await?;
        Ok(link.map(|link| Watch { link, asked: false }))
    }

    /// Sends a command, with the data of an input. Returns `None` when the keeper is gone.
    pub async fn ask(&self, command: &Command, data: &[u8]) -> io::Result<Option<Response>> {
        // Every command is safe to repeat.
        while let Some(mut link) = self.connect().await? {
            link.send(command, data).await?;
            if let Some(response) = link.receive().await? {
                return Ok(Some(response));
            }
        }
        Ok(None)
    }

    /// Waits until the keeper answers. Returns `None` when it is gone.
    async fn connect(&self) -> io::Result<Option<Link>> {
        let pauses = ConstantBuilder::new().with_delay(CONNECT_PAUSE).with_jitter().without_max_times();
        let attempt = || self.try_connect();
        attempt.retry(pauses).when(is_not_listening).await
    }

    async fn try_connect(&self) -> io::Result<Option<Link>> {
        let folder = match File::open(&self.0) {
            Ok(folder) => folder,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(error),
        };
        // The lock is shared, so that two who look at once don't take each other for the keeper.
        match folder.try_lock_shared() {
            Ok(()) => return Ok(None),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => return Err(error),
        }
        // The folder's own path may be longer than a socket's can be.
        let short_path = if cfg!(target_os = "linux") {
            PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd()))
        } else {
            self.0.clone()
        };
        let socket = UnixStream::connect(short_path.join(SOCKET_FILE)).await?;
        Ok(Some(Link::new(socket)))
    }

    pub fn log(&self) -> io::Result<Log> {
        Log::open(&self.0)
    }

    /// Makes the folder of a run whose keeper was on another machine, from a copy of its records. This blocks.
    pub fn restore(&self, records: &[u8]) -> io::Result<()> {
        let draft = self.0.with_extension("new");
        fs::create_dir_all(&draft)?;
        fs::write(draft.join(LOG_FILE), log::with_records(records))?;
        fs::write(draft.join(COPIED_FILE), "")?;
        fs::rename(draft, &self.0)
    }

    /// Returns the last status of the run `id`, read from its log once its keeper is gone. What a killed keeper left running
    /// is ended. This blocks.
    pub fn conclude(&self, id: &str) -> io::Result<Status> {
        let Conclusion { pid, outcome, end } = log::conclude(&self.0)?;
        if outcome.ending == Ending::Lost && !self.0.join(COPIED_FILE).exists() {
            // If this data folder is a copy, the run goes on in the original, and is not this daemon's to end.
            let is_kept = orphans::kept_run_folders().iter().any(|folder| folder.ends_with(id));
            if !is_kept {
                orphans::end_tree(id, None);
            }
        }
        Ok(Status {
            pid,
            paused: false,
            revision: 0,
            end,
            usage: outcome.usage.unwrap_or_default(),
            outcome: Some(outcome),
        })
    }

    /// Removes the folder, if it is still there. This blocks.
    pub fn remove(&self) -> io::Result<()> {
        match fs::remove_dir_all(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }
}

/// A keeper that waits for its order.
pub struct Launch(Link);

impl Launch {
    pub async fn start(mut self, order: &Order) -> io::Result<Watch> {
        self.0.send(order, &[]).await?;
        Ok(Watch { link: self.0, asked: true })
    }
}

/// Follows a run's status. Changes that come faster than they are taken are merged.
pub struct Watch {
    link: Link,
    /// The order counts as the first request for the status.
    asked: bool,
}

impl Watch {
    /// Returns the status once it has changed, or `None` when the keeper has hung up.
    pub async fn next(&mut self) -> io::Result<Option<Response>> {
        if self.asked {
            self.asked = false;
        } else {
            self.link.send(&Command::Watch, &[]).await?;
        }
        self.link.receive().await
    }
}

/// A connection to a keeper.
struct Link {
    socket: UnixStream,
    received: Vec<u8>,
}

fn is_hang_up(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset | io::ErrorKind::ConnectionRefused
    )
}

/// Tells whether a keeper that holds its lock may yet answer, or may be about to let go of the lock.
fn is_not_listening(error: &io::Error) -> bool {
    is_hang_up(error) || matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::WouldBlock)
}

impl Link {
    fn new(socket: UnixStream) -> Self {
        Self { socket, received: Vec::new() }
    }

    /// A keeper that has hung up may still have left its last word, so that is for `receive` to find.
    async fn send(&mut self, message: &impl serde::Serialize, data: &[u8]) -> io::Result<()> {
        let frame = protocol::encode(message, data)?;
        match self.socket.write_all(&frame).await {
            Err(error) if is_hang_up(&error) => Ok(()),
            sent => sent,
        }
    }

    async fn receive(&mut self) -> io::Result<Option<Response>> {
        loop {
            if let Some((response, _)) = protocol::decode(&mut self.received)? {
                return Ok(Some(response));
            }
            self.received.reserve(1024);
            match self.socket.read_buf(&mut self.received).await {
                Ok(0) => return Ok(None),
                Ok(_) => {}
                Err(error) if is_hang_up(&error) => return Ok(None),
                Err(error) => return Err(error),
            }
        }
    }
}
