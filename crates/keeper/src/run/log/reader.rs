//! Reads a run's log, while it grows or after its keeper has gone.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{
    ENDED, Hashers, INDEX_FILE, INPUT, LOG_FILE, LogEntry, MAGIC, PAUSED, Position, RESUMED, STARTED, STDERR, STDOUT,
    Stream, VERSION, milliseconds,
};
use crate::run::frame::{self, Frame, damaged};
use crate::run::{Ending, Outcome};

/// How much is read at once, unless one record is longer.
const WINDOW: usize = 128 << 10;

/// A reader's end of a log. Its methods block.
pub struct Log {
    file: File,
    index_path: PathBuf,
}

impl Log {
    pub(crate) fn open(folder: &Path) -> io::Result<Self> {
        let file = File::open(folder.join(LOG_FILE))?;
        let mut header = [0; MAGIC.len() + 1];
        file.read_exact_at(&mut header, 0)?;
        let [magic @ .., version] = header;
        if magic != *MAGIC {
            return Err(damaged("the run's log does not start like one"));
        }
        if version != VERSION {
            let problem = format!(
                "the run's log has format {version}, and this version of Towline reads up to {VERSION}; upgrade Towline"
            );
            return Err(io::Error::new(ErrorKind::Unsupported, problem));
        }
        Ok(Self { file, index_path: folder.join(INDEX_FILE) })
    }

    /// Returns when the last record was written.
    pub fn written(&self) -> io::Result<SystemTime> {
        self.file.metadata()?.modified()
    }

    /// Returns a position shortly before `offset` of `stream`.
    pub fn seek(&self, stream: Stream, offset: u64) -> io::Result<Position> {
        let index = match fs::read(&self.index_path) {
            Ok(index) => index,
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            Err(error) => return Err(error),
        };
        let log_length = self.file.metadata()?.len();
        let (numbers, _) = index.as_chunks();
        let (positions, _) = numbers.as_chunks();

        let mut found = Position::START;
        for position in positions.iter().map(Position::from_index) {
            // The index is never synced, so after a power cut it can hold anything.
            if !position.is_plausible(log_length) || position.offset(stream) > offset {
                break;
            }
            found = position;
        }
        Ok(found)
    }

    /// Reads some of the entries from `from` up to the length `end`. Returns each with the position after it, and the
    /// position after all that was read. Damage is reported only when nothing sound comes before it.
    pub fn read(&self, from: Position, end: u64) -> io::Result<(Vec<(LogEntry, Position)>, Position)> {
        let window = self.window(from.log, end)?;
        Self::entries(&window, from)
    }

    /// Returns whole records from the byte `from` up to the length `end`: at least one, unless there is none.
    pub fn records(&self, from: u64, end: u64) -> io::Result<Vec<u8>> {
        let mut window = self.window(from, end)?;
        let (_, after) = Self::entries(&window, Position { log: 0, streams: [0; 2] })?;
        window.truncate(after.log as usize);
        Ok(window)
    }

    /// Returns some bytes that begin with a whole record, and may end inside one.
    fn window(&self, from: u64, end: u64) -> io::Result<Vec<u8>> {
        let available = usize::try_from(end.saturating_sub(from)).unwrap_or(usize::MAX);
        let mut window = vec![0; available.min(WINDOW)];
        self.file.read_exact_at(&mut window, from)?;
        let first_length = frame::length(&window)?;
        if window.len() < first_length && first_length <= available {
            window.resize(first_length, 0);
            self.file.read_exact_at(&mut window, from)?;
        }
        Ok(window)
    }

    /// Does what [`Self::read`] does with `records`, which stand at `from` in some log.
    pub fn entries(records: &[u8], from: Position) -> io::Result<(Vec<(LogEntry, Position)>, Position)> {
        let mut entries = Vec::new();
        let mut at = from;
        let mut rest = records;
        while !rest.is_empty() {
            let frame = match frame::decode(&mut rest) {
                Ok(Some(frame)) => frame,
                // What is sound is returned first. The next read starts at the damage, and reports it.
                _ if at != from => break,
                Ok(None) => return Err(damaged("a record is cut off")),
                Err(error) => return Err(error),
            };
            at.advance(frame.kind, frame.payload.len());
            if let Some((LogEntry::Output(stream, bytes), after)) = entries.last_mut()
                && frame.kind == stream.record_kind()
            {
                bytes.extend_from_slice(frame.payload);
                *after = at;
            } else if let Some(entry) = parse(&frame)? {
                entries.push((entry, at));
            }
        }
        Ok((entries, at))
    }
}

