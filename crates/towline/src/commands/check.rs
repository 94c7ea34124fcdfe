//! `towline check`.

use serde_json::{Value, json};
use towline_config::Config;
use towline_gateway::Transport;

use crate::cli::{Common, ConfigFiles};
use crate::output;

pub(super) fn run(common: &Common, files: &ConfigFiles) -> anyhow::Result<()> {
    let config = match Config::load(files.sources()) {
        Ok(config) => config,
        Err(error) => {
            if common.json {
                output::line(json!({"valid": false, "error": error.to_string()}))?;
            }
            return Err(error.into());
        }
    };
    let mut warnings = config.warnings();
    warnings.extend(config.warnings_about_agents());
    if common.json {
        return output::line(json_report(&config, &warnings));
    }
    for warning in &warnings {
        output::warn(warning);
    }
    output::line(summary(&config))
}

fn json_report(config: &Config, warnings: &[String]) -> Value {
    let servers: Vec<Value> =
        config.gateway.servers.iter().map(|(name, (server, _))| server_json(name, &server.transport)).collect();
    let agents: Vec<&String> = config.agents.keys().collect();
    json!({
        "valid": true,
        "path": config.path.as_ref().map(|path| path.to_string_lossy()),
        "listen": config.listen,
        "servers": servers,
        "agents": agents,
        "warnings": warnings,
    })
}

fn server_json(name: &str, transport: &Transport) -> Value {
    match transport {
        Transport::Stdio(program) => {
            let cwd = program.cwd.as_ref().map(|cwd| cwd.to_string_lossy());
            json!({"name": name, "command": program.command, "args": program.args, "cwd": cwd})
        }
        // The rest of a URL is often a secret.
        Transport::Remote(remote) => json!({"name": name, "origin": remote.url.origin().ascii_serialization()}),
    }
}

fn summary(config: &Config) -> String {
    let has_servers = !config.gateway.servers.is_empty();
    let servers = output::list(config.gateway.servers.keys());
    let Some(path) = &config.path else {
        if has_servers {
            return format!("The config is valid. Servers: {servers}.");
        }
        return "There is no config file, so the defaults apply.".to_owned();
    };

    let mut summary = format!("{} is valid.", path.display());
    if has_servers {
        summary += &format!(" Servers: {servers}.");
    } else {
        summary += " It has no servers.";
    }
    if !config.agents.is_empty() {
        summary += &format!(" Agents: {}.", output::list(config.agents.keys()));
    }
    summary
}
