//! `towline policy test`.

use anyhow::Context;
use reqwest::Method;
use serde_json::value::RawValue;
use towline_app::config::Sources;
use towline_app::{Config, OwnKey, PolicyAnswer, PolicyRequest};

use crate::cli::Common;
use crate::client::{Client, Unreachable};
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Say which rule decides an action, and why; nothing runs
    Test {
        /// Such as tool:git/git_reset, run:default or hook:Bash
        action: String,
        #[arg(default_value = "{}", value_name = "JSON")]
        arguments: String,
        /// The key to try it as [default: agent]
        #[arg(long, value_name = "NAME")]
        caller: Option<String>,
        /// Try this file's rules, and not the running daemon's
        #[arg(long, value_name = "FILE")]
        config: Option<std::path::PathBuf>,
    },
}

pub(super) async fn run(
    common: &Common,
    Command::Test { action, arguments, caller, config }: Command,
) -> anyhow::Result<()> {
    let arguments =
        RawValue::from_string(arguments).context("the arguments must be JSON, such as '{\"path\": \".\"}'")?;
    let client = Client::new(common, OwnKey::Admin)?;
    let here = if action.starts_with("run:") { client.here()? } else { None };
    let default_cwd = here.map(|here| here.to_string_lossy().into_owned());
    let request = PolicyRequest { action, arguments: Some(arguments), caller, annotations: None, default_cwd };
    let online = match config {
        None => Some(
            async { client.fetch::<PolicyAnswer>(client.api(Method::POST, &["policy", "test"])?.json(&request)).await }
                .await,
        ),
        Some(_) => None,
    };
    // A daemon that was named may have other rules than the config here.
    let has_no_daemon = |error: &anyhow::Error| error.is::<Unreachable>() && !client.is_named();
    let answer = match online.filter(|answer| !answer.as_ref().is_err_and(has_no_daemon)) {
        Some(answer) => answer?,
        None => {
            let file = config.or_else(|| std::env::var_os("TOWLINE_CONFIG").map(Into::into));
            let answer = request.try_on(&Config::load(Sources { file, ..Sources::default() })?)?;
            if common.json {
                output::line(serde_json::json!(answer))?;
            }
            answer
        }
    };
    client.say(format_args!("{}: {}", answer.decision.map_or("no opinion".into(), output::name), answer.why))
}