/// Returns `None` for a record that this version does not know.
fn parse(&Frame { kind, payload }: &Frame) -> io::Result<Option<LogEntry>> {
    let malformed = || damaged("a record is malformed");
    let entry = match kind {
        STARTED => {
            let pid = payload.first_chunk().ok_or_else(malformed)?;
            LogEntry::Started { pid: u32::from_le_bytes(*pid) }
        }
        STDOUT => LogEntry::Output(Stream::Stdout, payload.to_vec()),
        STDERR => LogEntry::Output(Stream::Stderr, payload.to_vec()),
        INPUT => {
            let [eof, id_length, rest @ ..] = payload else { return Ok(None) };
            let (id, data) = rest.split_at_checked(usize::from(*id_length)).ok_or_else(malformed)?;
            LogEntry::Input { id: String::from_utf8_lossy(id).into_owned(), eof: *eof != 0, data: data.to_vec() }
        }
        PAUSED => LogEntry::Paused,
        RESUMED => LogEntry::Resumed,
        ENDED => LogEntry::Ended(serde_json::from_slice(payload)?),
        _ => return Ok(None),
    };
    Ok(Some(entry))
}

/// What the log of a run says once its keeper is gone.
#[derive(Debug)]
pub(crate) struct Conclusion {
    pub(crate) pid: Option<u32>,
    pub(crate) outcome: Outcome,
    /// The sound part of the log ends here.
    pub(crate) end: Position,
}

/// Reads the whole log of a run whose keeper is gone. With no last record the run was lost, and its digests cover what
/// there is.
pub(crate) fn conclude(folder: &Path) -> io::Result<Conclusion> {
    let mut replay =
        Replay { pid: None, end: Position::START, hashers: Hashers::default(), written: SystemTime::now() };
    let outcome = match replay.find_outcome(folder) {
        Ok(Some(recorded)) => recorded,
        Ok(None) => replay.lost_outcome(),
        Err(error) if is_damage(&error) => replay.lost_outcome(),
        Err(error) => return Err(error),
    };
    Ok(Conclusion { pid: replay.pid, outcome, end: replay.end })
}

fn is_damage(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof | ErrorKind::InvalidData)
}

/// What has been read of a log so far. It stays valid when the next read fails.
struct Replay {
    pid: Option<u32>,
    end: Position,
    hashers: Hashers,
    written: SystemTime,
}

impl Replay {
    fn find_outcome(&mut self, folder: &Path) -> io::Result<Option<Outcome>> {
        let log = Log::open(folder)?;
        let metadata = log.file.metadata()?;
        self.written = metadata.modified()?;
        while self.end.log < metadata.len() {
            let (entries, after) = log.read(self.end, metadata.len())?;
            self.end = after;
            for (entry, _) in entries {
                match entry {
                    LogEntry::Started { pid } => self.pid = Some(pid),
                    LogEntry::Output(stream, bytes) => self.hashers.update(stream, &bytes),
                    LogEntry::Ended(outcome) => return Ok(Some(*outcome)),
                    LogEntry::Input { .. } | LogEntry::Paused | LogEntry::Resumed => {}
                }
            }
        }
        // A keeper syncs its log only with the last record.
        log.file.sync_data()?;
        Ok(None)
    }

    fn lost_outcome(&self) -> Outcome {
        Outcome {
            ending: Ending::Lost,
            exit: None,
            at: milliseconds(self.written),
            usage: None,
            stdout: self.hashers.digest(Stream::Stdout, self.end),
            stderr: self.hashers.digest(Stream::Stderr, self.end),
        }
    }
}
