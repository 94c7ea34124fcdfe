//! Codex, through `codex-acp`.
//!
//! Even in its mode `read-only`, Codex asks only about patches and about commands that want to leave its own sandbox. It
//! runs all other commands unasked, and so it does those that its user's rules allow. A hook sends them to the gate.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use towline_keeper::Program;
use towline_wire::Object;
use towline_wire::acp::ToolCall;

/// The request for the hooks that the adapter was given, with whether Codex will run each.
pub(crate) const LIST_HOOKS: &str = "_codex/hooks/list";

const CONFIG: &str = "CODEX_CONFIG";
const HOOK_COMMAND: &str = r#""$TOWLINE_BINARY" hook agent"#;
const HOOKED_TOOLS: &str = "Bash|view_image";
/// How Codex names the first `PreToolUse` hook that comes from the adapter.
const HOOK_KEY: &str = "/<session-flags>/config.toml:pre_tool_use:0:0";
/// A person may take days to answer.
const HOOK_TIMEOUT_SECONDS: u64 = 365 * 24 * 3600;

pub(super) fn prepare(program: &mut Program) -> Result<(), String> {
    let mut config = super::json_variable(program, CONFIG)?;
    // The members are in the order of their names, as the hash needs them.
    let handler = json!({
        "async": false,
        "command": HOOK_COMMAND,
        "onFailure": "block",
        "timeout": HOOK_TIMEOUT_SECONDS,
        "type": "command",
    });
    // Codex skips a hook unless it has been told this hash of it.
    let identity = json!({"event_name": "pre_tool_use", "hooks": [handler], "matcher": HOOKED_TOOLS});
    let hash = format!("sha256:{}", hex::encode(Sha256::digest(identity.to_string())));

    let hooks = table(&mut config, "hooks")?;
    table(hooks, "state")?.insert(HOOK_KEY.into(), json!({"enabled": true, "trusted_hash": hash}));
    let groups = hooks.entry("PreToolUse").or_insert(json!([])).as_array_mut();
    let groups = groups.ok_or_else(|| format!("hooks.PreToolUse in its variable {CONFIG} must be a list"))?;
    groups.insert(0, json!({"matcher": HOOKED_TOOLS, "hooks": [handler]}));
    let features = table(&mut config, "features")?;
    features.insert("hooks".into(), true.into());
    // Otherwise a command that it has begun goes on after an interrupt.
    features.insert("interrupt_on_cancel".into(), true.into());
    // What it types into a command's terminal passes no hook, so one approved `sh` would run anything.
    features.insert("unified_exec_tty".into(), false.into());
    // Its model's provider would search the web for it, unasked.
    config.entry("web_search").or_insert("disabled".into());

    program.env.insert(CONFIG.into(), Value::Object(config).to_string());
    Ok(())
}

fn table<'a>(parent: &'a mut Map<String, Value>, name: &str) -> Result<&'a mut Map<String, Value>, String> {
    let table = parent.entry(name).or_insert(json!({})).as_object_mut();
    table.ok_or_else(|| format!("{name} in its variable {CONFIG} must be an object"))
}

/// Fails unless the raw answer to [`LIST_HOOKS`] says that Codex will run Towline's hook.
pub(crate) fn check_hooks(listed: &str) -> Result<(), String> {
    let will_run = |hook: Object| {
        hook.string("command").as_deref() == Some(HOOK_COMMAND)
            && hook.is_true("enabled")
            && hook.string("trustStatus").as_deref() == Some("trusted")
    };
    if Object::or_empty(listed).elements("hooks").into_iter().map(Object::or_empty).any(will_run) {
        return Ok(());
    }
    Err(format!("Codex would not run the hook that makes it ask, which it gets through the variable {CONFIG}"))
}

/// The adapter leaves out the diff of a large file, and only the diff tells of a deletion, or in some versions of where a
/// file is moved.
pub(super) fn lacks_a_diff(call: &ToolCall) -> bool {
    let diffed: BTreeSet<_> = call.diffs().map(|diff| diff.path).collect();
    call.declared_kind() == "edit" && diffed.len() < call.locations().len()
}
