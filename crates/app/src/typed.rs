//! Typed messages, for apps that don't speak MCP. The config maps each type to a tool, and the call then takes the same
//! way as any client's, in a session that lasts as long as the app's connection.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use towline_gate::{Caller, Scope};
use towline_gateway::{Client, Exchange, Server, Session};
use towline_wire::{Message, Object, Profile, Revision, RpcError, json, meta};

use crate::mcp::Check;
use crate::{App, Error, Peer};

/// How many of a call's faults its error names.
const MAX_FAULTS: usize = 5;

#[derive(Default)]
pub(crate) struct Mapping {
    pub(crate) server: String,
    pub(crate) tool: String,
    /// With paths into the message among its strings.
    pub(crate) arguments: Value,
    pub(crate) reply: String,
    /// The members of the message that its reply repeats.
    pub(crate) echo: Vec<String>,
    /// The tool's definition as it last was, and its schema unless that can't be used.
    pub(crate) schema: Mutex<Option<(String, Option<jsonschema::Validator>)>>,
}

/// A typed request that is under way.
pub struct TypedCall {
    pub exchange: Exchange,
    /// The raw reply, less its `id` and `data`.
    pub reply: String,
}

/// Raw JSON for `template`; `None` when it is a path that the message does not have.
fn render(template: &Value, message: &Object) -> Option<String> {
    Some(match template {
        Value::String(text) if text == "$" => message.edit().remove("type").remove("id").finish(),
        Value::String(text) if text.starts_with("$$") => json::quote(&text[1..]),
        Value::String(text) if text.starts_with("$.") => {
            let step = |at, key: &str| match key.parse::<usize>() {
                Ok(index) if str::starts_with(at, '[') => json::elements(at).ok()?.get(index).copied(),
                _ => Object::parse(at).ok()?.get(key),
            };
            text[2..].split('.').try_fold(message.text(), step)?.to_owned()
        }
        Value::Array(items) => json::array(items.iter().filter_map(|item| render(item, message))),
        Value::Object(members) => {
            json::object(members.iter().filter_map(|(name, it)| Some((name, render(it, message)?))))
        }
        constant => constant.to_string(),
    })
}

impl Mapping {
    pub(crate) async fn check(&self, server: &Server, client: &Client, arguments: &str) -> Result<(), RpcError> {
        let (tools, Self { tool: name, .. }) = (server.tools(client).await??, self);
        let invalid = |what: String| RpcError::invalid_params(format!("the arguments of {name} are not valid: {what}"));
        let tool =
            tools.iter().find(|tool| tool.name == *name).ok_or_else(|| crate::mcp::no_such_tool(server, name))?;
        towline_wire::canonical(arguments).map_err(|error| invalid(error.to_string()))?;
        let arguments: Value = towline_wire::content::parse(arguments).map_err(|error| invalid(error.to_string()))?;
        if !arguments.is_object() {
            return Err(invalid("they are not an object".into()));
        }
        let mut schema = self.schema.lock();
        schema.take_if(|(definition, _)| *definition != tool.definition);
        let (_, validator) = schema.get_or_insert_with(|| {
            let schema = towline_wire::json::read(Object::or_empty(&tool.definition).child("inputSchema").text());
            let validator = schema
                .map_err(|error| error.to_string())
                .and_then(|schema: Value| jsonschema::validator_for(&schema).map_err(|error| error.to_string()));
            let unusable = |error: &_| {
                tracing::warn!(
                    server = server.name(),
                    tool = name,
                    error,
                    "only the server can check this tool's arguments"
                )
            };
            (tool.definition.clone(), validator.inspect_err(unusable).ok())
        });
        let faults = validator.iter().flat_map(|validator| validator.iter_errors(&arguments)).take(MAX_FAULTS);
        let faults = faults.map(|fault| match fault.instance_path().to_string().trim_start_matches('/') {
            "" => format!("{:.200}", fault.masked().to_string()),
            path => format!("{path:.100}: {:.200}", fault.masked().to_string()),
        });
        Some(faults.collect::<Vec<_>>())
            .filter(|faults| !faults.is_empty())
            .map_or(Ok(()), |it| Err(invalid(it.join("; "))))
    }
}

impl App {
    /// The session for one connection's typed messages. It can't be asked anything.
    pub fn open_typed(&self, caller: &Caller) -> Result<Arc<Session>, Error> {
        caller.require(Scope::Tools)?;
        let session =
            self.gateway.open_session(crate::mcp::owner(caller), "/ws", Profile::towline(Revision::LAST_LEGACY));
        session.map_err(|error| Error::Busy(error.message))
    }

    /// Starts on a message of type `kind`. A call that does not reach its tool ends in an error, not a result.
    pub fn typed_request(
        self: &Arc<Self>,
        caller: &Arc<Caller>,
        session: &Arc<Session>,
        kind: &str,
        message: &Object,
    ) -> Result<TypedCall, Error> {
        let mapping = self.config().bridge.get(kind).cloned();
        let mapping = mapping.ok_or_else(|| Error::NotFound(format!("Unknown message type: {kind:.100}")))?;
        let echoed = mapping.echo.iter().filter_map(|name| Some((name, message.get(name)?)));
        let reply = Object::or_empty(&json::object(echoed)).edit().set("type", json::quote(&mapping.reply)).finish();

        let arguments = render(&mapping.arguments, message).unwrap_or_else(|| "{}".into());
        Ok(TypedCall { exchange: self.call_checked(caller, session, mapping, arguments)?, reply })
    }

    /// Calls a tool by name, in the same way. `arguments` is raw JSON.
    pub fn call_tool(
        self: &Arc<Self>,
        caller: &Arc<Caller>,
        session: &Arc<Session>,
        server: &str,
        tool: &str,
        arguments: String,
    ) -> Result<Exchange, Error> {
        let mapping = Mapping { server: server.into(), tool: tool.into(), ..Mapping::default() };
        self.call_checked(caller, session, Arc::new(mapping), arguments)
    }

    fn call_checked(
        self: &Arc<Self>,
        caller: &Arc<Caller>,
        session: &Arc<Session>,
        mapping: Arc<Mapping>,
        arguments: String,
    ) -> Result<Exchange, Error> {
        let server = self.gateway.server(&mapping.server).ok_or_else(|| self.no_such_server(&mapping.server))?;
        let (tool, progress) = (json::quote(&mapping.tool), json::object([(meta::PROGRESS_TOKEN, "0")]));
        let params = json::object([("name", &tool), ("arguments", &arguments), ("_meta", &progress)]);
        let request = Message::parse(Message::compose(Some("0"), "tools/call", &params));
        let request = request.map_err(|invalid| Error::Invalid(invalid.to_string()))?;
        let (app, peer) = (self.clone(), Peer::at_server(caller.clone(), server, session.clone()));
        let exchange = self.gateway.exchange(&peer.client.clone(), "0".into(), async move |outbox| {
            let reply = app.serve(&peer, request, Some(Check::Schema(&mapping, &arguments)), &outbox).await?;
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
