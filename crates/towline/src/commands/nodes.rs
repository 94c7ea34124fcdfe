//! `towline node` and `towline db`.

use reqwest::Method;
use towline_app::{DataDir, OwnKey, Page};
use towline_cluster::Member;

use crate::cli::Common;
use crate::client::Client;
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum NodeCommand {
    /// List the daemons that share this one's database
    List,
    /// Give an unreachable node up: its live runs are lost, and its agents move
    Retire { id: String },
}

#[derive(clap::Subcommand)]
pub(crate) enum DbCommand {
    /// Copy a stopped daemon's SQLite database into an empty PostgreSQL database
    Copy {
        /// Such as postgres://user@host/towline; PGPASSWORD may hold the password
        url: String,
    },
}

pub(super) async fn node(common: &Common, command: NodeCommand) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    if let NodeCommand::Retire { id } = command {
        let node: Member = client.fetch(client.api(Method::POST, &["nodes", &id, "retire"])?).await?;
        return client.say(format_args!("The node {} is retired.", node.id));
    }
    let nodes: Page<Member> = client.fetch(client.api(Method::GET, &["nodes"])?).await?;
    let row = |it: Member| [it.id, output::name(it.state), it.url, format!("{:.0}", it.started_at)];
    if client.for_people() {
        output::table(["ID", "STATE", "URL", "STARTED"], nodes.items.into_iter().map(row))
    } else {
        Ok(())
    }
}

pub(super) async fn db(common: &Common, DbCommand::Copy { url }: DbCommand) -> anyhow::Result<()> {
    let data = match DataDir::locate(common.data_dir.as_deref())?.lock() {
        Err(towline_app::DataError::InUse(folder)) => {
            anyhow::bail!("a daemon is using {}; stop it first, so that the copy misses nothing", folder.display())
        }
        data => data?,
    };
    let counts = towline_app::copy_database(&data, url).await?;
    if common.json {
        return output::line(serde_json::Value::from_iter(counts));
    }
    let rows: u64 = counts.iter().map(|(_, rows)| rows).sum();
    output::line(format_args!(
        "Copied {rows} rows. Set \"database\" in the config, and start the daemon on this data folder."
    ))
}
