//! A run's log and its keeper's socket. A fuzzer can't guess a checksum, so the input is also read as records, each a
//! kind and a payload up to the byte 0xff, which get sound frames.

use std::fs;

use serde::Serialize;
use serde::de::DeserializeOwned;
use towline_keeper::run::{Command, Entry, Folder, Log, Order, Position, Response, Stream, decode};

fn framed(input: &[u8]) -> Vec<u8> {
    let frame = |(kind, payload): (&u8, &[u8])| {
        let checked = [&(payload.len() as u32).to_le_bytes()[..], &[*kind], &[0; 8], payload].concat();
        [&crc32fast::hash(&checked).to_le_bytes()[..], &checked].concat()
    };
    input.split(|byte| *byte == 0xff).filter_map(<[u8]>::split_first).flat_map(frame).collect()
}

pub(crate) fn log(input: &[u8]) {
    let place = tempfile::tempdir().unwrap();
    let (folder, sound) = (Folder(place.path().into()), framed(input));
    // The input stands for damage behind the records, and for the index.
    let file = [b"TOWLOG\n\x01", &sound[..], input].concat();
    fs::write(place.path().join("log"), &file).and(fs::write(place.path().join("index"), input)).unwrap();

    let log = folder.log().unwrap();
    let (mut at, mut stdout) = (Position::START, 0);
    while let Some((entries, after)) = log.read(at, file.len() as u64).ok().filter(|(_, after)| *after != at) {
        for (entry, _) in entries {
            stdout += if let Entry::Output(Stream::Stdout, bytes) = entry { bytes.len() as u64 } else { 0 };
        }
        at = after;
        assert!(at.log <= file.len() as u64 && at.offset(Stream::Stdout) == stdout);
    }
    if Log::entries(&sound, Position::START).is_ok() {
        assert!(at.log >= Position::START.log + sound.len() as u64, "damage cost a record before it");
    }
    if let Ok((_, after)) = log.read(log.seek(Stream::Stdout, u64::MAX).unwrap(), file.len() as u64) {
        assert!(after.log <= file.len() as u64);
    }
}

pub(crate) fn socket(input: &[u8]) {
    for bytes in [framed(input), input.into()] {
        messages::<Order>(bytes.clone());
        messages::<Command>(bytes.clone());
        messages::<Response>(bytes);
    }
}

/// Each message uses some of the buffer up, and can be written and read again.
fn messages<T: Serialize + DeserializeOwned>(mut buffer: Vec<u8>) {
    let mut left = buffer.len();
    while let Ok(Some((message, data))) = decode::<T>(&mut buffer) {
        assert!(buffer.len() + data.len() < std::mem::replace(&mut left, buffer.len()));
        let text = serde_json::to_string(&message).unwrap();
        assert_eq!(serde_json::to_string(&serde_json::from_str::<T>(&text).unwrap()).unwrap(), text);
    }
}
