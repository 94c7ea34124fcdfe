//! The command line. `serve` wires the daemon together; every other command is offline or a client of its API.

mod cli;
mod client;
mod commands;
mod output;

use std::process::ExitCode;

use clap::Parser;

/// With the system's allocator, allocating is a quarter of the daemon's work on a call.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // A keeper stays small: it builds no parser and no runtime.
    let mut args = std::env::args_os().skip(1);
    let outcome = if args.next().is_some_and(|first| first == towline_keeper::SUBCOMMAND) {
        let mode = args.next().unwrap_or_default();
        towline_keeper::main(&mode.to_string_lossy()).map(|()| ExitCode::SUCCESS).map_err(Into::into)
    } else {
        run(cli::Cli::parse())
    };
    outcome.unwrap_or_else(|error| {
        // Whoever closed the pipe has read all that they want.
        if error.is::<output::Closed>() {
            return ExitCode::SUCCESS;
        }
        output::note(format_args!("towline: {error:#}"));
        ExitCode::FAILURE
    })
}

fn run(cli: cli::Cli) -> anyhow::Result<ExitCode> {
    // One thread: the daemon's work is moving bytes, and on one thread its writes to a server coalesce.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(commands::run(cli));
    // A read of stdin can't be interrupted, so it is not waited for.
    runtime.shutdown_background();
    outcome
}
