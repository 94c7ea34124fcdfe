//! The keeper of an MCP server, and the daemon's handle on it.
//!
//! The keeper's stdin is a socket. The daemon sends the server's three pipe ends over it, then one line with the
//! order; the keeper answers with a line when the server has started and another when it has exited. Both ends are
//! the same binary, so this exchange has no version.

use std::io::{self, BufRead, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream as StdUnixStream;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

use crate::streams::{self, ProgramEnds};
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
        let failure = match guard.next_report().await {
            Some(Report::Started(Ok(pid))) => return Ok((Self { pid, ..guard }, pipes)),
            Some(Report::Started(Err(cause))) => cause,
            _ => "its keeper ended before it started".to_owned(),
        };
        guard.stop().await.map_err(|error| format!("{failure}, and then: {error}"))?;
        Err(failure)
    }

    async fn launch(order: Order) -> io::Result<(Self, Pipes)> {
        let (ours, theirs) = StdUnixStream::pair()?;
        let (own_ends, program_ends) = streams::open()?;
        let ProgramEnds { stdin, stdout, stderr } = &program_ends;
        descriptors::send(&ours, &[stdin.as_fd(), stdout.as_fd(), stderr.as_fd()])?;

        let mut command = tokio::process::Command::from(order.program.keeper_command(MODE)?);
        // The id is there for the next daemon, which tells by it whether the tree still has a keeper.
        let keeper = command.arg(&order.id).stdin(OwnedFd::from(theirs)).spawn()?;

        ours.set_nonblocking(true)?;
        let mut socket = UnixStream::from_std(ours)?;
        let line = serde_json::to_string(&order)? + "\n";
        socket.write_all(line.as_bytes()).await?;

        let pipes = Pipes {
            stdin: pipe::Sender::from_owned_fd(own_ends.stdin.into())?,
            stdout: pipe::Receiver::from_owned_fd(own_ends.stdout.into())?,
            stderr: pipe::Receiver::from_owned_fd(own_ends.stderr.into())?,
        };
        let guard = Self { id: order.id, pid: 0, keeper, reports: BufReader::new(socket).lines() };
        Ok((guard, pipes))
    }

    /// Returns `None` when the keeper is gone.
    async fn next_report(&mut self) -> Option<Report> {
        let Ok(Some(line)) = self.reports.next_line().await else { return None };
        serde_json::from_str(&line).ok()
    }

    /// Returns the server's own process id.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Waits for the server to exit. Returns `None` when its keeper was killed. This is safe to cancel.
    pub async fn exited(&mut self) -> Option<Exit> {
        match self.next_report().await? {
            Report::Exited(exit) => Some(exit),
            Report::Started(_) => None,
        }
    }

    /// Ends the tree, and returns when no process of it is left.
    pub async fn stop(mut self) -> io::Result<()> {
        // It fails only when the keeper has already gone.
        self.reports.get_mut().get_mut().shutdown().await.ok();
        while self.next_report().await.is_some() {}
        let keeper = self.keeper.id();
        let id = self.id;
        // The keeper is not reaped yet, so nobody else can have its session id.
        tokio::task::spawn_blocking(move || {
            if !keeper.is_some_and(ended_cleanly) {
                orphans::end_tree(&id, keeper);
            }
        })
        .await?;
        self.keeper.wait().await?;
        Ok(())
    }
}

/// Waits for a child without reaping it, and tells whether it exited with the status 0.
fn ended_cleanly(pid: u32) -> bool {
    let Some(pid) = Pid::from_raw(pid.cast_signed()) else { return false };
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    match rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), options)) {
        Ok(Some(status)) => status.exit_status() == Some(0),
        Ok(None) | Err(_) => false,
    }
}

/// Runs this process as the keeper of a server.
pub(crate) fn keep() -> io::Result<()> {
    let socket = StdUnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let Ok([stdin, stdout, stderr]) = <[OwnedFd; 3]>::try_from(descriptors::receive(&socket)?) else {
        return Err(io::Error::other("the daemon sent no pipes"));
    };
    let mut line = String::new();
    io::BufReader::new(&socket).read_line(&mut line)?;
    let order: Order = serde_json::from_str(&line)?;

    match Tree::spawn(&order.program, &order.id, ProgramEnds { stdin, stdout, stderr }, order.grace) {
        Ok(tree) => {
            send_report(&socket, &Report::Started(Ok(tree.pid())));
            supervise(tree, &socket)
        }
        Err(cause) => {
            send_report(&socket, &Report::Started(Err(cause)));
            Ok(())
        }
    }
}

/// Ends the tree once the daemon has closed `socket`, and returns when no process of the tree is left.
fn supervise(mut tree: Tree, socket: &StdUnixStream) -> io::Result<()> {
    let mut daemon_connected = true;
    let mut exit_reported = false;
    let mut end_at = None;
    loop {
        let alive = tree.tend()?;
        if !exit_reported && let Some(exit) = tree.exit() {
            exit_reported = true;
            send_report(socket, &Report::Exited(exit));
        }
        if !alive {
            return Ok(());
        }
        if tree::is_due(end_at) {
            end_at = None;
            tree.end();
        }

        let mut fds = vec![PollFd::from_borrowed_fd(tree.signal_pipe(), PollFlags::IN)];
        if daemon_connected {
            fds.push(PollFd::new(socket, PollFlags::IN));
        }
        tree::wait(&mut fds, &[tree.deadline(), end_at])?;
        // The daemon writes nothing after the order, so a readable socket is a closed one.
        if daemon_connected && !fds[1].revents().is_empty() {
            daemon_connected = false;
            end_at = Some(Instant::now() + PATIENCE);
        }
    }
}

fn send_report(mut socket: &StdUnixStream, report: &Report) {
    if let Ok(line) = serde_json::to_string(report) {
        // This fails when the daemon is gone, which the socket's end tells too.
        writeln!(socket, "{line}").ok();
    }
}
