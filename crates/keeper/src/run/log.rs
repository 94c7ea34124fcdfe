//! A run's log: eight bytes of magic and version, then frames that are only ever appended.
//!
//! A reader stops at a length that the keeper has announced, so it never meets half a record. A kind of record that it
//! doesn't know is skipped.

use std::fs::{self, File};
use std::io::{self, IoSlice, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::frame::{self, Frame, damaged};
use super::{Digest, Ending, Outcome, Usage};
use crate::Exit;

const MAGIC: &[u8; 7] = b"TOWLOG\n";
const VERSION: u8 = 1;

const STARTED: u8 = 1;
const STDOUT: u8 = 2;
const STDERR: u8 = 3;
const INPUT: u8 = 4;
const PAUSED: u8 = 5;
const RESUMED: u8 = 6;
const ENDED: u8 = 7;

/// How much is read at once, unless one record is longer.
const WINDOW: usize = 128 << 10;
/// How much log lies between two entries of the index.
const INDEX_STEP: u64 = 1 << 20;
/// The free space that output leaves to the database, or an eighth of a small disk: the run's end must be recorded, and
/// the daemon must be able to remove old runs.
const FLOOR: u64 = 64 << 20;
/// Disk space that is set aside, so that the last record fits on a disk that the output has filled.
const RESERVE: [u8; 8192] = [0; 8192];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Entry {
    Started {
        pid: u32,
    },
    /// Neighbouring records of one stream are read as one entry.
    Output(Stream, Vec<u8>),
    Input {
        id: String,
        eof: bool,
        data: Vec<u8>,
    },
    Paused,
    Resumed,
    Ended(Box<Outcome>),
}

/// A place between two records, with the bytes of each stream that come before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub log: u64,
    pub streams: [u64; 2],
}

impl Position {
    pub const START: Self = Self { log: MAGIC.len() as u64 + 1, streams: [0; 2] };

    pub fn offset(&self, stream: Stream) -> u64 {
        self.streams[stream as usize]
    }

    fn pass(&mut self, kind: u8, length: usize) {
        self.log += (frame::HEADER + length) as u64;
        if let STDOUT | STDERR = kind {
            self.streams[usize::from(kind - STDOUT)] += length as u64;
        }
    }
}

fn digests(hashers: [Sha256; 2], end: Position) -> [Digest; 2] {
    let [stdout, stderr] = hashers.map(|hasher| hex::encode(hasher.finalize()));
    [Digest { bytes: end.streams[0], sha256: stdout }, Digest { bytes: end.streams[1], sha256: stderr }]
}

fn milliseconds(time: std::time::SystemTime) -> i64 {
    time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}

/// The keeper's end. It works in the current folder.
pub(super) struct Writer {
    file: File,
    end: Position,
    indexed: u64,
    /// The length at which the disk's free space is next looked at.
    space_checked: u64,
    hashers: [Sha256; 2],
}

impl Writer {
    pub(super) fn create() -> io::Result<Self> {
        fs::write("reserve", RESERVE)?;
        let mut file = File::options().append(true).create_new(true).open("log")?;
        file.write_all(&[&MAGIC[..], &[VERSION]].concat())?;
        Ok(Self { file, end: Position::START, indexed: 0, space_checked: 0, hashers: Default::default() })
    }

    pub(super) fn end(&self) -> Position {
        self.end
    }

    pub(super) fn started(&mut self, pid: u32) -> io::Result<()> {
        self.append(STARTED, &[&pid.to_le_bytes()])
    }

    pub(super) fn output(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        self.append(STDOUT + stream as u8, &[bytes]).map(|()| self.hashers[stream as usize].update(bytes))
    }

    /// The payload is a byte for `eof`, a byte for the id's length, the id, and the data.
    pub(super) fn input(&mut self, id: &str, eof: bool, data: &[u8]) -> io::Result<()> {
        let length = u8::try_from(id.len()).map_err(|_| io::Error::other("an input's id is at most 255 bytes"))?;
        self.append(INPUT, &[&[eof.into(), length], id.as_bytes(), data])
    }

    pub(super) fn paused(&mut self, paused: bool) -> io::Result<()> {
        self.append(if paused { PAUSED } else { RESUMED }, &[])
    }

    /// How the run ended, with the digests of what this log holds.
    pub(super) fn outcome(&self, ending: Ending, exit: Option<Exit>, usage: Usage) -> Outcome {
        let [stdout, stderr] = digests(self.hashers.clone(), self.end);
        Outcome { ending, exit, at: milliseconds(std::time::SystemTime::now()), usage: Some(usage), stdout, stderr }
    }

    /// Writes the last record, and makes the log and its folder durable.
    pub(super) fn finish(&mut self, outcome: &Outcome) -> io::Result<()> {
        fs::remove_file("reserve")?;
        self.append(ENDED, &[&serde_json::to_vec(outcome)?])?;
        self.file.sync_data()?;
        [".", ".."].into_iter().try_for_each(|folder| File::open(folder)?.sync_all())
    }

