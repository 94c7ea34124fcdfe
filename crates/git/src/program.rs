//! Runs one git command.
//!
//! A command outlives a daemon that is killed: it has its own process group, and its input and its errors are files,
//! not pipes. One whose output is not needed has no pipe at all. It holds the task's lock on a stream that it has no
//! other use for.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::confinement::Confinement;
use crate::error::{DISK_IS_FULL, Error, Result, plain_text, without_credentials};
use crate::lock::Lock;
use crate::object_id::ObjectId;

/// The oldest git that works, as its major and minor version.
pub(crate) const LEAST_VERSION: (u32, u32) = (2, 34);

/// Git can wait for ever, for instance on a named pipe that appears just after we looked for one.
const TIME_LIMIT: Duration = Duration::from_secs(15 * 60);
const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(5);
const MOST_OUTPUT: usize = 512 << 20;
const MOST_ERROR_OUTPUT: u64 = 64 << 10;

enum Input {
    None,
    Bytes(Vec<u8>),
    File(File),
    Lock(Lock),
}

enum Destination {
    Nowhere,
    File(File),
    Memory { limit: usize },
}

pub(crate) struct Git {
    command: Command,
    name: &'static str,
    input: Input,
    lock: Option<Lock>,
    confinement: Option<Confinement>,
    time_limit: Duration,
}

/// How a command ended.
pub(crate) struct Output {
    name: &'static str,
    pub(crate) status: ExitStatus,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
    /// Whether the command was ended because it had printed enough.
    pub(crate) is_cut: bool,
}

/// A `git` command that inherits only those `GIT_*` variables that `is_kept` accepts.
pub(crate) fn command(is_kept: impl Fn(&str) -> bool) -> Command {
    let mut command = Command::new("git");
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("GIT_") && text != "GIT_EXEC_PATH" && !is_kept(&text) {
            command.env_remove(&name);
        }
    }
    command.current_dir("/").process_group(0);
    command.env("LC_ALL", "C");
    command.env("GIT_LITERAL_PATHSPECS", "1");
    command.env("GIT_NO_LAZY_FETCH", "1");
    command.env("GIT_NO_REPLACE_OBJECTS", "1");
    command.env("GIT_OPTIONAL_LOCKS", "0");
    command.env("GIT_TERMINAL_PROMPT", "0");
    // Without this, glibc grows and shrinks the heap for each object, which can take longer than storing it.
    command.env("MALLOC_TOP_PAD_", "4000000");
    command.arg("--no-pager");
    command
}

impl Git {
    /// `command` has git's own options, and `name` is the subcommand that follows them.
    pub(crate) fn new(
        mut command: Command,
        name: &'static str,
        lock: Option<Lock>,
        confinement: Option<Confinement>,
    ) -> Self {
        command.arg(name);
        Self { command, name, input: Input::None, lock, confinement, time_limit: TIME_LIMIT }
    }

    pub(crate) fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub(crate) fn args<T: AsRef<OsStr>>(mut self, arguments: impl IntoIterator<Item = T>) -> Self {
        self.command.args(arguments);
        self
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub(crate) fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = Input::Bytes(bytes.into());
        self
    }

    pub(crate) fn input_file(mut self, file: File) -> Self {
        self.input = Input::File(file);
        self
    }

    /// Has the command hold a second lock, in place of any input.
    pub(crate) fn holding(mut self, lock: &Lock) -> Self {
        self.input = Input::Lock(lock.clone());
        self
    }

    pub(crate) fn time_limit(mut self, limit: Duration) -> Self {
        self.time_limit = limit;
        self
    }

    /// Runs a command for its effect.
    pub(crate) async fn run(self) -> Result<()> {
        self.try_run().await?.succeeded()?;
        Ok(())
    }

    /// Runs a command for its effect, and leaves it to the caller to look at the exit status.
    pub(crate) async fn try_run(self) -> Result<Output> {
        self.execute(Destination::Nowhere).await
    }

