//! `towline hook`: what an agent runs before it uses a tool.
//!
//! An agent may let an action go on when its hook fails or runs out of time. So every failure here is answered as a
//! denial, and the wait for a person ends before the agent's timeout.

mod dialect;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use reqwest::Method;
use towline_agents as agents;
use towline_app::{DataDir, HookAgent, HookAnswer, HookDecision, HookRequest, OwnKey};
use towline_config::RuleSource;
use towline_gate::Rules;
use towline_wire::json;

use crate::cli::Common;
use crate::client::{Client, Unreachable};
use crate::output;

/// The exit code by which a hook blocks the action.
pub(crate) const BLOCK: u8 = 2;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Answer a PreToolUse hook of Claude Code
    Claude(Args),
    /// Answer a PreToolUse hook of Codex
    Codex(Args),
    /// Answer a BeforeTool hook of Gemini CLI
    ///
    /// Gemini CLI runs the tool when its hook times out, which by default is after a minute. Raise the hook's "timeout"
    /// before you raise --wait.
    #[command(mut_arg("wait", |wait| wait.default_value("50s")))]
    Gemini(Args),
    /// The hook that Towline gives to an agent that it starts
    #[command(hide = true)]
    Agent,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How long to wait for a person
    #[arg(long, default_value = "9m", value_name = "TIME", value_parser = humantime::parse_duration)]
    wait: Duration,
    /// The rules to go by while no daemon is running [default: those of the last daemon]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub(super) async fn run(common: &Common, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Claude(args) => answer(common, HookAgent::Claude, args).await,
        Command::Codex(_) if is_gated_codex() => skip_event(),
        Command::Codex(args) => answer(common, HookAgent::Codex, args).await,
        Command::Gemini(args) => answer(common, HookAgent::Gemini, args).await,
        Command::Agent => agent(common).await,
    }
}

/// A Codex that Towline has started asks already, and runs its user's hooks as well. The other agents don't run them.
fn is_gated_codex() -> bool {
    std::env::var_os(agents::CODEX_GATED_VARIABLE).is_some_and(|value| !value.is_empty())
}

/// Reads the event all the same, since the agent takes a broken pipe for a failure of the hook.
fn skip_event() -> anyhow::Result<()> {
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    Ok(())
}

async fn answer(common: &Common, agent: HookAgent, args: Args) -> anyhow::Result<()> {
    let mut waiting = "Towline did not answer in time.".to_owned();
    let answer = match tokio::time::timeout(args.wait, consult(common, agent, args.config, &mut waiting)).await {
        Ok(Ok(answer)) => answer,
        Ok(Err(error)) => return output::line(dialect::deny(agent, &format!("Towline could not be asked: {error:#}"))),
        Err(_) => return output::line(dialect::deny(agent, &waiting)),
    };
    let updated_input = answer.updated_input.as_ref().map(|input| input.get());
    let printed = match answer.decision {
        HookDecision::None => None,
        HookDecision::Allow => dialect::allow(agent, &answer.reason, updated_input),
        HookDecision::Deny | HookDecision::Pending => Some(dialect::deny(agent, &answer.reason)),
    };
    match printed {
        Some(text) => output::line(text),
        None => Ok(()),
    }
}

fn read_event<T: serde::de::DeserializeOwned>() -> anyhow::Result<T> {
    json::read(&std::io::read_to_string(std::io::stdin())?).context("its input is not a PreToolUse or BeforeTool event")
}

/// Asks until there is a decision. `waiting` keeps the daemon's last word.
async fn consult(
    common: &Common,
    agent: HookAgent,
    config: Option<PathBuf>,
    waiting: &mut String,
) -> anyhow::Result<HookAnswer> {
    let mut request: HookRequest = read_event()?;
    if dialect::comes_again(agent, &request) {
        return Ok(HookAnswer { decision: HookDecision::None, reason: String::new(), updated_input: None });
    }
    dialect::complete(agent, &mut request)?;
    let client = Client::new(common, OwnKey::Agent)?;
    let ask = || Ok(client.api(Method::POST, &["hooks", agent.name()])?.json(&request));
    // Once a daemon has been reached, a restart is waited out.
    let mut response = match client.deliver(ask).await {
        // A daemon that was named may have other rules than any file here.
        Err(error) if error.is::<Unreachable>() && (config.is_some() || !client.is_named()) => {
            let rules = read_rules(common, config).context("no daemon is running, and its rules can't be read")?;
            return Ok(request.answer_alone(agent, &rules)?);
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

fn read_rules(common: &Common, config: Option<PathBuf>) -> anyhow::Result<Rules> {
    let mut source = match config {
        Some(file) => RuleSource { file: Some(file), ..RuleSource::default() },
        None => DataDir::locate(common.data_dir.as_deref())?.rule_source()?,
    };
    source.file = source.file.or_else(|| std::env::var_os("TOWLINE_CONFIG").map(PathBuf::from));
    Ok(source.load()?)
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
