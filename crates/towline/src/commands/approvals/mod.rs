//! `towline approvals`, `approve` and `reject`.

mod card;
mod editor;

use std::io::IsTerminal;
use std::time::Duration;

use reqwest::Method;
use serde_json::value::RawValue;
use towline_app::OwnKey;
use towline_gate::{Approval, Decision, Verdict};
use towline_server::Page;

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
    /// For the caller to read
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
    /// Also allow this caller this action, with any arguments, for a time such as 1h
    #[arg(long = "for", value_name = "TIME", value_parser = humantime::parse_duration)]
    allow_for: Option<Duration>,
}

pub(super) async fn list(common: &Common, args: ListArgs) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let request = client.api(Method::GET, &["approvals"])?.query(&[("state", (!args.all).then_some("pending"))]);
    let Page { items, next } =
        client.fetch::<Page<Approval>>(request.query(&[("limit", if args.all { 50 } else { 500 })])).await?;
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
        [
            it.id,
            it.state.as_str().into(),
            output::age(it.created_at),
            it.caller,
            output::brief(&it.action, 60),
            output::brief(it.arguments.get(), 80),
        ]
    };
    output::table(["ID", "STATE", "AGE", "CALLER", "ACTION", "ARGUMENTS"], items.into_iter().map(row))?;
    next.map_or(Ok(()), |_| output::line("There are older ones too."))
}

/// Shows each approval, oldest first, and asks.
async fn review(client: &Client, pending: Vec<Approval>) -> anyhow::Result<()> {
    for approval in pending.iter().rev() {
        output::write(card::render(approval, output::in_colour()).as_bytes())?;
        loop {
            let mut decision = Decision { status: Verdict::Approved, notes: None, arguments: None, allow_for: None };
            match prompt("[a]pprove, for an [h]our, [e]dit, [r]eject, [s]kip or [q]uit? ")?.as_deref() {
                Some("a") => {}
                Some("h") => decision.allow_for = Some(3600),
                Some("e") => match editor::edit(approval) {
                    Ok(edited) => decision.arguments = Some(edited),
                    Err(error) => {
                        output::note(format_args!("towline: {error:#}"));
                        continue;
                    }
                },
                Some("r") => (decision.status, decision.notes) = (Verdict::Rejected, prompt("Notes for the agent: ")?),
                Some("s") => break,
                Some("q") | None => return Ok(()),
                Some(_) => continue,
            }
            match send(client, &approval.id, &decision).await {
                Ok(()) => break,
                Err(error) => output::note(format_args!("towline: {error:#}")),
            }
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
    ApproveArgs { decide, edit, allow_for }: ApproveArgs,
) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let arguments: Option<Box<RawValue>> = match edit {
        true => {
            Some(editor::edit(&checked(client.api(Method::GET, &["approvals", &decide.id])?).await?.json().await?)?)
        }
        false => None,
    };
    let decision = Decision {
        status: Verdict::Approved,
        notes: decide.notes,
        arguments,
        allow_for: allow_for.map(|time| time.as_secs()),
    };
    send(&client, &decide.id, &decision).await
}

pub(super) async fn reject(common: &Common, DecideArgs { id, notes }: DecideArgs) -> anyhow::Result<()> {
    send(
        &Client::new(common, OwnKey::Admin)?,
        &id,
        &Decision { status: Verdict::Rejected, notes, arguments: None, allow_for: None },
    )
    .await
}

async fn send(client: &Client, id: &str, decision: &Decision) -> anyhow::Result<()> {
    let Approval { id, state, action, caller, .. } =
        client.fetch(client.api(Method::POST, &["approvals", id, "decision"])?.json(decision)).await?;
    client.say(format_args!("The approval {id} ({action:.200}, for {caller}) is {}.", state.as_str()))
}
