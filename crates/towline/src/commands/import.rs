//! `towline import`.

use std::path::PathBuf;

use towline_app::DataDir;
use towline_app::config::{self, Imported};

use crate::cli::{Common, ConfigFile};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The config of Claude Desktop, Claude Code, Cursor, VS Code, Codex or Gemini CLI; it is only read
    file: PathBuf,
    #[command(flatten)]
    own: ConfigFile,
}

pub(super) fn run(common: &Common, args: &Args) -> anyhow::Result<()> {
    let daemon = DataDir::locate(common.data_dir.as_deref())?.url()?;
    let daemon = daemon.and_then(|url| url.strip_prefix("http://")?.parse().ok());
    let imported = config::import(&args.file, args.own.config.as_deref(), daemon)?;
    if common.json {
        return output::line(serde_json::to_string(&imported)?);
    }
    let Imported { path, added, kept, warnings } = imported;
    warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
    if !kept.is_empty() {
        output::line(format_args!("{} already has: {}.", path.display(), kept.join(", ")))?;
    }
    if added.is_empty() {
        return output::line("There was nothing to import.");
    }
    let start = if daemon.is_some() { "towline reload" } else { "towline serve" };
    output::line(format_args!(
        "Added to {}: {}.\nRun \"{start}\", then replace the client's own entries with the one from \"towline connect CLIENT\".",
        path.display(),
        added.join(", ")
    ))
}
