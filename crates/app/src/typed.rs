//! Typed messages, for apps that don't speak MCP. The config maps each type to a tool, and the call then takes the same
//! way as any client's, in a session that lasts as long as the app's connection.

use std::sync::Arc;

use serde_json::Value;
use towline_base::Error;
use towline_gate::Action;
use towline_gateway::{Exchange, Session};
use towline_identity::{Caller, Scope};
use towline_wire::{Message, Object, Profile, Revision, RpcError, json, meta};

use crate::mcp::Check;
use crate::servers::owner;
use crate::{LiveConfig, Mcp, Peer};

pub struct TypedCalls {
    pub(crate) mcp: Arc<Mcp>,
    pub(crate) config: Arc<LiveConfig>,
}

/// A typed request that is under way.
pub struct TypedCall {
    pub exchange: Exchange,
    /// The raw reply, less its `id` and `data`.
    pub reply: String,
}

/// Fills a template in, as raw JSON. Returns `None` when it is a path that the message does not have.
fn render(template: &Value, message: &Object) -> Option<String> {
    Some(match template {
        Value::String(text) if text == "$" => message.edit().remove("type").remove("id").finish(),
        Value::String(text) if text.starts_with("$$") => json::quote(&text[1..]),
        Value::String(text) if text.starts_with("$.") => follow(message.text(), &text[2..])?.to_owned(),
        Value::Array(items) => json::array(items.iter().filter_map(|item| render(item, message))),
        Value::Object(members) => {
            json::object(members.iter().filter_map(|(name, value)| Some((name, render(value, message)?))))
        }
        constant => constant.to_string(),
    })
}

/// Finds the value at a dotted path in raw JSON.
fn follow<'a>(mut value: &'a str, path: &str) -> Option<&'a str> {
    for step in path.split('.') {
        value = match step.parse::<usize>() {
            Ok(index) if value.starts_with('[') => json::elements(value).ok()?.get(index).copied()?,
            _ => Object::parse(value).ok()?.get(step)?,
        };
    }
    Some(value)
}

impl TypedCalls {
    /// Opens the session for one connection's typed messages. It can't be asked anything.
    pub fn open(&self, caller: &Caller) -> Result<Arc<Session>, Error> {
        let connecting = || Action::Mcp { server: "*".into(), method: "connect".into() };
        self.mcp.gate.require_scope(caller, Scope::Tools, connecting)?;
        let session = self.mcp.gateway.open_session(owner(caller), "/ws", Profile::towline(Revision::LAST_LEGACY));
        session.map_err(|error| Error::Busy(error.message))
    }

    /// Starts on a message of type `kind`.
    pub fn request(
        &self,
        caller: &Arc<Caller>,
        session: &Arc<Session>,
        kind: &str,
        message: &Object,
    ) -> Result<TypedCall, Error> {
        let config = self.config.get();
        let mapping =
            config.bridge.get(kind).ok_or_else(|| Error::NotFound(format!("Unknown message type: {kind:.100}")))?;
        let echoed = mapping.echo.iter().filter_map(|name| Some((name, message.get(name)?)));
        let reply = Object::or_empty(&json::object(echoed)).edit().set("type", json::quote(&mapping.reply)).finish();
        let arguments = render(&mapping.arguments, message).unwrap_or_else(|| "{}".into());
        Ok(TypedCall { exchange: self.call_tool(caller, session, &mapping.server, &mapping.tool, arguments)?, reply })
    }

    /// Calls a tool by name, with raw JSON as its arguments. A call that does not reach its tool ends in an error, and not
    /// in a result.
    pub fn call_tool(
        &self,
        caller: &Arc<Caller>,
        session: &Arc<Session>,
        server: &str,
        tool: &str,
        arguments: String,
    ) -> Result<Exchange, Error> {
        let server = self.mcp.servers.find(server)?;
        let progress = json::object([(meta::PROGRESS_TOKEN, "0")]);
        let params = json::object([("name", json::quote(tool)), ("arguments", arguments), ("_meta", progress)]);
        let request = Message::parse(Message::compose(Some("0"), "tools/call", &params));
        let request = request.map_err(|invalid| Error::Invalid(invalid.to_string()))?;
        let mcp = self.mcp.clone();
        let peer = Peer::at_server(caller.clone(), server, session.clone());
        let exchange = self.mcp.gateway.exchange(&peer.client.clone(), "0".into(), async move |outbox| {
            let reply = mcp.serve(&peer, request, Some(Check::Schema), &outbox).await?;
            let result = Object::or_empty(&reply.text).child("result");
            if outbox.was_forwarded() || !result.is_true("isError") {
                return Ok(reply);
            }
            let text = result.elements("content").first().and_then(|block| Object::or_empty(block).string("text"));
            Err(RpcError::invalid_request(text.unwrap_or_default()).with_data(result.text().into()))
        });
        Ok(exchange)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_template_takes_raw_values_by_path_and_leaves_out_what_is_missing() {
        let message = Object::or_empty(r#"{"type":"t","id":1,"a":{"b":[1,18446744073709551617]}}"#);
        let template = json!({"all": "$", "gone": "$.a.c", "n": ["$.a.b.1", "$.x"], "price": "$$.5", "x": {"y": true}});
        assert_eq!(
            render(&template, &message).unwrap(),
            r#"{"all":{"a":{"b":[1,18446744073709551617]}},"n":[18446744073709551617],"price":"$.5","x":{"y":true}}"#
        );
    }
}
