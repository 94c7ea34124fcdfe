//! `towline approvals`, `approve` and `reject`.

mod card;
mod editor;

use std::io::IsTerminal;
use std::time::Duration;

use reqwest::Method;
use towline_app::{OwnKey, Page};
use towline_gate::{Approval, Decision, State, Verdict};

use crate::cli::Common;
use crate::client::{Client, checked};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct ListArgs {
    /// List the newest in any state, and ask nothing
    #[arg(long)]
    all: bool,
}

#[derive(clap::Args)]
pub(crate) struct DecideArgs {
    /// The approval's id, or a prefix that no other has
    id: String,
    /// For the caller to read, or the answer to a plan's signal
    #[arg(short = 'm', long, visible_alias = "note")]
    notes: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct ApproveArgs {
    #[command(flatten)]
    decide: DecideArgs,
    /// Change the arguments, or the proposed file, in $VISUAL or $EDITOR first
    #[arg(long)]
    edit: bool,
    /// Also allow the same again for a time such as 1h: what the same rule holds, and of shell text only this command
    #[arg(long = "for", value_name = "TIME", value_parser = humantime::parse_duration)]
    allow_for: Option<Duration>,
    /// Which way to approve it, where the agent offers several
    #[arg(long, value_name = "ID")]
    choice: Option<String>,
}

pub(super) async fn list(common: &Common, args: ListArgs) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let request = client.api(Method::GET, &["approvals"])?.query(&[("state", (!args.all).then_some("pending"))]);
    let Page { items, next } = client
        .fetch::<Page<Approval>>(request.query(&[("limit", if args.all { 50 } else { towline_app::Paging::MOST })]))
        .await?;
    if !client.for_people() {
        return Ok(());
    }
    if items.is_empty() {
        return output::line("Nothing waits for a decision.");
    }
    if !args.all && std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
        return review(&client, items).await;
    }
    let row = |it: Approval| {
        let state = state(&it);
        let signals = towline_wire::Object::or_empty(it.arguments.get()).string("signals").filter(|_| it.is_question());
        [
            it.id,
            state,
            output::age(it.created_at),
            it.caller,
            output::brief(&it.action, 60),
            output::brief(signals.as_deref().unwrap_or(it.arguments.get()), 80),
        ]
    };
    output::table(["ID", "STATE", "AGE", "CALLER", "ACTION", "ARGUMENTS"], items.into_iter().map(row))?;
    next.map_or(Ok(()), |_| output::line("There are older ones too."))
}

/// The decision, and what became of an action that it allows.
fn state(approval: &Approval) -> String {
    match (approval.state.as_str(), approval.outcome(), &approval.error) {
        (state, Some("failed"), Some(error)) => format!("{state}, failed: {}", output::brief(error, 100)),
        (state, Some(outcome), _) => format!("{state}, {outcome}"),
        (state, None, _) => state.into(),
    }
}

async fn current(client: &Client, id: &str) -> anyhow::Result<Approval> {
    Ok(checked(client.api(Method::GET, &["approvals", id])?).await?.json().await?)
}

/// Shows each approval, oldest first, and asks until it is decided, here or elsewhere.
async fn review(client: &Client, pending: Vec<Approval>) -> anyhow::Result<()> {
    for Approval { id, .. } in pending.iter().rev() {
        loop {
            let approval = current(client, id).await?;
            if approval.state != State::Pending {
                break;
            }
            output::write(card::render(&approval, output::in_colour()).as_bytes())?;
            let mut decision = Decision::from(Verdict::Approved);
            let is_editable = towline_app::draft::check_editable(&approval).is_ok();
            let choices = match (approval.can_be_granted(), is_editable) {
                _ if approval.is_question() => "[a]nswer,",
                (true, true) => "[a]pprove, for an [h]our, [e]dit,",
                (true, false) => "[a]pprove, for an [h]our,",
                (false, true) => "[a]pprove, [e]dit,",
                (false, false) => "[a]pprove,",
            };
            let sent = match prompt(&format!("{choices} [r]eject, [s]kip or [q]uit? "))?.as_deref() {
                Some("a") if approval.is_question() => {
                    send(client, id, &Decision { notes: prompt("Your answer: ")?, ..decision }).await
                }
                Some("a") if !approval.choices.is_empty() => {
                    let number = prompt("Which way, by its number? ")?.and_then(|typed| typed.parse::<usize>().ok());
                    let choice = number.and_then(|number| approval.choices.get(number.checked_sub(1)?));
                    send(client, id, &Decision { choice: choice.map(|choice| choice.id.clone()), ..decision }).await
                }
                Some("a") => send(client, id, &decision).await,
                Some("h") => send(client, id, &Decision { allow_for: Some(3600), ..decision }).await,
                Some("e") => send_edited(client, &approval, decision).await,
                Some("r") => {
                    (decision.status, decision.notes) = (Verdict::Rejected, prompt("Notes for the agent: ")?);
                    send(client, id, &decision).await
                }
                Some("s") => break,
                Some("q") | None => return Ok(()),
                Some(_) => Err(anyhow::anyhow!("answer with one of the letters in brackets")),
            };
            sent.unwrap_or_else(|error| output::note(format_args!("towline: {error:#}")));
        }
    }
    Ok(())
}

/// `None` at the end of input.
fn prompt(question: &str) -> anyhow::Result<Option<String>> {
    output::write(question.as_bytes())?;
    Ok(std::io::stdin().lines().next().transpose()?.map(|line| line.trim().to_owned()))
}

pub(super) async fn approve(
    common: &Common,
    ApproveArgs { decide, edit, allow_for, choice }: ApproveArgs,
) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let allow_for = allow_for.map(|time| time.as_secs());
    let decision = Decision { status: Verdict::Approved, notes: decide.notes, arguments: None, allow_for, choice };
    match edit {
        true => send_edited(&client, &current(&client, &decide.id).await?, decision).await,
        false => send(&client, &decide.id, &decision).await,
    }
}

/// An edit that is not accepted stays in its file.
async fn send_edited(client: &Client, approval: &Approval, decision: Decision) -> anyhow::Result<()> {
    towline_app::draft::check_editable(approval)?;
    let draft = editor::edit(approval)?;
    let sending = async {
        let arguments = Some(editor::arguments(approval, draft.path())?);
        send(client, &approval.id, &Decision { arguments, ..decision }).await
    };
    let Err(error) = sending.await else { return Ok(()) };
    Err(error.context(format!("the edit is kept in {}", draft.keep()?.1.display())))
}

pub(super) async fn reject(common: &Common, DecideArgs { id, notes }: DecideArgs) -> anyhow::Result<()> {
    send(&Client::new(common, OwnKey::Admin)?, &id, &Decision { notes, ..Verdict::Rejected.into() }).await
}

async fn send(client: &Client, id: &str, decision: &Decision) -> anyhow::Result<()> {
    let approval: Approval =
        client.fetch(client.api(Method::POST, &["approvals", id, "decision"])?.json(decision)).await?;
    let Approval { id, state, action, caller, .. } = &approval;
    client.say(format_args!("The approval {id} ({action:.200}, for {caller}) is {}.", state.as_str()))?;
    if let Some(seconds) = decision.allow_for {
        let time = humantime::format_duration(Duration::from_secs(seconds));
        client.say(format_args!("For {time}, {caller} is also allowed {}.", approval.grant_wording()))?;
    }
    Ok(())
}
