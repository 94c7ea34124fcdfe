//! Asks a person at a terminal about each approval that waits.

use anyhow::anyhow;
use towline_gate::{Approval, Decision, State, Verdict};

use super::{answers, card, current, send, send_edited};
use crate::client::Client;
use crate::output;

/// How long the answer "h" allows an action for.
const GRANT_SECONDS: u64 = 3600;

/// Shows each approval, oldest first, and asks until it is decided, here or elsewhere.
pub(super) async fn review(client: &Client, newest_first: &[Approval]) -> anyhow::Result<()> {
    for listed in newest_first.iter().rev() {
        let id = &listed.id;
        loop {
            let approval = current(client, id).await?;
            if approval.state != State::Pending {
                break;
            }
            output::write(card::render(&approval, output::in_colour()).as_bytes())?;
            let approved = Decision::from(Verdict::Approved);
            let sent = match prompt(&menu(&approval))?.as_deref() {
                Some("a") => send(client, id, &ask_how_to_approve(&approval)?).await,
                Some("h") => send(client, id, &Decision { allow_for: Some(GRANT_SECONDS), ..approved }).await,
                Some("w") => send(client, id, &Decision { always: true, ..approved }).await,
                Some("e") => send_edited(client, &approval, approved).await,
                Some("r") => {
                    let notes = prompt("Notes for the agent: ")?;
                    send(client, id, &Decision { notes, ..Decision::from(Verdict::Rejected) }).await
                }
                Some("s") => break,
                Some("q") | None => return Ok(()),
                Some(_) => Err(anyhow!("answer with one of the letters in brackets")),
            };
            if let Err(error) = sent {
                output::note(format_args!("towline: {error:#}"));
            }
        }
    }
    Ok(())
}

fn menu(approval: &Approval) -> String {
    let mut options = Vec::new();
    if approval.is_question() {
        options.push("[a]nswer");
    } else {
        options.push("[a]pprove");
        if approval.can_be_granted() {
            options.extend(["for an [h]our", "al[w]ays"]);
        }
        if approval.action.check_editable().is_ok() {
            options.push("[e]dit");
        }
    }
    format!("{}, [r]eject, [s]kip or [q]uit? ", options.join(", "))
}

/// Asks for the answer or the choice, if the approval needs one.
fn ask_how_to_approve(approval: &Approval) -> anyhow::Result<Decision> {
    let mut decision = Decision::from(Verdict::Approved);
    if approval.is_agent_question() {
        decision.answers = answers::ask(&approval.questions)?;
    } else if approval.is_question() {
        decision.notes = prompt("Your answer: ")?;
    } else if !approval.choices.is_empty() {
        let typed = prompt("Which way, by its number? ")?.unwrap_or_default();
        decision.choice = choice_by_number(approval, &typed);
    }
    Ok(decision)
}

/// Returns the id of a choice. The card numbers them from 1.
fn choice_by_number(approval: &Approval, typed: &str) -> Option<String> {
    let number: usize = typed.parse().ok()?;
    let choice = approval.choices.get(number.checked_sub(1)?)?;
    Some(choice.id.clone())
}

/// Returns the line that the person types, or `None` at the end of input.
pub(super) fn prompt(question: &str) -> anyhow::Result<Option<String>> {
    output::write(question.as_bytes())?;
    let mut line = String::new();
    if std::io::stdin().read_line(&mut line)? == 0 {
        return Ok(None);
    }
    Ok(Some(line.trim().to_owned()))
}
