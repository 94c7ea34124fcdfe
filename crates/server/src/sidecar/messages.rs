//! The sidecar's side of MCP, which is lenient in the ways that its clients need.

use serde_json::value::RawValue;
use serde_json::{Value, json};
use towline_proposals::{self as proposals, Tool};
use towline_wire::{Era, Object, Revision, RpcError, code};

/// One message from a client. `Message` won't do here, since it refuses the null id that these clients may send.
pub(super) struct Incoming {
    pub(super) raw_id: String,
    pub(super) action: Result<Action, RpcError>,
}

/// What the sidecar does about a message.
pub(super) enum Action {
    /// The message is a notification.
    Ignore,
    /// The result is known at once.
    Answer(Value),
    /// The result is a person's decision.
    Propose(proposals::Request),
}

pub(super) fn parse(bytes: &[u8]) -> Incoming {
    if let Ok(text) = str::from_utf8(bytes)
        && let Ok(envelope) = Object::parse(text)
    {
        let raw_id = envelope.get("id").unwrap_or("null").to_owned();
        return Incoming { raw_id, action: interpret(&envelope) };
    }
    let error = match serde_json::from_slice::<&RawValue>(bytes) {
        Ok(_) => invalid_request("send one JSON object"),
        Err(error) => RpcError::new(code::PARSE, format!("Parse error: {error}")),
    };
    Incoming { raw_id: "null".into(), action: Err(error) }
}

fn invalid_request(cause: &str) -> RpcError {
    RpcError::invalid_request(format!("Invalid request: {cause}"))
}

fn interpret(envelope: &Object) -> Result<Action, RpcError> {
    if envelope.string("jsonrpc").as_deref() != Some("2.0") {
        return Err(invalid_request("\"jsonrpc\" must be \"2.0\""));
    }
    let Some(method) = envelope.string("method") else {
        return Err(invalid_request("\"method\" must be a string"));
    };
    if envelope.get("id").is_none() {
        return Ok(Action::Ignore);
    }
    let params = envelope.child("params");
    match method.as_ref() {
        "initialize" => Ok(Action::Answer(json!({
            "protocolVersion": negotiate_revision(&params).as_str(),
            "capabilities": {"tools": {"listChanged": false}},
            "serverInfo": {"name": "claude-bottle-supervise", "version": env!("CARGO_PKG_VERSION")},
        }))),
        "ping" => Ok(Action::Answer(json!({}))),
        "tools/list" => Ok(Action::Answer(json!({"tools": Tool::ALL.map(Tool::definition)}))),
        "tools/call" => {
            let tool = params.string("name").unwrap_or_default();
            let arguments = params.get("arguments").unwrap_or("{}");
            let request = proposals::Request::from_call(&tool, arguments).map_err(RpcError::invalid_params)?;
            Ok(Action::Propose(request))
        }
        other => Err(RpcError::method_not_found(other)),
    }
}

fn negotiate_revision(params: &Object) -> Revision {
    let Some(asked) = params.string("protocolVersion") else {
        return Revision::V2024_11_05;
    };
    match Revision::parse(&asked) {
        Some(known) if known.era() == Era::Legacy => known,
        _ => Revision::LAST_LEGACY,
    }
}
