//! Rewrites the members of a request or result that differ between the client's revision and the server's.
//!
//! Each function leaves alone what needs no change, so a client and a server that agree exchange the same bytes.

use std::borrow::Cow;

use crate::hello::without_tasks;
use crate::json::{self, Edit};
use crate::meta::{self, LogLevel, Profile};
use crate::{Era, Hello, Object, Revision, RpcError, code};

/// Whether a request may be answered with `input_required`.
pub fn takes_input(method: &str) -> bool {
    matches!(method, "tools/call" | "prompts/get" | "resources/read")
}

fn is_list(method: &str) -> bool {
    matches!(method, "tools/list" | "prompts/list" | "resources/list" | "resources/templates/list")
}

/// Whether the stateless result of this method has `ttlMs` and `cacheScope`.
fn has_cache_hints(method: &str) -> bool {
    is_list(method) || method == "resources/read"
}

/// Returns the raw `_meta` that a server of `era` gets in place of `original`, or `None` when it stays as it is.
/// `token` replaces a progress token, which is unique only among one client's requests.
pub fn request_meta(
    original: &Object,
    client: &Profile,
    level: Option<LogLevel>,
    era: Era,
    token: u64,
) -> Option<String> {
    let wants_progress = original.has(meta::PROGRESS_TOKEN);
    let edit = match (client.revision.era(), era) {
        (Era::Legacy, Era::Modern) => {
            stateless(original.edit(), client).put(meta::LOG_LEVEL, level.map(LogLevel::to_json))
        }
        (Era::Modern, Era::Legacy) => original
            .edit()
            .remove(meta::VERSION)
            .remove(meta::CAPABILITIES)
            .remove(meta::CLIENT_INFO)
            .remove(meta::LOG_LEVEL),
        _ if wants_progress => original.edit(),
        _ => return None,
    };
    if wants_progress {
        Some(edit.set(meta::PROGRESS_TOKEN, token.to_string()).finish())
    } else {
        Some(edit.remove(meta::PROGRESS_TOKEN).finish())
    }
}

/// Returns raw `params` with the `_meta` that makes them a stateless request of `client`.
pub fn stateless_params(params: &str, client: &Profile) -> String {
    let params = Object::or_empty(params);
    let meta = stateless(params.child("_meta").edit(), client).finish();
    params.edit().set("_meta", meta).finish()
}

fn stateless<'a>(meta: Edit<'a>, client: &'a Profile) -> Edit<'a> {
    let capabilities = match client.revision.era() {
        Era::Legacy => without_tasks(&client.capabilities),
        Era::Modern => client.capabilities.clone(),
    };
    meta.set(meta::VERSION, Revision::MODERN.to_json())
        .set(meta::CAPABILITIES, capabilities)
        .put(meta::CLIENT_INFO, client.info.as_deref())
}

/// Returns the raw result that a client of `revision` gets in place of `raw`, or `None` when it stays as it is.
pub fn result(method: &str, raw: &str, server: &Hello, revision: Revision) -> Option<String> {
    let edited = match (server.era(), revision.era()) {
        (Era::Legacy, Era::Legacy) => None,
        (Era::Modern, Era::Modern) => mended_modern_result(method, &Object::parse(raw).ok()?),
        (Era::Legacy, Era::Modern) => Some(modern_result(method, &Object::parse(raw).ok()?, server.info())),
        (Era::Modern, Era::Legacy) => Some(legacy_result(method, &Object::parse(raw).ok()?)),
    };
    let may_hold_newer_content = revision < server.revision && revision < Revision::V2025_06_18;
    if may_hold_newer_content && let Some(plain) = plain_content(method, edited.as_deref().unwrap_or(raw), revision) {
        return Some(plain);
    }
    edited
}

