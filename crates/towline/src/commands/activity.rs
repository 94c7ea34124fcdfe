//! `towline activity`.

use std::num::NonZeroUsize;

use reqwest::Method;
use towline_activity::{Item, Query};
use towline_app::{OwnKey, Status};
use towline_base::Page;

use crate::cli::Common;
use crate::client::Client;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show only records that contain this text, in a name, the rule, the arguments, the error or an id
    text: Option<String>,
    /// Show only what ended within this time, such as 12h, or after a moment such as 2026-05-01T08:00:00Z
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Show only the actions of this key
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// Show only the actions that match this glob, such as 'tool:git/*'
    #[arg(long, value_name = "GLOB")]
    action: Option<String>,
    /// Show only this outcome or verdict, such as ok, failed, denied, rejected, approved or granted
    #[arg(long)]
    outcome: Option<String>,
    /// How many of the newest matching records to show
    #[arg(long, default_value = "50")]
    limit: NonZeroUsize,
}

pub(super) async fn run(common: &Common, args: Args) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let Args { text, since, caller, action, outcome, limit } = args;
    let found = search(&client, &Query { since, caller, action, outcome, text }, limit.get()).await?;
    if client.prints_json() {
        return output::line(serde_json::to_string(&found)?);
    }

    if found.items.is_empty() {
        output::line("No activity matches.")?;
    } else {
        let oldest_first = found.items.iter().rev();
        output::table(["TIME", "CALLER", "ACTION", "VERDICT", "OUTCOME", "TOOK", "DETAIL"], oldest_first.map(row))?;
    }
    if found.next.is_some() {
        output::note(format_args!("These are the newest {limit}. Raise --limit to look further back."));
    }
    let status: Status = client.fetch_quietly(client.api(Method::GET, &["status"])?).await?;
    if !status.activity.enabled {
        output::warn("nothing new is recorded, because activity.enabled is false in the config");
    }
    if let Some(error) = &status.activity.error {
        output::warn(format_args!("the newest {} records can't be written: {error}", status.activity.waiting));
    }
    Ok(())
}

/// Goes on from page to page until it has `limit` records, or there are no more.
async fn search(client: &Client, query: &Query, limit: usize) -> anyhow::Result<Page<Item>> {
    let mut found = Page { items: Vec::new(), next: None };
    loop {
        let request = client.api(Method::GET, &["activity"])?.query(query);
        let request = request.query(&[("cursor", &found.next)]).query(&[("limit", limit - found.items.len())]);
        let page: Page<Item> = client.fetch_part(request).await?;
        found.items.extend(page.items);
        found.next = page.next;
        if found.next.is_none() || found.items.len() >= limit {
            return Ok(found);
        }
    }
}

fn row(item: &Item) -> [String; 7] {
    let caller = match &item.client {
        Some(client) => format!("{} ({})", item.caller, output::brief(client, 24)),
        None => item.caller.clone(),
    };
    [
        output::timestamp(item.at),
        caller,
        output::brief(&item.action, 50),
        output::name(item.verdict),
        output::name(item.outcome),
        took(item.took_ms),
        output::brief(&item.summary(), 80),
    ]
}

fn took(milliseconds: f64) -> String {
    match milliseconds {
        ..1000.0 => format!("{milliseconds:.0} ms"),
        ..120_000.0 => format!("{:.1} s", milliseconds / 1000.0),
        _ => format!("{:.0} min", milliseconds / 60_000.0),
    }
}
