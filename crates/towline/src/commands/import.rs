//! `towline import`.

use std::path::PathBuf;

use reqwest::Method;
use towline_app::config::{self, Imported};
use towline_app::{DataDir, OwnKey, Status};

use crate::cli::{Common, ConfigFile, Workspace};
use crate::client::{Client, checked};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The config of Claude Desktop, Claude Code, Cursor, VS Code, Codex or Gemini CLI; it is only read
    file: PathBuf,
    #[command(flatten)]
    own: ConfigFile,
    #[command(flatten)]
    project: Workspace,
}

/// The config file of the daemon that is running.
async fn file_in_use(common: &Common) -> anyhow::Result<Option<PathBuf>> {
    let request = Client::new(common, OwnKey::Admin)?.api(Method::GET, &["status"])?;
    Ok(checked(request).await?.json::<Status>().await?.config.map(Into::into))
}

pub(super) async fn run(common: &Common, args: &Args) -> anyhow::Result<()> {
    let daemon = DataDir::locate(common.data_dir.as_deref())?.url()?;
    let daemon = daemon.and_then(|url| url.strip_prefix("http://")?.parse().ok());
    let own = match &args.own.config {
        None if daemon.is_some() => file_in_use(common).await.unwrap_or_else(|error| {
            output::note(format_args!("warning: the daemon did not say which config it reads: {error}"));
            None
        }),
        given => given.clone(),
    };
    let imported = config::import(&args.file, args.project.workspace.as_deref(), own.as_deref(), daemon)?;
    if common.json {
        return output::line(serde_json::to_string(&imported)?);
    }
    let Imported { path, added, kept, variables, warnings } = imported;
    warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
    if !kept.is_empty() {
        output::line(format_args!("{} already has: {}.", path.display(), kept.join(", ")))?;
    }
    if added.is_empty() {
        return output::line("There was nothing to import.");
    }
    if !variables.is_empty() {
        let names = Vec::from_iter(variables).join(", ");
        output::line(format_args!("The daemon must have been started with these variables: {names}."))?;
    }
    let start = if daemon.is_some() { "towline reload" } else { "towline serve" };
    output::line(format_args!(
        "Added to {}: {}.\nRun \"{start}\", then replace the client's own entries with the one from \"towline connect CLIENT\".",
        path.display(),
        added.join(", ")
    ))
}
