//! `towline run`, which behaves like the command itself.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::{Method, StatusCode};
use tokio::io::AsyncReadExt;
use towline_app::OwnKey;
use towline_runs::{Reason, Run, RunRequest, State, Stdin};
use towline_server::InputRequest;

use super::Interrupts;
use crate::cli::Common;
use crate::client::{Client, Refused, checked};
use crate::output;

/// The codes that `timeout`, `env` and shells use for the same.
const TIMED_OUT: u8 = 124;
pub(crate) const FAILED: u8 = 125;
const NOT_STARTED: u8 = 127;
const SIGNALLED: u8 = 128;
const SIGINT: u8 = 2;
const SIGPIPE: u8 = 13;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print the run's id and return; it gets no input
    #[arg(short, long)]
    detach: bool,
    /// A runner from the config, in place of the default
    #[arg(long, value_name = "NAME")]
    runner: Option<String>,
    /// Kill it after this long, such as 10m
    #[arg(long, value_name = "TIME", value_parser = time)]
    timeout: Option<Duration>,
    /// Kill it when it has written nothing for this long
    #[arg(long, value_name = "TIME", value_parser = time)]
    silence_timeout: Option<Duration>,
    /// The folder to run in [default: the runner's, or else this one]
    #[arg(long, value_name = "DIR")]
    cwd: Option<String>,
    /// Set a variable, or pass on this shell's
    #[arg(short, long, value_name = "NAME[=VALUE]", value_parser = variable)]
    env: Vec<(String, String)>,
    /// Give it no input, and leave standard input unread
    #[arg(short = 'n', long)]
    no_stdin: bool,
    /// One argument is shell text; several are a program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<String>,
}

/// A number alone is seconds.
fn time(text: &str) -> Result<Duration, humantime::DurationError> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .map_or_else(|| humantime::parse_duration(text), Ok)
}

fn variable(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) => Ok((name.into(), value.into())),
        None => std::env::var(text)
            .map(|value| (text.into(), value))
            .map_err(|error| format!("{error}; write {text}=VALUE")),
    }
}

/// The words as one text, in which a shell finds the same words.
fn shell_text(words: &[String]) -> String {
    words.iter().map(|word| towline_wire::acp::shell_word(word)).collect::<Vec<_>>().join(" ")
}

pub(super) async fn run(common: &Common, args: Args) -> anyhow::Result<ExitCode> {
    let client = Client::new(common, OwnKey::Admin)?;
    // This folder means something only to a daemon on this machine.
    let here = client.here()?;
    let request = RunRequest {
        command: if args.command.len() == 1 || args.runner.is_some() {
            args.command.join(" ")
        } else {
            shell_text(&args.command)
        },
        runner: args.runner,
        cwd: args.cwd.map(|cwd| here.clone().unwrap_or_default().join(cwd).to_string_lossy().into_owned()),
        default_cwd: here.map(|here| here.to_string_lossy().into_owned()),
        env: Some(args.env.into_iter().collect()),
        stdin: Some(Stdin::Open(!args.detach && !args.no_stdin)),
        timeout: args.timeout.map(|limit| limit.as_secs_f64()),
        silence_timeout: args.silence_timeout.map(|limit| limit.as_secs_f64()),
    };
    // From here on, Ctrl-C must reach the run.
    let mut interrupts = Interrupts::new()?;
    let request = client.api(Method::POST, &["runs"])?.json(&request);
    if args.detach {
        let run: Run = client.fetch(request).await?;
        if client.for_people() {
            output::line(&run.id)?;
        }
        return Ok(if run.reason == Some(Reason::Spawn) { exit_code(&run) } else { ExitCode::SUCCESS });
    }
    let run: Run = checked(request).await?.json().await?;

    if let (State::Waiting, Some(approval)) = (run.state, &run.approval_id) {
        output::note(format_args!("towline: waiting for a decision: towline approve {approval}"));
    }
    let cancel = async || match client.persist(|| client.api(Method::POST, &["runs", &run.id, "cancel"])).await {
        Err(error) if !has_ended(&error) => Err(error),
        _ => Ok(()),
    };
    let interrupted = async {
        interrupts.next().await;
        tokio::select! {
            Err(error) = cancel() => Err(error),
            () = interrupts.next() => Ok(()),
        }
    };
    let ended = tokio::select! {
        ended = client.copy_output(&run.id, true) => ended,
        Err(error) = send_input(&client, &run) => return cancel().await.and(Err(error.context("the run was cancelled, as its input was incomplete"))),
        again = interrupted => return again.map(|()| (SIGNALLED + SIGINT).into()),
    };
    match ended {
        Ok(ended) => Ok(exit_code(&ended.context("the run's log ended before the run did")?)),
        // The command itself would have died of the closed pipe.
        Err(error) if error.is::<output::Closed>() => cancel().await.map(|()| (SIGNALLED + SIGPIPE).into()),
        Err(error) => {
            Err(error.context(format!("lost touch with the run {0}, which may go on (towline logs -f {0})", run.id)))
        }
    }
}

/// Whether the run is past what was asked of it.
fn has_ended(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Refused>().is_some_and(|refused| refused.status == StatusCode::CONFLICT)
}

/// Each part has an id, so it arrives once even if it has to be sent again.
async fn send_input(client: &Client, run: &Run) -> anyhow::Result<()> {
    let (mut stdin, mut chunk) = (tokio::io::stdin(), vec![0; 256 << 10]);
    for part in (0_u64..).take_while(|_| run.stdin) {
        // Reading a terminal from the background would stop this process, though the command may want no input.
        while rustix::termios::tcgetpgrp(std::io::stdin())
            .is_ok_and(|foreground| foreground != rustix::process::getpgrp())
        {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        let read = stdin.read(&mut chunk).await.context("could not read standard input")?;
        let input = InputRequest {
            id: Some(format!("cli-{part}")),
            data: None,
            base64: Some(BASE64_STANDARD.encode(&chunk[..read])),
            eof: read == 0,
        };
        match client.persist(|| Ok(client.api(Method::POST, &["runs", &run.id, "input"])?.json(&input))).await {
            Err(error) if !has_ended(&error) => return Err(error),
            sent if sent.is_err() || input.eof => break,
            _ => {}
        }
    }
    Ok(())
}

/// The command's own exit code, or one that says why it has none.
fn exit_code(run: &Run) -> ExitCode {
    if let Some(error) = &run.error {
        output::note(format_args!("towline: the run {} failed: {error}", run.id));
    }
    ExitCode::from(match (run.state, run.reason, run.signal) {
        (State::Completed, ..) => run.exit_code.map_or(FAILED, |code| code as u8),
        (State::Cancelled, ..) => SIGNALLED + SIGINT,
        (_, Some(Reason::Timeout | Reason::Stalled), _) => TIMED_OUT,
        (_, Some(Reason::Spawn), _) => NOT_STARTED,
        (_, Some(Reason::Signal), Some(signal)) => SIGNALLED.saturating_add(signal as u8),
        _ => FAILED,
    })
}
