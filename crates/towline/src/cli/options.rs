//! The options that several commands share.

use std::io;
use std::path::PathBuf;

use clap::Args;
use towline_config::Sources;

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub(crate) struct Common {
    /// The daemon's data folder [default: $XDG_STATE_HOME/towline]
    ///
    /// The daemon keeps its database, logs and tokens there, and the other commands find the daemon through it. Where
    /// XDG_STATE_HOME is not set, the default is ~/.local/state/towline.
    #[arg(long, global = true, env = "TOWLINE_DATA_DIR", value_name = "DIR")]
    pub(crate) data_dir: Option<PathBuf>,
    /// Print what the API returns, as JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct ConfigFile {
    /// The config file [default: $XDG_CONFIG_HOME/towline/towline.toml, if there is one]
    #[arg(long, env = "TOWLINE_CONFIG", value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct ConfigFiles {
    #[command(flatten)]
    own: ConfigFile,
    /// Also serve the servers in this MCP client's config; may be repeated
    #[arg(long, value_name = "FILE")]
    mcp_config: Vec<PathBuf>,
    #[command(flatten)]
    project: Workspace,
}

impl ConfigFiles {
    pub(crate) fn sources(&self) -> Sources {
        Sources {
            file: self.own.config.clone(),
            mcp_configs: self.mcp_config.clone(),
            workspace: self.project.workspace.clone(),
            ..Sources::default()
        }
    }
}

#[derive(Args)]
pub(crate) struct Workspace {
    /// The project folder for the servers of a user-level client config, such as ~/.cursor/mcp.json
    #[arg(long, value_name = "DIR", value_parser = existing_folder)]
    pub(crate) workspace: Option<PathBuf>,
}

fn existing_folder(path: &str) -> io::Result<PathBuf> {
    let folder = std::fs::canonicalize(path)?;
    if !folder.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    Ok(folder)
}
