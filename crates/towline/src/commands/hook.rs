//! `towline hook`: what an agent runs before it uses a tool.
//!
//! An agent may let an action go on when its hook fails or runs out of time. So every failure here is answered as a
//! denial, and the wait for Claude Code ends well before its ten minutes.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use reqwest::Method;
use towline_agents as agents;
use towline_app::{DataDir, HookAnswer, HookDecision, HookRequest, OwnKey};
use towline_config::RuleSource;
use towline_wire::{Object, json};

use crate::cli::Common;
use crate::client::{Client, Unreachable};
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
        /// The rules to go by while no daemon is running [default: those of the last daemon]
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
    },
    /// The hook that Towline gives to an agent that it starts
    #[command(hide = true)]
    Agent,
}

pub(super) async fn run(common: &Common, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Claude { wait, config } => claude(common, wait, config).await,
        Command::Agent => agent(common).await,
    }
}

async fn claude(common: &Common, wait: Duration, config: Option<PathBuf>) -> anyhow::Result<()> {
    let mut waiting = "Towline did not answer in time.".to_owned();
    let answer = match tokio::time::timeout(wait, consult(common, config, &mut waiting)).await {
        Ok(Ok(answer)) => answer,
        Ok(Err(error)) => return print_decision("deny", &format!("Towline could not be asked: {error:#}"), None),
        Err(_) => return print_decision("deny", &waiting, None),
    };
    match answer.decision {
        HookDecision::None => Ok(()),
        HookDecision::Allow => {
            let updated_input = answer.updated_input.as_ref().map(|input| input.get());
            print_decision("allow", &answer.reason, updated_input)
        }
        _ => print_decision("deny", &answer.reason, None),
    }
}

/// Prints what Claude Code expects of the hook. `updated_input` is raw JSON.
fn print_decision(decision: &str, reason: &str, updated_input: Option<&str>) -> anyhow::Result<()> {
    let answer = Object::EMPTY
        .edit()
        .set("hookEventName", json::quote("PreToolUse"))
        .set("permissionDecision", json::quote(decision))
        .set("permissionDecisionReason", json::quote(reason))
        .put("updatedInput", updated_input)
        .finish();
    output::line(json::object([("hookSpecificOutput", answer)]))
}

fn read_event<T: serde::de::DeserializeOwned>() -> anyhow::Result<T> {
    json::read(&std::io::read_to_string(std::io::stdin())?).context("its input is not a PreToolUse event")
}

/// Asks until there is a decision. `waiting` keeps the daemon's last word.
async fn consult(common: &Common, config: Option<PathBuf>, waiting: &mut String) -> anyhow::Result<HookAnswer> {
    let mut request: HookRequest = read_event()?;
    // The session's `cwd` follows each `cd`, and this does not.
    request.project = std::env::var("CLAUDE_PROJECT_DIR").ok();
    let client = Client::new(common, OwnKey::Agent)?;
    let ask = || Ok(client.api(Method::POST, &["hooks", "claude"])?.json(&request));
    // Once a daemon has been reached, a restart is waited out.
    let mut response = match client.deliver(ask).await {
        // A daemon that was named may have other rules than any file here.
        Err(error) if error.is::<Unreachable>() && (config.is_some() || !client.is_named()) => {
            return answer_alone(common, config, &request).context("no daemon is running, and its rules can't be read");
        }
        response => response?,
    };
    loop {
        match response.json().await? {
            HookAnswer { decision: HookDecision::Pending, reason, .. } => *waiting = reason,
            answer => return Ok(answer),
        }
        response = client.persist(ask).await?;
    }
}

fn answer_alone(common: &Common, config: Option<PathBuf>, request: &HookRequest) -> anyhow::Result<HookAnswer> {
    let mut source = match config {
        Some(file) => RuleSource { file: Some(file), ..RuleSource::default() },
        None => DataDir::locate(common.data_dir.as_deref())?.rule_source()?,
    };
    source.file = source.file.or_else(|| std::env::var_os("TOWLINE_CONFIG").map(PathBuf::from));
    Ok(request.answer_alone(&source.load()?)?)
}

/// Succeeds if the tool call is allowed. A failure, and so a refusal, exits with [`BLOCK`] and prints the reason.
async fn agent(common: &Common) -> anyhow::Result<()> {
    let request = agents::HookRequest { id: towline_identity::new_token(), tool_use: read_event()? };
    let client = Client::new(common, OwnKey::Agent)?;
    loop {
        let response = client.persist(|| Ok(client.request(Method::POST, &["hooks", "agent"])?.json(&request))).await?;
        match response.json::<agents::HookAnswer>().await?.decision {
            Some(decision) if decision.allowed => return Ok(()),
            Some(decision) => bail!(decision.why),
            None => {}
        }
    }
}
