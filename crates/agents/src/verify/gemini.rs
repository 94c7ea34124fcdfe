//! Reads Gemini CLI's output: the events of `--output-format stream-json`, and the document of `--output-format json`.

use serde_json::Value;

use super::Verdict;
use super::judge::Judge;

/// Tools whose result is what a model wrote.
const HEARSAY: [&str; 8] = [
    "invoke_agent",
    "codebase_investigator",
    "generalist",
    "cli_help",
    "complete_task",
    "write_todos",
    "update_topic",
    "exit_plan_mode",
];

/// Starts the line on stderr that tells of a failed call, which may quote its input.
pub(super) const FAILED_CALL: &[u8] = b"Error executing tool ";

/// Returns false when the event is not one of Gemini CLI's. `is_known` says that an earlier one was.
pub(super) fn read(event: &Value, is_known: bool, judge: &mut Judge) -> bool {
    // The document fits on one line once it has been through a tool such as jq.
    if event["session_id"].is_string() && event["response"].is_string() {
        judge.claim(&event["response"]);
        return true;
    }
    let Some(kind) = event["type"].as_str() else { return false };
    let is_dated = event["timestamp"].is_string();
    let id = event["tool_id"].as_str();
    match (kind, event["role"].as_str(), id) {
        ("message", Some("assistant"), _) if is_dated || is_known => {
            judge.continue_reply(event["content"].as_str().unwrap_or_default());
            return true;
        }
        // The prompt neither proves nor claims anything.
        ("message", Some("user"), _) if is_dated || is_known => {}
        ("init", ..) if event["session_id"].is_string() => {}
        ("tool_use", _, Some(id)) => {
            let call = judge.call(event["tool_name"].as_str().unwrap_or_default(), &event["parameters"], &HEARSAY);
            judge.open(id, call);
        }
        ("tool_result", _, Some(_)) => {
            let call = judge.close(id);
            judge.result(&call, &event["output"]);
            judge.result(&call, &event["error"]);
        }
        // Claude Code, which the same run may start too, gives each of its events a uuid.
        _ if is_known && is_dated && event["uuid"].is_null() => {
            judge.claim(&event["error"]);
            judge.claim(&event["message"]);
        }
        _ => return false,
    }
    judge.end_reply();
    true
}

/// How far the document has been read. It is spread over lines, of which the third holds all that the model said.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Document {
    #[default]
    Outside,
    Opened,
    AfterSessionId,
}

impl Document {
    /// Returns true when the line was the model's response.
    pub(super) fn read(&mut self, line: &[u8], judge: &mut Judge) -> bool {
        let line = line.trim_ascii();
        let before = std::mem::take(self);
        if line == b"{" {
            *self = Self::Opened;
        } else if before == Self::Opened && line.starts_with(br#""session_id":"#) {
            *self = Self::AfterSessionId;
        } else if let (Self::AfterSessionId, Some(value)) = (before, line.strip_prefix(br#""response":"#)) {
            match towline_wire::json::read_bytes(value.strip_suffix(b",").unwrap_or(value)) {
                Ok(response) => judge.claim(&response),
                Err(_) => judge.look(Verdict::Claimed, None, &String::from_utf8_lossy(value)),
            }
            return true;
        }
        false
    }
}
