//! The process tree, seen from inside its keeper. The tree is over when the keeper has no child left, because every
//! orphan becomes its child.

use std::collections::{HashSet, VecDeque};
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, Timespec};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use crate::processes::{self, Stat};
use crate::spawn::{Surroundings, spawn};
use crate::streams::ProgramEnds;
use crate::{Exit, Program, sys};

/// How often SIGKILL is sent again, for processes that were forked since the last time.
const KILL_INTERVAL: Duration = Duration::from_millis(20);
/// How long a pause waits for every process to stop.
const PAUSE_TIMEOUT: Duration = Duration::from_secs(2);
/// SIGCONT is sent again this many milliseconds after a resume. Some programs, such as `script`, stop themselves again
/// on seeing that their child had stopped, and take their time over it.
const CONTINUE_DELAYS: [u64; 6] = [50, 200, 500, 1000, 2000, 3000];

pub(crate) struct Tree {
    root: Pid,
    exit: Option<Exit>,
    grace: Duration,
    /// SIGKILL is next due at this time, once the tree is being ended.
    kill_at: Option<Instant>,
    /// SIGCONT is due again at each of these times, after a resume.
    continue_at: VecDeque<Instant>,
    signal_pipe: UnixStream,
    terminated: Arc<AtomicBool>,
    _surroundings: Surroundings,
}

impl Tree {
    /// Turns this process into a keeper and starts the program. The error is a sentence for the person who asked.
    pub(crate) fn spawn(program: &Program, id: &str, streams: ProgramEnds, grace: Duration) -> Result<Self, String> {
        let terminated = Arc::new(AtomicBool::new(false));
        let signal_pipe = sys::become_keeper()
            .and_then(|()| catch_signals(&terminated))
            .map_err(|error| format!("the keeper could not start: {error}"))?;
        let spawned = spawn(program, id, streams)?;
        Ok(Self {
            root: Pid::from_raw(spawned.pid.cast_signed()).ok_or("the command has no process id")?,
            exit: None,
            grace,
            kill_at: None,
            continue_at: VecDeque::new(),
            signal_pipe,
            terminated,
            _surroundings: spawned.surroundings,
        })
    }

    pub(crate) fn pid(&self) -> u32 {
        self.root.as_raw_pid().cast_unsigned()
    }

    /// Returns how the command itself ended, once it has.
    pub(crate) fn exit(&self) -> Option<Exit> {
        self.exit
    }

    /// Tells whether a signal has told the keeper to end.
    pub(crate) fn terminated(&self) -> bool {
        self.terminated.load(Ordering::Relaxed)
    }

