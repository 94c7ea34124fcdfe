//! The latest tool calls and their rate, for a person to glance at. They are kept in memory, and hold no arguments.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use towline_gate::{Caller, Scope};

use crate::{App, Error};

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
    /// Each with its number, at the place that this gives.
    periods: [(u64, Period); PERIODS],
}

impl Recent {
    pub(crate) fn new() -> Self {
        Self { began: Instant::now(), calls: VecDeque::new(), periods: [Default::default(); PERIODS] }
    }

    fn number(&self, at: Instant) -> u64 {
        at.duration_since(self.began).as_secs() / PERIOD.as_secs() + PERIODS as u64
    }

    /// `call` comes without its tool, whose name takes the room of the oldest call's.
    pub(crate) fn add(&mut self, mut call: Call, tool: &str) {
        let number = self.number(call.ended);
        let (known, period) = &mut self.periods[number as usize % PERIODS];
        if std::mem::replace(known, number) != number {
            *period = Period::default();
        }
        period.calls += 1;
        period.failed += u32::from(call.outcome == "error");
        period.took += call.took;
        if self.calls.len() == KEPT {
            call.tool = self.calls.pop_back().map(|oldest| oldest.tool).unwrap_or_default();
            call.tool.clear();
        }
        call.tool.push_str(&tool[..tool.floor_char_boundary(128)]);
        self.calls.push_front(call);
    }

    fn activity(&self, now: Instant) -> Activity {
        let period = |number: u64| match self.periods[number as usize % PERIODS] {
            (known, period) if known == number => period,
            _ => Period::default(),
        };
        let periods = (0..PERIODS as u64).rev().map(|age| period(self.number(now) - age)).collect();
        Activity { calls: self.calls.iter().cloned().collect(), periods, period: PERIOD }
    }
}

impl App {
    pub fn activity(&self, caller: &Caller) -> Result<Activity, Error> {
        caller.require(Scope::Read)?;
        Ok(self.metrics.recent.lock().activity(Instant::now()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_calls_and_periods_make_way_for_new_ones() {
        let mut recent = Recent::new();
        let (began, caller) = (recent.began, Arc::new(Caller::daemon()));
        for number in 0..100 {
            let (ended, took) = (began + PERIOD * number, Duration::from_millis(number.into()));
            let call =
                Call { server: "s".into(), tool: String::new(), caller: caller.clone(), outcome: "ok", ended, took };
            recent.add(call, &number.to_string());
        }
        let Activity { calls, periods, .. } = recent.activity(began + PERIOD * 101);
        assert_eq!((calls.len(), &*calls[0].tool, &*calls[KEPT - 1].tool), (KEPT, "99", "70"));
        let took: Vec<_> = periods.iter().map(|period| period.took.as_millis()).collect();
        assert_eq!(took, Vec::from_iter((42..100).chain([0, 0])));
    }
}
