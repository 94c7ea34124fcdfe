//! The checksummed frame in which the log and the socket both hold their messages.
//!
//! A frame holds a CRC-32 of the rest (4 bytes), the payload's length (4), its kind (1), the time in milliseconds since
//! 1970 (8), and the payload. Numbers are little-endian.

use std::io;
use std::ops::Range;
use std::time::SystemTime;

// These are the places of the header's fields.
const CHECKSUM: Range<usize> = 0..4;
const LENGTH: Range<usize> = 4..8;
const KIND: usize = 8;
const TIME: Range<usize> = 9..17;
pub(super) const HEADER: usize = TIME.end;

/// Anything longer is damage, and is not waited for.
const MAX_PAYLOAD: usize = 64 << 20;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Frame<'a> {
    pub(super) kind: u8,
    pub(super) payload: &'a [u8],
}

pub(super) fn damaged(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

/// Makes a frame whose payload is all of `parts`, one after the other.
pub(super) fn encode(kind: u8, parts: &[&[u8]]) -> Vec<u8> {
    let mut frame = vec![0; HEADER];
    for part in parts {
        frame.extend_from_slice(part);
    }
    let length = (frame.len() - HEADER) as u32;
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
    frame[LENGTH].copy_from_slice(&length.to_le_bytes());
    frame[KIND] = kind;
    frame[TIME].copy_from_slice(&now.to_le_bytes());
    let checksum = checksum(&frame);
    frame[CHECKSUM].copy_from_slice(&checksum);
    frame
}

fn checksum(frame: &[u8]) -> [u8; 4] {
    crc32fast::hash(&frame[CHECKSUM.end..]).to_le_bytes()
}

/// Returns the length of the frame at the start of `bytes`, or that of a header if they are too few to tell.
pub(super) fn length(bytes: &[u8]) -> io::Result<usize> {
    let Some(field) = bytes.get(LENGTH).and_then(<[u8]>::first_chunk) else { return Ok(HEADER) };
    let payload_length = u32::from_le_bytes(*field) as usize;
    if payload_length > MAX_PAYLOAD {
        return Err(damaged("a record's length is impossible"));
    }
    Ok(HEADER + payload_length)
}

/// Takes the first frame off `bytes`. Returns `None` while it is incomplete.
pub(super) fn decode<'a>(bytes: &mut &'a [u8]) -> io::Result<Option<Frame<'a>>> {
    let Some((frame, rest)) = bytes.split_at_checked(length(bytes)?) else { return Ok(None) };
    if frame[CHECKSUM] != checksum(frame) {
        return Err(damaged("a record's checksum is wrong"));
    }
    *bytes = rest;
    Ok(Some(Frame { kind: frame[KIND], payload: &frame[HEADER..] }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_frame_is_read_whole_or_not_at_all(kind: u8, payload: Vec<u8>, at: prop::sample::Index, flip in 1..=255_u8) {
            let mut bytes = encode(kind, &[&payload]);
            prop_assert_eq!(decode(&mut &*bytes).unwrap(), Some(Frame { kind, payload: &payload }));
            prop_assert_eq!(decode(&mut &bytes[..at.index(bytes.len())]).unwrap(), None);
            *at.get_mut(&mut bytes) ^= flip;
            prop_assert!(!matches!(decode(&mut &*bytes), Ok(Some(_))));
        }
    }
}
