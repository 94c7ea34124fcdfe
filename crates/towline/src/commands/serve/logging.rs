//! The daemon's log, on standard error.

use std::io::IsTerminal;

use towline_config::{Config, LogFormat, LogLevel};
use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::output;

/// So many lines may wait for standard error. More are dropped, so that a stalled reader can't stall the daemon.
const BACKLOG: usize = 4096;

/// Dropping the guard writes what is left.
pub(super) fn start(config: &Config) -> WorkerGuard {
    let level = match config.log_level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    // Libraries log headers and statements at their lower levels.
    let filter = Targets::new().with_target("towline", level).with_default(level.min(Level::WARN));
    let (writer, guard) = NonBlockingBuilder::default().buffered_lines_limit(BACKLOG).finish(std::io::stderr());
    let registry = tracing_subscriber::registry().with(filter);
    let layer = tracing_subscriber::fmt::layer().with_target(false).with_writer(writer);

    let is_terminal = std::io::stderr().is_terminal();
    let as_json = match config.log_format {
        LogFormat::Json => true,
        LogFormat::Text => false,
        LogFormat::Auto => !is_terminal,
    };
    if as_json {
        registry.with(layer.json().flatten_event(true).with_span_list(false)).init();
    } else {
        registry.with(layer.with_ansi(is_terminal && output::user_allows_colour())).init();
    }
    guard
}
