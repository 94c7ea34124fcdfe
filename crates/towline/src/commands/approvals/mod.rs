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
use towline_gate::{Action, Approval, Decision, State, Verdict};
use towline_wire::{Object, json};

pub(super) use self::card::paint_diff;
pub(super) use self::review::{Asked, ask_aside, can_ask_aside};
use crate::cli::Common;
use crate::client::Client;
use crate::output;

/// How many approvals `--all` lists.
const HISTORY_LENGTH: usize = 50;
/// A table shows this many characters of the arguments of an approval that waits, besides its whole command.
const MAX_LISTED_ARGUMENTS: usize = 1000;

#[derive(clap::Args)]
pub(crate) struct ListArgs {
    /// Show all of this one approval, by its id or a prefix that no other has
    #[arg(conflicts_with = "all", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    id: Option<String>,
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
    if let Some(id) = &args.id {
        return show_one(&client, id).await;
    }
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
    if !args.all && is_interactive() {
        return review::review(&client, &page.items).await;
    }
    print_table(&page.items)?;
    if page.next.is_some() {
        output::line("There are older ones too.")?;
    }
    Ok(())
}

fn is_interactive() -> bool {
    std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}

async fn show_one(client: &Client, id: &str) -> anyhow::Result<()> {
    let approval: Approval = client.fetch(client.api(Method::GET, &["approvals", id])?).await?;
    if client.prints_json() {
        return Ok(());
    }
    if approval.state == State::Pending && is_interactive() {
        return review::review(client, &[approval]).await;
    }
    output::write(card::render(&approval, output::in_colour()).as_bytes())?;
    client.say(format_args!("It is {}.", describe_state(&approval)))
}

/// Returns all of an approval, as harmless text.
pub(super) fn card(approval: &Approval) -> String {
    card::render(approval, false)
}

pub(super) fn print_table(approvals: &[Approval]) -> anyhow::Result<()> {
    output::table(["ID", "STATE", "AGE", "CALLER", "ACTION", "ARGUMENTS"], approvals.iter().map(row))
}

fn row(approval: &Approval) -> [String; 6] {
    [
        approval.id.to_string(),
        describe_state(approval),
        output::age(approval.created_at),
        approval.asker(),
        output::brief(&approval.action.name(), 60),
        describe_arguments(approval),
    ]
}

/// Puts the arguments on one line, with the command first. The command of an approval that waits is never cut.
fn describe_arguments(approval: &Approval) -> String {
    let arguments = Object::or_empty(approval.arguments.get());
    let lead = match approval.action {
        Action::Signal { .. } => "signals",
        Action::Question { .. } => "message",
        _ => "command",
    };
    let command = arguments.string(lead).unwrap_or_default();
    let mut others = Vec::new();
    for (name, raw) in arguments.iter() {
        // Towline makes the arguments of an agent's request, and some of them only repeat others.
        let says_nothing = matches!(approval.action, Action::Agent { .. })
            && (name == "agent"
                || matches!(raw, "\"\"" | "[]")
                || (!command.is_empty() && matches!(&*name, "raw" | "title")));
        if !says_nothing && (name != lead || command.is_empty()) {
            others.push((name, raw));
        }
    }
    let mut line = String::new();
    if !command.is_empty() {
        // In quotes, a line break or a second command can't pass for something else.
        line = format!("{}  ", json::quote(&command));
    }
    let others = if arguments.is_empty() { approval.arguments.get().to_owned() } else { json::object(others) };
    if approval.state != State::Pending {
        return output::brief(&(line + &others), 80);
    }
    line.extend(others.chars().take(MAX_LISTED_ARGUMENTS));
    if others.chars().nth(MAX_LISTED_ARGUMENTS).is_some() {
        line += &format!("… (\"towline approvals {}\" shows the rest)", approval.id);
    }
    line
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
        several => answers::add_choices(&client.approval(&id).await?, several, &mut decision.answers)?,
    }
    if args.edit {
        let approval = client.fetch_quietly(client.api(Method::GET, &["approvals", &id])?).await?;
        return client.say(send_edited(&client, &approval, decision).await?);
    }
    client.say(send(&client, &id, &decision).await?)
}

pub(super) async fn reject(common: &Common, args: DecideArgs) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let decision = Decision { notes: args.notes, ..Decision::from(Verdict::Rejected) };
    client.say(send(&client, &args.id, &decision).await?)
}

/// Lets the person edit the arguments, and sends the decision with them. An edit that is not accepted stays in its file.
async fn send_edited(client: &Client, approval: &Approval, decision: Decision) -> anyhow::Result<String> {
    approval.action.check_editable()?;
    let file = editor::edit(approval)?;
    match send_with_file(client, approval, decision, file.path()).await {
        Ok(outcome) => Ok(outcome),
        Err(error) => {
            let path = file.into_temp_path().keep()?;
            Err(error.context(format!("the edit is kept in {}", path.display())))
        }
    }
}

async fn send_with_file(
    client: &Client,
    approval: &Approval,
    decision: Decision,
    file: &Path,
) -> anyhow::Result<String> {
    let arguments = Some(editor::arguments(approval, file)?);
    send(client, &approval.id, &Decision { arguments, ..decision }).await
}

/// Returns what to tell the person of the outcome.
async fn send(client: &Client, id: &str, decision: &Decision) -> anyhow::Result<String> {
    let request = client.api(Method::POST, &["approvals", id, "decision"])?.json(decision);
    let approval: Approval = client.fetch(request).await?;
    let Approval { id, state, action, caller, .. } = &approval;
    let mut outcome = format!("The approval {id} ({action:.200}, for {caller}) is {}.", state.as_str());
    let how_long = match decision.allow_for {
        Some(seconds) => format!("For {}", humantime::format_duration(Duration::from_secs(seconds))),
        None if decision.always => "Until you revoke it".to_owned(),
        None => return Ok(outcome),
    };
    for cover in &approval.grant {
        outcome += &format!("\n{how_long}, {caller} is also allowed {cover}.");
    }
    Ok(outcome)
}
