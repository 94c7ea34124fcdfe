//! `towline key`.

use std::num::NonZeroU32;

use reqwest::Method;
use towline_app::{CreatedKey, KeyRequest, OwnKey};
use towline_gate::{Key, Role, Scope};
use towline_server::Page;

use crate::cli::Common;
use crate::client::Client;
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Create a key and print its token, which is shown this once
    Create {
        name: String,
        /// viewer, agent, approver, operator or admin [default: agent]
        #[arg(long, conflicts_with = "scope")]
        role: Option<Role>,
        /// tools, read, metrics, run, approve, agents, messages, prps or admin
        #[arg(long, num_args = 1.., value_delimiter = ',')]
        scope: Option<Vec<Scope>>,
        /// Requests a second, to hold this key below the daemon's limit
        #[arg(long)]
        rate: Option<NonZeroU32>,
    },
    /// List the keys
    List,
    /// Revoke a key, and end its sessions
    Revoke { name: String },
}

pub(super) async fn run(common: &Common, command: Command) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    match command {
        Command::Create { name, role, scope, rate } => {
            let request = KeyRequest { name, role, scopes: scope.map(FromIterator::from_iter), rate };
            let created: CreatedKey = client.fetch(client.api(Method::POST, &["keys"])?.json(&request)).await?;
            if client.for_people() {
                let (name, scopes) = (&created.key.name, scopes(&created.key));
                output::note(format_args!("Created the key \"{name}\" ({scopes}). Its token is shown this once:"));
                output::line(created.token)?;
            }
        }
        Command::List => {
            let keys: Page<Key> = client.fetch(client.api(Method::GET, &["keys"])?).await?;
            if client.for_people() {
                let row = |key: &Key| {
                    [
                        key.name.clone(),
                        scopes(key),
                        key.rate.map_or("-".into(), |rate| format!("{rate}/s")),
                        output::age(key.created_at),
                        key.device.clone().unwrap_or("-".into()),
                    ]
                };
                output::table(["NAME", "SCOPES", "RATE", "AGE", "DEVICE"], keys.items.iter().map(row))?;
            }
        }
        Command::Revoke { name } => {
            let key: Key = client.fetch(client.api(Method::DELETE, &["keys", &name])?).await?;
            if client.for_people() {
                output::line(format_args!("Revoked the key \"{}\".", key.name))?;
            }
        }
    }
    Ok(())
}

fn scopes(key: &Key) -> String {
    key.scopes.iter().map(Scope::to_string).collect::<Vec<_>>().join(", ")
}