    /// This becomes readable when [`Self::tend`] has work.
    pub(crate) fn signal_pipe(&self) -> BorrowedFd<'_> {
        self.signal_pipe.as_fd()
    }

    /// Returns when [`Self::tend`] has work, even if nothing wakes the keeper.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        earliest(&[self.kill_at, self.continue_at.front().copied()])
    }

    /// Tells whether the command has exited, or the tree has been told to end.
    pub(crate) fn is_ending(&self) -> bool {
        self.kill_at.is_some()
    }

    /// Stops every process, and returns when they have stopped. One may fork until it has, so the tree is walked until
    /// nothing in it runs.
    pub(crate) fn pause(&mut self) {
        self.continue_at.clear();
        let started = Instant::now();
        let mut signalled = HashSet::new();
        self.signal(Signal::STOP);
        while stop_running_processes(&mut signalled) && started.elapsed() < PAUSE_TIMEOUT {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    pub(crate) fn resume(&mut self) {
        self.signal(Signal::CONT);
        let now = Instant::now();
        self.continue_at = CONTINUE_DELAYS.iter().map(|delay| now + Duration::from_millis(*delay)).collect();
    }

    /// Sends SIGTERM to every process, and SIGKILL after the grace period. A repeat changes nothing.
    pub(crate) fn end(&mut self) {
        if self.kill_at.is_none() {
            self.kill_at = Some(Instant::now() + self.grace);
            self.signal(Signal::TERM);
            // A stopped process can't act on SIGTERM.
            self.signal(Signal::CONT);
        }
    }

    /// Reaps what has ended, and ends what the command left behind. Returns false once no process is left.
    pub(crate) fn tend(&mut self) -> io::Result<bool> {
        self.empty_signal_pipe();
        if !self.reap()? {
            // Without a subreaper, the process group may have members that were never the keeper's children.
            if !cfg!(target_os = "linux") {
                self.signal(Signal::KILL);
            }
            return Ok(false);
        }
        if self.exit.is_some() || self.terminated() {
            self.end();
        }
        if is_due(self.continue_at.front().copied()) {
            self.continue_at.pop_front();
            self.signal(Signal::CONT);
        }
        if is_due(self.kill_at) {
            self.signal(Signal::KILL);
            self.kill_at = Some(Instant::now() + KILL_INTERVAL);
        }
        Ok(true)
    }

    fn empty_signal_pipe(&mut self) {
        let mut buffer = [0; 256];
        while self.signal_pipe.read(&mut buffer).is_ok_and(|read| read == buffer.len()) {}
    }

    /// Reaps every child that has ended. Returns whether any child is left.
    fn reap(&mut self) -> io::Result<bool> {
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.root => self.exit = exit_of(status),
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => return Ok(true),
                Err(Errno::CHILD) => return Ok(false),
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn signal(&self, signal: Signal) {
        if !cfg!(target_os = "linux") {
            // It fails only when the group is empty.
            process::kill_process_group(self.root, signal).ok();
            return;
        }
        let mut tree = processes::descendants(process::getpid());
        // A parent is stopped before its children and continued after them, so it never sees them stopped: a shell
        // with job control would take that for a job that was suspended, and go on without it.
        if signal == Signal::CONT {
            tree.reverse();
        }
        for pid in tree {
            processes::signal(pid, signal);
        }
    }
}

/// Returns a pipe that gets a byte for each signal that matters. One that asks the keeper to end also sets `terminated`.
fn catch_signals(terminated: &Arc<AtomicBool>) -> io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    reader.set_nonblocking(true)?;
    for signal in [SIGTERM, SIGINT, SIGHUP] {
        signal_hook::flag::register(signal, terminated.clone())?;
        signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
    }
    signal_hook::low_level::pipe::register(SIGCHLD, writer)?;
    Ok(reader)
}

fn exit_of(status: WaitStatus) -> Option<Exit> {
    match status.exit_status() {
        Some(code) => Some(Exit::Code(code)),
        None => status.terminating_signal().map(Exit::Signal),
    }
}

/// Sends SIGSTOP to each process of the tree that is new or still runs. Returns whether there was any.
fn stop_running_processes(signalled: &mut HashSet<Pid>) -> bool {
    let mut found_any = false;
    for pid in processes::descendants(process::getpid()) {
        let is_new = signalled.insert(pid);
        if is_new || is_running(pid) {
            found_any |= processes::signal(pid, Signal::STOP);
        }
    }
    found_any
}

/// A parent in `vfork`, or a process that waits for a disk, stays in state D. It stops when it leaves that state, so it
/// counts as stopped.
fn is_running(pid: Pid) -> bool {
    Stat::of(pid).is_some_and(|stat| !matches!(stat.state, b'T' | b't' | b'X' | b'D' | b'Z'))
}

pub(crate) fn is_due(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|at| at <= Instant::now())
}

fn earliest(deadlines: &[Option<Instant>]) -> Option<Instant> {
    deadlines.iter().flatten().min().copied()
}

/// Waits until one of `fds` is ready, a signal arrives, or the earliest of `deadlines` passes.
pub(crate) fn wait(fds: &mut [PollFd], deadlines: &[Option<Instant>]) -> io::Result<()> {
    let timeout = match earliest(deadlines) {
        Some(at) => Timespec::try_from(at.saturating_duration_since(Instant::now())).ok(),
        None => None,
    };
    match rustix::event::poll(fds, timeout.as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
