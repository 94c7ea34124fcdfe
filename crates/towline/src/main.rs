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
    let args: Vec<_> = std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        // A keeper stays small: it builds no parser and no runtime.
        [towline_keeper::SUBCOMMAND, mode, ..] => {
            conclude(towline_keeper::main(mode).map(|()| ExitCode::SUCCESS).map_err(Into::into), 1)
        }
        [towline_runs::remote::SUBCOMMAND, command] => {
            let relayed = block_on(towline_runs::remote::relay(command)).map_err(|error| error.to_string()).flatten();
            relayed.inspect_err(|cause| output::note(cause)).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
        }
        ref words => match cli::Cli::try_parse() {
            Ok(cli) => {
                let failure = cli.command.failure_code();
                conclude(block_on(commands::run(cli)).map_err(Into::into).flatten(), failure)
            }
            Err(error) => match cli::usage_code(words).filter(|_| error.use_stderr() || words.len() > 2) {
                Some(code) => {
                    output::note(error.to_string().trim_end());
                    code.into()
                }
                None => error.exit(),
            },
        },
    }
}

fn conclude(outcome: anyhow::Result<ExitCode>, failure: u8) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        // Whoever closed the pipe has read all that they want.
        if error.is::<output::Closed>() {
            return ExitCode::SUCCESS;
        }
        output::note(format_args!("towline: {error:#}"));
        failure.into()
    })
}

fn block_on<T>(work: impl Future<Output = T>) -> std::io::Result<T> {
    // One thread: the daemon's work is moving bytes, and on one thread its writes to a server coalesce.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(Box::pin(work));
    // A read of stdin can't be interrupted, so it is not waited for.
    runtime.shutdown_background();
    Ok(outcome)
}
