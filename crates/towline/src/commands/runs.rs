//! `towline ps`, `logs`, `pause`, `resume` and `cancel`.

use reqwest::Method;
use towline_app::OwnKey;
use towline_base::{Page, Paging};
use towline_runs::Run;

use crate::cli::Common;
use crate::client::Client;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct RunArg {
    /// The run's id, or a prefix that no other has
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    id: String,
}

#[derive(clap::Args)]
pub(crate) struct PsArgs {
    /// List only the runs in this state
    #[arg(long, value_parser = ["waiting", "running", "paused", "completed", "failed", "cancelled"])]
    state: Option<String>,
    /// How many of the newest runs to show; live ones are always shown
    #[arg(long, default_value = "20")]
    limit: usize,
}

#[derive(clap::Args)]
pub(crate) struct LogsArgs {
    /// Keep printing new output until the run ends
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    run: RunArg,
}

pub(super) async fn ps(common: &Common, args: PsArgs) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let newest = list(&client, args.state.as_deref(), args.limit).await?;
    if client.prints_json() {
        return Ok(());
    }
    let mut runs = newest.items;
    if args.state.is_none() && newest.next.is_some() {
        add_older_live_runs(&client, &mut runs).await?;
    }
    output::table(["ID", "STATE", "EXIT", "AGE", "CPU", "PEAK", "COMMAND"], runs.into_iter().map(row))
}

async fn list(client: &Client, state: Option<&str>, limit: usize) -> anyhow::Result<Page<Run>> {
    let request = client.api(Method::GET, &["runs"])?.query(&[("state", state)]).query(&[("limit", limit)]);
    client.fetch(request).await
}

async fn add_older_live_runs(client: &Client, runs: &mut Vec<Run>) -> anyhow::Result<()> {
    for state in ["waiting", "running", "paused"] {
        for live in list(client, Some(state), Paging::MOST).await?.items {
            if !runs.iter().any(|run| run.id == live.id) {
                runs.push(live);
            }
        }
    }
    Ok(())
}

fn row(run: Run) -> [String; 7] {
    let state = if run.unreachable { "unreachable" } else { run.state.as_str() };
    let exit = match run.exit_code {
        Some(code) => code.to_string(),
        None => output::or_dash(run.reason.map(output::name)),
    };
    let peak_memory = run.peak_memory_bytes.filter(|bytes| *bytes > 0);
    [
        run.id.to_string(),
        state.to_owned(),
        exit,
        output::age(run.created_at),
        output::or_dash(run.cpu_seconds.map(output::cpu_time)),
        output::or_dash(peak_memory.map(output::mebibytes)),
        output::brief(&run.command, 50),
    ]
}

pub(super) async fn logs(common: &Common, args: LogsArgs) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    // With no daemon this fails at once; only a log that has begun waits for one to come back.
    let run = client.run(&args.run.id).await?;
    if let Some(ended) = client.copy_output(&run.id, args.follow).await? {
        note_failure(&ended);
    }
    Ok(())
}

/// Says on standard error why a run failed, if it did.
pub(super) fn note_failure(run: &Run) {
    if let Some(error) = &run.error {
        output::note(format_args!("towline: the run {} failed: {error}", run.id));
    }
}

/// `verb` is the last part of the route.
pub(super) async fn control(common: &Common, run: RunArg, verb: &str) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let run: Run = client.fetch(client.api(Method::POST, &["runs", &run.id, verb])?).await?;
    client.say(format_args!("The run {} is {}.", run.id, run.state.as_str()))
}
