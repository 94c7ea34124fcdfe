//! `towline db`.

use anyhow::bail;
use towline_app::{DataDir, DataError};

use crate::cli::Common;
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Copy a stopped daemon's SQLite database into an empty PostgreSQL database
    ///
    /// Afterwards, set "database" in the config, and start the daemon on the same data folder.
    Copy {
        /// The PostgreSQL database, such as postgres://user@host/towline; PGPASSWORD may hold the password
        url: String,
    },
}

pub(super) async fn run(common: &Common, command: Command) -> anyhow::Result<()> {
    let Command::Copy { url } = command;
    let data = match DataDir::locate(common.data_dir.as_deref())?.lock() {
        Ok(data) => data,
        Err(DataError::InUse(folder)) => {
            bail!("a daemon is using {}; stop it first, so that the copy misses nothing", folder.display())
        }
        Err(error) => return Err(error.into()),
    };
    let rows_by_table = towline_app::copy_database(&data, url).await?;
    if common.json {
        return output::line(serde_json::Value::from_iter(rows_by_table));
    }
    let rows: u64 = rows_by_table.iter().map(|(_, rows)| rows).sum();
    output::line(format_args!(
        "Copied {rows} rows. Set \"database\" in the config, and start the daemon on this data folder."
    ))
}
