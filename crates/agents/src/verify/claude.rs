//! Reads the lines of Claude Code's `stream-json` output and of its transcript files.

use serde_json::Value;

use super::Verdict;
use super::judge::Judge;

/// Tools whose result is what a model wrote: a subagent's report, or its own notes.
const HEARSAY: [&str; 4] = ["Task", "Agent", "TodoWrite", "ExitPlanMode"];

/// Returns false when the turn is not one of Claude Code's. `is_known` says that an earlier one was.
pub(super) fn read(turn: &Value, is_known: bool, judge: &mut Judge) -> bool {
    let kind = turn["type"].as_str();
    let content = &turn["message"]["content"];
    let blocks = content.as_array().map_or(&[][..], Vec::as_slice);
    let details = [&turn["toolUseResult"], &turn["tool_use_result"]].into_iter().find(|result| !result.is_null());
    let in_session = turn["session_id"].is_string() || turn["sessionId"].is_string();
    let has_result = blocks.iter().any(|block| block["type"] == "tool_result");
    match kind {
        Some("assistant") if in_session || !content.is_null() => {
            for block in blocks {
                if let (Some(id), Some(tool)) = (block["id"].as_str(), block["name"].as_str()) {
                    let call = judge.call(tool, &block["input"], &HEARSAY);
                    judge.open(id, call);
                }
            }
            judge.claim(content);
        }
        _ if details.is_some() || (kind == Some("user") && (in_session || is_known || has_result)) => {
            read_results(blocks, details.unwrap_or(&Value::Null), judge);
        }
        Some("result") if in_session || is_known || turn["subtype"].is_string() => {
            judge.claim(&turn["result"]);
            judge.claim(&turn["structured_output"]);
        }
        Some("stream_event") => judge.claim(&turn["event"]["delta"]),
        Some(_) if in_session => {}
        _ => return false,
    }
    true
}

/// The rest of a user's turn is the prompt, which neither proves nor claims anything.
fn read_results(blocks: &[Value], details: &Value, judge: &mut Judge) {
    let is_subagent = details["task"]["task_type"].as_str().is_some_and(|kind| kind.contains("agent"));
    let mut results: Vec<_> = blocks.iter().filter(|block| block["type"] == "tool_result").collect();
    if results.is_empty() {
        results.push(&Value::Null);
    }
    for (index, block) in results.iter().enumerate() {
        let mut call = judge.close(block["tool_use_id"].as_str());
        if is_subagent {
            call.verdict = Verdict::Claimed;
        }
        judge.result(&call, &block["content"]);
        // The details are those of the last result.
        if index + 1 == results.len() {
            judge.result(&call, details);
        }
    }
}
