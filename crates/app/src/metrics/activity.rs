//! The latest tool calls and their rate, for a person to glance at. They are kept in memory, and hold no arguments.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use towline_base::Error;
use towline_identity::{Caller, Scope};

use super::Metrics;

const KEPT: usize = 30;
const PERIOD: Duration = Duration::from_secs(30);
const PERIODS: usize = 60;

#[derive(Clone)]
pub struct Call {
    pub server: Arc<str>,
    /// As its caller named it.
    pub tool: String,
    pub caller: Arc<Caller>,
    /// `ok`, `error` or `cancelled`.
    pub outcome: &'static str,
    pub ended: Instant,
    pub took: Duration,
}

/// The calls that ended within some seconds.
#[derive(Clone, Copy, Default)]
pub struct Period {
    pub calls: u32,
    pub failed: u32,
    /// Of all together.
    pub took: Duration,
}

pub struct Activity {
    /// Newest first.
    pub calls: Vec<Call>,
    /// Oldest first, up to the present one.
    pub periods: Vec<Period>,
    pub period: Duration,
}

pub(crate) struct Recent {
    began: Instant,
    calls: VecDeque<Call>,
    /// This is a ring, in which a period's number gives its place.
    periods: [NumberedPeriod; PERIODS],
}

#[derive(Clone, Copy, Default)]
struct NumberedPeriod {
    number: u64,
    period: Period,
}

impl Recent {
    pub(crate) fn new() -> Self {
        Self { began: Instant::now(), calls: VecDeque::new(), periods: [Default::default(); PERIODS] }
    }

    /// Numbers the periods from [`PERIODS`] on, so that those before the daemon's start have numbers too.
    fn number(&self, at: Instant) -> u64 {
        at.duration_since(self.began).as_secs() / PERIOD.as_secs() + PERIODS as u64
    }

    pub(crate) fn add(&mut self, call: Call) {
        let number = self.number(call.ended);
        let slot = &mut self.periods[number as usize % PERIODS];
        if slot.number != number {
            *slot = NumberedPeriod { number, period: Period::default() };
        }
        slot.period.calls += 1;
        if call.outcome == "error" {
            slot.period.failed += 1;
        }
        slot.period.took += call.took;
        if self.calls.len() == KEPT {
            self.calls.pop_back();
        }
        self.calls.push_front(call);
    }

    fn period(&self, number: u64) -> Period {
        let slot = self.periods[number as usize % PERIODS];
        if slot.number == number { slot.period } else { Period::default() }
    }

    fn activity(&self, now: Instant) -> Activity {
        let present = self.number(now);
        let periods = (0..PERIODS as u64).rev().map(|age| self.period(present - age)).collect();
        Activity { calls: self.calls.iter().cloned().collect(), periods, period: PERIOD }
    }
}

impl Metrics {
    pub fn activity(&self, caller: &Caller) -> Result<Activity, Error> {
        caller.require(Scope::Read)?;
        Ok(self.recent.lock().activity(Instant::now()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_calls_and_periods_make_way_for_new_ones() {
        let mut recent = Recent::new();
        let began = recent.began;
        let caller = Arc::new(Caller::daemon());
        for number in 0..100 {
            let ended = began + PERIOD * number;
            let took = Duration::from_millis(number.into());
            let tool = number.to_string();
            recent.add(Call { server: "s".into(), tool, caller: caller.clone(), outcome: "ok", ended, took });
        }
        let Activity { calls, periods, .. } = recent.activity(began + PERIOD * 101);
        assert_eq!((calls.len(), &*calls[0].tool, &*calls[KEPT - 1].tool), (KEPT, "99", "70"));
        let took: Vec<_> = periods.iter().map(|period| period.took.as_millis()).collect();
        assert_eq!(took, Vec::from_iter((42..100).chain([0, 0])));
    }
}
