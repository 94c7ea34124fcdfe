//! `towline reload`.

use reqwest::Method;
use towline_app::{OwnKey, Reloaded};

use crate::cli::Common;
use crate::client::Client;
use crate::output;

pub(super) async fn run(common: &Common) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let reloaded: Reloaded = client.fetch(client.api(Method::POST, &["reload"])?).await?;
    if client.prints_json() {
        return Ok(());
    }
    for warning in &reloaded.warnings {
        output::warn(warning);
    }
    let mut summary = String::from("Reloaded the config.");
    for (verb, servers) in [("Added", reloaded.added), ("Restarted", reloaded.changed), ("Removed", reloaded.removed)] {
        if !servers.is_empty() {
            summary += &format!(" {verb}: {}.", servers.join(", "));
        }
    }
    client.say(summary)
}
