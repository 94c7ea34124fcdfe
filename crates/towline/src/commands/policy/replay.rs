//! `towline policy replay`.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use reqwest::Method;
use serde::Serialize;
use towline_activity::{Item, Query};
use towline_app::{Change, OwnKey, Replayed};
use towline_base::{Page, Paging};
use towline_config::{Config, Sources};
use towline_gate::Effect;

use super::decision_name;
use crate::cli::Common;
use crate::client::Client;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct ReplayArgs {
    /// The draft config
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Try only what ended within this time, such as 12h
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Try only the actions of this key
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// Try only the actions that match this glob, such as 'agent:*'
    #[arg(long, value_name = "GLOB")]
    action: Option<String>,
    /// How many of the newest records to try
    #[arg(long, default_value = "10000")]
    limit: NonZeroUsize,
}

/// Actions that look the same, and would all be decided differently in the same way.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
struct Difference {
    before: Option<Effect>,
    after: Option<Effect>,
    caller: String,
    action: String,
    detail: String,
    why: String,
    /// The record has only the start of its arguments, so the draft may decide the whole otherwise.
    arguments_cut: bool,
}

#[derive(Serialize)]
struct Counted {
    count: usize,
    #[serde(flatten)]
    difference: Difference,
}

#[derive(Default, Serialize)]
struct Report {
    /// How many actions the draft was tried on.
    tried: usize,
    changed: usize,
    /// How many records lack their arguments.
    unknown: usize,
    /// There are older records than those that were tried.
    has_older: bool,
    differences: Vec<Counted>,
}

pub(super) async fn run(common: &Common, args: ReplayArgs) -> anyhow::Result<()> {
    let config = Config::load(Sources { file: Some(args.config), ..Sources::default() })?;
    let client = Client::new(common, OwnKey::Admin)?;
    let query = Query { since: args.since, caller: args.caller, action: args.action, outcome: None, text: None };
    let report = replay(&client, &config, &query, args.limit.get()).await?;
    if client.prints_json() {
        return output::line(serde_json::to_string(&report)?);
    }
    print(&report)
}

async fn replay(client: &Client, config: &Config, query: &Query, limit: usize) -> anyhow::Result<Report> {
    let mut report = Report::default();
    let mut counts = HashMap::new();
    let mut cursor: Option<String> = None;
    let mut left = limit;
    loop {
        let request = client.api(Method::GET, &["activity"])?.query(query);
        let request = request.query(&[("cursor", &cursor)]).query(&[("limit", left.min(Paging::MOST))]);
        let page: Page<Item> = client.fetch_part(request).await?;
        for item in &page.items {
            match towline_app::replay(config, item) {
                Replayed::NotRuled => {}
                Replayed::Unknown => report.unknown += 1,
                Replayed::Same => report.tried += 1,
                Replayed::Changed(change) => {
                    report.tried += 1;
                    report.changed += 1;
                    *counts.entry(difference(item, &change)).or_default() += 1;
                }
            }
        }
        left = left.saturating_sub(page.items.len());
        cursor = page.next;
        if cursor.is_none() || left == 0 {
            break;
        }
    }
    report.has_older = cursor.is_some();
    report.differences = counts.into_iter().map(|(difference, count)| Counted { count, difference }).collect();
    report
        .differences
        .sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.difference.detail.cmp(&b.difference.detail)));
    Ok(report)
}

fn difference(item: &Item, change: &Change) -> Difference {
    Difference {
        before: change.before,
        after: change.now.effect,
        caller: item.caller.clone(),
        action: item.action.clone(),
        detail: item.summary(),
        why: change.now.to_string(),
        arguments_cut: item.arguments_cut,
    }
}

fn print(report: &Report) -> anyhow::Result<()> {
    if !report.differences.is_empty() {
        output::table(
            ["COUNT", "WAS", "WOULD BE", "CALLER", "ACTION", "DETAIL", "WHY"],
            report.differences.iter().map(row),
        )?;
    }
    output::line(format_args!("The draft would decide {} of {} actions differently.", report.changed, report.tried))?;
    if report.unknown > 0 {
        output::warn(format_args!(
            "{} more could not be tried, since you can't see their arguments or none were kept",
            report.unknown
        ));
    }
    if report.has_older {
        output::note("These are the newest records. Raise --limit to look further back.");
    }
    Ok(())
}

fn row(Counted { count, difference }: &Counted) -> [String; 7] {
    let doubt = if difference.arguments_cut { " (its arguments were shortened)" } else { "" };
    [
        count.to_string(),
        decision_name(difference.before),
        decision_name(difference.after),
        difference.caller.clone(),
        output::brief(&difference.action, 50),
        output::brief(&difference.detail, 80),
        output::brief(&difference.why, 120) + doubt,
    ]
}
