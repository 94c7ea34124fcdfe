//! Carries a connection over the standard streams of a process, one message a line.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio::time::timeout;
use towline_keeper::{Guard, Pipes, Program};
use towline_wire::{Invalid, Line, Lines, Message, Payload, RpcError};

use super::{Connection, Failure, Link, Stderr};
use crate::Limits;

const CHUNK: usize = 64 << 10;
/// The end of the output and the exit status come in either order; this is how long one waits for the other.
const SETTLE: Duration = Duration::from_millis(250);
/// How many lines of junk from one process reach the log as warnings.
const MAX_WARNINGS: u32 = 5;

/// Starts the process. The error says why it could not start.
pub(crate) async fn spawn(
    connection: Arc<Connection>,
    outgoing: mpsc::Receiver<String>,
    tree_prefix: &str,
    program: &Program,
    limits: &Limits,
    stderr: Arc<Stderr>,
) -> Result<Link, String> {
    let tree_id = format!("{tree_prefix}{}", connection.id);
    let (guard, pipes) = Guard::spawn(&tree_id, program, limits.grace).await?;
    let pid = guard.pid();
    let reader = StdoutReader { connection: connection.clone(), stderr, limit: limits.message, skipped_lines: 0 };
    let task = tokio::spawn(run(guard, pipes, outgoing, reader, program.failure_hint()));
    Ok(Link { connection, pid: Some(pid), task })
}

/// Moves messages until the process or the connection ends, and then stops the process. `hint` follows the exit status
/// of a process that never got through its handshake.
async fn run(mut guard: Guard, pipes: Pipes, outgoing: mpsc::Receiver<String>, reader: StdoutReader, hint: &str) {
    let connection = reader.connection.clone();
    // These are tasks so that a message wakes only the one that it concerns.
    let mut draining = tokio::spawn(drain(pipes.stderr, reader.stderr.clone()));
    let mut reading = tokio::spawn(reader.read(pipes.stdout));
    let mut writing = tokio::spawn(write(pipes.stdin, outgoing));
    let exit = tokio::select! {
        _ = connection.closed() => None,
        exit = guard.exited() => Some(Ok(exit)),
        _ = &mut reading => Some(timeout(SETTLE, guard.exited()).await.map_err(|_| "closed its output")),
        _ = &mut writing => Some(timeout(SETTLE, guard.exited()).await.map_err(|_| "closed its input")),
    };
    if let Some(exit) = exit {
        // A reply that came just before the exit still counts, and the last words on stderr explain it.
        let rest = async {
            for task in [&mut reading, &mut draining] {
                if !task.is_finished() {
                    let _ = task.await;
                }
            }
        };
        let _ = timeout(SETTLE, rest).await;
        let what = match exit {
            Ok(Some(exit)) if connection.has_started() => exit.to_string(),
            Ok(Some(exit)) => format!("{exit}{hint}"),
            Ok(None) => "lost its keeper".into(),
            Err(what) => what.into(),
        };
        connection.close(Failure::new(what));
    }
    // The end of its input is the polite way to stop a server. Its output is read until it is gone.
    writing.abort();
    if let Err(error) = guard.stop().await {
        tracing::error!(server = &*connection.server, %error, "could not wait for a server's keeper");
    }
    reading.abort();
    draining.abort();
}

/// Enlarges a pipe's buffer, so that a large message passes in fewer system calls. Pipe memory is rationed for each
/// user, so only a pipe that needs it grows, and one that can't is merely slower.
fn widen(pipe: impl AsFd) {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, 1 << 20);
}

async fn write(mut stdin: pipe::Sender, mut outgoing: mpsc::Receiver<String>) -> io::Result<()> {
    let mut widened = false;
    while let Some(mut batch) = outgoing.recv().await {
        batch.push('\n');
        // Messages that are already waiting share one system call.
        while batch.len() < CHUNK
            && let Ok(line) = outgoing.try_recv()
        {
            batch.push_str(&line);
            batch.push('\n');
        }
        if batch.len() > CHUNK && !widened {
            widen(&stdin);
            widened = true;
        }
        stdin.write_all(batch.as_bytes()).await?;
    }
    Ok(())
}

async fn drain(mut pipe: pipe::Receiver, stderr: Arc<Stderr>) -> io::Result<()> {
    let mut chunk = Vec::with_capacity(CHUNK);
    while pipe.read_buf(&mut chunk).await? > 0 {
        stderr.record(&chunk);
        chunk.clear();
        tokio::task::yield_now().await;
    }
    Ok(())
}

struct StdoutReader {
    connection: Arc<Connection>,
    stderr: Arc<Stderr>,
    limit: usize,
    skipped_lines: u32,
}

impl StdoutReader {
    async fn read(mut self, mut stdout: pipe::Receiver) -> io::Result<()> {
        let mut lines = Lines::new(self.limit);
        let mut chunk = Vec::with_capacity(CHUNK);
        let mut widened = false;
        while stdout.read_buf(&mut chunk).await? > 0 {
            let mut rest = chunk.as_slice();
            let mut delivered = false;
            while let Some(line) = lines.next(&mut rest) {
                self.receive_line(line);
                delivered = true;
            }
            if chunk.len() == CHUNK {
                if !widened {
                    widen(&stdout);
                    widened = true;
                }
                // In a flood, the calls get to empty their mailboxes before more arrives.
                if delivered {
                    tokio::task::yield_now().await;
                }
            }
            chunk.clear();
        }
        if let Some(line) = lines.finish() {
            self.receive_line(line);
        }
        Ok(())
    }

    fn receive_line(&mut self, line: Line) {
        match line {
            Line::TooLong(outline) => {
                let what = format!("a message from the server \"{}\"", self.connection.server);
                let error = RpcError::internal(Line::too_long(&what, self.limit).message);
                self.skip(&outline, error);
            }
            Line::Whole(bytes) => match Payload::parse(bytes) {
                Ok(Payload::One(message)) => self.receive(Ok(message)),
                Ok(Payload::Batch(messages)) => {
                    for message in messages {
                        self.receive(message);
                    }
                }
                Err(invalid) => self.receive(Err(invalid)),
            },
        }
    }

    fn receive(&mut self, message: Result<Message, Invalid>) {
        match message {
            Ok(message) => self.connection.receive(message, None),
            Err(invalid) => {
                let error = self.connection.error(&format!("sent an invalid message: {invalid}"));
                self.skip(&invalid.text, error);
            }
        }
    }

    /// Logs a line that can't be passed on, and skips it.
    fn skip(&mut self, line: &[u8], error: RpcError) {
        self.skipped_lines = self.skipped_lines.saturating_add(1);
        if self.skipped_lines <= MAX_WARNINGS {
            // A broken message may hold a caller's data, so only other lines are shown.
            let line = if line.starts_with(b"{") { String::new() } else { self.stderr.redact(line) };
            let server = &*self.connection.server;
            tracing::warn!(server, %error, line = format!("{line:.200}"), "skipped a line of a server's output");
        }
        self.connection.skip(line, error);
    }
}
