//! `towline connect`: a key for a client, and the one entry that the client's config then needs.

mod client;
mod hook;
mod write;

use reqwest::Method;
use serde_json::json;
use towline_app::{CreatedKey, DataDir, KeyRequest, OwnKey};
use towline_base::Page;
use towline_gateway::ToolsMode;
use towline_identity::Key;

use self::client::McpClient;
use self::hook::HookSettings;
use crate::cli::Common;
use crate::client::Client;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The MCP client to connect
    client: McpClient,
    /// The new key's name [default: the client's, with a number if that is taken]
    #[arg(long)]
    name: Option<String>,
    /// Put the entry into the client's config, unless a working one is there
    #[arg(long)]
    write: bool,
    /// Give the client only two tools: one that searches for the others, and one that calls them
    #[arg(long)]
    search: bool,
}

/// What a client needs in order to reach the daemon.
struct Connection<'a> {
    /// The path of this program.
    binary: &'a str,
    base_url: &'a str,
    token: &'a str,
    searches: bool,
}

impl Connection<'_> {
    fn endpoint(&self) -> String {
        let query = if self.searches { ToolsMode::Search.query() } else { "" };
        format!("/mcp{query}")
    }
}

pub(super) async fn run(common: &Common, args: Args) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    if args.write {
        return write::run(common, &client, &args).await;
    }
    let mcp_client = args.client;
    let base_url = client.base_url()?;
    let binary = std::env::current_exe()?.to_string_lossy().into_owned();
    let CreatedKey { key, token } = create_key(&client, &args).await?;

    let data = DataDir::locate(common.data_dir.as_deref())?;
    let connection =
        Connection { binary: &binary, base_url: base_url.trim_end_matches('/'), token: &token, searches: args.search };
    let entry = mcp_client.config_entry(&connection, &connection.endpoint());
    let hook = mcp_client.hook_agent().map(|agent| hook::settings(agent, &connection, &data)).transpose()?;
    if common.json {
        let hook = hook.map(|hook| hook.value);
        return output::line(json!({"key": key, "token": token, "entry": entry, "hook": hook}));
    }
    output::note(format_args!(
        "Created the key \"{}\". Put this into {}, in place of the servers that Towline serves:\n",
        key.name,
        mcp_client.config_file()
    ));
    output::line(mcp_client.format_entry(&entry))?;
    match hook {
        Some(hook) => print_hook(hook, "And this"),
        None => Ok(()),
    }
}

async fn create_key(client: &Client, args: &Args) -> anyhow::Result<CreatedKey> {
    let keys: Page<Key> = client.fetch_quietly(client.api(Method::GET, &["keys"])?).await?;
    let name = args.name.clone().unwrap_or_else(|| free_name(&args.client.name(), &keys.items));
    let request = client.api(Method::POST, &["keys"])?.json(&KeyRequest { name, ..KeyRequest::default() });
    client.fetch_quietly(request).await
}

/// `opening` starts the sentence that says where the hook goes.
fn print_hook(hook: HookSettings, opening: &str) -> anyhow::Result<()> {
    output::note(format_args!("\n{opening} into {}, so that your rules hold its own tools too:\n", hook.file));
    output::line(hook.text)?;
    if let Some(advice) = hook.advice {
        output::note(format_args!("\n{advice}"));
    }
    Ok(())
}

/// Returns `wanted`, or if a key has that name, `wanted` with the lowest number that is free.
fn free_name(wanted: &str, keys: &[Key]) -> String {
    let mut name = wanted.to_owned();
    let mut number = 1;
    while keys.iter().any(|key| key.name == name) {
        number += 1;
        name = format!("{wanted}-{number}");
    }
    name
}
