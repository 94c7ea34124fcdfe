//! Reads the events of `opencode run --format json`.

use serde_json::Value;

use super::judge::Judge;

/// Tools whose result is what a model wrote: a subagent's report, or its own notes.
const HEARSAY: [&str; 3] = ["task", "todowrite", "todoread"];

/// Returns false when the event is not one of opencode's.
pub(super) fn read(event: &Value, judge: &mut Judge) -> bool {
    let part = &event["part"];
    let has_body = part.is_object() || event["error"].is_object();
    if !(event["type"].is_string() && event["sessionID"].is_string() && has_body) {
        return false;
    }
    if let Some(tool) = part["tool"].as_str() {
        let state = &part["state"];
        let call = judge.call(tool, &state["input"], &HEARSAY);
        judge.result(&call, &state["output"]);
        judge.result(&call, &state["error"]);
    } else {
        judge.claim(&part["text"]);
        judge.claim(&event["error"]);
    }
    true
}
