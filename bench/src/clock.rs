//! The clock that separate processes compare.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// `CLOCK_REALTIME`, since `std` does not show the value of the monotonic clock.
pub fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}
