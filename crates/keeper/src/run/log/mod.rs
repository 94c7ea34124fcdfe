//! A run's log: eight bytes of magic and version, then frames that are only ever appended.
//!
//! A reader stops at a length that the keeper has announced, so it never meets half a record. A kind of record that it
//! doesn't know is skipped.

mod reader;
mod writer;

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

pub use self::reader::Log;
pub(super) use self::reader::{Conclusion, conclude};
pub(super) use self::writer::{Writer, input_length};
use super::{Digest, Outcome, frame};

pub(super) const LOG_FILE: &str = "log";
const INDEX_FILE: &str = "index";

const MAGIC: &[u8; 7] = b"TOWLOG\n";
const VERSION: u8 = 1;

// These are the kinds of record.
const STARTED: u8 = 1;
const STDOUT: u8 = 2;
const STDERR: u8 = 3;
const INPUT: u8 = 4;
const PAUSED: u8 = 5;
const RESUMED: u8 = 6;
const ENDED: u8 = 7;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    fn record_kind(self) -> u8 {
        match self {
            Self::Stdout => STDOUT,
            Self::Stderr => STDERR,
        }
    }
}

/// Something that happened in a run, as its log tells it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LogEntry {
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

    /// Moves past one record.
    fn advance(&mut self, kind: u8, payload_length: usize) {
        self.log += (frame::HEADER + payload_length) as u64;
        let stream = match kind {
            STDOUT => Stream::Stdout,
            STDERR => Stream::Stderr,
            _ => return,
        };
        self.streams[stream as usize] += payload_length as u64;
    }

    /// In the index, a position is three little-endian numbers.
    fn to_index(self) -> [[u8; 8]; 3] {
        let [stdout, stderr] = self.streams;
        [self.log, stdout, stderr].map(u64::to_le_bytes)
    }

    fn from_index(numbers: &[[u8; 8]; 3]) -> Self {
        let [log, stdout, stderr] = numbers.map(u64::from_le_bytes);
        Self { log, streams: [stdout, stderr] }
    }

    /// Tells whether this could be a position in a log of that length.
    fn is_plausible(&self, log_length: u64) -> bool {
        (Self::START.log..=log_length).contains(&self.log) && self.streams.iter().all(|bytes| *bytes < self.log)
    }
}

/// The running hash of each stream.
#[derive(Default)]
struct Hashers([Sha256; 2]);

impl Hashers {
    fn update(&mut self, stream: Stream, bytes: &[u8]) {
        self.0[stream as usize].update(bytes);
    }

    /// `end` is the position after all that was hashed.
    fn digest(&self, stream: Stream, end: Position) -> Digest {
        let hash = self.0[stream as usize].clone().finalize();
        Digest { bytes: end.offset(stream), sha256: hex::encode(hash) }
    }
}

fn milliseconds(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}

/// Returns a whole log that holds these records.
pub(super) fn with_records(records: &[u8]) -> Vec<u8> {
    [&MAGIC[..], &[VERSION], records].concat()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::run::Ending;

    fn folder_with(version: u8, records: &[u8]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("log"), [MAGIC, &[version][..], records].concat()).unwrap();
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

            let mut length = 0;
            let mut stdout = Vec::<u8>::new();
            for ((kind, payload), frame) in records.iter().zip(&frames) {
                if length + frame.len() > at {
                    break;
                }
                length += frame.len();
                if *kind == STDOUT {
                    stdout.extend(payload);
                }
            }
            let Conclusion { outcome, end, .. } = conclude(folder_with(VERSION, &bytes).path()).unwrap();
            prop_assert_eq!(outcome.ending, Ending::Lost);
            prop_assert_eq!(end.log, Position::START.log + length as u64);
            prop_assert_eq!(outcome.stdout, Digest { bytes: stdout.len() as u64, sha256: hex::encode(Sha256::digest(&stdout)) });
        }
    }
}
