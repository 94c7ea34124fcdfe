//! A run's input, between the log and the command that reads it at its own pace.

use std::collections::VecDeque;
use std::io::{self, PipeWriter, Write};

use super::MAX_INPUT;

/// How many ids of past inputs are remembered, to tell a repeat.
const MAX_RECENT_IDS: usize = 10_000;

pub(super) struct Input {
    /// This is `None` once the command's stdin is closed, from either end.
    pipe: Option<PipeWriter>,
    queue: VecDeque<u8>,
    /// No more input follows, so the pipe is closed once the queue is empty.
    ended: bool,
    recent_ids: VecDeque<String>,
}

impl Input {
    /// `pipe` must not block.
    pub(super) fn new(pipe: PipeWriter) -> Self {
        Self { pipe: Some(pipe), queue: VecDeque::new(), ended: false, recent_ids: VecDeque::new() }
    }

    pub(super) fn has_seen(&self, id: &str) -> bool {
        self.recent_ids.iter().any(|recent| recent == id)
    }

    pub(super) fn is_open(&self) -> bool {
        self.pipe.is_some() && !self.ended
    }

    pub(super) fn is_full(&self) -> bool {
        self.queue.len() >= MAX_INPUT
    }

    pub(super) fn accept(&mut self, id: &str, data: &[u8], eof: bool) {
        self.recent_ids.push_front(id.to_owned());
        self.recent_ids.truncate(MAX_RECENT_IDS);
        self.queue.extend(data);
        if eof {
            self.ended = true;
        }
        self.feed();
    }

    /// Returns the pipe, while there is something to write to it.
    pub(super) fn pending(&self) -> Option<&PipeWriter> {
        if self.queue.is_empty() { None } else { self.pipe.as_ref() }
    }

    /// Writes as much of the queue as the pipe takes.
    pub(super) fn feed(&mut self) {
        while let Some(mut pipe) = self.pending() {
            let (front, _) = self.queue.as_slices();
            match pipe.write(front) {
                Ok(written) => {
                    self.queue.drain(..written);
                }
                Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => return,
                // The command closed its stdin, as it may.
                Err(_) => self.pipe = None,
            }
        }
        self.queue.clear();
        if self.ended {
            self.pipe = None;
        }
    }
}