    /// Runs a command for what it prints.
    pub(crate) async fn read(self) -> Result<Vec<u8>> {
        Ok(self.try_read().await?.succeeded()?.stdout)
    }

    /// Runs a command for what it prints, and leaves it to the caller to look at the exit status.
    pub(crate) async fn try_read(self) -> Result<Output> {
        let output = self.execute(Destination::Memory { limit: MOST_OUTPUT }).await?;
        if output.is_cut {
            return Err(Error::Failed(format!(
                "git {} printed more than {} MiB: the task has too many files, so remove or ignore some",
                output.name,
                MOST_OUTPUT >> 20
            )));
        }
        Ok(output)
    }

    pub(crate) async fn read_id(self) -> Result<ObjectId> {
        ObjectId::from_output(&self.read().await?)
    }

    pub(crate) async fn read_text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read().await?).trim_end_matches('\n').to_owned())
    }

    /// Reads the first `limit` bytes that a command prints, and ends it there.
    pub(crate) async fn read_at_most(self, limit: usize) -> Result<Output> {
        let output = self.execute(Destination::Memory { limit }).await?;
        if output.is_cut { Ok(output) } else { output.succeeded() }
    }

    /// Runs a command that answers a question by exiting with 0 or 1. For 0, this gives what it printed.
    pub(crate) async fn ask(self) -> Result<Option<Vec<u8>>> {
        let output = self.try_read().await?;
        if output.status.code() == Some(1) {
            return Ok(None);
        }
        Ok(Some(output.succeeded()?.stdout))
    }

    pub(crate) async fn try_write_to(self, file: File) -> Result<Output> {
        self.execute(Destination::File(file)).await
    }

    async fn execute(self, destination: Destination) -> Result<Output> {
        let name = self.name;
        let time_limit = self.time_limit;
        let limit = if let Destination::Memory { limit } = destination { limit } else { 0 };
        let (child, errors) = self.spawn(destination).map_err(|error| could_not_start(&error))?;
        // In a task of its own, the time limit also holds for a command whose caller has gone away.
        let supervisor = tokio::spawn(supervise(child, errors, name, limit, time_limit));
        supervisor.await.map_err(|error| Error::Failed(format!("git {name} was cut off: {error}")))?
    }

    fn spawn(mut self, destination: Destination) -> io::Result<(Child, File)> {
        let lock_or_null = || -> io::Result<Stdio> {
            Ok(match &self.lock {
                Some(lock) => lock.for_child()?.into(),
                None => Stdio::null(),
            })
        };
        let stdin = match self.input {
            Input::None => lock_or_null()?,
            Input::File(file) => file.into(),
            Input::Lock(lock) => lock.for_child()?.into(),
            Input::Bytes(bytes) => {
                let mut file = nameless_file()?;
                file.write_all(&bytes)?;
                file.rewind()?;
                file.into()
            }
        };
        let stdout = match destination {
            Destination::Nowhere => lock_or_null()?,
            Destination::File(file) => file.into(),
            Destination::Memory { .. } => Stdio::piped(),
        };
        let errors = nameless_file()?;
        let command = self.command.stdin(stdin).stdout(stdout).stderr(errors.try_clone()?);
        let child = match &self.confinement {
            Some(confinement) => confinement.spawn(command)?,
            None => command.spawn()?,
        };
        Ok((child, errors))
    }
}

