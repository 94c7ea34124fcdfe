//! `towline check`.

use serde_json::{Value, json};
use towline_app::DataDir;
use towline_config::{Config, Sources};
use towline_gateway::Transport;

use crate::cli::{Common, ConfigFiles};
use crate::output;

const APPARMOR_PROFILE: &str = include_str!("../../../../deploy/apparmor/towline");
/// The profile in the repository is for a binary at this path.
const USUAL_BINARY: &str = "/usr/local/bin/towline";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    files: ConfigFiles,
    /// Only print the AppArmor profile that this binary needs on Ubuntu, for a sandbox's network
    #[arg(long)]
    apparmor: bool,
}

pub(super) async fn run(common: &Common, args: &Args) -> anyhow::Result<()> {
    if args.apparmor {
        return print_apparmor_profile();
    }
    let data_dir = DataDir::locate(common.data_dir.as_deref()).ok().map(|folder| folder.path().to_owned());
    let mut config = match Config::load(Sources { data_dir, ..args.files.sources() }) {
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
    for (owner, program) in config.named_programs() {
        let (kind, name) = owner.split_once(':').unwrap_or_default();
        let subject = format!("the {kind} \"{name}\"");
        if !warnings.iter().any(|warning| warning.starts_with(&format!("{subject} won't start"))) {
            warnings.extend(program.try_sandbox().await.into_iter().map(|problem| format!("{subject} {problem}")));
        }
    }
    if common.json {
        return output::line(json_report(&config, &warnings));
    }
    for warning in &warnings {
        output::warn(warning);
    }
    output::line(summary(&config))
}

fn print_apparmor_profile() -> anyhow::Result<()> {
    let binary = towline_keeper::installed_binary()?;
    let path = binary.to_string_lossy();
    if path.contains(['"', '\\', '*', '?', '[', ']', '{', '}', '^', '@']) || path.contains(char::is_control) {
        anyhow::bail!("AppArmor would read {path:?} as a pattern; move the binary to {USUAL_BINARY}");
    }
    output::line(APPARMOR_PROFILE.replace(USUAL_BINARY, &path).trim_end())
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
