//! `towline reload`.

use reqwest::Method;
use towline_app::{OwnKey, Reloaded};

use crate::cli::Common;
use crate::client::Client;
use crate::output;

pub(super) async fn run(common: &Common) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let Reloaded { added, changed, removed, warnings } = client.fetch(client.api(Method::POST, &["reload"])?).await?;
    warnings
        .iter()
        .filter(|_| client.for_people())
        .for_each(|warning| output::note(format_args!("warning: {warning}")));
    let servers = [("Added", added), ("Restarted", changed), ("Removed", removed)].into_iter();
    let servers =
        servers.filter(|(_, names)| !names.is_empty()).map(|(verb, names)| format!(" {verb}: {}.", names.join(", ")));
    client.say(format_args!("Reloaded the config.{}", servers.collect::<String>()))
}
