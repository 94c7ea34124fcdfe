//! The keeper's side of a run: one loop that drains the output into the log, feeds the input, obeys the daemon and
//! holds the limits. It ends when no process of the tree is left, and then writes the last record.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags};

use super::input::Input;
use super::log::{Writer, input_length};
use super::meter::Meter;
use super::output::Output;
use super::peers::Peer;
use super::{Command, Ending, Order, Response, SOCKET_FILE, Status, Stream, frame};
use crate::Exit;
use crate::streams::{self, ProgramEnds};
use crate::tree::{self, Tree};

/// How many bytes of a relay's explanation are kept.
const MAX_RELAY_ERROR: usize = 2000;
/// How many connections are served at once. More wait to be accepted.
const MAX_PEERS: usize = 64;
/// How many reads may empty a pipe. The bound is for a pipe that was handed to a stranger, who may go on writing.
const MAX_FINAL_READS: usize = 256;

const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];

/// Runs this process as the keeper of a run. Its stdin is its first connection, and its stdout is the run's folder, open
/// and locked.
pub(crate) fn keep() -> io::Result<()> {
    rustix::process::fchdir(io::stdout())?;
    let mut daemon = Peer::new(UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?));
    let Some(order) = wait_for_order(&mut daemon) else {
        // The run was never recorded, so nobody else knows of its folder.
        return std::fs::remove_dir(std::env::current_dir()?);
    };
    daemon.socket.set_nonblocking(true)?;
    daemon.watching = true;

    let (mut keeper, program_ends) = match Keeper::prepare(order) {
        Ok(prepared) => prepared,
        Err(error) => {
            daemon.send(&Response::Refused(format!("its log could not be created: {error}")));
            return Err(error);
        }
    };
    keeper.peers.push(daemon);

    let exit = match keeper.start(program_ends) {
        Ok(mut tree) => {
            keeper.supervise(&mut tree)?;
            tree.exit()
        }
        Err(cause) => {
            keeper.ending = Some(Ending::Spawn(cause));
            None
        }
    };
    keeper.finish(exit)
}

/// Returns `None` if the daemon hangs up first.
fn wait_for_order(daemon: &mut Peer) -> Option<Order> {
    while !daemon.closed {
        if let Some((order, _)) = daemon.receive() {
            return Some(order);
        }
    }
    None
}

/// Something that can wake the keeper. Those that are ready together are handled in this order.
#[derive(Clone, Copy)]
enum Source {
    Output(Stream),
    Input,
    Tree,
    Peer(usize),
    Listener,
}

struct Keeper {
    order: Order,
    log: Writer,
    listener: UnixListener,
    peers: Vec<Peer>,
    stdout: Output,
    stderr: Output,
    input: Input,
    meter: Meter,
    pid: Option<u32>,
    revision: u64,
    /// This says why the tree is being ended, unless the command ended by itself.
    ending: Option<Ending>,
    /// A relay's stderr goes here, and not into the log.
    relay_error: Vec<u8>,
}

impl Keeper {
    fn prepare(order: Order) -> io::Result<(Self, ProgramEnds)> {
        // The name is relative, because the folder's path may be longer than a socket's can be.
        let listener = UnixListener::bind(SOCKET_FILE)?;
        let (own_ends, program_ends) = streams::open()?;
        for fd in [listener.as_fd(), own_ends.stdin.as_fd(), own_ends.stdout.as_fd(), own_ends.stderr.as_fd()] {
            rustix::io::ioctl_fionbio(fd, true)?;
        }
        let keeper = Self {
            log: Writer::create()?,
            listener,
            peers: Vec::new(),
            stdout: Output::new(own_ends.stdout, &order.secret),
            stderr: Output::new(own_ends.stderr, &order.secret),
            input: Input::new(own_ends.stdin),
            meter: Meter::new(&order),
            pid: None,
            revision: 0,
            ending: None,
            relay_error: Vec::new(),
            order,
        };
        Ok((keeper, program_ends))
    }

    /// Starts the command, with the input that is there from the start. The error is a sentence for a person.
    fn start(&mut self, program_ends: ProgramEnds) -> Result<Tree, String> {
        let first_input = self.order.stdin.take();
        let eof = !self.order.stdin_open;
        if let Some(text) = &first_input {
            self.log
                .input("", eof, text.as_bytes())
                .map_err(|error| format!("its input could not be recorded: {error}"))?;
        }
        let tree = Tree::spawn(&self.order.program, &self.order.id, program_ends, self.order.grace)?;
        self.input.accept("", first_input.unwrap_or_default().as_bytes(), eof);
        self.pid = Some(tree.pid());
        if let Err(error) = self.log.started(tree.pid()) {
            self.end_for_log_error(&error);
        }
        Ok(tree)
    }

