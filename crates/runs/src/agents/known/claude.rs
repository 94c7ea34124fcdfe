//! Claude Code, through `claude-agent-acp`.

use towline_wire::acp::ToolCall;

/// Settings for the session. In Claude Code an `ask` rule wins over every `allow` rule, and a `deny` rule over both. So it
/// asks about each tool call, reads included, and what its user forbade stays forbidden.
pub(super) const SESSION_META: &str = r#"{"claudeCode":{"options":{"settings":{"permissions":{"ask":["*"]}}}}}"#;

/// `ToolSearch` only loads the definitions of other tools.
pub(super) fn is_tool_search(call: &ToolCall) -> bool {
    call.declared_kind() == "other" && call.0.string("title").as_deref() == Some("ToolSearch")
}
