//! `towline approvals`, `approve` and `reject`.

mod answers;
mod card;
mod editor;
mod review;

use std::io::IsTerminal;
use std::path::Path;
use std::time::Duration;

use reqwest::Method;
use towline_app::OwnKey;
use towline_base::{Page, Paging};
use towline_gate::{Approval, Decision, Verdict};
use towline_wire::Object;

use crate::cli::Common;
use crate::client::Client;
use crate::output;

/// How many approvals `--all` lists.
const HISTORY_LENGTH: usize = 50;

#[derive(clap::Args)]
pub(crate) struct ListArgs {
    /// List the newest approvals, decided ones too, and ask nothing
    #[arg(long)]
    all: bool,
}

#[derive(clap::Args)]
pub(crate) struct DecideArgs {
    /// The approval's id, or a prefix that no other has
    id: String,
    /// A note for the caller to read, or the answer to a question
    #[arg(short = 'm', long, visible_alias = "note")]
    notes: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct ApproveArgs {
    #[command(flatten)]
    decide: DecideArgs,
    /// First change the arguments, or the proposed file, in $VISUAL or $EDITOR
    #[arg(long)]
    edit: bool,
    /// Also let the caller do the same again for this long, such as 1h
    ///
    /// This makes a grant. It covers this caller, this workspace, and this tool or commands with these leading words.
    #[arg(long = "for", value_name = "TIME", value_parser = humantime::parse_duration)]
    allow_for: Option<Duration>,
    /// Also let the caller do the same again until you revoke that
    #[arg(long, conflicts_with = "allow_for")]
    always: bool,
    /// The id of the option to approve, where the agent offers several
    ///
    /// Repeat this for a question that takes several options.
    #[arg(long, value_name = "ID")]
    choice: Vec<String>,
    /// The answer to one of an agent's questions, by its number, such as 2=SQLite; repeat this for several
    #[arg(long, value_name = "NUMBER=TEXT", value_parser = answers::parse)]
    answer: Vec<(String, String)>,
}

pub(super) async fn list(common: &Common, args: ListArgs) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let mut request = client.api(Method::GET, &["approvals"])?;
    if args.all {
        request = request.query(&[("limit", HISTORY_LENGTH)]);
    } else {
        request = request.query(&[("state", "pending")]).query(&[("limit", Paging::MOST)]);
    }
    let page: Page<Approval> = client.fetch(request).await?;
    if client.prints_json() {
        return Ok(());
    }
    if page.items.is_empty() {
        return output::line("Nothing waits for a decision.");
    }
    if !args.all && std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
        return review::review(&client, &page.items).await;
    }
    output::table(["ID", "STATE", "AGE", "CALLER", "ACTION", "ARGUMENTS"], page.items.iter().map(row))?;
    if page.next.is_some() {
        output::line("There are older ones too.")?;
    }
    Ok(())
}

fn row(approval: &Approval) -> [String; 6] {
    let arguments = approval.arguments.get();
    let asked = if approval.is_agent_question() { "message" } else { "signals" };
    let question = if approval.is_question() { Object::or_empty(arguments).string(asked) } else { None };
    [
        approval.id.to_string(),
        describe_state(approval),
        output::age(approval.created_at),
        approval.asker(),
        output::brief(&approval.action.name(), 60),
        output::brief(question.as_deref().unwrap_or(arguments), 80),
    ]
}

/// Names the decision, and what became of an action that it allows.
fn describe_state(approval: &Approval) -> String {
    let state = approval.state.as_str();
    match (approval.outcome(), &approval.error) {
        (Some("failed"), Some(error)) => format!("{state}, failed: {}", output::brief(error, 100)),
        (Some(outcome), _) => format!("{state}, {outcome}"),
        (None, _) => state.to_owned(),
    }
}

pub(super) async fn approve(common: &Common, args: ApproveArgs) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let DecideArgs { id, notes } = args.decide;
    let mut decision = Decision {
        status: Verdict::Approved,
        notes,
        arguments: None,
        allow_for: args.allow_for.map(|time| time.as_secs()),
        always: args.always,
        choice: None,
        answers: answers::by_question(args.answer),
    };
    match args.choice.as_slice() {
        [] | [_] => decision.choice = args.choice.first().cloned(),
        several => answers::add_choices(&current(&client, &id).await?, several, &mut decision.answers)?,
    }
    if args.edit {
        let approval = current(&client, &id).await?;
        return send_edited(&client, &approval, decision).await;
    }
    send(&client, &id, &decision).await
}

pub(super) async fn reject(common: &Common, args: DecideArgs) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let decision = Decision { notes: args.notes, ..Decision::from(Verdict::Rejected) };
    send(&client, &args.id, &decision).await
}

async fn current(client: &Client, id: &str) -> anyhow::Result<Approval> {
    client.fetch_quietly(client.api(Method::GET, &["approvals", id])?).await
}

/// Lets the person edit the arguments, and sends the decision with them. An edit that is not accepted stays in its file.
async fn send_edited(client: &Client, approval: &Approval, decision: Decision) -> anyhow::Result<()> {
    approval.action.check_editable()?;
    let file = editor::edit(approval)?;
    if let Err(error) = send_with_file(client, approval, decision, file.path()).await {
        let path = file.into_temp_path().keep()?;
        return Err(error.context(format!("the edit is kept in {}", path.display())));
    }
    Ok(())
}

async fn send_with_file(client: &Client, approval: &Approval, decision: Decision, file: &Path) -> anyhow::Result<()> {
    let arguments = Some(editor::arguments(approval, file)?);
    send(client, &approval.id, &Decision { arguments, ..decision }).await
}

async fn send(client: &Client, id: &str, decision: &Decision) -> anyhow::Result<()> {
    let request = client.api(Method::POST, &["approvals", id, "decision"])?.json(decision);
    let approval: Approval = client.fetch(request).await?;
    let Approval { id, state, action, caller, .. } = &approval;
    client.say(format_args!("The approval {id} ({action:.200}, for {caller}) is {}.", state.as_str()))?;
    let how_long = match decision.allow_for {
        Some(seconds) => format!("For {}", humantime::format_duration(Duration::from_secs(seconds))),
        None if decision.always => "Until you revoke it".to_owned(),
        None => return Ok(()),
    };
    for cover in &approval.grant {
        client.say(format_args!("{how_long}, {caller} is also allowed {cover}."))?;
    }
    Ok(())
}
