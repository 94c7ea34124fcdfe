//! Claude Code, through `claude-agent-acp`.

use std::borrow::Cow;

use serde_json::json;
use towline_wire::acp::ToolCall;

/// The raw `_meta` of its session.
pub(super) fn session_meta() -> String {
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
    json!({"claudeCode": {"options": {"settings": settings, "strictMcpConfig": true}}}).to_string()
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