    /// Appends a whole record or nothing.
    fn append(&mut self, kind: u8, parts: &[&[u8]]) -> io::Result<()> {
        if matches!(kind, STDOUT | STDERR | INPUT) && self.end.log >= self.space_checked {
            let disk = rustix::fs::fstatvfs(&self.file)?;
            if disk.f_bavail * disk.f_frsize < FLOOR.min(disk.f_blocks * disk.f_frsize / 8) {
                return Err(rustix::io::Errno::NOSPC.into());
            }
            self.space_checked = self.end.log + (64 << 10);
        }
        if self.end.log >= self.indexed + INDEX_STEP && kind != ENDED {
            let entry = [self.end.log, self.end.streams[0], self.end.streams[1]].map(u64::to_le_bytes);
            File::options().append(true).create(true).open("index")?.write_all(entry.as_flattened())?;
            self.indexed = self.end.log;
        }
        let header = frame::header(kind, parts);
        let mut slices: Vec<_> = [&header[..]].iter().chain(parts).map(|part| IoSlice::new(part)).collect();
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            match self.file.write_vectored(rest) {
                Ok(written) => IoSlice::advance_slices(&mut rest, written),
                Err(error) => return self.file.set_len(self.end.log).and(Err(error)),
            }
        }
        self.end.pass(kind, parts.iter().map(|part| part.len()).sum());
        Ok(())
    }
}

/// A reader's end. Its methods block.
pub struct Log {
    file: File,
    index: std::path::PathBuf,
}

impl Log {
    /// When its last record was written.
    pub fn written(&self) -> io::Result<std::time::SystemTime> {
        self.file.metadata()?.modified()
    }

    pub(super) fn open(folder: &Path) -> io::Result<Self> {
        let file = File::open(folder.join("log"))?;
        let mut header = [0; MAGIC.len() + 1];
        file.read_exact_at(&mut header, 0)?;
        match header.split_last() {
            Some((&VERSION, magic)) if magic == MAGIC => Ok(Self { file, index: folder.join("index") }),
            Some((version, magic)) if magic == MAGIC => Err(io::Error::new(
                io::ErrorKind::Unsupported,
                format!(
                    "the run's log has format {version}, and this version of Towline reads up to {VERSION}; upgrade Towline"
                ),
            )),
            _ => Err(damaged("the run's log does not start like one")),
        }
    }

    /// A position shortly before `offset` of `stream`.
    pub fn seek(&self, stream: Stream, offset: u64) -> io::Result<Position> {
        let index = match fs::read(&self.index) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            index => index?,
        };
        let (numbers, _) = index.as_chunks();
        let positions = numbers.as_chunks().0.iter().map(|entry: &[_; 3]| entry.map(u64::from_le_bytes));
        let positions = positions.map(|[log, stdout, stderr]| Position { log, streams: [stdout, stderr] });
        // The index is never synced, so after a power cut it can hold anything.
        let within = Position::START.log..=self.file.metadata()?.len();
        let sound = |at: &Position| within.contains(&at.log) && at.streams.iter().all(|bytes| *bytes < at.log);
        Ok(positions.take_while(|at| sound(at) && at.offset(stream) <= offset).last().unwrap_or(Position::START))
    }

    /// Some of the entries from `from` up to the length `end`, each with the position after it, and the position after
    /// all that was read. Damage is reported only when nothing sound comes before it.
    pub fn read(&self, from: Position, end: u64) -> io::Result<(Vec<(Entry, Position)>, Position)> {
        Self::entries(&self.window(from.log, end)?, from)
    }

    /// Whole records from the byte `from` up to the length `end`: at least one, unless there is none.
    pub fn records(&self, from: u64, end: u64) -> io::Result<Vec<u8>> {
        let mut window = self.window(from, end)?;
        let (_, after) = Self::entries(&window, Position { log: 0, streams: [0; 2] })?;
        window.truncate(after.log as usize);
        Ok(window)
    }

    /// Some bytes that begin with a whole record, and may end inside one.
    fn window(&self, from: u64, end: u64) -> io::Result<Vec<u8>> {
        let available = usize::try_from(end.saturating_sub(from)).unwrap_or(usize::MAX);
        let mut window = vec![0; available.min(WINDOW)];
        self.file.read_exact_at(&mut window, from)?;
        let first = frame::length(&window)?;
        if (window.len() + 1..=available).contains(&first) {
            window.resize(first, 0);
            self.file.read_exact_at(&mut window, from)?;
        }
        Ok(window)
    }

    /// What `read` makes of `records`, which stand at `from` in some log.
    pub fn entries(records: &[u8], from: Position) -> io::Result<(Vec<(Entry, Position)>, Position)> {
        let (mut entries, mut at, mut rest) = (Vec::new(), from, records);
        loop {
            let frame = match frame::decode(&mut rest) {
                Ok(Some(frame)) => frame,
                _ if at != from || records.is_empty() => return Ok((entries, at)),
                Ok(None) => return Err(damaged("a record is cut off")),
                Err(error) => return Err(error),
            };
            at.pass(frame.kind, frame.payload.len());
            match entries.last_mut() {
                Some((Entry::Output(stream, bytes), after)) if frame.kind == STDOUT + *stream as u8 => {
                    bytes.extend_from_slice(frame.payload);
                    *after = at;
                }
                _ => entries.extend(parse(&frame)?.map(|entry| (entry, at))),
            }
        }
    }
}

