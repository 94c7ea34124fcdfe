//! The keeper's side of a run: one loop that drains the output into the log, feeds the input, obeys the daemon and
//! holds the limits. It ends when no process of the tree is left, and then writes the last record.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags};

use super::input::Input;
use super::log::Writer;
use super::mask::Mask;
use super::meter::Meter;
use super::peers::Peer;
use super::{Command, Ending, Order, Response, Status, Stream, frame};
use crate::tree::{self, Tree};
use crate::{Exit, Program};

const CHUNK: usize = 64 << 10;
/// How much of a relay's explanation is kept.
const MAX_REASON: usize = 2000;
/// How many connections are served at once. More wait to be accepted.
const MAX_PEERS: usize = 64;

/// The keeper's stdin is its first connection, and its stdout is the run's folder, open and locked.
pub(crate) fn keep() -> io::Result<()> {
    rustix::process::fchdir(io::stdout())?;
    let mut daemon = Peer::new(UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?));
    let mut scratch = vec![0; CHUNK];
    let order: Order = loop {
        match daemon.receive(&mut scratch) {
            Some((order, _)) => break order,
            // The run was never recorded, so nobody else knows of its folder.
            None if daemon.closed => return std::fs::remove_dir(std::env::current_dir()?),
            None => {}
        }
    };
    daemon.socket.set_nonblocking(true)?;
    daemon.watching = true;
    let mut keeper = Keeper::prepare(order, scratch).inspect_err(|error| {
        daemon.send(&Response::Refused(format!("its log could not be created: {error}")));
    })?;
    keeper.peers.push(daemon);
    let exit = match keeper.spawn()? {
        Some(mut tree) => keeper.tend(&mut tree).map(|()| tree.exit())?,
        None => None,
    };
    keeper.finish(exit)
}

struct Keeper {
    order: Order,
    log: Writer,
    listener: UnixListener,
    peers: Vec<Peer>,
    /// The command's ends of its streams, until it has started.
    stdio: Option<[OwnedFd; 3]>,
    outputs: [Option<PipeReader>; 2],
    masks: [Option<Mask>; 2],
    input: Input,
    meter: Meter,
    pid: Option<u32>,
    revision: u64,
    /// Why the tree is being ended, unless the command ended by itself.
    ending: Option<Ending>,
    reason: Vec<u8>,
    scratch: Vec<u8>,
}

impl Keeper {
    fn prepare(order: Order, scratch: Vec<u8>) -> io::Result<Self> {
        // A relative name, because the folder's path may be longer than a socket's can be.
        let listener = UnixListener::bind("socket")?;
        let ((their_stdin, stdin), (stdout, their_stdout), (stderr, their_stderr)) =
            (io::pipe()?, io::pipe()?, io::pipe()?);
        for ours in [listener.as_fd(), stdin.as_fd(), stdout.as_fd(), stderr.as_fd()] {
            rustix::io::ioctl_fionbio(ours, true)?;
        }
        Ok(Self {
            log: Writer::create()?,
            listener,
            peers: Vec::new(),
            stdio: Some([their_stdin.into(), their_stdout.into(), their_stderr.into()]),
            outputs: [Some(stdout), Some(stderr)],
            masks: [Mask::new(&order.secret), Mask::new(&order.secret)],
            input: Input::new(stdin),
            meter: Meter::new(&order),
            pid: None,
            revision: 0,
            ending: None,
            reason: Vec::new(),
            scratch,
            order,
        })
    }

    fn spawn(&mut self) -> io::Result<Option<Tree>> {
        let (given, eof) = (self.order.stdin.take(), !self.order.stdin_open);
        let (program, stdio): (Program, _) = (std::mem::take(&mut self.order.program), self.stdio.take());
        let spawned = given
            .iter()
            .try_for_each(|given| self.log.input("", eof, given.as_bytes()))
            .map_err(|error| format!("its input could not be recorded: {error}"))
            .and_then(|()| {
                Tree::spawn(&program, &self.order.id, stdio.ok_or("it was started twice")?, self.order.grace)
            });
        let tree = spawned.map_err(|cause| self.ending = Some(Ending::Spawn(cause))).ok();
        self.input.accept("", given.unwrap_or_default().as_bytes(), eof);
        self.pid = tree.as_ref().map(Tree::pid);
        if let Some(Err(error)) = self.pid.map(|pid| self.log.started(pid)) {
            self.unrecorded(&error);
        }
        Ok(tree)
    }

