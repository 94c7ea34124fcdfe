//! Appends to a run's log.

use std::fs::{self, File};
use std::io::{self, Write};
use std::time::SystemTime;

use super::{
    ENDED, Hashers, INDEX_FILE, INPUT, LOG_FILE, PAUSED, Position, RESUMED, STARTED, STDERR, STDOUT, Stream,
    milliseconds, with_records,
};
use crate::Exit;
use crate::run::{Ending, Outcome, Usage, frame};

/// How much log lies between two positions of the index.
const INDEX_STEP: u64 = 1 << 20;
/// Output leaves this much free space to the database, or an eighth of a small disk: the run's end must be recorded, and
/// the daemon must be able to remove old runs.
const MIN_FREE_SPACE: u64 = 64 << 20;
/// How much log is written between two looks at the disk's free space.
const SPACE_CHECK_STEP: u64 = 64 << 10;
/// This file sets disk space aside, so that the last record fits on a disk that the output has filled.
const RESERVE_FILE: &str = "reserve";
const RESERVE_BYTES: usize = 8192;

/// The keeper's end of a log. It works in the current folder.
pub(crate) struct Writer {
    file: File,
    end: Position,
    /// The log had this length when the index was last added to.
    last_indexed: u64,
    /// The disk's free space is next looked at when the log has this length.
    next_space_check: u64,
    hashers: Hashers,
}

/// Returns the length of the payload that [`Writer::input`] writes.
pub(crate) fn input_length(id: &str, data: &[u8]) -> usize {
    2 + id.len() + data.len()
}

impl Writer {
    pub(crate) fn create() -> io::Result<Self> {
        fs::write(RESERVE_FILE, [0; RESERVE_BYTES])?;
        let mut file = File::options().append(true).create_new(true).open(LOG_FILE)?;
        file.write_all(&with_records(&[]))?;
        Ok(Self { file, end: Position::START, last_indexed: 0, next_space_check: 0, hashers: Hashers::default() })
    }

    pub(crate) fn end(&self) -> Position {
        self.end
    }

    pub(crate) fn started(&mut self, pid: u32) -> io::Result<()> {
        self.append(STARTED, &[&pid.to_le_bytes()])
    }

    pub(crate) fn output(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        self.append(stream.record_kind(), &[bytes])?;
        self.hashers.update(stream, bytes);
        Ok(())
    }

    /// The payload is a byte for `eof`, a byte for the id's length, the id, and the data.
    pub(crate) fn input(&mut self, id: &str, eof: bool, data: &[u8]) -> io::Result<()> {
        let id_length = u8::try_from(id.len()).map_err(|_| io::Error::other("an input's id is at most 255 bytes"))?;
        self.append(INPUT, &[&[eof.into(), id_length], id.as_bytes(), data])
    }

    pub(crate) fn paused(&mut self, paused: bool) -> io::Result<()> {
        let kind = if paused { PAUSED } else { RESUMED };
        self.append(kind, &[])
    }

    /// Returns how the run ended, with the digests of what this log holds.
    pub(crate) fn outcome(&self, ending: Ending, exit: Option<Exit>, usage: Usage) -> Outcome {
        Outcome {
            ending,
            exit,
            at: milliseconds(SystemTime::now()),
            usage: Some(usage),
            stdout: self.hashers.digest(Stream::Stdout, self.end),
            stderr: self.hashers.digest(Stream::Stderr, self.end),
        }
    }

    /// Writes the last record, and makes the log and its folder durable.
    pub(crate) fn finish(&mut self, outcome: &Outcome) -> io::Result<()> {
        fs::remove_file(RESERVE_FILE)?;
        self.append(ENDED, &[&serde_json::to_vec(outcome)?])?;
        self.file.sync_data()?;
        File::open(".")?.sync_all()?;
        File::open("..")?.sync_all()
    }

    /// Appends a whole record or nothing.
    fn append(&mut self, kind: u8, parts: &[&[u8]]) -> io::Result<()> {
        if matches!(kind, STDOUT | STDERR | INPUT) {
            self.check_free_space()?;
        }
        if kind != ENDED {
            self.update_index()?;
        }
        let record = frame::encode(kind, parts);
        if let Err(error) = self.file.write_all(&record) {
            self.file.set_len(self.end.log)?;
            return Err(error);
        }
        self.end.advance(kind, record.len() - frame::HEADER);
        Ok(())
    }

    fn check_free_space(&mut self) -> io::Result<()> {
        if self.end.log < self.next_space_check {
            return Ok(());
        }
        let disk = rustix::fs::fstatvfs(&self.file)?;
        let free = disk.f_bavail * disk.f_frsize;
        let size = disk.f_blocks * disk.f_frsize;
        if free < MIN_FREE_SPACE.min(size / 8) {
            return Err(rustix::io::Errno::NOSPC.into());
        }
        self.next_space_check = self.end.log + SPACE_CHECK_STEP;
        Ok(())
    }

    fn update_index(&mut self) -> io::Result<()> {
        if self.end.log < self.last_indexed + INDEX_STEP {
            return Ok(());
        }
        let mut index = File::options().append(true).create(true).open(INDEX_FILE)?;
        index.write_all(self.end.to_index().as_flattened())?;
        self.last_indexed = self.end.log;
        Ok(())
    }
}
