//! `towline connect --write`, which edits the client's config and never prints the token.

use anyhow::{Context, anyhow, bail};
use reqwest::{Method, Url};
use serde_json::json;
use towline_app::{CreatedKey, DataDir};
use towline_config::{ClientConfig, ConfigError};
use towline_identity::Key;

use super::client::McpClient;
use super::{Args, Connection, create_key, hook, print_hook};
use crate::cli::Common;
use crate::client::{Client, checked};
use crate::output;

/// This stands for the token in a hook for a daemon on another machine.
const TOKEN_PLACEHOLDER: &str = "PASTE_THE_TOKEN_OF_THE_ENTRY";

enum Outcome {
    Working,
    /// The entry's token is not in the file, so it can't be tried.
    OwnToken,
    /// The entry's token was good, but its address was not.
    Redirected,
    NewKey(Box<Key>),
}

pub(super) async fn run(common: &Common, client: &Client, args: &Args) -> anyhow::Result<()> {
    let mcp_client = args.client;
    let path = mcp_client.config_path()?;
    let config = ClientConfig::open(&path, mcp_client.section()).map_err(not_written)?;
    let base_url = client.base_url()?;
    let binary = std::env::current_exe()?.to_string_lossy().into_owned();
    let connection = Connection {
        binary: &binary,
        base_url: base_url.trim_end_matches('/'),
        token: TOKEN_PLACEHOLDER,
        searches: args.search,
    };
    let data = DataDir::locate(common.data_dir.as_deref())?;

    let outcome = mend_entry(client, args, config, &connection).await?;

    let hook = mcp_client.hook_agent().map(|agent| hook::settings(agent, &connection, &data)).transpose()?;
    if common.json {
        let hook = hook.map(|hook| hook.value);
        let file = path.to_string_lossy();
        let changed = matches!(outcome, Outcome::Redirected | Outcome::NewKey(_));
        let key = if let Outcome::NewKey(key) = outcome { Some(key) } else { None };
        return output::line(json!({"file": file, "changed": changed, "key": key, "hook": hook}));
    }
    let file = path.display();
    output::note(match outcome {
        Outcome::Working => format!("{file} has a working entry for Towline. Nothing was changed."),
        Outcome::OwnToken => format!(
            "{file} has an entry for Towline that gets its token elsewhere. Nothing was changed. To get a new one, remove that entry and run this again."
        ),
        Outcome::Redirected if args.search => {
            format!("The entry in {file} now searches for tools. Restart the client.")
        }
        Outcome::Redirected => {
            format!("Pointed the entry in {file} at this daemon, with the key that it had. Restart the client.")
        }
        Outcome::NewKey(key) => format!(
            "Created the key \"{}\", and added Towline to {file}. Remove the servers there that Towline serves, and restart the client.",
            key.name
        ),
    });
    match hook {
        Some(hook) => print_hook(hook, "If you have not yet, put this"),
        None => Ok(()),
    }
}

/// Changes as little of the entry as it takes to make it work.
async fn mend_entry(
    client: &Client,
    args: &Args,
    config: ClientConfig,
    connection: &Connection<'_>,
) -> anyhow::Result<Outcome> {
    if config.wraps_relay() {
        return Ok(Outcome::OwnToken);
    }
    let must_switch = connection.searches && !searches(&config);
    let is_for_one_server = config.entry_strings().into_iter().find_map(endpoint_in).is_some_and(|path| path != "/mcp");
    if must_switch && (config.is_relay() || is_for_one_server || config.gets_token_elsewhere()) {
        bail!(
            "the entry for Towline was left as it is; to make it search, add ?tools=search to a URL that ends in /mcp, \
             or --search after stdio"
        );
    }
    let leads_here = leads_here(args.client, &config, connection) && !must_switch;
    let token = config
        .entry_strings()
        .into_iter()
        .map(|text| text.trim_start_matches("Bearer "))
        .find(|text| text.starts_with("tl_"))
        .map(String::from);
    match token {
        None if leads_here && config.gets_token_elsewhere() => return Ok(Outcome::OwnToken),
        Some(token) if client.accepts(&token).await? => {
            if leads_here {
                return Ok(Outcome::Working);
            }
            // Its key may have been given fewer scopes than a new one would have.
            write_entry(args.client, config, &Connection { token: &token, ..*connection })?;
            return Ok(Outcome::Redirected);
        }
        _ => {}
    }

    let CreatedKey { key, token } = create_key(client, args).await?;
    if let Err(error) = write_entry(args.client, config, &Connection { token: &token, ..*connection }) {
        if let Err(error) = checked(client.api(Method::DELETE, &["keys", &key.name])?).await {
            output::warn(format_args!("the unused key \"{}\" could not be revoked: {error}", key.name));
        }
        return Err(error);
    }
    Ok(Outcome::NewKey(Box::new(key)))
}

fn searches(config: &ClientConfig) -> bool {
    config.entry_strings().iter().any(|text| *text == "--search" || text.contains("tools=search"))
}

fn leads_here(mcp_client: McpClient, config: &ClientConfig, connection: &Connection) -> bool {
    let strings = config.entry_strings();
    if !config.is_relay() {
        let url = format!("{}/mcp", connection.base_url);
        return strings.iter().any(|text| text.starts_with(&url));
    }
    // With no URL, the relay finds the daemon as this command did.
    if !strings.iter().any(|text| text.starts_with("http")) {
        return true;
    }
    let has_binary = mcp_client != McpClient::ClaudeDesktop || strings.contains(&connection.binary);
    strings.contains(&connection.base_url) && has_binary
}

/// An entry that was for one server, or for tool search, stays so.
fn write_entry(mcp_client: McpClient, config: ClientConfig, connection: &Connection) -> anyhow::Result<()> {
    let keys = if config.is_relay() {
        mcp_client.relay_keys(connection)
    } else {
        let endpoint = match config.entry_strings().into_iter().find_map(endpoint_in) {
            Some(endpoint) if !connection.searches => endpoint,
            _ => connection.endpoint(),
        };
        let mut entry = mcp_client.config_entry(connection, &endpoint);
        entry[mcp_client.section()]["towline"].take()
    };
    config.write_entry(keys.as_object().context("the entry has no keys")?).map_err(not_written)
}

/// Returns the path from `/mcp` on and the query, if `text` is the URL of an endpoint.
fn endpoint_in(text: &str) -> Option<String> {
    let url = Url::parse(text).ok().filter(|url| url.scheme().starts_with("http"))?;
    let start = format!("{}/", url.path()).find("/mcp/")?;
    let path = &url.path()[start..];
    Some(match url.query() {
        Some(query) => format!("{path}?{query}"),
        None => path.to_owned(),
    })
}

/// Leaves out the line that the error quotes, since it may hold a secret.
fn not_written(error: ConfigError) -> anyhow::Error {
    anyhow!(
        "{}\nThe file was not changed. Fix that, or run this without --write and paste the entry.",
        error.headline()
    )
}
