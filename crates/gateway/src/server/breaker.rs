//! When a failing server may be started again.
//!
//! Failures in a row wait longer each time. After a few the breaker opens: nothing restarts the server, and calls fail
//! at once. When the pause is over, the next call gets one attempt.

use std::time::Duration;

use tokio::time::Instant;
use towline_base::retry::Backoff;

const FIRST_DELAY: Duration = Duration::from_millis(100);
const OPENS_AFTER: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// The delays before the restarts, while the breaker is closed.
const RESTARTS: Backoff = Backoff { first: FIRST_DELAY, longest: LONGEST_PAUSE };
/// The times for which the breaker stays open.
const PAUSES: Backoff = Backoff { first: FIRST_PAUSE, longest: LONGEST_PAUSE };

#[derive(Debug, Default)]
pub(crate) struct Breaker {
    failures: u32,
    open_until: Option<Instant>,
}

impl Breaker {
    /// Counts a failure, which is the first in a row if the process had been `working`. Returns the delay before the
    /// restart, or `None` when the breaker opens.
    pub(crate) fn fail(&mut self, working: bool) -> Option<Duration> {
        self.failures = if working { 1 } else { self.failures.saturating_add(1) };
        if self.failures < OPENS_AFTER {
            self.open_until = None;
            return Some(RESTARTS.pause(self.failures - 1));
        }
        self.open_until = Some(Instant::now() + PAUSES.pause(self.failures - OPENS_AFTER));
        None
    }

    pub(crate) fn reset(&mut self) {
        *self = Self::default();
    }

    /// How long starts are still refused.
    pub(crate) fn pause(&self) -> Option<Duration> {
        let left = self.open_until?.saturating_duration_since(Instant::now());
        if left.is_zero() { None } else { Some(left) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn delays_grow_and_then_the_breaker_opens_for_a_capped_time() {
        let mut breaker = Breaker::default();
        for ceiling in [100, 200, 400, 800] {
            assert!((ceiling / 2..=ceiling).contains(&breaker.fail(false).unwrap().as_millis()));
            assert_eq!(breaker.pause(), None);
        }
        let mut pauses = std::collections::HashSet::new();
        for _ in 0..1000 {
            assert_eq!(breaker.fail(false), None);
            let pause = breaker.pause().unwrap();
            assert!((FIRST_PAUSE / 2..=LONGEST_PAUSE).contains(&pause));
            pauses.insert(pause);
            tokio::time::advance(pause).await;
            assert_eq!(breaker.pause(), None);
        }
        assert!(pauses.len() > 100, "the pauses have no jitter");
        breaker.failures = u32::MAX;
        assert_eq!(breaker.fail(false), None);
        assert!(breaker.fail(true).unwrap() <= FIRST_DELAY);
    }
}
