//! `towline run`, which behaves like the command itself.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::{Method, StatusCode};
use tokio::io::AsyncReadExt;
use towline_app::OwnKey;
use towline_runs::{Reason, Run, RunRequest, State, Stdin};
use towline_server::InputRequest;
use towline_wire::acp::shell_word;

use super::Interrupts;
use super::runs::note_failure;
use crate::cli::Common;
use crate::client::{Client, refusal_status};
use crate::output;

// These are the exit codes that `timeout`, `env` and shells use for the same cases.
const TIMED_OUT: u8 = 124;
pub(crate) const FAILED: u8 = 125;
const NOT_STARTED: u8 = 127;
const SIGNALLED: u8 = 128;
pub(super) const INTERRUPTED: u8 = SIGNALLED + 2;
const BROKEN_PIPE: u8 = SIGNALLED + 13;

const EXAMPLES_AND_EXIT_CODES: &str = "\
Examples:
  towline run -- make test
  towline run --detach --timeout 10m 'make test | tail'

Exit codes, where the command has none of its own:
  124      It reached a time limit
  125      Towline failed, or the run failed for another reason
  127      The runner's program could not start
  128 + N  Signal N ended it; 130 if it was cancelled, 141 if the output was closed";

#[derive(clap::Args)]
#[command(after_long_help = EXAMPLES_AND_EXIT_CODES)]
pub(crate) struct Args {
    /// Print the run's id and return at once; the command gets no input
    #[arg(short, long)]
    detach: bool,
    /// Start the command with this runner, a table [runners.NAME] of the config
    #[arg(long, value_name = "NAME")]
    runner: Option<String>,
    /// Kill the command after this long, such as 10m
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    timeout: Option<Duration>,
    /// Kill the command when it has printed nothing for this long
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    silence_timeout: Option<Duration>,
    /// The folder to run in [default: the runner's, or else this one]
    #[arg(long, value_name = "DIR")]
    cwd: Option<String>,
    /// Set an environment variable, or with no value pass on this shell's; may be repeated
    #[arg(short, long, value_name = "NAME[=VALUE]", value_parser = parse_variable)]
    env: Vec<(String, String)>,
    /// Give the command no input, and leave standard input unread
    #[arg(short = 'n', long)]
    no_stdin: bool,
    /// The command: one argument is shell text, and several are a program and its arguments
    ///
    /// With --runner, the arguments are joined by spaces.
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<String>,
}

/// Reads a duration. A number alone is seconds.
fn parse_time(text: &str) -> Result<Duration, humantime::DurationError> {
    if let Ok(seconds) = text.parse()
        && let Ok(duration) = Duration::try_from_secs_f64(seconds)
    {
        return Ok(duration);
    }
    humantime::parse_duration(text)
}

/// Reads `NAME=VALUE`, or a name alone, which takes its value from this process's environment.
fn parse_variable(text: &str) -> Result<(String, String), String> {
    if let Some((name, value)) = text.split_once('=') {
        return Ok((name.into(), value.into()));
    }
    match std::env::var(text) {
        Ok(value) => Ok((text.into(), value)),
        Err(error) => Err(format!("{error}; write {text}=VALUE")),
    }
}

impl Args {
    /// `current_dir` is `None` for a daemon on another machine, to which this folder means nothing.
    fn into_request(self, current_dir: Option<&Path>) -> RunRequest {
        let is_shell_text = self.command.len() == 1 || self.runner.is_some();
        let command = if is_shell_text { self.command.join(" ") } else { quote_words(&self.command) };
        let cwd = self.cwd.map(|cwd| current_dir.unwrap_or(Path::new("")).join(cwd));
        RunRequest {
            command,
            runner: self.runner,
            cwd: cwd.map(|folder| folder.to_string_lossy().into_owned()),
            default_cwd: current_dir.map(|folder| folder.to_string_lossy().into_owned()),
            env: Some(self.env.into_iter().collect()),
            stdin: Some(Stdin::Open(!self.detach && !self.no_stdin)),
            timeout: self.timeout.map(|limit| limit.as_secs_f64()),
            silence_timeout: self.silence_timeout.map(|limit| limit.as_secs_f64()),
        }
    }
}

/// Joins words into one text, in which a shell finds the same words.
fn quote_words(words: &[String]) -> String {
    let quoted: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
    quoted.join(" ")
}

