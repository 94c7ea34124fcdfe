//! Claude Code, through `claude-agent-acp`.

use std::borrow::Cow;

use serde_json::{Value, json};
use towline_wire::acp::ToolCall;
use towline_wire::{Message, Object};

use crate::Tokens;
use crate::own_work::Report;

const SDK_MESSAGE: &str = "_claude/sdkMessage";

/// ACP has no word for work outside a turn, so the adapter is asked to pass on these messages of Claude Code's own.
const STATE_NEWS: &str = "session_state_changed";
const BACKGROUND_NEWS: &str = "background_tasks_changed";

/// The adapter's own `usage_update` leaves out subagents, and does not say which call of the model it is about.
const MODEL_ANSWER: &str = "assistant";
const ALLOWANCE_NEWS: &str = "error_max_budget_usd";
/// It takes only an allowance above zero.
const LEAST_ALLOWANCE: f64 = 1e-6;

/// What it tells of its spending in the middle of a turn.
pub(crate) enum Spending {
    /// This comes again with each part of the model's answer, and has little of the output yet.
    Call {
        id: String,
        tokens: Tokens,
        is_subagent: bool,
    },
    AllowanceSpent,
}

/// The raw `_meta` of its session.
pub(super) fn session_meta(is_gated: bool, allowance: Option<f64>) -> String {
    let wanted = json!([
        {"type": "system", "subtype": STATE_NEWS},
        {"type": "system", "subtype": BACKGROUND_NEWS},
        {"type": MODEL_ANSWER},
        {"type": "result", "subtype": ALLOWANCE_NEWS},
    ]);
    let mut meta = json!({"emitRawSDKMessages": wanted});
    if is_gated {
        meta["options"] = asking_options();
    }
    // It reports its cost only at the end of a turn, so it must end that itself.
    if let Some(allowance) = allowance {
        meta["options"]["maxBudgetUsd"] = allowance.max(LEAST_ALLOWANCE).into();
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
    if notification.method() != SDK_MESSAGE {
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

pub(crate) fn spending(notification: &Message) -> Option<Spending> {
    if notification.method() != SDK_MESSAGE {
        return None;
    }
    let news = notification.params().child("message");
    if news.string("subtype").as_deref() == Some(ALLOWANCE_NEWS) {
        return Some(Spending::AllowanceSpent);
    }
    if news.string("type")? != MODEL_ANSWER {
        return None;
    }
    let answer = news.child("message");
    let usage = answer.child("usage");
    let count = |name: &str| usage.get(name).and_then(|count| count.parse::<u64>().ok());
    let mut tokens = Tokens { output: count("output_tokens"), ..Tokens::default() };
    for name in ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"] {
        tokens.add(Tokens { input: count(name), ..Tokens::default() });
    }
    let id = format!("{:.100}", answer.string("id")?);
    Some(Spending::Call { id, tokens, is_subagent: news.string("parent_tool_use_id").is_some() })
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
