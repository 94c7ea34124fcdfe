//! `towline prp`.

mod scan;
mod view;

use std::process::ExitCode;

use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use towline_app::OwnKey;
use towline_base::{Page, Paging};
use towline_prp::{Code, NewPrp, Note, Plan, Routed};
use towline_server::RouteRequest;

use self::view::Summary;
use crate::cli::{Common, ConfigFile};
use crate::client::Client;
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Read the plans in a folder, and show their status
    ///
    /// This needs no daemon. With --fail-on, it can serve as a check in CI.
    Scan(scan::Args),
    /// List the signal codes and their meanings, the most urgent first
    ///
    /// This needs no daemon. The list includes the signals that the config adds.
    Signals(ConfigFile),
    /// List the plans that the daemon watches, the most urgent first
    List {
        /// List only the plans with this status
        #[arg(long, value_parser = ["unreadable", "blocked", "failing", "waiting", "done", "active", "planned"])]
        status: Option<String>,
    },
    /// Show a watched plan's goal, progress and signals
    Show(PlanArg),
    /// Create a plan with the next free number
    New(NewArgs),
    /// Add a progress line to a watched plan
    Note(NoteArgs),
    /// Route the open signals that have never been routed
    ///
    /// The signals that are already in a folder when the daemon first watches it are the baseline. They are not routed
    /// until you run this.
    Route(RouteArgs),
}

#[derive(clap::Args)]
pub(crate) struct PlanArg {
    /// The plan's id or its file
    #[arg(value_name = "PRP", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    prp: String,
}

#[derive(clap::Args)]
pub(crate) struct NewArgs {
    /// The plan's title
    #[arg(required = true)]
    title: Vec<String>,
    /// What the plan is to achieve
    #[arg(long)]
    goal: Option<String>,
    /// The folder for the plan, which is one of prps.dirs in the config [default: the first]
    #[arg(long)]
    dir: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct NoteArgs {
    #[command(flatten)]
    plan: PlanArg,
    /// The line's signal, such as dp, tr or bb; "towline prp signals" lists them
    code: Code,
    /// The line's text
    #[arg(required = true)]
    text: Vec<String>,
    /// Who the line is from [default: the key's name]
    #[arg(long)]
    role: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct RouteArgs {
    /// The plan's file or its id
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    file: Option<String>,
    /// Route the signals of every plan
    #[arg(long)]
    all: bool,
}

pub(super) async fn run(common: &Common, command: Command) -> anyhow::Result<ExitCode> {
    let client = || Client::new(common, OwnKey::Admin);
    match command {
        Command::Scan(args) => return scan::run(common, &args),
        Command::Signals(own) => scan::signals(common, own)?,
        Command::List { status } => list(&client()?, status).await?,
        Command::Show(plan) => show(&client()?, plan).await?,
        Command::New(args) => create(&client()?, args).await?,
        Command::Note(args) => add_note(&client()?, args).await?,
        Command::Route(args) => route(&client()?, args).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Turns the name of a file into its absolute path, by which the daemon knows it. Any other name may be an id.
fn resolve(name: String) -> String {
    match std::fs::canonicalize(&name) {
        Ok(path) if path.is_file() => path.to_string_lossy().into_owned(),
        _ => name,
    }
}

async fn list(client: &Client, status: Option<String>) -> anyhow::Result<()> {
    let plans = fetch_all(client, status).await?;
    if client.prints_json() {
        return output::line(serde_json::to_string(&Page { items: plans, next: None })?);
    }
    if plans.is_empty() {
        return output::line("No plans. Set prps.dirs, and make one with \"towline prp new TITLE\".");
    }
    let summaries: Vec<Summary> = plans.iter().map(Summary::of).collect();
    view::print_table(&summaries)
}

async fn fetch_all(client: &Client, status: Option<String>) -> anyhow::Result<Vec<Plan>> {
    let mut plans = Vec::new();
    let mut cursor = None;
    loop {
        let request = client
            .api(Method::GET, &["prps"])?
            .query(&[("status", &status), ("cursor", &cursor)])
            .query(&[("limit", Paging::MOST)]);
        let page: Page<Plan> = client.fetch_quietly(request).await?;
        plans.extend(page.items);
        cursor = page.next;
        if cursor.is_none() {
            return Ok(plans);
        }
    }
}

async fn show(client: &Client, plan: PlanArg) -> anyhow::Result<()> {
    let plan: Plan = client.fetch(client.api(Method::GET, &["prps", &resolve(plan.prp)])?).await?;
    client.say(view::details(&plan))
}

async fn create(client: &Client, args: NewArgs) -> anyhow::Result<()> {
    let body = NewPrp { title: args.title.join(" "), goal: args.goal.unwrap_or_default(), dir: args.dir };
    let request = client.api(Method::POST, &["prps"])?.json(&body);
    write(client, request, "Created").await
}

async fn add_note(client: &Client, args: NoteArgs) -> anyhow::Result<()> {
    let body = Note { code: args.code, text: args.text.join(" "), role: args.role };
    let request = client.api(Method::POST, &["prps", &resolve(args.plan.prp), "progress"])?.json(&body);
    write(client, request, "Added to").await
}

/// Sends a request that writes a plan, and says whether it was done or is held.
async fn write(client: &Client, request: RequestBuilder, verb: &str) -> anyhow::Result<()> {
    /// This is a plan if it has a path, and otherwise the approval that the write waits for.
    #[derive(Deserialize)]
    struct Written {
        id: String,
        path: Option<String>,
    }

    let Written { id, path } = client.fetch(request).await?;
    match path {
        Some(path) => client.say(format_args!("{verb} {id}: {path}")),
        None => client.say(format_args!("Waiting for a decision: towline approve {id}")),
    }
}

async fn route(client: &Client, args: RouteArgs) -> anyhow::Result<()> {
    let body = RouteRequest { prp: args.file.map(resolve), all: args.all };
    let routed: Page<Routed> = client.fetch(client.api(Method::POST, &["prps", "route"])?.json(&body)).await?;
    if routed.items.is_empty() {
        return client.say("No open signal with a route is left.");
    }
    for Routed { path, to, signals } in &routed.items {
        client.say(format_args!("{path}: {} to {to}", view::count_codes(signals)))?;
    }
    Ok(())
}
