//! The settings that have an agent run `towline hook` before it uses a tool.

use std::path::PathBuf;

use anyhow::Context;
use serde_json::{Value, json};
use towline_agents::CodexHook;
use towline_app::{DataDir, HookAgent};
use towline_wire::acp::shell_word;

use super::Connection;

/// This leaves a minute more than the hook waits for a person.
const TIMEOUT_SECONDS: u64 = 600;

pub(super) struct HookSettings {
    /// The file that they go into.
    pub(super) file: &'static str,
    pub(super) value: Value,
    /// The same in the format of that file.
    pub(super) text: String,
    /// What else the user must know.
    pub(super) advice: Option<&'static str>,
}

pub(super) fn settings(agent: HookAgent, connection: &Connection, data: &DataDir) -> anyhow::Result<HookSettings> {
    let command = command(agent, connection, data);
    match agent {
        HookAgent::Claude => Ok(claude(&command)),
        HookAgent::Codex => codex(&command),
        HookAgent::Gemini => Ok(gemini(&command)),
    }
}

fn command(agent: HookAgent, connection: &Connection, data: &DataDir) -> String {
    let hook = format!("{} hook {}", shell_word(connection.binary), agent.name());
    // A token on a command line shows in the list of processes, so it goes there only when no file has one.
    match data.url() {
        Ok(Some(url)) if url == connection.base_url => {
            format!("{hook} --data-dir {}", shell_word(&data.path().to_string_lossy()))
        }
        _ => format!("TOWLINE_URL={} TOWLINE_TOKEN={} {hook}", shell_word(connection.base_url), connection.token),
    }
}

fn claude(command: &str) -> HookSettings {
    // Without `onFailure`, the tool runs when the hook is missing, killed or too slow.
    let hook = json!({"type": "command", "command": command, "timeout": TIMEOUT_SECONDS, "onFailure": "block"});
    let value = json!({"hooks": {"PreToolUse": [{"matcher": "*", "hooks": [hook]}]}});
    HookSettings { file: "~/.claude/settings.json", text: format!("{value:#}"), value, advice: None }
}

fn gemini(command: &str) -> HookSettings {
    // Gemini CLI has no `onFailure`. It blocks the tool only if the hook says why, and exits with 2.
    let command = format!("{command} --wait 9m || {{ echo 'Towline could not be asked.' >&2; exit 2; }}");
    let hook = json!({"name": "towline", "type": "command", "command": command, "timeout": TIMEOUT_SECONDS * 1000});
    let value = json!({"hooks": {"BeforeTool": [{"matcher": "*", "hooks": [hook]}]}});
    HookSettings { file: "~/.gemini/settings.json", text: format!("{value:#}"), value, advice: None }
}

fn codex(command: &str) -> anyhow::Result<HookSettings> {
    let hook = CodexHook { matcher: "*", command, timeout_seconds: TIMEOUT_SECONDS };
    let key = CodexHook::key_of_first_in(&codex_home()?.join("config.toml").to_string_lossy());
    let hash = hook.hash();
    let value = json!({"hooks": {"PreToolUse": [hook.group()], "state": {&key: {"trusted_hash": hash}}}});

    // A string of JSON is one of TOML too.
    let command = json!(command);
    let key = json!(key);
    let lines = [
        "[[hooks.PreToolUse]]".to_owned(),
        r#"matcher = "*""#.to_owned(),
        format!(
            r#"hooks = [{{ type = "command", command = {command}, timeout = {TIMEOUT_SECONDS}, onFailure = "block" }}]"#
        ),
        String::new(),
        format!("[hooks.state.{key}]"),
        format!(r#"trusted_hash = "{hash}""#),
    ];
    let advice = "Codex silently skips a hook that it does not trust. The second table makes it trust this one, if it \
                  is unchanged and the file's first PreToolUse hook. Otherwise leave that table out, and trust the hook \
                  with /hooks in Codex.";
    Ok(HookSettings { file: "~/.codex/config.toml", value, text: lines.join("\n"), advice: Some(advice) })
}

/// Returns the folder of Codex's config, spelled as Codex does.
fn codex_home() -> anyhow::Result<PathBuf> {
    if let Some(folder) = std::env::var_os("CODEX_HOME")
        && !folder.is_empty()
    {
        return std::fs::canonicalize(folder).context("the folder in CODEX_HOME can't be used");
    }
    let home = std::env::home_dir().context("Codex's config can't be found; set HOME or CODEX_HOME")?;
    Ok(home.join(".codex"))
}
