//! The daemon's log, on standard error.

use std::io::IsTerminal;

use towline_app::Config;
use towline_app::config::{LogFormat, LogLevel};
use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// Lines that wait for standard error. Beyond this they are dropped, so a stalled reader can't stall the daemon.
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
    let (registry, layer) = (
        tracing_subscriber::registry().with(filter),
        tracing_subscriber::fmt::layer().with_target(false).with_writer(writer),
    );
    let terminal = std::io::stderr().is_terminal();
    match (config.log_format, terminal) {
        (LogFormat::Json, _) | (LogFormat::Auto, false) => {
            registry.with(layer.json().flatten_event(true).with_span_list(false)).init()
        }
        _ => registry
            .with(layer.with_ansi(terminal && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty())))
            .init(),
    }
    guard
}
