//! Tells whoever started the daemon how to connect. A token or a link is printed only to a terminal, since anything
//! else may be a log.

use std::io::IsTerminal;

use serde_json::json;
use towline_app::{App, DataDir, OwnKey};

use crate::cli::Common;
use crate::commands::{ADD_SERVERS, pair};
use crate::output;

/// `is_open` says that MCP needs no key.
pub(super) async fn print(common: &Common, app: &App, data: &DataDir, url: &str, is_open: bool) -> anyhow::Result<()> {
    let is_terminal = std::io::stdout().is_terminal();
    let token = if is_terminal && !is_open && !common.json { data.token(OwnKey::Agent)? } else { None };
    let binary = std::env::current_exe()?.to_string_lossy().into_owned();
    let folder = data.path().to_string_lossy();
    let endpoint = format!("{}/mcp", url.replacen("https:", "http:", 1));
    let entry = match &token {
        Some(token) => {
            json!({"type": "http", "url": endpoint, "headers": {"Authorization": format!("Bearer {token}")}})
        }
        None if is_open => json!({"type": "http", "url": endpoint}),
        None => json!({"command": binary, "args": ["stdio", "--data-dir", folder]}),
    };
    if common.json {
        return output::line(json!({"url": url, "data_dir": folder, "mcpServers": {"towline": entry}}));
    }

    output::line(format_args!("Towline is listening on {url}\n"))?;
    if is_terminal {
        pair::show(&app.devices.pair_owner().await?)?;
    } else {
        output::line("\"towline pair\" prints a link that signs a browser in to its console.\n")?;
    }
    if let Some(baseline) = &app.baseline {
        output::line(format_args!("{baseline}.\n"))?;
    }
    if app.config.get().gateway.servers.is_empty() {
        return output::line(format_args!("It has no MCP servers yet. {ADD_SERVERS}\n"));
    }

    let snippet = json!({"mcpServers": {"towline": entry}});
    output::line(format_args!("Paste this into your MCP client's config:\n\n{snippet:#}\n"))?;
    let snippet_uses_http = is_open || token.is_some();
    if snippet_uses_http {
        output::line(format_args!("A client that only launches commands runs: {binary} stdio --data-dir {folder}\n"))
    } else {
        output::line(format_args!(
            "Over HTTP, use {endpoint} with \"Authorization: Bearer TOKEN\"; the token is in {}\n",
            data.token_path(OwnKey::Agent).display()
        ))
    }
}