    fn status(&self) -> Status {
        let (pid, revision, usage) = (self.pid, self.revision, self.meter.usage);
        Status { pid, paused: self.meter.is_paused(), revision, end: self.log.end(), usage, outcome: None }
    }

    fn publish(&mut self) {
        let status = self.status();
        self.peers.iter_mut().for_each(|peer| peer.update(&status));
        self.peers.retain(|peer| !peer.closed);
    }

    /// Serves the tree until no process of it is left.
    fn tend(&mut self, tree: &mut Tree) -> io::Result<()> {
        loop {
            let limit = self.meter.limit().filter(|_| !tree.is_ending());
            let now = Instant::now();
            if let Some((_, ending)) = limit.clone().filter(|(at, _)| *at <= now) {
                self.ending.get_or_insert(ending);
            }
            if self.ending.is_some() {
                tree.end();
            }
            if self.meter.next_sample() <= now {
                self.meter.sample();
            }
            self.publish();

            let wanted = [
                Some((tree.wakes(), PollFlags::IN)),
                self.outputs[0].as_ref().map(|pipe| (pipe.as_fd(), PollFlags::IN)),
                self.outputs[1].as_ref().map(|pipe| (pipe.as_fd(), PollFlags::IN)),
                self.input.pending().map(|pipe| (pipe.as_fd(), PollFlags::OUT)),
                (self.peers.len() < MAX_PEERS).then(|| (self.listener.as_fd(), PollFlags::IN)),
            ];
            let wanted: Vec<_> = wanted
                .into_iter()
                .chain(self.peers.iter().map(|peer| Some((peer.socket.as_fd(), PollFlags::IN))))
                .collect();
            let mut fds: Vec<_> = wanted.iter().flatten().map(|(fd, flags)| PollFd::new(fd, *flags)).collect();
            tree::wait(&mut fds, &[tree.deadline(), limit.map(|(at, _)| at), Some(self.meter.next_sample())])?;
            let mut polled = fds.iter().map(|fd| !fd.revents().is_empty());
            let ready: Vec<_> = wanted.iter().map(|fd| fd.is_some() && polled.next() == Some(true)).collect();
            let [woken, stdout, stderr, stdin, calling, ref peers @ ..] = ready[..] else { continue };

            for (_, stream) in
                [(stdout, Stream::Stdout), (stderr, Stream::Stderr)].into_iter().filter(|(ready, _)| *ready)
            {
                self.drain(stream);
            }
            if stdin {
                self.input.feed();
            }
            if woken || tree.deadline().is_some_and(|at| at <= Instant::now()) {
                if tree.terminated() && !tree.is_ending() {
                    self.ending.get_or_insert(Ending::Terminated);
                }
                if !tree.tend()? {
                    return Ok(());
                }
            }
            for index in (0..peers.len()).filter(|index| peers[*index]) {
                self.serve(index, tree);
            }
            // A connection that fails here is tried again by its daemon.
            if let Some(Ok((socket, _))) = calling.then(|| self.listener.accept()) {
                socket.set_nonblocking(true)?;
                self.peers.push(Peer::new(socket));
            }
        }
    }

    /// Moves one read of a stream into the log. False when there was nothing to read.
    fn drain(&mut self, stream: Stream) -> bool {
        let pipe = &mut self.outputs[stream as usize];
        let read = match pipe.as_mut().map(|pipe| pipe.read(&mut self.scratch)) {
            Some(Ok(read @ 1..)) => read,
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => return false,
            Some(Err(error)) if error.kind() == io::ErrorKind::Interrupted => return true,
            _ => {
                *pipe = None;
                return false;
            }
        };
        self.meter.saw_output();
        let scratch = std::mem::take(&mut self.scratch);
        let masked = self.masks[stream as usize].as_mut().map(|mask| mask.pass(&scratch[..read]));
        self.record(stream, masked.as_deref().unwrap_or(&scratch[..read]));
        self.scratch = scratch;
        true
    }

    fn record(&mut self, stream: Stream, bytes: &[u8]) {
        if self.order.relay && stream == Stream::Stderr {
            self.reason.extend(bytes.iter().take(MAX_REASON - self.reason.len()));
        } else if !matches!(self.ending, Some(Ending::OutputLimit(_))) {
            let kept = &bytes[..bytes.len().min(self.room())];
            let whole = kept.len() == bytes.len();
            match if kept.is_empty() { Ok(()) } else { self.log.output(stream, kept) } {
                Ok(()) if whole => {}
                Ok(()) => self.ending = Some(Ending::OutputLimit(self.full())),
                Err(error) => self.unrecorded(&error),
            }
        }
    }

