//! `towline connect`: a key for a client, and the one entry that the client's config then needs.

use clap::ValueEnum;
use reqwest::Method;
use serde_json::{Value, json};
use towline_app::{CreatedKey, DataDir, KeyRequest, OwnKey, Page};
use towline_gate::Key;

use towline_wire::acp::shell_word;

use crate::cli::Common;
use crate::client::{Client, checked};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    client: Kind,
    /// The new key's name [default: the client's, with a number if that is taken]
    #[arg(long)]
    name: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    ClaudeCode,
    ClaudeDesktop,
    Codex,
    Cursor,
    #[value(alias = "gemini-cli")]
    Gemini,
    #[value(alias = "vs-code")]
    Vscode,
}

impl Kind {
    /// The config that is the user's own. A project's would be committed, with the token in it.
    fn file(self) -> &'static str {
        match self {
            Self::ClaudeCode => "~/.claude.json",
            Self::ClaudeDesktop => "claude_desktop_config.json (Settings, Developer, Edit Config)",
            Self::Codex => "~/.codex/config.toml",
            Self::Cursor => "~/.cursor/mcp.json",
            Self::Gemini => "~/.gemini/settings.json",
            Self::Vscode => "mcp.json (the command \"MCP: Open User Configuration\")",
        }
    }

    /// `binary` is this program, and `base` the daemon's URL.
    fn entry(self, binary: &str, base: &str, token: &str) -> Value {
        let (url, headers) = (format!("{base}/mcp"), json!({"Authorization": format!("Bearer {token}")}));
        let (list, server) = match self {
            Self::ClaudeCode => ("mcpServers", json!({"type": "http", "url": url, "headers": headers})),
            // It only launches commands.
            Self::ClaudeDesktop => {
                let env = json!({"TOWLINE_URL": base, "TOWLINE_TOKEN": token});
                ("mcpServers", json!({"command": binary, "args": ["stdio"], "env": env}))
            }
            Self::Codex => ("mcp_servers", json!({"url": url, "http_headers": headers})),
            Self::Cursor => ("mcpServers", json!({"url": url, "headers": headers})),
            Self::Gemini => ("mcpServers", json!({"httpUrl": url, "headers": headers})),
            Self::Vscode => ("servers", json!({"type": "http", "url": url, "headers": headers})),
        };
        json!({list: {"towline": server}})
    }
}

pub(super) async fn run(common: &Common, Args { client: kind, name }: Args) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let keys: Page<Key> = checked(client.api(Method::GET, &["keys"])?).await?.json().await?;
    let usual = kind.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default();
    let mut names = [usual.clone()].into_iter().chain((2..).map(|number| format!("{usual}-{number}")));
    let name = name.or_else(|| names.find(|name| keys.items.iter().all(|key| key.name != *name))).unwrap_or_default();
    let (base, binary) = (client.base_url()?, std::env::current_exe()?.to_string_lossy().into_owned());
    let request = KeyRequest { name, ..KeyRequest::default() };
    let CreatedKey { key, token } = checked(client.api(Method::POST, &["keys"])?.json(&request)).await?.json().await?;

    let (base, data) = (base.trim_end_matches('/'), DataDir::locate(common.data_dir.as_deref())?);
    let entry = kind.entry(&binary, base, &token);
    let hook = (kind == Kind::ClaudeCode).then(|| {
        // A token on a command line shows in the list of processes, so it goes there only when no file has one.
        let command = match data.url() {
            Ok(Some(url)) if url == base => {
                format!("{} hook claude --data-dir {}", shell_word(&binary), shell_word(&data.path().to_string_lossy()))
            }
            _ => format!("TOWLINE_URL={} TOWLINE_TOKEN={token} {} hook claude", shell_word(base), shell_word(&binary)),
        };
        // Otherwise the tool runs when the hook is missing, killed or too slow.
        let hook = json!({"type": "command", "command": command, "timeout": 600, "onFailure": "block"});
        json!({"hooks": {"PreToolUse": [{"matcher": "*", "hooks": [hook]}]}})
    });
    if common.json {
        return output::line(json!({"key": key, "token": token, "entry": entry, "hook": hook}));
    }
    output::note(format_args!(
        "Created the key \"{}\". Put this into {}, in place of the servers that Towline serves:\n",
        key.name,
        kind.file()
    ));
    match &entry["mcp_servers"]["towline"] {
        Value::Null => output::line(format_args!("{entry:#}"))?,
        server => output::line(format_args!(
            "[mcp_servers.towline]\nurl = {}\nhttp_headers = {{ Authorization = {} }}",
            server["url"], server["http_headers"]["Authorization"]
        ))?,
    }
    hook.into_iter().try_for_each(|hook| {
        output::note("\nAnd this into ~/.claude/settings.json, so that rules on hook:TOOL hold its own tools too:\n");
        output::line(format_args!("{hook:#}"))
    })
}
