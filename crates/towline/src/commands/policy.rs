//! `towline policy test`.

use std::path::PathBuf;

use anyhow::Context;
use reqwest::Method;
use serde_json::value::RawValue;
use towline_app::{OwnKey, PolicyAnswer, PolicyRequest};
use towline_config::{Config, Sources};

use crate::cli::Common;
use crate::client::{Client, Unreachable};
use crate::output;

const EXAMPLES: &str = "\
Examples:
  towline policy test tool:git/git_reset
  towline policy test run:default '{\"command\": \"git push\"}'";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Say which rule decides an action, and why
    ///
    /// Nothing runs. This asks the running daemon, or reads the config file if there is none.
    #[command(after_long_help = EXAMPLES)]
    Test(TestArgs),
}

#[derive(clap::Args)]
pub(crate) struct TestArgs {
    /// The action, such as tool:git/git_reset, run:default or hook:Bash
    action: String,
    /// The action's arguments
    #[arg(default_value = "{}", value_name = "JSON")]
    arguments: String,
    /// The name of the key that asks for the action [default: agent]
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// Test this file's rules, and not the running daemon's
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub(super) async fn run(common: &Common, command: Command) -> anyhow::Result<()> {
    let Command::Test(args) = command;
    let arguments =
        RawValue::from_string(args.arguments).context("the arguments must be JSON, such as '{\"path\": \".\"}'")?;
    let client = Client::new(common, OwnKey::Admin)?;
    let current_dir = if args.action.starts_with("run:") { client.shared_current_dir()? } else { None };
    let request = PolicyRequest {
        action: args.action,
        arguments: Some(arguments),
        caller: args.caller,
        annotations: None,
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
    let decision = answer.decision.map_or("no opinion".into(), output::name);
    client.say(format_args!("{decision}: {}", answer.why))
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
