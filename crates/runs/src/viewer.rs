//! Reads a run's log from any point, live or not. A viewer holds one window of the log, however far behind it is.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use towline_base::Error;
use towline_keeper::run::{Log, LogEntry, Position, Stream};

use crate::live::shutting_down;
use crate::{Handle, Run, Runs};

/// This near the end of a live log, the bytes were just written, so reading them can't wait for a disk. They are read
/// in place, which saves live output a trip to another thread.
const FRESH: u64 = 4 << 20;

/// Where a viewer starts.
#[derive(Debug, Clone, Copy)]
pub enum ViewStart<'a> {
    Start,
    /// It starts after the piece that had this cursor.
    Cursor(&'a str),
    /// It starts at this byte of a stream. The other stream's output is left out.
    Offset(Stream, u64),
}

#[derive(Debug)]
pub enum Piece {
    Started {
        pid: u32,
    },
    Output(Stream, Vec<u8>),
    /// A viewer gets this only after [`Viewer::with_input`].
    Input(Vec<u8>),
    Paused,
    Resumed,
    /// This comes after all output, once the end is committed.
    Ended(Box<Run>),
}

pub struct Viewer {
    handle: Handle,
    log: Option<Arc<Log>>,
    /// This is the position after the last piece that was yielded.
    position: Position,
    /// This is the position after the last entry that was read into `ready`.
    read: Position,
    ready: VecDeque<(LogEntry, Position)>,
    /// If this is set, the only output that is yielded is that of this stream, from this byte on.
    only: Option<(Stream, u64)>,
    /// A viewer that doesn't follow stops at this byte of the log.
    stop: Option<u64>,
    has_yielded_end: bool,
    with_input: bool,
}

/// A run whose log is not on this node.
struct LogElsewhere {
    runs: Arc<Runs>,
    run: Run,
}

impl Handle {
    /// With `follow`, the viewer waits for more until the run ends. Without, it ends with what there is now.
    pub async fn view(&self, from: ViewStart<'_>, follow: bool) -> Result<Viewer, Error> {
        let mut view = self.view.clone();
        let end = view.wait_for(|view| view.heard).await.map_err(|_| shutting_down())?.log_end;
        let start = self.start_position(from, end).await?;
        let only = match from {
            ViewStart::Offset(stream, offset) => Some((stream, offset)),
            ViewStart::Start | ViewStart::Cursor(_) => None,
        };
        let mut viewer = Viewer {
            handle: self.clone(),
            log: None,
            position: start,
            read: start,
            ready: VecDeque::new(),
            only,
            stop: if follow { None } else { Some(end) },
            has_yielded_end: false,
            with_input: false,
        };
        // Damage, and a cursor that points into a record, are found before any answer has begun.
        let blames_cursor = matches!(from, ViewStart::Cursor(_)) && self.log_elsewhere().is_none();
        match viewer.fill(end).await {
            Ok(()) => Ok(viewer),
            Err(_) if blames_cursor => Err(bad_cursor()),
            Err(error) => Err(error),
        }
    }

    /// `end` is where the log ends now.
    async fn start_position(&self, from: ViewStart<'_>, end: u64) -> Result<Position, Error> {
        match from {
            ViewStart::Start => Ok(Position::START),
            ViewStart::Cursor(cursor) => {
                let position = parse_cursor(cursor).ok_or_else(bad_cursor)?;
                // A client may have had more from the owner than the copy holds.
                let is_past_end = position.log > end && !self.run().unreachable;
                if position.log < Position::START.log || is_past_end {
                    return Err(bad_cursor());
                }
                Ok(position)
            }
            ViewStart::Offset(..) if end <= Position::START.log => Ok(Position::START),
            ViewStart::Offset(stream, offset) => self.seek(stream, offset).await,
        }
    }

    fn log_elsewhere(&self) -> Option<LogElsewhere> {
        let runs = self.runs.upgrade()?;
        if !runs.store.is_shared() {
            return None;
        }
        let run = self.run();
        if run.node == runs.node.id && self.folder.0.exists() {
            return None;
        }
        Some(LogElsewhere { runs, run })
    }

    /// Returns a position at or before this byte of a stream.
    pub(crate) async fn seek(&self, stream: Stream, offset: u64) -> Result<Position, Error> {
        let Some(LogElsewhere { runs, run }) = self.log_elsewhere() else {
            let log = self.folder.log().map_err(unreadable)?;
            return log.seek(stream, offset).map_err(unreadable);
        };
        // This node has inherited the run, and has only the copy in the database.
        if run.node == runs.node.id {
            return Ok(Position::START);
        }
        Ok(runs.seek_at(&run.node, &run.id, stream, offset).await)
    }

    /// Returns whole records of its log from the byte `from`, which is before `end`.
    pub(crate) async fn records(&self, from: u64, end: u64) -> Result<Vec<u8>, Error> {
        if let Some(LogElsewhere { runs, run }) = self.log_elsewhere() {
            return runs.records_at(&run.node, &run.id, from, end).await;
        }
        let folder = self.folder.clone();
        blocking_io(move || folder.log()?.records(from, end)).await
    }
}

impl Viewer {
    /// Has it yield the run's input too.
    pub fn with_input(self) -> Self {
        Self { with_input: true, ..self }
    }

    /// Whether `next` would return without waiting for the run.
    pub fn has_more(&self) -> bool {
        let view = self.handle.view.borrow();
        view.run.state.is_final() || self.position.log < view.log_end
    }