/// Clients refuse a result without its type, and what a list holds depends on the caller's key. Returns `None` when
/// neither calls for a change.
fn mended_modern_result(method: &str, result: &Object) -> Option<String> {
    if !is_list(method) && result.has("resultType") {
        return None;
    }
    let mut edit = result.edit().default("resultType", r#""complete""#);
    if is_list(method) {
        edit = edit.set("cacheScope", r#""private""#);
    }
    Some(edit.finish())
}

/// A result with the members that every stateless result has. `info` is the server's raw implementation info.
pub fn modern_result(method: &str, result: &Object, info: &str) -> String {
    let meta = result.child("_meta").edit().default(meta::SERVER_INFO, info).finish();
    let edit = result.edit().set("resultType", r#""complete""#).set("_meta", meta);
    if has_cache_hints(method) {
        edit.default("ttlMs", "0").set("cacheScope", r#""private""#).finish()
    } else {
        edit.finish()
    }
}

/// Returns a raw tool as a client with a session gets it, or `None` when it stays as it is. Before 2026-07-28,
/// structured output had to be an object, and clients reject a whole list over one that isn't.
pub fn legacy_tool(tool: &str) -> Option<String> {
    let tool = Object::or_empty(tool);
    let schema = Object::or_empty(tool.get("outputSchema")?);
    if schema.string("type").as_deref() == Some("object") {
        return None;
    }
    Some(tool.edit().remove("outputSchema").finish())
}

fn legacy_result(method: &str, result: &Object) -> String {
    let mut edit = result.edit().remove("resultType");
    let meta = result.child("_meta");
    if meta.has(meta::SERVER_INFO) {
        let rest = meta.edit().remove(meta::SERVER_INFO).finish();
        edit = if meta.iter().count() == 1 { edit.remove("_meta") } else { edit.set("_meta", rest) };
    }
    if has_cache_hints(method) {
        edit = edit.remove("ttlMs").remove("cacheScope");
    }
    if method == "tools/list" {
        let tools = result.elements("tools").into_iter().map(|tool| legacy_tool(tool).unwrap_or_else(|| tool.into()));
        edit = edit.set("tools", json::array(tools));
    }
    if method == "tools/call"
        && let Some(structured) = result.get("structuredContent")
        && !structured.starts_with('{')
    {
        edit = edit.remove("structuredContent");
        if result.elements("content").is_empty() {
            edit = edit.set("content", json::array([text_block(structured)]));
        }
    }
    edit.finish()
}

/// Turns the content blocks that `revision` doesn't know into text. Returns `None` when there are none.
fn plain_content(method: &str, raw: &str, revision: Revision) -> Option<String> {
    match method {
        "tools/call" => convert_elements(raw, "content", |block| plain_block(block, revision)),
        "prompts/get" => convert_elements(raw, "messages", |message| plain_message(message, revision)),
        _ => None,
    }
}

/// Replaces each element of the array under `name` for which `convert` has another. Returns `None` when it has none.
fn convert_elements(raw: &str, name: &str, convert: impl Fn(&str) -> Option<String>) -> Option<String> {
    let object = Object::parse(raw).ok()?;
    let mut elements = Vec::new();
    let mut any_converted = false;
    for element in object.elements(name) {
        match convert(element) {
            Some(converted) => {
                elements.push(Cow::Owned(converted));
                any_converted = true;
            }
            None => elements.push(Cow::Borrowed(element)),
        }
    }
    if !any_converted {
        return None;
    }
    Some(object.edit().set(name, json::array(elements)).finish())
}

fn plain_block(block: &str, revision: Revision) -> Option<String> {
    let block = Object::parse(block).ok()?;
    match &*block.string("type")? {
        "resource_link" => Some(text_block(block.text())),
        "audio" if revision < Revision::V2025_03_26 => Some(text_block("[audio, which this client can't receive]")),
        _ => None,
    }
}

fn plain_message(message: &str, revision: Revision) -> Option<String> {
    let message = Object::parse(message).ok()?;
    let content = plain_block(message.get("content")?, revision)?;
    Some(message.edit().set("content", content).finish())
}

/// Makes a raw text content block.
pub fn text_block(text: &str) -> String {
    format!(r#"{{"type":"text","text":{}}}"#, json::quote(text))
}

/// Returns the error that a client of era `to` gets in place of `error`, or `None` when it stays as it is.
pub fn error(method: &str, error: RpcError, from: Era, to: Era) -> Option<RpcError> {
    let names_resource = || Object::or_empty(error.data.as_deref().unwrap_or("")).has("uri");
    let code = match (from, to, error.code) {
        (Era::Legacy, Era::Modern, code::RESOURCE_NOT_FOUND) => code::INVALID_PARAMS,
        // This range is reserved in the new era, and means something else there.
        (Era::Legacy, Era::Modern, -32099..=-32020) => code::INTERNAL,
        (Era::Modern, Era::Legacy, code::INVALID_PARAMS) if method == "resources/read" && names_resource() => {
            code::RESOURCE_NOT_FOUND
        }
        _ => return None,
    };
    Some(RpcError { code, ..error })
}

/// A raw result that Towline makes itself, for a client of `era`.
pub fn own_result(method: &str, raw: &str, era: Era) -> String {
    match era {
        Era::Legacy => raw.into(),
        Era::Modern => modern_result(method, &Object::or_empty(raw), crate::meta::TOWLINE_INFO),
    }
}

/// Whether a result asks the client for input, with which it is to repeat the request.
pub fn wants_input(result: &Object) -> bool {
    result.string("resultType").as_deref() == Some("input_required")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn legacy() -> Hello {
        Hello::from_initialize(r#"{"protocolVersion":"2025-11-25","serverInfo":{"name":"s"}}"#).unwrap()
    }

    fn modern() -> Hello {
        Hello::from_discover(r#"{"supportedVersions":["2026-07-28"]}"#).unwrap()
    }

    #[test]
    fn a_client_with_a_session_gets_a_result_s_meta_without_the_server_s_name() {
        let name = r#""io.modelcontextprotocol/serverInfo":{"name":"s"}"#;
        for (more, expected) in [("", "{}"), (r#","own":1"#, r#"{"_meta":{"own":1}}"#)] {
            let result = format!(r#"{{"_meta":{{{name}{more}}}}}"#);
            assert_eq!(legacy_result("tools/call", &Object::or_empty(&result)), expected);
        }
    }

    #[test]
    fn results_change_only_where_the_revisions_differ() {
        let link = r#"{"content":[{"type":"resource_link","uri":"a:b"}]}"#;
        assert_eq!(result("tools/call", link, &legacy(), Revision::V2025_06_18), None);
        assert_eq!(result("tools/call", r#"{"resultType":"task"}"#, &modern(), Revision::MODERN), None);
        assert_eq!(result("tools/call", "{}", &modern(), Revision::MODERN).unwrap(), r#"{"resultType":"complete"}"#);
        assert_eq!(
            result("tools/call", link, &legacy(), Revision::V2025_03_26).unwrap(),
            r#"{"content":[{"type":"text","text":"{\"type\":\"resource_link\",\"uri\":\"a:b\"}"}]}"#
        );
        assert_eq!(
            result("tools/list", r#"{"tools":[]}"#, &legacy(), Revision::MODERN).unwrap(),
            r#"{"tools":[],"resultType":"complete","_meta":{"io.modelcontextprotocol/serverInfo":{"name":"s"}},"ttlMs":0,"cacheScope":"private"}"#
        );
    }

    #[test]
    fn structured_output_that_is_no_object_reaches_an_old_client_as_text() {
        let old = |method, raw| result(method, raw, &modern(), Revision::LAST_LEGACY).unwrap();
        assert_eq!(
            old("tools/list", r#"{"tools":[{"name":"a","outputSchema":{"type":"array"}}],"ttlMs":5}"#),
            r#"{"tools":[{"name":"a"}]}"#
        );
        assert_eq!(
            old("tools/call", r#"{"resultType":"complete","content":[],"structuredContent":[1]}"#),
            r#"{"content":[{"type":"text","text":"[1]"}]}"#
        );
    }
}
