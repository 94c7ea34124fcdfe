//! Asks a person at a terminal about approvals that wait.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::anyhow;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};
use towline_gate::{Approval, Decision, State, Verdict};

use super::{answers, card, send, send_edited};
use crate::client::Client;
use crate::output;

/// How long the answer "h" allows an action for.
const GRANT_SECONDS: u64 = 3600;
/// How often it looks whether someone else has decided.
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// What is typed this soon after someone else has decided was meant for that approval, and not for the next.
const REACTION_TIME: Duration = Duration::from_secs(1);

pub(crate) enum Asked {
    /// It was decided here or elsewhere, or it is over.
    Decided,
    Skipped,
    Quit,
}

/// Where the cards and the questions are written.
#[derive(Clone, Copy)]
pub(super) enum Screen {
    Stdout,
    Stderr,
}

enum Answer {
    Send(Decision),
    Edit,
    Leave(Asked),
    Unknown,
}

/// Shows each approval, oldest first, and asks until it is decided, here or elsewhere.
pub(super) async fn review(client: &Client, newest_first: &[Approval]) -> anyhow::Result<()> {
    for listed in newest_first.iter().rev() {
        if let Asked::Quit = ask(client, &listed.id, Screen::Stdout).await? {
            break;
        }
    }
    Ok(())
}

/// Whether a command whose standard output is for something else can ask. One in the background would be stopped for it.
pub(crate) fn can_ask_aside() -> bool {
    let is_in_background = tcgetpgrp(std::io::stdin()).is_ok_and(|group| group != rustix::process::getpgrp());
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal() && !is_in_background
}

/// Asks about one approval on standard error. What was typed before its card appeared is no answer.
pub(crate) async fn ask_aside(client: &Client, id: &str) -> anyhow::Result<Asked> {
    tcflush(std::io::stdin(), QueueSelector::IFlush)?;
    ask(client, id, Screen::Stderr).await
}

async fn ask(client: &Client, id: &str, screen: Screen) -> anyhow::Result<Asked> {
    loop {
        let approval = client.approval(id).await?;
        if approval.state != State::Pending {
            return Ok(Asked::Decided);
        }
        screen.write(&card::render(&approval, output::user_allows_colour()))?;
        let answer = tokio::select! {
            answer = read_answer(&approval, screen) => answer?,
            decided = decided_elsewhere(client, id) => {
                screen.write(&output::visible(&format!("\n{}\n", what_became_of(&decided?))))?;
                tokio::time::sleep(REACTION_TIME).await;
                tcflush(std::io::stdin(), QueueSelector::IFlush)?;
                return Ok(Asked::Decided);
            }
        };
        let sent = match answer {
            Answer::Send(decision) => send(client, id, &decision).await,
            Answer::Edit => send_edited(client, &approval, Decision::from(Verdict::Approved)).await,
            Answer::Leave(asked) => return Ok(asked),
            Answer::Unknown => Err(anyhow!("answer with one of the letters in brackets")),
        };
        match sent {
            Ok(outcome) => screen.write(&output::visible(&format!("{outcome}\n")))?,
            Err(error) => output::note(format_args!("towline: {error:#}")),
        }
    }
}

async fn decided_elsewhere(client: &Client, id: &str) -> anyhow::Result<Approval> {
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let approval = client.approval(id).await?;
        if approval.state != State::Pending {
            return Ok(approval);
        }
    }
}

fn what_became_of(Approval { id, state, decided_by, .. }: &Approval) -> String {
    match (state, decided_by) {
        (State::Expired, _) => format!("The approval {id} has expired."),
        (State::Withdrawn, _) | (_, None) => format!("The approval {id} was {}.", state.as_str()),
        (_, Some(name)) => format!("The approval {id} was {} elsewhere, by {name}.", state.as_str()),
    }
}

async fn read_answer(approval: &Approval, screen: Screen) -> anyhow::Result<Answer> {
    let approved = Decision::from(Verdict::Approved);
    let answer = match screen.prompt(&menu(approval)).await?.as_deref() {
        Some("a") => Answer::Send(ask_how_to_approve(approval, screen).await?),
        Some("h") => Answer::Send(Decision { allow_for: Some(GRANT_SECONDS), ..approved }),
        Some("w") => Answer::Send(Decision { always: true, ..approved }),
        Some("e") => Answer::Edit,
        Some("r") => {
            let notes = screen.prompt("Notes for the agent: ").await?;
            Answer::Send(Decision { notes, ..Decision::from(Verdict::Rejected) })
        }
        Some("s") => Answer::Leave(Asked::Skipped),
        Some("q") | None => Answer::Leave(Asked::Quit),
        Some(_) => Answer::Unknown,
    };
    Ok(answer)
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
async fn ask_how_to_approve(approval: &Approval, screen: Screen) -> anyhow::Result<Decision> {
    let mut decision = Decision::from(Verdict::Approved);
    if approval.is_agent_question() {
        decision.answers = answers::ask(&approval.questions, screen).await?;
    } else if approval.is_question() {
        decision.notes = screen.prompt("Your answer: ").await?;
    } else if !approval.choices.is_empty() {
        let typed = screen.prompt("Which way, by its number? ").await?.unwrap_or_default();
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

impl Screen {
    fn write(self, text: &str) -> anyhow::Result<()> {
        match self {
            Self::Stdout => output::write(text.as_bytes()),
            Self::Stderr => output::write_aside(text),
        }
    }

    /// Returns the line that the person types, or `None` at the end of input. Cancelling this takes no input.
    pub(super) async fn prompt(self, question: &str) -> anyhow::Result<Option<String>> {
        self.write(question)?;
        while !tokio::task::spawn_blocking(has_line_soon).await?? {}
        let mut line = String::new();
        if std::io::stdin().read_line(&mut line)? == 0 {
            return Ok(None);
        }
        Ok(Some(line.trim().to_owned()))
    }
}

/// Waits a moment for input. A terminal has some only once a whole line is typed.
fn has_line_soon() -> std::io::Result<bool> {
    let stdin = std::io::stdin();
    let moment = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };
    match poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&moment)) {
        Ok(ready) => Ok(ready > 0),
        Err(rustix::io::Errno::INTR) => Ok(false),
        Err(error) => Err(error.into()),
    }
}
