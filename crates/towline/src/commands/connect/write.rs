//! `towline connect --write`, which edits the client's config and never prints the token.

use anyhow::{Context, anyhow};
use reqwest::Method;
use serde_json::json;
use towline_app::{CreatedKey, DataDir};
use towline_config::{ClientConfig, ConfigError};

use super::client::McpClient;
use super::{Args, Connection, create_key, hook, print_hook};
use crate::cli::Common;
use crate::client::{Client, checked};
use crate::output;

/// This stands for the token in a hook for a daemon on another machine.
const TOKEN_PLACEHOLDER: &str = "PASTE_THE_TOKEN_OF_THE_ENTRY";

pub(super) async fn run(common: &Common, client: &Client, args: &Args) -> anyhow::Result<()> {
    let mcp_client = args.client;
    let path = mcp_client.config_path()?;
    let config = ClientConfig::open(&path, mcp_client.section()).map_err(not_written)?;
    let base_url = client.base_url()?;
    let binary = std::env::current_exe()?.to_string_lossy().into_owned();
    let connection = Connection { binary: &binary, base_url: base_url.trim_end_matches('/'), token: TOKEN_PLACEHOLDER };
    let data = DataDir::locate(common.data_dir.as_deref())?;

    let mut new_key = None;
    if !has_working_entry(client, mcp_client, &config, &connection).await? {
        let CreatedKey { key, token } = create_key(client, args).await?;
        let entry = mcp_client.config_entry(&Connection { token: &token, ..connection });
        let keys = entry[mcp_client.section()]["towline"].as_object().context("the entry has no keys")?;
        if let Err(error) = config.write_entry(keys) {
            if let Err(error) = checked(client.api(Method::DELETE, &["keys", &key.name])?).await {
                output::warn(format_args!("the unused key \"{}\" could not be revoked: {error}", key.name));
            }
            return Err(not_written(error));
        }
        new_key = Some(key);
    }

    let hook = mcp_client.hook_agent().map(|agent| hook::settings(agent, &connection, &data)).transpose()?;
    if common.json {
        let hook = hook.map(|hook| hook.value);
        let file = path.to_string_lossy();
        return output::line(json!({"file": file, "changed": new_key.is_some(), "key": new_key, "hook": hook}));
    }
    match new_key {
        Some(key) => output::note(format_args!(
            "Created the key \"{}\", and added Towline to {}. Remove the servers there that Towline serves, and restart the client.",
            key.name,
            path.display()
        )),
        None => output::note(format_args!("{} has a working entry for Towline. Nothing was changed.", path.display())),
    }
    match hook {
        Some(hook) => print_hook(hook, "If you have not yet, put this"),
        None => Ok(()),
    }
}

/// Whether the config's entry leads to this daemon, with a token that it accepts.
async fn has_working_entry(
    client: &Client,
    mcp_client: McpClient,
    config: &ClientConfig,
    connection: &Connection<'_>,
) -> anyhow::Result<bool> {
    let strings = config.entry_strings();
    let leads_here = if mcp_client == McpClient::ClaudeDesktop {
        strings.contains(&connection.base_url) && strings.contains(&connection.binary)
    } else {
        let url = format!("{}/mcp", connection.base_url);
        strings.iter().any(|text| text.starts_with(&url))
    };
    let token = strings.iter().map(|text| text.trim_start_matches("Bearer ")).find(|text| text.starts_with("tl_"));
    match token {
        Some(token) if leads_here => client.accepts(token).await,
        _ => Ok(false),
    }
}

/// Leaves out the line that the error quotes, since it may hold a secret.
fn not_written(error: ConfigError) -> anyhow::Error {
    anyhow!(
        "{}\nThe file was not changed. Fix that, or run this without --write and paste the entry.",
        error.headline()
    )
}