    /// How many more bytes of payload the log may take.
    fn room(&self) -> usize {
        usize::try_from(self.order.log_limit.saturating_sub(self.log.end().log + frame::HEADER as u64))
            .unwrap_or(usize::MAX)
    }

    fn full(&self) -> String {
        format!("its log reached the limit of {} bytes; raise limits.run_log", self.order.log_limit)
    }

    /// A run can't go on without its record.
    fn unrecorded(&mut self, error: &io::Error) {
        self.ending = Some(Ending::OutputLimit(format!("its log could not be written: {error}")));
    }

    fn serve(&mut self, peer: usize, tree: &mut Tree) {
        let Some((command, data)) = self.peers[peer].receive(&mut self.scratch) else { return };
        let refusal = match command {
            Command::Watch => return self.peers[peer].watching = true,
            Command::Cancel => {
                // Once the command has exited, the run has its outcome.
                if !tree.is_ending() {
                    self.ending.get_or_insert(Ending::Cancelled);
                }
                None
            }
            Command::Input { id, .. } if self.input.has_seen(&id) => None,
            _ if tree.is_ending() || self.ending.is_some() => Some(Response::Refused("it is ending".into())),
            Command::Input { id, eof } => self.take_input(&id, eof, &data).err(),
            Command::Pause | Command::Resume => {
                self.set_paused(command == Command::Pause, tree);
                None
            }
        };
        let response = refusal.unwrap_or_else(|| Response::Status(Box::new(self.status())));
        self.peers[peer].send(&response);
    }

    /// Input is logged before the command can see it, so a daemon that comes back knows all that was sent.
    fn take_input(&mut self, id: &str, eof: bool, data: &[u8]) -> Result<(), Response> {
        if !self.input.is_open() {
            return Err(Response::Refused("its stdin is closed; start a run with stdin to send it input".into()));
        }
        if self.input.is_full() {
            return Err(Response::Busy);
        }
        // Going on without this input would leave the command waiting, or with a gap in what it reads.
        if id.len() + data.len() + 2 > self.room() {
            self.ending = Some(Ending::OutputLimit(self.full()));
        } else if let Err(error) = self.log.input(id, eof, data) {
            self.unrecorded(&error);
        }
        if let Some(Ending::OutputLimit(cause)) = &self.ending {
            return Err(Response::Refused(cause.clone()));
        }
        self.input.accept(id, data, eof);
        Ok(())
    }

    fn set_paused(&mut self, paused: bool, tree: &mut Tree) {
        if paused {
            tree.pause();
            // What was written before the pause belongs before it in the log.
            self.drain_rest();
        } else {
            tree.resume();
        }
        // A repeat signals again, for a process that stopped or went on by itself, but is no change of state.
        if paused == self.meter.is_paused() {
            return;
        }
        self.meter.set_paused(paused);
        self.revision += 1;
        if let Err(error) = self.log.paused(paused) {
            self.unrecorded(&error);
        }
    }

    /// Empties the pipes once no process of the tree can write. The bound is for a pipe that was handed to a stranger.
    fn drain_rest(&mut self) {
        for stream in [Stream::Stdout, Stream::Stderr] {
            (0..256).take_while(|_| self.drain(stream)).count();
        }
    }

    fn finish(mut self, exit: Option<Exit>) -> io::Result<()> {
        self.drain_rest();
        for (stream, mask) in [Stream::Stdout, Stream::Stderr].into_iter().zip(std::mem::take(&mut self.masks)) {
            self.record(stream, &mask.map(Mask::rest).unwrap_or_default());
        }
        self.meter.sample();
        // Viewers get the last output while the log is being synced.
        self.publish();
        let failed = self.order.relay && exit != Some(Exit::Code(0));
        let by_itself =
            if failed { Ending::Relay(String::from_utf8_lossy(&self.reason).trim().into()) } else { Ending::Exited };
        let outcome = self.log.outcome(self.ending.take().unwrap_or(by_itself), exit, self.meter.usage);
        // If the record can't be written, a daemon that is watching still learns the outcome.
        let written = self.log.finish(&outcome);
        let last = Response::Status(Box::new(Status { outcome: Some(outcome), ..self.status() }));
        self.peers.iter_mut().for_each(|peer| peer.send(&last));
        written.and(std::fs::remove_file("socket"))
    }
}
