//! `towline import`.

use std::net::SocketAddr;
use std::path::PathBuf;

use reqwest::Method;
use towline_app::{DataDir, OwnKey, Status};
use towline_config::Imported;

use crate::cli::{Common, ConfigFile, Workspace};
use crate::client::Client;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The config file of a client that "towline connect" knows; it is only read
    file: PathBuf,
    #[command(flatten)]
    own: ConfigFile,
    #[command(flatten)]
    project: Workspace,
}

pub(super) async fn run(common: &Common, args: &Args) -> anyhow::Result<()> {
    let daemon = daemon_address(common)?;
    let mut destination = args.own.config.clone();
    if destination.is_none() && daemon.is_some() {
        match config_file_in_use(common).await {
            Ok(file) => destination = file,
            Err(error) => output::warn(format_args!("the daemon did not say which config it reads: {error}")),
        }
    }
    let workspace = args.project.workspace.as_deref();
    let imported = towline_config::import(&args.file, workspace, destination.as_deref(), daemon)?;
    if common.json {
        return output::line(serde_json::to_string(&imported)?);
    }
    let next_command = if daemon.is_some() { "towline reload" } else { "towline serve" };
    print_summary(&imported, next_command)
}

/// Returns the address of the daemon that runs on the data folder, if there is one.
fn daemon_address(common: &Common) -> anyhow::Result<Option<SocketAddr>> {
    let Some(url) = DataDir::locate(common.data_dir.as_deref())?.url()? else { return Ok(None) };
    Ok(url.strip_prefix("http://").and_then(|address| address.parse().ok()))
}

/// Asks the running daemon which config file it reads.
async fn config_file_in_use(common: &Common) -> anyhow::Result<Option<PathBuf>> {
    let client = Client::new(common, OwnKey::Admin)?;
    let status: Status = client.fetch_quietly(client.api(Method::GET, &["status"])?).await?;
    Ok(status.config.map(PathBuf::from))
}

fn print_summary(imported: &Imported, next_command: &str) -> anyhow::Result<()> {
    let Imported { path, added, kept, variables, warnings } = imported;
    for warning in warnings {
        output::warn(warning);
    }
    if !kept.is_empty() {
        output::line(format_args!("{} already has: {}.", path.display(), kept.join(", ")))?;
    }
    if added.is_empty() {
        return output::line("There was nothing to import.");
    }
    if !variables.is_empty() {
        let names = output::list(variables);
        output::line(format_args!("The daemon must have been started with these variables: {names}."))?;
    }
    output::line(format_args!("Added to {}: {}.", path.display(), added.join(", ")))?;
    output::line(format_args!(
        "Run \"{next_command}\", then replace the client's own entries with the one from \"towline connect CLIENT\"."
    ))
}
