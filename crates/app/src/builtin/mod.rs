//! Towline's own MCP server, at `/mcp/towline`. Its tools are one more door to the app's calls, so each needs the
//! scope of what it does, and a caller is shown only those that it could use.

mod runs;

use std::sync::{Arc, LazyLock};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use towline_gate::{Caller, Scope};
use towline_gateway::Client;
use towline_wire::meta::TOWLINE_INFO;
use towline_wire::{Era, Hello, Message, Object, Reply, Revision, RpcError, translate};

use crate::{App, Error};

pub(crate) const NAME: &str = "towline";

static HELLO: LazyLock<Option<Hello>> = LazyLock::new(|| {
    let version = Revision::LAST_LEGACY.to_json();
    Hello::from_initialize(&format!(
        r#"{{"protocolVersion":{version},"capabilities":{{"tools":{{}}}},"serverInfo":{TOWLINE_INFO}}}"#
    ))
});

/// The definitions of the tools that `caller` could use.
pub(crate) fn tools(caller: &Caller) -> Vec<Value> {
    let reads = |tool: &Value| tool["annotations"]["readOnlyHint"] == true && caller.scopes.contains(&Scope::Read);
    runs::DEFINITIONS.iter().filter(|tool| caller.scopes.contains(&Scope::Run) || reads(tool)).cloned().collect()
}

pub(crate) async fn serve(
    app: &Arc<App>,
    caller: &Caller,
    client: &Client,
    request: &Message,
) -> Result<Reply, RpcError> {
    let (method, hello) = (request.method(), HELLO.as_ref().ok_or_else(|| RpcError::internal("Towline can't greet"))?);
    if let Some(reply) = client.session().and_then(|session| session.answer_own(request)) {
        return reply;
    }
    let result = match (method, client.era()) {
        ("initialize", Era::Legacy) => {
            return Ok(Reply::result(request.id(), &hello.initialize_result(client.profile().revision)));
        }
        ("server/discover", Era::Modern) => return Ok(Reply::result(request.id(), &hello.discover_result())),
        ("tools/list", _) => json!({"tools": tools(caller)}),
        ("tools/call", _) => {
            let (name, params) = (request.subject().unwrap_or_default(), request.params());
            let outcome = runs::call(app, caller, &name, params.child("arguments").text()).await;
            match outcome.ok_or_else(|| RpcError::invalid_params(format!("there is no tool \"{name:.100}\"")))? {
                Ok(value) => {
                    json!({"content": [{"type": "text", "text": value.to_string()}], "structuredContent": value})
                }
                // As a result, so that the model reads it.
                Err(error) => json!({"content": [{"type": "text", "text": error.to_string()}], "isError": true}),
            }
        }
        _ => return Err(RpcError::method_not_found(method)),
    };
    let result = result.to_string();
    Ok(match client.era() {
        Era::Legacy => Reply::result(request.id(), &result),
        Era::Modern => {
            Reply::result(request.id(), &translate::modern_result(method, &Object::or_empty(&result), TOWLINE_INFO))
        }
    })
}

fn arguments<T: DeserializeOwned>(raw: &str) -> Result<T, Error> {
    serde_json::from_str(raw)
        .map_err(|error| Error::Invalid(format!("the arguments are not valid: {:.300}", error.to_string())))
}