/// A whole log that holds these records.
pub(super) fn with_records(records: &[u8]) -> Vec<u8> {
    [&MAGIC[..], &[VERSION], records].concat()
}

fn parse(&Frame { kind, payload }: &Frame) -> io::Result<Option<Entry>> {
    let malformed = || damaged("a record is malformed");
    Ok(Some(match (kind, payload) {
        (STARTED, _) => Entry::Started { pid: u32::from_le_bytes(*payload.first_chunk().ok_or_else(malformed)?) },
        (STDOUT, _) => Entry::Output(Stream::Stdout, payload.to_vec()),
        (STDERR, _) => Entry::Output(Stream::Stderr, payload.to_vec()),
        (INPUT, [eof, length, rest @ ..]) => {
            let (id, data) = rest.split_at_checked(usize::from(*length)).ok_or_else(malformed)?;
            Entry::Input { id: String::from_utf8_lossy(id).into_owned(), eof: *eof != 0, data: data.to_vec() }
        }
        (PAUSED, _) => Entry::Paused,
        (RESUMED, _) => Entry::Resumed,
        (ENDED, _) => Entry::Ended(serde_json::from_slice(payload)?),
        _ => return Ok(None),
    }))
}

/// Reads the log of a run whose keeper is gone: the command's pid, how it ended, and where the sound part of the log
/// ends. With no last record it was lost, and its digests cover what there is.
pub(super) fn conclude(folder: &Path) -> io::Result<(Option<u32>, Outcome, Position)> {
    let (mut pid, mut at, mut hashers) = (None, Position::START, <[Sha256; 2]>::default());
    let mut written = std::time::SystemTime::now();
    let is_damage = |error: &io::Error| {
        matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidData)
    };
    let mut scan = || {
        let log = Log::open(folder)?;
        let file = log.file.metadata()?;
        written = file.modified()?;
        while at.log < file.len() {
            let entries;
            (entries, at) = log.read(at, file.len())?;
            for (entry, _) in entries {
                match entry {
                    Entry::Started { pid: started } => pid = Some(started),
                    Entry::Output(stream, bytes) => hashers[stream as usize].update(bytes),
                    Entry::Ended(outcome) => return Ok(Some(*outcome)),
                    _ => {}
                }
            }
        }
        log.file.sync_data().map(|()| None)
    };
    let recorded = scan().or_else(|error| if is_damage(&error) { Ok(None) } else { Err(error) })?;
    let [stdout, stderr] = digests(hashers, at);
    let lost = Outcome { ending: Ending::Lost, exit: None, at: milliseconds(written), usage: None, stdout, stderr };
    Ok((pid, recorded.unwrap_or(lost), at))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn folder_with(version: u8, records: &[u8]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("log"), [MAGIC, &[version][..], records].concat()).unwrap();
        folder
    }

    #[test]
    fn a_newer_format_is_refused_and_not_taken_for_a_lost_run() {
        let error = conclude(folder_with(2, &[]).path()).unwrap_err();
        assert!(error.to_string().contains("has format 2"), "{error}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn a_log_that_is_cut_or_damaged_keeps_every_record_before_that(
            records in prop::collection::vec((prop::sample::select(&[STDOUT, STDERR, PAUSED, 99][..]), any::<Vec<u8>>()), 1..12),
            at: prop::sample::Index,
            cut: bool,
        ) {
            let frames: Vec<_> = records.iter().map(|(kind, payload)| frame::encode(*kind, &[payload])).collect();
            let mut bytes = frames.concat();
            let at = at.index(bytes.len());
            if cut { bytes.truncate(at) } else { bytes[at] ^= 1 }

            let (mut length, mut stdout) = (0, Vec::new());
            for ((kind, payload), frame) in records.iter().zip(&frames) {
                if length + frame.len() > at {
                    break;
                }
                length += frame.len();
                stdout.extend(payload.iter().filter(|_| *kind == STDOUT));
            }
            let (_, outcome, end) = conclude(folder_with(VERSION, &bytes).path()).unwrap();
            prop_assert_eq!((outcome.ending, end.log), (Ending::Lost, Position::START.log + length as u64));
            prop_assert_eq!(outcome.stdout, Digest { bytes: stdout.len() as u64, sha256: hex::encode(Sha256::digest(&stdout)) });
        }
    }
}
