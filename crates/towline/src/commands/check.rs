//! `towline check`.

use serde_json::json;
use towline_app::Config;

use crate::cli::{Common, ConfigFile};
use crate::output;

pub(super) fn run(common: &Common, file: &ConfigFile) -> anyhow::Result<()> {
    let config = Config::load(file.config.as_deref(), &[]);
    if let (true, Err(error)) = (common.json, &config) {
        output::line(json!({"valid": false, "error": error.to_string()}))?;
    }
    let config = config?;
    let (path, warnings) = (config.path.as_ref().map(|path| path.display().to_string()), config.warnings());
    if common.json {
        let servers = config.gateway.servers.iter().map(|(name, server)| {
            let program = &server.program;
            json!({"name": name, "command": program.command, "cwd": program.cwd.as_ref().map(|cwd| cwd.to_string_lossy())})
        });
        let servers: Vec<_> = servers.collect();
        return output::line(
            json!({"valid": true, "path": path, "listen": config.listen, "servers": servers, "warnings": warnings}),
        );
    }
    warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
    let names: Vec<_> = config.gateway.servers.keys().map(String::as_str).collect();
    output::line(match path {
        None => "There is no config file, so the defaults apply.".into(),
        Some(path) if names.is_empty() => format!("{path} is valid. It has no servers."),
        Some(path) => format!("{path} is valid. Servers: {}.", names.join(", ")),
    })
}
