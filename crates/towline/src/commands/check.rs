//! `towline check`.

use serde_json::json;
use towline_app::Config;
use towline_gateway::Transport;

use crate::cli::{Common, ConfigFiles};
use crate::output;

pub(super) fn run(common: &Common, files: &ConfigFiles) -> anyhow::Result<()> {
    let config = Config::load(files.sources());
    if let (true, Err(error)) = (common.json, &config) {
        output::line(json!({"valid": false, "error": error.to_string()}))?;
    }
    let config = config?;
    let path = config.path.as_ref().map(|path| path.display().to_string());
    let mut warnings = config.warnings();
    warnings.extend(config.warnings_about_agents());
    if common.json {
        let servers = config.gateway.servers.iter().map(|(name, (server, _))| match &server.transport {
            Transport::Stdio(program) => {
                let cwd = program.cwd.as_ref().map(|cwd| cwd.to_string_lossy());
                json!({"name": name, "command": program.command, "args": program.args, "cwd": cwd})
            }
            // The rest of a URL is often a secret.
            Transport::Remote(remote) => json!({"name": name, "origin": remote.url.origin().ascii_serialization()}),
        });
        let servers: Vec<_> = servers.collect();
        return output::line(
            json!({"valid": true, "path": path, "listen": config.listen, "servers": servers, "agents": Vec::from_iter(config.agents.keys()), "warnings": warnings}),
        );
    }
    warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
    let agents = Vec::from_iter(config.agents.keys().map(String::as_str)).join(", ");
    let agents = if agents.is_empty() { agents } else { format!(" Agents: {agents}.") };
    let names: Vec<_> = config.gateway.servers.keys().map(String::as_str).collect();
    output::line(match path {
        None if names.is_empty() => "There is no config file, so the defaults apply.".into(),
        None => format!("The config is valid. Servers: {}.", names.join(", ")),
        Some(path) if names.is_empty() => format!("{path} is valid. It has no servers.{agents}"),
        Some(path) => format!("{path} is valid. Servers: {}.{agents}", names.join(", ")),
    })
}
