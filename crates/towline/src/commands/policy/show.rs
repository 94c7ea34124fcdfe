//! `towline policy show`.

use std::path::PathBuf;

use anyhow::anyhow;
use reqwest::Method;
use towline_app::{OwnKey, PolicyText};
use towline_config::{Config, Preset, Sources};

use crate::cli::Common;
use crate::client::{Client, Unreachable};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct ShowArgs {
    /// Print only this preset, whether or not the config names it
    preset: Option<String>,
    /// Print this file's rules, and not the running daemon's
    #[arg(long, value_name = "FILE", conflicts_with = "preset")]
    config: Option<PathBuf>,
}

pub(super) async fn run(common: &Common, args: ShowArgs) -> anyhow::Result<()> {
    let rules = match (args.preset, args.config) {
        (Some(name), _) => find_preset(&name)?.numbered_text(),
        (None, Some(file)) => of_config(Some(file))?,
        (None, None) => in_force(common).await?,
    };
    if common.json {
        return output::line(serde_json::json!(PolicyText { rules }));
    }
    output::line(output::visible(rules.trim_end()))
}

fn find_preset(name: &str) -> anyhow::Result<Preset> {
    let found = Preset::ALL.into_iter().find(|preset| preset.name() == name);
    found.ok_or_else(|| anyhow!("there is no preset {name:?}; there is {}", Preset::ALL.map(Preset::name).join(", ")))
}

async fn in_force(common: &Common) -> anyhow::Result<String> {
    let client = Client::new(common, OwnKey::Admin)?;
    let fetching = async { client.fetch_quietly::<PolicyText>(client.api(Method::GET, &["policy"])?).await };
    match fetching.await {
        Ok(text) => Ok(text.rules),
        // A daemon that was named may have other rules than the config here.
        Err(error) if error.is::<Unreachable>() && !client.is_named() => {
            of_config(std::env::var_os("TOWLINE_CONFIG").map(PathBuf::from))
        }
        Err(error) => Err(error),
    }
}

fn of_config(file: Option<PathBuf>) -> anyhow::Result<String> {
    Ok(Config::load(Sources { file, ..Sources::default() })?.rules_as_text())
}
