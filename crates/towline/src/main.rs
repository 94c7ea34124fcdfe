//! The command line. `serve` wires the daemon together; every other command is offline or a client of its API.

mod cli;
mod client;
mod commands;
mod output;

use std::process::ExitCode;

use crate::cli::Cli;

/// With the system's allocator, allocating is a quarter of the daemon's work on a call.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect();
    let words: Vec<&str> = args.iter().map(String::as_str).collect();
    // Only the daemon starts the first two, so they are not among the commands that the parser knows.
    match words.as_slice() {
        [towline_keeper::SUBCOMMAND, mode, ..] => run_keeper(mode),
        [towline_runs::remote::SUBCOMMAND, command] => relay_remote_run(command),
        _ => match cli::parse() {
            Ok(cli) => run_command(cli),
            Err(error) => report_usage(&error, &words),
        },
    }
}

fn run_keeper(mode: &str) -> ExitCode {
    match towline_keeper::main(mode) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => report_failure(&error.into(), cli::FAILED),
    }
}

fn relay_remote_run(command: &str) -> ExitCode {
    let cause = match block_on(towline_runs::remote::relay(command)) {
        Ok(Ok(())) => return ExitCode::SUCCESS,
        Ok(Err(cause)) => cause,
        Err(error) => error.to_string(),
    };
    output::note(cause);
    ExitCode::FAILURE
}

fn run_command(cli: Cli) -> ExitCode {
    let failure_code = cli.command.failure_code();
    match block_on(commands::run(cli)) {
        Ok(Ok(code)) => code,
        Ok(Err(error)) => report_failure(&error, failure_code),
        Err(error) => report_failure(&error.into(), failure_code),
    }
}

fn report_failure(error: &anyhow::Error, code: u8) -> ExitCode {
    // Whoever closed the pipe has read all that they want.
    if error.is::<output::Closed>() {
        return ExitCode::SUCCESS;
    }
    output::note(format_args!("towline: {error:#}"));
    code.into()
}

/// Prints what is wrong with the command line, or the help that it asks for.
fn report_usage(error: &clap::Error, words: &[&str]) -> ExitCode {
    // `verify ID --help` may be a search for the text "--help", so it must not exit 0 as `verify --help` does.
    let only_asks_for_help = !error.use_stderr() && words.len() <= 2;
    match cli::usage_code(words) {
        Some(code) if !only_asks_for_help => {
            output::note(error.to_string().trim_end());
            code.into()
        }
        _ => error.exit(),
    }
}

fn block_on<T>(work: impl Future<Output = T>) -> std::io::Result<T> {
    // The daemon's work is moving bytes, and on one thread its writes to a server coalesce.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(Box::pin(work));
    // A read of stdin can't be interrupted, so it is not waited for.
    runtime.shutdown_background();
    Ok(outcome)
}
