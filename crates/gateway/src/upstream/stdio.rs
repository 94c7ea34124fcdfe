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
use towline_wire::{Line, Lines, Payload, RpcError};

use super::{Connection, Link, Stderr};
use crate::Limits;

const CHUNK: usize = 64 << 10;
/// The end of the output and the exit status come in either order; this is how long one waits for the other.
const SETTLE: Duration = Duration::from_millis(250);
/// How many lines of junk from one process reach the log as warnings.
const MAX_WARNINGS: u32 = 5;

/// The error says why it could not start.
pub(crate) async fn spawn(
    (connection, outgoing): (Arc<Connection>, mpsc::Receiver<String>),
    tree_prefix: &str,
    program: &Program,
    limits: &Limits,
    stderr: Arc<Stderr>,
) -> Result<Link, String> {
    let tree_id = format!("{tree_prefix}{}", connection.id);
    let (guard, pipes) = Guard::spawn(&tree_id, program, limits.grace).await?;
    let reader = Reader { connection: connection.clone(), stderr, limit: limits.message, junk: 0 };
    Ok(Link {
        connection,
        pid: Some(guard.pid()),
        task: tokio::spawn(carry(guard, pipes, outgoing, reader, program.failure_hint())),
    })
}

async fn carry(mut guard: Guard, pipes: Pipes, outgoing: mpsc::Receiver<String>, reader: Reader, hint: &str) {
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
            for task in [&mut reading, &mut draining].into_iter().filter(|task| !task.is_finished()) {
                task.await.ok();
            }
        };
        timeout(SETTLE, rest).await.ok();
        connection.close(&match exit {
            Ok(Some(exit)) if connection.has_started() => exit.to_string(),
            Ok(Some(exit)) => format!("{exit}{hint}"),
            Ok(None) => "lost its keeper".into(),
            Err(what) => what.into(),
        });
    }
    // The end of its input is the polite way to stop a server. Its output is read until it is gone.
    writing.abort();
    if let Err(error) = guard.stop().await {
        tracing::error!(server = &*connection.server, %error, "could not wait for a server's keeper");
    }
    reading.abort();
    draining.abort();
}

/// Lets a large message pass in fewer turns. Pipe memory is rationed for each user, so only a pipe that needs it
/// grows, and one that can't is merely slower.
fn widen(pipe: impl AsFd, widened: &mut bool) {
    #[cfg(target_os = "linux")]
    if !std::mem::replace(widened, true) {
        rustix::pipe::fcntl_setpipe_size(pipe, 1 << 20).ok();
    }
}

async fn write(mut stdin: pipe::Sender, mut outgoing: mpsc::Receiver<String>) -> io::Result<()> {
    let mut widened = false;
    while let Some(mut batch) = outgoing.recv().await {
        batch.push('\n');
        while let Some(line) = (batch.len() < CHUNK).then(|| outgoing.try_recv().ok()).flatten() {
            batch.push_str(&line);
            batch.push('\n');
        }
        if batch.len() > CHUNK {
            widen(&stdin, &mut widened);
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

struct Reader {
    connection: Arc<Connection>,
    stderr: Arc<Stderr>,
    limit: usize,
    junk: u32,
}

impl Reader {
    async fn read(mut self, mut stdout: pipe::Receiver) -> io::Result<()> {
        let (mut lines, mut chunk, mut widened) = (Lines::new(self.limit), Vec::with_capacity(CHUNK), false);
        while stdout.read_buf(&mut chunk).await? > 0 {
            let mut rest = chunk.as_slice();
            let mut delivered = false;
            while let Some(line) = lines.next(&mut rest) {
                self.line(line);
                delivered = true;
            }
            if chunk.len() == CHUNK {
                widen(&stdout, &mut widened);
                // In a flood, the calls get to empty their mailboxes before more arrives.
                if delivered {
                    tokio::task::yield_now().await;
                }
            }
            chunk.clear();
        }
        if let Some(line) = lines.finish() {
            self.line(line);
        }
        Ok(())
    }

    fn line(&mut self, line: Line) {
        let messages = match line {
            Line::TooLong(outline) => {
                let what = format!("a message from the server \"{}\"", self.connection.server);
                return self.skip(&outline, RpcError::internal(Line::too_long(&what, self.limit).message));
            }
            Line::Whole(bytes) => match Payload::parse(bytes) {
                Ok(Payload::One(message)) => return self.connection.receive(message, None),
                Ok(Payload::Batch(messages)) => messages,
                Err(invalid) => vec![Err(invalid)],
            },
        };
        for message in messages {
            match message {
                Ok(message) => self.connection.receive(message, None),
                Err(invalid) => {
                    self.skip(&invalid.text, self.connection.error(&format!("sent an invalid message: {invalid}")))
                }
            }
        }
    }

    /// Logs a line that can't be passed on, and skips it.
    fn skip(&mut self, line: &[u8], error: RpcError) {
        self.junk = self.junk.saturating_add(1);
        if self.junk <= MAX_WARNINGS {
            // A broken message may hold a caller's data, so only other lines are shown.
            let line = if line.starts_with(b"{") { String::new() } else { self.stderr.redact(line) };
            let server = &*self.connection.server;
            tracing::warn!(server, %error, line = format!("{line:.200}"), "skipped a line of a server's output");
        }
        self.connection.skip(line, error);
    }
}
