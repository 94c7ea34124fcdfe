//! Checks a call's arguments against its tool's schema, for the doors whose callers are not MCP clients.

use std::collections::HashMap;

use jsonschema::Validator;
use parking_lot::Mutex;
use serde_json::Value;
use towline_gateway::{Client, Item, Server};
use towline_wire::{Object, RpcError};

use crate::calls::no_such_tool;

/// How many of a call's faults its error names.
const MAX_FAULTS: usize = 5;

/// The compiled schemas, by server and tool.
#[derive(Default)]
pub(crate) struct Schemas(Mutex<HashMap<(String, String), Compiled>>);

struct Compiled {
    /// The tool's definition as it was then.
    definition: String,
    /// There is none if the schema can't be used.
    validator: Option<Validator>,
}

impl Compiled {
    fn new(server: &Server, tool: &Item) -> Self {
        let validator = match compile(&tool.definition) {
            Ok(validator) => Some(validator),
            Err(error) => {
                tracing::warn!(
                    server = server.name(),
                    tool = tool.name,
                    error,
                    "only the server can check this tool's arguments"
                );
                None
            }
        };
        Self { definition: tool.definition.clone(), validator }
    }

    fn faults(&self, arguments: &Value) -> Vec<String> {
        let Some(validator) = &self.validator else { return Vec::new() };
        let mut faults = Vec::new();
        for fault in validator.iter_errors(arguments).take(MAX_FAULTS) {
            let text = fault.masked().to_string();
            faults.push(match fault.instance_path().to_string().trim_start_matches('/') {
                "" => format!("{text:.200}"),
                path => format!("{path:.100}: {text:.200}"),
            });
        }
        faults
    }
}

fn compile(definition: &str) -> Result<Validator, String> {
    let schema = towline_wire::json::read(Object::or_empty(definition).child("inputSchema").text());
    let schema: Value = schema.map_err(|error| error.to_string())?;
    jsonschema::validator_for(&schema).map_err(|error| error.to_string())
}

impl Schemas {
    /// `arguments` is raw JSON.
    pub(super) async fn check(
        &self,
        server: &Server,
        client: &Client,
        name: &str,
        arguments: &str,
    ) -> Result<(), RpcError> {
        let invalid = |what: String| RpcError::invalid_params(format!("the arguments of {name} are not valid: {what}"));
        let tools = server.tools(client).await??;
        let tool = tools.iter().find(|tool| tool.name == name).ok_or_else(|| no_such_tool(server, name))?;
        towline_wire::canonical(arguments).map_err(|error| invalid(error.to_string()))?;
        let arguments: Value = towline_wire::content::parse(arguments).map_err(|error| invalid(error.to_string()))?;
        if !arguments.is_object() {
            return Err(invalid("they are not an object".into()));
        }

        let mut schemas = self.0.lock();
        let compiled =
            schemas.entry((server.name().into(), name.into())).or_insert_with(|| Compiled::new(server, tool));
        if compiled.definition != tool.definition {
            *compiled = Compiled::new(server, tool);
        }
        let faults = compiled.faults(&arguments);
        if faults.is_empty() { Ok(()) } else { Err(invalid(faults.join("; "))) }
    }
}