    /// Returns `None` at the end. This is safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Piece>, Error> {
        loop {
            while let Some((entry, after)) = self.ready.pop_front() {
                self.position = after;
                if let Some(piece) = self.piece(entry) {
                    return Ok(Some(piece));
                }
            }
            let end;
            let mut finished_run = None;
            {
                let view = self.handle.view.borrow_and_update();
                end = self.stop.unwrap_or(view.log_end);
                if view.run.state.is_final() && end >= view.log_end {
                    finished_run = Some(Box::new(view.run.clone()));
                }
            }
            let expects_more = self.stop.is_none() && finished_run.is_none();

            if self.read.log < end {
                match self.fill(end).await {
                    Ok(()) => {}
                    // Its owner has gone before all was copied, and either returns or is retired.
                    Err(Error::Unavailable(_)) if expects_more && self.handle.log_elsewhere().is_some() => {
                        tokio::time::sleep(crate::copies::PACE).await;
                    }
                    Err(error) => return Err(error),
                }
            } else if expects_more {
                self.handle.view.changed().await.map_err(|_| shutting_down())?;
            } else if !self.has_yielded_end
                && let Some(run) = finished_run
            {
                self.has_yielded_end = true;
                return Ok(Some(Piece::Ended(run)));
            } else {
                return Ok(None);
            }
        }
    }

    /// Returns an opaque cursor. A viewer that starts from it gets what follows the last piece of this one.
    pub fn cursor(&self) -> String {
        let Position { log, streams: [stdout, stderr] } = self.position;
        format!("{log:x}-{stdout:x}-{stderr:x}")
    }

    /// Returns what is to be yielded of the entry that ends at `position`.
    fn piece(&self, entry: LogEntry) -> Option<Piece> {
        match entry {
            LogEntry::Output(stream, bytes) => self.output(stream, bytes),
            LogEntry::Input { data, .. } if self.with_input => Some(Piece::Input(data)),
            LogEntry::Started { pid } => Some(Piece::Started { pid }),
            LogEntry::Paused => Some(Piece::Paused),
            LogEntry::Resumed => Some(Piece::Resumed),
            LogEntry::Input { .. } | LogEntry::Ended(_) => None,
        }
    }

    fn output(&self, stream: Stream, mut bytes: Vec<u8>) -> Option<Piece> {
        if let Some((wanted, offset)) = self.only {
            let bytes_end = self.position.offset(stream);
            if stream != wanted || bytes_end <= offset {
                return None;
            }
            let kept = usize::try_from(bytes_end - offset).unwrap_or(usize::MAX);
            bytes.drain(..bytes.len().saturating_sub(kept));
        }
        Some(Piece::Output(stream, bytes))
    }

    fn open_log(&mut self) -> Result<Arc<Log>, Error> {
        if let Some(log) = &self.log {
            return Ok(log.clone());
        }
        let log = Arc::new(self.handle.folder.log().map_err(unreadable)?);
        self.log = Some(log.clone());
        Ok(log)
    }

    /// Reads the next window of the log into `ready`.
    async fn fill(&mut self, end: u64) -> Result<(), Error> {
        if self.read.log >= end {
            return Ok(());
        }
        let (entries, after) = if self.log.is_none() && self.handle.log_elsewhere().is_some() {
            // The box keeps a hop's large future out of every viewer of a local run.
            Box::pin(self.read_elsewhere(end)).await?
        } else {
            self.read_here(end).await?
        };
        self.ready = entries.into();
        self.read = after;
        Ok(())
    }

    async fn read_elsewhere(&self, end: u64) -> Result<Window, Error> {
        let records = self.handle.records(self.read.log, end).await?;
        let (entries, after) = Log::entries(&records, self.read).map_err(unreadable)?;
        if after == self.read {
            return Err(Error::Unavailable("the run's node has less of its log than it announced".into()));
        }
        Ok((entries, after))
    }

    async fn read_here(&mut self, end: u64) -> Result<Window, Error> {
        let log = self.open_log()?;
        let from = self.read;
        let is_fresh = end - from.log <= FRESH && !self.handle.view.borrow().run.state.is_final();
        if is_fresh {
            // A viewer of a run that writes all the time must still let other tasks run.
            tokio::task::coop::consume_budget().await;
            return log.read(from, end).map_err(unreadable);
        }
        blocking_io(move || log.read(from, end)).await
    }
}

/// Some entries of a log, each with the position after it, and the position after them all.
type Window = (Vec<(LogEntry, Position)>, Position);

fn parse_cursor(cursor: &str) -> Option<Position> {
    let parts: Vec<&str> = cursor.split('-').collect();
    let [log, stdout, stderr] = parts[..] else { return None };
    let log = u64::from_str_radix(log, 16).ok()?;
    let stdout = u64::from_str_radix(stdout, 16).ok()?;
    let stderr = u64::from_str_radix(stderr, 16).ok()?;
    if stdout > log || stderr > log {
        return None;
    }
    Some(Position { log, streams: [stdout, stderr] })
}

/// Works on a run's log on a thread that may block.
pub(crate) async fn blocking_io<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Error> {
    let outcome = tokio::task::spawn_blocking(work).await.map_err(|error| unreadable(error.into()))?;
    outcome.map_err(unreadable)
}

pub fn bad_cursor() -> Error {
    Error::Invalid("this cursor is not one of this run's; leave it out to start from the beginning".into())
}

fn unreadable(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound => Error::NotFound("the run's log has been removed".into()),
        _ => Error::Unavailable(format!("the run's log can't be read: {error}")),
    }
}
