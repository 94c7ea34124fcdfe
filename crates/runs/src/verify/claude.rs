//! Reads the lines of Claude Code's `stream-json` output and of its transcript files.

use std::collections::HashMap;

use serde_json::Value;

use super::Verdict;

/// Takes a text with what it counts as, and the tool that it came from.
type Visit<'a> = &'a mut dyn FnMut(Verdict, Option<&str>, &str);

/// Tools whose result is what a model wrote: a subagent's report, or its own notes.
const HEARSAY: [&str; 4] = ["Task", "Agent", "TodoWrite", "ExitPlanMode"];
/// Tools whose result repeats what the model gave them.
const ECHOING: [&str; 4] = ["Write", "Edit", "MultiEdit", "NotebookEdit"];

pub(super) struct Turns {
    pub(super) seen: bool,
    wanted: String,
    /// The tools that have been called and have not answered, by the call's id, with what their result counts as.
    tools: HashMap<String, (String, Verdict)>,
}

impl Turns {
    /// `wanted` is the text that is being looked for.
    pub(super) fn new(wanted: &str) -> Self {
        Self { seen: false, wanted: wanted.into(), tools: HashMap::new() }
    }

    fn called(&mut self, block: &Value) {
        let (Some(id), Some(tool)) = (block["id"].as_str(), block["name"].as_str()) else { return };
        let mut hearsay = HEARSAY.contains(&tool);
        texts(&block["input"], &mut |text| hearsay |= ECHOING.contains(&tool) && text.contains(&self.wanted));
        self.tools.insert(id.into(), (tool.into(), if hearsay { Verdict::Claimed } else { Verdict::Confirmed }));
    }

    /// False when the line is not one of Claude Code's.
    pub(super) fn read(&mut self, line: &[u8], visit: Visit) -> bool {
        let understood =
            match serde_json::from_slice(line).or_else(|_| serde_json::from_slice(&without_surrogates(line))) {
                Ok(Value::Array(turns)) => turns.iter().filter(|turn| self.turn(turn, visit)).count() > 0,
                Ok(turn) => self.turn(&turn, visit),
                // A line that was cut off can't be taken apart, so it proves nothing.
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
                blocks.iter().for_each(|block| self.called(block));
                texts(&message["content"], &mut |text| visit(Verdict::Claimed, None, text));
            }
            _ if result.is_some()
                || (kind == Some("user")
                    && (in_session || self.seen || blocks.iter().any(|block| block["type"] == "tool_result"))) =>
            {
                let result = result.unwrap_or(&Value::Null);
                let of_agent = result["task"]["task_type"].as_str().is_some_and(|kind| kind.contains("agent"));
                let mut report = |tool: &Option<(String, Verdict)>, value| {
                    let verdict = if of_agent {
                        Verdict::Claimed
                    } else {
                        tool.as_ref().map_or(Verdict::Confirmed, |(_, verdict)| *verdict)
                    };
                    texts(value, &mut |text| visit(verdict, tool.as_ref().map(|(name, _)| name.as_str()), text));
                };
                let mut tool = None;
                // The rest of a user's turn is the prompt, which neither proves nor claims anything.
                for block in blocks.iter().filter(|block| block["type"] == "tool_result") {
                    tool = block["tool_use_id"].as_str().and_then(|id| self.tools.remove(id));
                    report(&tool, &block["content"]);
                }
                report(&tool, result);
            }
            Some("result") if in_session || self.seen || turn["subtype"].is_string() => {
                [&turn["result"], &turn["structured_output"]]
                    .into_iter()
                    .for_each(|said| texts(said, &mut |text| visit(Verdict::Claimed, None, text)));
            }
            Some("stream_event") => texts(&turn["event"]["delta"], &mut |text| visit(Verdict::Claimed, None, text)),
            Some(_) if in_session => {}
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

/// The line with each escaped surrogate replaced. Output that was cut short can hold half a pair, which isn't Unicode.
fn without_surrogates(line: &[u8]) -> Vec<u8> {
    let (mut line, mut at) = (line.to_vec(), 0);
    while let Some(found) = line.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found + 2;
        if let Some([b'u', digits @ ..]) = line.get_mut(at - 1..at + 4)
            && matches!(digits, [b'd' | b'D', b'8'..=b'f', ..])
        {
            digits.copy_from_slice(b"fffd");
        }
    }
    line
}
