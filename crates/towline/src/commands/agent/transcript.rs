//! `towline agent transcript`.

use anyhow::Context;
use reqwest::StatusCode;
use towline_agents::view::history;

use crate::client::{Client, refusal_status};
use crate::commands::conversation::{Detail, History, print_json};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An agent's name for its whole conversation, or a run's id for that run alone
    ///
    /// With --json, a name stands for the agent's latest run.
    #[arg(value_name = "NAME|ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    agent_or_run: String,
    /// Keep printing new entries until the run ends
    #[arg(short, long)]
    follow: bool,
    /// Print all of each tool's input and output, however long
    #[arg(long)]
    full: bool,
}

pub(super) async fn run(client: &Client, args: Args) -> anyhow::Result<()> {
    let name = &args.agent_or_run;
    let mut printing = History::new(client, if args.full { Detail::Full } else { Detail::Usual });
    let agent = client.agent(name).await?;
    // An agent that is no longer in the config is known by its messages.
    let mut messages = Vec::new();
    if agent.is_none() || !client.prints_json() {
        match client.all_messages(Some(name), None).await {
            Err(error) if refusal_status(&error) == Some(StatusCode::FORBIDDEN) => {}
            listed => messages = listed?,
        }
    }
    if messages.is_empty() {
        let run = client.run_of(name).await?.id;
        if client.prints_json() {
            return print_json(client, &run, args.follow).await;
        }
        return printing.print_run(&run, args.follow).await;
    }

    let last_delivery = history(&messages).into_iter().rev().find_map(|item| item.delivery);
    let run = agent.and_then(|agent| agent.run_id).or(last_delivery.map(|delivery| delivery.run_id));
    if client.prints_json() {
        let run = run.with_context(|| format!("the agent \"{name}\" has not run yet"))?;
        return print_json(client, &run, args.follow).await;
    }
    printing.print_queue(&messages, if args.follow { run.as_ref() } else { None }).await
}
