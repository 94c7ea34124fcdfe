//! Codex, through `codex-acp`.
//!
//! Even in its mode `read-only`, Codex asks only about patches and about commands that want to leave its own sandbox. It
//! runs all other commands unasked, and so it does those that its user's rules allow. A hook sends them to the gate.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use towline_keeper::Program;
use towline_wire::acp::ToolCall;
use towline_wire::{Message, Object};

use crate::own_work::Report;

/// The request for the hooks that the adapter was given, with whether Codex will run each.
pub(crate) const LIST_HOOKS: &str = "_codex/hooks/list";

pub(super) const CONFIG: &str = "CODEX_CONFIG";
const HOOK_COMMAND: &str = r#""$TOWLINE_BINARY" hook agent"#;
const HOOKED_TOOLS: &str = "Bash|view_image";
/// What Codex calls the config that comes from the adapter.
const SESSION_CONFIG: &str = "/<session-flags>/config.toml";
/// A person may take days to answer.
const HOOK_TIMEOUT_SECONDS: u64 = 365 * 24 * 3600;

/// This is not empty for the hooks of a Codex that Towline has made ask, so that `towline hook codex` does not ask too.
pub const GATED_VARIABLE: &str = "TOWLINE_GATED_CODEX";

/// A `PreToolUse` hook that blocks the tool if it fails.
pub struct Hook<'a> {
    pub matcher: &'a str,
    pub command: &'a str,
    pub timeout_seconds: u64,
}

impl Hook<'_> {
    /// Returns the name, under `hooks.state`, of the first such hook in a config file.
    pub fn key_of_first_in(file: &str) -> String {
        format!("{file}:pre_tool_use:0:0")
    }

    /// Returns its entry in the list `hooks.PreToolUse`.
    pub fn group(&self) -> Value {
        json!({"matcher": self.matcher, "hooks": [self.handler()]})
    }

    /// Codex skips a hook unless it has been told this hash of it.
    pub fn hash(&self) -> String {
        let identity = json!({"event_name": "pre_tool_use", "hooks": [self.handler()], "matcher": self.matcher});
        format!("sha256:{}", hex::encode(Sha256::digest(identity.to_string())))
    }

    /// The members are in the order of their names, as the hash needs them.
    fn handler(&self) -> Value {
        json!({
            "async": false,
            "command": self.command,
            "onFailure": "block",
            "timeout": self.timeout_seconds,
            "type": "command",
        })
    }
}

pub(super) fn prepare(program: &mut Program) -> Result<(), String> {
    let mut config = super::json_variable(program, CONFIG)?;
    let hook = Hook { matcher: HOOKED_TOOLS, command: HOOK_COMMAND, timeout_seconds: HOOK_TIMEOUT_SECONDS };
    let trust = json!({"enabled": true, "trusted_hash": hook.hash()});
    let hooks = table(&mut config, "hooks")?;
    table(hooks, "state")?.insert(Hook::key_of_first_in(SESSION_CONFIG), trust);
    let groups = hooks.entry("PreToolUse").or_insert(json!([])).as_array_mut();
    let groups = groups.ok_or_else(|| format!("hooks.PreToolUse in its variable {CONFIG} must be a list"))?;
    groups.insert(0, hook.group());
    let features = table(&mut config, "features")?;
    features.insert("hooks".into(), true.into());
    // Otherwise a command that it has begun goes on after an interrupt.
    features.insert("interrupt_on_cancel".into(), true.into());
    // What it types into a command's terminal passes no hook, so one approved `sh` would run anything.
    features.insert("unified_exec_tty".into(), false.into());
    // Its model's provider would search the web for it, unasked.
    config.entry("web_search").or_insert("disabled".into());
    // Another Codex that one of its commands starts has not been made to ask.
    let for_commands = table(table(&mut config, "shell_environment_policy")?, "set")?;
    for_commands.insert(GATED_VARIABLE.into(), "".into());

    program.env.insert(GATED_VARIABLE.into(), "1".into());
    program.env.insert(CONFIG.into(), Value::Object(config).to_string());
    Ok(())
}

pub(super) fn table<'a>(parent: &'a mut Map<String, Value>, name: &str) -> Result<&'a mut Map<String, Value>, String> {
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

/// Returns the server of the MCP tool that a request asks to call. A server's own question comes as a request too.
pub(super) fn mcp_server<'a>(request: &Message, call: &ToolCall<'a>) -> Option<Cow<'a, str>> {
    let is_approval = request.params().child("_meta").is_true("is_mcp_tool_approval");
    if !is_approval || !call.0.child("_meta").is_true("is_mcp_tool_call") {
        return None;
    }
    call.0.child("rawInput").string("server")
}

pub(super) fn is_async_question(request: &Message) -> bool {
    request.meta().child("codex").string("delivery").as_deref() == Some("async")
}

pub(super) fn own_work_report(notification: &Message) -> Option<Report> {
    let status = notification.params().child("update").child("_meta").child("codex").child("threadStatus");
    Some(Report::Busy(status.string("type")? == "active"))
}

/// Whether shell text is nothing but a patch. Codex runs no shell for that, and asks about it again as an edit.
pub fn is_patch(command: &str) -> bool {
    let Some((first_line, rest)) = command.trim_end_matches('\n').split_once('\n') else { return false };
    let Some((patch, delimiter)) = rest.rsplit_once('\n') else { return false };
    let is_plain_word = !delimiter.is_empty() && delimiter.bytes().all(|byte| byte.is_ascii_uppercase());
    let openings = [format!("apply_patch <<'{delimiter}'"), format!("apply_patch <<\"{delimiter}\"")];
    is_plain_word
        && openings.iter().any(|opening| opening == first_line)
        && patch.starts_with("*** Begin Patch\n")
        && patch.ends_with("\n*** End Patch")
        // Parsers differ on whether a line that only starts with the delimiter ends the text.
        && !patch.lines().any(|line| line.trim_start().starts_with(delimiter))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_does_anything_besides_a_patch_is_no_patch() {
        let patch = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: a\n+$(EOF)\n*** End Patch\nEOF";
        assert!(is_patch(patch) && is_patch(&format!("{patch}\n")));
        for other in [
            format!("{patch}\ntouch b"),
            format!("{patch}\n{patch}"),
            format!("touch b; {patch}"),
            patch.replace("'EOF'", "EOF"),
            patch.replace("'EOF'", "'EOF' > b"),
            patch.replace("+$(EOF)", "EOF\ntouch b"),
            patch.replace("EOF", "E'; touch b; 'F"),
        ] {
            assert!(!is_patch(&other), "{other}");
        }
    }
}
