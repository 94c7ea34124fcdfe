//! The sidecar's side of MCP, which is lenient in the ways that its clients need.

use serde_json::{Value, json};
use towline_proposals::{self as proposals, Tool};
use towline_wire::{Era, Object, Revision, RpcError, code};

/// What a message asks for.
pub(super) enum Asked {
    Nothing,
    Known(Value),
    Decision(proposals::Request),
}

/// The raw id, and what is asked. `Message` won't do here, since it refuses the null id that these clients may send.
pub(super) fn read(bytes: &[u8]) -> (String, Result<Asked, RpcError>) {
    if let Some(envelope) = str::from_utf8(bytes).ok().and_then(|text| Object::parse(text).ok()) {
        return (envelope.get("id").unwrap_or("null").to_owned(), interpret(&envelope));
    }
    let error = match serde_json::from_slice::<&serde_json::value::RawValue>(bytes) {
        Ok(_) => RpcError::invalid_request("Invalid request: send one JSON object"),
        Err(error) => RpcError::new(code::PARSE, format!("Parse error: {error}")),
    };
    ("null".into(), Err(error))
}

fn interpret(envelope: &Object) -> Result<Asked, RpcError> {
    let invalid = |cause| RpcError::invalid_request(format!("Invalid request: {cause}"));
    if envelope.string("jsonrpc").as_deref() != Some("2.0") {
        return Err(invalid("\"jsonrpc\" must be \"2.0\""));
    }
    let method = envelope.string("method").ok_or_else(|| invalid("\"method\" must be a string"))?;
    if envelope.get("id").is_none() {
        return Ok(Asked::Nothing);
    }
    let params = envelope.child("params");
    Ok(match &*method {
        "initialize" => {
            let version = params.string("protocolVersion").map_or(Revision::V2024_11_05, |asked| {
                Revision::parse(&asked).filter(|known| known.era() == Era::Legacy).unwrap_or(Revision::LAST_LEGACY)
            });
            Asked::Known(json!({
                "protocolVersion": version.as_str(),
                "capabilities": {"tools": {"listChanged": false}},
                "serverInfo": {"name": "claude-bottle-supervise", "version": env!("CARGO_PKG_VERSION")},
            }))
        }
        "ping" => Asked::Known(json!({})),
        "tools/list" => Asked::Known(json!({"tools": Tool::ALL.map(Tool::definition)})),
        "tools/call" => {
            let (tool, arguments) = (params.string("name").unwrap_or_default(), params.get("arguments"));
            let request = proposals::Request::from_call(&tool, arguments.unwrap_or("{}"));
            Asked::Decision(request.map_err(RpcError::invalid_params)?)
        }
        other => return Err(RpcError::method_not_found(other)),
    })
}
