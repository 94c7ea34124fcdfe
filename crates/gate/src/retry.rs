//! Trying again.

use std::fmt::Display;
use std::time::Duration;

/// Repeats `attempt` each second until it works, for a step that has nobody to give an error to. `what` follows
/// "could not" in the log, and `id` is what it is about.
pub async fn persist<T, E: Display, F>(what: &str, id: &str, mut attempt: impl FnMut() -> F) -> T
where
    F: Future<Output = Result<T, E>>,
{
    loop {
        match attempt().await {
            Ok(done) => return done,
            Err(error) => tracing::error!(id, %error, "could not {what}; trying again"),
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// The wait after so many earlier `failures` in a row. It starts at a second and doubles up to `longest`, and up to half
/// of it is left out at random.
pub fn backoff(failures: u32, longest: Duration) -> Duration {
    longest_backoff(failures, longest).mul_f64(0.5 + fastrand::f64() / 2.0)
}

/// The same with nothing left out.
pub fn longest_backoff(failures: u32, longest: Duration) -> Duration {
    Duration::from_secs(2_u64.saturating_pow(failures)).min(longest)
}
