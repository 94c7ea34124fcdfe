//! `towline grants`.

use reqwest::Method;
use towline_app::OwnKey;
use towline_base::Page;
use towline_gate::Grant;

use crate::cli::Common;
use crate::client::Client;
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Take a grant back, so that its action needs a decision again
    Revoke {
        /// The grant's id, as "towline grants" shows it
        id: String,
    },
}

pub(super) async fn run(common: &Common, command: Option<Command>) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    match command {
        None => {
            let grants: Page<Grant> = client.fetch(client.api(Method::GET, &["grants"])?).await?;
            client.show_table(["ID", "CALLER", "ACTION", "COVERS", "BY", "UNTIL"], grants.items.into_iter().map(row))
        }
        Some(Command::Revoke { id }) => {
            let grant: Grant = client.fetch(client.api(Method::DELETE, &["grants", &id])?).await?;
            client.say(format_args!("{} is asked again for {}.", grant.caller, grant.action))
        }
    }
}

fn row(grant: Grant) -> [String; 6] {
    let until = if grant.always { "always".into() } else { output::timestamp(grant.expires_at) };
    [
        grant.id.to_string(),
        grant.caller,
        grant.action.name(),
        output::brief(&grant.covers, 400),
        grant.granted_by,
        until,
    ]
}
