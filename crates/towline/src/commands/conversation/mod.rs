//! The conversation of one queue of messages in a terminal: its history, and one message as it is worked on.

mod follow;
mod held;
mod history;
mod printer;

use std::time::Duration;

pub(super) use self::follow::{follow, is_hidden, print_turn};
pub(super) use self::held::HeldRequests;
pub(super) use self::history::{History, print_json};
pub(super) use self::printer::{Detail, diff_line};

/// A tool call gets a line before it has ended only once the agent has been quiet for this long.
const QUIET: Duration = Duration::from_millis(500);
