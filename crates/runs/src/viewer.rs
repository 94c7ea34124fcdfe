//! Reads a run's log from any point, live or not. A viewer holds one window of the log, however far behind it is.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use towline_keeper::run::{Entry, Log, Position, Stream};

use crate::live::shutting_down;
use crate::{Error, Handle, Run, Runs};

/// This near the end of a live log, the bytes were just written, so reading them can't wait for a disk.
const FRESH: u64 = 4 << 20;

/// Where a viewer starts.
#[derive(Debug, Clone, Copy)]
pub enum From<'a> {
    Start,
    /// After the piece that had this cursor.
    Cursor(&'a str),
    /// At this byte of a stream. The other stream's output is left out.
    Offset(Stream, u64),
}

#[derive(Debug)]
pub enum Piece {
    Started {
        pid: u32,
    },
    Output(Stream, Vec<u8>),
    /// Only for a viewer inside this crate that asks for it.
    Input(Vec<u8>),
    Paused,
    Resumed,
    /// Comes after all output, once the end is committed.
    Ended(Box<Run>),
}

pub struct Viewer {
    handle: Handle,
    log: Option<Arc<Log>>,
    /// After the last piece that was yielded, and after the last entry that was read.
    position: Position,
    read: Position,
    ready: VecDeque<(Entry, Position)>,
    only: Option<(Stream, u64)>,
    /// Where a viewer that doesn't follow stops.
    stop: Option<u64>,
    over: bool,
    with_input: bool,
}

impl Handle {
    /// With `follow`, the viewer waits for more until the run ends. Without, it ends with what there is now.
    pub async fn view(&self, from: From<'_>, follow: bool) -> Result<Viewer, Error> {
        let mut view = self.view.clone();
        let end = view.wait_for(|view| view.heard).await.map_err(|_| shutting_down())?.log_end;
        let (handle, start) = (self.clone(), Position::START);
        // A client may have had more from the owner than the copy holds.
        let known = if self.run().unreachable { u64::MAX } else { end };
        let mut viewer = Viewer {
            handle,
            log: None,
            position: start,
            read: start,
            ready: [].into(),
            only: None,
            stop: (!follow).then_some(end),
            over: false,
            with_input: false,
        };
        viewer.read = match from {
            From::Start => start,
            From::Cursor(cursor) => {
                parse(cursor).filter(|at| (start.log..=known).contains(&at.log)).ok_or_else(bad_cursor)?
            }
            From::Offset(stream, offset) => {
                viewer.only = Some((stream, offset));
                if end > start.log { self.seek(stream, offset).await? } else { start }
            }
        };
        viewer.position = viewer.read;
        // Damage, and a cursor that points into a record, are found before any answer has begun.
        let blames_cursor = matches!(from, From::Cursor(_)) && self.elsewhere().is_none();
        viewer.fill(end).await.map_err(|error| if blames_cursor { bad_cursor() } else { error })?;
        Ok(viewer)
    }
}

impl Handle {
    /// With the node that owns it, if its log is not on this one.
    fn elsewhere(&self) -> Option<(Arc<Runs>, Run)> {
        let runs = self.runs.upgrade().filter(|runs| runs.store.is_shared())?;
        let run = self.run();
        (run.node != runs.node.id || !self.folder.0.exists()).then_some((runs, run))
    }

    pub(crate) async fn seek(&self, stream: Stream, offset: u64) -> Result<Position, Error> {
        match self.elsewhere() {
            Some((runs, run)) if run.node != runs.node.id => Ok(runs.seek_at(&run.node, &run.id, stream, offset).await),
            Some(_) => Ok(Position::START),
            None => self.folder.log().and_then(|log| log.seek(stream, offset)).map_err(unreadable),
        }
    }

    /// Whole records of its log from the byte `from`, which is before `end`.
    pub(crate) async fn records(&self, from: u64, end: u64) -> Result<Vec<u8>, Error> {
        if let Some((runs, run)) = self.elsewhere() {
            return runs.records_at(&run.node, &run.id, from, end).await;
        }
        let folder = self.folder.clone();
        let reading = tokio::task::spawn_blocking(move || folder.log()?.records(from, end)).await;
        reading.unwrap_or_else(|error| Err(error.into())).map_err(unreadable)
    }
}

impl Viewer {
    pub(crate) fn with_input(self) -> Self {
        Self { with_input: true, ..self }
    }

    /// Whether `next` would return without waiting for the run.
    pub(crate) fn has_more(&self) -> bool {
        let view = self.handle.view.borrow();
        view.run.state.is_final() || self.position.log < view.log_end
    }

