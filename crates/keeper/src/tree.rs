//! The process tree, seen from inside its keeper. The tree is over when the keeper has no child left, because every
//! orphan becomes its child.

use std::collections::HashSet;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, Timespec};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use crate::{Exit, Program, sys};

/// How often SIGKILL is sent again, for processes that were forked during the last sweep.
const SWEEP: Duration = Duration::from_millis(20);
/// How long a pause waits for every process to stop.
const STOPPING: Duration = Duration::from_secs(2);
/// When SIGCONT is sent again after a resume, in milliseconds, last first. Some programs, such as `script`, stop
/// themselves again on seeing that their child had stopped, and take their time over it.
const CONTINUES: [u64; 6] = [3000, 2000, 1000, 500, 200, 50];

pub(crate) struct Tree {
    root: Pid,
    exit: Option<Exit>,
    grace: Duration,
    /// When SIGKILL is next due, once the tree is being ended.
    kill_at: Option<Instant>,
    /// When SIGCONT is due again, after a resume.
    continue_at: Vec<Instant>,
    signals: UnixStream,
    terminated: Arc<AtomicBool>,
    _temporary: Vec<tempfile::TempDir>,
}

impl Tree {
    /// Turns this process into a keeper and starts the program. The error is a sentence for the person who asked.
    pub(crate) fn spawn(program: &Program, id: &str, stdio: [OwnedFd; 3], grace: Duration) -> Result<Self, String> {
        let terminated = Arc::default();
        let signals = Self::listen(&terminated).map_err(|error| format!("the keeper could not start: {error}"))?;
        let (pid, _temporary) = program.spawn(id, stdio)?;
        let root = Pid::from_raw(pid.cast_signed()).ok_or("the command has no process id")?;
        Ok(Self { root, exit: None, grace, kill_at: None, continue_at: Vec::new(), signals, terminated, _temporary })
    }

    fn listen(terminated: &Arc<AtomicBool>) -> io::Result<UnixStream> {
        sys::become_keeper()?;
        let (signals, wake) = UnixStream::pair()?;
        signals.set_nonblocking(true)?;
        for signal in [SIGTERM, SIGINT, SIGHUP, SIGCHLD] {
            if signal != SIGCHLD {
                signal_hook::flag::register(signal, terminated.clone())?;
            }
            signal_hook::low_level::pipe::register(signal, wake.try_clone()?)?;
        }
        Ok(signals)
    }

    pub(crate) fn pid(&self) -> u32 {
        self.root.as_raw_pid().cast_unsigned()
    }

    /// How the command itself ended, once it has.
    pub(crate) fn exit(&self) -> Option<Exit> {
        self.exit
    }

    /// Whether the keeper was told to end, by a signal.
    pub(crate) fn terminated(&self) -> bool {
        self.terminated.load(Ordering::Relaxed)
    }

    /// Readable when [`Self::tend`] has work.
    pub(crate) fn wakes(&self) -> BorrowedFd<'_> {
        self.signals.as_fd()
    }

    /// When [`Self::tend`] has work, even if nothing wakes the keeper.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.kill_at.into_iter().chain(self.continue_at.last().copied()).min()
    }

    /// Whether the command has exited, or the tree has been told to end.
    pub(crate) fn is_ending(&self) -> bool {
        self.kill_at.is_some()
    }

    /// Stops every process, and returns when they have stopped. One may fork until it has, so the tree is walked until
    /// nothing in it runs.
    pub(crate) fn pause(&mut self) {
        self.continue_at.clear();
        let (started, mut signalled) = (Instant::now(), HashSet::new());
        // A parent in `vfork`, or a process that waits for a disk, stays in state D, and stops when it leaves that.
        let mut runs = |pid: &Pid| match sys::Stat::of(*pid).map(|stat| stat.state) {
            None | Some(b'T' | b't' | b'X') if signalled.contains(pid) => false,
            Some(b'D' | b'Z') if signalled.contains(pid) => false,
            _ => (signalled.insert(*pid), sys::signal(*pid, Signal::STOP)).1,
        };
        self.signal(Signal::STOP);
        while sys::descendants(process::getpid()).into_iter().filter(&mut runs).count() > 0
            && started.elapsed() < STOPPING
        {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    pub(crate) fn resume(&mut self) {
        self.signal(Signal::CONT);
        self.continue_at = CONTINUES.map(|delay| Instant::now() + Duration::from_millis(delay)).into();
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

    /// Reaps what has ended, and ends what the command left behind. False once no process is left.
    pub(crate) fn tend(&mut self) -> io::Result<bool> {
        while self.signals.read(&mut [0; 256]).is_ok_and(|read| read == 256) {}
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.root => {
                    self.exit = status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal));
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => break,
                Err(Errno::CHILD) => {
                    if !cfg!(target_os = "linux") {
                        self.signal(Signal::KILL);
                    }
                    return Ok(false);
                }
                Err(error) => return Err(error.into()),
            }
        }
        if self.exit.is_some() || self.terminated() {
            self.end();
        }
        if self.continue_at.pop_if(|at| *at <= Instant::now()).is_some() {
            self.signal(Signal::CONT);
        }
        if self.kill_at.is_some_and(|at| at <= Instant::now()) {
            self.signal(Signal::KILL);
            self.kill_at = Some(Instant::now() + SWEEP);
        }
        Ok(true)
    }

    fn signal(&self, signal: Signal) {
        if cfg!(target_os = "linux") {
            let mut tree = sys::descendants(process::getpid());
            // A parent is stopped before its children and continued after them, so it never sees them stopped: a shell
            // with job control would take that for a job that was suspended, and go on without it.
            if signal == Signal::CONT {
                tree.reverse();
            }
            for pid in tree {
                sys::signal(pid, signal);
            }
        } else {
            // It fails only when the group is empty.
            process::kill_process_group(self.root, signal).ok();
        }
    }
}

/// Waits until one of `fds` is ready, a signal arrives, or the earliest of `deadlines` passes.
pub(crate) fn wait(fds: &mut [PollFd], deadlines: &[Option<Instant>]) -> io::Result<()> {
    let timeout = deadlines.iter().flatten().min().map(|at| at.saturating_duration_since(Instant::now()));
    match rustix::event::poll(fds, timeout.and_then(|timeout| Timespec::try_from(timeout).ok()).as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
