//! Tells whoever started the daemon how to connect. A token or a link is printed only to a terminal, since anything else may be
//! a log.

use std::io::IsTerminal;

use serde_json::json;
use towline_app::{App, DataDir, OwnKey};

use crate::cli::Common;
use crate::output;

/// `open` says that MCP needs no key.
pub(super) async fn print(common: &Common, app: &App, data: &DataDir, url: &str, open: bool) -> anyhow::Result<()> {
    let token =
        if !open && !common.json && std::io::stdout().is_terminal() { data.token(OwnKey::Agent)? } else { None };
    let binary = std::env::current_exe()?.to_string_lossy().into_owned();
    let (folder, endpoint) = (data.path().to_string_lossy(), format!("{}/mcp", url.replacen("https:", "http:", 1)));
    let entry = match &token {
        Some(token) => {
            json!({"type": "http", "url": endpoint, "headers": {"Authorization": format!("Bearer {token}")}})
        }
        None if open => json!({"type": "http", "url": endpoint}),
        None => json!({"command": binary, "args": ["stdio", "--data-dir", folder]}),
    };
    if common.json {
        return output::line(json!({"url": url, "data_dir": folder, "mcpServers": {"towline": entry}}));
    }

    output::line(format_args!("Towline is listening on {url}\n"))?;
    if std::io::stdout().is_terminal() {
        crate::commands::pair::show(&app.pair_owner().await?)?;
    } else {
        output::line("\"towline pair\" prints a link that signs a browser in to its console.\n")?;
    }
    app.baseline().iter().try_for_each(|baseline| output::line(format_args!("{baseline}.\n")))?;
    if app.config().gateway.servers.is_empty() {
        return output::line(format_args!("It has no MCP servers yet. {}\n", crate::commands::ADD_SERVERS));
    }
    let snippet = json!({"mcpServers": {"towline": entry}});
    output::line(format_args!("Paste this into your MCP client's config:\n\n{snippet:#}\n"))?;
    output::line(if open || token.is_some() {
        format!("A client that only launches commands runs: {binary} stdio --data-dir {folder}\n")
    } else {
        let key = data.token_path(OwnKey::Agent);
        format!("Over HTTP, use {endpoint} with \"Authorization: Bearer TOKEN\"; the token is in {}\n", key.display())
    })
}