    fn status(&self) -> Status {
        Status {
            pid: self.pid,
            paused: self.meter.is_paused(),
            revision: self.revision,
            end: self.log.end(),
            usage: self.meter.usage,
            outcome: None,
        }
    }

    /// Tells the watchers of any change, and forgets the peers that have gone.
    fn publish(&mut self) {
        let status = self.status();
        for peer in &mut self.peers {
            peer.update(&status);
        }
        self.peers.retain(|peer| !peer.closed);
    }

    /// Serves the tree until no process of it is left.
    fn supervise(&mut self, tree: &mut Tree) -> io::Result<()> {
        loop {
            let limit_at = self.enforce_limits(tree);
            if self.meter.next_sample() <= Instant::now() {
                self.meter.sample();
            }
            self.publish();

            for source in self.wait(tree, limit_at)? {
                match source {
                    Source::Output(stream) => {
                        self.drain(stream);
                    }
                    Source::Input => self.input.feed(),
                    Source::Tree => {
                        if tree.terminated() && !tree.is_ending() {
                            self.end_for(Ending::Terminated);
                        }
                        if !tree.tend()? {
                            return Ok(());
                        }
                    }
                    Source::Peer(index) => self.serve(index, tree),
                    Source::Listener => self.accept()?,
                }
            }
        }
    }

    /// Ends the tree if there is a reason to. Otherwise returns when the next time limit runs out.
    fn enforce_limits(&mut self, tree: &mut Tree) -> Option<Instant> {
        if tree.is_ending() {
            return None;
        }
        let mut limit_at = None;
        if let Some(limit) = self.meter.next_limit() {
            if limit.at <= Instant::now() {
                self.end_for(limit.ending);
            } else {
                limit_at = Some(limit.at);
            }
        }
        if self.ending.is_some() {
            tree.end();
            return None;
        }
        limit_at
    }

    /// Waits until something is ready or a deadline passes, and returns all that has work.
    fn wait(&self, tree: &Tree, limit_at: Option<Instant>) -> io::Result<Vec<Source>> {
        let sources = self.sources(tree);
        let mut fds = Vec::new();
        for (source, fd) in &sources {
            let flags = if matches!(source, Source::Input) { PollFlags::OUT } else { PollFlags::IN };
            fds.push(PollFd::new(fd, flags));
        }
        tree::wait(&mut fds, &[tree.deadline(), limit_at, Some(self.meter.next_sample())])?;

        let mut ready = Vec::new();
        for ((source, _), fd) in sources.iter().zip(&fds) {
            let is_due = matches!(source, Source::Tree) && tree::is_due(tree.deadline());
            if is_due || !fd.revents().is_empty() {
                ready.push(*source);
            }
        }
        Ok(ready)
    }