/// This file is in memory, so that git can still say that the disk is full.
#[cfg(target_os = "linux")]
fn nameless_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("git", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

#[cfg(not(target_os = "linux"))]
fn nameless_file() -> io::Result<File> {
    tempfile::tempfile()
}

fn could_not_start(error: &io::Error) -> Error {
    let (major, minor) = LEAST_VERSION;
    match error.kind() {
        io::ErrorKind::NotFound => {
            Error::Failed(format!("git is not on the daemon's PATH: install git {major}.{minor} or later"))
        }
        io::ErrorKind::ArgumentListTooLong => Error::Invalid("too many paths were named: name fewer, or none".into()),
        _ => Error::Failed(format!("could not start git: {error}")),
    }
}

async fn supervise(
    mut child: Child,
    errors: File,
    name: &'static str,
    limit: usize,
    time_limit: Duration,
) -> Result<Output> {
    let lost = |error: io::Error| Error::Failed(format!("could not follow git {name}: {error}"));
    let Ok(outcome) = timeout(time_limit, read_and_wait(&mut child, limit)).await else {
        end(&mut child).await.map_err(lost)?;
        let minutes = time_limit.as_secs() / 60;
        return Err(Error::Failed(format!("git {name} was ended, since it took over {minutes} minutes: try again")));
    };
    let (status, mut stdout) = outcome.map_err(lost)?;
    let is_cut = stdout.len() > limit;
    stdout.truncate(limit);
    Ok(Output { name, status, stdout, stderr: read_end(errors).map_err(lost)?, is_cut })
}

/// Reads up to one byte past the limit, to learn whether there is more.
async fn read_and_wait(child: &mut Child, limit: usize) -> io::Result<(ExitStatus, Vec<u8>)> {
    let mut stdout = Vec::new();
    if let Some(pipe) = child.stdout.take() {
        pipe.take((limit as u64).saturating_add(1)).read_to_end(&mut stdout).await?;
    }
    let status = if stdout.len() > limit { end(child).await? } else { child.wait().await? };
    Ok((status, stdout))
}

/// Ends a command and its children. After SIGTERM, git removes its lock files.
async fn end(child: &mut Child) -> io::Result<ExitStatus> {
    signal_group(child, Signal::TERM)?;
    if let Ok(status) = timeout(TIME_TO_CLEAN_UP, child.wait()).await {
        return status;
    }
    signal_group(child, Signal::KILL)?;
    child.wait().await
}

fn signal_group(child: &Child, signal: Signal) -> io::Result<()> {
    let Some(group) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) else {
        return Ok(());
    };
    match kill_process_group(group, signal) {
        Ok(()) | Err(rustix::io::Errno::SRCH) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

fn read_end(mut file: File) -> io::Result<String> {
    let length = file.metadata()?.len();
    file.seek(SeekFrom::Start(length.saturating_sub(MOST_ERROR_OUTPUT)))?;
    let mut bytes = Vec::new();
    file.take(MOST_ERROR_OUTPUT).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

impl Output {
    pub(crate) fn succeeded(self) -> Result<Self> {
        if self.status.success() { Ok(self) } else { Err(self.failure()) }
    }

    pub(crate) fn failure(&self) -> Error {
        let said = format!("git {}: {}", self.name, self.last_words());
        if self.says_disk_is_full() {
            Error::Failed(format!("{DISK_IS_FULL} ({said})"))
        } else if self.could_not_write() {
            Error::Failed(format!("the disk is full or failing: free some space, and try again ({said})"))
        } else {
            Error::Failed(said)
        }
    }

    /// Git often leaves out why a write failed.
    pub(crate) fn could_not_write(&self) -> bool {
        let stderr = self.stderr.to_lowercase();
        let phrases = ["unable to write", "couldn't write", "could not write", "failed to write", "write error"];
        self.says_disk_is_full() || phrases.iter().any(|phrase| stderr.contains(phrase))
    }

    fn says_disk_is_full(&self) -> bool {
        let phrases = ["No space left on device", "uota exceeded", "Out of diskspace"];
        phrases.iter().any(|phrase| self.stderr.contains(phrase))
    }

    /// The last few lines of git's errors, on one line and fit to show.
    pub(crate) fn last_words(&self) -> String {
        let lines = self.stderr.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("hint:"));
        let mut last: Vec<&str> = lines.rev().take(5).collect();
        last.reverse();
        if last.is_empty() {
            return format!("it ended with {}", self.status);
        }
        plain_text(&without_credentials(&last.join(" ")), 1000)
    }
}
