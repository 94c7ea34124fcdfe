//! `towline ps`, `logs`, `pause`, `resume` and `cancel`.

use reqwest::Method;
use towline_app::{OwnKey, Page};
use towline_runs::Run;

use crate::cli::Common;
use crate::client::Client;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct RunId {
    /// The run's id, or a prefix that no other has
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    id: String,
}

#[derive(clap::Args)]
pub(crate) struct PsArgs {
    /// Only runs in this state
    #[arg(long, value_parser = ["waiting", "running", "paused", "completed", "failed", "cancelled"])]
    state: Option<String>,
    /// How many of the newest runs to show; live ones are always shown
    #[arg(long, default_value = "20")]
    limit: usize,
}

#[derive(clap::Args)]
pub(crate) struct LogsArgs {
    /// Go on until the run ends
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    run: RunId,
}

pub(super) async fn ps(common: &Common, args: PsArgs) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let list = async |state: Option<&str>, limit: usize| {
        client
            .fetch::<Page<Run>>(
                client.api(Method::GET, &["runs"])?.query(&[("state", state)]).query(&[("limit", limit)]),
            )
            .await
    };
    let Page { items: mut runs, next } = list(args.state.as_deref(), args.limit).await?;
    if !client.for_people() {
        return Ok(());
    }
    for state in ["waiting", "running", "paused"].into_iter().filter(|_| next.is_some() && args.state.is_none()) {
        let mut older = list(Some(state), towline_app::Paging::MOST).await?.items;
        older.retain(|live| runs.iter().all(|run| run.id != live.id));
        runs.extend(older);
    }
    let row = |run: Run| {
        let outcome = run.exit_code.map(|code| code.to_string()).or(run.reason.map(output::name));
        [
            run.id,
            if run.unreachable { "unreachable" } else { run.state.as_str() }.into(),
            outcome.unwrap_or("-".into()),
            output::age(run.created_at),
            run.cpu_seconds.map_or("-".into(), |seconds| format!("{seconds:.1} s")),
            run.peak_memory_bytes
                .filter(|bytes| *bytes > 0)
                .map_or("-".into(), |bytes| format!("{} MiB", bytes.div_ceil(1 << 20))),
            output::brief(&run.command, 50),
        ]
    };
    output::table(["ID", "STATE", "EXIT", "AGE", "CPU", "PEAK", "COMMAND"], runs.into_iter().map(row))
}

pub(super) async fn logs(common: &Common, args: LogsArgs) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    // With no daemon this fails at once; only a log that has begun waits for one to come back.
    let run = client.run(&args.run.id).await?;
    if let Some(error) = client.copy_output(&run.id, args.follow).await?.and_then(|run| run.error) {
        output::note(format_args!("towline: the run {} failed: {error}", run.id));
    }
    Ok(())
}

/// `action` is the last part of the route.
pub(super) async fn control(common: &Common, run: RunId, action: &str) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let run: Run = client.fetch(client.api(Method::POST, &["runs", &run.id, action])?).await?;
    client.say(format_args!("The run {} is {}.", run.id, run.state.as_str()))
}
