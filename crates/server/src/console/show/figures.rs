//! Times, sizes and counts.

use jiff::Timestamp;
use maud::{Markup, html};

pub(crate) fn seconds(seconds: f64) -> String {
    match seconds {
        ..0.01 => format!("{:.1} ms", seconds * 1e3),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        ..10.0 => format!("{seconds:.1} s"),
        ..120.0 => format!("{seconds:.0} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        ..172_800.0 => format!("{:.0} h", seconds / 3600.0),
        _ => format!("{:.0} days", seconds / 86_400.0),
    }
}

/// How long ago a time is, or how far ahead.
pub(crate) fn ago(at: Timestamp) -> Markup {
    let passed = Timestamp::now().duration_since(at).as_secs_f64();
    let (span, exact) = (if passed.abs() < 120.0 { "1 min".into() } else { seconds(passed.abs()) }, format!("{at:.0}"));
    html! {
        time datetime=(exact) title=(exact) {
            @match passed { ..-1.0 => { "in " (span) } ..60.0 => "just now", _ => { (span) " ago" } }
        }
    }
}

pub(crate) fn bytes(bytes: u64) -> String {
    match (bytes.checked_ilog2().unwrap_or(0) / 10).min(3) {
        0 => format!("{bytes} B"),
        power => {
            format!("{:.1} {}", bytes as f64 / f64::from(1 << (10 * power)), ["KiB", "MiB", "GiB"][power as usize - 1])
        }
    }
}

pub(crate) fn count(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