    /// Lists what to wait for, each with its descriptor.
    fn sources<'a>(&'a self, tree: &'a Tree) -> Vec<(Source, BorrowedFd<'a>)> {
        let mut sources = Vec::new();
        if let Some(pipe) = self.stdout.pipe() {
            sources.push((Source::Output(Stream::Stdout), pipe));
        }
        if let Some(pipe) = self.stderr.pipe() {
            sources.push((Source::Output(Stream::Stderr), pipe));
        }
        if let Some(pipe) = self.input.pending() {
            sources.push((Source::Input, pipe.as_fd()));
        }
        sources.push((Source::Tree, tree.signal_pipe()));
        for (index, peer) in self.peers.iter().enumerate() {
            sources.push((Source::Peer(index), peer.socket.as_fd()));
        }
        if self.peers.len() < MAX_PEERS {
            sources.push((Source::Listener, self.listener.as_fd()));
        }
        sources
    }

    fn accept(&mut self) -> io::Result<()> {
        // A connection that fails here is tried again by its daemon.
        if let Ok((socket, _)) = self.listener.accept() {
            socket.set_nonblocking(true)?;
            self.peers.push(Peer::new(socket));
        }
        Ok(())
    }

    fn output(&mut self, stream: Stream) -> &mut Output {
        match stream {
            Stream::Stdout => &mut self.stdout,
            Stream::Stderr => &mut self.stderr,
        }
    }

    /// Moves one read of a stream into the log. Returns false when there was nothing to read.
    fn drain(&mut self, stream: Stream) -> bool {
        let Some(bytes) = self.output(stream).read() else { return false };
        self.meter.saw_output();
        self.record(stream, &bytes);
        true
    }

    /// Empties the pipes once no process of the tree can write.
    fn drain_rest(&mut self) {
        for stream in STREAMS {
            for _ in 0..MAX_FINAL_READS {
                if !self.drain(stream) {
                    break;
                }
            }
        }
    }

    /// Logs as much of `bytes` as fits, and ends the run if that is not all.
    fn record(&mut self, stream: Stream, bytes: &[u8]) {
        if self.order.relay && stream == Stream::Stderr {
            let room = MAX_RELAY_ERROR - self.relay_error.len();
            self.relay_error.extend(bytes.iter().take(room));
            return;
        }
        if matches!(self.ending, Some(Ending::OutputLimit(_))) {
            return;
        }
        let kept = &bytes[..bytes.len().min(self.log_room())];
        if !kept.is_empty()
            && let Err(error) = self.log.output(stream, kept)
        {
            self.end_for_log_error(&error);
        } else if kept.len() < bytes.len() {
            self.end_for_full_log();
        }
    }

    /// Returns how many more bytes of payload the log may take.
    fn log_room(&self) -> usize {
        let used = self.log.end().log + frame::HEADER as u64;
        let room = self.order.log_limit.saturating_sub(used);
        usize::try_from(room).unwrap_or(usize::MAX)
    }

    /// Notes a reason to end the run, unless it has one already.
    fn end_for(&mut self, ending: Ending) {
        if self.ending.is_none() {
            self.ending = Some(ending);
        }
    }

    /// This takes the place of any earlier reason, since the reader must learn that the log is incomplete.
    fn end_for_full_log(&mut self) {
        let cause = format!("its log reached the limit of {} bytes; raise limits.run_log", self.order.log_limit);
        self.ending = Some(Ending::OutputLimit(cause));
    }

    /// A run can't go on without its record. This too takes the place of any earlier reason.
    fn end_for_log_error(&mut self, error: &io::Error) {
        self.ending = Some(Ending::OutputLimit(format!("its log could not be written: {error}")));
    }

    /// Reads from a peer, and answers its command once that is complete.
    fn serve(&mut self, peer: usize, tree: &mut Tree) {
        let Some((command, data)) = self.peers[peer].receive() else { return };
        let is_ending = tree.is_ending() || self.ending.is_some();
        let obeyed = match command {
            Command::Watch => {
                self.peers[peer].watching = true;
                return;
            }
            Command::Cancel => {
                // Once the command has exited, the run has its outcome.
                if !tree.is_ending() {
                    self.end_for(Ending::Cancelled);
                }
                Ok(())
            }
            Command::Input { id, .. } if self.input.has_seen(&id) => Ok(()),
            _ if is_ending => Err(Response::Refused("it is ending".into())),
            Command::Input { id, eof } => self.take_input(&id, eof, &data),
            Command::Pause => {
                tree.pause();
                // What was written before the pause belongs before it in the log.
                self.drain_rest();
                self.set_paused(true);
                Ok(())
            }
            Command::Resume => {
                tree.resume();
                self.set_paused(false);
                Ok(())
            }
        };
        let response = match obeyed {
            Ok(()) => Response::Status(Box::new(self.status())),
            Err(refusal) => refusal,
        };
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
        if input_length(id, data) > self.log_room() {
            self.end_for_full_log();
        } else if let Err(error) = self.log.input(id, eof, data) {
            self.end_for_log_error(&error);
        }
        if let Some(Ending::OutputLimit(cause)) = &self.ending {
            return Err(Response::Refused(cause.clone()));
        }
        self.input.accept(id, data, eof);
        Ok(())
    }

    fn set_paused(&mut self, paused: bool) {
        // A repeat signals again, for a process that stopped or went on by itself, but is no change of state.
        if paused == self.meter.is_paused() {
            return;
        }
        if paused {
            self.meter.pause();
        } else {
            self.meter.resume();
        }
        self.revision += 1;
        if let Err(error) = self.log.paused(paused) {
            self.end_for_log_error(&error);
        }
    }

    /// Logs the last of the output and how the run ended, and tells every peer.
    fn finish(mut self, exit: Option<Exit>) -> io::Result<()> {
        self.drain_rest();
        for stream in STREAMS {
            let held_back = self.output(stream).finish();
            self.record(stream, &held_back);
        }
        self.meter.sample();
        // Viewers get the last output while the log is being synced.
        self.publish();

        let ending = match self.ending.take() {
            Some(ending) => ending,
            None if self.order.relay && exit != Some(Exit::Code(0)) => {
                Ending::Relay(String::from_utf8_lossy(&self.relay_error).trim().into())
            }
            None => Ending::Exited,
        };
        let outcome = self.log.outcome(ending, exit, self.meter.usage);
        // If the record can't be written, a daemon that is watching still learns the outcome.
        let written = self.log.finish(&outcome);
        let last = Response::Status(Box::new(Status { outcome: Some(outcome), ..self.status() }));
        for peer in &mut self.peers {
            peer.send(&last);
        }
        let removed = std::fs::remove_file(SOCKET_FILE);
        written.and(removed)
    }
}
