//! A run's time limits, which stand still while it is paused, and the resources that it has used.

use std::time::{Duration, Instant};

use super::{Ending, Order, Usage};
use crate::sys;

/// How often the live tree is measured.
const SAMPLE: Duration = Duration::from_secs(1);

pub(super) struct Meter {
    pub(super) usage: Usage,
    timeout: Option<Duration>,
    silence: Option<Duration>,
    /// Both move forward by the length of each pause.
    started: Instant,
    last_output: Instant,
    paused: Option<Instant>,
    next_sample: Instant,
}

impl Meter {
    pub(super) fn new(order: &Order) -> Self {
        let (now, Order { timeout, silence, .. }) = (Instant::now(), order);
        let usage = Usage::default();
        Self {
            usage,
            timeout: *timeout,
            silence: *silence,
            started: now,
            last_output: now,
            paused: None,
            next_sample: now + SAMPLE,
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.paused.is_some()
    }

    pub(super) fn set_paused(&mut self, paused: bool) {
        if let Some(since) = std::mem::replace(&mut self.paused, paused.then(Instant::now)) {
            self.started += since.elapsed();
            self.last_output += since.elapsed();
        }
    }

    pub(super) fn saw_output(&mut self) {
        self.last_output = self.paused.unwrap_or_else(Instant::now);
    }

    /// The limit that runs out first, and when.
    pub(super) fn limit(&self) -> Option<(Instant, Ending)> {
        let limits = [(self.started, self.timeout, Ending::Timeout), (self.last_output, self.silence, Ending::Stalled)];
        let due = limits.into_iter().filter_map(|(from, limit, ending)| Some((from.checked_add(limit?)?, ending)));
        due.min_by_key(|(at, _)| *at).filter(|_| !self.is_paused())
    }

    pub(super) fn next_sample(&self) -> Instant {
        self.next_sample
    }

    /// Counts the processes that have ended and those that live.
    pub(super) fn sample(&mut self) {
        let (cpu, memory, largest) = sys::usage();
        self.usage = Usage {
            cpu_micros: self.usage.cpu_micros.max(cpu.as_micros() as u64),
            peak_memory: self.usage.peak_memory.max(memory).max(largest),
            memory,
        };
        self.next_sample = Instant::now() + SAMPLE;
    }
}
