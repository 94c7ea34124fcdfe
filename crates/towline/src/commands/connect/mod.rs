//! `towline connect`: a key for a client, and the one entry that the client's config then needs.

mod hook;

use clap::ValueEnum;
use reqwest::Method;
use serde_json::{Value, json};
use towline_app::{CreatedKey, DataDir, HookAgent, KeyRequest, OwnKey};
use towline_base::Page;
use towline_identity::Key;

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
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum McpClient {
    ClaudeCode,
    ClaudeDesktop,
    Codex,
    Cursor,
    #[value(alias = "gemini-cli")]
    Gemini,
    #[value(alias = "vs-code")]
    Vscode,
}

/// What a client needs in order to reach the daemon.
struct Connection<'a> {
    /// The path of this program.
    binary: &'a str,
    base_url: &'a str,
    token: &'a str,
}

impl McpClient {
    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    /// Names the config that is the user's own. A project's would be committed, with the token in it.
    fn config_file(self) -> &'static str {
        match self {
            Self::ClaudeCode => "~/.claude.json",
            Self::ClaudeDesktop => "claude_desktop_config.json (Settings, Developer, Edit Config)",
            Self::Codex => "~/.codex/config.toml",
            Self::Cursor => "~/.cursor/mcp.json",
            Self::Gemini => "~/.gemini/settings.json",
            Self::Vscode => "mcp.json (the command \"MCP: Open User Configuration\")",
        }
    }

    fn hook_agent(self) -> Option<HookAgent> {
        match self {
            Self::ClaudeCode => Some(HookAgent::Claude),
            Self::Codex => Some(HookAgent::Codex),
            Self::Gemini => Some(HookAgent::Gemini),
            Self::ClaudeDesktop | Self::Cursor | Self::Vscode => None,
        }
    }

    fn config_entry(self, connection: &Connection) -> Value {
        let Connection { binary, base_url, token } = connection;
        let url = format!("{base_url}/mcp");
        let headers = json!({"Authorization": format!("Bearer {token}")});
        let server = match self {
            Self::ClaudeCode | Self::Vscode => json!({"type": "http", "url": url, "headers": headers}),
            // Claude Desktop only launches commands.
            Self::ClaudeDesktop => {
                let env = json!({"TOWLINE_URL": base_url, "TOWLINE_TOKEN": token});
                json!({"command": binary, "args": ["stdio"], "env": env})
            }
            Self::Codex => json!({"url": url, "http_headers": headers}),
            Self::Cursor => json!({"url": url, "headers": headers}),
            Self::Gemini => json!({"httpUrl": url, "headers": headers}),
        };
        let section = match self {
            Self::ClaudeCode | Self::ClaudeDesktop | Self::Cursor | Self::Gemini => "mcpServers",
            Self::Codex => "mcp_servers",
            Self::Vscode => "servers",
        };
        json!({section: {"towline": server}})
    }

    /// Writes an entry in the format of this client's config.
    fn format_entry(self, entry: &Value) -> String {
        if self != Self::Codex {
            return format!("{entry:#}");
        }
        let server = &entry["mcp_servers"]["towline"];
        let url = &server["url"];
        let authorization = &server["http_headers"]["Authorization"];
        format!("[mcp_servers.towline]\nurl = {url}\nhttp_headers = {{ Authorization = {authorization} }}")
    }
}

pub(super) async fn run(common: &Common, args: Args) -> anyhow::Result<()> {
    let mcp_client = args.client;
    let client = Client::new(common, OwnKey::Admin)?;
    let keys: Page<Key> = client.fetch_quietly(client.api(Method::GET, &["keys"])?).await?;
    let name = args.name.unwrap_or_else(|| free_name(&mcp_client.name(), &keys.items));
    let base_url = client.base_url()?;
    let binary = std::env::current_exe()?.to_string_lossy().into_owned();
    let request = client.api(Method::POST, &["keys"])?.json(&KeyRequest { name, ..KeyRequest::default() });
    let CreatedKey { key, token } = client.fetch_quietly(request).await?;

    let data = DataDir::locate(common.data_dir.as_deref())?;
    let connection = Connection { binary: &binary, base_url: base_url.trim_end_matches('/'), token: &token };
    let entry = mcp_client.config_entry(&connection);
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
    if let Some(hook) = hook {
        output::note(format_args!("\nAnd this into {}, so that your rules hold its own tools too:\n", hook.file));
        output::line(hook.text)?;
        if let Some(advice) = hook.advice {
            output::note(format_args!("\n{advice}"));
        }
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
