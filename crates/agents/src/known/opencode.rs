//! opencode. By itself it never asks, so it is given a plugin that makes it.

use serde_json::{Value, json};
use towline_keeper::{FILES_FOLDER, Program};

/// The plugin adds this mode, so a session that has it is known to have the plugin.
pub(super) const MODE: &str = "towline";

/// The plugin sends this notification with the tokens and the cost of each call of the model.
pub(crate) const USAGE: &str = "_towline/usage";

const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
const PLUGIN_FILE: &str = "towline.mjs";

/// Before opencode loads any plugin, it installs a package of its own from npm. Where it can't reach the registry, its
/// retries would outlast the handshake. The plugin keeps this variable from the agent's commands.
const NPM_RETRIES: &str = "npm_config_fetch_retries";

pub(super) fn prepare(program: &mut Program) -> Result<(), String> {
    let mut config = super::json_variable(program, CONFIG)?;
    let plugins = config.entry("plugin").or_insert(json!([])).as_array_mut();
    let plugins = plugins.ok_or_else(|| format!("plugin in its variable {CONFIG} must be a list"))?;
    plugins.push(format!("file://{FILES_FOLDER}/{PLUGIN_FILE}").into());

    program.files.insert(PLUGIN_FILE.into(), include_str!("opencode-plugin.mjs").into());
    if program.variable(NPM_RETRIES).is_none() {
        program.env.insert(NPM_RETRIES.into(), "0".into());
    }
    program.env.insert(CONFIG.into(), Value::Object(config).to_string());
    Ok(())
}
