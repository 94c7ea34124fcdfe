//! Trying again. Every pause has jitter, so that nodes and clients that failed together don't retry together.

use std::fmt::Display;
use std::time::Duration;

use backon::{BackoffBuilder, ConstantBuilder, ExponentialBuilder, Retryable};

/// The usual pause before something that failed for want of the database is tried again.
pub const PAUSE: Duration = Duration::from_secs(1);

/// Repeats `attempt` about once a second until it works. This is for a step that has nobody to give an error to.
///
/// In the log, `what` follows "could not", and `id` names what the step is about.
pub async fn persist<T, E: Display, F>(what: &str, id: &str, attempt: impl FnMut() -> F) -> T
where
    F: Future<Output = Result<T, E>>,
{
    let pauses = ConstantBuilder::new().with_delay(PAUSE / 2).with_jitter().without_max_times();
    let log = |error: &E, _| tracing::error!(id, %error, "could not {what}; trying again");
    match attempt.retry(pauses).notify(log).await {
        Ok(done) => done,
        Err(_) => unreachable!("the pauses never run out"),
    }
}

/// Pauses that double after each failure in a row.
#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// Starts at a second.
    pub const fn up_to(longest: Duration) -> Self {
        Self { first: PAUSE, longest }
    }

    /// The endless series of pauses, for `backon`'s `retry`. Each lies between half of its full length and the whole.
    pub fn builder(self) -> ExponentialBuilder {
        self.halves().with_jitter()
    }

    /// The pause after so many earlier `failures` in a row.
    pub fn pause(self, failures: u32) -> Duration {
        nth_pause(self.builder(), failures)
    }

    /// The most that [`Self::pause`] can return.
    pub fn longest_pause(self, failures: u32) -> Duration {
        2 * nth_pause(self.halves(), failures)
    }

    /// The library's jitter adds up to as much again, so it is given half of each pause.
    fn halves(self) -> ExponentialBuilder {
        ExponentialBuilder::new().with_min_delay(self.first / 2).with_max_delay(self.longest / 2).without_max_times()
    }
}

fn nth_pause(pauses: ExponentialBuilder, failures: u32) -> Duration {
    // After this many doublings, every series has reached its longest pause.
    let step = failures.min(64) as usize;
    pauses.build().nth(step).expect("the pauses never run out")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_doubles_up_to_the_longest_and_jitter_takes_off_at_most_half() {
        let backoff = Backoff::up_to(Duration::from_secs(60));
        for (failures, seconds) in [(0, 1), (1, 2), (5, 32), (6, 60), (u32::MAX, 60)] {
            let full = Duration::from_secs(seconds);
            assert_eq!(backoff.longest_pause(failures), full);
            assert!((full / 2..=full).contains(&backoff.pause(failures)));
        }
    }
}
