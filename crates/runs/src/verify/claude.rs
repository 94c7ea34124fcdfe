//! Reads the lines of Claude Code's `stream-json` output and of its transcript files.

use std::collections::HashMap;

use serde_json::Value;

use super::Verdict;

/// Takes a text with what it counts as, and the tool that it came from.
type Visit<'a> = &'a mut dyn FnMut(Verdict, Option<&str>, &str);

/// Tools whose result is what a model wrote: a subagent's report, or the tool's own input.
const HEARSAY: [&str; 4] = ["Task", "Agent", "TodoWrite", "ExitPlanMode"];

#[derive(Default)]
pub(super) struct Turns {
    pub(super) seen: bool,
    /// The tools that have been called and have not answered, by the call's id.
    tools: HashMap<String, String>,
}

impl Turns {
    /// False when the line is not one of Claude Code's.
    pub(super) fn read(&mut self, line: &[u8], visit: Visit) -> bool {
        let understood = match serde_json::from_slice(line) {
            Ok(Value::Array(turns)) => turns.iter().filter(|turn| self.turn(turn, visit)).count() > 0,
            Ok(turn) => self.turn(&turn, visit),
            // A line that was cut off, or holds half a surrogate pair, can't be taken apart, so it proves nothing.
            Err(_) if line.starts_with(br#"{"type":"assistant""#) || (self.seen && line.starts_with(b"{")) => {
                visit(Verdict::Claimed, None, &String::from_utf8_lossy(line));
                true
            }
            Err(_) => false,
        };
        self.seen |= understood;
        understood
    }

    fn turn(&mut self, turn: &Value, visit: Visit) -> bool {
        let (kind, message) = (turn["type"].as_str(), &turn["message"]);
        let blocks = message["content"].as_array().map_or(&[][..], Vec::as_slice);
        let result = [&turn["toolUseResult"], &turn["tool_use_result"]].into_iter().find(|result| !result.is_null());
        let in_session = turn["session_id"].is_string() || turn["sessionId"].is_string();
        match kind {
            Some("assistant") if in_session || !message["content"].is_null() => {
                let calls = blocks
                    .iter()
                    .filter_map(|block| Some((block["id"].as_str()?.into(), block["name"].as_str()?.into())));
                self.tools.extend(calls);
                texts(&message["content"], &mut |text| visit(Verdict::Claimed, None, text));
            }
            _ if result.is_some() || (kind == Some("user") && (in_session || !message["content"].is_null())) => {
                let mut tool = None;
                let verdict = |tool: &Option<String>| {
                    if tool.as_deref().is_some_and(|tool| HEARSAY.contains(&tool)) {
                        Verdict::Claimed
                    } else {
                        Verdict::Confirmed
                    }
                };
                // The rest of a user's turn is the prompt, which neither proves nor claims anything.
                for block in blocks.iter().filter(|block| block["type"] == "tool_result") {
                    tool = block["tool_use_id"].as_str().and_then(|id| self.tools.remove(id));
                    texts(&block["content"], &mut |text| visit(verdict(&tool), tool.as_deref(), text));
                }
                texts(result.unwrap_or(&Value::Null), &mut |text| visit(verdict(&tool), tool.as_deref(), text));
            }
            Some("result") if in_session || self.seen || turn["subtype"].is_string() => {
                [&turn["result"], &turn["structured_output"]]
                    .into_iter()
                    .for_each(|said| texts(said, &mut |text| visit(Verdict::Claimed, None, text)));
            }
            Some("stream_event") => texts(&turn["event"]["delta"], &mut |text| visit(Verdict::Claimed, None, text)),
            Some(_) if in_session || self.seen => {}
            _ => return false,
        }
        true
    }
}

/// Every string and number in `value`, less the members that only label a block.
fn texts(value: &Value, visit: &mut dyn FnMut(&str)) {
    match value {
        Value::String(text) => visit(text),
        Value::Number(number) => visit(&number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| texts(item, visit)),
        Value::Object(members) => {
            members
                .iter()
                .filter(|(name, _)| !matches!(name.as_str(), "type" | "signature"))
                .for_each(|(_, item)| texts(item, visit));
        }
        Value::Null | Value::Bool(_) => {}
    }
}
