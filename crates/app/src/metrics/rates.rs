//! The rate of tool calls over the last half hour, for a person to glance at. It is kept in memory.

use std::time::{Duration, Instant};

use towline_base::Error;
use towline_identity::{Caller, Scope};

use super::Metrics;

const PERIOD: Duration = Duration::from_secs(30);
const PERIODS: usize = 60;

/// The calls that ended within some seconds.
#[derive(Clone, Copy, Default)]
pub struct Period {
    pub calls: u32,
    pub failed: u32,
    /// Of all together.
    pub took: Duration,
}

pub struct CallRates {
    /// Oldest first, up to the present one.
    pub periods: Vec<Period>,
    pub period: Duration,
}

pub(crate) struct Recent {
    began: Instant,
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
        Self { began: Instant::now(), periods: [Default::default(); PERIODS] }
    }

    /// Numbers the periods from [`PERIODS`] on, so that those before the daemon's start have numbers too.
    fn number(&self, at: Instant) -> u64 {
        at.duration_since(self.began).as_secs() / PERIOD.as_secs() + PERIODS as u64
    }

    pub(crate) fn add(&mut self, ended: Instant, took: Duration, has_failed: bool) {
        let number = self.number(ended);
        let slot = &mut self.periods[number as usize % PERIODS];
        if slot.number != number {
            *slot = NumberedPeriod { number, period: Period::default() };
        }
        slot.period.calls += 1;
        if has_failed {
            slot.period.failed += 1;
        }
        slot.period.took += took;
    }

    fn period(&self, number: u64) -> Period {
        let slot = self.periods[number as usize % PERIODS];
        if slot.number == number { slot.period } else { Period::default() }
    }

    fn rates(&self, now: Instant) -> CallRates {
        let present = self.number(now);
        let periods = (0..PERIODS as u64).rev().map(|age| self.period(present - age)).collect();
        CallRates { periods, period: PERIOD }
    }
}

impl Metrics {
    pub fn call_rates(&self, caller: &Caller) -> Result<CallRates, Error> {
        caller.require(Scope::Read)?;
        Ok(self.recent.lock().rates(Instant::now()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_periods_make_way_for_new_ones() {
        let mut recent = Recent::new();
        let began = recent.began;
        for number in 0..100 {
            recent.add(began + PERIOD * number, Duration::from_millis(number.into()), false);
        }
        let periods = recent.rates(began + PERIOD * 101).periods;
        let took: Vec<_> = periods.iter().map(|period| period.took.as_millis()).collect();
        assert_eq!(took, Vec::from_iter((42..100).chain([0, 0])));
    }
}
