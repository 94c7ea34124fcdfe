//! A run's input, between the log and the command that reads it at its own pace.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, PipeWriter, Write};

use super::MAX_INPUT;

/// How many ids of past inputs are remembered, to tell a repeat.
const REMEMBERED: usize = 10_000;

pub(super) struct Input {
    /// `None` once the command's stdin is closed, from either end.
    pipe: Option<PipeWriter>,
    queue: VecDeque<u8>,
    ended: bool,
    seen: VecDeque<u64>,
    hasher: RandomState,
}

impl Input {
    /// `pipe` doesn't block.
    pub(super) fn new(pipe: PipeWriter) -> Self {
        Self {
            pipe: Some(pipe),
            queue: VecDeque::new(),
            ended: false,
            seen: VecDeque::new(),
            hasher: RandomState::new(),
        }
    }

    pub(super) fn has_seen(&self, id: &str) -> bool {
        self.seen.contains(&self.hasher.hash_one(id))
    }

    pub(super) fn is_open(&self) -> bool {
        self.pipe.is_some() && !self.ended
    }

    pub(super) fn is_full(&self) -> bool {
        self.queue.len() >= MAX_INPUT
    }

    pub(super) fn accept(&mut self, id: &str, data: &[u8], eof: bool) {
        self.seen.truncate(REMEMBERED - 1);
        self.seen.push_front(self.hasher.hash_one(id));
        self.queue.extend(data);
        self.ended |= eof;
        self.feed();
    }

    /// The pipe, while there is something to write to it.
    pub(super) fn pending(&self) -> Option<&PipeWriter> {
        self.pipe.as_ref().filter(|_| !self.queue.is_empty())
    }

    pub(super) fn feed(&mut self) {
        while let Some(mut pipe) = self.pending() {
            match pipe.write(self.queue.as_slices().0) {
                Ok(written) => drop(self.queue.drain(..written)),
                Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => return,
                // The command closed its stdin, as it may.
                Err(_) => self.pipe = None,
            }
        }
        self.queue = VecDeque::new();
        self.pipe.take_if(|_| self.ended);
    }
}
