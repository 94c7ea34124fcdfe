//! Tells whoever started the daemon how to connect. A token is printed only to a terminal, since anything else may be
//! a log.

use std::io::IsTerminal;

use serde_json::{Map, Value, json};
use towline_app::{Config, DEFAULT_SERVER, DataDir, OwnKey};

use crate::cli::Common;
use crate::output;

/// `open` says that MCP needs no key.
pub(super) fn print(common: &Common, config: &Config, data: &DataDir, url: &str, open: bool) -> anyhow::Result<()> {
    let token =
        if !open && !common.json && std::io::stdout().is_terminal() { data.token(OwnKey::Agent)? } else { None };
    let direct = open || token.is_some();
    let binary = std::env::current_exe()?.to_string_lossy().into_owned();
    let folder = data.path().to_string_lossy();
    let endpoint = |name: &str| if name == DEFAULT_SERVER { format!("{url}/mcp") } else { format!("{url}/mcp/{name}") };
    let entry = |name: &String| {
        let named = (name != DEFAULT_SERVER).then_some(name.as_str());
        let args: Vec<_> = ["stdio"].into_iter().chain(named).chain(["--data-dir", &folder]).collect();
        let entry = match &token {
            Some(token) => {
                json!({"type": "http", "url": endpoint(name), "headers": {"Authorization": format!("Bearer {token}")}})
            }
            None if open => json!({"type": "http", "url": endpoint(name)}),
            None => json!({"command": binary, "args": args}),
        };
        (named.unwrap_or("towline").to_owned(), entry)
    };
    let entries: Map<String, Value> = config.gateway.servers.keys().map(entry).collect();
    if common.json {
        return output::line(json!({"url": url, "data_dir": folder, "mcpServers": entries}));
    }

    output::line(format_args!("Towline is listening on {url}\n"))?;
    let Some(first) = config.gateway.servers.keys().next() else {
        return output::line(
            "It has no MCP servers yet. Add one to the config, or run \"towline serve -- COMMAND\".\n",
        );
    };
    output::line(format_args!("Paste this into your MCP client's config:\n\n{:#}\n", json!({"mcpServers": entries})))?;
    output::line(if direct {
        let server = if first == DEFAULT_SERVER { String::new() } else { format!(" {first}") };
        format!("A client that only launches commands runs: {binary} stdio{server} --data-dir {folder}\n")
    } else {
        let key = data.token_path(OwnKey::Agent);
        format!(
            "Over HTTP, use {} with \"Authorization: Bearer TOKEN\"; the token is in {}\n",
            endpoint(first),
            key.display()
        )
    })
}
