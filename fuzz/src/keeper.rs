//! A run's log and its keeper's socket. A fuzzer can't guess a checksum, so the input is also read as records, each a
//! kind and a payload up to the byte 0xff, which get sound frames.

use std::fs;

use serde::Serialize;
use serde::de::DeserializeOwned;
use towline_keeper::run::{Command, Log, LogEntry, Order, Position, Response, RunFolder, Stream, decode};

fn framed(input: &[u8]) -> Vec<u8> {
    let mut frames = Vec::new();
    for record in input.split(|byte| *byte == 0xff) {
        let [kind, payload @ ..] = record else { continue };
        let length = (payload.len() as u32).to_le_bytes();
        let time = [0; 8];
        let checked = [&length[..], &[*kind], &time, payload].concat();
        frames.extend(crc32fast::hash(&checked).to_le_bytes());
        frames.extend(checked);
    }
    frames
}

pub(crate) fn log(input: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let sound = framed(input);
    // The input stands for damage behind the records, and for the index.
    let file = [b"TOWLOG\n\x01", &sound[..], input].concat();
    let length = file.len() as u64;
    fs::write(folder.path().join("log"), &file).unwrap();
    fs::write(folder.path().join("index"), input).unwrap();

    let log = RunFolder(folder.path().into()).log().unwrap();
    let mut at = Position::START;
    let mut stdout_length = 0;
    while let Ok((entries, after)) = log.read(at, length) {
        if after == at {
            break;
        }
        for (entry, _) in entries {
            if let LogEntry::Output(Stream::Stdout, bytes) = entry {
                stdout_length += bytes.len() as u64;
            }
        }
        at = after;
        assert!(at.log <= length);
        assert_eq!(at.offset(Stream::Stdout), stdout_length);
    }
    if Log::entries(&sound, Position::START).is_ok() {
        assert!(at.log >= Position::START.log + sound.len() as u64, "damage cost a record before it");
    }
    let last_indexed = log.seek(Stream::Stdout, u64::MAX).unwrap();
    if let Ok((_, after)) = log.read(last_indexed, length) {
        assert!(after.log <= length);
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
        assert!(buffer.len() + data.len() < left);
        left = buffer.len();
        let text = serde_json::to_string(&message).unwrap();
        let again: T = serde_json::from_str(&text).unwrap();
        assert_eq!(serde_json::to_string(&again).unwrap(), text);
    }
}
