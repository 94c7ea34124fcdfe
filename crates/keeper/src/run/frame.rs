//! The checksummed frame in which the log and the socket both hold their messages.
//!
//! Little-endian: a CRC-32 of the rest (4 bytes), the payload's length (4), its kind (1), the time in milliseconds since
//! 1970 (8), and the payload.

use std::io;
use std::time::SystemTime;

pub(super) const HEADER: usize = 17;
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

/// The header for the payload that `parts` make up.
pub(super) fn header(kind: u8, parts: &[&[u8]]) -> [u8; HEADER] {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
    let mut header = [0; HEADER];
    header[4..8].copy_from_slice(&(length as u32).to_le_bytes());
    header[8] = kind;
    header[9..].copy_from_slice(&now.to_le_bytes());
    let mut sum = crc32fast::Hasher::new();
    [&header[4..]].iter().chain(parts).for_each(|part| sum.update(part));
    header[..4].copy_from_slice(&sum.finalize().to_le_bytes());
    header
}

pub(super) fn encode(kind: u8, parts: &[&[u8]]) -> Vec<u8> {
    [&[&header(kind, parts)[..]], parts].concat().concat()
}

/// The length of the frame at the start of `bytes`, as far as they tell.
pub(super) fn length(bytes: &[u8]) -> io::Result<usize> {
    let payload = bytes.get(4..).and_then(<[u8]>::first_chunk).map_or(0, |length| u32::from_le_bytes(*length) as usize);
    if payload > MAX_PAYLOAD { Err(damaged("a record's length is impossible")) } else { Ok(HEADER + payload) }
}

/// Takes the first frame off `bytes`; `None` while it is incomplete.
pub(super) fn decode<'a>(bytes: &mut &'a [u8]) -> io::Result<Option<Frame<'a>>> {
    let Some((frame, rest)) = bytes.split_at_checked(length(bytes)?) else { return Ok(None) };
    if frame[..4] != crc32fast::hash(&frame[4..]).to_le_bytes() {
        return Err(damaged("a record's checksum is wrong"));
    }
    *bytes = rest;
    Ok(Some(Frame { kind: frame[8], payload: &frame[HEADER..] }))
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
