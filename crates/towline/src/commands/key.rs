//! `towline key`.

use std::num::NonZeroU32;

use reqwest::Method;
use towline_app::{CreatedKey, KeyRequest, OwnKey, Page, RotationRequest};
use towline_gate::{Key, Role, Scope};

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
        /// How many connections it may have open
        #[arg(long)]
        connections: Option<NonZeroU32>,
        /// How long it lasts, such as 30d
        #[arg(long, value_name = "TIME", value_parser = lifetime)]
        expires: Option<NonZeroU32>,
        /// The only servers that it may call
        #[arg(long, value_name = "NAME", value_delimiter = ',')]
        server: Option<Vec<String>>,
        /// The only runners that it may use
        #[arg(long, value_name = "NAME", value_delimiter = ',')]
        runner: Option<Vec<String>>,
    },
    /// Give a key a new token, and print it
    Rotate {
        name: String,
        /// How long the old token still works; 0s ends it at once [default: 1h]
        #[arg(long, value_name = "TIME", value_parser = seconds)]
        overlap: Option<u32>,
        /// How long the key lasts from now on
        #[arg(long, value_name = "TIME", value_parser = lifetime)]
        expires: Option<NonZeroU32>,
    },
    /// List the keys
    List,
    /// Revoke a key, and end its sessions
    Revoke { name: String },
}

fn seconds(text: &str) -> anyhow::Result<u32> {
    Ok(u32::try_from(humantime::parse_duration(text)?.as_millis().div_ceil(1000))?)
}

fn lifetime(text: &str) -> anyhow::Result<NonZeroU32> {
    NonZeroU32::new(seconds(text)?).ok_or_else(|| anyhow::anyhow!("a key lasts at least a second"))
}

fn reveal(client: &Client, done: &str, CreatedKey { key, token }: CreatedKey) -> anyhow::Result<()> {
    if !client.for_people() {
        return Ok(());
    }
    output::note(format_args!("{done} the key \"{}\" ({}). Its token is shown this once:", key.name, scopes(&key)));
    output::line(token)
}

pub(super) async fn run(common: &Common, command: Command) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    match command {
        Command::Create { name, role, scope, rate, connections, expires: expires_in, server, runner } => {
            let [servers, runners] = [server, runner].map(|names| names.map(FromIterator::from_iter));
            let scopes = scope.map(FromIterator::from_iter);
            let request = KeyRequest { name, role, scopes, rate, connections, expires_in, servers, runners };
            reveal(&client, "Created", client.fetch(client.api(Method::POST, &["keys"])?.json(&request)).await?)?;
        }
        Command::Rotate { name, overlap, expires: expires_in } => {
            let request =
                client.api(Method::POST, &["keys", &name, "rotate"])?.json(&RotationRequest { overlap, expires_in });
            reveal(&client, "Rotated", client.fetch(request).await?)?;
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
                        key.terms.expires_at.map_or("-".into(), |at| {
                            if key.has_expired() { "expired".into() } else { format!("{at:.0}") }
                        }),
                        key.device.clone().unwrap_or("-".into()),
                    ]
                };
                output::table(["NAME", "SCOPES", "RATE", "AGE", "EXPIRES", "DEVICE"], keys.items.iter().map(row))?;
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
    let (reach, scopes) = (&key.terms.reach, Vec::from_iter(key.scopes.iter().map(Scope::to_string)).join(", "));
    let narrowed = [("servers", &reach.servers), ("runners", &reach.runners)]
        .into_iter()
        .filter_map(|(kind, names)| Some(format!("; only the {kind} {}", Vec::from_iter(names.clone()?).join(", "))));
    scopes + &String::from_iter(narrowed)
}