    /// `None` at the end. Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Piece>, Error> {
        loop {
            while let Some((entry, after)) = self.ready.pop_front() {
                self.position = after;
                if let Some(piece) = self.piece(entry) {
                    return Ok(Some(piece));
                }
            }
            let (end, ended) = {
                let view = self.handle.view.borrow_and_update();
                let end = self.stop.unwrap_or(view.log_end);
                (end, (view.run.state.is_final() && end >= view.log_end).then(|| Box::new(view.run.clone())))
            };
            if self.read.log < end {
                match self.fill(end).await {
                    // Its owner has gone before all was copied, and either returns or is retired.
                    Err(Error::Unavailable(_))
                        if self.stop.is_none() && ended.is_none() && self.handle.elsewhere().is_some() =>
                    {
                        tokio::time::sleep(crate::copies::PACE).await;
                    }
                    filled => filled?,
                }
            } else if ended.is_some() || self.stop.is_some() {
                return Ok(ended.filter(|_| !std::mem::replace(&mut self.over, true)).map(Piece::Ended));
            } else {
                self.handle.view.changed().await.map_err(|_| shutting_down())?;
            }
        }
    }

    /// Opaque. A viewer that starts from it gets what follows the last piece of this one.
    pub fn cursor(&self) -> String {
        let Position { log, streams: [stdout, stderr] } = self.position;
        format!("{log:x}-{stdout:x}-{stderr:x}")
    }

    fn piece(&self, entry: Entry) -> Option<Piece> {
        match (entry, self.only) {
            (Entry::Output(stream, bytes), None) => Some(Piece::Output(stream, bytes)),
            (Entry::Output(stream, mut bytes), Some((wanted, offset))) if stream == wanted => {
                let kept = self.position.offset(stream).checked_sub(offset).filter(|kept| *kept > 0)?;
                bytes.drain(..bytes.len().saturating_sub(usize::try_from(kept).unwrap_or(usize::MAX)));
                Some(Piece::Output(stream, bytes))
            }
            (Entry::Input { data, .. }, _) if self.with_input => Some(Piece::Input(data)),
            (Entry::Started { pid }, _) => Some(Piece::Started { pid }),
            (Entry::Paused, _) => Some(Piece::Paused),
            (Entry::Resumed, _) => Some(Piece::Resumed),
            (Entry::Output(..) | Entry::Input { .. } | Entry::Ended(_), _) => None,
        }
    }

    fn log(&mut self) -> Result<Arc<Log>, Error> {
        let log = self.log.clone().map_or_else(|| self.handle.folder.log().map(Arc::new), Ok).map_err(unreadable)?;
        Ok(self.log.insert(log).clone())
    }

    async fn fill(&mut self, end: u64) -> Result<(), Error> {
        if self.read.log >= end {
            return Ok(());
        }
        if self.log.is_none() && self.handle.elsewhere().is_some() {
            let records = Box::pin(self.handle.records(self.read.log, end)).await?;
            let (entries, after) = Log::entries(&records, self.read).map_err(unreadable)?;
            if after == self.read {
                return Err(Error::Unavailable("the run's node has less of its log than it announced".into()));
            }
            (self.ready, self.read) = (entries.into(), after);
            return Ok(());
        }
        let (log, from) = (self.log()?, self.read);
        let read = if end - from.log <= FRESH && !self.handle.view.borrow().run.state.is_final() {
            tokio::task::coop::consume_budget().await;
            log.read(from, end)
        } else {
            tokio::task::spawn_blocking(move || log.read(from, end)).await.unwrap_or_else(|error| Err(error.into()))
        };
        let (entries, after) = read.map_err(unreadable)?;
        (self.ready, self.read) = (entries.into(), after);
        Ok(())
    }
}

fn parse(cursor: &str) -> Option<Position> {
    let numbers: Option<Vec<_>> = cursor.split('-').map(|number| u64::from_str_radix(number, 16).ok()).collect();
    let [log, stdout, stderr] = numbers?.try_into().ok()?;
    (stdout <= log && stderr <= log).then_some(Position { log, streams: [stdout, stderr] })
}

pub(crate) fn bad_cursor() -> Error {
    Error::Invalid("this cursor is not one of this run's; leave it out to start from the beginning".into())
}

pub(crate) fn unreadable(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound => Error::NotFound("the run's log has been removed".into()),
        _ => Error::Unavailable(format!("the run's log can't be read: {error}")),
    }
}
