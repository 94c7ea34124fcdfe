//! `towline key`.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use anyhow::Context;
use reqwest::Method;
use towline_app::{CreatedKey, KeyRequest, OwnKey, RotationRequest};
use towline_base::Page;
use towline_identity::{Key, Role, Scope, Scopes};

use crate::cli::Common;
use crate::client::Client;
use crate::output;

const CREATE_EXAMPLES: &str = "\
Examples:
  towline key create cursor
  towline key create ci --scope tools run --server git --expires 90d";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Create a key, and print its token
    ///
    /// The token is shown this once. Nothing else goes to standard output, so a script can capture it.
    #[command(after_long_help = CREATE_EXAMPLES)]
    Create(CreateArgs),
    /// Give a key a new token, and print it
    Rotate(RotateArgs),
    /// List the keys
    List,
    /// Revoke a key, and end its sessions
    Revoke {
        /// The key's name
        name: String,
    },
}

#[derive(clap::Args)]
pub(crate) struct CreateArgs {
    /// A name for the key, such as that of the client that will use it
    name: String,
    /// What the key may do, as a set of scopes: viewer, agent, approver, operator or admin [default: agent]
    #[arg(long, conflicts_with = "scope")]
    role: Option<Role>,
    /// What the key may do, in place of a role: any of tools, read, metrics, run, approve, agents, messages, prps and
    /// admin
    #[arg(long, num_args = 1.., value_delimiter = ',')]
    scope: Option<Vec<Scope>>,
    /// How many requests a second the key may make, to hold it below the daemon's limit
    #[arg(long)]
    rate: Option<NonZeroU32>,
    /// How many connections the key may have open
    #[arg(long)]
    connections: Option<NonZeroU32>,
    /// How long the key lasts, such as 90d
    #[arg(long, value_name = "TIME", value_parser = parse_lifetime)]
    expires: Option<NonZeroU32>,
    /// Let the key call only this server; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    server: Option<Vec<String>>,
    /// Let the key use only this runner; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    runner: Option<Vec<String>>,
}

#[derive(clap::Args)]
pub(crate) struct RotateArgs {
    /// The key's name
    name: String,
    /// How long the old token still works; 0s ends it at once [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = parse_seconds)]
    overlap: Option<u32>,
    /// How long the key lasts from now on, such as 90d
    #[arg(long, value_name = "TIME", value_parser = parse_lifetime)]
    expires: Option<NonZeroU32>,
}

/// Reads a duration, and rounds it up to whole seconds.
fn parse_seconds(text: &str) -> anyhow::Result<u32> {
    let seconds = humantime::parse_duration(text)?.as_millis().div_ceil(1000);
    Ok(u32::try_from(seconds)?)
}

fn parse_lifetime(text: &str) -> anyhow::Result<NonZeroU32> {
    NonZeroU32::new(parse_seconds(text)?).context("a key lasts at least a second")
}

pub(super) async fn run(common: &Common, command: Command) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    match command {
        Command::Create(args) => create(&client, args).await,
        Command::Rotate(args) => rotate(&client, args).await,
        Command::List => list(&client).await,
        Command::Revoke { name } => revoke(&client, &name).await,
    }
}

async fn create(client: &Client, args: CreateArgs) -> anyhow::Result<()> {
    let body = KeyRequest {
        name: args.name,
        role: args.role,
        scopes: args.scope.map(Scopes::from_iter),
        rate: args.rate,
        connections: args.connections,
        expires_in: args.expires,
        servers: args.server.map(BTreeSet::from_iter),
        runners: args.runner.map(BTreeSet::from_iter),
    };
    let created = client.fetch(client.api(Method::POST, &["keys"])?.json(&body)).await?;
    print_token(client, "Created", created)
}

async fn rotate(client: &Client, args: RotateArgs) -> anyhow::Result<()> {
    let body = RotationRequest { overlap: args.overlap, expires_in: args.expires };
    let rotated = client.fetch(client.api(Method::POST, &["keys", &args.name, "rotate"])?.json(&body)).await?;
    print_token(client, "Rotated", rotated)
}

fn print_token(client: &Client, verb: &str, CreatedKey { key, token }: CreatedKey) -> anyhow::Result<()> {
    if client.prints_json() {
        return Ok(());
    }
    let access = describe_access(&key);
    output::note(format_args!("{verb} the key \"{}\" ({access}). Its token is shown this once:", key.name));
    output::line(token)
}

async fn list(client: &Client) -> anyhow::Result<()> {
    let keys: Page<Key> = client.fetch(client.api(Method::GET, &["keys"])?).await?;
    client.show_table(["NAME", "SCOPES", "RATE", "AGE", "EXPIRES", "DEVICE"], keys.items.iter().map(row))
}

fn row(key: &Key) -> [String; 6] {
    let expires = match key.terms.expires_at {
        None => "-".to_owned(),
        Some(_) if key.has_expired() => "expired".to_owned(),
        Some(at) => output::timestamp(at),
    };
    [
        key.name.clone(),
        describe_access(key),
        output::or_dash(key.rate.map(|rate| format!("{rate}/s"))),
        output::age(key.created_at),
        expires,
        output::or_dash(key.device.as_ref()),
    ]
}

async fn revoke(client: &Client, name: &str) -> anyhow::Result<()> {
    let key: Key = client.fetch(client.api(Method::DELETE, &["keys", name])?).await?;
    client.say(format_args!("Revoked the key \"{}\".", key.name))
}

/// Lists a key's scopes, and the servers and runners that it is limited to.
fn describe_access(key: &Key) -> String {
    let mut text = output::list(key.scopes.iter());
    if let Some(servers) = &key.terms.reach.servers {
        text += &format!("; only the servers {}", output::list(servers));
    }
    if let Some(runners) = &key.terms.reach.runners {
        text += &format!("; only the runners {}", output::list(runners));
    }
    text
}
