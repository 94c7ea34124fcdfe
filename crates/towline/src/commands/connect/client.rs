//! The MCP clients that `towline connect` knows: where each keeps its config, and how it spells an entry.

use std::path::PathBuf;

use anyhow::Context;
use clap::ValueEnum;
use serde_json::{Value, json};
use towline_app::HookAgent;

use super::Connection;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum McpClient {
    ClaudeCode,
    ClaudeDesktop,
    Cline,
    Codex,
    Cursor,
    #[value(alias = "gemini-cli")]
    Gemini,
    Opencode,
    #[value(alias = "roo-code")]
    Roo,
    #[value(alias = "vs-code")]
    Vscode,
    Windsurf,
    Zed,
}

impl McpClient {
    pub(super) fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    /// Names the config that is the user's own. A project's would be committed, with the token in it.
    pub(super) fn config_file(self) -> &'static str {
        match self {
            Self::ClaudeCode => "~/.claude.json",
            Self::ClaudeDesktop => "claude_desktop_config.json (Settings, Developer, Edit Config)",
            Self::Codex => "~/.codex/config.toml",
            Self::Cursor => "~/.cursor/mcp.json",
            Self::Gemini => "~/.gemini/settings.json",
            Self::Vscode => "mcp.json (the command \"MCP: Open User Configuration\")",
            Self::Cline => "cline_mcp_settings.json (MCP Servers, Configure)",
            Self::Opencode => "~/.config/opencode/opencode.json",
            Self::Roo => "mcp_settings.json (MCP Servers, Edit Global MCP)",
            Self::Windsurf => "~/.codeium/windsurf/mcp_config.json (in Devin Desktop, ~/.config/devin/mcp_config.json)",
            Self::Zed => "~/.config/zed/settings.json",
        }
    }

    /// Finds that config on this machine.
    pub(super) fn config_path(self) -> anyhow::Result<PathBuf> {
        let home = std::env::home_dir().context("the client's config can't be found; set HOME")?;
        let xdg = path_in("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config"));
        let apps = if cfg!(target_os = "macos") { home.join("Library/Application Support") } else { xdg.clone() };
        let extensions = apps.join("Code/User/globalStorage");
        Ok(match self {
            Self::ClaudeCode => path_in("CLAUDE_CONFIG_DIR").unwrap_or(home).join(".claude.json"),
            Self::ClaudeDesktop => apps.join("Claude/claude_desktop_config.json"),
            Self::Cline => path_in("CLINE_MCP_SETTINGS_PATH").unwrap_or_else(|| {
                let file = "settings/cline_mcp_settings.json";
                if let Some(data) = path_in("CLINE_DATA_DIR").or_else(|| Some(path_in("CLINE_DIR")?.join("data"))) {
                    return data.join(file);
                }
                existing(home.join(".cline/data").join(file), extensions.join("saoudrizwan.claude-dev").join(file))
            }),
            Self::Codex => path_in("CODEX_HOME").unwrap_or_else(|| home.join(".codex")).join("config.toml"),
            Self::Cursor => home.join(".cursor/mcp.json"),
            Self::Gemini => path_in("GEMINI_CLI_HOME").unwrap_or(home).join(".gemini/settings.json"),
            Self::Opencode => existing(xdg.join("opencode/opencode.json"), xdg.join("opencode/opencode.jsonc")),
            Self::Roo => extensions.join("rooveterinaryinc.roo-cline/settings/mcp_settings.json"),
            Self::Vscode => apps.join("Code/User/mcp.json"),
            // Its later releases are named Devin Desktop, and leave the older file behind.
            Self::Windsurf if xdg.join("devin/mcp_config.json").exists() => xdg.join("devin/mcp_config.json"),
            Self::Windsurf => home.join(".codeium/windsurf/mcp_config.json"),
            Self::Zed => xdg.join("zed/settings.json"),
        })
    }

    /// Returns the key under which its config lists servers.
    pub(super) fn section(self) -> &'static str {
        match self {
            Self::ClaudeCode
            | Self::ClaudeDesktop
            | Self::Cline
            | Self::Cursor
            | Self::Gemini
            | Self::Roo
            | Self::Windsurf => "mcpServers",
            Self::Codex => "mcp_servers",
            Self::Opencode => "mcp",
            Self::Vscode => "servers",
            Self::Zed => "context_servers",
        }
    }

    pub(super) fn hook_agent(self) -> Option<HookAgent> {
        match self {
            Self::ClaudeCode => Some(HookAgent::Claude),
            Self::Codex => Some(HookAgent::Codex),
            Self::Gemini => Some(HookAgent::Gemini),
            _ => None,
        }
    }

    /// Returns the keys that point an entry which runs `towline stdio` at the daemon.
    pub(super) fn relay_keys(self, connection: &Connection) -> Value {
        let env = json!({"TOWLINE_URL": connection.base_url, "TOWLINE_TOKEN": connection.token});
        match self {
            Self::ClaudeDesktop => json!({"command": connection.binary, "env": env}),
            Self::Opencode => json!({"environment": env}),
            _ => json!({"env": env}),
        }
    }

    /// `endpoint` is the path and query that follow the daemon's URL.
    pub(super) fn config_entry(self, connection: &Connection, endpoint: &str) -> Value {
        let Connection { base_url, token, .. } = connection;
        let url = format!("{base_url}{endpoint}");
        let headers = json!({"Authorization": format!("Bearer {token}")});
        let server = match self {
            Self::ClaudeCode | Self::Vscode => json!({"type": "http", "url": url, "headers": headers}),
            // Claude Desktop only launches commands.
            Self::ClaudeDesktop => {
                let mut relay = self.relay_keys(connection);
                relay["args"] = if connection.searches { json!(["stdio", "--search"]) } else { json!(["stdio"]) };
                relay
            }
            Self::Codex => json!({"url": url, "http_headers": headers}),
            Self::Cursor | Self::Zed => json!({"url": url, "headers": headers}),
            Self::Cline => json!({"type": "streamableHttp", "url": url, "headers": headers}),
            Self::Opencode => json!({"type": "remote", "url": url, "headers": headers, "oauth": false}),
            Self::Roo => json!({"type": "streamable-http", "url": url, "headers": headers}),
            Self::Windsurf => json!({"serverUrl": url, "headers": headers}),
            Self::Gemini => json!({"httpUrl": url, "headers": headers}),
        };
        let section = self.section();
        json!({section: {"towline": server}})
    }

    /// Writes an entry in the format of this client's config.
    pub(super) fn format_entry(self, entry: &Value) -> String {
        if self != Self::Codex {
            return format!("{entry:#}");
        }
        let server = &entry["mcp_servers"]["towline"];
        let url = &server["url"];
        let authorization = &server["http_headers"]["Authorization"];
        format!("[mcp_servers.towline]\nurl = {url}\nhttp_headers = {{ Authorization = {authorization} }}")
    }
}

/// Returns the path that a variable names, unless it is empty.
fn path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Returns the first of the two files if it exists or the second does not.
fn existing(usual: PathBuf, other: PathBuf) -> PathBuf {
    if !usual.exists() && other.exists() { other } else { usual }
}
