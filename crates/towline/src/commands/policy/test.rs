//! `towline policy test`.

use std::path::PathBuf;

use anyhow::Context;
use reqwest::Method;
use serde_json::value::RawValue;
use towline_app::{OwnKey, PolicyAnswer, PolicyRequest};
use towline_config::{Config, Sources};
use towline_gate::PartRuling;

use super::decision_name;
use crate::cli::Common;
use crate::client::{Client, Unreachable};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct TestArgs {
    /// The action, such as tool:git/git_reset, run:default or hook:Bash
    action: String,
    /// The action's arguments
    #[arg(default_value = "{}", value_name = "JSON")]
    arguments: String,
    /// The name of the key that asks for the action, or of a sandbox, such as runner:default [default: agent]
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// The folder that rules call "./" [default: the agent's or the runner's cwd; for a hook or a tool, the current folder]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Test this file's rules, and not the running daemon's
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub(super) async fn run(common: &Common, args: TestArgs) -> anyhow::Result<()> {
    let arguments =
        RawValue::from_string(args.arguments).context("the arguments must be JSON, such as '{\"path\": \".\"}'")?;
    let client = Client::new(common, OwnKey::Admin)?;
    let current_dir = match client.shared_current_dir() {
        Ok(folder) => folder,
        Err(error) if args.action.starts_with("run:") => return Err(error),
        // Any other action can be tried without a workspace.
        Err(_) => None,
    };
    let workspace = args.workspace.map(std::path::absolute).transpose().context("--workspace can't be used")?;
    let request = PolicyRequest {
        action: args.action,
        arguments: Some(arguments),
        caller: args.caller,
        annotations: None,
        workspace: workspace.map(|folder| folder.to_string_lossy().into_owned()),
        default_cwd: current_dir.map(|folder| folder.to_string_lossy().into_owned()),
    };

    let answer = match args.config {
        Some(file) => test_on_config(common, request, Some(file))?,
        None => match test_on_daemon(&client, &request).await {
            Ok(answer) => answer,
            // A daemon that was named may have other rules than the config here.
            Err(error) if error.is::<Unreachable>() && !client.is_named() => {
                let file = std::env::var_os("TOWLINE_CONFIG").map(PathBuf::from);
                test_on_config(common, request, file)?
            }
            Err(error) => return Err(error),
        },
    };
    client.say(format_args!("{}: {}", decision_name(answer.decision), answer.why))?;
    // Where every part has the same rule and that is not about parts, the first line has said it all.
    let is_no_news =
        |part: &PartRuling| part.rule == answer.rule && part.rule.as_ref().is_none_or(|rule| rule.matched.is_none());
    if answer.parts.iter().all(is_no_news) {
        return Ok(());
    }
    for part in &answer.parts {
        let by = part.rule.as_ref().map_or("by default".into(), |rule| format!("by {rule}"));
        let subject = part.subject().replace('\n', "\\n");
        client.say(format_args!("  {}: {subject}, {by}", decision_name(part.decision)))?;
    }
    client.say(format_args!("  workspace: {}", answer.workspace.as_deref().unwrap_or("none")))
}

async fn test_on_daemon(client: &Client, request: &PolicyRequest) -> anyhow::Result<PolicyAnswer> {
    client.fetch(client.api(Method::POST, &["policy", "test"])?.json(request)).await
}

fn test_on_config(common: &Common, request: PolicyRequest, file: Option<PathBuf>) -> anyhow::Result<PolicyAnswer> {
    let config = Config::load(Sources { file, ..Sources::default() })?;
    let answer = request.try_on(&config)?;
    if common.json {
        output::line(serde_json::json!(answer))?;
    }
    Ok(answer)
}
