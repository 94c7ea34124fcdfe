//! `towline node`.

use reqwest::Method;
use towline_app::OwnKey;
use towline_base::Page;
use towline_cluster::Member;

use crate::cli::Common;
use crate::client::Client;
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the daemons that share this one's database
    List,
    /// Give up on a node that is unreachable
    ///
    /// Its live runs are marked as lost, and its agents move to other nodes.
    Retire {
        /// The node's id, as "towline node list" shows it
        id: String,
    },
}

pub(super) async fn run(common: &Common, command: Command) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    match command {
        Command::List => {
            let nodes: Page<Member> = client.fetch(client.api(Method::GET, &["nodes"])?).await?;
            client.show_table(["ID", "STATE", "URL", "STARTED"], nodes.items.into_iter().map(row))
        }
        Command::Retire { id } => {
            let node: Member = client.fetch(client.api(Method::POST, &["nodes", &id, "retire"])?).await?;
            client.say(format_args!("The node {} is retired.", node.id))
        }
    }
}

fn row(node: Member) -> [String; 4] {
    [node.id.to_string(), output::name(node.state), node.url, output::timestamp(node.started_at)]
}
