//! Reads the events of `codex exec --json`.

use serde_json::Value;

use super::judge::Judge;

/// Returns false when the event is not one of Codex's. `is_known` says that an earlier one was.
pub(super) fn read(event: &Value, is_known: bool, judge: &mut Judge) -> bool {
    let Some(kind) = event["type"].as_str() else { return false };
    let is_about_thread = ["thread.", "turn.", "item."].iter().any(|prefix| kind.starts_with(prefix));
    if kind.starts_with("item.") && event["item"]["type"].is_string() {
        read_item(&event["item"], judge);
    } else if kind == "thread.started" && event["thread_id"].is_string() {
        // It holds nothing but the id.
    } else if is_known && (is_about_thread || kind == "error") {
        judge.claim(event);
    } else {
        return false;
    }
    true
}

/// An item holds both the input of its tool and the result.
fn read_item(item: &Value, judge: &mut Judge) {
    match item["type"].as_str() {
        Some(tool @ "command_execution") => {
            let call = judge.call(tool, &item["command"], &[]);
            judge.result(&call, &item["aggregated_output"]);
        }
        Some("mcp_tool_call") => {
            let call = judge.call(item["tool"].as_str().unwrap_or_default(), &item["arguments"], &[]);
            judge.result(&call, &item["result"]);
            judge.result(&call, &item["error"]);
        }
        _ => judge.claim(item),
    }
}
