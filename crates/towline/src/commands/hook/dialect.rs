//! What differs between the agents' hooks: what each says of its session, and how it takes an answer.

use anyhow::Context;
use serde_json::value::RawValue;
use towline_agents::is_codex_patch;
use towline_app::{HookAgent, HookRequest};
use towline_wire::{Object, json};

/// Adds to a request what the agent tells its hook in other ways.
pub(super) fn complete(agent: HookAgent, request: &mut HookRequest) -> anyhow::Result<()> {
    // A request's `cwd` may change from call to call, and the project does not.
    request.project = match agent {
        HookAgent::Claude => std::env::var("CLAUDE_PROJECT_DIR").ok(),
        HookAgent::Gemini => std::env::var("GEMINI_PROJECT_DIR").ok(),
        // It starts its hooks there, while `cwd` is wherever the model has a command run.
        HookAgent::Codex => {
            let folder = std::env::current_dir().context("the current folder can't be used")?;
            Some(folder.to_str().context("the name of the current folder is not UTF-8")?.to_owned())
        }
    };
    // Gemini CLI's own tools ignore a `cwd` that the model adds, so rules must not take it for their folder.
    if agent == HookAgent::Gemini && !request.tool_name.starts_with("mcp_") {
        let input = Object::parse(request.tool_input.get()).ok().context("the tool's input must be a JSON object")?;
        request.tool_input = RawValue::from_string(input.edit().remove("cwd").finish())?;
    }
    Ok(())
}

/// Whether the agent reports the same action again, as Codex does with a patch that its model gave as a command.
pub(super) fn comes_again(agent: HookAgent, request: &HookRequest) -> bool {
    let command = Object::or_empty(request.tool_input.get()).string("command");
    agent == HookAgent::Codex && request.tool_name == "Bash" && command.is_some_and(|text| is_codex_patch(&text))
}

/// Returns what to print to let the tool run, if anything. `updated_input` is raw JSON.
pub(super) fn allow(agent: HookAgent, reason: &str, updated_input: Option<&str>) -> Option<String> {
    match agent {
        // Codex takes an "allow" that changes nothing for a failure of the hook.
        HookAgent::Codex if updated_input.is_none() => None,
        HookAgent::Claude | HookAgent::Codex => Some(pre_tool_use("allow", reason, updated_input)),
        HookAgent::Gemini => Some(before_tool("allow", reason, updated_input)),
    }
}

/// Returns what to print to block the tool.
pub(super) fn deny(agent: HookAgent, reason: &str) -> String {
    match agent {
        HookAgent::Claude | HookAgent::Codex => pre_tool_use("deny", reason, None),
        HookAgent::Gemini => before_tool("deny", reason, None),
    }
}

fn pre_tool_use(decision: &str, reason: &str, updated_input: Option<&str>) -> String {
    let answer = Object::EMPTY
        .edit()
        .set("hookEventName", json::quote("PreToolUse"))
        .set("permissionDecision", json::quote(decision))
        .set("permissionDecisionReason", json::quote(reason))
        .put("updatedInput", updated_input)
        .finish();
    json::object([("hookSpecificOutput", answer)])
}

fn before_tool(decision: &str, reason: &str, updated_input: Option<&str>) -> String {
    let edit = updated_input.map(|input| json::object([("hookEventName", r#""BeforeTool""#), ("tool_input", input)]));
    Object::EMPTY
        .edit()
        .set("decision", json::quote(decision))
        .set("reason", json::quote(reason))
        .put("hookSpecificOutput", edit)
        .finish()
}