pub(super) async fn run(common: &Common, args: Args) -> anyhow::Result<ExitCode> {
    let client = Client::new(common, OwnKey::Admin)?;
    let detach = args.detach;
    let body = args.into_request(client.shared_current_dir()?.as_deref());
    // From here on, Ctrl-C must reach the run.
    let mut interrupts = Interrupts::new()?;
    let request = client.api(Method::POST, &["runs"])?.json(&body);
    if detach {
        let run: Run = client.fetch(request).await?;
        client.say(&run.id)?;
        let could_not_start = run.reason == Some(Reason::Spawn);
        return Ok(if could_not_start { conclude(&run) } else { ExitCode::SUCCESS });
    }

    let run: Run = client.fetch_quietly(request).await?;
    if run.state == State::Waiting
        && let Some(approval_id) = &run.approval_id
    {
        output::note(format_args!("towline: waiting for a decision: towline approve {approval_id}"));
    }
    attach(&client, &run, &mut interrupts).await
}

/// Passes input to the run and prints its output, until it ends.
async fn attach(client: &Client, run: &Run, interrupts: &mut Interrupts) -> anyhow::Result<ExitCode> {
    let copied = tokio::select! {
        copied = client.copy_output(&run.id, true) => copied,
        Err(error) = send_input(client, run) => {
            cancel(client, run).await?;
            return Err(error.context("the run was cancelled, as its input was incomplete"));
        }
        interrupted_twice = cancel_on_interrupt(client, run, interrupts) => {
            interrupted_twice?;
            return Ok(INTERRUPTED.into());
        }
    };
    match copied {
        Ok(Some(ended)) => Ok(conclude(&ended)),
        Ok(None) => bail!("the run's log ended before the run did"),
        // The command itself would have died of the closed pipe.
        Err(error) if error.is::<output::Closed>() => {
            cancel(client, run).await?;
            Ok(BROKEN_PIPE.into())
        }
        Err(error) => {
            let id = &run.id;
            Err(error.context(format!("lost touch with the run {id}, which may go on (towline logs -f {id})")))
        }
    }
}

/// Cancels the run at the first interrupt. Returns at the second, or if the run could not be cancelled.
async fn cancel_on_interrupt(client: &Client, run: &Run, interrupts: &mut Interrupts) -> anyhow::Result<()> {
    interrupts.next().await;
    tokio::select! {
        Err(error) = cancel(client, run) => Err(error),
        () = interrupts.next() => Ok(()),
    }
}

async fn cancel(client: &Client, run: &Run) -> anyhow::Result<()> {
    match client.persist(|| client.api(Method::POST, &["runs", &run.id, "cancel"])).await {
        Ok(_) => Ok(()),
        Err(error) if is_too_late(&error) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Says whether a request failed because the run is past what was asked of it.
fn is_too_late(error: &anyhow::Error) -> bool {
    refusal_status(error) == Some(StatusCode::CONFLICT)
}

/// Copies standard input to the run. Each part has an id, so it arrives once even if it has to be sent again.
async fn send_input(client: &Client, run: &Run) -> anyhow::Result<()> {
    if !run.stdin {
        return Ok(());
    }
    let mut stdin = tokio::io::stdin();
    let mut chunk = vec![0; 256 << 10];
    for part in 0_u64.. {
        // Reading a terminal from the background would stop this process, though the command may want no input.
        while is_in_background() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        let length = stdin.read(&mut chunk).await.context("could not read standard input")?;
        let input = InputRequest {
            id: Some(format!("cli-{part}")),
            data: None,
            base64: Some(BASE64_STANDARD.encode(&chunk[..length])),
            eof: length == 0,
        };
        let request = || Ok(client.api(Method::POST, &["runs", &run.id, "input"])?.json(&input));
        match client.persist(request).await {
            Ok(_) if input.eof => break,
            Ok(_) => {}
            Err(error) if is_too_late(&error) => break,
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Says whether standard input is a terminal that another job has in the foreground.
fn is_in_background() -> bool {
    rustix::termios::tcgetpgrp(std::io::stdin()).is_ok_and(|foreground| foreground != rustix::process::getpgrp())
}

/// Reports a run's failure, and returns the command's own exit code or one that says why it has none.
fn conclude(run: &Run) -> ExitCode {
    note_failure(run);
    let code = match (run.state, run.reason) {
        (State::Completed, _) => run.exit_code.map_or(FAILED, |code| code as u8),
        (State::Cancelled, _) => INTERRUPTED,
        (_, Some(Reason::Timeout | Reason::Stalled)) => TIMED_OUT,
        (_, Some(Reason::Spawn)) => NOT_STARTED,
        (_, Some(Reason::Signal)) => run.signal.map_or(FAILED, |signal| SIGNALLED.saturating_add(signal as u8)),
        _ => FAILED,
    };
    code.into()
}
