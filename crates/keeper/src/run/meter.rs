//! A run's time limits, which stand still while it is paused, and the resources that it has used.

use std::time::{Duration, Instant};

use super::{Ending, Order, Usage};
use crate::processes;

/// How often the live tree is measured.
const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);

/// A time at which the run must end, and the reason that is then given.
pub(super) struct Limit {
    pub(super) at: Instant,
    pub(super) ending: Ending,
}

impl Limit {
    fn after(start: Instant, length: Option<Duration>, ending: Ending) -> Option<Self> {
        let at = start.checked_add(length?)?;
        Some(Self { at, ending })
    }
}

pub(super) struct Meter {
    pub(super) usage: Usage,
    timeout: Option<Duration>,
    silence: Option<Duration>,
    /// This and `last_output` move forward by the length of each pause.
    started: Instant,
    last_output: Instant,
    paused_at: Option<Instant>,
    next_sample: Instant,
}

impl Meter {
    pub(super) fn new(order: &Order) -> Self {
        let now = Instant::now();
        Self {
            usage: Usage::default(),
            timeout: order.timeout,
            silence: order.silence,
            started: now,
            last_output: now,
            paused_at: None,
            next_sample: now + SAMPLE_INTERVAL,
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.paused_at.is_some()
    }

    pub(super) fn pause(&mut self) {
        self.paused_at = Some(Instant::now());
    }

    pub(super) fn resume(&mut self) {
        if let Some(paused_at) = self.paused_at.take() {
            let pause = paused_at.elapsed();
            self.started += pause;
            self.last_output += pause;
        }
    }

    pub(super) fn saw_output(&mut self) {
        self.last_output = self.paused_at.unwrap_or_else(Instant::now);
    }

    /// Returns the limit that runs out first. A paused run has none.
    pub(super) fn next_limit(&self) -> Option<Limit> {
        if self.is_paused() {
            return None;
        }
        let timeout = Limit::after(self.started, self.timeout, Ending::Timeout);
        let silence = Limit::after(self.last_output, self.silence, Ending::Stalled);
        [timeout, silence].into_iter().flatten().min_by_key(|limit| limit.at)
    }

    pub(super) fn next_sample(&self) -> Instant {
        self.next_sample
    }

    /// Counts the processes that have ended and those that live.
    pub(super) fn sample(&mut self) {
        let tree = processes::own_tree_usage();
        self.usage = Usage {
            cpu_micros: self.usage.cpu_micros.max(tree.cpu.as_micros() as u64),
            peak_memory: self.usage.peak_memory.max(tree.live_memory).max(tree.reaped_peak_memory),
            memory: tree.live_memory,
        };
        self.next_sample = Instant::now() + SAMPLE_INTERVAL;
    }
}
