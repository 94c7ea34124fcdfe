//! The transcript's entries for a tool call, and for a request to make one.

use std::borrow::Cow;
use std::time::Duration;

use serde_json::Value;
use towline_base::redact;
use towline_wire::Object;
use towline_wire::acp::ToolCall;

use super::{TranscriptEntry, masked};

/// After this long, a diff is finished in a coarser way.
const DIFF_TIME: Duration = Duration::from_millis(200);

pub(super) fn tool_call_entry(call: &ToolCall) -> TranscriptEntry {
    let fields = &call.0;
    let status = fields.string("status").map(String::from);
    let mut input = fields.get("rawInput").map(strings).unwrap_or_default();
    input.extend(call.diffs().map(|diff| diff.new.into_owned()));

    // What a call shows is about its input until it is over, and then about its output.
    let mut output = Vec::new();
    let mut shown = None;
    if matches!(status.as_deref(), Some("completed" | "failed")) {
        output.push(call.shown());
    } else {
        input.push(call.shown());
        shown = join_lines(vec![call.shown()]);
    }
    if output.iter().all(String::is_empty)
        && let Some(raw) = fields.get("rawOutput")
    {
        output = strings(&without_command(raw));
    }
    let terminal = |name| fields.child("_meta").child(name).string("data").map(String::from);
    output.extend(terminal("terminal_output"));
    let next_part = terminal("terminal_output_delta");
    let output_continues = next_part.is_some() && output.iter().all(String::is_empty);
    output.extend(next_part);

    TranscriptEntry::ToolCall {
        id: call.id().into(),
        title: title(call),
        kind: fields.string("kind").map(String::from),
        status,
        input: join_lines(input),
        output: join_lines(output),
        arguments: arguments(call),
        diff: diff(call),
        shown,
        output_continues,
    }
}

pub(super) fn request_entry(id: String, call: &ToolCall) -> TranscriptEntry {
    TranscriptEntry::Request {
        title: title(call).unwrap_or_default(),
        id,
        tool_call_id: call.id().into(),
        arguments: arguments(call),
        diff: diff(call),
    }
}

fn title(call: &ToolCall) -> Option<String> {
    call.0.string("title").map(|title| masked(&title))
}

fn arguments(call: &ToolCall) -> Option<String> {
    let raw = call.0.get("rawInput").filter(|raw| !matches!(*raw, "null" | "{}"))?;
    // The keeper does not see a token that is written with JSON's escapes.
    if raw.contains("\\u")
        && let Ok(value) = towline_wire::json::read::<Value>(raw)
        && let Cow::Owned(without_token) = redact(&value.to_string())
    {
        return Some(without_token);
    }
    Some(raw.into())
}

fn diff(call: &ToolCall) -> Option<String> {
    let mut all = String::new();
    for file in call.diffs() {
        let path = file.path.replace('\n', "\\n");
        let lines = similar::TextDiff::configure().timeout(DIFF_TIME).diff_lines(&*file.old, &*file.new);
        all += &lines.unified_diff().missing_newline_hint(false).header(&path, &path).to_string();
    }
    if all.is_empty() { None } else { Some(redact(&all).into()) }
}

/// Returns every string in some raw JSON.
fn strings(raw: &str) -> Vec<String> {
    let Ok(root) = towline_wire::json::read(raw) else { return Vec::new() };
    let mut found = Vec::new();
    // A stack stands in for recursion, since the JSON may be nested deeply.
    let mut stack = vec![root];
    while let Some(value) = stack.pop() {
        match value {
            Value::String(text) => found.push(text),
            Value::Array(items) => stack.extend(items.into_iter().rev()),
            Value::Object(members) => stack.extend(members.into_values().rev()),
            _ => {}
        }
    }
    found
}

/// Puts each part that is not empty on a line of its own.
fn join_lines(mut parts: Vec<String>) -> Option<String> {
    parts.retain(|part| !part.is_empty());
    if parts.is_empty() { None } else { Some(masked(&parts.join("\n"))) }
}

/// Some agents repeat the command beside its result.
fn without_command(raw_output: &str) -> String {
    match Object::parse(raw_output) {
        Ok(output) => output.edit().remove("command").remove("parsed_cmd").finish(),
        Err(_) => raw_output.into(),
    }
}
