//! `towline hook claude`, a `PreToolUse` hook for Claude Code.
//!
//! Claude Code lets an action go on when a hook fails or runs out of time, so every failure here is answered as a
//! denial, and the wait ends well before its ten minutes.

use std::time::Duration;

use anyhow::Context;
use reqwest::Method;
use towline_app::{HookAnswer, HookDecision, HookRequest, OwnKey};
use towline_wire::{Object, json};

use crate::cli::Common;
use crate::client::Client;
use crate::output;

/// The exit code by which a hook blocks the action.
pub(crate) const BLOCK: u8 = 2;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Answer a PreToolUse hook of Claude Code
    Claude {
        /// How long to wait for a person
        #[arg(long, default_value = "9m", value_name = "TIME", value_parser = humantime::parse_duration)]
        wait: Duration,
    },
}

pub(super) async fn run(common: &Common, Command::Claude { wait }: Command) -> anyhow::Result<()> {
    let mut waiting = "Towline did not answer in time.".to_owned();
    let (decision, reason, updated) = match tokio::time::timeout(wait, consult(common, &mut waiting)).await {
        Ok(Ok(HookAnswer { decision: HookDecision::None, .. })) => return Ok(()),
        Ok(Ok(HookAnswer { decision: HookDecision::Allow, reason, updated_input })) => ("allow", reason, updated_input),
        Ok(Ok(answer)) => ("deny", answer.reason, None),
        Ok(Err(error)) => ("deny", format!("Towline could not be asked: {error:#}"), None),
        Err(_) => ("deny", waiting, None),
    };
    let answer = Object::EMPTY
        .edit()
        .set("hookEventName", json::quote("PreToolUse"))
        .set("permissionDecision", json::quote(decision))
        .set("permissionDecisionReason", json::quote(&reason))
        .put("updatedInput", updated.as_ref().map(|input| input.get()))
        .finish();
    output::line(json::object([("hookSpecificOutput", answer)]))
}

/// Asks until there is a decision. `waiting` keeps the daemon's last word.
async fn consult(common: &Common, waiting: &mut String) -> anyhow::Result<HookAnswer> {
    let request: HookRequest =
        json::read(&std::io::read_to_string(std::io::stdin())?).context("its input is not a PreToolUse event")?;
    let client = Client::new(common, OwnKey::Agent)?;
    let ask = || Ok(client.api(Method::POST, &["hooks", "claude"])?.json(&request));
    // With no daemon it denies at once. Once a daemon has been reached, a restart is waited out.
    let mut response = client.deliver(ask).await?;
    loop {
        match response.json().await? {
            HookAnswer { decision: HookDecision::Pending, reason, .. } => *waiting = reason,
            answer => return Ok(answer),
        }
        response = client.persist(ask).await?;
    }
}
