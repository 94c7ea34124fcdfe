//! Claude Code, through `claude-agent-acp`.

use std::borrow::Cow;

use serde_json::{Value, json};
use towline_wire::acp::ToolCall;
use towline_wire::{Message, Object};

use crate::own_work::Report;

/// ACP has no word for work outside a turn, so the adapter is asked to pass on these messages of Claude Code's own.
const STATE_NEWS: &str = "session_state_changed";
const BACKGROUND_NEWS: &str = "background_tasks_changed";

/// The raw `_meta` of its session.
pub(super) fn session_meta(is_gated: bool) -> String {
    let wanted = [STATE_NEWS, BACKGROUND_NEWS].map(|subtype| json!({"type": "system", "subtype": subtype}));
    let mut meta = json!({"emitRawSDKMessages": wanted});
    if is_gated {
        meta["options"] = asking_options();
    }
    json!({"claudeCode": meta}).to_string()
}

fn asking_options() -> Value {
    let settings = json!({
        // An `ask` rule wins over every `allow` rule, and a `deny` rule over both. So it asks about each tool call, reads
        // included, and what its user forbade stays forbidden.
        "permissions": {"ask": ["*"]},
        // A hook could answer a request before Towline does. Hooks and skills also run commands of their own, unasked.
        "disableAllHooks": true,
        "disableSkillShellExecution": true,
        // A request names no folder, so every command must start in the agent's own, whatever `cd` came before.
        "env": {"CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1"},
    });
    // Otherwise it starts the programs in a project's `.mcp.json`, unasked.
    json!({"settings": settings, "strictMcpConfig": true})
}

pub(super) fn own_work_report(notification: &Message) -> Option<Report> {
    if notification.method() != "_claude/sdkMessage" {
        return None;
    }
    let news = notification.params().child("message");
    match &*news.string("subtype")? {
        STATE_NEWS => Some(Report::Busy(news.string("state")? != "idle")),
        BACKGROUND_NEWS => {
            let tasks = news.elements("tasks").into_iter().map(Object::or_empty);
            // An ambient task only watches something, and has no end to wait for.
            let ids = tasks.filter(|task| !task.is_true("ambient")).filter_map(|task| task.string("task_id"));
            Some(Report::Commands(ids.map(|id| format!("{id:.100}")).collect()))
        }
        _ => None,
    }
}

/// `ToolSearch` only loads the definitions of other tools.
pub(super) fn is_tool_search(call: &ToolCall) -> bool {
    call.declared_kind() == "other" && call.0.string("title").as_deref() == Some("ToolSearch")
}

/// Starting a subagent has the kind `think`, also where that makes a git worktree for it.
pub(super) fn makes_worktree(call: &ToolCall) -> bool {
    call.0.child("rawInput").has("isolation")
}

/// Returns the server of an MCP tool, if it is one of those that came with the session. A subagent may bring a server of
/// the same name, which then has another source.
pub(super) fn mcp_server<'a>(call: &ToolCall<'a>) -> Option<Cow<'a, str>> {
    let server = call.0.child("_meta").child("claudeCode").child("mcpServer");
    if server.string("source").as_deref() != Some("dynamic") {
        return None;
    }
    server.string("name")
}
