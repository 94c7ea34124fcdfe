//! `towline audit`.

use std::process::ExitCode;

use reqwest::Method;
use towline_app::OwnKey;
use towline_base::Page;
use towline_gate::{AuditCheck, AuditRecord};

use crate::cli::Common;
use crate::client::Client;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// How many of the newest entries to show
    #[arg(long, default_value = "50")]
    limit: usize,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Check the log's whole chain of hashes
    ///
    /// Each entry's hash covers the entry before it, so a changed entry breaks the chain. This exits 1 if the chain is
    /// broken.
    Verify,
}

pub(super) async fn run(common: &Common, args: Args) -> anyhow::Result<ExitCode> {
    let client = Client::new(common, OwnKey::Admin)?;
    if let Some(Command::Verify) = args.command {
        return verify(&client).await;
    }
    let request = client.api(Method::GET, &["audit"])?.query(&[("limit", args.limit)]);
    let log: Page<AuditRecord> = client.fetch(request).await?;
    let oldest_first = log.items.into_iter().rev();
    client.show_table(["SEQ", "TIME", "ACTOR", "ACTION", "SUBJECT", "DETAIL"], oldest_first.map(row))?;
    Ok(ExitCode::SUCCESS)
}

async fn verify(client: &Client) -> anyhow::Result<ExitCode> {
    let AuditCheck { valid, entries, hash, problem } =
        client.fetch(client.api(Method::GET, &["audit", "verify"])?).await?;
    match problem {
        None => client.say(format_args!("The audit log is sound: {entries} entries, ending in {hash}."))?,
        Some(problem) => client.say(format_args!("The audit log is broken: {problem}."))?,
    }
    Ok(if valid { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn row(record: AuditRecord) -> [String; 6] {
    let detail = output::brief(&record.detail.to_string(), 100);
    [record.seq.to_string(), output::timestamp(record.at), record.actor, record.action, record.subject, detail]
}
