//! `towline prp`.

mod scan;
mod view;

use std::process::ExitCode;

use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use towline_app::{NewPrp, Note, OwnKey, Page, Routed};
use towline_prp::{Code, Plan};
use towline_server::RouteRequest;

use crate::cli::{Common, ConfigFile};
use crate::client::{Client, checked};
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Read the plans in a folder, with no daemon
    Scan(scan::Args),
    /// List the signals, the most urgent first
    Signals(ConfigFile),
    /// List the watched plans, the most urgent first
    List {
        /// Only those with this status
        #[arg(long, value_parser = ["unreadable", "blocked", "failing", "waiting", "done", "active", "planned"])]
        status: Option<String>,
    },
    /// Show a plan's goal, progress and signals
    Show(Name),
    /// Create a plan with the next free number
    New {
        #[arg(required = true)]
        title: Vec<String>,
        #[arg(long)]
        goal: Option<String>,
        /// Which of prps.dirs [default: the first]
        #[arg(long)]
        dir: Option<String>,
    },
    /// Add a progress line
    Note {
        #[command(flatten)]
        plan: Name,
        /// The signal, such as dp, tr or bb
        code: Code,
        #[arg(required = true)]
        text: Vec<String>,
        /// Who it is from [default: the key's name]
        #[arg(long)]
        role: Option<String>,
    },
    /// Route the open signals that have never been routed
    Route {
        /// A plan's file or id
        #[arg(required_unless_present = "all", conflicts_with = "all")]
        file: Option<String>,
        /// Those of every plan
        #[arg(long)]
        all: bool,
    },
}

#[derive(clap::Args)]
pub(crate) struct Name {
    /// A plan's id or its file
    #[arg(value_name = "PRP", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    prp: String,
}

/// A file that is here by its whole path, which the daemon knows it by.
fn whole(name: String) -> String {
    let path = std::fs::canonicalize(&name).ok().filter(|path| path.is_file());
    path.map_or(name, |path| path.to_string_lossy().into())
}

pub(super) async fn run(common: &Common, command: Command) -> anyhow::Result<ExitCode> {
    let client = || Client::new(common, OwnKey::Admin);
    match command {
        Command::Scan(args) => return scan::run(common, &args),
        Command::Signals(own) => scan::signals(common, own)?,
        Command::List { status } => list(&client()?, status).await?,
        Command::Show(Name { prp }) => {
            let client = client()?;
            let plan: Plan = client.fetch(client.api(Method::GET, &["prps", &whole(prp)])?).await?;
            client.say(view::details(&plan))?;
        }
        Command::New { title, goal, dir } => {
            let (client, new) = (client()?, NewPrp { title: title.join(" "), goal: goal.unwrap_or_default(), dir });
            write(&client, client.api(Method::POST, &["prps"])?.json(&new), "Created").await?;
        }
        Command::Note { plan, code, text, role } => {
            let (client, note) = (client()?, Note { code, text: text.join(" "), role });
            write(&client, client.api(Method::POST, &["prps", &whole(plan.prp), "progress"])?.json(&note), "Added to")
                .await?;
        }
        Command::Route { file, all } => {
            let (client, request) = (client()?, RouteRequest { prp: file.map(whole), all });
            let Page::<Routed> { items, .. } =
                client.fetch(client.api(Method::POST, &["prps", "route"])?.json(&request)).await?;
            let lines = items.iter().map(|Routed { path, to, signals }| {
                format!("{path}: {} to {to}", view::codes(signals.iter().copied()))
            });
            client.say(
                lines.reduce(|all, line| all + "\n" + &line).unwrap_or("No open signal with a route is left.".into()),
            )?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn list(client: &Client, status: Option<String>) -> anyhow::Result<()> {
    let mut all = Page::<Plan> { items: Vec::new(), next: None };
    loop {
        let request = client.api(Method::GET, &["prps"])?.query(&[("status", &status), ("cursor", &all.next)]);
        let Page { items, next } =
            checked(request.query(&[("limit", towline_app::Paging::MOST)])).await?.json().await?;
        all.items.extend(items);
        all.next = next;
        match (&all.next, client.for_people()) {
            (Some(_), _) => {}
            (None, false) => return output::line(serde_json::to_string(&all)?),
            (None, true) if all.items.is_empty() => {
                return output::line("No plans. Set prps.dirs, and make one with \"towline prp new TITLE\".");
            }
            (None, true) => return view::table(all.items.iter().map(view::Row::of).collect()),
        }
    }
}

async fn write(client: &Client, request: RequestBuilder, verb: &str) -> anyhow::Result<()> {
    /// A plan, or the approval that it waits for.
    #[derive(Deserialize)]
    struct Written {
        id: String,
        path: Option<String>,
    }
    client.say(match client.fetch(request).await? {
        Written { id, path: Some(path) } => format!("{verb} {id}: {path}"),
        Written { id, path: None } => format!("Waiting for a decision: towline approve {id}"),
    })
}
