//! The keeper of an MCP server, and the daemon's handle on it.
//!
//! The keeper's stdin is a socket. The daemon sends the server's three pipe ends over it, then one line with the
//! order; the keeper answers with a line when the server has started and another when it has exited. Both ends are
//! the same binary, so this exchange has no version.

use std::io::{self, BufRead, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

use crate::tree::{self, Tree};
use crate::{Exit, Program, descriptors, orphans};

pub(crate) const MODE: &str = "guard";

/// How long a server may take to notice the end of its input before it is sent SIGTERM.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
struct Order {
    id: String,
    program: Program,
    grace: Duration,
}

#[derive(Serialize, Deserialize)]
enum Report {
    Started(Result<u32, String>),
    Exited(Exit),
}

/// The daemon's ends of a server's standard streams.
pub struct Pipes {
    pub stdin: pipe::Sender,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
}

/// A server's process tree. Dropping this ends the tree, and so does the daemon's death.
pub struct Guard {
    id: String,
    pid: u32,
    keeper: tokio::process::Child,
    reports: Lines<BufReader<UnixStream>>,
}

impl Guard {
    /// Starts `program` as the tree `id`. The error is a sentence for the person who configured it.
    pub async fn spawn(id: &str, program: &Program, grace: Duration) -> Result<(Self, Pipes), String> {
        let order = Order { id: id.to_owned(), program: program.clone(), grace };
        let (mut guard, pipes) =
            Self::launch(order).await.map_err(|error| format!("its keeper could not start: {error}"))?;
        let failure = match guard.report().await {
            Some(Report::Started(Ok(pid))) => return Ok((Self { pid, ..guard }, pipes)),
            Some(Report::Started(Err(cause))) => cause,
            _ => "its keeper ended before it started".to_owned(),
        };
        guard.stop().await.map_err(|error| format!("{failure}, and then: {error}"))?;
        Err(failure)
    }

    async fn launch(order: Order) -> io::Result<(Self, Pipes)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let ((their_stdin, stdin), (stdout, their_stdout), (stderr, their_stderr)) =
            (io::pipe()?, io::pipe()?, io::pipe()?);
        descriptors::send(&ours, &[their_stdin.as_fd(), their_stdout.as_fd(), their_stderr.as_fd()])?;

        let mut command = tokio::process::Command::from(order.program.keeper(MODE)?);
        // The id is there for the next daemon, which tells by it whether the tree still has a keeper.
        let keeper = command.arg(&order.id).stdin(OwnedFd::from(theirs)).spawn()?;
        ours.set_nonblocking(true)?;
        let mut socket = UnixStream::from_std(ours)?;
        socket.write_all((serde_json::to_string(&order)? + "\n").as_bytes()).await?;
        let pipes = Pipes {
            stdin: pipe::Sender::from_owned_fd(stdin.into())?,
            stdout: pipe::Receiver::from_owned_fd(stdout.into())?,
            stderr: pipe::Receiver::from_owned_fd(stderr.into())?,
        };
        Ok((Self { id: order.id, pid: 0, keeper, reports: BufReader::new(socket).lines() }, pipes))
    }

    /// `None` when the keeper is gone.
    async fn report(&mut self) -> Option<Report> {
        serde_json::from_str(&self.reports.next_line().await.ok()??).ok()
    }

    /// The server's own process id.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Waits for the server to exit; `None` when its keeper was killed. Safe to cancel.
    pub async fn exited(&mut self) -> Option<Exit> {
        match self.report().await? {
            Report::Exited(exit) => Some(exit),
            Report::Started(_) => None,
        }
    }

    /// Ends the tree, and returns when no process of it is left.
    pub async fn stop(mut self) -> io::Result<()> {
        // It fails only when the keeper has already gone.
        self.reports.get_mut().get_mut().shutdown().await.ok();
        while self.report().await.is_some() {}
        let keeper = self.keeper.id();
        let id = self.id;
        // The keeper is not reaped yet, so nobody else can have its session id.
        tokio::task::spawn_blocking(move || {
            if !keeper.is_some_and(ended_cleanly) {
                orphans::end_tree(&id, keeper);
            }
        })
        .await?;
        self.keeper.wait().await.map(drop)
    }
}

/// Waits for a child without reaping it.
fn ended_cleanly(pid: u32) -> bool {
    use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
    let wait =
        |pid| rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT));
    Pid::from_raw(pid.cast_signed()).and_then(|pid| wait(pid).ok()??.exit_status()) == Some(0)
}

/// The keeper's side.
pub(crate) fn keep() -> io::Result<()> {
    let socket = std::os::unix::net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let stdio = descriptors::receive(&socket)?.try_into().map_err(|_| io::Error::other("the daemon sent no pipes"))?;
    let mut line = String::new();
    io::BufReader::new(&socket).read_line(&mut line)?;
    let order: Order = serde_json::from_str(&line)?;
    // A report fails when the daemon is gone, which the socket's end tells too.
    let report = |report: Report| serde_json::to_string(&report).is_ok_and(|line| writeln!(&socket, "{line}").is_ok());

    let spawned = Tree::spawn(&order.program, &order.id, stdio, order.grace);
    report(Report::Started(spawned.as_ref().map(Tree::pid).map_err(String::clone)));
    let Ok(mut tree) = spawned else { return Ok(()) };
    let (mut daemon_here, mut end_at, mut reported) = (true, None, false);
    loop {
        let alive = tree.tend()?;
        if let Some(exit) = tree.exit().filter(|_| !reported) {
            reported = true;
            report(Report::Exited(exit));
        }
        if !alive {
            return Ok(());
        }
        if end_at.take_if(|at| *at <= Instant::now()).is_some() {
            tree.end();
        }
        let mut fds = vec![PollFd::from_borrowed_fd(tree.wakes(), PollFlags::IN)];
        fds.extend(daemon_here.then(|| PollFd::new(&socket, PollFlags::IN)));
        tree::wait(&mut fds, &[tree.deadline(), end_at])?;
        // The daemon writes nothing after the order, so a readable socket is a closed one.
        if fds.get(1).is_some_and(|fd| !fd.revents().is_empty()) {
            (daemon_here, end_at) = (false, Some(Instant::now() + PATIENCE));
        }
    }
}
