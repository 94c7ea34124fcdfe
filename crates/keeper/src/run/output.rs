//! One of a run's output streams, on its way from the command to the log.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd};

use super::mask::Mask;

/// The most bytes that are read at once.
const CHUNK: usize = 64 << 10;

pub(super) struct Output {
    /// This is `None` once the stream has ended.
    pipe: Option<PipeReader>,
    mask: Option<Mask>,
    buffer: Vec<u8>,
}

impl Output {
    /// `pipe` must not block. `secret` is masked in all that is read.
    pub(super) fn new(pipe: PipeReader, secret: &str) -> Self {
        Self { pipe: Some(pipe), mask: Mask::new(secret), buffer: vec![0; CHUNK] }
    }

    pub(super) fn pipe(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(PipeReader::as_fd)
    }

    /// Reads once, and returns what may be logged now. Returns `None` when there was nothing to read.
    pub(super) fn read(&mut self) -> Option<Vec<u8>> {
        let length = loop {
            match self.pipe.as_mut()?.read(&mut self.buffer) {
                Ok(length @ 1..) => break length,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return None,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => {
                    self.pipe = None;
                    return None;
                }
            }
        };
        let bytes = &self.buffer[..length];
        match &mut self.mask {
            Some(mask) => Some(mask.pass(bytes)),
            None => Some(bytes.to_vec()),
        }
    }

    /// Returns what the mask has held back. Call this after the last read.
    pub(super) fn finish(&mut self) -> Vec<u8> {
        self.mask.take().map(Mask::rest).unwrap_or_default()
    }
}
